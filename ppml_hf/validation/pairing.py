"""The difference between two models that scored the same people.

Their noise is independent, but their sampling errors go together, as far as the same people move both scores. To first
order a score is a sum of its people's influences z (for an AUC, DeLong's placements), so those errors correlate by

    r = (Σz₁² + Σz₂² − Σ(z₁ − z₂)²) / (2·√(Σz₁²·Σz₂²))

where each z is taken less its mean. The first two sums and the means follow from the histograms, and `Compare` asks for
the third. The influences come from noisy distributions, whose errors make the models seem less alike.
"""

import math

import numpy as np

from ppml_hf.analyses.rounds import Total
from ppml_hf.storage.records import Floats
from ppml_hf.validation.bins import Located
from ppml_hf.validation.questions import Compare, Influence
from ppml_hf.validation.results import Estimate
from ppml_hf.validation.scores import Histograms

KNOT_RANKS = np.r_[0.002, 0.01, np.linspace(0.04, 0.96, 17), 0.99, 0.998]
LARGE_ERRORS = 0.95  # the quantile of the errors that counts as an influence of 1
USUAL_SQUARE = 0.06  # of one influence: the variance of the placements of a model with an AUC of 0.8
WANTED_DOUBT, MOST_GAIN = 0.06, 2.0  # in r. Influences are scaled up toward that, at the price of clipping more
CORRELATIONS = np.cos(np.linspace(0, np.pi, 400))  # finest near 1, where a difference's interval depends on it most


def comparing(first: Located, second: Located, share: float, noise: float) -> Compare:
    is_number, models = first.scale.kind == "number", (first, second)
    people = first.sizes[0].sum() if is_number else first.sizes[first.scale.ranking_axes].min()
    doubt = noise / math.sqrt(share) / (2 * USUAL_SQUARE * people)
    gain = float(np.clip(math.sqrt(doubt / WANTED_DOUBT), 1, MOST_GAIN))
    if is_number:
        large = max(
            model.scale.spread * math.exp(model.axes[1].everyone.quantiles([LARGE_ERRORS])[0]) for model in models
        )
        return Compare(_of_errors(first, large / gain), _of_errors(second, large / gain), share=share)
    return Compare(_of_placements(first, gain), _of_placements(second, gain), share=share)


def _of_placements(model: Located, gain: float) -> Influence:
    """The share of the other side that an example is ranked rightly against, less its mean, over its side's size."""
    sizes, knots, values = model.sizes[model.scale.ranking_axes], [], []
    for axis, weights in zip(model.axes, gain * sizes.min() / sizes, strict=False):
        knots.append(axis.balanced.quantiles(KNOT_RANKS))
        placements = 1 - axis.with_it.ranks, axis.without.ranks
        area = axis.with_it.masses @ axis.without.ranks
        values.append(
            [np.interp(knots[-1], axis.without.middles, side - area) for side in placements] * weights[:, None]
        )
    return Influence(model.fit, model.scale, np.array(knots), np.array(values))


def _of_errors(model: Located, unit: float) -> Influence:
    errors = model.axes[1].everyone
    knots, typical = errors.quantiles(KNOT_RANKS), errors.quantiles([1 / 2])
    values = model.scale.spread * (np.exp(knots) - np.exp(typical)) / unit
    return Influence(model.fit, model.scale, knots[None], np.array([[values, values]]))


def _moments(influence: Influence, seen: Histograms) -> tuple[Floats, Floats, Floats]:
    """By the histograms, for each side of each ranking axis: its people, and their influences' mean and variance."""
    estimate, scale = seen.estimate, influence.scale
    if scale.kind == "number":
        people = seen.counts["errors"][None]
        values = influence.at(0, scale.errors_on_axis(seen.question.marks), False)[None]
    else:  # of survival, the cells are shares
        cells = estimate.no_and_yes[0] * (seen.counts["people"].item() if scale.kind == "survival" else 1)
        people = cells.mT.reshape(2 * len(cells), -1).repeat(2, 1) / 2
        sides = list(enumerate(estimate.sides[0]))
        values = np.array([influence.at(line, pair.ravel(), truth) for line, pair in sides for truth in (False, True)])
    people = people.clip(0) + np.finfo(float).eps
    means = np.average(values, 1, people)
    return people.sum(1), means, np.average((values - means[:, None]) ** 2, 1, people)


def correlation(question: Compare, total: Total, first: Histograms, second: Histograms) -> float:
    """The mean of r, given the noisy answer, where any r is as likely beforehand."""
    people, first_means, first_variances = _moments(question.first, first)
    _, second_means, second_variances = _moments(question.second, second)
    together = 1 + (len(first.question.edges) - 1) * first.between_targets
    one, other = together * people @ first_variances, together * people @ second_variances
    squares = one + other - 2 * CORRELATIONS * math.sqrt(one * other) + people @ (first_means - second_means) ** 2
    # Among the n people who matter, clipping leaves about v / (1 + v) of a mean square v, if tails are exponential.
    variances = first_variances + second_variances + np.finfo(float).eps
    count = (people @ variances) ** 2 / (people @ variances**2)
    misfits = ((squares / (1 + squares / count) - total.values.item()) / total.noise) ** 2
    chances = np.exp((misfits.min() - misfits) / 2) * abs(np.gradient(CORRELATIONS))
    return float(chances @ CORRELATIONS / chances.sum())


def sampled_share(found: Estimate, resampled: Floats) -> float:
    """The deviation of a score's sampling error, as a share of that of its whole error."""
    if found.low is None or found.high is None or found.low == found.high or np.isnan(resampled).any():
        return 0.0
    low, high = np.quantile(resampled, [0.025, 0.975])
    return min(float(high - low) / (found.high - found.low), 1.0)


def difference(first: Estimate, second: Estimate, correlation: float) -> Estimate:
    """The second less the first. Its interval is recovered from theirs, which may be skewed (Zou and Donner, 2008)."""
    figures = np.array([[score.low, score.estimate, score.high] for score in (first, second)], float)
    if np.isnan(figures).any():
        return Estimate(None, None, None)
    (first_below, first_above), (second_below, second_above) = np.diff(figures)

    def margin(one: float, other: float) -> float:
        return math.sqrt(max(one**2 + other**2 - 2 * correlation * one * other, 0))

    apart = float(figures[1, 1] - figures[0, 1])
    return Estimate(apart, apart - margin(second_below, first_above), apart + margin(second_above, first_below))
