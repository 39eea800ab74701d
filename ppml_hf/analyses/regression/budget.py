"""How a regression's Newton steps divide their ε, and who finds the sites' intercepts.

The provider can fit an intercept for each site from noisy totals by site. Their noise grows as the sites get smaller.
Or each site fits its own, exactly and at home. That doubles the noise on the score, whatever the sites are like. The
planner takes the way with less noise, by what the round before the steps has shown. The estimate is the same in both.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppml_hf.analyses.regression.questions import Part, Strata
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
SITE_FACTORS = (0.4, 0.7, 1, 1.5, 2.2)  # on SITES, of which the best is taken
UNLIKE_MEANS = 0.25  # the share of a term's variance that is expected between sites whose risks differ
AS_GOOD = 1.1  # the sites' own intercepts need no total by site to be right, so they may cost this much more variance
RESIDUALS_PART = 0.7  # the power of the room to spare by which the bound on a residual is loosened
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
        shares = {asked: budget * part / sum(parts.values()) for asked, part in parts.items()}
        return _plan(model, point, sites, noise, cap, shares, own_intercept)

    def with_sites(parts: Floats, own_intercept: bool) -> Plan:
        by_site: dict[Asked, float] = {(name, "sites"): part for name, part in zip(site_sums, parts, strict=True)}
        return planned(_parts(model, cap, own_intercept) | curvature | by_site, own_intercept)

    alone = planned(_parts(model, cap, own_intercept=False), own_intercept=False)
    bounds, information = alone.model.bounds, alone.model.stand_in.curvature(point)[0, 0]
    relative = noise * cap / math.sqrt(alone.shares["curvature", "sites"]) / information
    # A curvature that is lost in its noise adds little to what the moments have shown.
    worth = max(min(CLEAR_CURVATURE / (relative * bounds.curvature), 1) ** 2, LEAST_CURVATURE)
    curvature: dict[Asked, float] = {("curvature", "sites"): CURVATURE * (1 if model.family.is_linear else worth)}
    if sites is None:
        return [planned(_parts(model, cap, own_intercept=False) | curvature, own_intercept=False)]
    site_sums = BY_VARIANCE if relative * bounds.means * len(sites.scores) < CLEAR_MEANS else BY_ROWS
    plans = [with_sites(factor * SITES, own_intercept=False) for factor in SITE_FACTORS]
    return [min(plans, key=lambda plan: plan.variance), with_sites(SITES_AT_HOME, own_intercept=True)]


def _parts(model: WorkingModel, cap: int, own_intercept: bool) -> dict[Asked, float]:
    family = model.family
    parts: dict[Asked, float] = {("score", "sites"): SCORE, ("curvature", "sites"): CURVATURE}
    if family.is_linear:
        parts["residuals", "sites"] = RESIDUALS
    if family.is_linear or cap > 1:
        parts["spread", "sites"] = SPREAD
    if own_intercept:
        parts["level", "sites"] = LEVEL
    if own_intercept and family.saturates:
        parts["own_information", "sites"] = OWN_INFORMATION
    if family.is_timed:
        parts |= {(name, "periods"): part for name, part in zip(BY_VARIANCE, PERIODS, strict=True)}
    return parts


def room_for(
    model: WorkingModel, point: Point, noises: Sequence[float], cap: int, own_intercept: bool = False
) -> tuple[Room, float]:
    """With it, the bound on |r|. `noises` are those that a count would get from the score's and curvature's shares."""
    stand_in, terms = model.stand_in, len(model.design.terms)
    information = stand_in.rows * stand_in.variances(point).mean()

    def room(limit: float) -> Room:
        residual, variance = model.usual(point, limit)
        return Room.of(
            information, terms, noises[0] * (2 * limit if own_intercept else residual), noises[1] * variance, cap
        )

    spare = room(model.family.residual_limit(stand_in.outcome, 1)).length
    limit = model.family.residual_limit(stand_in.outcome, spare**RESIDUALS_PART)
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
    variance = np.median(spread[1:]) * cap + (score_noise * bounds.score * cap) ** 2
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
    if model.family.is_timed:
        scores = noises["strata_scores", "periods"] * bounds.level * cap * (3 if own_intercept else 1.4)
        means = noises["strata_means", "periods"] * bounds.means * cap
        events = max(CLEAR_PERIOD * max(scores, means), FEWEST_EVENTS)
        model = model.with_periods(max(int(curvature[0] / events), 2))
    return Plan(model, shares, room, float(variance / np.median(curvature[1:]) ** 2))
