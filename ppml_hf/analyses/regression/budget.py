"""How a regression's Newton steps divide their ε, and who finds the sites' intercepts.

The provider can fit an intercept for each site from noisy totals by site. Their noise grows as the sites get smaller.
Or each site fits its own, exactly and at home. That doubles the noise on the score, whatever the sites are like. The
planner takes the way with less noise, by what the round before the steps has shown. The estimate is the same in both.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppml_hf.analyses.regression.questions import Bounds, Part, Strata
from ppml_hf.analyses.regression.room import Room
from ppml_hf.analyses.regression.stand_in import Point
from ppml_hf.analyses.regression.strata import Strata as MeasuredStrata
from ppml_hf.analyses.regression.working_model import WorkingModel
from ppml_hf.storage.records import Floats

Asked = tuple[Part, Strata]
# What each sum gets, in proportion.
SCORE, CURVATURE, SPREAD, RESIDUALS, LEVEL, OWN_INFORMATION = 45, 9, 6, 3, 2, 2.5
# The same for strata: their scores, sizes and means. With own intercepts, these only tell the curvature.
SITES, SITES_AT_HOME, PERIODS = np.array([6.5, 1, 6.5]), np.array([2, 0.7, 5]), np.array([2.5, 0.3, 1.5])
BY_VARIANCE: tuple[Part, ...] = ("strata_scores", "strata_information", "strata_means")
BY_ROWS: tuple[Part, ...] = ("strata_scores", "strata_rows", "strata_row_means")
CLEAR_MEANS = 0.12  # the noise on a site's means, in deviations, up to which they are weighted by v as they should be
CLEAR_CURVATURE, LEAST_CURVATURE = 0.15, 0.25  # where its noise passes that share, it gets less, down to that part
EXPOSURE_CURVATURE = 3  # in place of CURVATURE: the moments have told most of what an exposure needs
SITE_FACTORS = (0.4, 0.7, 1, 1.5, 2.2)  # on SITES, of which the best is taken
UNLIKE_MEANS = 0.25  # the share of a term's variance that is expected between sites whose risks differ
FAR_APART = (
    2.5  # logits after one step, from which sites may hold nearly one class each, and tell far less than it seems
)
AS_GOOD = 1.1  # the sites' own intercepts need no total by site to be right, so they may cost this much more variance
RESIDUALS_PART = 0.7  # the power of the room to spare by which the bound on a residual is loosened
USUAL_PERIODS = 8
CLEAR_PERIOD, FEWEST_EVENTS = 10, 15  # that a period should have: in deviations of the noise, and as a count


@dataclass(frozen=True)
class Plan:
    model: WorkingModel  # with its bounds
    shares: dict[Asked, float]  # of the budget, for all steps together
    room: Room
    variance: float  # that is foreseen for a term's score, over its squared curvature


def plan_steps(
    model: WorkingModel, point: Point, sites: MeasuredStrata | None, noise: float, budget: float, cap: int
) -> list[Plan]:
    """The best plan in which the provider fits the intercepts, and then the one in which the sites do, if any."""

    def planned(parts: dict[Asked, float], own_intercept: bool) -> Plan:
        parts = _parts(model, point, cap, own_intercept) | parts
        shares = {asked: budget * part / sum(parts.values()) for asked, part in parts.items()}
        return _plan(model, point, sites, noise, cap, shares, own_intercept)

    alone = planned({}, own_intercept=False)
    bounds, information = alone.model.bounds, alone.model.stand_in.curvature(point)[0, 0]
    relative = noise * cap / math.sqrt(alone.shares["curvature", "sites"]) / information

    def by_strata(kind: Strata, count: int, parts: Floats) -> dict[Asked, float]:
        sums = BY_VARIANCE if relative * bounds.means * count < CLEAR_MEANS else BY_ROWS
        return {(name, kind): part for name, part in zip(sums, parts, strict=True)}

    common = by_strata("periods", USUAL_PERIODS, PERIODS) if model.family.is_timed else {}
    if model.design.exposed:  # its line of the curvature corrects γ
        common["curvature", "sites"] = EXPOSURE_CURVATURE
    elif not model.family.is_linear:  # a curvature that is lost in its noise adds little to what the moments have shown
        worth = np.clip((CLEAR_CURVATURE / (relative * bounds.curvature)) ** 2, LEAST_CURVATURE, 1)
        common["curvature", "sites"] = CURVATURE * float(worth)
    if sites is None:
        return [planned(common, own_intercept=False)]
    count = len(sites.scores)
    plans = [planned(common | by_strata("sites", count, factor * SITES), False) for factor in SITE_FACTORS]
    return [
        min(plans, key=lambda plan: plan.variance),
        planned(common | by_strata("sites", count, SITES_AT_HOME), True),
    ]


def _parts(model: WorkingModel, point: Point, cap: int, own_intercept: bool) -> dict[Asked, float]:
    family = model.family
    parts: dict[Asked, float] = {("score", "sites"): SCORE, ("curvature", "sites"): CURVATURE}
    if family.is_linear:
        parts["residuals", "sites"] = RESIDUALS
    if family.has_dispersion or cap > 1:
        parts["spread", "sites"] = SPREAD
    if own_intercept:
        parts["level", "sites"] = LEVEL
    if family.saturates and (own_intercept or np.ptp(point.offsets.get("sites", 0)) > FAR_APART):
        parts["own_information", "sites"] = OWN_INFORMATION
    return parts


def room_for(
    model: WorkingModel, point: Point, noises: Sequence[float], cap: int, own_intercept: bool = False
) -> tuple[Room, float]:
    """With it, the bound on |r|. `noises` are those that a count would get from the score's and curvature's shares."""
    stand_in = model.stand_in
    size, is_exposure = model.usual_square(point), bool(model.design.exposed)
    information = stand_in.rows * stand_in.variances(point).mean()

    def room(limit: float) -> Room:
        residual, variance = model.usual(point, limit)
        return Room.of(
            information,
            size,
            noises[0] * (2 * limit if own_intercept else residual),
            noises[1] * variance,
            cap,
            is_exposure,
        )

    spare = room(model.family.residual_limit(stand_in.outcome, 1, is_exposure)).length
    limit = model.family.residual_limit(stand_in.outcome, spare**RESIDUALS_PART, is_exposure)
    return room(limit), limit


def _plan(
    model: WorkingModel,
    point: Point,
    sites: MeasuredStrata | None,
    noise: float,
    cap: int,
    shares: dict[Asked, float],
    own_intercept: bool,
) -> Plan:
    noises = {asked: noise / math.sqrt(share) for asked, share in shares.items()}
    score_noise = noises["score", "sites"] * (2 if own_intercept else 1)
    room, limit = room_for(model, point, [noises["score", "sites"], noises["curvature", "sites"]], cap, own_intercept)
    model = model.bounded(point, room, limit, own_intercept)
    bounds, stand_in = model.bounds, model.stand_in
    curvature, spread = (stand_in.curvature(point, power).diagonal() for power in (1, 2))
    wanted = 1 + np.array(model.design.exposed or range(len(model.design.terms)))
    variance = np.median(spread[wanted]) * cap + (score_noise * bounds.score * cap) ** 2
    if sites and not own_intercept and ("strata_scores", "sites") in shares:
        scores = noises["strata_scores", "sites"] * bounds.level * cap
        sizes = sites.information / sites.information.sum()
        if ("strata_means", "sites") in shares:
            told = sizes * stand_in.site_variances(point)
            means = noises["strata_means", "sites"] * bounds.means * cap / (told * curvature[0] / told.sum())
        else:
            means = (
                noises["strata_row_means", "sites"]
                * bounds.length
                * cap
                / (sizes * stand_in.rows * min(room.length, 1))
            )
        unlike = UNLIKE_MEANS * min(float(np.var(point.offsets["sites"])), 1)
        variance += scores**2 * np.sum(means**2 + unlike)
    if ("strata_scores", "periods") in shares:
        scores = noises["strata_scores", "periods"] * bounds.level * cap * (3 if own_intercept else 1.4)
        means = cap * max(noises.get((part, "periods"), 0) * bound for part, bound in _mean_bounds(bounds).items())
        events = max(CLEAR_PERIOD * max(scores, means), FEWEST_EVENTS)
        model = model.with_periods(max(int(curvature[0] / events), 2))
    return Plan(model, shares, room, float(variance / np.median(curvature[wanted]) ** 2))


def _mean_bounds(bounds: Bounds) -> dict[Part, float]:
    return {"strata_means": bounds.means, "strata_row_means": bounds.length}
