"""What 0.3 wrote for its studies keeps opening. Never regenerate tests/stored/v3/studies."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ppml_hf import PpmlError, TableModel, join_study, run_study, study_status
from ppml_hf.privacy.owner.ledger import Ledger
from ppml_hf.studies.signing import public_text, signing_key
from ppml_hf.studies.study import Study
from tests.support.samples import STORED

STUDIES = STORED / "v3/studies"
ANSWERS = json.loads((STUDIES / "answers.json").read_text())


def files_of(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["regression", "histograms", "unfinished", "pictures"])
def test_a_study_file_keeps_its_digest_and_its_sites_keys(name):
    study = Study.of(STUDIES / f"{name}.yaml")
    assert study.digest == ANSWERS["digests"][name]
    assert study.sites == {site: public_text(signing_key(STUDIES / f"{site}.key")) for site in study.names}


@pytest.mark.parametrize("name", ["regression", "histograms"])
def test_a_table_study_predicts_as_it_did_and_is_saved_again_whole(name):
    model = TableModel.from_pretrained(STUDIES / name)
    assert np.allclose(model.predict_proba(pd.read_csv(STUDIES / "rows.csv")), ANSWERS[name])
    model.save_pretrained("again")
    stored, again = files_of(STUDIES / name), files_of(Path("again"))
    assert stored.keys() <= again.keys()
    assert all(stored[file] == again[file] for file in stored.keys() - {"table_model.json", "README.md"})


def test_a_regression_keeps_its_sites_intercepts():
    model, rows = TableModel.from_pretrained(STUDIES / "regression"), pd.read_csv(STUDIES / "rows.csv")
    assert np.allclose(model.predict_proba(rows, site="north"), ANSWERS["regression_at_north"])


@pytest.mark.slow
@pytest.mark.parametrize("picture", ["blue.png", "red.png"])
def test_a_picture_study_predicts_as_it_did(run, picture):
    (answer,) = json.loads(run("predict", STUDIES / picture, "--model", STUDIES / "pictures", "--json").out)
    assert {entry["label"]: entry["score"] for entry in answer} == pytest.approx(ANSWERS["pictures"][picture], abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["regression", "histograms", "pictures"])
def test_a_studys_folder_is_audited_and_pushed_whole(run, hub, name):
    shutil.copytree(STUDIES / name, "model")
    run("audit", "model", "--out", "audit")
    run("push", "model", "owner/model")
    assert files_of(STUDIES / name).keys() <= hub.repos["model", "owner/model"].files.keys()


def test_an_unfinished_study_shows_where_it_stands_and_what_it_has_cost():
    status = study_status(STUDIES / "unfinished.yaml", STUDIES / "unfinished/exchange")
    assert (status.round, status.awaited) == (2, ("north", "south"))
    (charge,) = Ledger(STUDIES / "unfinished/homes/east/ledger.json").account().charges
    assert charge.rho == 0.19140098659844276


@pytest.fixture
def unfinished(tmp_path):
    shutil.copytree(STUDIES, tmp_path / "stored")
    return tmp_path / "stored"


@pytest.mark.parametrize("party", ["east", "north", "provider"])
def test_a_study_that_0_3_began_is_left_untouched_for_0_3_to_finish(unfinished, monkeypatch, party):
    study, exchange = unfinished / "unfinished.yaml", unfinished / "unfinished/exchange"
    monkeypatch.setenv("PPML_HF_HOME", str(unfinished / "unfinished/homes" / party))
    with pytest.raises(PpmlError, match=r"begun under ppml-hf 0\.3.*can still finish it"):
        if party == "provider":
            run_study(study, exchange, "model", once=True)
        else:
            join_study(study, unfinished / f"unfinished/{party}.csv", unfinished / f"{party}.key", exchange, once=True)
    assert files_of(unfinished) == files_of(STUDIES)


def test_a_key_of_0_3_answers_a_new_study_and_begins_its_record(unfinished):
    key, study = unfinished / "east.key", {"version": 1, "name": "new", "epsilon": 4, "holdout": 0}
    schema = Study.of(unfinished / "unfinished.yaml").schema
    study |= {"sites": {"east": public_text(signing_key(key))}, "table": {"schema": schema}}
    for _ in range(2):
        run_study(study, "exchange", "model", once=True)
        status = join_study(study, unfinished / "unfinished/east.csv", key, "exchange", once=True)
    assert status.round == 1 and len(list((unfinished / "east.key.joined").iterdir())) == 1


def test_a_site_does_not_join_a_provider_who_runs_0_3(unfinished):
    exchange = unfinished / "unfinished/exchange"
    for path in set(exchange.iterdir()) - {exchange / "unfinished.00-asked.msg"}:
        path.unlink()
    with pytest.raises(PpmlError, match=r"begun under ppml-hf 0\.3"):
        join_study(unfinished / "unfinished.yaml", "unread.csv", unfinished / "east.key", exchange, once=True)
