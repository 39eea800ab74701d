"""The planner of a study's analyses. They share their rounds, and it sees noisy totals alone.

round 1   the sizes, where each number lies, and the counts of the flow diagram
round 2   the cohort by exposure: Table 1, the life tables, and the scales and limits that all analyses use
3 to 7    each analysis's fit (`exposure.py`), on its weight's part of what is left. Up to three more let steps settle
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from msgspec import structs
from scipy.linalg import block_diag

from ppml_hf.analyses.effects.exposure import ExposureFit, difference_p_value, plan_exposure, undetermined_fit
from ppml_hf.analyses.effects.flow import People, Turnout
from ppml_hf.analyses.effects.periods import Period, halves, period_schema
from ppml_hf.analyses.effects.plan import EVERYONE, SITE, TIME, Estimand, Plan
from ppml_hf.analyses.effects.populations import Population, plan_populations
from ppml_hf.analyses.effects.questions import Flow, addressed
from ppml_hf.analyses.far_off import check_share
from ppml_hf.analyses.histograms.questions import summary_schema
from ppml_hf.analyses.lockstep import asking, reworded, together
from ppml_hf.analyses.regression.description import Description
from ppml_hf.analyses.regression.effects import Effect
from ppml_hf.analyses.regression.fitting import MOST_CHECK_SHARE, FarOffCheck, Fitting, pool_medians
from ppml_hf.analyses.rounds import Planner, Total

STUDY_FLOW_SHARE = 0.015
FLOW_SHARES = (0.01, 0.025)  # for the analyses' counts together, where there is one selection, and at most
MOST_CHECKS_SHARE = 0.08


@dataclass(frozen=True)
class Estimate:
    """What one analysis found."""

    estimand: Estimand
    turnout: Turnout
    cap: int  # the most rows that a person counts for
    fits: dict[Period | None, ExposureFit]  # one, or that of each period

    @property
    def fit(self) -> ExposureFit:
        """For its terms and limits, which two periods share."""
        return max(self.fits.values(), key=lambda fit: len(fit.roster))

    @property
    def effects(self) -> list[Effect]:
        """Group by group."""
        if self.estimand.split == TIME:
            by_period = zip(self.estimand.groups, self.fits.values(), strict=False)
            return [_renamed(effect, f"{TIME}={name}") for name, fit in by_period for effect in fit.effects]
        (fit,) = self.fits.values()
        if self.estimand.split != SITE:
            return fit.effects
        each = len(fit.effects) // len(self.estimand.groups)  # a site that was lost has no rows in the fit
        return [effect if at // each in fit.roster else Effect(effect.term) for at, effect in enumerate(fit.effects)]

    @property
    def difference_p_value(self) -> float | None:
        """Against the same effect in all groups. None where fewer than two determine one."""
        groups = len(self.fits) if self.estimand.split == TIME else len(self.estimand.groups)
        covariance = block_diag(*(fit.covariance for fit in self.fits.values()))
        return difference_p_value(self.effects, covariance, groups) if groups > 1 else None


def _renamed(effect: Effect, group: str) -> Effect:
    return replace(effect, term=structs.replace(effect.term, name=f"{effect.term.name}:{group}"))


@dataclass(frozen=True)
class Paper:
    description: Description  # of the study's cohort
    included: People
    left_out: list[People]  # by each of the study's criteria
    estimates: list[Estimate]


def plan_paper(plan: Plan, sites: Sequence[str], noise: float) -> Planner[Paper]:
    flows = _flow_questions(plan)
    (populations, spent), totals = yield from together([plan_populations(plan, noise), asking(flows)])
    counted = {question.selection: total for question, total in zip(flows, totals, strict=True)}
    checks = _checks(plan, populations, len(sites), noise)
    spent += sum(question.share for question in flows) + sum(check.share for check in checks.values())

    included, planners = populations[EVERYONE].people, []
    turnouts = _turnouts(plan, counted, included)
    for estimand in plan.estimands:
        turnout, population = turnouts[estimand.selection], populations[estimand.population]
        fitting = Fitting(
            summary_schema(estimand.schema),
            population.description_for(estimand, turnout),
            population.census,
            sites,
            noise,
            budget=(1 - spent) * plan.part_of([estimand]),
            exposure=estimand.exposure,
            site_intercepts=estimand.split != SITE,  # which then has a term for each
            check=checks.get(estimand.name),
        )
        planners.append(_plan_estimate(estimand, turnout, fitting))
    estimates = yield from together(planners)
    return Paper(populations[EVERYONE].description, included, _left_out(counted.get(EVERYONE)), estimates)


def _turnouts(plan: Plan, counted: Mapping[int, Total], included: People) -> dict[int, Turnout]:
    """Selections of one population that are not seen to lack a cell share one count of their events."""
    turnouts, complete = {}, defaultdict(list)
    for place, estimand in {estimand.selection: estimand for estimand in plan.estimands}.items():
        turnouts[place] = Turnout.of(counted[place], None if estimand.source else included, bool(estimand.criteria))
        if not turnouts[place].left_out[-1].stands_out:
            complete[estimand.population].append(place)
    for places in complete.values():
        count = fmean(turnouts[place].events.count for place in places)
        for place in places:
            turnouts[place] = replace(turnouts[place], events=replace(turnouts[place].events, count=count))
    return turnouts


def _left_out(flow: Total | None) -> list[People]:
    return [People(float(count), flow.noise) for count in flow.values[:-2]] if flow else []


def _flow_questions(plan: Plan) -> list[Flow]:
    selections = list(dict.fromkeys(estimand.selection for estimand in plan.estimands))
    least, most = FLOW_SHARES
    share = min(least, most / len(selections))
    flows = [Flow(share=share, selection=selection) for selection in selections]
    if plan.sources[0].criteria:
        flows.append(Flow(share=STUDY_FLOW_SHARE, selection=EVERYONE))
    return flows


def _checks(plan: Plan, populations: dict[int, Population], sites: int, noise: float) -> dict[str, FarOffCheck]:
    """One for each source, by the name of the analysis that makes it: the one with most people and confounders."""
    checks = {}
    for source in range(len(plan.sources)):
        if candidates := [estimand for estimand in plan.estimands if estimand.source == source]:
            checking = max(candidates, key=lambda e: (not e.criteria, not e.complete_cases, len(e.adjust)))
            population = populations[checking.population]
            most = min(MOST_CHECK_SHARE, MOST_CHECKS_SHARE / len(plan.sources))
            if share := min(check_share(population.census, sites, noise), most):
                checks[checking.name] = FarOffCheck(share, pool_medians(population.schema, population.description))
    return checks


def _plan_estimate(estimand: Estimand, turnout: Turnout, fitting: Fitting) -> Planner[Estimate]:
    fittings: dict[Any, Fitting] = _by_period(fitting) if estimand.split == TIME else {None: fitting}
    if fittings and turnout.staying.stands_out:
        fits = yield from together(
            [reworded(plan_exposure(one), addressed(estimand.selection, period)) for period, one in fittings.items()]
        )
    else:  # its part of ε stays unspent
        fittings = fittings or {None: fitting}
        fits = list(map(undetermined_fit, fittings.values()))
    return Estimate(estimand, turnout, fitting.description.cap, dict(zip(fittings, fits, strict=True)))


def _by_period(fitting: Fitting) -> dict[Period, Fitting]:
    """A person can be in both periods, so each has half of the budget. Both cap their numbers alike."""
    fittings = {
        period: replace(
            fitting,
            schema=period_schema(fitting.schema, period),
            description=description,
            budget=fitting.budget / 2,
            check=None if period[0] else fitting.check,
        )
        for period, description in halves(fitting.description).items()
    }
    reach = min((one.reach() for one in fittings.values()), default=math.inf)
    return {period: replace(one, most_reach=reach) for period, one in fittings.items()}
