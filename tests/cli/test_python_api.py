"""The names at the top of the package: typed, documented, and with examples that run."""

import ast
import doctest
import inspect
import re
from pathlib import Path

import pytest
from mypy import api as mypy

import ppml_hf
from tests.support.guides import example_names
from tests.support.samples import ROOT
from tools.python_reference import api_reference, documented

DOCUMENTED = dict(documented())


@pytest.mark.parametrize("name", [name for name, value in DOCUMENTED.items() if ">>>" in (value.__doc__ or "")])
def test_each_example_runs_as_written(name, world, clinics, request):
    names = example_names(world, clinics)
    names["url"] = request.getfixturevalue("api_url") if name.startswith("Client") else None
    example, report = doctest.DocTestParser().get_doctest(DOCUMENTED[name].__doc__, names, name, None, None), []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(example, out=report.append).failed, "".join(report)


@pytest.mark.parametrize("name", DOCUMENTED)
def test_each_name_explains_itself_and_its_arguments(name):
    value = DOCUMENTED[name]
    text = inspect.getdoc(value) or ""
    assert text and ("." in name or ">>>" in text)
    if inspect.isroutine(value) and callable(value):
        arguments = set(inspect.signature(value).parameters) - {"self"}
        assert {word for word in arguments if not re.search(rf"\b{word}\b", text)} == set()


def test_the_reference_page_is_current():
    assert (ROOT / "docs/python.md").read_text(encoding="utf-8") == api_reference() + "\n", "run `make reference`"


def test_a_type_checker_sees_exactly_the_names_that_load():
    tree = ast.parse(Path(ppml_hf.__file__).read_text(encoding="utf-8"))
    imported = {
        node.names[0].asname: node.module
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("ppml_hf")
    }
    assert imported == {name: getattr(ppml_hf, name).__module__ for name in ppml_hf.__all__}


@pytest.mark.slow
def test_mypy_knows_the_types_and_refuses_an_unknown_name(monkeypatch, tmp_path):
    (tmp_path / "use.py").write_text("from ppml_hf import Key, Nonsense\nreveal_type(Key.generate())\n")
    monkeypatch.chdir(ROOT)
    report, _, _ = mypy.run([str(tmp_path / "use.py")])
    assert 'no attribute "Nonsense"' in report and 'Revealed type is "ppml_hf.encrypted.owner.key.Key"' in report
