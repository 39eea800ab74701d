"""One Newton step on noisy sums, and the variance of its result. docs/regression.md has the same equations.

All is in an Iterate's coordinates z, with the intercept swept out. The rounds so far are averaged, and count as one
round at the mean b of their points. With the score U and the curvature A, and for each stratum s (a site, or a period
of follow-up) its score Tₛ, its information Wₛ and how far its mean z lies from the cohort's, mₛ:

    S = A − Σ Wₛ·mₛ·mₛᵀ                the curvature within the strata
    b̂ = b + S⁻¹(U − Σ Tₛ·mₛ − R)
    Var b̂ = S⁻¹(B + N + R·Rᵀ)S⁻¹

Where each site has fitted its own intercept, its Tₛ is 0 and the sum leaves the sites out. Otherwise Tₛ and mₛ enter as
they were measured: their noises are independent, so their product is unbiased however far the sites lie apart.

B is the spread of the people's scores, as in the usual sandwich. N is the variance of all noise: that of U, of the sum,
and of S times the length of the step. R is what a straight step misses, and is 0 once the steps have settled. b̂ is not
shrunk. The next point, and so the model's predictions, are.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ppml_hf.analyses.regression import questions
from ppml_hf.analyses.regression.shrinkage import (
    averaged,
    matrix_power,
    shrunk_coefficients,
    shrunk_entries,
    shrunk_matrix,
)
from ppml_hf.analyses.regression.stand_in import Point, StandIn
from ppml_hf.analyses.regression.strata import PERIODS_APART, Strata, StrataSums
from ppml_hf.analyses.rounds import Total
from ppml_hf.storage.records import Floats

SIZE_ERROR = 0.25  # the share by which the stand-in may miss the size of the curvature, or the sites' offsets change it
DRIFT = 0.1  # the share by which it may miss the curvature's change, where η moves by one deviation
SCORE_DRIFT = 0.02  # likewise for the change in the score
ROUNDED = 2e-3  # the share of the curvature that the sites' whole numbers may lose
LEAST_KEPT = 0.02  # of the curvature, where each site holds one class and so tells nothing
LONGEST_OVERSHOOT = 1.3  # times the right step. Steps that are twice too long never settle
LEAST_RIDGE = 0.005
STEP_NOISE = 2  # times its variance, which a squared step must pass to show a distance, as it is picked for being large


@dataclass(frozen=True)
class Measured:
    """One round's totals at one point."""

    point: Point
    score: Total
    level: Total  # Σ w·r at the point's own offsets
    curvature: Total
    strata: Mapping[questions.Strata, StrataSums]
    own_information: Total | None = None


@dataclass(frozen=True)
class Guesses:
    """What is known before the steps."""

    stand_in: StandIn
    errors: Floats  # of its curvature, as for `shrunk_matrix`
    shape: Floats  # of the coefficients' covariance, by which they are shrunk


class Step:
    def __init__(self, rounds: Sequence[Measured], guesses: Guesses) -> None:
        self.rounds, self.guesses, self.stand_in = rounds, guesses, guesses.stand_in
        self.weights, near = self._round_weights()
        self.start = _mean_point([round.point for round in rounds], self.weights)
        self.score = averaged([round.score for round in rounds], self.weights)
        self.level = averaged([round.level for round in rounds], self.weights)
        self.curvature, self.curvature_variances = self._curvature(near)
        self.damping = self._damping(near)
        self.strata = {kind: self._strata(kind, near) for kind in rounds[-1].strata}

        size = len(self.curvature) - 1
        self.centring = np.c_[-self.curvature[0, 1:] / self.curvature[0, 0], np.eye(size)]  # sweeps the intercept out
        self.overall = self.centring @ self.curvature @ self.centring.T
        self.within, self.within_variances = self._within(near)  # S
        self.floor = 1.5 * float(np.sqrt(self.within_variances.mean()))  # an eigenvalue below this may as well be 0
        self.bread = matrix_power(self.within, -1, self.floor)

    def _round_weights(self) -> tuple[Floats, Floats]:
        """For the scores and for the curvatures. A round counts by its noise, and by how near it lies to the last."""
        last, stand_in = self.rounds[-1].point, self.stand_in
        missed = np.array(
            [abs(self._remainder(last, round.point) * stand_in.emphasis)[1:].max() for round in self.rounds]
        )
        apart = np.array([np.std(stand_in.eta(round.point) - stand_in.eta(last)) for round in self.rounds])
        apart *= 0 if stand_in.family.is_linear else stand_in.curvature(last)[0, 0]
        scores = 1 / (
            np.array([round.score.noise for round in self.rounds]) ** 2 + missed**2 + (SCORE_DRIFT * apart) ** 2
        )
        curvatures = 1 / (np.array([round.curvature.noise for round in self.rounds]) ** 2 + (DRIFT * apart) ** 2)
        return scores / scores.sum(), curvatures / curvatures.sum()

    def _remainder(self, start: Point, end: Point) -> Floats:
        """A score at the sites' own intercepts does not depend on the offsets that were sent."""
        return self.stand_in.remainder(
            start, replace(end, offsets=start.offsets) if self.stand_in.own_intercept else end
        )

    def _curvature(self, weights: Floats) -> tuple[Floats, Floats]:
        """A at the start. The stand-in carries each round's there from where it was measured."""
        guess, carried = self.stand_in.curvature(self.start), []
        for round in self.rounds:
            there = self.stand_in.curvature(round.point)
            growth = np.sqrt(np.outer(*[(guess.diagonal() / there.diagonal().clip(1e-300)).clip(0.2, 5)] * 2))
            carried.append(replace(round.curvature, values=round.curvature.values * growth.ravel()))
        curvature, variances = shrunk_matrix(
            averaged(carried, weights), guess, SIZE_ERROR, self.guesses.errors, self.stand_in.emphasis
        )
        variances += (ROUNDED * np.trace(curvature) / len(curvature)) ** 2
        return matrix_power(curvature, 1, float(np.sqrt(variances.mean()))), variances

    def _damping(self, weights: Floats) -> float:
        """Steps swing ever wider where noise has halved the curvature, so they are shortened where it may have."""
        noise = float(np.linalg.norm(weights * [round.curvature.noise for round in self.rounds]))
        noise /= np.linalg.norm(np.broadcast_to(self.stand_in.emphasis, len(self.curvature)) ** 2)  # on its size
        size, guess = self.curvature[0, 0], self.stand_in.curvature(self.start)[0, 0]
        return float(min(1, LONGEST_OVERSHOOT * size / min(guess, size + 2 * noise)))

    def _strata(self, kind: questions.Strata, near: Floats) -> Strata:
        sums = [round.strata[kind] for round in self.rounds]
        near = self.weights if sums[0].are_of_rows else near
        pooled = replace(
            sums[0],
            scores=averaged([each.scores for each in sums], self.weights),
            sizes=averaged([each.sizes for each in sums], near),
            means=averaged([each.means for each in sums if each.means], near),
        )
        variances = self.stand_in.site_variances(self.start) if pooled.are_of_rows and kind == "sites" else 1
        level = self.level if kind == "sites" else self.score
        strata = Strata.of(pooled, level.values[0], self.curvature[0], variances, self.stand_in.emphasis)
        return strata if kind == "sites" else replace(strata, apart=PERIODS_APART)

    def _within(self, near: Floats) -> tuple[Floats, Floats]:
        within, variances = self.overall, self.curvature_variances[1:, 1:]
        for kind, strata in self.strata.items():
            # Periods hold the same people, so their means seldom lie far apart, and theirs may be shrunk.
            between, left = (strata if kind == "sites" else strata.shrunk()).squares(strata.information)
            within, variances = within - between, variances + left
        if self.rounds[-1].own_information:  # offsets that the noise hides make the sites seem more telling
            at_home = averaged([round.own_information for round in self.rounds if round.own_information], near)
            whole = self.curvature[0, 0]
            lost, doubt = shrunk_entries(at_home.values / whole - 1, (at_home.noise / whole) ** 2, SIZE_ERROR**2)
            kept = np.clip(1 + lost[0], LEAST_KEPT, 1)
            within, variances = within * kept, variances * kept + np.diag(doubt[0] * within.diagonal() ** 2)
        return within, variances

    def _solved(self, shrunk_means: bool) -> tuple[Floats, Floats]:
        """The straight step, and N but for its part from S."""
        score = self.centring @ self.score.values
        noise = self.centring * (self.score.noise / self.stand_in.emphasis) ** 2 @ self.centring.T
        for kind, strata in self.strata.items():
            if kind == "sites" and self.stand_in.own_intercept:
                continue
            if kind == "periods":  # the life table has measured their hazards already
                strata = strata.with_shrunk_scores(self.start.offsets[kind])
            explained, covariance = (strata.shrunk() if shrunk_means else strata).explained()
            score, noise = score - explained, noise + covariance
        return self.bread @ score, noise

    def _with_curvature_noise(self, noise: Floats, squares: Floats) -> Floats:
        """`squares` are those of the distance from b to the plain fit."""
        return noise + np.diag(self.within_variances @ squares)

    @cached_property
    def _missed_by_rounds(self) -> Floats:
        return self.weights @ np.array([self._remainder(self.start, round.point) for round in self.rounds])

    @cached_property
    def _shrunk_step(self) -> tuple[Floats, Floats]:
        """The straight step, shrunk by its noise, and the variances that are left on its end."""
        straight, noise = self._solved(shrunk_means=True)
        before = self.start.coefficients[1:]
        move = doubts = np.zeros(len(straight))
        for _ in range(2):  # the curvature's noise counts by the length of the move
            covariance = self.bread @ self._with_curvature_noise(noise, move**2) @ self.bread
            after, doubts = shrunk_coefficients(before + straight, covariance, self.guesses.shape)
            move = after - before
        return move, doubts

    @cached_property
    def next_point(self) -> Point:
        """Shrunk by its noise, and bent as the stand-in says."""
        move, doubts = self._shrunk_step
        curved = not self.stand_in.family.is_linear
        offsets = {kind: each.offsets(self.start.offsets[kind], move, curved)[0] for kind, each in self.strata.items()}
        level = self.level.values[0] / self.curvature[0, 0] + self.centring[:, 0] @ move
        missed = self._missed_by_rounds - self.stand_in.remainder(self.start, replace(self.start, offsets=offsets))
        ridge, straight = LEAST_RIDGE + float(np.median(doubts)), self.damping * np.r_[level, move]
        return Point(self.start.coefficients + self.stand_in.bent(self.start, straight, missed, ridge), offsets)

    @cached_property
    def missed(self) -> Floats:
        """R."""
        return self.centring @ (self._remainder(self.start, self.next_point) - self._missed_by_rounds)

    @cached_property
    def estimates(self) -> Floats:
        """b̂."""
        return self.start.coefficients[1:] + self._solved(shrunk_means=False)[0] - self.bread @ self.missed

    @cached_property
    def unsettled(self) -> Floats:
        """The covariance that stands for R, and for what the strata's offsets have yet to move."""
        allowance = np.outer(self.missed, self.missed)
        for kind, strata in self.strata.items():
            if self.stand_in.family.is_linear or (kind == "sites" and self.stand_in.own_intercept):
                continue
            points = np.array([round.point.offsets[kind] for round in self.rounds])
            squares = self.weights @ (points - self.next_point.offsets[kind]) ** 2
            missed = (strata.information * squares / 2) @ strata.shrunk().means
            allowance = allowance + np.outer(missed, missed)
        return self.bread @ allowance @ self.bread

    @cached_property
    def noise(self) -> Floats:
        """S⁻¹·N·S⁻¹."""
        (step, noise), (move, doubts) = self._solved(shrunk_means=False), self._shrunk_step
        # The step is longer than that distance by its own noise. Where that hides it, the shrunk step tells more.
        squares = np.maximum(step**2 - STEP_NOISE * np.diag(self.bread @ noise @ self.bread), move**2 + doubts)
        return self.bread @ self._with_curvature_noise(noise, squares) @ self.bread

    def sampling(self, spread: Floats) -> Floats:
        """S⁻¹·B·S⁻¹. `spread` is B before the intercept and the strata are swept out, which shrinks it as it does A."""
        within, overall = matrix_power(self.within, 0.5, self.floor), matrix_power(self.overall, -0.5, self.floor)
        swept = self.bread @ within @ overall @ self.centring
        return swept @ spread @ swept.T


def _mean_point(points: Sequence[Point], weights: Floats) -> Point:
    offsets = {kind: weights @ np.array([point.offsets[kind] for point in points]) for kind in points[-1].offsets}
    return Point(weights @ np.array([point.coefficients for point in points]), offsets)
