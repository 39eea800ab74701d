"""What users have stored keeps opening. Never regenerate tests/stored/v1: add a folder for a new version."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ppml_hf import Schema, evaluate_table
from ppml_hf.data.pictures.sources import open_splits
from ppml_hf.models.tables.model import NAMES
from ppml_hf.privacy.owner.ledger import Ledger
from tests.support.samples import STORED


@pytest.fixture(autouse=True)
def stored(tmp_path):
    shutil.copytree(STORED / "v1", tmp_path, dirs_exist_ok=True)


def test_the_key_opens_its_dataset_and_png(run):
    run("decrypt", "encrypted", "back", "--key", "owner.key")
    run("decrypt", "encrypted.png", "back.png", "--key", "owner.key")
    plain = [Image.open(file) for file in sorted(Path("plain").glob("*/*.png"))]
    assert np.array_equal([row["image"] for row in open_splits("back")["train"]], plain)
    assert np.array_equal(Image.open("back.png"), plain[0])


def test_the_model_answers_under_its_key(run):
    ((theirs, _),) = json.loads(run("predict", "plain/a/0.png", "--model", "backbone", "--json").out)
    ((ours, _),) = json.loads(run("predict", "encrypted.png", "--model", "adapted", "--key", "owner.key", "--json").out)
    assert ours["label"] == theirs["label"] and ours["score"] == pytest.approx(theirs["score"], abs=0.03)


def test_the_schema_release_and_ledger_go_on_together(run):
    assert [column.name for column in Schema.load("schema.yaml").sensitive] == ["age", "sex"]
    sanitize = "table", "sanitize", "table.csv", "new", "--schema", "schema.yaml", "--only-named", "--epsilon"
    run(*sanitize, 8, fails="is a draft")
    Schema.load("schema.yaml").as_public().save("schema.yaml", overwrite=True)
    run(*sanitize, 9, fails="budget of 20")
    run(*sanitize, 8)
    assert Ledger().account().total == 20
    assert "48 rows of 2" in run("train_ppmd", "release", "new", "--output_dir", "out").out


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("majority", "logistic")])
def test_each_stored_classifier_answers(run, name):
    assert evaluate_table("table_model", "table.csv", classifier=name).accuracy > 0.8


def test_the_sealed_release_still_fits_its_backbone(run):
    assert "4 pictures of 2 classes" in run("pool", "sealed", "--out", "out").out
