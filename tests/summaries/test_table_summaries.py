import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from datasets import load_dataset

from ppml_hf import PpmlError, Schema, evaluate, pool
from ppml_hf.analyses.histograms.bayes import BayesCheck, SummaryBayes
from ppml_hf.analyses.histograms.provider.bayes import fit_bayes
from ppml_hf.analyses.histograms.provider.population import Population
from ppml_hf.analyses.histograms.provider.training import plan_population
from ppml_hf.analyses.histograms.site import SummarySite
from ppml_hf.analyses.owner.answering import answer_at_home
from ppml_hf.analyses.rounds import OutOfRounds
from ppml_hf.models.tables.model import TableModel
from ppml_hf.privacy.owner.gaussian import SimulatedGaussian
from ppml_hf.summaries.kinds import as_release
from ppml_hf.summaries.owner.tables import summarize_table
from ppml_hf.summaries.provider.alignment import aligned, joint_schema
from ppml_hf.summaries.table_release import OwnerSummary, from_release, to_release
from ppml_hf.workflows.forecast.tables import simulated_summary
from tests.support.hub import USER
from tests.support.samples import STORED, all_bytes
from tests.support.summaries import RECORD, SCHEMA, balanced_accuracy, patients, typed, visits, with_columns

TEST = patients(3000, seed=99)
BY_PERSON = SCHEMA.with_person("patient")


def summaries(*owners):
    """Each owner is a table, with a schema and an ε where they are not the usual ones. The noise is seeded."""

    def summary(seed, frame, schema=SCHEMA, epsilon=1):
        released = simulated_summary(typed(frame, schema), schema, epsilon, seed=seed)
        return OwnerSummary(released, epsilon, 1e-6, "row", f"owner {seed}")

    return [summary(n, *(owner if isinstance(owner, tuple) else [owner])) for n, owner in enumerate(owners)]


def population(*owners):
    made = summaries(*owners)
    return Population.of(aligned([owner.summary for owner in made], joint_schema(made)))


def releases(*owners, unit="row"):
    terms = {"epsilon": 1, "delta": 1e-6, "rho": 0.02}
    return [to_release(owner.summary, terms, unit) for owner in summaries(*owners)]


def score(pooled, test=TEST):
    rows = typed(test, pooled.schema)
    return balanced_accuracy(rows, fit_bayes(pooled, np.random.default_rng(0)).probabilities(rows).argmax(1))


def number(low, high, **more):
    return {"role": "sensitive", "type": "real", "bounds": [low, high], **more}


def test_three_small_clinics_learn_a_skewed_value_in_wide_bounds():
    assert np.mean([score(population(*(patients(100, 3 * n + site) for site in range(3)))) for n in range(5)]) > 0.8


def test_synthetic_rows_have_each_classs_distribution_and_its_correlations():
    frame = patients(20_000)
    frame["sex"] = np.where(frame.age + np.random.default_rng(1).normal(0, 10, len(frame)) > 50, "Male", "Female")
    frame.loc[::5, "crp"] = None
    pooled, labels = population(frame), (frame.ill == "Yes").to_numpy(int)
    drawn = pooled.rows(labels, np.random.default_rng(0)).features.to_pandas().assign(ill=frame.ill)

    def facts(table):
        by_class = table.assign(male=table.sex == "Male", log=np.log(table.crp + 1), none=table.crp.isna()).groupby(
            "ill"
        )
        moments = (
            by_class.age.mean() / 30,
            by_class.age.std() / 20,
            by_class.male.mean(),
            by_class.log.median() / 2,
            by_class.none.mean(),
        )
        return np.r_[*moments, by_class.age.corr(by_class.male.obj)]

    assert facts(drawn) == pytest.approx(facts(frame), abs=0.06)
    assert pooled.prevalence[1] == pytest.approx(0.3, abs=0.01)


def test_owners_may_each_hold_one_class_or_be_mostly_noise():
    apart = population(patients(600, 1, prevalence=0), patients(150, 2, prevalence=1))
    assert score(apart) > 0.8 and apart.prevalence[1] == pytest.approx(0.2, abs=0.04)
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


WIDE = [(-9999, 9999), (0, 99_999), (-1e9, 1e9)]


@pytest.mark.parametrize("bounds", WIDE)
def test_wide_bounds_cost_little(bounds):
    schema = with_columns(age=number(*bounds), crp=number(*bounds))
    assert np.mean([score(population((patients(400, seed), schema))) for seed in range(3)]) > 0.82


@pytest.mark.parametrize("bounds", [*WIDE, (0, 1)])
@pytest.mark.parametrize("count", [200, 5000])
def test_a_small_owners_bounds_do_not_harm_the_others(bounds, count):
    small = patients(30, 1), with_columns(age=number(*bounds), crp=number(*bounds))
    if bounds == (0, 1):  # where its few values lie, by their noise, is anyone's guess
        small = small[0], with_columns(crp=number(0, 6))
    assert score(population(small, patients(count))) > score(population(patients(count))) - 0.02


def test_wide_bounds_narrow_to_about_the_values():
    schema = with_columns(age=number(-9999, 9999))
    rows = typed(patients(1000), schema)
    spans = [simulated_summary(rows, schema, 1, seed=seed).columns[0].span for seed in range(10)]
    assert np.quantile(spans, 0.8) < 300


def test_a_model_of_narrowed_bounds_is_stored_whole_and_takes_any_value_of_the_schema():
    schema = with_columns(age=number(-9999, 9999))
    model = pool(releases((patients(1000), schema)), "model")
    assert model.classifiers[model.best].scorer.schema.released[0].span < schema.released[0].span / 4
    assert (TableModel.from_pretrained("model").predict_proba(TEST) == model.predict_proba(TEST)).all()
    assert model.predict_proba(TEST.assign(age=5000), as_is=["age"])[:, 1].mean() > 0.5


def test_one_owners_placeholders_do_not_become_the_models_bounds():
    model = pool(releases(patients(2000), (patients(30, 1), with_columns(age=number(-9999, 9999)))))
    assert model.schema.released[0].bounds == (0, 100)


@pytest.mark.parametrize(("epsilon", "owners", "error"), [(1000, 1, 0.005), (2, 1, 0.04), (4, 5, 0.04)])
def test_risks_are_those_of_a_row_where_people_repeat(epsilon, owners, error):
    frames = [visits(4000 // owners, 2 * seed) for seed in range(owners)]
    model, rows = pool(releases(*((frame, BY_PERSON, epsilon) for frame in frames))), pd.concat(frames)
    assert (rows.ill == "Yes").groupby(rows.patient).mean().mean() < 0.13
    assert model.predict_proba(rows)[:, 1].mean() == pytest.approx((rows.ill == "Yes").mean(), abs=error)


@pytest.mark.parametrize("seed", range(3))
def test_where_the_noise_leaves_no_room_for_repeats_the_risk_is_a_persons_and_says_so(seed):
    frame = visits(1000)
    summary = simulated_summary(typed(frame, BY_PERSON), BY_PERSON, 1, seed=seed)
    pooled, by_person = Population.of([summary]), (frame.ill == "Yes").groupby(frame.patient).mean().mean()
    assert summary.census.by_rows().any() and pooled.most_rows == 1
    assert pooled.prevalence[1] == pytest.approx(by_person, abs=0.03)


def test_a_model_says_whose_risk_it_gives_and_is_scored_accordingly(run):
    frame = visits(1000)
    frame.to_csv("visits.csv", index=False)
    by_row = pool(releases((frame, BY_PERSON, 1000), unit="person"))
    by_person = pool(releases((frame.drop_duplicates("patient"), BY_PERSON, 1000), unit="person"))
    for model, whose in ((by_row, "row"), (by_person, "person")):
        model.save_pretrained(whose)
        assert TableModel.from_pretrained(whose).risk_of == whose
        assert f"risks are a {whose}'s" in Path(whose, "README.md").read_text()
        assert f"risks are a {whose}'s" in run("table", "predict", "visits.csv", "--model", whose).err
    right = pd.Series(by_person.predict(frame) == frame.ill)
    assert evaluate(by_person, frame).accuracy == pytest.approx(right.groupby(frame.patient).mean().mean())
    assert evaluate(by_row, frame).accuracy == pytest.approx(np.mean(by_row.predict(frame) == frame.ill))


@pytest.mark.parametrize("crp", [0.74, 1, 1.42, 3.1])
def test_what_goes_with_many_visits_is_weighed_by_rows_too_and_a_constant_column_moves_no_risk(crp):
    frame = visits(6000)
    frequent = frame.patient.str.startswith("Marlow")
    frame = frame.assign(age=50, crp=crp, ward=np.where(frequent, "East", "West"))
    risks = pool(releases((frame, BY_PERSON, 8))).predict_proba(frame)[:, 1]
    assert [risks[frequent].mean(), risks[~frequent].mean()] == pytest.approx([0.32, 0.087], abs=0.025)


@pytest.mark.slow
def test_a_swamped_model_falls_back_to_the_prevalence_and_says_so():
    frame, schema = numbers(150, 60, lambda t: t.x0 > 0.5)
    model = pool(releases((frame, schema, 1)))
    assert np.abs(model.predict_proba(frame)[:, 1] - model.prevalence[1]).max() < 0.1
    assert "stay near the prevalence" in model.origin.notes[0]


def test_totals_that_do_not_even_show_the_prevalence_are_refused():
    with pytest.raises(PpmlError, match="noise swamps"):
        pool(releases((patients(100), SCHEMA, 0.02)))


@pytest.mark.parametrize(
    ("cause", "schema"),
    [
        ("classes are", replace(SCHEMA, classes=("No", "Yes", "Perhaps"))),
        ("`positive`", replace(SCHEMA, positive="No")),
        ("type category", with_columns(age={"role": "clear", "type": "category", "values": [1]})),
        ("other units", with_columns(age=number(200, 1200))),
        ("values 0, 1", with_columns(sex={"role": "clear", "type": "category", "values": [0, 1]})),
    ],
)
def test_summaries_that_mean_different_things_are_refused(cause, schema):
    with pytest.raises(PpmlError, match=f"owner 1 .*{cause}"):
        population(patients(20), (patients(20), schema))


def test_other_units_within_the_same_range_are_found_by_the_totals():
    months = patients(400, 1).assign(age=lambda t: 12 * t.age), with_columns(age=number(0, 1200))
    with pytest.raises(PpmlError, match=r"owner 1 .*'age' seems to be in other units"):
        population(patients(400), months)
    in_years = [population(patients(400), (patients(400, seed), months[1])) for seed in (1, 2, 3)]
    assert np.mean([score(pooled) for pooled in in_years]) > 0.83


def test_other_units_under_one_schema_are_refused_by_the_pool_and_by_its_model():
    schema = with_columns(age=number(0, 1500))
    years, months = (patients(600), schema, 4), (patients(600, 1).assign(age=lambda t: 12 * t.age), schema, 4)
    with pytest.raises(PpmlError, match="'age' seems to be in other units"):
        pool(releases(years, months))
    assert pool(releases(years, months), as_is=["age"]).feature_names_in_.size == 4
    pool(releases(years), "model")
    model = TableModel.from_pretrained("model")
    with pytest.raises(PpmlError, match=r"'age' of .* other units: the model learned from values of about [34]\d"):
        model.predict(months[0])
    assert len(model.predict(months[0], as_is=["age"])) == 600
    assert len(model.predict(months[0][:4])) == 4  # a few patients can be that unusual


def test_owners_of_sicker_patients_are_not_taken_for_ones_with_other_units():
    well, ill = patients(600, 1, prevalence=0.01), patients(600, 2, prevalence=0.99).assign(crp=lambda t: 3 * t.crp)
    assert len(pool(releases((well, SCHEMA, 4), (ill.assign(crp=ill.crp.clip(0, 500)), SCHEMA, 4))).predict(ill)) == 600


@pytest.mark.parametrize(
    ("cause", "first", "second"),
    [
        ("in mg/L", number(0, 500, unit="mg/dL"), number(0, 500, unit="mg/L")),
        (
            "until 2026",
            *({"type": "date", "as": "age", "until": day, "bounds": [0, 120]} for day in ("2010-01-01", "2026-01-01")),
        ),
    ],
)
def test_stated_units_and_the_days_to_which_ages_count_must_agree(cause, first, second):
    frame = patients(20).assign(x=None)
    owners = [(frame, with_columns(x={"role": "clear"} | entry)) for entry in (number(0, 120), first, second)]
    with pytest.raises(PpmlError, match=f"owner 2 .*{cause}"):
        population(*owners)


def test_a_date_counts_as_its_number_and_a_missing_category_as_a_value():
    def export(frame):
        born = [f"{2020 - age}-03-14" for age in frame.age]
        return frame.assign(born=born, ward=frame.ward.where((frame.ill == "No") | (frame.sex == "Male")))

    schema = with_columns(
        age=None, crp=None, born={"role": "clear", "type": "date", "as": "year", "bounds": [1900, 2020]}
    )
    summary = from_release(releases((export(patients(2000)), schema, 4))[0]).summary
    assert score(Population.of([summary]), export(TEST)) > 0.81  # either column alone: 0.77 at most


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
@pytest.mark.slow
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
    damaged = [
        replace(release, table=pa.Table.from_pylist(lines, fields)) for lines in (*tables, rows[1:], rows[:-1], [])
    ]
    damaged += [
        replace(release, record=release.record | {name: None}) for name in ("epsilon", "delta", "schema", "unit")
    ]
    changes = {"cap": 0}, {"bulks": {"sex": [0, 1]}}, {"bulks": {"age": [5, 500]}}
    damaged += [replace(release, record=release.record | change) for change in changes]
    damaged.append(replace(release, table=release.table.append_column("name", release.table["values"])))
    shuffled = replace(release, table=pa.Table.from_pylist(rows[::-1], fields))
    assert (from_release(shuffled).summary.products.totals == from_release(release).summary.products.totals).all()
    for broken in damaged:
        with pytest.raises(PpmlError, match="damaged"):
            from_release(broken)


@pytest.mark.slow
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


@pytest.mark.slow
def test_summaries_of_both_formats_pool_and_the_papers_five_are_a_flag(run):
    run("pool", STORED / "v2" / "table_summary", STORED / "v3" / "table_summary", "--out", "model")
    model = TableModel.from_pretrained("model")
    assert list(model.classifiers) == ["debiased_bayes"] and model.score(TEST) > 0.83
    stored = from_release(as_release(STORED / "v3" / "table_summary")).summary
    assert stored.cap > 1 and stored.columns[0].span < 300 and score(Population.of([stored])) > 0.82


def study(frames, epsilon, schema=SCHEMA, rounds=99):
    """Its population, and the exact answer of each site to the check, in deviations of the noise that it would add."""
    sites = [SummarySite.of(schema, typed(frame, schema)) for frame in frames]
    noise, alarms = SimulatedGaussian(epsilon, seed=0, sites=len(sites), colluders=1), []

    def watched(planner):
        totals = None
        try:
            for _ in range(rounds):
                totals = yield (questions := planner.send(totals))
                if isinstance(questions[0], BayesCheck):
                    for [answer] in (site.answer(questions) for site in sites):
                        deviations = answer.values.max() / noise.scale(answer.sensitivity, questions[0].share)
                        alarms.append(answer.faults[answer.values.argmax()] if deviations > 3.5 else deviations)
            planner.throw(OutOfRounds)
        except StopIteration as end:
            return end.value

    return answer_at_home(watched(plan_population(schema, len(sites), noise.scale(1, 1))), sites, noise)[1], alarms


SOUND = [patients(300, seed) for seed in range(1, 6)]


@pytest.mark.parametrize(
    ("fault", "frame"),
    [
        ("'ill' runs against", patients(300).replace({"ill": {"Yes": "No", "No": "Yes"}})),
        ("'age' lies far", patients(300).assign(age=lambda t: t.age // 10)),
        ("'crp' lies far", patients(300).assign(crp=lambda t: 18 * t.crp)),
    ],
)
def test_a_site_with_a_backwards_outcome_or_other_units_sees_it_and_no_other_does(fault, frame):
    first, *others = study([frame, *SOUND], 1)[1]
    assert fault in first and max(others) < 0


@pytest.mark.parametrize(
    "frame",
    [
        patients(300, prevalence=0),
        patients(300, prevalence=1),
        patients(3000).query("age > 62"),
        patients(300).assign(crp=None),
        patients(5),
    ],
    ids=["nobody ill", "all ill", "old", "no laboratory", "tiny"],
)
def test_a_site_that_merely_differs_raises_no_alarm(frame):
    assert max(study([frame, *SOUND], 4)[1]) < 0.5


def test_a_study_that_ends_early_gives_the_model_of_its_complete_rounds():
    assert score(study(SOUND, 1, rounds=3)[0]) > 0.75
    with pytest.raises(OutOfRounds):
        study(SOUND, 1, rounds=1)
