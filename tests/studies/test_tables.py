"""Whole studies of a table."""

import json

import numpy as np
import pytest

from ppml_hf import PpmlError, TableModel, run_study, study_status
from ppml_hf.privacy.owner.gaussian import rho_of
from tests.studies.hospitals import SCHEMA, conduct, hospitals, patients
from tests.studies.toy import NAMES, Consortium

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("seeded")]
MODELS = pytest.mark.parametrize("model", ["histograms", "regression"])


def accuracy(model):
    test = patients(2000, seed=99, ill=0.5)
    return np.mean(model.predict(test) == test.ill)


@MODELS
def test_odd_sites_give_an_ordinary_model_with_its_own_score(tmp_path, model):
    trial = hospitals(tmp_path, model, holdout=0.3)
    trial.data |= {"east": patients(20, 7), "north": patients(400, 8, ill=0)}
    made = conduct(trial)
    stored = TableModel.from_pretrained("model")
    assert accuracy(made) == accuracy(stored) > 0.8 and made.files == stored.files
    record, validation = (json.loads(stored.files[name]) for name in ("study.json", "validation.json"))
    assert record["rounds"] <= 10 and record["complete"]
    assert all(0.6 < validation[name]["estimate"] <= validation[name]["high"] for name in ("auc", "balanced_accuracy"))
    assert "held-out people" in (tmp_path / "model/README.md").read_text()
    assert all(trial.join(site).ended and trial.account(site).total == 4 for site in trial.names)


def test_a_finished_model_is_not_written_again_and_another_is_not_replaced(tmp_path):
    trial = hospitals(tmp_path, "histograms", ["east"])
    conduct(trial)
    (tmp_path / "model/README.md").write_text("Edited since.")
    trial.path(None).unlink()  # as if killed between the model and the ending
    assert conduct(trial) and study_status(trial.file, trial.exchange).ended
    assert (tmp_path / "model/README.md").read_text() == "Edited since."
    with pytest.raises(PpmlError, match="already exists"):
        run_study(trial.copy(name="second"), trial.exchange, "model", once=True)


@MODELS
def test_the_provider_can_finish_when_a_site_leaves_for_good(tmp_path, model):
    trial = hospitals(tmp_path, model, holdout=0.2)
    conduct(trial, rounds=0)
    with pytest.raises(PpmlError, match="no model yet"):
        run_study(trial.file, trial.exchange, "model", finish=True)
    while study_status(trial.file, trial.exchange).round < 5:
        conduct(trial, rounds=0)
    trial.join("east")
    assert accuracy(run_study(trial.file, trial.exchange, "model", finish=True)) > 0.7
    assert "cut short after round 4, awaiting north, south, west" in (tmp_path / "model/README.md").read_text()
    assert trial.join("north").ended and trial.rho("north") < trial.rho("east") <= rho_of(4, 1e-6)


@pytest.mark.parametrize(("model", "fault"), [("regression", "coded backwards"), ("histograms", "other units")])
def test_a_site_with_faulty_data_stops_and_the_others_do_not(tmp_path, model, fault):
    trial = hospitals(tmp_path, model, [*NAMES, "centre"])
    own = trial.data["west"]
    if fault == "other units":
        own.glucose /= 18
    else:
        own.ill = own.ill.map({"Yes": "No", "No": "Yes"})
    with pytest.raises(PpmlError, match=f"west stops here.*{fault}"):
        conduct(trial)
    assert study_status(trial.file, trial.exchange).awaited == ("west",)
    assert conduct(trial, accept_outlier=True)


def test_totals_that_give_no_model_end_the_study_for_everyone(tmp_path):
    trial = hospitals(tmp_path, names=NAMES[:2], people=20, epsilon=0.01)
    with pytest.raises(PpmlError, match="noise"):
        conduct(trial)
    assert trial.join("east").ended and trial.rho("east") < 0.5 * rho_of(0.01, 1e-6)


def test_the_commands_take_the_readers_flags_and_refuse_the_other_kinds(tmp_path, run):
    trial = hospitals(tmp_path, names=["east"])
    trial.data["east"].rename(columns={"age": "Alter"}).to_csv("east.csv", index=False)
    (tmp_path / "map.yaml").write_text("columns: {Alter: age}")
    place = "--exchange", "exchange"
    join = "study", "join", "study.yaml", "east.csv", "--key", trial.key("east"), *place, "--once"
    run(*join, fails="age")
    run(*join, "--skip-bad", fails="is of tables, so leave out --skip-bad")
    assert "400 people" in run(*join, "--map", "map.yaml").out
    assert "waits for east" in run("study", "run", "study.yaml", *place, "--out", "model", "--once").out
    status = json.loads(run("study", "status", "study.yaml", *place, "--json").out)
    assert status == {"name": "trial", "round": 1, "awaited": ["east"], "ended": False}


def test_a_schema_that_was_read_off_private_rows_never_reaches_the_exchange(tmp_path):
    trial = Consortium(tmp_path, ["east"], SCHEMA.replace("110]", "110], from_data: true"))
    trial.data["east"] = patients(50)
    for party in (lambda: trial.join("east"), lambda: conduct(trial)):
        with pytest.raises(PpmlError, match="from_data"):
            party()
    assert not trial.exchange.exists()
