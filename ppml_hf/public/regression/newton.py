"""Newton's method on noisy derivatives, and the variance of its result. All is in an Iterate's coordinates z.

With the score U, the curvature A, and for each stratum s its score Tₛ, information nₛ and mean covariates δₛ:

    b̂ = b + S⁻¹(U − Σ δₛ·Tₛ),    S = A − Σ nₛ·δₛ·δₛᵀ,    Var b̂ = S⁻¹(B + N)S⁻¹

B is the spread of the people's scores, as in the usual sandwich, and N is all that the noise adds. b̂ gives each
stratum a free intercept, and is not shrunk. The next step, and the model's predictions, shrink it by its noise.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ppml_hf.public.records import Floats
from ppml_hf.public.rounds import Total

NONLINEARITY = 0.25  # the relative change of the curvature, where η moves by one deviation
SIZES_APART, MEANS_APART, OFFSETS_APART = (0.4, 10), (0.15, 1), (0.3, 5)  # between strata: typically, and at most
ALIGNED = 0.7  # the correlation that is allowed for, between what is unknown of the strata's offsets and of their means


@dataclass(frozen=True)
class Point:
    coefficients: Floats  # the first is the intercept
    offsets: Sequence[Floats]  # for each kind of strata


@dataclass(frozen=True)
class Measured:
    """One round's totals at one point."""

    point: Point
    score: Total
    curvature: Total
    strata: Sequence[tuple[Total, Total]]  # scores and curvature, for each kind


@dataclass(frozen=True)
class Prior:
    """What is known before the steps."""

    curvature: Floats
    coefficients: Floats  # the shape of their covariance, by which they are shrunk
    confounding: Sequence[bool]  # for each kind of strata, whether its offsets may go together with a term
    curved: bool  # whether the curvature changes with the coefficients, as it does in all but a linear model
    skew: float  # E v′ / E v, where v′ is the slope of a row's variance in η


def matrix_power(matrix: Floats, power: float, floor: float) -> Floats:
    """Of a symmetric matrix whose eigenvalues are first raised to `floor`."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values.clip(floor) ** power) @ vectors.T


def shrinkage(values: Floats, noise: Floats | float, typical: float, largest: float) -> Floats:
    """The share of each value that its posterior mean keeps, where `noise` is the variance that was added to it.

    The true values along the last axis are N(0, τ²), with log τ ~ N(log typical, 1) up to `largest`.
    """
    deviations = np.geomspace(typical / 20, largest, 30).reshape(-1, *[1] * values.ndim)
    totals = deviations**2 + noise + 0 * values
    evidence = -((values**2 / totals + np.log(totals)).sum(-1, keepdims=True) + np.log(deviations / typical) ** 2) / 2
    weights = np.exp(evidence - evidence.max(0))
    return (weights * deviations**2 / totals).sum(0) / weights.sum(0)


def shrunk_matrix(total: Total, prior: Floats, doubt: float, apart: float = 0.2) -> tuple[Floats, float]:
    """A symmetric matrix, drawn to `prior` as far as it is noise (empirical Bayes), and the error left on an entry.

    The prior's size may be off by the share `doubt`, and each entry of its diagonal by about the share `apart`.
    """
    size = len(prior)
    measured = total.values.reshape(size, size)
    measured, expected = (measured + measured.T) / 2, np.trace(prior)
    trust = 1 / (1 + size * (total.noise / (doubt * expected)) ** 2)
    prior = prior * max(1 + trust * (np.trace(measured) / expected - 1), 0.3 * (1 - trust), 0.01)
    deviations, diagonal, typical = measured - prior, np.eye(size, dtype=bool), np.trace(prior) / size
    above, noise = np.triu_indices(size, 1), total.noise / typical
    on = shrinkage(deviations[diagonal] / typical, noise**2, apart, 5)[0]
    off = shrinkage(deviations[above] / typical, noise**2 / 2, apart / math.sqrt(size), 2)[0]
    return prior + np.where(diagonal, on, off) * deviations, total.noise * math.sqrt(off / 2)


def _pooled(totals: Sequence[Total], weights: Floats) -> Total:
    noise = math.hypot(*(weight * own.noise for weight, own in zip(weights, totals, strict=True)))
    return Total(weights @ np.array([own.values for own in totals]), noise)


def _weights(totals: Sequence[Total], errors: Floats) -> Floats:
    precisions = 1 / (np.array([own.noise for own in totals]) ** 2 + errors**2)
    return precisions / precisions.sum()


@dataclass(frozen=True)
class StrataTotals:
    """Sites, or intervals of time, measured against the whole cohort: their scores and their means sum to 0."""

    information: Floats
    scores: Floats
    score_noise: float
    means: Floats  # strata by terms: δ, drawn to 0 as far as it is noise
    mean_variances: Floats  # what is left in doubt of δ
    rest: Floats  # what was measured of nδ, less that
    rest_noise: float

    @classmethod
    def of(cls, scores: Total, curvature: Total, score: Floats, whole: Floats) -> "StrataTotals":
        """`score` and `whole` are the cohort's U and A, which are less noisy, so the strata are made to sum to them."""
        count, noise = len(scores.values), curvature.noise
        sums = curvature.values.reshape(count, -1)
        sums = sums + (whole[0] - sums.sum(0)) / count
        even = whole[0, 0] / count
        apart = sums[:, 0] / even - 1
        information = even * (1 + apart * shrinkage(apart, (noise / even) ** 2, *SIZES_APART))
        information = information.clip(min(noise, even) / 2)
        information *= whole[0, 0] / information.sum()
        shares, noises = information / whole[0, 0], (noise / information) ** 2
        raw = (sums[:, 1:] - np.outer(sums[:, 0], whole[0, 1:] / whole[0, 0])).T / information
        kept = shrinkage(raw, noises, *MEANS_APART)
        means, rest = (kept * raw).T, ((1 - kept) * raw * information).T
        own = scores.values + (score[0] - scores.values.sum()) / count - shares * score[0]
        return cls(information, own, scores.noise, means - shares @ means, (kept * noises).T, rest, noise)

    def offsets(self, before: Floats, step: Floats, limited: bool) -> tuple[Floats, Floats]:
        """After the coefficients have moved by `step`: the offsets, shrunk by their noise, and their variances."""
        moves = self.scores / self.information - self.means @ step
        shares = self.information / self.information.sum()
        level = shares @ before
        raw, noise = before - level + moves, (self.score_noise / self.information) ** 2
        kept = shrinkage(raw, noise, *OFFSETS_APART)
        moves = level + kept * raw - before
        moves = np.arcsinh(moves) if limited else moves  # a rare event's rate is e^η, so a linear step overshoots
        return before + moves - shares @ moves, kept * noise


class Step:
    """All rounds so far as one Newton step, from the mean of their points. A round counts by how near it lies."""

    def __init__(self, rounds: Sequence[Measured], prior: Prior) -> None:
        self.prior, self.rounds, size = prior, rounds, len(prior.curvature)
        reach = NONLINEARITY * prior.curvature[0, 0] / math.sqrt(size)
        distances = self._distances(rounds[-1].point)
        self.weights = weights = _weights([own.score for own in rounds], reach * distances)
        near = _weights([own.curvature for own in rounds], reach * np.sqrt(distances))
        kinds = range(len(rounds[-1].strata))
        self.start = Point(
            weights @ np.array([own.point.coefficients for own in rounds]),
            [weights @ np.array([own.point.offsets[kind] for own in rounds]) for kind in kinds],
        )
        self.score = _pooled([own.score for own in rounds], weights)
        measured = _pooled([own.curvature for own in rounds], near)
        curvature, self.curvature_error = shrunk_matrix(measured, prior.curvature, doubt=0.3)
        self.floor = floor = max(1.5 * self.curvature_error, 1e-6 * np.trace(curvature))
        self.curvature = curvature = matrix_power(curvature, 1, floor)
        self.strata = [
            StrataTotals.of(
                _pooled([own.strata[kind][0] for own in rounds], weights),
                _pooled([own.strata[kind][1] for own in rounds], near),
                self.score.values,
                curvature,
            )
            for kind in kinds
        ]
        self.centring = np.c_[-curvature[0, 1:] / curvature[0, 0], np.eye(size - 1)]  # sweeps the intercept out
        self.overall = self.centring @ curvature @ self.centring.T
        self.within = self.overall - sum(own.means.T * own.information @ own.means for own in self.strata)  # S
        self.bread = matrix_power(self.within, -1, floor)
        move, self.noise, aligned = self._solved()
        self.estimates = self.start.coefficients[1:] + move
        # What a straight step misses matters where the rounds ended before the steps had settled.
        far = weights @ self._distances(Point(np.r_[self.start.coefficients[0], self.estimates], self.start.offsets))
        self.allowance = np.diag(aligned + (reach * far / 2) ** 2)  # for these two biases

    def _solved(self) -> tuple[Floats, Floats, Floats]:
        """b̂ − b, N, and the square of the bias that the strata may leave in each score."""
        move = self.bread @ (self.centring @ self.score.values - sum(own.scores @ own.means for own in self.strata))
        noise, aligned = self.score.noise**2 * self.centring @ self.centring.T, np.zeros(len(move))
        for own, before, confounding in zip(self.strata, self.start.offsets, self.prior.confounding, strict=True):
            after, doubt = own.offsets(before, move, limited=False)
            unknown = own.information[:, None] ** 2 * own.mean_variances
            noise += own.score_noise**2 * own.means.T @ own.means + np.diag(doubt @ unknown)
            if not confounding:
                noise += np.diag((after - before) ** 2 @ unknown)
                continue
            # A shrunk δ lets part of the offsets pass for an effect. What was measured of δ takes out the part that is
            # known (a doubly robust estimate). The rest may lean the same way in every stratum.
            move = move - self.bread @ ((after - before) @ own.rest)
            noise += own.rest_noise**2 * np.sum((after - before) ** 2) * np.eye(len(move))
            aligned += (ALIGNED * np.sqrt(doubt) @ np.sqrt(unknown)) ** 2
        return move, noise, aligned

    def _noise(self, move: Floats) -> Floats:
        return self.noise + self.curvature_error**2 * (move @ move) * np.eye(len(move))

    def _distances(self, point: Point) -> Floats:
        """The mean square by which each round's η differs from that at `point`. It is 0 for a linear model."""
        metric = self.prior.curvature / self.prior.curvature[0, 0]
        squares = []
        for own in self.rounds:
            apart = own.point.coefficients - point.coefficients
            offsets = (np.mean((a - b) ** 2) for a, b in zip(own.point.offsets, point.offsets, strict=True))
            squares.append(apart @ metric @ apart + sum(offsets))
        return np.array(squares) * self.prior.curved

    def next_point(self, longest: Callable[[Floats], Floats]) -> Point:
        """`longest` cuts a move of the coefficients down to what a straight step can be trusted with."""
        curved = self.prior.curved
        move = np.zeros(len(self.estimates))
        for _ in range(2):  # the curvature's noise counts by the length of the move
            noise = self.bread @ self._noise(move) @ self.bread
            move = shrunk_coefficients(self.estimates, noise, self.prior.coefficients) - self.start.coefficients[1:]
        move = longest(move) if curved else move
        pairs = zip(self.strata, self.start.offsets, strict=True)
        offsets = [own.offsets(before, move, curved)[0] for own, before in pairs]
        level = self.score.values[0] / self.curvature[0, 0]
        level = (np.arcsinh(level) if curved else level) + self.centring[:, 0] @ move
        point = Point(self.start.coefficients + np.r_[level, move], offsets)
        if curved:  # E v′·Δη²/2: the same mean η, more widely spread, gives a rare event more often
            point.coefficients[0] -= self.prior.skew * min(float(self.weights @ self._distances(point)), 1) / 2
        return point

    def covariance(self, spread: Floats) -> Floats:
        """Of the estimates. `spread` is B before the intercept and the strata are swept out."""
        floor = 1e-9 * np.trace(self.overall)
        swept = matrix_power(self.within, 0.5, floor) @ matrix_power(self.overall, -0.5, floor) @ self.centring
        noise = self._noise(self.estimates - self.start.coefficients[1:])
        return self.bread @ (swept @ spread @ swept.T + noise + self.allowance) @ self.bread


def shrunk_coefficients(estimates: Floats, noise: Floats, shape: Floats) -> Floats:
    """The posterior mean under b ~ N(0, τ²·shape), where `noise` is the estimates' covariance."""
    root = np.linalg.cholesky(shape)
    inverse = np.linalg.inv(root)
    variances, vectors = np.linalg.eigh(inverse @ noise @ inverse.T)
    rotated = vectors.T @ inverse @ estimates
    return root @ vectors @ (shrinkage(rotated, variances.clip(0), 1, 50) * rotated)
