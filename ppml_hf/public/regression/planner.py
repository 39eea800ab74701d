"""The planner of a regression. It sees noisy totals alone, and takes seven rounds.

1      the sizes, and where each number lies (`open_regression`)
2      the cohort by outcome, which scales the columns (`description.py`)
3      the curvature and the score of the model with no terms. They whiten the columns, and give a first model
4 to 7 Newton steps (`newton.py`)
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from ppml_hf.public.regression.crosstabs import Overlap
from ppml_hf.public.regression.description import Description, ask_magnitudes, curve_columns, describe
from ppml_hf.public.regression.design import design_of
from ppml_hf.public.regression.effects import Effect, effects_of
from ppml_hf.public.regression.equation import FAMILIES, Equation
from ppml_hf.public.regression.families import Null, residual_sizes
from ppml_hf.public.regression.newton import Measured, Point, Step
from ppml_hf.public.regression.questions import Derivative, RegressionCheck, Strata
from ppml_hf.public.regression.working_model import WorkingModel
from ppml_hf.public.rounds import OutOfRounds, Planner, Question, Total
from ppml_hf.public.table_summaries.sizes import CAPS, Census, count_people
from ppml_hf.public.tables.outcomes import Number
from ppml_hf.public.tables.schema import Schema

SIZE_SHARE, MAGNITUDE_SHARE, OVERLAP_SHARE = 0.02, 0.06, 0.015
LEAST_OVERLAP = 0.35  # the share of the rarer class that lies beside the other one, below which sites stand for classes
# What each kind of question gets of the rest, in proportion. A study asks only those that it needs.
PARTS = {"columns": 9, "outcome": 4, "life_tables": 3, "first_curvature": 13, "first_score": 4, "score": 48}
PARTS |= {"curvature": 7, "residuals": 3, "spread": 7, "sites": 14, "intervals": 5}
DESCRIBING = ("columns", "outcome", "life_tables")
# The score's part shrinks, down to a share of itself, where its noise is small beside the sampling variance.
LEAST_SCORE_PART, CLEAR_SCORE = 0.35, 0.4
STEPS = (0.2, 0.24, 0.27, 0.29)  # how the steps divide those parts


@dataclass(frozen=True)
class FirstRound:
    """What the first round found, and what is left of the budget beside the census."""

    census: Census
    magnitudes: Total | None
    budget: float
    segregated: bool = False  # whether the site nearly tells the class, so intercepts would leave nothing to learn


@dataclass(frozen=True)
class Regression:
    equation: Equation  # predicts. Its coefficients are shrunk by their noise
    effects: list[Effect]  # not shrunk. A model of several sites without their intercepts has none
    description: Description
    null: Null
    cap: int


def open_regression(schema: Schema, overlap: bool = False) -> Planner[FirstRound]:
    """The first round. It holds the census, from which a study can still turn to the histograms' model."""
    counting, magnitudes = count_people(schema, share=SIZE_SHARE), ask_magnitudes(schema, MAGNITUDE_SHARE)
    theirs, own = next(counting), [*magnitudes, *[Overlap(share=OVERLAP_SHARE)] * overlap]
    totals = yield [*theirs, *own]
    try:
        counting.send(totals[: len(theirs)])
    except StopIteration as end:
        census, last = end.value, totals[-1]
        segregated = overlap and bool(max(last.values[0], last.noise) < LEAST_OVERLAP * census.people.min())
        budget = 1 - sum(question.share for question in own)
        return FirstRound(census, totals[len(theirs)] if magnitudes else None, budget, segregated)
    raise RuntimeError("The census takes one round.")


def _cap(census: Census, noise: float) -> int:
    """It is at least the rows that nearly everyone has, as counting those adds no noise."""
    common = [cap for cap in CAPS.tolist() if census.rows(cap).sum() > 0.9 * cap * census.rows(1).sum()]
    return max(census.cap(2 * noise), *common, 1)


def _parts(schema: Schema, sites: int, noise: float, opening: FirstRound, cap: int) -> dict[str, float]:
    kind = schema.outcome.type
    # The sites' part shrinks where each has so few events that its intercept is lost in the noise all the same.
    events = opening.census.rows(cap).min() / (cap * noise * sites)
    needs = {
        "outcome": kind != "classes",
        "life_tables": bool(curve_columns(schema)),
        "residuals": kind == "number",
        "spread": kind == "number" or cap > 1,
        "sites": (sites > 1 and not opening.segregated) * float(np.clip(events / 12, 0.2, 1)),
        "intervals": kind == "survival",
    }
    return {name: part * needs.get(name, 1) for name, part in PARTS.items()}


def _shares(parts: dict[str, float], budget: float) -> dict[str, float]:
    return {name: budget * part / sum(parts.values()) for name, part in parts.items()}


def plan_regression(
    schema: Schema, sites: Sequence[str], noise: float, opening: FirstRound, check_share: float = 0.0
) -> Planner[Regression]:
    """The rounds from the second on."""
    family, cap = FAMILIES[schema.outcome.type], _cap(opening.census, noise)
    parts, budget = _parts(schema, len(sites), noise, opening, cap), opening.budget - opening.census.spent - check_share
    shares = _shares(parts, budget)
    description = yield from describe(schema, opening.magnitudes, opening.census, cap, noise, shares)

    design, null = design_of(schema, description), Null.of(family, description)
    rows = max(float(description.sizes.sum()), description.size_noise, 1)
    burden = (noise * cap * null.largest) ** 2 * len(design.terms) / (rows * null.information)
    if family != "linear":  # whose largest residual is not known yet
        parts["score"] *= float(np.clip(math.sqrt(burden / CLEAR_SCORE), LEAST_SCORE_PART, 1))
    shares = _shares(parts | dict.fromkeys(DESCRIBING, 0), budget - sum(shares[name] for name in DESCRIBING))
    strata: list[Strata] = [kind for kind in get_args(Strata) if shares[kind]]
    noises = noise / np.sqrt([shares["score"], shares["curvature"], shares["spread"] or 1])
    model = WorkingModel(design, null, sites, strata, rows, cap, noises, null.sizes(first=False))

    fit = model.fit(model.origin(), first=True)
    curvature, score = yield [
        Derivative(share=shares["first_curvature"], part="curvature", fit=fit),
        Derivative(share=shares["first_score"], part="score", fit=fit),
    ]
    model, point = model.started(fit.limits, curvature, score)
    prior, spread_ratios = model.prior(point)

    rounds: list[Measured] = []
    step, spread = None, None
    for number, weight in enumerate(STEPS, 1):
        fit = model.fit(point)
        asked: dict[object, Question] = {
            "score": Derivative(share=shares["score"] * weight, part="score", fit=fit),
            "curvature": Derivative(share=shares["curvature"] * weight, part="curvature", fit=fit),
        }
        for kind in strata:
            for part in ("strata_scores", "strata_curvature"):
                asked[kind, part] = Derivative(share=shares[kind] * weight / 2, part=part, fit=fit, strata=kind)
        if shares["residuals"] and number == 1:
            asked["residuals"] = Derivative(share=shares["residuals"], part="residuals", fit=fit)
        if check_share and number == 2:
            asked["check"] = _check(model, point, schema, description, check_share)
        if shares["spread"] and number == len(STEPS):
            asked["spread"] = Derivative(share=shares["spread"], part="spread", fit=fit)
        try:
            totals = dict(zip(asked, (yield list(asked.values())), strict=True))
        except OutOfRounds:
            break
        by_strata = [(totals[kind, "strata_scores"], totals[kind, "strata_curvature"]) for kind in strata]
        rounds.append(Measured(point, totals["score"], totals["curvature"], by_strata))
        step, spread = Step(rounds, prior), totals.get("spread")
        point = step.next_point(model.longest)
        if "residuals" in totals:
            sizes = residual_sizes(totals["residuals"], noises[0] * cap * fit.limits.score / fit.limits.residual)
            model = replace(model, null=replace(null, **sizes))  # type: ignore[arg-type]

    if opening.segregated:
        effects = []
    elif step is None:
        effects = [Effect(term) for term in design.terms]
    else:
        covariance = step.covariance(model.spread(step.curvature * spread_ratios, spread))
        effects = effects_of(design, model.null, model.whitening[1:, 1:], step, covariance)
    return Regression(model.equation(point, schema), effects, description, model.null, cap)


def _check(
    model: WorkingModel, point: Point, schema: Schema, description: Description, share: float
) -> RegressionCheck:
    """A change of unit multiplies a number, so it shows in those that are positive and clear of the noise."""
    medians: dict[str, float] = {}
    counted = [(column, description.columns[column.name]) for column in schema.released]
    if isinstance(schema.outcome, Number) and description.outcome:
        counted.append((schema.outcome.measure, description.outcome))
    for column, counts in counted:
        if counts.is_clear(column):
            tenth, median = counts.quantiles(np.array([0.1, 0.5]))
            medians |= {column.name: float(median)} if tenth > median / 20 > 0 else {}
    equation = model.equation(point, schema)
    at_means = equation.intercept + float(equation.coefficients @ model.design.means)
    typical = model.null.intercept if model.null.family == "logistic" else at_means
    return RegressionCheck(share=share, equation=equation, typical=typical, rate=model.null.rate, medians=medians)
