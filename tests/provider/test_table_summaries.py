import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from datasets import load_dataset

from ppml_hf import PpmlError, Schema
from ppml_hf.owner.table_summaries.summarizing import summarize_table
from ppml_hf.provider.table_summaries.alignment import aligned, joint_schema
from ppml_hf.provider.table_summaries.bayes import fit_bayes
from ppml_hf.provider.table_summaries.population import Population
from ppml_hf.public.releases.kinds import as_release
from ppml_hf.public.table_models.model import TableModel
from ppml_hf.public.table_summaries.bayes import SummaryBayes
from ppml_hf.public.table_summaries.release import OwnerSummary, from_release
from ppml_hf.workflows.forecast.simulation import balanced_accuracy, simulated_summary
from tests.support.hub import USER
from tests.support.samples import STORED, all_bytes
from tests.support.summaries import RECORD, SCHEMA, patients, typed, with_columns

TEST = patients(3000, seed=99)


def population(*owners):
    """Each owner is a table, with a schema and an ε where they are not the usual ones. The noise is seeded."""

    def summary(seed, frame, schema=SCHEMA, epsilon=1):
        own = simulated_summary(typed(frame, schema), schema, epsilon, seed=seed)
        return OwnerSummary(own, epsilon, 1e-6, "row", f"owner {seed}")

    summaries = [summary(n, *(own if isinstance(own, tuple) else [own])) for n, own in enumerate(owners)]
    schema = joint_schema(summaries)
    return Population.of(schema, [aligned(own.summary, schema) for own in summaries])


def score(pooled, test=TEST):
    rows = typed(test, pooled.schema)
    return balanced_accuracy(rows, fit_bayes(pooled, np.random.default_rng(0)).probabilities(rows).argmax(1))


def test_three_small_clinics_learn_a_skewed_value_in_wide_bounds():
    assert np.mean([score(population(*(patients(100, 3 * n + own) for own in range(3)))) for n in range(5)]) > 0.8


def test_synthetic_rows_have_each_classs_distribution_and_its_correlations():
    frame = patients(20_000)
    frame["sex"] = np.where(frame.age + np.random.default_rng(1).normal(0, 10, len(frame)) > 50, "Male", "Female")
    frame.loc[::5, "crp"] = None
    pooled, labels = population(frame), (frame.ill == "Yes").to_numpy(int)
    drawn = pooled.rows(labels, np.random.default_rng(0)).features.to_pandas().assign(ill=frame.ill)

    def facts(table):
        own = table.assign(male=table.sex == "Male", log=np.log(table.crp + 1), none=table.crp.isna()).groupby("ill")
        moments = own.age.mean() / 30, own.age.std() / 20, own.male.mean(), own.log.median() / 2, own.none.mean()
        return np.r_[*moments, own.age.corr(own.male.obj)]

    assert facts(drawn) == pytest.approx(facts(frame), abs=0.06)
    assert pooled.prevalence[1] == pytest.approx(0.3, abs=0.01)


def test_owners_may_each_hold_one_class_or_be_mostly_noise():
    apart = population(patients(600, 1, prevalence=0), patients(150, 2, prevalence=1))
    assert score(apart) > 0.82 and apart.prevalence[1] == pytest.approx(0.2, abs=0.04)
    assert score(population((patients(500), SCHEMA, 4), (patients(50, 1), SCHEMA, 0.01))) > 0.83


def test_owners_may_differ_in_columns_bounds_spelling_and_the_order_of_classes():
    other = with_columns(
        age=None,
        crp={"role": "clear", "type": "integer", "bounds": [0, 60]},
        sex=None,
        SEX={"role": "clear", "type": "category", "values": ["male", "diverse", "female"]},
    )
    other = replace(other, classes=("yes", "no"), positive="yes")
    pooled = population(
        (patients(400), with_columns(crp=None), 4), (patients(400, 1).rename(columns={"sex": "SEX"}), other, 4)
    )
    assert [column.name for column in pooled.schema.released] == ["age", "sex", "ward", "crp"]
    assert score(pooled) > 0.83  # either of age and crp alone gives 0.77
    wider = with_columns(crp={"role": "clear", "type": "real", "bounds": [0, 5000]}, age=None)
    assert score(population((patients(30), wider), (patients(2000, 1), with_columns(age=None)))) > 0.75


@pytest.mark.parametrize(
    ("cause", "schema"),
    [
        ("classes are", replace(SCHEMA, classes=("No", "Yes", "Perhaps"))),
        ("`positive`", replace(SCHEMA, positive="No")),
        ("type category", with_columns(age={"role": "clear", "type": "category", "values": [1]})),
        ("values 0, 1", with_columns(sex={"role": "clear", "type": "category", "values": [0, 1]})),
    ],
)
def test_summaries_that_mean_different_things_are_refused(cause, schema):
    with pytest.raises(PpmlError, match=f"owner 1 .*{cause}"):
        population(patients(20), (patients(20), schema))


def test_a_date_counts_as_its_number_and_a_missing_category_as_a_value():
    def export(frame):
        born = [f"{2020 - age}-03-14" for age in frame.age]
        return frame.assign(born=born, ward=frame.ward.where((frame.ill == "No") | (frame.sex == "Male")))

    schema = with_columns(
        age=None, crp=None, born={"role": "clear", "type": "date", "as": "year", "bounds": [1900, 2020]}
    )
    summary = from_release(as_release(summarize_table(export(patients(2000)), schema, 4))).summary
    assert score(Population.of(summary.schema, [summary]), export(TEST)) > 0.81  # either column alone: 0.77 at most


def numbers(count, columns, label):
    frame = pd.DataFrame(np.random.default_rng(count).normal(size=(count, columns))).add_prefix("x")
    entries = {name: {"role": "sensitive", "type": "real", "bounds": [-4, 4]} for name in frame}
    return frame.assign(ill=np.where(label(frame), "Yes", "No")), Schema.from_dict(RECORD | {"columns": entries})


@pytest.mark.parametrize(
    ("count", "columns", "label", "least"),
    [
        (5000, 4, lambda t: t.x0 * t.x1 > 0, 0.9),
        (2000, 4, lambda t: t.x0.abs() > 1, 0.9),
        (1500, 40, lambda t: t.x0 > 0.5, 0.85),
    ],
    ids=["an interaction", "a U-shaped risk", "one column among many"],
)
def test_more_than_a_linear_trend_is_learned(count, columns, label, least):
    assert score(population(numbers(count, columns, label)), numbers(999, columns, label)[0]) > least


def test_a_repeated_column_counts_once_and_the_classifier_is_stored_whole():
    schema = with_columns(again=RECORD["columns"]["age"], more=RECORD["columns"]["age"])
    train, test = (
        frame.assign(again=frame.age, more=frame.age) for frame in (patients(20_000), patients(9000, 1, 0.5))
    )
    bayes, rows = fit_bayes(population((train, schema)), np.random.default_rng(0)), typed(test, schema)
    chances = bayes.probabilities(rows)
    assert chances.max(1).mean() == pytest.approx(np.mean(chances.argmax(1) == rows.labels), abs=0.025)
    again = SummaryBayes.from_dict(json.loads(json.dumps(bayes.to_dict())), bayes.schema)
    assert (again.probabilities(rows) == chances).all()


@pytest.mark.parametrize(("count", "epsilon"), [(1, 1e-6), (1, 1e9), (3000, 1e9)])
def test_empty_and_constant_columns_and_any_epsilon_give_probabilities(count, epsilon):
    schema = with_columns(sex={"role": "clear", "type": "category", "values": ["(missing)"]})
    frame = patients(count).assign(age=100, crp=None, ward="East", ill="No")
    pooled = population((frame, schema, epsilon))
    assert np.allclose(fit_bayes(pooled, np.random.default_rng(0)).probabilities(typed(TEST, schema)).sum(1), 1)


def test_a_changed_summary_is_refused():
    release = as_release(summarize_table(patients(3000), SCHEMA, 4))
    rows, fields = release.table.to_pylist(), release.table.schema
    changes = [{"totals": [1.0]}, {"totals": [np.nan, 1]}, {"totals": None}, {"noise": 0.0}, {"column": "other"}]
    changes += [{"statistic": "row"}, {"last_level": 30_000}, {"score": 100}]
    tables = [[*rows[:n], rows[n] | change, *rows[n + 1 :]] for change in changes for n in (0, 1, len(rows) - 1)]
    damaged = [replace(release, table=pa.Table.from_pylist(own, fields)) for own in (*tables, rows[1:], rows[:-1], [])]
    damaged += [
        replace(release, record=release.record | {name: None}) for name in ("epsilon", "delta", "schema", "unit")
    ]
    damaged.append(replace(release, table=release.table.append_column("name", release.table["values"])))
    shuffled = replace(release, table=pa.Table.from_pylist(rows[::-1], fields))
    assert (from_release(shuffled).summary.products.totals == from_release(release).summary.products.totals).all()
    for own in damaged:
        with pytest.raises(PpmlError, match="damaged"):
            from_release(own)


def test_stored_summaries_pool_push_and_audit(run, hub):
    shutil.copytree(STORED / "v2" / "table_summary", "a")
    TEST.to_csv("test.csv", index=False)
    run("train_ppmd", "a", "--output_dir", "model", "--test_file", "test.csv")
    metrics, model = json.loads(Path("model/metrics.json").read_text()), TableModel.load("model")
    assert model.best == "debiased_bayes" and not model.holds_rows and metrics[model.best]["balanced_accuracy"] > 0.84
    assert all(metrics[n]["balanced_accuracy"] > 0.72 for n in ("svm", "knn", "random_forest", "naive_bayes", "mlp"))
    assert model.predict_proba(TEST)[:, 1].mean() == pytest.approx(0.3, abs=0.04)
    synthetic = load_dataset("model/synthetic")["train"]
    assert synthetic.column_names == ["age", "sex", "crp", "ward", "ill"] and set(synthetic["ill"]) == {"No", "Yes"}
    assert b"Hollis" not in all_bytes(Path("model"))

    run("push", "a", f"{USER}/summary")
    run("audit", f"{USER}/summary", "--out", "audit")
    report = json.loads(Path("audit/report.json").read_text())
    assert (report["kind"], report["epsilon"], report["delta"], report["unit"]) == ("table_summary", 2, 1e-6, "person")
    run("pool", "a", f"{USER}/summary", "--out", "twice", fails="same release")
    run("pool", "a", STORED / "v1" / "release", "--out", "mixed", fails="Pool each kind by itself")
