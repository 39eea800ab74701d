"""Each class's distribution in each column, by empirical Bayes.

A class's shares are the pooled shape times exp(basis · θ). θ is a part that all classes share, plus the class's own
tilt, whose size τ differs by column: most columns say little, and a few say much. How common each τ is, is learned
from all columns together. So weak columns are shrunk to nothing while strong ones keep their signal.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri

from ppml_hf.analyses.histograms.shapes import Evidence, ranks, shape, softmax
from ppml_hf.data.tables.schema import Column
from ppml_hf.storage.records import Floats

TILTS, TILT_CHANCES = np.array([[0.03, 0.1, 0.2, 0.4, 0.8, 1.6], [0.2, 0.25, 0.25, 0.18, 0.09, 0.03]])
PRIOR_COLUMNS = 4  # TILT_CHANCES weigh as much as this many columns
SHARED_TILT = 0.5
WAVES, OWN_VALUES = 16, 64  # the size of a number's basis, and of a category's
STEPS, LONGEST_STEP = 8, 2.0  # of Gauss-Newton, in logits
# Owners' mixes of classes are alike, differ or have nothing in common: relative deviations, and their chances.
MIX_SPREADS, MIX_CHANCES = np.array([[0.05, 0.3, 1.5], [0.6, 0.3, 0.1]])
SURE = 3  # deviations of the noise
TOLERATED_NOISE = 1 / 20  # of the people who are surely there: an owner with no more noise than this counts in full
FAR_BELOW_ZERO = -30  # deviations. Beyond it, the normal tail's ratio loses its precision
FITTING_STEPS = 10  # of the EM that learns how common each τ is
LATE_RATE = 0.6  # the later steps are damped, so that they settle
MOST_TELLING, TELLING_SHARES = 0.9, 4  # the prior on the share of columns that tell has so many values, up to this
RESAMPLED = 3  # the people are a sample too, and the same one in each of a number's rounds
LEAST_VARIANCE = 0.01  # of a bin's total, for an empty bin without noise
# The size of each function of a basis, for a tilt of τ = 1. They make a τ about equally telling in any column.
VALUE_TILT, WAVE_TILT = 1.4, 0.84
END_TILT, MISSING_TILT = 0.5, 1
OUTER_RANK = 0.01  # a trend's normal score goes no further into a tail
LEAST_TREND_SPREAD = 0.8  # a column of nearly one value is not blown up to a deviation of 1


def reliability(sizes: Floats, noise: Floats) -> Floats:
    """Each owner's weight in the pooled mix of classes: 1, unless its noise would drown the others' sizes."""
    sure = (sizes.sum(1) - SURE * noise * np.sqrt(sizes.shape[1])).clip(0).sum()
    return np.minimum(max(2 * noise.min(), TOLERATED_NOISE * sure) / noise, 1) ** 2


def class_sizes(sizes: Floats, noise: Floats) -> Floats:
    """Owners by classes: positive, and drawn toward the pooled mix as far as the owners seem alike."""
    variance, weights = noise[:, None] ** 2, reliability(sizes, noise)
    mix = _positive(weights @ sizes, np.sqrt(weights**2 @ variance))
    expected = np.maximum(sizes.sum(1), noise)[:, None] * mix / mix.sum()
    spread = expected + (MIX_SPREADS[:, None, None] * expected) ** 2
    misfit = ((sizes - expected) ** 2 / (spread + variance) + np.log(spread + variance)).sum((1, 2)) / 2
    trust = spread / (spread + variance)
    estimates = _positive(expected + trust * (sizes - expected), np.sqrt(trust * variance))
    return np.tensordot(softmax(np.log(MIX_CHANCES) - misfit), estimates, 1)


def _positive(mean: Floats, deviation: Floats) -> Floats:
    """The mean of a normal distribution that is cut off at 0."""
    score = np.maximum(mean / deviation, FAR_BELOW_ZERO)
    return deviation * (score + np.exp(-(score**2) / 2 - log_ndtr(score)) / np.sqrt(2 * np.pi))


def class_shares(columns: Sequence[Column], evidence: Sequence[Evidence]) -> tuple[list[Floats], float]:
    """For each column, classes by levels; and the log Bayes factor for the classes differing at all."""
    fits = [_Fit(column, counts) for column, counts in zip(columns, evidence, strict=True)]
    chances = TILT_CHANCES
    for step in range(STEPS):
        proposals, likelihoods = zip(*(fit.proposals() for fit in fits), strict=True)
        for _ in range(FITTING_STEPS):
            posterior = softmax(np.array(likelihoods) + np.log(chances))
            chances = posterior.sum(0) + PRIOR_COLUMNS * TILT_CHANCES
        for fit, proposal, weights in zip(fits, proposals, posterior, strict=True):
            fit.move(np.tensordot(weights, proposal, 1), 1 if step < STEPS / 2 else LATE_RATE)
    return [fit.shares for fit in fits], _log_bayes_factor(np.array(likelihoods))


def _log_bayes_factor(likelihoods: Floats) -> float:
    """From columns by TILTS. It is the mean, over the share π of columns that tell, of Π (1 − π + π·BF of a column)."""
    by_column = logsumexp(likelihoods - likelihoods[:, :1], 1, TILT_CHANCES)
    telling = np.geomspace(MOST_TELLING / len(by_column), MOST_TELLING, TELLING_SHARES)[:, None]
    return float(logsumexp(np.logaddexp(np.log1p(-telling), np.log(telling) + by_column).sum(1), b=1 / len(telling)))


class _Fit:
    def __init__(self, column: Column, evidence: Evidence) -> None:
        pooled = shape(column, evidence)
        self.evidence, self.logits = evidence, np.log(pooled + 1e-30)
        self.basis = _category_basis(pooled) if column.type == "category" else _number_basis(pooled)
        self.theta = np.zeros((len(evidence.totals), self.basis.shape[1]))

    @property
    def shares(self) -> Floats:
        return softmax(self.logits + self.theta @ self.basis.T)

    def move(self, target: Floats, rate: float) -> None:
        step = target - self.theta
        self.theta += step * min(rate, LONGEST_STEP / max(np.abs(step @ self.basis.T).max(), 1e-9))

    def _linearised(self) -> tuple[Floats, Floats]:
        """Each class's log-likelihood near its θ, as g·θ − θ·H·θ/2."""
        weights, people, shares = self.evidence.weights, self.evidence.people, self.shares
        means = shares @ weights
        sampling = RESAMPLED * people * (shares @ weights**2 - means**2).clip(0)
        deviation = np.sqrt(self.evidence.noise**2 + sampling + LEAST_VARIANCE)
        slopes = weights.T @ (shares[:, :, None] * (self.basis - (shares @ self.basis)[:, None]))
        slopes *= (people / deviation)[:, :, None]
        targets = (self.evidence.totals - people * means) / deviation + (slopes @ self.theta[:, :, None])[..., 0]
        return (targets[:, None] @ slopes)[:, 0], slopes.mT @ slopes

    def proposals(self) -> tuple[Floats, Floats]:
        """For each τ of TILTS, the posterior mean of θ and the log-likelihood of τ, with the shared part summed out."""
        gradient, curvature = self._linearised()
        steepness, axes = np.linalg.eigh(curvature)
        steepness, gradient = steepness.clip(0), (gradient[:, None] @ axes)[:, 0]
        variance = TILTS[:, None, None] ** 2
        kept = 1 / (1 + variance * steepness)
        precision = ((axes * (steepness * kept)[:, :, None]) @ axes.mT).sum(1) + np.eye(len(axes[0])) / SHARED_TILT**2
        pull = (axes @ (gradient * kept)[..., None]).sum(1)
        shared = np.linalg.solve(precision, pull)
        by_class = axes @ (variance * kept * (gradient - steepness * (axes.mT @ shared[:, None])[..., 0]))[..., None]
        likelihood = (variance * kept * gradient**2 + np.log(kept)).sum((1, 2)) + (pull * shared).sum((1, 2))
        return (shared[:, None] + by_class)[..., 0], (likelihood - np.linalg.slogdet(precision)[1]) / 2


def _category_basis(pooled: Floats) -> Floats:
    """The commonest values tilt on their own, and the rest together."""
    places = np.argsort(np.argsort(-pooled)).clip(max=OWN_VALUES)
    return VALUE_TILT * np.eye(places.max() + 1)[places]


def _number_basis(pooled: Floats) -> Floats:
    """A trend in the rank, ever fainter waves, each bound, and being missing."""
    present = pooled[:-1]
    orders = np.arange(1, min(len(present), WAVES + 1))
    waves = np.cos(np.pi * ranks(np.sqrt(present))[:, None] * orders) * WAVE_TILT / orders.clip(2)
    marks = np.eye(len(pooled))[:, [0, -2, -1]] * [END_TILT, END_TILT, MISSING_TILT]
    return np.c_[np.pad(np.c_[trend(present), waves], ((0, 1), (0, 0))), marks]


def trend(shares: Floats) -> Floats:
    """A standardised score for each level, halfway between its rank and its normal score."""
    rank, weights = ranks(shares), shares / shares.sum()
    score = ndtri(rank.clip(OUTER_RANK, 1 - OUTER_RANK)) + (rank - 1 / 2) * np.sqrt(12)
    score -= weights @ score
    return score / max(np.sqrt(weights @ score**2), LEAST_TREND_SPREAD)
