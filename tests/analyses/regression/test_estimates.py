"""A study's regression against the truth, and against statsmodels on the plain rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ppml_hf.analyses.owner.answering import answer_at_home
from ppml_hf.analyses.regression.owner.cohort import TableSite
from ppml_hf.analyses.regression.provider.training import choose, plan_sites
from ppml_hf.analyses.rounds import OutOfRounds
from ppml_hf.data.tables.column import Column
from ppml_hf.data.tables.schema import Schema
from ppml_hf.errors import PpmlError
from ppml_hf.privacy.owner.gaussian import SimulatedGaussian
from ppml_hf.workflows.forecast.intervals import NO_NOISE, simulated_regression
from tests.support.cohorts import SCHEMAS, TRUTH, Hospitals, hospitals, with_terms


def fitted(cohort, epsilon=NO_NOISE, seed=0):
    return simulated_regression(cohort.schema, cohort.parts(), epsilon, min(1, cohort.frame.site.max()), seed)


def figures(regression):
    """Without the terms for missing cells that are not there."""
    effects = [effect for effect in regression.effects if effect.term in regression.equation.terms]
    lines = {effect.term.name: (effect.estimate, effect.error) for effect in effects}
    return pd.DataFrame(lines, ["estimate", "error"], dtype=float).T


@pytest.mark.slow
@pytest.mark.parametrize("sites", [1, 4])
@pytest.mark.parametrize("kind", SCHEMAS)
def test_with_negligible_noise_estimates_and_errors_are_those_of_statsmodels(kind, sites):
    def bends(frame):
        return 0.002 * (frame.age - 60) ** 2 + 0.02 * (frame.pressure - 130) * (frame.treated == "yes")

    cohort = with_terms(hospitals(kind, 2000, sites, effect=bends), ["age"], [("pressure", "treated")])
    cohort.frame.loc[::7, "marker"] = np.nan
    regression = fitted(cohort)
    centres = {factor.column: factor.centre for term in regression.equation.terms for factor in term.factors}
    design = cohort.design()
    design[["age", "pressure"]] -= [centres["age"], centres["pressure"]]
    design["age^2"], design["pressure:treated=yes"] = design.age**2, design.pressure * design["treated=yes"]
    robust = {"cov_type": "HC0"} if kind == "number" else {}
    plain, ours = cohort.reference(design, **robust).filter(regex="^(?!site_)", axis=0), figures(regression)
    assert set(ours.index) == set(plain.index) and "marker=(missing)" in ours.index
    assert ((ours.estimate - plain.estimate) / plain.error).abs().max() < 0.5
    assert (ours.error / plain.error).between(0.85, 1.2).all()


@pytest.mark.parametrize("kind", ["classes", "survival"])
def test_with_negligible_noise_the_outliers_of_a_skewed_column_count_as_in_a_plain_fit(kind):
    cohort = hospitals(kind, 600, 3, effect=lambda frame: 0.8 * np.log(frame.marker))
    cohort.frame["marker"] = cohort.frame.marker**2 / 100
    regression = fitted(cohort)
    plain, ours = cohort.reference(), figures(regression)
    assert regression.limits["marker"] == (0, 10_000)
    assert ((ours.estimate - plain.estimate) / plain.error).abs().max() < 0.5


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "share"), [("classes", 0.05), ("number", 0), ("survival", 0.25)])
def test_intervals_cover_the_truth_though_the_noise_is_as_large_as_the_sampling_error(kind, share):
    errors = []
    for seed in range(20):
        found = figures(fitted(hospitals(kind, 2400, 3, seed, share), 1, seed))
        errors += ((found.estimate - pd.Series(TRUTH)) / found.error).dropna().tolist()
    assert len(errors) > 120 and np.mean(np.abs(errors) < 1.96) > 0.9 and 0.75 < np.std(errors) < 1.15


def test_a_sites_own_risk_and_habits_do_not_pass_for_an_effect_and_its_intercept_predicts_for_it():
    cohort = hospitals("classes", 8000, 4, confounding=1.2)
    pooled = figures(fitted(replace(cohort, frame=cohort.frame.assign(site=0)), 4)).loc["treated=yes"]
    regression = fitted(cohort, 4)
    adjusted = figures(regression).loc["treated=yes"]
    assert pooled.estimate > 0.5 and abs(adjusted.estimate - TRUTH["treated=yes"]) < 2 * adjusted.error < 0.25
    well, *_, sick = cohort.parts()
    for site, rows in (("0", well), ("3", sick)):
        assert regression.equation.predict(rows, cohort.schema, site).mean() == pytest.approx(
            rows.labels.mean(), abs=0.03
        )
    assert well.labels.mean() < regression.equation.predict(sick, cohort.schema).mean() < sick.labels.mean() - 0.1


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["classes", "number"])
def test_a_persons_repeated_rows_widen_the_intervals_as_a_clustered_sandwich_does(kind):
    cohort = hospitals(kind, 2000, 2, visits=4)
    clustered = cohort.reference(cov_type="cluster", cov_kwds={"groups": cohort.frame.person})
    assert clustered.error.age > 1.7 * cohort.reference().error.age
    assert (figures(fitted(cohort)).error / clustered.error).dropna().between(0.85, 1.2).all()


def test_risks_are_right_for_rows_where_the_ill_come_more_often():
    once = hospitals("classes", 4000, 2, share=0.1)
    frame = once.frame.loc[once.frame.index.repeat(1 + 3 * once.frame.y)]
    cohort = Hospitals(once.schema.with_person("person"), frame)
    risks = fitted(cohort, 8).equation.predict(cohort.rows(), cohort.schema)
    assert frame.y.mean() > 2.5 * once.frame.y.mean() and risks.mean() == pytest.approx(frame.y.mean(), abs=0.03)


@pytest.mark.parametrize("epsilon", [4, NO_NOISE])
def test_a_term_that_nothing_determines_gets_no_number_and_spoils_no_other(epsilon):
    cohort = hospitals("classes", 6000, 4)
    *columns, stage = cohort.schema.columns
    added = [Column(name, "sensitive", "real", (0, 10)) for name in ("beds", "constant")]
    schema = replace(cohort.schema, columns=(*columns, replace(stage, values=(*stage.values, "IV")), *added))
    found = figures(fitted(Hospitals(schema, cohort.frame.assign(beds=2.0 * cohort.frame.site, constant=3.0)), epsilon))
    assert set(found.index[found.estimate.isna()]) == {"stage=IV", "beds", "constant"}
    assert ((found.estimate - pd.Series(TRUTH)) / found.error).abs().max() < 3


def test_bounds_that_are_far_too_wide_cost_little():
    cohort = hospitals("classes", 4000, 2)
    wide = tuple(replace(own, bounds=own.bounds and (-999_999, 999_999)) for own in cohort.schema.columns)
    errors = [
        figures(fitted(Hospitals(replace(cohort.schema, columns=own), cohort.frame), 2)).error
        for own in (wide, cohort.schema.columns)
    ]
    assert (errors[0] / errors[1]).max() < 1.2


def test_where_noise_swamps_the_study_risks_stay_near_the_prevalence():
    cohort = hospitals("classes", 300, 2)
    risks = [fitted(cohort, 0.5, seed).equation.predict(cohort.rows(), cohort.schema) for seed in range(5)]
    assert np.median(np.std(risks, axis=1)) < 0.1


def test_a_study_that_is_cut_short_still_gives_a_model_from_its_third_round_on():
    cohort = hospitals("classes", 3000, 2)

    def cut_short(rounds, noise):
        _, first = yield from choose(cohort.schema, "regression", 2, noise)
        planner, totals = plan_sites(cohort.schema, ["a", "b"], noise, first), None
        for _ in range(rounds - 1):
            totals = yield planner.send(totals)
        planner.send(totals)
        try:
            planner.throw(OutOfRounds())
        except StopIteration as end:
            return end.value

    def after(rounds):
        noise, sites = (
            SimulatedGaussian(4, seed=0),
            [TableSite(cohort.schema, own, n, 2) for n, own in enumerate(cohort.parts())],
        )
        return answer_at_home(cut_short(rounds, noise.scale(1, 1)), sites, noise)

    with pytest.raises(OutOfRounds):
        after(2)
    assert figures(early := after(3)).estimate.isna().all() and early.equation.coefficients[0] > 0.02
    found = figures(after(5))
    assert ((found.estimate - pd.Series(TRUTH)) / found.error).abs().max() < 3


@pytest.mark.slow
def test_the_default_is_a_regression_only_where_there_are_people_enough_and_only_it_shows_effects():
    many, few = (hospitals("classes", people, 2).studied(1).model for people in (3000, 300))
    assert many.equation and "effects.json" in many.files
    assert not few.equation and "effects.json" not in few.files and "shows no effects" in few.origin.notes[-1]


@pytest.mark.slow
def test_sites_of_one_class_each_predict_as_well_as_even_ones_and_show_no_effects():
    even = hospitals("classes", 3000, 4)
    apart = replace(even, frame=even.frame.assign(site=even.frame.site % 2 + 2 * even.frame.y))
    models = [own.studied(2).model for own in (even, apart)]
    first, second = (own.scored(even.rows()).scores["auc"] for own in models)
    assert second == pytest.approx(first, abs=0.01) and "effects.json" not in models[1].files
    assert figures(fitted(apart, 2)).dropna().eval("abs(estimate) < 3 * error").all()


@pytest.mark.parametrize(("sites", "is_regression"), [(3, True), (40, False)])
def test_people_who_would_do_for_a_regression_get_the_histogram_model_at_many_small_sites(sites, is_regression):
    cohort, noise = hospitals("classes", 900, sites), SimulatedGaussian(1, seed=0)
    answering = [TableSite(cohort.schema, rows, place, sites) for place, rows in enumerate(cohort.parts())]
    chosen, _ = answer_at_home(choose(cohort.schema, None, sites, noise.scale(1, 1)), answering, noise)
    assert chosen == is_regression


def test_a_model_that_cannot_take_the_schema_is_refused_before_any_question():
    three = Schema("y", ("a", "b", "c"), SCHEMAS["classes"].columns)
    with pytest.raises(PpmlError, match="takes two classes"):
        next(choose(three, "regression", 3, 1.0))
    with pytest.raises(PpmlError, match="histograms"):
        next(choose(SCHEMAS["number"], "histograms", 3, 1.0))


def test_the_terms_follow_from_the_schema_whatever_the_noise_shows_of_missing_cells():
    cohort = hospitals("classes", 1500, 2)
    cohort.frame.loc[::12, "marker"] = np.nan
    names = [{effect.term.name for effect in fitted(cohort, epsilon).effects} for epsilon in (0.5, 2, 100)]
    assert (
        names[0] == names[1] == names[2] == {*TRUTH, *(f"{column.name}=(missing)" for column in cohort.schema.columns)}
    )


def test_limits_widen_to_the_bounds_as_the_noise_falls():
    cohort = hospitals("number", 2000, 2)
    cohort.frame["marker"] **= 1.5
    limits = [fitted(cohort, epsilon).limits for epsilon in (1, 30, NO_NOISE)]
    highs = [found["marker"][1] for found in limits]
    assert cohort.frame.marker.quantile(0.9) < highs[0] < cohort.frame.marker.quantile(0.99) < highs[1] < highs[2]
    assert limits[2]["marker"] == (0, 10_000) and limits[2]["y"] == (0, 1000) and limits[0]["y"][1] < 50


def test_a_log_scale_gives_the_effect_of_a_doubling_and_cuts_give_those_of_groups():
    cohort = hospitals("classes", 2000, 2)
    changes = {"marker": {"scale": "log"}, "age": {"cuts": (50.0, 65.0)}}
    columns = tuple(replace(column, **changes.get(column.name, {})) for column in cohort.schema.columns)
    design, age = cohort.design().drop(columns="age"), cohort.frame.age
    design["marker"] = np.log2(design.marker)
    design["age=50 to under 65"], design["age=65 or more"] = 1.0 * age.between(50, 64), 1.0 * (age >= 65)
    plain = cohort.reference(design).filter(regex="^(?!site_)", axis=0)
    ours = figures(fitted(replace(cohort, schema=replace(cohort.schema, columns=columns))))
    assert set(ours.index) == set(plain.index) and ((ours.estimate - plain.estimate) / plain.error).abs().max() < 0.1


@pytest.mark.parametrize("by_site", [False, True])
def test_a_model_holds_the_sites_intercepts_only_where_the_study_says_so(by_site):
    fitted = hospitals("classes", 2000, 3).studied(4, model="regression", by_site=by_site)
    assert fitted.model.sites == (("s0", "s1", "s2") if by_site else ())
    assert bool(fitted.scorer.equation.sites) == by_site
