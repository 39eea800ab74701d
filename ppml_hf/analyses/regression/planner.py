"""The planner of a regression. It sees noisy totals alone.

round 1   the sizes, and where each number lies (`open_regression`)
round 2   the cohort by outcome, which scales and caps the columns (`description.py`, `design.py`)
round 3   the columns' moments, and the score of the model with no terms, for a first point (`fitting.py`)
4 to 7    Newton steps (`newton.py`). Where they have not settled, up to three more share what is left
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppml_hf.analyses.regression.crosstabs import Overlap
from ppml_hf.analyses.regression.description import Description, ask_magnitudes, curve_columns, describe
from ppml_hf.analyses.regression.design import Limits, term_count
from ppml_hf.analyses.regression.effects import Effect
from ppml_hf.analyses.regression.equation import Equation
from ppml_hf.analyses.regression.families import OutcomeScale
from ppml_hf.analyses.regression.fitting import (
    VISITS_UNLIKE,
    FarOffCheck,
    Fitting,
    methods,
    pool_medians,
    printed_limits,
)
from ppml_hf.analyses.rounds import Planner, Total
from ppml_hf.analyses.sizes import CAPS, Census, count_people
from ppml_hf.data.tables.column import Column
from ppml_hf.data.tables.outcomes import Survival
from ppml_hf.data.tables.schema import Schema

SIZE_SHARE, MAGNITUDE_SHARE, OVERLAP_SHARE = 0.02, 0.05, 0.015
LEAST_OVERLAP = 0.35  # the share of the rarer class that lies beside the other one, below which sites stand for classes
DESCRIBING = {"columns": 0.08, "outcome": 0.035, "life_tables": 0.025}
DESCRIBING_BY_GROUP = {"columns": 0.07, "outcome": 0.01, "life_tables": 0.04}
FOR_PREDICTING = 0.5  # the sites' own intercepts add noise to the predictions, so they must halve an effect's variance
MOST_LOST, LOST_STRETCHES = 0.25, 0.02  # the share of the rows that a cap may weigh away, and of stretches of follow-up


@dataclass(frozen=True)
class FirstRound:
    """What the first round found, and what is left of the budget beside the census."""

    census: Census
    magnitudes: Total | None
    budget: float
    predicting: bool = False  # whether the study named no model, and so wants the one that predicts best
    segregated: bool = False  # whether the site nearly tells the class, so intercepts would leave nothing to learn

    @property
    def left(self) -> float:
        """Of the budget, for the later rounds."""
        return self.budget - self.census.spent


@dataclass(frozen=True)
class Regression:
    equation: Equation  # predicts. Its coefficients are shrunk by their noise
    effects: list[Effect]  # not shrunk. A model of several sites without their intercepts has none
    description: Description
    limits: dict[str, Limits]  # at which each number is capped, the outcome included
    methods: list[str]  # sentences for a paper
    outcome: OutcomeScale
    rate: float  # the share of rows with an event
    cap: int


def open_regression(schema: Schema, predicting: bool = False, sites: int = 1) -> Planner[FirstRound]:
    """The first round. It holds the census, from which a study can still turn to the histogram model."""
    counting, magnitudes = count_people(schema, share=SIZE_SHARE), ask_magnitudes(schema, MAGNITUDE_SHARE)
    overlap = [Overlap(share=OVERLAP_SHARE)] if predicting and sites > 1 else []
    census_questions, others = next(counting), [*magnitudes, *overlap]
    totals = yield [*census_questions, *others]
    try:
        counting.send(totals[: len(census_questions)])
    except StopIteration as end:
        census, last = end.value, totals[-1]
        segregated = bool(overlap) and bool(max(last.values[0], last.noise) < LEAST_OVERLAP * census.people.min())
        budget = 1 - sum(question.share for question in others)
        return FirstRound(census, totals[len(census_questions)] if magnitudes else None, budget, predicting, segregated)
    raise RuntimeError("The census takes one round.")


def row_cap(schema: Schema, census: Census, noise: float) -> int:
    """The most rows that a person counts for."""
    caps, kept = CAPS, np.array([census.rows(cap).sum() for cap in CAPS.tolist()])
    lost = 1 - kept / kept[-1]
    if isinstance(schema.outcome, Survival):  # without stretches, a person's rows repeat one follow-up
        return int(caps[lost <= LOST_STRETCHES][0]) if schema.outcome.entry else 1
    # The least squared error of a standardised coefficient, whose noise is about 5·√terms times that of a mean.
    errors = np.hypot(VISITS_UNLIKE * lost, 5 * math.sqrt(term_count(schema)) * noise * caps / kept)
    return int(caps[lost <= MOST_LOST][errors[lost <= MOST_LOST].argmin()])


def describing_shares(schema: Schema, by: Column | None = None, curves: bool = True) -> dict[str, float]:
    if by:
        is_timed = isinstance(schema.outcome, Survival)
        return DESCRIBING_BY_GROUP | ({} if is_timed else {"life_tables": 0})
    needed = {"columns": True, "outcome": schema.outcome.measure, "life_tables": curves and curve_columns(schema)}
    return {name: share if needed[name] else 0 for name, share in DESCRIBING.items()}


def plan_regression(
    schema: Schema,
    sites: Sequence[str],
    noise: float,
    opening: FirstRound,
    check_share: float = 0.0,
    describe_by: Column | None = None,
    curves: bool = True,
) -> Planner[Regression]:
    """The rounds from the second on."""
    cap, shares = row_cap(schema, opening.census, noise), describing_shares(schema, describe_by, curves)
    description = yield from describe(schema, opening.magnitudes, opening.census, cap, noise, shares, describe_by)
    budget = opening.left - check_share - sum(shares.values())
    check = FarOffCheck(check_share, pool_medians(schema, description)) if check_share else None
    fitting = Fitting(schema, description, opening.census, sites, noise, budget, check=check)
    if opening.predicting:
        fitting = replace(fitting, leaning=FOR_PREDICTING, site_intercepts=not opening.segregated)
    steps = yield from fitting.rounds()
    model = steps.model
    return Regression(
        equation=model.equation(steps.point, list(sites)),
        effects=[] if opening.segregated else steps.effects,
        description=description,
        limits=printed_limits(model),
        methods=methods(model),
        outcome=model.stand_in.outcome,
        rate=model.stand_in.rate,
        cap=cap,
    )
