"""The rounds that fit one model to a cohort which has been described: the origin, and then the Newton steps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppml_hf.analyses.far_off import QUANTILE_LEVELS, Median, comparable_median
from ppml_hf.analyses.regression.budget import AS_GOOD, Asked, Plan, plan_steps, room_for
from ppml_hf.analyses.regression.description import Description
from ppml_hf.analyses.regression.design import Exposure, Limits, design_of, term_count
from ppml_hf.analyses.regression.effects import Effect, Estimates
from ppml_hf.analyses.regression.families import family_of
from ppml_hf.analyses.regression.newton import Measured, Step
from ppml_hf.analyses.regression.questions import Derivative, Part, RegressionCheck
from ppml_hf.analyses.regression.room import LEAST_REACH
from ppml_hf.analyses.regression.stand_in import Point
from ppml_hf.analyses.regression.strata import Strata, StrataSums
from ppml_hf.analyses.regression.working_model import Residuals, WorkingModel
from ppml_hf.analyses.rounds import OutOfRounds, Planner, Question, Total
from ppml_hf.analyses.sizes import Census
from ppml_hf.data.tables.schema import Schema

# What the round at the origin takes, of the budget that is left by then.
STARTING: dict[Part, float] = {"moments": 0.13, "score": 0.04, "strata_scores": 0.015, "strata_rows": 0.008}
REFINING = 0.06  # for an exposure's lines of the moments
USUAL_SCORE, USUAL_CURVATURE = 0.5, 0.1  # about what the steps give these of the same budget
STEPS = (0.14, 0.25, 0.45, 1.0)  # what each step takes of all that is left
EXPOSURE_STEPS = (0.25, 0.47, 1.0)
MOST_CHECK_SHARE = 0.04
FURTHER_STEP, MOST_FURTHER = 0.2, 3
VISITS_UNLIKE = 0.15  # how far a standardised coefficient may lie from the others' among rows that a cap weighs away


@dataclass(frozen=True)
class FarOffCheck:
    """Has each site compare its outcomes with the pooled model, and its numbers with the pool's medians."""

    share: float
    medians: dict[str, Median]

    def question(self, model: WorkingModel, point: Point, sites: Sequence[str]) -> RegressionCheck:
        equation, rate = model.equation(point, list(sites)), model.stand_in.rate
        at_means = equation.intercept + float(equation.coefficients @ model.design.means)
        typical = model.family.intercept(rate) if model.family.saturates else at_means
        return RegressionCheck(share=self.share, equation=equation, typical=typical, rate=rate, medians=self.medians)


@dataclass(frozen=True)
class Fitting:
    """What is to be fitted, and with how much."""

    schema: Schema
    description: Description
    census: Census
    sites: Sequence[str]
    noise: float  # that a count would get from the study's whole budget
    budget: float  # the share of that for these rounds, beside the check's
    exposure: Exposure | None = None
    site_intercepts: bool = True
    leaning: float = AS_GOOD  # the variance that the sites' own intercepts may cost, over that of the provider's
    check: FarOffCheck | None = None
    most_reach: float = math.inf  # lets two fits that are to be compared cap their numbers alike

    def rounds(self) -> Planner["Steps"]:
        noise, cap, census = self.noise, self.description.cap, self.census
        model = self.model(self.reach())
        if cap > 1:
            model = replace(model, capping_bias=VISITS_UNLIKE * (1 - census.rows(cap).sum() / census.rows().sum()))
        by_site = self.site_intercepts and len(self.sites) > 1
        model, point, strata, spent = yield from start(model, by_site, noise, self.budget, cap)
        plans = plan_steps(model, point, strata, noise, self.budget - spent, cap)
        steps = Steps(plans[-1] if plans[-1].variance < self.leaning * plans[0].variance else plans[0], point)
        yield from steps.take(self._check)
        return steps

    def model(self, reach: float) -> WorkingModel:
        """Its numbers are capped no nearer to their means than `reach` deviations."""
        design = design_of(self.schema, self.description, reach, self.exposure)
        return WorkingModel.of(design, family_of(self.schema), self.description, reach, len(self.sites))

    def reach(self) -> float:
        """As far as the noise leaves room for."""
        tight, noises = (
            self.model(LEAST_REACH),
            self.noise / np.sqrt(self.budget * np.array([USUAL_SCORE, USUAL_CURVATURE])),
        )
        room, _ = room_for(tight, tight.origin(), noises.tolist(), self.description.cap)
        return min(room.reach(term_count(self.schema)), self.most_reach)

    def _check(self, model: WorkingModel, point: Point) -> list[Question]:
        return [self.check.question(model, point, self.sites)] if self.check else []


def start(
    model: WorkingModel, by_site: bool, noise: float, budget: float, cap: int
) -> Planner[tuple[WorkingModel, Point, Strata | None, float]]:
    """The round at the origin, and one more for an exposure with confounders. The last value is their share."""
    origin, noises = model.origin(), noise / np.sqrt(budget * np.array([USUAL_SCORE, STARTING["moments"]]))
    room, limit = room_for(model, origin, noises.tolist(), cap)
    model = model.bounded(origin, room, limit)
    parts = [part for part in STARTING if by_site or not part.startswith("strata")]
    is_confounded = 0 < len(model.design.exposed) < len(model.design.terms)
    questions = [Derivative(share=budget * STARTING[part], part=part, fit=model.fit(origin)) for part in parts]
    totals = dict(zip(parts, (yield questions), strict=True))
    moments, score = totals["moments"], totals["score"]
    model = replace(model, roster=score.roster or model.roster)
    sums = StrataSums.of(totals, "sites") if by_site else None
    model, point, strata = model.started(moments, score, sums, room)
    if is_confounded:  # the exposure's residuals can now be measured against the confounders, which corrects γ
        model = model.bounded(point, room, limit).for_exposure_lines(room)
        fit, lines = model.fit(point), model.exposure_lines
        questions.append(Derivative(share=budget * REFINING, part="moments", fit=fit, lines=lines))
        [moments] = yield questions[-1:]
        model, point = model.refined(point, moments, room)
    return model, point, strata, sum(question.share for question in questions)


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
        portions, further, left, taken = (
            list(EXPOSURE_STEPS if self.model.design.exposed else STEPS),
            MOST_FURTHER,
            1.0,
            0,
        )
        while portions:
            is_waiting = (
                len(portions) <= 2
                and self.estimates is not None
                and not self.estimates.are_settled(self.model.design.exposed)
            )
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
            self._step(
                {asked: self.model.read(asked[0], total) for asked, total in zip(shares, totals, strict=False)}, portion
            )
            left, taken = left * (1 - portion), taken + 1

    @property
    def effects(self) -> list[Effect]:
        """Of every term. None is determined where the study was cut short before a step."""
        if self.estimates is None:
            return [Effect(term) for term in (*self.model.design.terms, *self.model.design.unseen)]
        return self.estimates.effects(self.model)

    def _step(self, totals: dict[Asked, Total], portion: float) -> None:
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
            self._fit_residuals(totals["residuals", "sites"], score, portion)

    def _go_on_with(self, roster: tuple[int, ...]) -> None:
        """A site was lost. The estimate is that of the others' rows, of which the earlier rounds say too little."""
        model, offsets = self.model, dict(self.point.offsets)
        if "sites" in offsets:
            offsets["sites"] = offsets["sites"][[model.roster.index(place) for place in roster]]
        stand_in = replace(model.stand_in, rows=model.stand_in.rows * len(roster) / len(model.roster))
        self.model, self.point = replace(model, roster=roster, stand_in=stand_in), replace(self.point, offsets=offsets)
        self.rounds = []

    def _fit_residuals(self, histogram: Total, score: Total, portion: float) -> None:
        """Bound the residuals where they end, which is far inside the outcome's limits for a good model."""
        if not (residuals := Residuals.of(histogram)):
            return
        bounds = self.model.bounds
        limit = residuals.best_limit(score.noise * math.sqrt(portion) / bounds.residual)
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


def pool_medians(schema: Schema, description: Description) -> dict[str, Median]:
    """Of the numbers that the noise has left clear, the outcome's included."""
    counted = [(column, description.columns[column.name]) for column in schema.released]
    if schema.outcome.measure and description.outcome:
        counted.append((replace(schema.outcome.measure, bounds=(0, 1)), description.outcome))
    medians = {}
    for column, counts in counted:
        if counts.is_clear(column) and (median := comparable_median(*counts.quantiles(np.array(QUANTILE_LEVELS)))):
            medians[column.name] = median
    return medians
