"""The model that a regression's planner works on: its coordinates, its bounds on a row, and where its steps start."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from ppml_hf.analyses.ranges import occupied
from ppml_hf.analyses.regression.description import Description
from ppml_hf.analyses.regression.design import LEVELS, Design, limits_of
from ppml_hf.analyses.regression.equation import Equation
from ppml_hf.analyses.regression.families import MOST_ETA, Family, OutcomeScale
from ppml_hf.analyses.regression.newton import Guesses
from ppml_hf.analyses.regression.questions import LEAST_BOUND, MOST_BOUND, RESIDUAL_CUTS, Bounds, Iterate, Part
from ppml_hf.analyses.regression.room import MOST_STRETCH, Room
from ppml_hf.analyses.regression.shrinkage import entry_errors, matrix_power, shrunk_coefficients
from ppml_hf.analyses.regression.stand_in import Point, StandIn, with_drawn_exposure
from ppml_hf.analyses.regression.strata import Strata, StrataSums
from ppml_hf.analyses.regression.survival import baseline
from ppml_hf.analyses.rounds import Total
from ppml_hf.storage.records import Floats

HEADROOM = 1.3  # a row keeps its full weight up to this many times the usual variance
SPREAD_HEADROOM = 12  # the same for a person's |g|², which has a long tail
ALIKE_ROWS = 4  # a person's |g|² is allowed to grow as if so many of their rows were all alike
LEAST_VARIANCE = 0.25  # a direction is stretched as if it had at least this, unless there is room for more
INDEPENDENT_ERRORS = (0.35, 0.2)  # of the moments of invented rows whose columns are independent
CURVATURE_ERRORS = (0.13, 0.03)  # of the stand-in's curvature once it has the measured moments, on and off the diagonal
LINEAR_ERRORS = (0.03, 0.01)  # the same where it does not depend on the coefficients
CONFOUNDERS_PART, INTERCEPT_PART = 0.7, 0.1  # of a row's |z|², where the exposure's entries have a length of 1
OWN_MOMENTS = 0.6  # the emphasis on the exposure where its lines are measured: its own entry matters less there
MOST_CODES = 3  # values of a term that cannot bend: 0, 1, and what stands in for a missing cell
LEAST_EMPHASIS = 0.05
BIN_RATIO = RESIDUAL_CUTS[1] / RESIDUAL_CUTS[0]
LEANING = 0.4  # how far the rows with the largest residuals may lie from the others, in a term's deviations
MOST_STEPS = 400  # ticks up to which a baseline is written as the steps that it is


@dataclass(frozen=True)
class WorkingModel:
    """All that stays fixed while the steps move a `Point`."""

    design: Design
    stand_in: StandIn
    whitening: Floats
    sites: int
    roster: tuple[int, ...]  # the places of the sites that still answer. A point has an offset for each of them
    period_ends: tuple[int, ...] = ()  # places among the baseline's times
    moment_errors: Floats | float = 0.0  # that the noise has left on the stand-in's moments
    dispersion: float = 1.0  # the variance of a residual, over what the model gives it
    capping_bias: float = 0.0  # that the cap on a person's rows may leave in a standardised coefficient
    clipping_bias: float = 0.0  # that the bound on a residual may leave in a term's score

    @classmethod
    def of(cls, design: Design, family: Family, description: Description, reach: float, sites: int) -> "WorkingModel":
        outcome = outcome_scale(family, description, reach)
        can_bend = np.array([len(np.unique(cells)) > MOST_CODES for cells in design.invented.T[1:]])
        stand_in = StandIn(family, outcome, design.invented, description.rows, description.rate, can_bend)
        period_ends = (len(outcome.times) - 1,) if family.is_timed else ()
        return cls(design, stand_in, np.eye(len(design.terms) + 1), sites, tuple(range(sites)), period_ends=period_ends)

    @property
    def family(self) -> Family:
        return self.stand_in.family

    @property
    def bounds(self) -> Bounds:
        assert self.stand_in.bounds
        return self.stand_in.bounds

    def origin(self) -> Point:
        """The model with no terms."""
        return Point(np.r_[self.family.intercept(self.stand_in.rate), np.zeros(len(self.design.terms))], {})

    def usual(self, point: Point, residual: float) -> tuple[float, float]:
        """The largest |r| and v that a row can have, on average over the rows that tell most."""
        stand_in = self.stand_in
        largest = self.family.largest(stand_in.eta(point), stand_in.outcome, residual)
        usual_residual, usual_variance = np.average(largest, axis=1, weights=stand_in.variances(point))
        return float(usual_residual), float(usual_variance)

    def usual_square(self, point: Point) -> float:
        """The mean |z|² that the sites see, among the rows that tell most: of the exposure, where there is one."""
        stand_in, exposed = self.stand_in, 1 + np.array(self.design.exposed, int)
        telling = stand_in.variances(point)
        if len(exposed) and np.ndim(stand_in.emphasis):
            telling = telling * (stand_in.z[:, exposed] ** 2).sum(1)
        return float(np.average(((stand_in.z * stand_in.emphasis) ** 2).sum(1), weights=telling))

    def bounded(self, point: Point, room: Room, residual: float, own_intercept: bool = False) -> "WorkingModel":
        """With bounds that leave rows near `point` the `room`. `residual` is that on |r|."""
        stand_in, (usual_residual, usual_variance) = self.stand_in, self.usual(point, residual)
        variances = stand_in.variances(point)
        square = self.usual_square(point)
        most_variance = self.family.most_variance(residual)
        is_started = point.coefficients[1:].any()
        if is_started:
            usual_variance = min(HEADROOM * usual_variance, most_variance)
        if is_started and not self.design.exposed:
            room = replace(room, square=max(room.square, min(2 * room.length**2, MOST_STRETCH * room.square)))
        score = room.length * math.sqrt(square) * (residual if own_intercept else usual_residual)
        # No room is needed beyond a row that is extreme in every term.
        longest = 1 + float(
            np.linalg.norm(self.design.farthest[:, None] * (self.whitening * stand_in.emphasis)[1:, 1:])
        )
        score = min(score, longest * residual)
        spread = max(SPREAD_HEADROOM * min(room.cap, ALIKE_ROWS), 2 * room.square) * room.cap
        spread *= variances.mean() * self.dispersion * square
        lengths = {
            "residual": residual,
            "score": score,
            "level": residual if own_intercept else min(usual_residual * max(room.length, 1), residual),
            "curvature": min(room.square * square * usual_variance, longest**2 * most_variance),
            "information": min(room.square * usual_variance, most_variance),
            "length": min(math.sqrt(square) * (room.length if is_started else math.sqrt(room.square)), longest),
            "spread": min(spread, (room.cap * score) ** 2),
        }
        bounds = Bounds(
            **{name: float(np.clip(x, LEAST_BOUND, MOST_BOUND)) for name, x in lengths.items()}, cap=room.cap
        )
        return replace(self, stand_in=replace(stand_in, bounds=bounds, own_intercept=own_intercept))

    def fit(self, point: Point) -> Iterate:
        design, outcome, offsets = self.design, self.stand_in.outcome, np.zeros(self.sites)
        offsets[list(self.roster)] = point.offsets.get("sites", 0)
        if "periods" in point.offsets:
            ratios = np.exp(point.offsets["periods"]).repeat(np.diff([0, *self.period_ends]))
            cohorts = np.array(outcome.cumulative_hazard)
            hazards = np.diff(cohorts) * _tilt(cohorts, self.stand_in.eta(point)) * ratios
            outcome = structs.replace(outcome, cumulative_hazard=(0.0, *hazards.cumsum().tolist()))
        return Iterate(
            terms=design.terms,
            means=design.means,
            scales=design.scales,
            whitening=self.whitening * self.stand_in.emphasis,
            coefficients=point.coefficients / self.stand_in.emphasis,
            offsets=offsets,
            outcome=outcome,
            periods=tuple(outcome.times[end] for end in self.period_ends),
            bounds=self.bounds,
            own_intercept=self.stand_in.own_intercept,
        )

    def read(self, part: Part, total: Total) -> Total:
        """With the emphasis taken out of its values. Its noise stays that of an entry with an emphasis of 1."""
        emphasis = np.broadcast_to(self.stand_in.emphasis, len(self.whitening))
        match part:
            case "score":
                return replace(total, values=total.values / emphasis)
            case "curvature" | "spread":
                return replace(total, values=total.values / np.outer(emphasis, emphasis).ravel())
            case "strata_means" | "strata_row_means":
                return replace(total, values=(total.values.reshape(-1, len(emphasis) - 1) / emphasis[1:]).ravel())
        return total

    def started(
        self, moments: Total, score: Total, sites: StrataSums | None, room: Room
    ) -> tuple["WorkingModel", Point, Strata | None]:
        """From the sums at the origin: the model with its columns whitened, a first point, and the sites' strata."""
        origin, stand_in = self.origin(), self.stand_in
        errors = entry_errors(len(self.whitening), *INDEPENDENT_ERRORS)
        stand_in, errors = stand_in.matched(moments, self.bounds.length, errors)
        measured = stand_in.curvature(origin)
        measured = matrix_power(measured, 1, 1e-6 * np.trace(measured))
        inverse = np.linalg.inv(measured)
        straight, noise = inverse @ score.values, score.noise**2 * inverse @ inverse
        shrunk, _ = shrunk_coefficients(straight[1:], noise[1:, 1:], self._shape(np.eye(len(measured))))
        straight = np.r_[(score.values[0] - measured[0, 1:] @ shrunk) / measured[0, 0], shrunk]
        strata = Strata.of(sites, score.values[0], measured[0], 1) if sites else None
        if strata:
            offsets, _ = strata.offsets(np.zeros(len(strata.scores)), shrunk, curved=not self.family.is_linear)
            origin = replace(origin, offsets={"sites": offsets})
        missed = -stand_in.remainder(self.origin(), origin)
        move = stand_in.bent(origin, straight, missed, ridge=0.005 + np.median(noise.diagonal()))
        point = replace(origin, coefficients=origin.coefficients + move)

        return *replace(self, stand_in=stand_in, moment_errors=errors).whitened(point, room), strata

    @property
    def exposure_lines(self) -> tuple[int, ...]:
        """The exposure's places in z."""
        return tuple(1 + place for place in self.design.exposed)

    def for_exposure_lines(self, room: Room) -> "WorkingModel":
        """With the emphasis and the bound under which its lines of the moments tell most about the confounders."""
        lines, emphasis = list(self.exposure_lines), np.ones(len(self.whitening))
        emphasis[lines] = OWN_MOMENTS
        stand_in = replace(self.stand_in, emphasis=emphasis)
        usual = np.average(stand_in.sizes(lines), weights=(stand_in.z[:, lines] ** 2).sum(1) + 1e-9)
        length = min(math.sqrt(usual) * room.length, MOST_BOUND)
        return replace(self, stand_in=replace(stand_in, bounds=structs.replace(self.bounds, length=length)))

    def refined(self, point: Point, lines: Total, room: Room) -> tuple["WorkingModel", Point]:
        """From the exposure's lines of the moments, measured in the coordinates that the first moments gave."""
        errors, emphasis = np.broadcast_to(self.moment_errors, self.whitening.shape), np.asarray(self.stand_in.emphasis)
        lines = replace(lines, values=lines.values / np.outer(emphasis[list(self.exposure_lines)], emphasis).ravel())
        stand_in, errors = self.stand_in.matched(lines, self.bounds.length, errors, self.exposure_lines)
        if len(self.exposure_lines) == 1 and len(codes := np.unique(self.design.invented[:, self.exposure_lines])) == 2:
            terms = with_drawn_exposure(stand_in.z @ np.linalg.inv(self.whitening), *self.exposure_lines, codes)
            stand_in = replace(stand_in, z=terms @ self.whitening)
        return replace(self, stand_in=stand_in, moment_errors=errors).whitened(point, room)

    def whitened(self, point: Point, room: Room) -> tuple["WorkingModel", Point]:
        stand_in, error = self.stand_in, float(np.sqrt(np.mean(np.square(self.moment_errors))))
        change = _whitening(replace(stand_in, bounds=None).curvature(point), self.design.exposed, error, room)
        z, variances = stand_in.z @ change, np.broadcast_to(np.square(self.moment_errors), change.shape)
        model = replace(
            self,
            stand_in=replace(stand_in, z=z, emphasis=_emphasis(z, self.design.exposed)),
            whitening=self.whitening @ change,
            moment_errors=np.sqrt(change.T**2 @ variances @ change**2),
        )
        return model, replace(point, coefficients=np.linalg.inv(change) @ point.coefficients)

    def with_periods(self, count: int) -> "WorkingModel":
        """The baseline's intervals, which part the events about evenly, in so many runs."""
        intervals = len(self.stand_in.outcome.times) - 1
        ends = np.unique(np.rint(np.linspace(0, intervals, min(count, intervals) + 1)).astype(int))[1:]
        return replace(self, period_ends=tuple(ends.tolist()))

    def _shape(self, whitening: Floats) -> Floats:
        """Before any data, the standardised terms have independent coefficients that give η its usual variance."""
        inverse = np.linalg.inv(whitening[1:, 1:])
        return inverse @ inverse.T * self.family.usual_variance / len(inverse)

    @property
    def guesses(self) -> Guesses:
        modelled = entry_errors(len(self.whitening), *(LINEAR_ERRORS if self.family.is_linear else CURVATURE_ERRORS))
        return Guesses(self.stand_in, np.hypot(self.moment_errors, modelled), self._shape(self.whitening))

    def equation(self, point: Point, names: list[str]) -> Equation:
        """In the columns' own units, with an offset for each site of the roster."""
        fit = self.fit(point)
        outcome, deviation = fit.outcome, fit.outcome.deviation
        level, *standardised = fit.whitening @ fit.coefficients * deviation
        coefficients = np.array(standardised) / fit.scales
        intercept = float(outcome.centre + level - coefficients @ fit.means)
        offsets = {names[place]: float(fit.offsets[place] * deviation) for place in self.roster}
        times, hazards = _baseline_steps(outcome)
        if self.family.is_timed:  # the baseline takes the intercept in
            intercept, hazards = 0.0, hazards * math.exp(np.clip(intercept, -MOST_ETA, MOST_ETA))
        return Equation(self.family.name, intercept, offsets, fit.terms, coefficients, times, hazards)


def outcome_scale(family: Family, description: Description, reach: float) -> OutcomeScale:
    if family.is_timed:
        times, hazards = baseline(description)
        cumulative = (0.0, *hazards.cumsum().tolist())
        return OutcomeScale(times=tuple(times.tolist()), cumulative_hazard=cumulative, tick=description.tick)
    if not (column := family.schema.outcome.measure) or not description.outcome:
        return OutcomeScale()
    limits = limits_of(column, description.outcome, reach)
    return family.scale_of(limits, description.outcome.quantiles(LEVELS).clip(*limits))


def _tilt(cumulative_hazard: Floats, eta: Floats) -> Floats:
    """Each interval's baseline hazard over the cohort's, up to a factor. It rises, as the high risks leave first."""
    ratios, baselines = np.exp(eta[::5]) / np.exp(eta[::5]).mean(), np.geomspace(1e-6, 1e4, 120)
    cohorts = -np.log(np.exp(-np.outer(baselines, ratios)).mean(1).clip(1e-300))
    found = np.exp(np.interp(np.log(cumulative_hazard[1:]), np.log(cohorts), np.log(baselines)))
    tilts = np.log((np.diff(found, prepend=0) / np.diff(cumulative_hazard)).clip(1, 1e3))
    return np.exp(tilts - tilts.mean())


def _whitening(curvature: Floats, exposed: Sequence[int], error: float, room: Room) -> Floats:
    """A direction of little variance is stretched only as far as the `error` on a covariance allows.

    An exposure's entries of z are its residuals on the confounders, so its effect rests on their scores alone.
    """
    means = curvature[0, 1:] / curvature[0, 0]
    covariance = curvature[1:, 1:] / curvature[0, 0] - np.outer(means, means)
    floor, root = max(3 * error, LEAST_VARIANCE / max(room.square, 1), 1e-3), np.zeros_like(covariance)
    others = [place for place in range(len(means)) if place not in exposed]
    root[np.ix_(others, others)] = matrix_power(covariance[np.ix_(others, others)], -0.5, floor)
    if exposed:
        residuals = (np.eye(len(means)) - root @ root @ covariance)[:, exposed]
        root[:, exposed] = residuals @ matrix_power(residuals.T @ covariance @ residuals, -0.5, floor)
    return np.block([[np.ones((1, 1)), -means[None] @ root], [np.zeros((len(root), 1)), root]])


def _emphasis(z: Floats, exposed: Sequence[int]) -> Floats | float:
    """An exposure's entries take most of a row's length, and so of the ε, however many confounders there are."""
    if not exposed:
        return 1.0
    places, confounders = 1 + np.array(exposed), max(z.shape[1] - 1 - len(exposed), 1)
    squares = (z[:, places] ** 2).sum(1)
    length = math.sqrt(np.average(squares, weights=squares + 1e-9))  # that of the exposed, where they are few
    emphasis = np.full(z.shape[1], np.clip(math.sqrt(CONFOUNDERS_PART * length / confounders), LEAST_EMPHASIS, 1))
    emphasis[0], emphasis[places] = np.clip(math.sqrt(INTERCEPT_PART * length), LEAST_EMPHASIS, 1), 1
    return emphasis


def _baseline_steps(outcome: OutcomeScale) -> tuple[Floats, Floats]:
    """Where events fall on ticks, the hazard stays level from one tick until just before the next."""
    times, hazards = np.array(outcome.times), np.array(outcome.cumulative_hazard)
    if not outcome.tick or times[-1] > MOST_STEPS * outcome.tick:
        return times, hazards
    ticks = outcome.tick * np.arange(math.floor(times[-1] / outcome.tick + 1e-9) + 1)
    stepped = np.c_[ticks[:-1], ticks[1:] - outcome.tick / 1000].ravel()
    levels = np.interp(ticks[:-1], times, hazards).repeat(2)
    ends = np.unique([min(ticks[-1], times[-1]), times[-1]])
    return np.r_[stepped, ends], np.r_[levels, np.full(len(ends), hazards[-1])]


@dataclass(frozen=True)
class Residuals:
    """What a histogram shows of the sizes |r|, in the bins that stand out of the noise."""

    tops: Floats
    counts: Floats

    @classmethod
    def of(cls, histogram: Total) -> "Residuals | None":
        found = np.flatnonzero(occupied(histogram.values, histogram.noise, evidence=4))
        tops = np.r_[RESIDUAL_CUTS, BIN_RATIO * RESIDUAL_CUTS[-1]]
        return cls(tops[found], histogram.values[found].clip(1e-9)) if len(found) else None

    def bias(self, limit: float) -> float:
        """That clipping them at `limit` may leave in a term's score."""
        return LEANING * float((self.tops / math.sqrt(BIN_RATIO) - limit).clip(0) @ self.counts)

    def variance(self, limit: float) -> float:
        return float(np.average(np.minimum(self.tops / math.sqrt(BIN_RATIO), limit) ** 2, weights=self.counts))

    def best_limit(self, noise: float) -> float:
        """With the least squared error, where a limit of 1 would bring this noise. It is never below 3 deviations."""
        best = min(self.tops, key=lambda limit: math.hypot(noise * limit, self.bias(limit)))
        return max(float(best), 3 * math.sqrt(self.variance(best)))
