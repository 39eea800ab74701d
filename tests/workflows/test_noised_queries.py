"""A client and a server in one process: noised rows get a real answer, or cost nothing."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score

from ppml_hf import Client, PpmlError, Schema, pool, summarize_table
from ppml_hf.models.tables.classifier import BASELINES
from ppml_hf.models.tables.model import TableModel
from ppml_hf.privacy.owner.ledger import Ledger
from ppml_hf.serving import wire
from ppml_hf.serving.owner.remote import Remote
from ppml_hf.serving.provider.service import ROUTES, Service
from tests.support.guides import follow
from tests.support.samples import clinic_rows, write_csv

pytestmark = pytest.mark.slow
URL = "http://127.0.0.1:7860"  # nothing connects to it
TESTS = {f"test{n}": {"role": "sensitive", "type": "real", "bounds": [-10, 20]} for n in range(3)}
SIGNS = {f"sign{n}": {"role": "sensitive", "type": "category", "values": ["no", "yes", "(missing)"]} for n in range(3)}
SCHEMA = Schema.of({"version": 1, "label": "ill", "classes": [0, 1], "positive": 1, "columns": TESTS | SIGNS})


def patients(count, seed):
    """Each column tells the ill apart, and the well are often not tested. So a missing cell is a sign of health."""
    generator = np.random.default_rng(seed)
    ill = generator.random(count) < 0.3
    columns = {name: generator.normal(4 * ill).round(2) for name in TESTS}
    columns |= {name: np.where(ill ^ (generator.random(count) < 0.05), "yes", "no") for name in SIGNS}
    untested = generator.random((count, len(columns))) < 0.4 * ~ill[:, None]
    return pd.DataFrame(columns).mask(untested).assign(ill=ill.astype(int))


@pytest.fixture(scope="module")
def summary_model(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PPML_HF_HOME", str(tmp_path_factory.mktemp("home")))
        return pool([summarize_table(patients(2000, 0), SCHEMA, 8)], compare=True)


@pytest.fixture
def serve(monkeypatch):
    """Makes a model answer at any URL, and gives the list of all requests."""

    def serve(model):
        service, requests = Service(None, model), []

        def ask(remote, route, request, kind):
            requests.append((route, request))
            reply = ROUTES[route](service, json.loads(json.dumps(request)))
            if "error" in reply:
                raise PpmlError(reply["error"])
            return reply["answer"]

        monkeypatch.setattr(Remote, "ask", ask)
        return requests

    return serve


def test_a_withheld_cell_is_not_a_missing_one_for_any_classifier(serve, summary_model):
    serve(summary_model)
    frame, names = patients(300, 1), summary_model.classifiers.keys() - set(BASELINES)
    assert len(names) == 7
    for name in names:
        answers = Client(URL).predict(frame, SCHEMA, 1000, spend="one", classifier=name, budget=1e9)
        assert recall_score(frame.ill, answers, average=None).min() > 0.8, name


def test_without_noise_the_server_answers_as_the_model_does_at_home(serve, summary_model):
    serve(summary_model)
    frame = patients(300, 1)
    assert np.mean(Client(URL).predict(frame, SCHEMA, 1e6, budget=1e9) == summary_model.predict(frame)) > 0.99


@pytest.mark.parametrize(("epsilon", "spend"), [(0.2, None), (0.5, "split")])
def test_a_query_that_would_be_a_guess_is_refused_before_anything_is_sent_or_charged(
    serve, summary_model, epsilon, spend
):
    requests = serve(summary_model)
    with pytest.raises(PpmlError, match=r"little more than guesses.*can be fetched"):
        Client(URL).predict(patients(300, 1), SCHEMA, epsilon, spend=spend)
    assert not Ledger().account().charges and {request.get("columns", "{}") for _, request in requests} == {"{}"}


def test_the_servers_outlook_is_about_what_the_query_then_scores(serve, summary_model, caplog):
    serve(summary_model)
    frame = patients(3000, 1)
    with caplog.at_level("INFO", "ppml_hf"):
        answers = Client(URL).predict(frame, SCHEMA, 6)
    expected = int(caplog.text.partition("balanced accuracy of ")[2].partition("%")[0]) / 100
    assert recall_score(frame.ill, answers, average="macro") == pytest.approx(expected, abs=0.08)


def test_a_model_that_may_be_published_is_fetched_and_no_row_is_sent(run, serve, summary_model):
    requests, frame = serve(summary_model), patients(50, 1)
    frame.to_csv("t.csv", index=False)
    answers = json.loads(run("table", "predict", "t.csv", "--server", URL, "--json").out)
    assert answers == summary_model.predict(frame).tolist()
    assert not any(request for _, request in requests) and not Ledger().account().charges


def test_a_model_that_holds_rows_is_not_handed_out(run, serve, clinics):
    serve(TableModel.from_pretrained(clinics / "model"))
    run("table", "predict", clinics / "clinic0.csv", "--server", URL, fails="your own --schema and an --epsilon")
    with pytest.raises(PpmlError, match="holds released rows"):
        Remote(URL).ask(wire.FETCH_TABLE_MODEL, {}, str)


def test_a_model_without_invented_rows_takes_no_noised_ones(serve, summary_model):
    serve(replace(summary_model, files={}))
    with pytest.raises(PpmlError, match="Fetch it"):
        Client(URL).predict(patients(50, 1), SCHEMA, 8)
    assert not Ledger().account().charges


def test_a_query_divides_epsilon_among_a_persons_rows_and_sends_no_person_or_unlisted_text(run, serve, clinics):
    requests, rows = serve(TableModel.from_pretrained(clinics / "model")), clinic_rows()
    rows[2][0] = rows[3][0] = rows[1][0]
    rows[2][4] = "Huntington"
    write_csv(Path("t.csv"), [*rows[:4], [""] * 6, *rows[4:7]])
    query = "table", "predict", "t.csv", "--server", URL, "--schema", clinics / "schema.yaml", "--person", "patient_id"
    run(*query, "--epsilon", 3, fails="--rows-per-person 3")
    assert not requests and not Ledger().account().charges
    outcome = run(*query, "--epsilon", 3, "--rows-per-person", 3, "--json")
    assert len(json.loads(outcome.out)) == 7 and "marker, ward with no noise" in outcome.err
    assert json.loads(requests[-1][1]["mechanism"])["epsilon"] == 1
    assert "P700" not in str(requests) and "Huntington" not in str(requests)
    assert [(charge.epsilon, charge.unit) for charge in Ledger().account().charges] == [(3, "person")]


def test_the_guide_runs_as_written(run, clinics):
    for name, source in {"visits.csv": "clinic0.csv", "today.csv": "clinic1.csv", "schema.yaml": "schema.yaml"}.items():
        shutil.copy(clinics / source, name)
    outcomes, _ = follow("docs/noised-rows.md", run)
    assert len([*outcomes.values()][-1].out.split()) == 120 and Ledger().account().total == 7
