"""Running a guide's `sh` and `python` blocks as they are written."""

import os
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack, chdir
from pathlib import Path

import pandas as pd
import pytest
from datasets import Dataset
from PIL import Image

import ppml_hf
from tests.support.app import serving
from tests.support.hub import Repo
from tests.support.samples import BOUNDED_SCHEMA, ROOT, photos

RECIPE = re.compile(r"(?:ppml_hf\.cli\.|recipes/)(train_\w+|reproduce_table1)(?:\.py)?")
EXAMPLE_URL = "http://127.0.0.1:7860"


def blocks(page):
    """Each block's language and text."""
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"))


def stand_in(hub, repo_id, folder):
    """Have the Hub on loopback serve a tiny model under a real one's name."""
    hub.repos["model", repo_id] = Repo(False, {file.name: file.read_bytes() for file in Path(folder).iterdir()})


def with_few_repeats(patch):
    """For a test that a command runs. Dry runs and bootstrap intervals have tests of their own, at their full size."""
    patch.setattr("ppml_hf.workflows.forecast.dry_run.MOST_REPEATS", 1)
    patch.setattr("ppml_hf.workflows.forecast.intervals.REPEATS", (2, 2))
    patch.setattr("ppml_hf.models.scored.MOST_DRAWS", 40)  # the fewest that give a 95% interval


def example_names(world, clinics):
    """Lay out here what the examples of the Python reference take for granted, and return their variables."""
    for ours, theirs in (("vit", "tiny"), ("encrypted", "encrypted"), ("model", "model")):
        shutil.copytree(world / theirs, ours)
    Image.fromarray(photos(1)[0]).save("photo.png")
    Path("schema.yaml").write_text(BOUNDED_SCHEMA)
    return {
        "ppml_hf": ppml_hf,
        "frame": pd.read_csv(clinics / "clinic0.csv"),
        "schema": ppml_hf.Schema.load("schema.yaml"),
        "pictures": Dataset.from_dict(
            {"image": list(map(Image.fromarray, photos(24))), "label": ["temple", "flower"] * 12}
        ),
        "key": ppml_hf.Key.load(world / "owner.key"),
    }


def follow(page, run, places=None):
    """Run a page, such as "docs/tables.md", and return each command's line with its outcome, and Python's variables.

    A comment like `# at clinic A` moves to the folder that `places` gives for it, which has a ledger of its own.
    Commands of ppml-hf run in this process, and `serve` in the background. `make` and `pip` are left out.
    """
    outcomes, variables, url = {}, {}, EXAMPLE_URL
    with ExitStack() as stack:
        patch, root = stack.enter_context(pytest.MonkeyPatch.context()), Path.cwd()
        stack.enter_context(chdir(root))
        with_few_repeats(patch)
        for language, text in blocks(page):
            if language == "python":
                exec(compile(text.replace(EXAMPLE_URL, url), str(page), "exec"), variables)
            for line in text.replace("\\\n", " ").splitlines() if language == "sh" else ():
                if line.startswith("# at "):
                    folder = root / (places or {})[line.removeprefix("# at ")]
                    folder.mkdir(exist_ok=True)
                    os.chdir(folder)
                    patch.setenv("PPML_HF_HOME", str(folder / "home"))
                words = shlex.split(line.replace(EXAMPLE_URL, url), comments=True)
                with pytest.MonkeyPatch.context() as local:
                    while words and re.match(r"[A-Z_]+=", words[0]):
                        local.setenv(*words.pop(0).split("=", 1))
                    if words[:2] == ["ppml-hf", "serve"]:
                        command = re.sub(r" --port \d+", "", shlex.join(words[1:]))
                        url = stack.enter_context(serving("-m", "ppml_hf", *shlex.split(command))).rstrip("/")
                    elif words and words[0] not in ("make", "pip", "source"):
                        outcomes[line] = _run(line, words, run)
    return outcomes, variables


def _run(line, words, run):
    words = [str(ROOT / word) if word.startswith("recipes/configs/") else word for word in words]
    if words[0] == "ppml-hf":
        return run(*words[1:])
    for place, word in enumerate(words):
        if recipe := RECIPE.fullmatch(word):
            return run(recipe[1], *words[place + 1 :])
    return subprocess.run(line, shell=True, check=True)
