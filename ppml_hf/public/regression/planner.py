"""The planner of a regression. It sees noisy totals alone, and takes seven rounds.

1      the sizes, and where each number lies (`open_regression`)
2      the cohort by outcome, which scales the columns (`description.py`)
3      the curvature and the score of the model with no terms. They whiten the columns, and give a first model
4 to 7 Newton steps (`newton.py`)
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppml_hf.public.records import Floats
from ppml_hf.public.regression.description import Description, ask_magnitudes, curve_columns, describe
from ppml_hf.public.regression.design import design_of
from ppml_hf.public.regression.effects import Effect, effects_of
from ppml_hf.public.regression.equation import FAMILIES, Equation
from ppml_hf.public.regression.families import Null, residual_sizes
from ppml_hf.public.regression.newton import (
    Measured,
    Point,
    Step,
)
from ppml_hf.public.regression.questions import Derivative, Overlap, RegressionCheck, Strata
from ppml_hf.public.regression.working_model import WorkingModel
from ppml_hf.public.rounds import OutOfRounds, Planner, Question, Total
from ppml_hf.public.table_summaries.sizes import Census, count_people
from ppml_hf.public.tables.schema import Schema

SIZE_SHARE, MAGNITUDE_SHARE, OVERLAP_SHARE = 0.02, 0.06, 0.015
LEAST_OVERLAP = 0.35  # the share of the rarer class that lies beside the other one, below which sites stand for classes
# What each kind of question gets of the budget, in proportion. A study asks only those that it needs.
PARTS = {"columns": 9, "first_curvature": 11, "first_score": 4, "score": 48, "curvature": 7}
PARTS_BY_NEED = {"outcome": 4, "life_tables": 3, "residuals": 3, "spread": 7}
SITE_PARTS, INTERVAL_PARTS = np.array([4, 5]), np.array([2, 2])  # for their scores and their curvature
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
        segregated = overlap and bool(totals[-1].values[0] < LEAST_OVERLAP * end.value.people.min())
        return FirstRound(
            end.value, totals[len(theirs)] if magnitudes else None, 1 - sum(q.share for q in own), segregated
        )
    raise RuntimeError("The census takes one round.")


def plan_regression(
    schema: Schema, sites: Sequence[str], noise: float, opening: FirstRound, check_share: float = 0.0
) -> Planner[Regression]:
    """The rounds from the second on."""
    family, census = FAMILIES[schema.outcome.type], opening.census
    cap = census.cap(2 * noise)
    # The sites' parts shrink where each has so few events that its intercept would be lost in the noise all the same.
    counts = census.rows(cap) / (cap * noise * len(sites))
    worth = float(np.clip(counts.min() / 10, 0.3, 1))
    strata: dict[Strata, Floats] = {"sites": worth * SITE_PARTS} if len(sites) > 1 and not opening.segregated else {}
    if family == "proportional_hazards":
        strata["intervals"] = INTERVAL_PARTS
    needs = {"outcome": family != "logistic", "life_tables": bool(curve_columns(schema))}
    needs |= {"residuals": family == "linear", "spread": family == "linear" or cap > 1}
    parts = PARTS | {name: part * needs[name] for name, part in PARTS_BY_NEED.items()}
    unit = (opening.budget - census.spent - check_share) / (sum(parts.values()) + float(sum(map(sum, strata.values()))))
    shares = {name: part * unit for name, part in parts.items()}

    description = yield from describe(schema, opening.magnitudes, census, cap, noise, shares)
    design, null = design_of(schema, description), Null.of(family, description)
    rows = max(float(description.sizes.sum()), description.size_noise, 1)
    model = WorkingModel(design, null, sites, list(strata), rows, cap)
    model = model.loosened(noise / math.sqrt(shares["score"]), noise / math.sqrt(shares["curvature"]))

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
            first, second = (unit * weight * strata[kind]).tolist()
            asked[kind, 0] = Derivative(share=first, part="strata_scores", fit=fit, strata=kind)
            asked[kind, 1] = Derivative(share=second, part="strata_curvature", fit=fit, strata=kind)
        if needs["residuals"] and number == 1:
            asked["residuals"] = Derivative(share=shares["residuals"], part="residuals", fit=fit)
        if check_share and number == 2:
            asked["check"] = _check(model, point, schema, description, check_share)
        if needs["spread"] and number == len(STEPS):
            asked["spread"] = Derivative(share=shares["spread"], part="spread", fit=fit)
        try:
            totals = dict(zip(asked, (yield list(asked.values())), strict=True))
        except OutOfRounds:
            break
        by_strata = [(totals[kind, 0], totals[kind, 1]) for kind in strata]
        rounds.append(Measured(point, totals["score"], totals["curvature"], by_strata))
        step, spread = Step(rounds, prior), totals.get("spread")
        point = step.next_point(model.longest)
        if "residuals" in totals:
            model = replace(model, null=replace(null, **residual_sizes(totals["residuals"])))  # type: ignore[arg-type]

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
    medians, equation = {}, model.equation(point, schema)
    for column in schema.released:
        counts = description.columns[column.name]
        clear = counts.pooled[:-1].sum() > 4 * counts.pooled_noise * math.sqrt(len(counts.pooled))
        if column.bounds and clear and (column.type == "real" or column.span > 10):
            tenth, median = counts.quantiles(np.array([0.1, 0.5]))
            medians |= {column.name: float(median)} if tenth > median / 20 > 0 else {}
    at_means = equation.intercept + float(equation.coefficients @ model.design.means)
    typical = model.null.intercept if model.null.family == "logistic" else at_means
    return RegressionCheck(share=share, equation=equation, typical=typical, rate=model.null.rate, medians=medians)
