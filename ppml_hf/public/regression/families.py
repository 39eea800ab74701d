"""What the planner assumes of each kind of outcome before it has seen a derivative."""

from dataclasses import dataclass, field

import numpy as np

from ppml_hf.public.models.scores import expit, logit
from ppml_hf.public.records import Floats
from ppml_hf.public.regression.description import Description, occupied
from ppml_hf.public.regression.design import invented_cells
from ppml_hf.public.regression.equation import Family
from ppml_hf.public.regression.questions import FOLLOW_UP, RESIDUAL_CUTS, USUAL_HAZARDS, hazard_sizes
from ppml_hf.public.regression.survival import baseline
from ppml_hf.public.rounds import Total

LEANING = 0.2  # how far the rows with the largest residuals are taken to lie from the others, in a term's deviations
HIGH_RISK = 2  # a row keeps its full weight up to this many times the typical variance


@dataclass(frozen=True)
class Null:
    """The model with no terms. A number is modelled as (y − centre) / scale."""

    family: Family
    rate: float = 1.0  # the share of rows with an event
    centre: float = 0.0
    scale: float = 1.0
    largest: float = 1.0  # of the residuals, but for those few that the noise would hide
    dispersion: float = 1.0  # the variance of a residual, over what the model gives it
    times: Floats = field(default_factory=lambda: np.zeros(0))
    hazards: Floats = field(default_factory=lambda: np.zeros(0))  # summed over each interval

    @classmethod
    def of(cls, family: Family, description: Description) -> "Null":
        sizes, outcome = description.sizes.clip(max(description.size_noise, 0.5)), description.outcome
        rate = float(sizes[1] / sizes.sum())
        if outcome is None:
            return cls(family, rate, largest=max(rate, 1 - rate))
        if family == "proportional_hazards":
            times, hazards = baseline(description)
            return cls(family, rate, largest=float(np.clip(hazards.sum(), 1, FOLLOW_UP)), times=times, hazards=hazards)
        cells, tail = invented_cells(outcome, np.random.default_rng(0)), min(outcome.noise / sizes.sum(), 0.05)
        largest = abs(outcome.quantiles(np.array([tail, 1 - tail])) - cells.mean()).max() / cells.std()
        return cls(family, centre=float(cells.mean()), scale=float(cells.std()), largest=max(float(largest), 2))

    @property
    def intercept(self) -> float:
        return float(logit(self.rate)) if self.family == "logistic" else 0.0

    @property
    def information(self) -> float:
        """A row's mean variance v."""
        return self.rate * (1 - self.rate) if self.family == "logistic" else self.rate

    @property
    def skew(self) -> float:
        return {"logistic": 0.75 * (1 - 2 * self.rate), "linear": 0, "proportional_hazards": 1}[self.family]

    def sizes(self, first: bool) -> Floats:
        """The largest |r| and v of a typical row, and then of nearly any. In the `first` model all rows are alike."""
        if self.family == "linear":
            return np.array([[self.largest, 1]] * 2)
        if self.family == "logistic":
            typical = self.largest, min(self.information * (1 if first else HIGH_RISK), 0.25)
            return np.array([typical, typical if first else (1, 0.25)])
        hazard = min(float(self.hazards.sum()), FOLLOW_UP * self.largest)
        if first:
            return np.array([[self.largest, hazard]] * 2)
        return np.array([[1, min(HIGH_RISK * hazard, 1.3)], [max(20 * hazard, 1), min(20 * hazard, USUAL_HAZARDS[1])]])

    def expected(self, eta: Floats, residual: float) -> tuple[Floats, Floats, Floats]:
        """For rows with this η: their mean variance v, and the largest residual and variance that they can have."""
        if self.family == "linear":
            return np.ones_like(eta), np.full_like(eta, residual), np.ones_like(eta)
        if self.family == "logistic":
            risks = expit(eta)
            return risks * (1 - risks), np.maximum(risks, 1 - risks), risks * (1 - risks)
        most = np.minimum(self.hazards.sum() * np.exp(eta), FOLLOW_UP * max(residual, 1))
        return -np.expm1(-most) * self.rate / np.mean(-np.expm1(-most)), *hazard_sizes(most)

    def response(self, eta: Floats) -> tuple[Floats, Floats]:
        """How far the mean outcome rises as η rises from the intercept, in units of `information`, and its slope."""
        if self.family == "logistic":
            risks = expit(self.intercept + eta)
            return (risks - self.rate) / self.information, risks * (1 - risks) / self.information
        return (eta, np.ones_like(eta)) if self.family == "linear" else (np.expm1(eta), np.exp(eta))


def residual_sizes(total: Total, noise: float) -> dict[str, float]:
    """`largest` and `dispersion` from a histogram of the residuals, unless the noise hides it.

    A limit R puts `noise`·R on the score, and a share of what it clips off is a bias. R has the least sum of squares.
    """
    found = np.flatnonzero(occupied(total.values, total.noise, evidence=4))
    if not len(found):
        return {}
    tops, counts = np.r_[RESIDUAL_CUTS, 2 * RESIDUAL_CUTS[-1]][found], total.values[found].clip(1e-9)
    clipped = (tops / 1.1 - tops[:, None]).clip(0) @ counts
    largest = tops[np.hypot(noise * tops, LEANING * clipped).argmin()]
    dispersion = float(np.average(np.minimum(tops / 1.18, largest) ** 2, weights=counts))
    return {"largest": max(float(largest), 2.2 * dispersion**0.5), "dispersion": dispersion}
