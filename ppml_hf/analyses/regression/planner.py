"""The planner of a regression. It sees noisy totals alone.

round 1   the sizes, and where each number lies (`open_regression`)
round 2   the cohort by outcome, which scales and caps the columns (`description.py`, `design.py`)
round 3   the curvature and the score of the model with no terms. They whiten the columns, and give a first point
4 to 7    Newton steps (`newton.py`). Where they have not settled, up to three more share what is left
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppml_hf.analyses.far_off import QUANTILE_LEVELS, comparable_median
from ppml_hf.analyses.regression.budget import AS_GOOD, Asked, Plan, plan_steps, room_for
from ppml_hf.analyses.regression.crosstabs import Overlap
from ppml_hf.analyses.regression.description import Description, ask_magnitudes, curve_columns, describe
from ppml_hf.analyses.regression.design import Limits, design_of, term_count
from ppml_hf.analyses.regression.effects import Effect, Estimates
from ppml_hf.analyses.regression.equation import Equation
from ppml_hf.analyses.regression.families import OutcomeScale, family_of
from ppml_hf.analyses.regression.newton import Measured, Step
from ppml_hf.analyses.regression.questions import Derivative, Part, RegressionCheck
from ppml_hf.analyses.regression.room import LEAST_REACH
from ppml_hf.analyses.regression.stand_in import Point
from ppml_hf.analyses.regression.strata import Strata, StrataSums
from ppml_hf.analyses.regression.working_model import Residuals, WorkingModel
from ppml_hf.analyses.rounds import OutOfRounds, Planner, Question, Total
from ppml_hf.analyses.sizes import CAPS, Census, count_people
from ppml_hf.data.tables.outcomes import Survival
from ppml_hf.data.tables.schema import Schema

SIZE_SHARE, MAGNITUDE_SHARE, OVERLAP_SHARE = 0.02, 0.05, 0.015
LEAST_OVERLAP = 0.35  # the share of the rarer class that lies beside the other one, below which sites stand for classes
DESCRIBING = {"columns": 0.08, "outcome": 0.035, "life_tables": 0.025}
# What the round at the origin takes, of the budget that is left by then.
STARTING: dict[Part, float] = {"moments": 0.13, "score": 0.04, "strata_scores": 0.015, "strata_rows": 0.008}
USUAL_SCORE, USUAL_CURVATURE = 0.5, 0.1  # about what the steps give these of the same budget
STEPS = (0.14, 0.25, 0.45, 1.0)  # what each step takes of all that is left
FURTHER_STEP, MOST_FURTHER = 0.2, 3
FOR_PREDICTING = (
    2.0  # a model that is wanted for its predictions keeps to the plain score up to this much more variance
)
MOST_LOST, LOST_STRETCHES = 0.25, 0.02  # the share of the rows that a cap may weigh away, and of stretches of follow-up
VISITS_UNLIKE = 0.15  # how far a standardised coefficient may lie from the others' among the rows that it weighs away


@dataclass(frozen=True)
class FirstRound:
    """What the first round found, and what is left of the budget beside the census."""

    census: Census
    magnitudes: Total | None
    budget: float
    predicting: bool = False  # whether the study named no model, and so wants the one that predicts best
    segregated: bool = False  # whether the site nearly tells the class, so intercepts would leave nothing to learn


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
    if isinstance(
        schema.outcome, Survival
    ):  # without stretches a person has one follow-up, however many rows repeat it
        return int(caps[lost <= LOST_STRETCHES][0]) if schema.outcome.entry else 1
    # The least squared error of a standardised coefficient, whose noise is about 5·√terms times that of a mean.
    errors = np.hypot(VISITS_UNLIKE * lost, 5 * math.sqrt(term_count(schema)) * noise * caps / kept)
    return int(caps[lost <= MOST_LOST][errors[lost <= MOST_LOST].argmin()])


def describing_shares(schema: Schema) -> dict[str, float]:
    needed = {"columns": True, "outcome": schema.outcome.measure, "life_tables": curve_columns(schema)}
    return {name: share if needed[name] else 0 for name, share in DESCRIBING.items()}


def plan_regression(
    schema: Schema, sites: Sequence[str], noise: float, opening: FirstRound, check_share: float = 0.0
) -> Planner[Regression]:
    """The rounds from the second on."""
    cap, shares = row_cap(schema, opening.census, noise), describing_shares(schema)
    description = yield from describe(schema, opening.magnitudes, opening.census, cap, noise, shares)
    budget = opening.budget - opening.census.spent - check_share - sum(shares.values())

    model = working_model(schema, description, len(sites), noise / math.sqrt(budget))
    lost = 1 - opening.census.rows(cap).sum() / opening.census.rows().sum()
    model = replace(model, capping_bias=VISITS_UNLIKE * lost if cap > 1 else 0.0)
    by_site = len(sites) > 1 and not opening.segregated
    model, point, strata, spent = yield from start(model, by_site, noise, budget, cap)
    plans = plan_steps(model, point, strata, noise, budget - spent, cap)
    leaning = 1 / FOR_PREDICTING if opening.predicting else AS_GOOD
    plan = plans[-1] if plans[-1].variance < leaning * plans[0].variance else plans[0]

    def check(model: WorkingModel, point: Point) -> list[Question]:
        return [far_off_check(model, point, list(sites), description, check_share)] if check_share else []

    steps = Steps(plan, point)
    yield from steps.take(check)
    model = steps.model
    if opening.segregated:
        effects = []
    elif steps.estimates is None:
        effects = [Effect(term) for term in (*model.design.terms, *model.design.unseen)]
    else:
        effects = steps.estimates.effects(model)
    equation = model.equation(steps.point, list(sites))
    stand_in = model.stand_in
    return Regression(
        equation, effects, description, printed_limits(model), methods(model), stand_in.outcome, stand_in.rate, cap
    )


def working_model(schema: Schema, description: Description, sites: int, noise: float) -> WorkingModel:
    """Its numbers are capped as loosely as `noise`, that of a count under all of its budget, leaves room for."""
    family = family_of(schema)

    def capped(reach: float) -> WorkingModel:
        return WorkingModel.of(design_of(schema, description, reach), family, description, reach, sites)

    tight, noises = capped(LEAST_REACH), noise / np.sqrt([USUAL_SCORE, USUAL_CURVATURE])
    room, _ = room_for(tight, tight.origin(), noises.tolist(), description.cap)
    reach = room.reach(term_count(schema))
    return capped(reach) if reach > LEAST_REACH else tight


def start(
    model: WorkingModel, by_site: bool, noise: float, budget: float, cap: int
) -> Planner[tuple[WorkingModel, Point, Strata | None, float]]:
    """The round at the origin. The last value is the share that it took."""
    origin, noises = model.origin(), noise / np.sqrt(budget * np.array([USUAL_SCORE, STARTING["moments"]]))
    room, limit = room_for(model, origin, noises.tolist(), cap)
    model = model.bounded(origin, room, limit)
    parts = [part for part in STARTING if by_site or not part.startswith("strata")]
    questions = [Derivative(share=budget * STARTING[part], part=part, fit=model.fit(origin)) for part in parts]
    totals = dict(zip(parts, (yield questions), strict=True))
    moments, score = totals["moments"], totals["score"]
    model = replace(model, roster=score.roster or model.roster)
    sums = StrataSums.of(totals, "sites") if by_site else None
    return *model.started(moments, score, sums, room), sum(question.share for question in questions)


class Steps:
    """The Newton steps. After `take`, its fields hold where they ended."""

    def __init__(self, plan: Plan, point: Point) -> None:
        self.plan, self.model, self.point = plan, plan.model, point
        if plan.model.period_ends:
            self.point = replace(point, offsets={**point.offsets, "periods": np.zeros(len(plan.model.period_ends))})
        self.rounds: list[Measured] = []
        self.estimates: Estimates | None = None

    def take(self, also: Callable[[WorkingModel, Point], list[Question]]) -> Planner[None]:
        """`also` gives further questions for the second step."""
        once: list[Asked] = [("residuals", "sites"), ("spread", "sites")]
        portions, further, left, taken = list(STEPS), MOST_FURTHER, 1.0, 0
        while portions:
            is_waiting = len(portions) <= 2 and self.estimates is not None and not self.estimates.are_settled
            if is_waiting and further:
                portion, further = FURTHER_STEP, further - 1
            else:
                portion = portions.pop(0)
            shares = {asked: share * left * portion for asked, share in self.plan.shares.items() if asked not in once}
            shares |= {
                asked: self.plan.shares[asked]
                for asked, is_due in zip(once, (taken == 0, not portions), strict=True)
                if is_due and asked in self.plan.shares
            }
            fit = self.model.fit(self.point)
            questions = [Derivative(share=x, part=part, strata=kind, fit=fit) for (part, kind), x in shares.items()]
            try:
                totals = yield [*questions, *(also(self.model, self.point) if taken == 1 else [])]
            except OutOfRounds:
                return
            self._step(dict(zip(shares, totals, strict=False)))
            left, taken = left * (1 - portion), taken + 1

    def _step(self, totals: dict[Asked, Total]) -> None:
        score = totals["score", "sites"]
        if score.roster and score.roster != self.model.roster:
            self._go_on_with(score.roster)
        strata = {
            kind: StrataSums.of({part: total for (part, of), total in totals.items() if of == kind}, kind)
            for kind in self.point.offsets
        }
        level = totals.get(("level", "sites"), Total(score.values[:1], score.noise))
        curvature, own_information = totals["curvature", "sites"], totals.get(("own_information", "sites"))
        self.rounds.append(Measured(self.point, score, level, curvature, strata, own_information))
        step = Step(self.rounds, self.model.guesses)
        self.estimates, self.point = Estimates.of(self.model, step, totals.get(("spread", "sites"))), step.next_point
        if ("residuals", "sites") in totals:
            self._fit_residuals(totals["residuals", "sites"], score)

    def _go_on_with(self, roster: tuple[int, ...]) -> None:
        """A site was lost. The estimate is that of the others' rows, of which the earlier rounds say too little."""
        model, offsets = self.model, dict(self.point.offsets)
        if "sites" in offsets:
            offsets["sites"] = offsets["sites"][[model.roster.index(place) for place in roster]]
        stand_in = replace(model.stand_in, rows=model.stand_in.rows * len(roster) / len(model.roster))
        self.model, self.point = replace(model, roster=roster, stand_in=stand_in), replace(self.point, offsets=offsets)
        self.rounds = []

    def _fit_residuals(self, histogram: Total, score: Total) -> None:
        """Bound the residuals where they end, which is far inside the outcome's limits for a good model."""
        if not (residuals := Residuals.of(histogram)):
            return
        bounds = self.model.bounds
        limit = residuals.best_limit(score.noise * math.sqrt(STEPS[0]) / bounds.residual)
        if residuals.bias(bounds.residual) > score.noise + residuals.bias(limit):  # this step clipped too much
            self.rounds = []
        model = replace(self.model, dispersion=residuals.variance(limit), clipping_bias=residuals.bias(limit))
        self.model = model.bounded(self.point, self.plan.room, limit, model.stand_in.own_intercept)


def printed_limits(model: WorkingModel) -> dict[str, Limits]:
    outcome = model.family.schema.outcome
    return model.design.limits | ({outcome.label: model.stand_in.outcome.limits} if outcome.type == "number" else {})


def methods(model: WorkingModel) -> list[str]:
    """What the estimator did, for the methods of a paper."""
    sentences = [
        "To bound each person's influence, records with outlying covariates were weighted down (Mallows weights).",
        model.family.bounding.format(model.bounds.residual),
        "The estimating equations were solved by Newton's method on the noisy sums.",
    ]
    if model.stand_in.own_intercept:
        sentences.append("Each site fitted its own intercept, which did not leave it.")
    sentences.append(
        "The 95% confidence intervals come from a sandwich variance, to which the variance of the noise and an "
        "allowance for the weighting were added."
    )
    return list(filter(None, sentences))


def far_off_check(
    model: WorkingModel, point: Point, sites: list[str], description: Description, share: float
) -> RegressionCheck:
    schema, medians = model.family.schema, {}
    counted = [(column, description.columns[column.name]) for column in schema.released]
    if schema.outcome.measure and description.outcome:
        counted.append((replace(schema.outcome.measure, bounds=(0, 1)), description.outcome))
    for column, counts in counted:
        if counts.is_clear(column) and (median := comparable_median(*counts.quantiles(np.array(QUANTILE_LEVELS)))):
            medians[column.name] = median
    equation, rate = model.equation(point, sites), model.stand_in.rate
    at_means = equation.intercept + float(equation.coefficients @ model.design.means)
    typical = model.family.intercept(rate) if model.family.saturates else at_means
    return RegressionCheck(share=share, equation=equation, typical=typical, rate=rate, medians=medians)
