"""One head from any number of picture summaries. All of it is post-processing, and costs no privacy."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ppml_hf.public.models.heads import Floats, Head, leading, nearest_mean
from ppml_hf.public.picture_summaries.totals import SHARPNESS, Totals, class_sizes, laplacian

Placed = Sequence[tuple[Totals, NDArray[np.intp]]]  # each summary, and the place of its classes among all
MEANS_WEIGHT = 0.03  # of the nearest mean beside the owners' heads; it decides the pairs that no owner holds
SHARPENING = 0.4  # the average of m heads has less noise, and deserves logits about m to this power as large


def pooled_head(owners: Placed, classes: int, directions: Floats | None = None) -> Head:
    """Each pair of classes is told apart by the heads of the owners who hold both, and else by the class means.

    Only differences between rows of a head matter. So this solves for the rows whose differences are closest to
    those of each head, with weights that grow with the smaller class of the pair and fall with the noise.
    """
    means, evidence = _mean_rule(owners, classes, directions)
    pull = MEANS_WEIGHT * laplacian(np.minimum.outer(evidence, evidence))
    target, sharpness = pull @ np.column_stack([means.weights, means.biases]), _sharpness(owners)
    fitted, everyone = np.zeros((classes, classes)), np.zeros(classes)
    for totals, places in owners:
        held = totals.sizes**3 / (totals.sizes**2 + (2 * totals.count_noise) ** 2)  # near 0 for a class that it lacks
        everyone[places] += held / totals.count_noise
        if descent := totals.descent:
            fitted[np.ix_(places, places)] += np.minimum.outer(held, held) / totals.count_noise
            own = laplacian(np.minimum.outer(held, held)) / descent.noise
            pull[np.ix_(places, places)] += own
            target[places] += sharpness * own @ np.column_stack([descent.head.weights, descent.head.biases])
    rows = np.linalg.solve(pull + np.trace(pull) / classes**2, target)  # the constant makes the rows sum to 0
    # A head says anything about classes that it has not seen, so the heads count as far as they cover the pairs.
    covered = np.minimum(2 * fitted / np.minimum.outer(everyone, everyone), 1)[np.triu_indices(classes, 1)].mean()
    rows = covered * rows + (1 - covered) * np.column_stack([means.weights, means.biases])
    return Head(rows[:, :-1], rows[:, -1])


def pooled_counts(owners: Placed, classes: int) -> tuple[Floats, Floats]:
    """The noisy number of people in each class, and the deviation of its noise."""
    counts, variances = np.zeros(classes), np.zeros(classes)
    for totals, places in owners:
        counts[places] += totals.counts
        variances[places] += totals.count_noise**2
    return counts, np.sqrt(variances)


def _mean_rule(owners: Placed, classes: int, directions: Floats | None) -> tuple[Head, Floats]:
    """The nearest of the pooled class means, and how well each of them is known."""
    strengths = np.array([totals.sizes.sum() / totals.count_noise for totals, _ in owners])
    radius = float(np.average([totals.radius for totals, _ in owners], weights=strengths))
    centre = np.average([totals.centre for totals, _ in owners], axis=0, weights=strengths**2)
    sums, (counts, people, noise, doubt) = np.zeros((classes, len(centre))), np.zeros((4, classes))
    for totals, places in owners:
        deviation = totals.sum_noise * totals.radius / radius
        weights = totals.sizes / deviation**2
        own = totals.sums * totals.radius + np.outer(totals.sizes, totals.centre - centre)
        sums[places] += weights[:, None] * own / radius
        counts[places] += weights * totals.recounted[0]
        people[places] += weights
        noise[places] += (weights * deviation) ** 2
        doubt[places] += (weights * totals.recounted[1]) ** 2
    sizes = class_sizes(counts / people, float(np.mean(np.sqrt(doubt) / people))) * people
    focus = leading(directions, min(totals.directions for totals, _ in owners), len(centre))
    head = nearest_mean(sums @ focus.T / sizes[:, None], noise / sizes**2)
    return head.unfocused(focus).uncentred(centre, radius), sizes / np.sqrt(noise)


def _sharpness(owners: Placed) -> float:
    """The factor on the owners' logits at which their confidence equals their accuracy."""
    descents = [totals.descent for totals, _ in owners if totals.descent]
    if not descents:
        return 1.0
    strengths = np.array([totals.sizes.sum() / totals.descent.noise for totals, _ in owners if totals.descent])
    checks = np.average([(own.accuracy, *own.confidences) for own in descents], axis=0, weights=strengths**2)
    alone = np.exp(np.interp(checks[0], np.maximum.accumulate(checks[1:]), np.log(SHARPNESS)))
    return float(alone * (strengths.sum() ** 2 / (strengths @ strengths)) ** SHARPENING)
