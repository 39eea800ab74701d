"""Stored table models answer as they did on the day they were saved, under any version of scikit-learn.

`make test-newest` runs this file under the newest one too, in a small environment. So it uses no fixture of
conftest.py, and nothing that needs torch or datasets. The answers of version 1 were recorded by version 1 itself.
"""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from ppml_hf.errors import PpmlError
from ppml_hf.models.owner.evaluating import evaluate_table
from ppml_hf.models.tables.model import NAMES, TableModel
from ppml_hf.summaries.entry import pool

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("error::FutureWarning", "ignore::ppml_hf.errors.PpmlWarning"),
]
STORED = Path(__file__).parents[1] / "stored"
ROWS = STORED / "v1_tables/rows.csv"
ANSWERS = {
    folder: answers
    for file in ("v1_tables/answers.json", "v2/table_models/answers.json")
    for folder, answers in json.loads((STORED / file).read_text()).items()
}


@pytest.mark.parametrize("folder", ANSWERS)
def test_every_stored_classifier_gives_its_recorded_answers_also_once_saved_again(folder, tmp_path):
    stored = TableModel.from_pretrained(STORED / folder)
    stored.save_pretrained(tmp_path / "again")
    for model in (stored, TableModel.from_pretrained(tmp_path / "again")):
        assert list(model.classifiers) == list(ANSWERS[folder]) and model.origin == stored.origin
        for name, then in ANSWERS[folder].items():
            assert model.predict(ROWS, name).tolist() == then["answers"], name
            if highest := then.get("highest_probabilities"):
                assert model.predict_proba(ROWS, name).max(1)[:10] == pytest.approx(highest, abs=1e-5), name
    assert not list(tmp_path.glob("again/*.skops"))


def test_a_stored_release_trains_models_that_survive_saving(tmp_path):
    trained, table = pool([STORED / "v1/release"], tmp_path / "model"), STORED / "v1/table.csv"
    opened = TableModel.from_pretrained(tmp_path / "model")
    for name in NAMES:
        assert np.array_equal(trained.predict_proba(table, name), opened.predict_proba(table, name))
        assert name == "majority" or evaluate_table(opened, table, classifier=name).auc > 0.9


def test_a_version_1_file_that_names_other_code_or_a_cycle_is_refused(tmp_path):
    folder = Path(shutil.copytree(STORED / "v1/table_model", tmp_path / "model"))
    for name in ("svm", "random_forest"):
        with (
            zipfile.ZipFile(STORED / f"v1/table_model/{name}.skops") as old,
            zipfile.ZipFile(folder / f"{name}.skops", "w") as new,
        ):
            for member in old.namelist():
                with old.open(member) as source, new.open(member, "w") as target:
                    if member == "schema.json":
                        target.write(source.read().replace(b'"SVC"', b'"Popen"'))
                        continue
                    if (array := np.load(source)).dtype.names:
                        array["left_child"][0] = 0
                    np.save(target, array)
    with pytest.raises(PpmlError, match="not a pipeline"):
        TableModel.load(folder, "svm")
    with pytest.raises(PpmlError, match="damaged tree"):
        TableModel.load(folder, "random_forest")
    assert TableModel.load(folder).predict(ROWS).tolist() == ANSWERS["v1/table_model"]["knn"]["answers"]


def test_a_stored_regression_gives_its_recorded_answers_and_a_damaged_one_is_refused(tmp_path):
    folder = STORED / "v3/regression"
    model = TableModel.from_pretrained(folder / "model")
    for site, then in json.loads((folder / "answers.json").read_text()).items():
        assert model.predict_survival(folder / "rows.csv", 1000, site=site or None) == pytest.approx(then, rel=1e-9)
    record = Path(shutil.copytree(folder / "model", tmp_path / "model"), "table_model.json")
    record.write_text(record.read_text().replace('"value": "III"', '"value": "IV"'))
    with pytest.raises(PpmlError, match="does not fit its schema"):
        TableModel.from_pretrained(record.parent)
