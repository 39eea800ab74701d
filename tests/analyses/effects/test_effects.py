"""A named exposure's effect is the plain fit's, and neither it nor a test between groups finds what is not there."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.effects import DIFFERENCE, Trial, adjusted, null_trial
from ppml_hf.analyses.regression.provider.table_1 import table_1
from ppml_hf.workflows.forecast.intervals import NO_NOISE
from tests.support.cohorts import Hospitals, hospitals

pytestmark = pytest.mark.slow


def estimate_of(cohort, exposure, epsilon=NO_NOISE, **entries):
    return Trial([cohort], {"main": adjusted(cohort, exposure, **entries)}).paper(epsilon, 0).estimates[0]


def assert_near(effects, plain):
    found = np.array([(effect.estimate, effect.error) for effect in effects])
    assert (abs(found[:, 0] - plain.estimate) < 0.2 * plain.error).all()
    assert found[:, 1] == pytest.approx(plain.error.to_numpy(), rel=0.12)


@pytest.mark.parametrize(("kind", "exposure"), [("classes", "stage"), ("number", "pressure"), ("survival", "treated")])
def test_without_noise_an_exposure_of_any_type_gets_the_effect_of_statsmodels(kind, exposure):
    cohort = hospitals(kind, 1500, 3)
    estimate = estimate_of(cohort, exposure)
    plain = cohort.capped(estimate.fit.limits).reference()
    assert_near(estimate.effects, plain.loc[[name for name in plain.index if name.startswith(exposure)]])


def test_groups_get_the_effects_and_the_test_of_a_model_with_their_products():
    cohort = hospitals("classes", 3000, 3, effect=lambda frame: 1.2 * (frame.treated == "yes") * (frame.stage == "III"))
    estimate = estimate_of(cohort, "treated", by="stage")
    design = cohort.capped(estimate.fit.limits).design()
    products = {stage: design["treated=yes"] * (cohort.frame.stage == stage) for stage in ("I", "II", "III")}
    assert_near(estimate.effects, cohort.reference(design.drop(columns="treated=yes").assign(**products)).iloc[-3:])
    assert estimate.difference_p_value < 0.001


def test_by_time_finds_an_effect_that_wears_off():
    cohort, generator = hospitals("survival", 2400, 2), np.random.default_rng(0)
    is_treated = cohort.frame.treated == "yes"
    early, late = generator.exponential(np.where(is_treated, 6000, 2000)), 700 + generator.exponential(2000, 2400)
    cohort = replace(cohort, frame=cohort.frame.assign(days=np.ceil(np.where(early < 700, early, late)), y=1))
    estimate = Trial([cohort], {"main": {"exposure": "treated", "by": "time"}}).paper(NO_NOISE, 0).estimates[0]
    (_, split), _ = estimate.fits
    halves = cohort.frame.assign(y=1 * (cohort.frame.days <= split), days=cohort.frame.days.clip(upper=split))
    halves = [Hospitals(cohort.schema, frame) for frame in (halves, cohort.frame[cohort.frame.days > split])]
    assert_near(estimate.effects, pd.concat(h.reference(h.design()[["treated=yes", "site_1"]])[:1] for h in halves))
    assert estimate.difference_p_value < 0.01


def test_rows_that_lack_the_exposure_are_left_out_even_where_they_are_most_of_the_ill():
    cohort, generator = hospitals("classes", 4000, 3), np.random.default_rng(0)
    lacking = generator.random(4000) < np.where(cohort.frame.y, 0.7, 0.3)
    frame = cohort.frame.assign(treated=cohort.frame.treated.mask(lacking))
    estimate = estimate_of(replace(cohort, frame=frame), "treated", epsilon=8)
    known = replace(cohort, frame=frame[~lacking]).capped(estimate.fit.limits)
    assert_near(estimate.effects, known.reference().loc[["treated=yes"]].assign(error=estimate.effects[0].error))
    assert abs(estimate.turnout.left_out[-1].count - lacking.sum()) < 4 * estimate.turnout.left_out[-1].noise


def test_eleven_times_the_confounders_hardly_widen_the_interval():
    cohort, generator = hospitals("classes", 4000, 3), np.random.default_rng(0)
    like = cohort.schema.columns[3]
    columns = tuple(replace(like, name=f"x{number}") for number in range(11))
    frame = cohort.frame.assign(**{column.name: generator.normal(size=4000) for column in columns})
    cohort = Hospitals(replace(cohort.schema, columns=(cohort.schema.columns[4], *columns)), frame)
    few, many = (estimate_of(cohort, "treated", 1, adjust=[c.name for c in columns[:count]]) for count in (1, 11))
    assert many.effects[0].error < 1.25 * few.effects[0].error < 1.25 * 1.3 * cohort.reference().error["treated=yes"]


def test_on_drawn_cohorts_a_useless_treatment_is_seldom_significant_in_all_or_between_groups():
    studies = (null_trial(seed, 300)[0].compared((1, 4)[seed % 2], seed) for seed in range(2000, 2024))
    lines = pd.DataFrame([line for study in studies for line in study])
    main, between = lines[lines.analysis == "main"], lines[lines.term == DIFFERENCE]
    assert main.significant.sum() <= 3 and main.undetermined.mean() < 0.35
    assert between.significant.sum() <= 2 and between.undetermined.mean() < 0.7
    assert lines.held.mean() > 0.93


def test_standardised_differences_are_those_of_the_rows():
    cohort = hospitals("number", 3000, 3)
    frame = cohort.frame.assign(treated=np.where(cohort.frame.age + 20 * cohort.frame.score > 62, "yes", "no"))
    paper = Trial([replace(cohort, frame=frame)], {"crude": {"exposure": "treated"}}).paper(50, 0)
    found = table_1(cohort.schema, paper.description).differences
    for name, cells in {"age": frame.age, "marker": frame.marker, "stage": 1.0 * (frame.stage == "I")}.items():
        (untreated, treated), variances = (cells.groupby(frame.treated).agg(how) for how in ("mean", "var"))
        assert found[name].values[0, 0] == pytest.approx((treated - untreated) / variances.mean() ** 0.5, abs=0.05)
