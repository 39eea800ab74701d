"""Asking a table model at home, from Python and from the command line."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from datasets import Dataset
from sklearn.metrics import get_scorer

import ppml_hf
from ppml_hf.errors import PpmlError
from ppml_hf.models.tables.card import score_table
from ppml_hf.storage.hub.checks import check_folder
from tests.support.guides import follow
from tests.support.samples import SCHEMA, clinic_rows, write_csv


@pytest.fixture(scope="module")
def model(clinics):
    return ppml_hf.TableModel.from_pretrained(clinics / "model")


@pytest.fixture
def frame():
    return pd.read_csv(write_csv(Path("new.csv"), clinic_rows(seed=9)))


def test_a_frame_a_dataset_and_a_file_get_the_same_answers(model, frame):
    probabilities = model.predict_proba(frame)
    assert model.classes_.tolist() == ["No", "Yes"] and probabilities.sum(1) == pytest.approx(1)
    for table in (Dataset.from_pandas(frame), "new.csv", frame[frame.columns[::-1]].drop(columns="ill")):
        assert model.predict_proba(table) == pytest.approx(probabilities)
    accuracy = np.mean(model.predict(frame) == frame.ill)
    assert model.score(frame) == model.score(frame.drop(columns="ill"), frame.ill) == accuracy > 0.85
    assert get_scorer("roc_auc")(model, frame, frame.ill) == pytest.approx(ppml_hf.evaluate_table(model, frame).auc)
    with pytest.raises(PpmlError, match="for each of the 120 rows"):
        model.score(frame, frame.ill[:5])


@pytest.mark.slow
def test_probabilities_follow_sorted_classes(frame):
    Path("a.yaml").write_text(SCHEMA.replace("No, Yes]", "Yes, No]"))
    ppml_hf.pool([ppml_hf.sanitize_dataset(frame, "a.yaml", 4)]).save_pretrained("m")
    model = ppml_hf.TableModel.from_pretrained("m", classifier="logistic")
    assert model.classes_.tolist() == ["No", "Yes"] and model.predict_proba(frame)[frame.ill == "Yes", 1].mean() > 0.6


def test_each_row_gets_a_line_and_an_empty_one_shifts_nothing(run, clinics, model, frame):
    rows = clinic_rows(seed=9)
    rows[1][0] = "=HYPERLINK(1)"
    write_csv(Path("gap.csv"), [*rows[:3], [""] * 6, *rows[3:], [""] * 6])
    command = "table", "predict", "gap.csv", "--model", clinics / "model", "--keep", "Patient_ID", "--out"
    assert "(row 3)" in run(*command, "p.csv").err
    written = pd.read_csv("p.csv")
    assert list(written) == ["row", "patient_id", "prediction", "probability_No", "probability_Yes"]
    assert written.patient_id[0] == "'=HYPERLINK(1)" and written.probability_Yes[2] == pytest.approx(1 / 3, abs=1e-5)
    assert written.drop(index=2).prediction.tolist() == model.predict(frame).tolist()
    assert written.drop(index=2).probability_Yes.tolist() == pytest.approx(model.predict_proba(frame)[:, 1], rel=1e-5)
    run(*command, "p.csv", fails="--overwrite")
    run(*command, "p.csv", "--overwrite")
    run(*command, "new.csv", "--overwrite", fails="new.csv")
    assert pd.read_csv("new.csv").equals(frame)


def test_unknown_values_other_units_and_empty_columns_are_refused_until_they_are_explained(model, frame):
    foreign = frame.assign(sex=frame.sex.map({"Female": "w", "Male": "m"}))
    with pytest.raises(PpmlError, match="120 of 120 cells of 'sex' are not among its values"):
        model.predict(foreign)
    mended = model.predict_proba(foreign, renaming={"values": {"sex": {"w": "Female", "m": "Male"}}})
    assert np.array_equal(mended, model.predict_proba(frame))
    with pytest.raises(PpmlError, match="cells of 'age' lie outside 0 to 100"):
        model.predict(frame.assign(age=frame.age * 12))
    with pytest.raises(PpmlError, match="no value of marker in any of its 120 rows"):
        model.predict(frame.assign(marker=None))
    assert len(model.predict(frame.assign(marker=None), as_is=["marker"])) == 120


def test_the_card_compares_the_classifiers_by_shares_alone(model):
    header, lines = score_table(model)
    assert header == ["classifier", "accuracy", "balanced_accuracy", "precision", "recall", "f1", "auc"]
    assert all(0 <= float(cell.removesuffix("%")) <= 100 for line in lines for cell in line[1:])


def test_a_revision_opens_from_the_hub(hub, model, frame):
    ppml_hf.push(model, "owner/table-model")
    repo = hub.repos["model", "owner/table-model"]
    repo.revisions["first"], repo.files = type(repo)(repo.private, repo.files), {}
    opened = ppml_hf.TableModel.from_pretrained("owner/table-model", revision="first")
    assert np.array_equal(opened.predict_proba(frame, "svm"), model.predict_proba(frame, "svm"))


@pytest.mark.slow
def test_the_guide_runs_and_a_model_of_summaries_shows_no_score_as_real(run, clinics, frame):
    Path("s.yaml").write_text(SCHEMA.replace("type: real}", "type: real, bounds: [0, 10]}"))
    for number, name in enumerate("ab"):
        table, flags = (
            clinics / f"clinic{number}.csv",
            ("--schema", "s.yaml", "--epsilon", 8, "--account", name, "--site", name),
        )
        run("table", "summarize", table, f"summary-{name}", *flags)
    shutil.copy("new.csv", "labelled.csv")
    _, variables = follow("docs/table-models.md", run)
    assert len(pd.read_csv("predictions.csv")) == len(variables["probabilities"]) == 120
    assert json.loads(Path("scores/report.json").read_text())["auc"] == variables["result"].auc > 0.9
    card = Path("model/README.md").read_text()
    assert json.loads(Path("model/metrics.json").read_text()) == {} and not Path("model/comparison.png").exists()
    assert "may be published" in card and "embed" not in card and not variables["model"].holds_rows
    assert list(Path("copy").glob("synthetic/data/*.parquet"))


def test_a_studys_limits_figures_tables_and_analyses_stay_with_its_model(model):
    carried = {"limits.json": b"{}", "figures/a.svg": b"<svg/>", "tables/a.csv": b"a\n", "analyses/main/e.json": b"{}"}
    replace(model, files=carried).save_pretrained("m")
    assert ppml_hf.TableModel.from_pretrained("m").files == carried
    assert set(carried) <= set(check_folder(Path("m")).files)
