"""No false effect, and no estimate that the plain rows would not give: on cohorts drawn to break it, and real ones."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import ppml_hf
from benchmarks.regression import compared
from ppml_hf.data.tables.column import Column
from ppml_hf.data.tables.outcomes import Survival
from ppml_hf.data.tables.schema import Schema
from ppml_hf.privacy.owner.gaussian import SimulatedGaussian
from ppml_hf.workflows.forecast.intervals import NO_NOISE, simulated_regression
from ppml_hf.workflows.forecast.plain_fit import plain_effects
from tests.support.cohorts import TRUTH, Hospitals, hospitals
from tests.support.drawn_cohorts import NULL_TERM, drawn_cohort
from tests.support.real_tables import FOLDER, TABLES

pytestmark = pytest.mark.slow
needs_tables = pytest.mark.skipif(not FOLDER.is_dir(), reason="The public tables are not in ../shared")
EXPOSED = (Column("exposed", "sensitive", "integer", (0, 1)),)


def survival(frame, horizon, **outcome):
    schema = Schema("y", ("0", "1"), EXPOSED, "1", outcome=Survival(time="time", horizon=horizon, **outcome))
    return Hospitals(schema.with_person("person") if "person" in frame else schema, frame.assign(site=0))


def exact(cohort):
    return simulated_regression(cohort.schema, cohort.parts(), NO_NOISE)


def test_on_drawn_cohorts_a_useless_treatment_is_seldom_significant_and_intervals_hold_the_plain_fit():
    studies = (compared(drawn_cohort(seed, 600).cohort, (1, 4)[seed % 2], seed) for seed in range(2000, 2030))
    lines = pd.DataFrame([line for study in studies for line in study])
    null = lines[lines.term == NULL_TERM]
    assert null.significant.sum() <= 3 and null.undetermined.mean() < 0.35
    assert lines.held.mean() > 0.94


@pytest.mark.parametrize(("sites", "people"), [(4, 230), (20, 60)])
def test_where_sicker_hospitals_treat_more_a_useless_treatment_stays_useless(sites, people):
    errors = []
    for seed in range(12):
        generator, site = np.random.default_rng(seed), np.arange(sites * people) % sites
        sickness = np.linspace(-2, 2, sites)[site]
        exposed, ill = 1 * (generator.random((2, len(site))) < expit(sickness))
        cohort = Hospitals(
            Schema("y", ("0", "1"), EXPOSED, "1"), pd.DataFrame({"site": site, "exposed": exposed, "y": ill})
        )
        effect = simulated_regression(cohort.schema, cohort.parts(), 1, 1, seed).effects[0]
        errors.append(effect.estimate and effect.estimate / effect.error)
    errors = pd.Series(errors, dtype=float).dropna()
    assert len(errors) >= 8 and abs(errors.mean()) < 0.7 and (errors.abs() > 1.96).sum() <= 1


def test_a_strong_rare_risk_gets_the_hazard_ratio_of_the_plain_fit():
    generator = np.random.default_rng(0)
    exposed = generator.random(3000) < 0.05
    times = generator.exponential(8000 / 20**exposed)
    cohort = survival(pd.DataFrame({"exposed": 1 * exposed, "time": np.ceil(times), "y": 1}), 4000)
    plain, effect = cohort.reference().iloc[0], exact(cohort).effects[0]
    assert abs(effect.estimate - plain.estimate) < 0.4 * plain.error and effect.error < 1.2 * plain.error


def test_a_treatment_that_begins_during_follow_up_is_not_credited_with_the_time_before_it():
    generator = np.random.default_rng(0)
    death, begins = np.ceil(generator.exponential([[400], [300]], (2, 1200)))
    people = pd.DataFrame({"person": range(1200), "y": 1, "start": 0.0, "time": death, "exposed": 0})
    treated = people[begins < death]
    before, after = (
        treated.assign(time=begins[begins < death], y=0),
        treated.assign(start=begins[begins < death], exposed=1),
    )
    cohort = survival(pd.concat([people[begins >= death], before, after], ignore_index=True), 5000, entry="start")
    plain, effect = cohort.reference().iloc[0], exact(cohort).effects[0]
    assert abs(plain.estimate) < 2 * plain.error and abs(effect.estimate - plain.estimate) < 0.25 * plain.error


def test_predicted_survival_counts_the_deaths_at_the_horizon_and_stays_level_between_tied_times():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({"exposed": generator.integers(2, size=1500), "time": generator.geometric(0.08, 1500), "y": 1})
    cohort = survival(frame, 12)
    equation = exact(cohort).equation
    alive = [1 - equation.predict(cohort.rows(), cohort.schema, time=time).mean() for time in (11, 11.9, 12)]
    assert alive == pytest.approx([(frame.time > time).mean() for time in (11, 11, 12)], abs=0.003)


@pytest.mark.parametrize("kind", ["classes", "number", "survival"])
def test_the_plain_fit_is_that_of_statsmodels(kind):
    cohort = hospitals(kind, 900, 3)
    if kind == "survival":  # with many ties
        cohort = replace(cohort, frame=cohort.frame.assign(days=np.ceil(cohort.frame.days / 365) * 365))
    regression = simulated_regression(cohort.schema, cohort.parts(), 4)
    ours = plain_effects(cohort.schema, cohort.parts(), regression.equation.terms, regression.limits)
    theirs = cohort.capped(regression.limits).reference(**({"cov_type": "HC0"} if kind == "number" else {}))
    expected = theirs.loc[[effect.term.name for effect in ours]].to_numpy()
    assert np.array([(effect.estimate, effect.error) for effect in ours]) == pytest.approx(expected, rel=1e-3)


@needs_tables
@pytest.mark.parametrize(
    ("name", "epsilon"), [("GBSG", 4), ("mgus2", 4), ("Rotterdam", 8), ("azpro, 17 real sites", 1)]
)
def test_on_real_tables_with_skewed_columns_intervals_hold_statsmodels_fit_at_the_printed_limits(name, epsilon):
    errors = []
    for seed in range(2):
        cohort = TABLES[name].cohort(seed, sites=4)
        regression = simulated_regression(cohort.schema, cohort.parts(), epsilon, 1, seed)
        plain = cohort.capped(regression.limits).reference().estimate
        errors += [(e.estimate - plain[e.term.name]) / e.error for e in regression.effects if e.estimate is not None]
    assert len(errors) >= 8 and np.abs(errors).max() < 2.5 and np.mean(np.abs(errors) > 1.96) < 0.15


def test_steps_do_not_swing_out_where_noise_has_hidden_most_of_the_curvature(monkeypatch):
    add = SimulatedGaussian.add

    def hiding_the_curvature(noise, exact, sensitivity, share):
        is_curvature = exact.size == (len(TRUTH) + 1) ** 2 and share < 0.05
        return -0.5 * exact if is_curvature else add(noise, exact, sensitivity, share)

    monkeypatch.setattr(SimulatedGaussian, "add", hiding_the_curvature)
    cohort = hospitals("survival", 3000, 4)
    risks = simulated_regression(cohort.schema, cohort.parts(), 1, 1).equation.predict(cohort.rows(), cohort.schema)
    truth = cohort.design()[list(TRUTH)] @ list(TRUTH.values())
    assert np.corrcoef(np.log(-np.log1p(-risks)), truth)[0, 1] > 0.8 and 0.15 < risks.mean() < 0.4


def test_a_simulation_keeps_the_real_sites_and_shows_the_plain_fit_with_their_intercepts():
    cohort = hospitals("number", 1500, 3, confounding=2)
    cohort.schema.save("schema.yaml")
    sites = {name: ppml_hf.study_keygen(f"{name}.key") for name in "abc"}
    study = {"version": 1, "name": "x", "epsilon": 4, "holdout": 0, "sites": sites, "table": {"schema": "schema.yaml"}}

    def treated(frame, **options):
        _, header, lines = ppml_hf.simulate_study(study, frame.drop(columns="person"), repeats=3, **options).sections[0]
        return dict(zip(header[:4], next(line for line in lines if line[0] == NULL_TERM), strict=False))

    renamed, truth = cohort.frame.rename(columns={"site": "ward"}), cohort.reference().estimate[NULL_TERM]
    for line in (treated(cohort.frame), treated(renamed, site_column="ward")):
        assert float(line["plain fit"].split()[0]) == pytest.approx(truth, abs=0.1) and line["held"].endswith("of 3")
    assert float(treated(renamed)["plain fit"].split()[0]) > truth + 1
