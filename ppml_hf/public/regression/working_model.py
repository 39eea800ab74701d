"""The model that a regression's planner works on: its coordinates, its limits on a row, and where its steps start.

Invented rows stand in for the cohort wherever a guess is needed that the totals then correct.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from ppml_hf.public.records import Floats
from ppml_hf.public.regression.design import ScaledTerms
from ppml_hf.public.regression.equation import Equation
from ppml_hf.public.regression.families import Null
from ppml_hf.public.regression.newton import Point, Prior, matrix_power, shrunk_coefficients, shrunk_matrix
from ppml_hf.public.regression.questions import Iterate, Limits, Strata
from ppml_hf.public.rounds import Total
from ppml_hf.public.tables.outcomes import Survival
from ppml_hf.public.tables.schema import Schema

# The limits on a row's parts in the score and the curvature are at least so many times those of a typical row. They are
# loosened while their noise stays below a share of the score's sampling error, and of the curvature itself. That share
# falls with the noise, so with little noise every row has its full weight, as in a plain fit.
LEAST_SLACKS, BURDENS, LOOSENING = np.array([0.65, 0.9]), np.array([0.3, 0.06]), 0.75
MOST_SLACKS = np.array([5, 25])  # for a row with the largest residual
SPREAD_SLACK, SPREAD_BURDEN = 20, 0.04
REACH = 1.5  # predictions level off at so many times the |z| from which rows lose weight
LONGEST_MOVE = 2.5  # of a row's η, by one term in one step


@dataclass(frozen=True)
class WorkingModel:
    """All that stays fixed while the steps move a `Point`."""

    design: ScaledTerms
    null: Null
    sites: Sequence[str]
    strata: Sequence[Strata]
    rows: float
    cap: int
    noises: Floats  # that a count would get from the budget's parts for the score, the curvature and the spread
    typical: Floats  # the `sizes` of the model with no terms, by which the weights stay the same in all steps
    whitened: tuple[Floats, Floats] | None = None  # the whitening, and the invented rows as z

    @property
    def whitening(self) -> Floats:
        return self.whitened[0] if self.whitened else np.eye(len(self.design.terms) + 1)

    @property
    def invented(self) -> Floats:
        return self.whitened[1] if self.whitened else self.design.invented

    def origin(self) -> Point:
        sizes = {"sites": len(self.sites), "intervals": len(self.null.hazards)}
        coefficients = np.r_[self.null.intercept, np.zeros(len(self.design.terms))]
        return Point(coefficients, [np.zeros(sizes[kind]) for kind in self.strata])

    def slacks(self) -> Floats:
        """For the score and the curvature."""
        size, information = len(self.whitening), self.rows * self.null.information
        noises = self.noises[:2] * self.cap * self.typical[0] * [math.sqrt(size), size]
        affordable = BURDENS * [math.sqrt(information), information] / noises
        slacks = LEAST_SLACKS * (affordable / LEAST_SLACKS).clip(1) ** LOOSENING
        slacks[0] = min(slacks[0], LEAST_SLACKS[0] * (slacks[1] / LEAST_SLACKS[1]) ** 1.25)  # more would only add noise
        return np.minimum(slacks, MOST_SLACKS * self.typical[1] / self.typical[0])

    def limits(self, first: bool = False) -> Limits:
        square, (typical, most), slacks = float((self.invented**2).sum(1).mean()), self.null.sizes(first), self.slacks()
        score, curvature = np.minimum(typical * slacks, most * MOST_SLACKS) * [math.sqrt(square), square]
        residual = min(typical[0] * max(slacks[0], 1), most[0])
        variance = min(curvature / math.sqrt(square), most[1] * score / typical[0])
        # A person's |g|² is clipped only far above its mean, or where the noise would swamp the spread.
        variances = self.null.information * self.null.dispersion * np.array([square * self.cap**2, self.rows])
        spread = min(max(variances * [SPREAD_SLACK, SPREAD_BURDEN / self.noises[2]]), (self.cap * score) ** 2)
        lengths = {"score": score, "curvature": curvature, "residual": residual, "variance": variance, "spread": spread}
        return Limits(**{name: float(np.clip(own, 1e-9, 1e12)) for name, own in lengths.items()}, cap=self.cap)

    def fit(self, point: Point, first: bool = False) -> Iterate:
        design, null, offsets = self.design, self.null, dict(zip(self.strata, point.offsets, strict=True))
        hazards = null.hazards * np.exp(offsets.get("intervals", 0))
        return Iterate(
            *(design.terms, design.means, design.scales, self.whitening),
            *(point.coefficients, offsets.get("sites", np.zeros(len(self.sites))), null.centre, null.scale),
            *(null.times, np.r_[0, hazards.cumsum()][: len(null.times)], self.limits(first)),
        )

    def _weighted(self, eta: Floats, limits: Limits) -> tuple[Floats, Floats]:
        """For the invented rows: their weights w, and w·v scaled to the size of the cohort."""
        variances, most_residual, most_variance = self.null.expected(eta, limits.residual)
        weights = limits.weights(self.invented, most_residual, most_variance)
        return weights, weights * variances * self.rows / len(eta)

    def started(self, limits: Limits, curvature: Total, score: Total) -> tuple["WorkingModel", Point]:
        """With the columns whitened, and a first point."""
        x = self.invented
        _, masses = self._weighted(np.full(len(x), self.null.intercept), limits)
        expected = matrix_power(x.T * masses @ x, 1, 1e-6 * masses.sum())
        measured, error = shrunk_matrix(curvature, expected, doubt=0.12)
        measured = matrix_power(measured, 1, max(2 * error, 1e-6 * masses.sum()))
        # The invented rows are given the measured means and correlations.
        x = x @ np.linalg.solve(np.linalg.cholesky(expected).T, np.linalg.cholesky(measured).T)
        x, masses = x / x[0, 0], masses * x[0, 0] ** 2
        means = measured[0, 1:] / measured[0, 0]
        covariance = measured[1:, 1:] / measured[0, 0] - np.outer(means, means)
        # A direction of little variance is stretched only as far as the noise allows.
        root = matrix_power(covariance, -0.5, max(3 * error / measured[0, 0], 0.25 / max(self.slacks().min(), 1)))
        whitening = np.block([[np.ones((1, 1)), -means[None] @ root], [np.zeros((len(root), 1)), root]])
        model = replace(self, whitened=(whitening, x @ whitening))

        inverse = np.linalg.inv(whitening.T @ measured @ whitening)
        straight = inverse @ whitening.T @ score.values
        noise = score.noise**2 * inverse @ whitening.T @ whitening @ inverse
        straight[1:] = shrunk_coefficients(straight[1:], noise[1:, 1:], model.coefficient_shape)
        origin, move = model.origin(), model.bent(straight, masses / masses.sum(), 0.005 + 2 * noise.diagonal().mean())
        return model, replace(origin, coefficients=origin.coefficients + move)

    def bent(self, straight: Floats, masses: Floats, ridge: float) -> Floats:
        """The model under which the invented rows have the score that a straight step stands for.

        A straight step falls short where the classes lie far apart, and overshoots where the event is rare. `ridge`
        holds the model near that step, as noise can give a score that no model has.
        """
        z, move = self.invented, np.zeros(len(straight))
        target = z.T @ (masses * (z @ straight))
        for _ in range(12):
            rises, slopes = self.null.response((z @ move).clip(-10, 10))
            gradient = target - z.T @ (masses * rises) + ridge * (straight - move)
            step = np.linalg.solve(z.T * (masses * slopes) @ z + ridge * np.eye(len(move)), gradient)
            move += step / max(1, abs(z @ step).max() / 4)
        return move

    @property
    def coefficient_shape(self) -> Floats:
        """Before any data, the standardised terms have independent coefficients that give η its usual variance."""
        inverse = np.linalg.inv(self.whitening[1:, 1:])
        return inverse @ inverse.T * (0.3 if self.null.family == "linear" else 1.5) / len(inverse)

    def prior(self, point: Point) -> tuple[Prior, Floats]:
        """For the steps. With it, the ratios of the spread Σ w²·v·z·zᵀ to the curvature, entry by entry."""
        z = self.invented
        weights, masses = self._weighted((z @ point.coefficients).clip(-30, 30), self.limits())
        ratios = np.sqrt((weights * masses) @ z**2 / (masses @ z**2))
        sites = [kind == "sites" for kind in self.strata]
        prior = Prior(z.T * masses @ z, self.coefficient_shape, sites, self.null.family != "linear", self.null.skew)
        return prior, np.outer(ratios, ratios)

    def spread(self, modelled: Floats, measured: Total | None) -> Floats:
        """B in the sandwich. A person's rows may be independent or all alike, so there the model says little."""
        modelled = modelled * self.null.dispersion
        if measured is None:
            return modelled * self.cap
        repeats = (1 + self.cap) / 2
        found, _ = shrunk_matrix(measured, modelled * repeats, *((0.7, 0.5) if self.cap > 1 else (0.3, 0.2)))
        root, inverse = (matrix_power(modelled, power, 1e-9 * np.trace(modelled)) for power in (0.5, -0.5))
        return root @ matrix_power(inverse @ found @ inverse, 1, 0.5) @ root  # noise must not make it vanish

    def longest(self, move: Floats) -> Floats:
        reach = abs(self.invented[:, 1:]).max(0)
        move = move.clip(-LONGEST_MOVE / reach, LONGEST_MOVE / reach)
        return move / max(1, float((self.invented[:, 1:] @ move).std()) / 1.5)

    def equation(self, point: Point, schema: Schema) -> Equation:
        """In the columns' own units."""
        fit, null = self.fit(point), self.null
        level, *standardised = fit.whitening @ fit.coefficients * null.scale
        coefficients = np.array(standardised) / fit.scales
        intercept = float(null.centre + level - coefficients @ fit.means)
        offsets = dict(zip(self.sites, (fit.offsets * null.scale).tolist(), strict=True))
        offsets = offsets if "sites" in self.strata or len(offsets) == 1 else {}
        terms = self.design.reaching(REACH * self.slacks()[0] * math.sqrt(len(self.whitening)))
        equation = Equation(null.family, intercept, offsets, terms, coefficients, fit.times, fit.cumulative_hazard)
        if not isinstance(schema.outcome, Survival):
            return equation
        # The baseline takes the intercept in, and its last hazard goes on to the horizon.
        times, hazards = fit.times.copy(), fit.cumulative_hazard * math.exp(min(max(intercept, -30), 30))
        hazards[-1] += (schema.outcome.horizon - times[-1]) * np.diff(hazards)[-1] / np.diff(times)[-1]
        times[-1] = schema.outcome.horizon
        return structs.replace(equation, intercept=0.0, times=times, cumulative_hazard=hazards)
