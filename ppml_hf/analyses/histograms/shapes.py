"""A column's distribution over its levels, from noisy histograms. The planner bins by it; the provider refines it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ppml_hf.analyses.histograms.levels import Levels, edges, level_count, named_levels
from ppml_hf.analyses.histograms.questions import Histogram
from ppml_hf.data.tables.schema import Column
from ppml_hf.data.tables.values import MISSING_VALUE
from ppml_hf.storage.records import Floats

# Priors, each as values and their chances: the share of people at the low bound, and the share with no value.
AT_LOW, AT_LOW_CHANCES = np.array([[0, 0.3, 0.6, 0.85, 0.97], [0.84, 0.04, 0.04, 0.04, 0.04]])
MISSING, MISSING_CHANCES = np.array([[0.003, 0.1, 0.35, 0.7, 0.97], [0.8, 0.13, 0.04, 0.02, 0.01]])
SKEWED = 0.4  # the chance that a number is bell-shaped on a logarithmic scale
MISFIT = 0.02  # of the people: how far the nearest curve may be off in a bin, whatever the noise
RAKINGS, UNEXPLAINED = 6, 3  # steps toward the counts that lie over this many deviations from the nearest curve
LEFT_TO_PRIOR = 0.01  # of a shape, so that no level is ruled out
SAMPLING = 0.3  # about the variance that a person adds to a bin's total
UNNAMED_SHARE = 0.05  # expected of a category's (other)
MISSING_SHARE = 0.02  # expected of missing cells, in a category that does not list them
LEAST_VARIANCE = 1e-3  # of a total, so that one without noise divides nothing by 0
RAKING_RIDGE, LONGEST_RAKING = 1 / 10, 2  # they keep a step short. The second is in logits
NEARLY_NORMAL = 0.85  # (1 + tanh(0.85·x)) / 2 lies within 0.01 of the normal distribution function
Bell = tuple[float, float]  # a typical value, and the deviation around it
# Of a curve's centre and, in logarithms, of its width. Bounds run from 0 to 1, and skewed values lie near a tenth.
USUAL_PLAIN, USUAL_SKEWED = ((0.45, 0.22), (0.18, 0.9)), ((-2.3, 1.3), (0.9, 0.6))
# The centres and the widths that are tried. The skewed centres are logarithms, from 1/500 of the range to a half.
PLAIN_GRID = np.linspace(0.025, 0.975, 20), [0.015, 0.04, 0.08, 0.14, 0.22, 0.35]
SKEWED_GRID = np.linspace(-6.2, -0.7, 14), [0.3, 0.6, 1, 1.6]


@dataclass(frozen=True)
class Evidence:
    """All histograms of one column side by side: totals ≈ people × (shares of the levels @ weights)."""

    weights: Floats  # levels by bins
    totals: Floats  # classes by bins
    people: Floats  # classes by bins: the size of the class where the bin was counted
    noise: Floats  # by bin

    @classmethod
    def of(cls, column: Column, classes: int, counted: Sequence[tuple[Histogram, Floats]]) -> "Evidence":
        """From histograms on the levels of `column`, each with its owner's class sizes."""
        return cls(
            np.hstack([np.zeros((level_count(column), 0)), *(histogram.weights for histogram, _ in counted)]),
            np.hstack([np.zeros((classes, 0)), *(histogram.totals for histogram, _ in counted)]),
            np.hstack(
                [np.zeros((classes, 0)), *(sizes[:, None] + 0 * histogram.totals for histogram, sizes in counted)]
            ),
            np.hstack([[], *(np.full(histogram.totals.shape[1], histogram.noise) for histogram, _ in counted)]),
        )

    def with_counts(self, weights: Floats, counts: Floats, people: Floats, noise: float) -> "Evidence":
        """With bins that were counted for all classes together. Only `shape` can use the result."""
        classes, spread = len(people), np.ones((len(people), len(counts)))
        return Evidence(
            np.c_[self.weights, weights],
            np.c_[self.totals, spread * counts / classes],
            np.c_[self.people, spread * people[:, None]],
            np.r_[self.noise, np.full(len(counts), noise / classes**0.5)],
        )


def shape(column: Column, evidence: Evidence) -> Floats:
    """The expected share of each level, all classes together."""
    if column.type == "category":
        noise = np.sqrt(len(evidence.totals) * evidence.noise**2 + LEAST_VARIANCE)
        return _category_shape(
            column, evidence.weights * evidence.people.sum(0) / noise, evidence.totals.sum(0) / noise
        )
    curves, chances = _curves(column)
    posterior = softmax(log_joint(column, evidence), None)
    missing, present = posterior.sum((0, 1)) @ MISSING, posterior @ (1 - MISSING)
    shares = present @ (1 - AT_LOW) @ curves
    shares[0] += present.sum(0) @ AT_LOW
    shares = (1 - LEFT_TO_PRIOR) * shares + LEFT_TO_PRIOR * (1 - missing) * (chances @ curves)
    return _raked(np.r_[shares, missing], evidence)


def _raked(shares: Floats, evidence: Evidence) -> Floats:
    """Moved as little as may be (in Fisher's metric) toward the counts that no curve explains, such as a spike's."""
    people, weights = evidence.people.sum(0), evidence.weights
    deviation = np.sqrt(len(evidence.totals) * evidence.noise**2 + people + (MISFIT * people) ** 2)
    for _ in range(RAKINGS):
        residuals = (evidence.totals.sum(0) - people * (shares @ weights)) / deviation
        if not (excess := residuals - residuals.clip(-UNEXPLAINED, UNEXPLAINED)).any():
            break
        slopes = shares[:, None] * (weights - shares @ weights) * people / deviation
        step = np.linalg.solve(slopes @ slopes.T + RAKING_RIDGE * np.diag(shares + 1e-12), slopes @ excess)
        shares = softmax(np.log(shares + 1e-30) + step.clip(-LONGEST_RAKING, LONGEST_RAKING))
    return shares


def log_joint(column: Column, evidence: Evidence) -> Floats:
    """Of a number: log prior + log likelihood for each curve, share at the low bound, and share that is missing."""
    (curves, chances), weights, people = _curves(column), evidence.weights, evidence.people.sum(0)
    means = (curves @ weights[:-1])[:, None, None] * (1 - AT_LOW)[:, None, None] + AT_LOW[:, None, None] * weights[0]
    means = means * (1 - MISSING)[:, None] + MISSING[:, None] * weights[-1]
    variance = len(evidence.totals) * evidence.noise**2 + SAMPLING * people + (MISFIT * people) ** 2
    misfit = ((evidence.totals.sum(0) - people * means) ** 2 / variance).sum(-1) / 2
    return np.log(chances[:, None, None] * AT_LOW_CHANCES[:, None] * MISSING_CHANCES) - misfit


def _category_shape(column: Column, weights: Floats, totals: Floats) -> Floats:
    """The posterior mean under a normal prior with the moments of a Dirichlet one, for totals of unit noise."""
    named = named_levels(column)
    prior = np.where(named, 1 / max(named.sum(), 1), UNNAMED_SHARE)
    prior[-1] = 1e-9 if MISSING_VALUE in column.values else MISSING_SHARE
    prior /= prior.sum()
    spread = (np.diag(prior) - np.outer(prior, prior)) / 2
    spread = np.linalg.solve(np.eye(len(prior)) + spread @ weights @ weights.T, spread)
    shares = prior + spread @ weights @ (totals - prior @ weights)
    shares = np.maximum(shares, np.minimum(np.sqrt(np.diag(spread).clip(1e-12)), prior) / 2)
    return shares / shares.sum()


@lru_cache(1024)
def _curves(column: Column) -> tuple[Floats, Floats]:
    """Bell curves on the plain and the logarithmic scale, clamped to the bounds, and the prior chance of each."""

    def family(
        scale: Floats, centres: Floats, widths: list[float], usual_centre: Bell, usual_width: Bell
    ) -> tuple[Floats, Floats]:
        centre, width = (axis.reshape(-1, 1) for axis in np.meshgrid(centres, widths))
        off_centre = (centre - usual_centre[0]) / usual_centre[1]
        off_width = np.log(width / usual_width[0]) / usual_width[1]
        chances = softmax(-(off_centre**2 + off_width**2) / 2, 0)
        below = (1 + np.tanh(NEARLY_NORMAL * (scale - centre) / width)) / 2
        return np.diff(below, prepend=0, append=1), chances.ravel()

    ends = edges(column).clip(1e-9)
    plain = family(ends, *PLAIN_GRID, *USUAL_PLAIN)
    skewed = family(np.log(ends), *SKEWED_GRID, *USUAL_SKEWED)
    return np.vstack([plain[0], skewed[0]]), np.r_[(1 - SKEWED) * plain[1], SKEWED * skewed[1]]


def softmax(logits: Floats, axis: int | None = -1) -> Floats:
    """scipy's would double the time that `summarize` takes to start."""
    powers = np.exp(logits - logits.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def ranks(shares: Floats) -> Floats:
    """The share of people below the middle of each level."""
    return (np.cumsum(shares) - shares / 2) / shares.sum()


def class_order(shares: Floats, prevalence: Floats) -> Levels:
    """A category's levels along the direction in which the classes differ most, as in correspondence analysis."""
    pooled = prevalence @ shares
    excess = np.sqrt(prevalence)[:, None] * (shares / pooled - 1)
    direction = np.linalg.svd(excess * np.sqrt(pooled), full_matrices=False)[0][:, 0]
    return np.argsort(direction @ excess)
