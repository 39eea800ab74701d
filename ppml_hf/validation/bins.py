"""Laying a validation's bins where the predictions are, however narrowly they spread and wherever they lie.

The guesses here only choose bins: poor bins widen the intervals, and do not shift them.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ppml_hf.models.scores import expit, logit
from ppml_hf.storage.records import Floats
from ppml_hf.validation.questions import CELLS, DIAL, END, HANDS, KNOTS, Scale, Validate

SWEEPS = 2  # through the dials, as a finer one moves people between the places of a coarser one
CLEAR_MISFIT = 28  # the χ² of a dial that noise alone passes one time in fifty
DOUBT = 0.01  # the share of a distribution that stays as it was, for the people whom the noise hid
TYPICAL_SLOPE = 0.7  # of the outcome's logit on that of the rank, in a model with an AUC of about 0.8
FEWEST_BINS, MOST_FINAL_BINS, MOST_GROUP_BINS = 4, 32, 12
FEWEST_PERIODS, MOST_PERIODS = 3, 16
TAIL = 4  # an outer bin reaches so many times as far as its median, which holds 94% of an exponential tail
ERROR_GROWTH = 1.6  # from one size of errors to the next
HIGH_ERRORS = 0.75  # the quantile of the errors that their sizes are laid by. Noise would move a higher one more
SIZES_BELOW, SIZES_ABOVE = 3, (3, 8)  # that quantile


@dataclass(frozen=True)
class Distribution:
    """Over the cells of one axis, and even within each."""

    origin: float
    masses: Floats  # above 0, and they sum to 1

    @classmethod
    def guessed(cls, origin: float) -> "Distribution":
        return cls(origin, np.full(CELLS, 1 / CELLS))

    def weighted(self, weights: Floats) -> "Distribution":
        masses = self.masses * weights
        return Distribution(self.origin, masses / masses.sum())

    def mixed(self, other: "Distribution") -> "Distribution":
        return Distribution(self.origin, (self.masses + other.masses) / 2)

    @cached_property
    def _below(self) -> Floats:
        return np.r_[0, self.masses.cumsum()]

    @property
    def middles(self) -> Floats:
        return self.origin + (KNOTS[1:] + KNOTS[:-1]) / 2

    @property
    def ranks(self) -> Floats:
        """The share below the middle of each cell."""
        return self._below[1:] - self.masses / 2

    def quantiles(self, shares: ArrayLike) -> Floats:
        return (self.origin + np.interp(shares, self._below, KNOTS)).clip(-END, END)  # type: ignore[arg-type]

    def cuts(self, bins: int) -> Floats:
        return self.quantiles(np.arange(1, bins) / bins)

    def refined(self, dials: Floats, noise: Floats, size: float) -> "Distribution":
        """Iterative proportional fitting to the noisy dials, each shrunk toward what is expected (James and Stein)."""
        found = self
        for _ in range(SWEEPS):
            for hand, counts, deviation in zip(HANDS, dials, noise, strict=True):
                expected = size * np.bincount(hand, found.masses)
                gaps = counts - counts.mean() + size / DIAL - expected
                if (misfit := gaps @ gaps / deviation**2) > CLEAR_MISFIT:
                    wanted = _summing_to(size, expected + (1 - (DIAL - 1) / misfit) * gaps)
                    found = found.weighted((wanted / expected + DOUBT)[hand])
        return found

    def edges(self, bins: int, threshold: float | None = None) -> Floats:
        """The cut that lies nearest to a `threshold` gives way to it."""
        cuts, (low, high) = self.cuts(bins), self.quantiles([1 / (2 * bins), 1 - 1 / (2 * bins)])
        middle = cuts[-1] - cuts[0]
        lowest = cuts[0] - max(TAIL * (cuts[0] - low), middle)
        highest = cuts[-1] + max(TAIL * (high - cuts[-1]), middle)
        if threshold is not None:
            rank = np.interp(threshold, self.origin + KNOTS, self._below)
            cuts[np.clip(round(rank * bins) - 1, 0, bins - 2)] = threshold
            lowest, highest = min(lowest, threshold - middle), max(highest, threshold + middle)
        return np.r_[lowest, np.sort(cuts), highest].clip(-END, END)


def _summing_to(size: float, counts: Floats) -> Floats:
    """The nearest counts that are not negative and have this sum. Most that were noise alone become 0."""
    excess = (np.sort(counts)[::-1].cumsum() - size) / np.arange(1, len(counts) + 1)
    return (counts - excess.max()).clip(0)


@dataclass(frozen=True)
class Axis:
    everyone: Distribution
    without: Distribution  # the outcome
    with_it: Distribution

    @classmethod
    def guessed(cls, everyone: Distribution, sizes: Floats) -> "Axis":
        """As if the model were an ordinary one."""
        logits = math.log(sizes[1] / sizes[0]) + TYPICAL_SLOPE * logit(everyone.ranks.clip(1e-9, 1 - 1e-9))
        return cls(everyone, everyone.weighted(expit(-logits)), everyone.weighted(expit(logits)))

    @classmethod
    def located(cls, origin: float, dials: Floats, noise: Floats, sizes: Floats) -> "Axis":
        """`dials` is two by levels by places: of those without the outcome, and of those with it."""
        guess = cls.guessed(
            Distribution.guessed(origin).refined(dials.sum(0), noise * math.sqrt(2), sizes.sum()), sizes
        )
        without, with_it = guess.without.refined(dials[0], noise, sizes[0]), guess.with_it
        return cls(guess.everyone, without, with_it.refined(dials[1], noise, sizes[1]))

    @property
    def balanced(self) -> Distribution:
        """As if those with the outcome were as many as those without."""
        return self.without.mixed(self.with_it)


@dataclass(frozen=True)
class Located:
    """Where one model's predictions lie."""

    fit: object
    scale: Scale
    axes: list[Axis]
    sizes: Floats  # axes by two: about how many are without the outcome and with it. Never 0

    @classmethod
    def guessed(cls, fit: object, scale: Scale, people: float) -> "Located":
        """Where the noise would hide the answer to `Locate`."""
        chances = expit(scale.origins)
        sizes = max(people, 1) * np.c_[1 - chances, chances]
        axes = [
            Axis.guessed(Distribution.guessed(origin), size) for origin, size in zip(scale.origins, sizes, strict=True)
        ]
        return cls(fit, scale, axes, sizes)

    @classmethod
    def of(
        cls, fit: object, scale: Scale, counts: Mapping[str, Floats], noise: Mapping[str, float], sizes: Floats
    ) -> "Located":
        """From the parts of the answer to `Locate`."""
        dials = np.concatenate([counts["coarse"][:, :, None], counts["fine"]], 2)
        deviations = np.array([noise["coarse"], *[noise["fine"]] * counts["fine"].shape[2]])
        located = zip(scale.origins, dials, sizes, strict=True)
        if scale.kind == "number":  # all are on the first side
            found = (
                Distribution.guessed(origin).refined(counted[0], deviations, size[0])
                for origin, counted, size in located
            )
            return cls(fit, scale, [Axis(everyone, everyone, everyone) for everyone in found], sizes)
        return cls(
            fit, scale, [Axis.located(origin, counted, deviations, size) for origin, counted, size in located], sizes
        )

    def question(self, share: float, noise: float, by: int | None = None, groups: int = 1) -> Validate:
        """What bins hide of an AUC falls as 1/bins², and its noise grows as √bins / signal: so bins ∝ signal^0.4."""
        scale, targets = self.scale, len(self.scale.targets)
        people = self.sizes[0].sum() if scale.kind == "number" else self.sizes[:targets].min(1).mean()  # the rarer side
        signal = people * math.sqrt(share / targets) / (noise * groups)
        bins = int(np.clip(round(signal**0.4), FEWEST_BINS, MOST_FINAL_BINS if by is None else MOST_GROUP_BINS))
        if scale.kind == "number":
            edges = self.axes[0].everyone.edges(bins)[None]
            marks = scale.spread * _error_sizes(self.axes[1].everyone, signal)
        else:
            edges = np.array([axis.balanced.edges(bins, scale.threshold) for axis in self.axes[:targets]])
            periods = int(np.clip(bins // 2, FEWEST_PERIODS, MOST_PERIODS))
            marks = np.zeros(0) if scale.is_named else self.axes[1].with_it.cuts(periods)
        return Validate(self.fit, scale, edges, marks, by, groups, share=share)


def _error_sizes(log_errors: Distribution, signal: float) -> Floats:
    """The noise on a size's count weighs with its square, so the largest grows only as signal^¼."""
    high = math.exp(log_errors.quantiles([HIGH_ERRORS])[0])
    above = int(np.clip(math.log(max(signal, 1), ERROR_GROWTH) / 4, *SIZES_ABOVE))
    return np.r_[0, high * ERROR_GROWTH ** np.arange(-SIZES_BELOW, above + 1)]
