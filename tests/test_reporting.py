"""The library speaks Python. Only the command line prints, names flags or changes the process."""

import ast
import logging
import re
from contextlib import contextmanager

import pytest
from datasets import Dataset

from ppml_hf import PpmlError, sanitize_dataset
from ppml_hf.errors import PpmlWarning
from ppml_hf.reporting import set_progress_hook
from ppml_hf.summaries.entry import pool
from tests.support.samples import ROOT, python

AGE = {"role": "sensitive", "type": "integer", "bounds": [0, 100]}
SCHEMA = {"version": 1, "label": "y", "classes": [0, 1], "columns": {"age": AGE}}


def test_an_error_names_the_argument_that_its_caller_used():
    with pytest.raises(PpmlError, match="with renaming=") as refusal:
        sanitize_dataset(Dataset.from_dict({"Alter": [30], "y": [0]}), SCHEMA, 1)
    assert "--" not in str(refusal.value)


def test_no_message_of_the_library_spells_a_flag():
    """Whole command lines, as on a card, may."""
    files = [file for file in (ROOT / "ppml_hf").rglob("*.py") if "cli" not in file.relative_to(ROOT).parts]
    spelled = []
    for file in files:
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("PpmlError", "warn", "say"):
                text = "".join(str(part.value) for part in ast.walk(node) if isinstance(part, ast.Constant))
                if re.search(r"(?<![\w-])--(?!help)[a-z]", text) and "ppml-hf " not in text:
                    spelled.append(f"{file.name}:{node.lineno}")
    assert len(files) > 50 and not spelled


def test_the_library_logs_warns_and_reports_progress_but_never_prints(clinics, capsys, caplog):
    steps = []

    @contextmanager
    def hook(title, total):
        yield steps.append

    capsys.readouterr()
    before = set_progress_hook(hook)
    try:
        with caplog.at_level(logging.INFO, "ppml_hf"), pytest.warns(PpmlWarning, match="promises nothing"):
            sanitize_dataset(Dataset.from_dict({"age": [30] * 5, "y": [0] * 5}), SCHEMA, 10, budget=10)
            pool([clinics / "release0"])
    finally:
        set_progress_hook(before)
    assert "has spent ε = 10" in caplog.text and sum(steps) > 1 and capsys.readouterr() == ("", "")


PROCESS = """
import ctypes, logging, os, sys, warnings
import torch, opendp.mod, transformers.trainer
import ppml_hf
from ppml_hf.encrypted.provider.training import train

def settings():
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("ACCELERATE", "TORCH"))}
    return variables, torch.get_num_threads(), set(opendp.mod.GLOBAL_FEATURES), warnings.showwarning, logging.root.level

real = ctypes.CDLL
ctypes.CDLL = lambda name, *rest, **options: real(name, *rest, **options) if name else sys.exit("malloc was reached")
before, (world, clinics) = settings(), sys.argv[1:]
ppml_hf.sanitize_dataset(f"{clinics}/clinic0.csv", f"{clinics}/schema.yaml", 1)
train({"dataset": f"{world}/encrypted", "model_name_or_path": f"{world}/tiny", "max_steps": 1, "cpu_threads": 2})
print("unchanged" if settings() == before else set(settings()[0].items()) ^ set(before[0].items()))
"""


@pytest.mark.slow
def test_calling_the_library_changes_no_setting_of_the_process(world, clinics):
    assert python("-c", PROCESS, world, clinics).splitlines()[-1] == "unchanged"
