"""Invented rows that stand in for the cohort, wherever the planner needs a guess that the totals then correct.

They set the bounds on a row, say how a step bends, and are what a noisy curvature is drawn towards.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ppml_hf.analyses.regression.families import MOST_ETA, Family, OutcomeScale
from ppml_hf.analyses.regression.questions import Bounds, Strata
from ppml_hf.analyses.regression.shrinkage import matrix_power, shrunk_matrix
from ppml_hf.analyses.rounds import Total
from ppml_hf.storage.records import Floats

LONGEST_MOVE = 3.0  # of any row's η in one step
BENDING_STEPS, MATCHING_STEPS = 12, 2
LEAST_CHANCE = 0.005  # of being exposed, or not, where a straight fit gives a row less
SIZE_ERROR = 0.1  # the share by which the cohort's noisy size may be off


@dataclass(frozen=True)
class Point:
    coefficients: Floats  # the first is the intercept
    offsets: Mapping[Strata, Floats]


@dataclass(frozen=True)
class StandIn:
    family: Family
    outcome: OutcomeScale
    z: Floats
    rows: float  # in the cohort
    rate: float  # the share of its rows with an event
    can_bend: NDArray[np.bool_]  # for each term
    bounds: Bounds | None = None  # without them every row has its full weight
    own_intercept: bool = False
    emphasis: Floats | float = 1.0  # what the sites multiply each entry of z by. Its noise is divided by as much

    @property
    def hazard(self) -> float:
        """The usual H of a row, were its η 0."""
        return float(-np.log1p(-self.rate))

    def matched(
        self, moments: Total, length: float, errors: Floats, lines: Sequence[int] = ()
    ) -> tuple["StandIn", Floats]:
        """With the measured number, means and correlations, and what is left of the `errors` that they had."""

        def moments_of(z: Floats, rows: float) -> Floats:
            weights = 1 / (replace(self, z=z).sizes(lines) / length**2).clip(1)
            return matrix_power(z.T * weights @ z * rows / len(z), 1, 1e-6 * rows)

        z, rows = self.z, self.rows
        measured, variances = shrunk_matrix(moments, moments_of(z, rows), SIZE_ERROR, errors, self.emphasis, lines)
        measured = matrix_power(measured, 1, max(2 * np.sqrt(variances.mean()), 1e-6 * np.trace(measured)))
        for _ in range(MATCHING_STEPS):  # shortening hides a part of each change
            z = z @ np.linalg.solve(np.linalg.cholesky(moments_of(z, rows)).T, np.linalg.cholesky(measured).T)
            z, rows = z / z[0, 0], rows * z[0, 0] ** 2
        return replace(self, z=z, rows=float(rows)), np.sqrt(variances) / measured[0, 0]

    def sizes(self, lines: Sequence[int] = ()) -> Floats:
        """Of each row's part in these lines of the moments, or in all."""
        z = self.z * self.emphasis
        return np.linalg.norm(z[:, list(lines) or slice(None)], axis=1) * np.linalg.norm(z, axis=1)

    def eta(self, point: Point) -> Floats:
        """The rows are dealt out to the sites in turn."""
        offsets = point.offsets.get("sites", np.zeros(1))
        return (self.z @ point.coefficients + offsets[np.arange(len(self.z)) % len(offsets)]).clip(-MOST_ETA, MOST_ETA)

    def variances(self, point: Point) -> Floats:
        return self.family.response(self._bounded_eta(point), 0, self.hazard)[1]

    def _bounded_eta(self, point: Point) -> Floats:
        """A row that is censored at the bound on its μ tells no more than one whose risk just reaches it."""
        if not (self.family.is_timed and self.bounds):
            return self.eta(point)
        return np.minimum(self.eta(point), np.log(self.bounds.residual / self.hazard))

    def site_variances(self, point: Point) -> Floats:
        """The mean w·v at each site, were their people alike."""
        few = replace(self, z=self.z[:: len(self.z) // 100])
        points = [replace(point, offsets={"sites": np.array([offset])}) for offset in point.offsets["sites"]]
        return np.array([few.weights(there) @ few.variances(there) for there in points]).clip(1e-9)

    def weights(self, point: Point) -> Floats:
        if self.bounds is None:
            return np.ones(len(self.z))
        residuals, variances = self.family.largest(self.eta(point), self.outcome, self.bounds.residual)
        return self.bounds.weights(
            self.z * self.emphasis, self.bounds.residual if self.own_intercept else residuals, variances
        )

    def masses(self, point: Point) -> Floats:
        """The weighted rows of the cohort that each stands for. A fitted hazard expects the events that were seen."""
        masses = self.weights(point) * self.rows / len(self.z)
        if self.family.is_timed:
            return masses * self.rate / self.family.response(self.eta(point), 0, self.hazard)[1].mean()
        return masses

    def curvature(self, point: Point, power: int = 1) -> Floats:
        """Σ w·v·z·zᵀ. With the power 2 it is Σ w²·v·z·zᵀ, the variance of the score."""
        return self.z.T * (self.masses(point) * self.weights(point) ** (power - 1) * self.variances(point)) @ self.z

    def influences(self, point: Point, lines: Floats, weights: Floats | float) -> Floats:
        """Rows by `lines`: how far a row's residual moves that line times the coefficients, under these weights.

        They are scaled so that the sum of their squares is the line's variance, were the cohort's Σ v 1.
        """
        roots = np.sqrt(self.variances(point) / self.variances(point).sum())[:, None]
        weighted = np.reshape(weights, (-1, 1)) * roots * self.z
        curvature = weighted.T @ (roots * self.z)
        return weighted @ matrix_power(curvature, -1, 1e-3 * curvature[0, 0]) @ lines.T

    def bends(self, point: Point, root: Floats) -> Floats:
        """Rows by terms: what the model cannot follow of each term's square, scaled like `influences` to a length of 1.

        `root` has whitened the terms. One of 0 and 1 cannot bend, and gets zeros.
        """
        roots = np.sqrt(self.variances(point) / self.variances(point).sum())[:, None]
        terms = self.z[:, 1:] @ np.linalg.inv(root)
        squares = roots * ((terms - terms.mean(0)) / terms.std(0).clip(1e-9)) ** 2
        left = squares - roots * self.z @ np.linalg.lstsq(roots * self.z, squares)[0]
        return left / np.linalg.norm(left, axis=0).clip(1e-9) * self.can_bend

    def remainder(self, start: Point, end: Point) -> Floats:
        """What a straight line from `start` misses of the rise in Σ w·μ·z."""
        move = (self.eta(end) - self.eta(start)).clip(-2 * LONGEST_MOVE, 2 * LONGEST_MOVE)
        rises, _ = self.family.response(self._bounded_eta(start), move, self.hazard)
        return (self.masses(start) * (rises - self.variances(start) * move)) @ self.z

    def bent(self, start: Point, straight: Floats, missed: Floats | float, ridge: float) -> Floats:
        """The move of the coefficients that gives the rise in Σ w·μ·z which `straight` stands for, and `missed` more.

        A straight step falls short where the classes lie far apart, and overshoots where the event is rare. `ridge`
        holds the move near the straight one, as noise can ask for a rise that no model gives.
        """
        z, eta, masses, curvature = self.z, self._bounded_eta(start), self.masses(start), self.curvature(start)
        wanted, ridge, move = curvature @ straight + missed, ridge * curvature[0, 0], np.zeros(len(straight))
        for _ in range(BENDING_STEPS):
            rises, slopes = self.family.response(eta, (z @ move).clip(-10, 10), self.hazard)
            gradient = wanted - (masses * rises) @ z + ridge * (straight - move)
            step = np.linalg.solve(z.T * (masses * slopes) @ z + ridge * np.eye(len(move)), gradient)
            move += step / max(1, abs(z @ step).max() / LONGEST_MOVE)
            if abs(step).max() < 1e-4:
                break
        if self.family.is_linear:
            return move
        longest = LONGEST_MOVE / abs(z).max(0).clip(1)
        return move.clip(-longest, longest)


def with_drawn_exposure(terms: Floats, place: int, codes: Floats) -> Floats:
    """The same moments, with an exposure of two `codes` that is drawn by each row's propensity.

    Its residuals are then large where it is likely, as real ones are. Those are often the rows of high risk, which tell
    most, so rows whose residuals are alike everywhere would understate the curvature.
    """
    others = np.delete(terms, place, axis=1)
    fitted = others @ np.linalg.lstsq(others, terms[:, place])[0]
    chances, order = ((fitted - codes[0]) / np.ptp(codes)).clip(LEAST_CHANCE, 1 - LEAST_CHANCE), np.argsort(fitted)
    drawn = terms.copy()
    drawn[order, place] = codes[np.diff(np.floor(chances[order].cumsum() + 0.5), prepend=0).astype(int)]
    before, after = (np.linalg.cholesky(matrix_power(x.T @ x, 1, 1e-6 * len(x))) for x in (terms, drawn))
    return drawn @ np.linalg.solve(after.T, before.T)
