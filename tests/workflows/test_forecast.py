from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from ppml_hf import Schema, simulate_study, study_keygen
from ppml_hf.workflows.forecast import dry_run, tables
from ppml_hf.workflows.forecast.result import Forecast, Score
from ppml_hf.workflows.forecast.tables import TableTrials, forecast_table
from tests.support.summaries import RECORD, SCHEMA, patients, typed, with_columns


@pytest.mark.slow
def test_a_forecast_tracks_the_truth_and_the_noise():
    schema = with_columns(
        crp={"role": "sensitive", "type": "real", "bounds": [0, 500]}, ward={"role": "clear", "type": "category"}
    )
    forecast = forecast_table(patients(600), schema, 2, epsilons=[0.01], repeats=5)
    summary, rows = forecast.scores["summary"], forecast.scores["noised rows"]
    assert summary[2].mean == pytest.approx(0.86, abs=0.05) == forecast.baselines["no privacy"].mean
    assert summary[0.01].mean < 0.75 and rows[0.01].mean < 0.8 and forecast.baselines["clear columns alone"].mean < 0.6
    assert forecast.recommendation.startswith("Release a summary")


def test_a_person_is_never_on_both_sides_nor_cut_by_the_sample():
    visits = typed(pd.concat([patients(50)] * 4), SCHEMA.with_person("patient"))
    turns, tested = dry_run._splits(TableTrials(visits, SCHEMA), 3, np.random.default_rng(0)), []
    for sites, test in (next(turns) for _ in range(5)):
        assert sum(len(set(visits.take(part).people.to_pylist())) for part in (*sites, test)) == 50
        tested += test.tolist()
    assert sorted(tested) == list(range(200))
    sample, total = tables._sample((visits.take(part) for part in np.array_split(np.arange(200), 7)), 80)
    assert total == 200 and np.bincount(sample.person_numbers()).tolist() == [4] * 20


@pytest.mark.parametrize(
    ("summary", "rows", "plain", "advice"),
    [
        ((0.78, 0.8), 0.6, 0.8, "Release a summary"),
        ((0.55, 0.78), 0.5, 0.8, "Consider ε = 4"),
        ((0.55, 0.6), 0.75, 0.8, "publishes each row's label, ward"),
        ((0.5, 0.5), 0.5, 0.52, "Spend no ε"),
    ],
)
def test_the_recommendation_follows_the_scores(summary, rows, plain, advice):
    scores = {"summary": {1: Score(summary[0], 0), 4: Score(summary[1], 0)}, "noised rows": {1: Score(rows, 0)}}
    exposes = {"summary": "nothing", "noised rows": "label, ward"}
    assert (
        advice in Forecast(1, {"No": 9, "Yes": 9}, 1, scores, {"no privacy": Score(plain, 0)}, exposes).recommendation
    )


@pytest.mark.slow
@pytest.mark.parametrize("count", [4, 60])
def test_a_dry_run_spends_and_writes_nothing_and_says_that_it_is_private(run, monkeypatch, count):
    monkeypatch.setattr(dry_run, "MOST_REPEATS", 2)
    patients(count).to_csv("t.csv", index=False)
    SCHEMA.save("s.yaml")
    shown = run("table", "summarize", "t.csv", "out", "--schema", "s.yaml", "--epsilon", 3, "--budget", 5, "--dry-run")
    assert sorted(path.name for path in Path().iterdir()) == ["s.yaml", "t.csv"]
    assert "keep them private" in shown.out and ("ε = 3 (yours)" in shown.out) == (count > 4)


def study_of(schema, sites, **fields):
    schema.save("schema.yaml")
    keys = {f"site{number}": study_keygen(f"{number}.key") for number in range(sites)}
    return {"version": 1, "name": "trial", "epsilon": 0.5, "sites": keys, "table": {"schema": "schema.yaml"}} | fields


@pytest.mark.slow
def test_a_study_of_many_sites_is_forecast_to_beat_their_separate_summaries():
    forecast = simulate_study(study_of(SCHEMA, 20, holdout=0), patients(400), epsilons=[1e-3], repeats=3)
    study, separate = forecast.scores["study"], forecast.scores["summary"]
    assert study[0.5].mean > max(0.75, separate[0.5].mean + 0.03) and study[1e-3].mean == forecast.chance
    assert forecast.recommendation.startswith("Run the study") and not Path("home").exists()


@pytest.mark.slow
def test_a_study_of_a_number_is_sized_by_its_intervals(run):
    record = {"version": 1, "label": "crp", "outcome": {"type": "number", "bounds": [0, 500]}}
    schema = Schema.from_dict(record | {"columns": {"age": RECORD["columns"]["age"]}})
    Path("study.yaml").write_text(yaml.safe_dump(study_of(schema, 2, epsilon=4)))
    patients(500).to_csv("t.csv", index=False)
    shown = run("study", "simulate", "study.yaml", "t.csv").out
    assert "95% interval" in shown and "Balanced accuracy" not in shown


@pytest.mark.parametrize(("holdout", "is_stopped"), [(0.02, True), (0.2, False)])
def test_a_study_that_would_be_stopped_as_too_small_is_not_recommended(holdout, is_stopped):
    forecast = simulate_study(study_of(SCHEMA, 3, epsilon=4, holdout=holdout), patients(300), epsilons=[], repeats=1)
    assert ("It needs about" in forecast.recommendation) == is_stopped
