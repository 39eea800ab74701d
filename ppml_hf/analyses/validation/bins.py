"""Laying a validation's bins where the predictions are, however narrowly they spread and wherever they lie.

Each round cuts an axis at the quantiles found so far, so a crowded bin is cut finer in the next. The guesses here only
choose bins: poor bins widen the intervals, and do not shift them.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ppml_hf.analyses.rounds import Planner
from ppml_hf.analyses.validation.questions import END, MOST_BINS, Locate, Scale, Validate, logit_on_axis
from ppml_hf.models.scores import expit
from ppml_hf.storage.records import Floats

# The first guess mixes logistic distributions: of an ordinary model, an overconfident one, and two that are timid.
WIDTHS, WIDTH_CHANCES = np.array([1, 5, 0.1, 0.005]), np.array([0.57, 0.25, 0.1, 0.08])
RAREST = 1e-3  # a typical probability is taken as at least this far from 0 and 1
TYPICAL_LOG_ERROR = -0.7  # about half the outcome's deviation
LOCATING_ROUNDS = 2
LEAST_SIGNAL = 25  # people / noise, below which a locating round would show nothing
WANTED_SIGNAL, LOCATING_SHARES = 40, (0.03, 0.1)  # people / noise within a round, and its least and most share
PEOPLE_PER_BIN = 3  # in deviations of the noise
DOUBT = 0.02  # the share of a distribution that stays as it was, for the people whom the noise hid
MOST_TILT = 6  # the most that a prediction counts for, where bins are drawn toward a rare outcome
FEWEST_BINS, MOST_FINAL_BINS = 4, 32
FEWEST_PERIODS, MOST_PERIODS = 3, 16
TAIL = 4  # an outer bin reaches so many times as far as its median, which holds 94% of an exponential tail
ERROR_GROWTH = 1.6  # from one size of errors to the next
HIGH_ERRORS = 0.85  # the quantile of the errors that their sizes are laid by
SIZES_BELOW, SIZES_ABOVE = 3, (3, 8)  # that quantile


@dataclass(frozen=True)
class Distribution:
    """On one axis, even between its knots."""

    knots: Floats
    below: Floats  # the share at or below each knot, rising strictly

    @classmethod
    def guessed(cls, centre: float) -> "Distribution":
        reach = np.geomspace(WIDTHS.min() / 10, 2 * END, 100)
        knots = np.unique((centre + np.r_[-reach, reach]).clip(-END, END))
        return cls.of(knots, np.diff(expit((knots[:, None] - centre) / WIDTHS) @ WIDTH_CHANCES))

    @classmethod
    def of(cls, knots: Floats, masses: Floats) -> "Distribution":
        return cls(knots, np.r_[0, masses.cumsum()] / masses.sum())

    def quantiles(self, shares: ArrayLike) -> Floats:
        return np.interp(shares, self.below, self.knots)  # type: ignore[arg-type]

    def cuts(self, bins: int) -> Floats:
        return self.quantiles(np.arange(1, bins) / bins)

    def refined(self, counts: Floats, noise: float) -> "Distribution":
        """With noisy counts between its own `cuts`. Within a bin it keeps its shape."""
        seen = (counts - noise).clip(0)
        shares = seen + (DOUBT * seen.sum() + noise) / len(counts)
        knots = np.union1d(self.knots, cuts := self.cuts(len(counts)))
        masses = np.diff(np.interp(knots, self.knots, self.below))
        return self.of(knots, masses * shares[np.searchsorted(cuts, knots[1:])])

    def balanced(self) -> "Distribution":
        """As if those with the outcome were as many as those without, were the logits on this axis true."""
        masses, chances = np.diff(self.below), expit((self.knots[1:] + self.knots[:-1]) / 2)
        tilts = [np.minimum(side / max(masses @ side, RAREST), MOST_TILT) for side in (chances, 1 - chances)]
        return self.of(self.knots, masses * sum(tilts))

    def edges(self, bins: int) -> Floats:
        cuts, (low, high) = self.cuts(bins), self.quantiles([1 / (2 * bins), 1 - 1 / (2 * bins)])
        middle = cuts[-1] - cuts[0]
        lowest, highest = (
            cuts[0] - max(TAIL * (cuts[0] - low), middle),
            cuts[-1] + max(TAIL * (high - cuts[-1]), middle),
        )
        return np.r_[lowest, cuts, highest].clip(-END, END)


def plan_bins(fit: object, scale: Scale, people: float, noise: float) -> Planner[Validate]:
    """Up to two rounds, which give the question that takes the rest of the budget."""
    weight = max(people, 0) / math.sqrt(scale.most_rows)  # between that of people with one row, and with many
    found, signal, left = _guesses(scale), weight / (noise * math.sqrt(scale.axes)), 1.0
    if signal >= LEAST_SIGNAL:
        share = float(np.clip((WANTED_SIGNAL / signal) ** 2, *LOCATING_SHARES))
        bins = int(np.clip(signal * math.sqrt(share) / PEOPLE_PER_BIN, FEWEST_BINS, MOST_BINS))
        for _ in range(LOCATING_ROUNDS):
            question = Locate(fit, scale, np.array([axis.cuts(bins) for axis in found]), share=share)
            (total,) = yield [question]
            length = question.parts["counts"].length
            counts = total.values.reshape(scale.axes, bins) / length
            found = [axis.refined(line, total.noise / length) for axis, line in zip(found, counts, strict=True)]
            left -= share
    return _final_question(fit, scale, found, signal, left)


def _typical_chances(scale: Scale) -> Floats:
    return np.array(scale.centres)[scale.targets].clip(RAREST, 1 - RAREST)


def _guesses(scale: Scale) -> list[Distribution]:
    if scale.kind == "number":
        return [Distribution.guessed(0), Distribution.guessed(TYPICAL_LOG_ERROR)]
    guesses = [Distribution.guessed(centre) for centre in logit_on_axis(_typical_chances(scale))]
    return guesses if scale.is_named else [*guesses, Distribution.guessed(0)]  # events at any time alike


def _final_question(fit: object, scale: Scale, found: list[Distribution], signal: float, share: float) -> Validate:
    """What bins hide of an AUC falls as 1/bins², and its noise grows as √bins / signal. So bins grow as signal^0.4."""
    if scale.kind != "number":
        chances = _typical_chances(scale)
        signal *= np.minimum(chances, 1 - chances).mean()  # the rarer side holds the noise
    bins = int(np.clip(round(signal**0.4), FEWEST_BINS, MOST_FINAL_BINS))
    if scale.kind == "number":
        return Validate(
            fit, scale, found[0].edges(bins)[None], scale.spread * _error_sizes(found[1], signal), share=share
        )
    edges = np.array([axis.balanced().edges(bins) for axis in found[: len(scale.targets)]])
    periods = int(np.clip(bins // 2, FEWEST_PERIODS, MOST_PERIODS))
    return Validate(fit, scale, edges, np.zeros(0) if scale.is_named else found[1].cuts(periods), share=share)


def _error_sizes(log_errors: Distribution, signal: float) -> Floats:
    """The noise on a size's count weighs with its square, so the largest grows only as signal^¼."""
    high = math.exp(log_errors.quantiles([HIGH_ERRORS])[0])
    above = int(np.clip(math.log(max(signal, 1), ERROR_GROWTH) / 4, *SIZES_ABOVE))
    return np.r_[0, high * ERROR_GROWTH ** np.arange(-SIZES_BELOW, above + 1)]
