"""One head from any number of picture summaries. All of it is post-processing, and costs no privacy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, softmax

from ppml_hf.analyses.head.questions import SHARPNESS
from ppml_hf.analyses.head.summary import ClassSummary, FindingSummary, Reliability, class_sizes, laplacian
from ppml_hf.models.pictures.heads import FeatureSpace, Head, most_evidence, nearest_mean
from ppml_hf.storage.records import Floats, Integers, Record

Places = NDArray[np.intp]  # of a summary's classes among all
Placed = Sequence[tuple[ClassSummary, Places]]
MEANS_WEIGHT = 0.03  # of the nearest mean beside the owners' heads; it decides the pairs that no owner holds
SHARPENING = 0.3  # the average of m heads has less noise, and deserves logits about m to this power as large
NO_SIGNAL = 0.2  # the chance, before its check, that a head from a descent has learned nothing
LOG_SHIFT = 0.1  # added to a factor on the logits, so that 0 has a logarithm
CONFIDENCE_DOUBT = 0.01  # how far confidence and accuracy may differ in a calibrated head, noise aside


class HeadFit(Record, frozen=True):
    """A finished head on a layer's features. Its probabilities are for pictures as common as those in training."""

    layer: int
    weights: Floats
    biases: Floats
    prevalence: Floats
    findings: bool

    @classmethod
    def of(cls, layer: int, evidence: Head, prevalence: Floats, findings: bool = False) -> "HeadFit":
        offsets = logit(prevalence) if findings else np.log(prevalence)
        return cls(layer, evidence.weights, evidence.biases + offsets, prevalence, findings)

    def probabilities(self, products: Floats) -> Floats:
        """From features @ weights.T."""
        logits = np.nan_to_num(products + self.biases, posinf=0, neginf=0)
        return expit(logits) if self.findings or not len(logits) else softmax(logits, axis=1)

    def decide(self, probabilities: Floats) -> Integers:
        with np.errstate(all="ignore"):
            return most_evidence(probabilities, self.prevalence, self.findings)


def alike(summaries: Sequence[ClassSummary | FindingSummary]) -> tuple[list[bool], float]:
    """Which summaries read the layer that has most weight, and its share of the weight: (people / noise)²."""
    weights = np.array([(summary.people / summary.count_noise) ** 2 for summary in summaries])
    layers = np.array([summary.layer for summary in summaries])
    kept = max((layers == layer for layer in layers), key=lambda group: weights[group].sum())
    return kept.tolist(), float(weights[kept].sum() / weights.sum())


def pooled_fit(owners: Sequence[tuple[Any, Places]], classes: int, space: FeatureSpace) -> HeadFit:
    """The summaries are of one kind, and of one layer."""
    first = owners[0][0]
    if isinstance(first, FindingSummary):
        return HeadFit.of(first.layer, *_pooled_findings(owners, classes, space.width), findings=True)
    counts, variances, people, pictures = np.zeros((4, classes))
    for summary, places in owners:
        counts[places] += summary.recounted[0]
        variances[places] += summary.recounted[1] ** 2
        people[places] += summary.sizes
        pictures[places] += summary.sizes * summary.pictures_each
    sizes = class_sizes(counts, float(np.sqrt(variances.mean()))) * pictures / people
    return HeadFit.of(first.layer, _pooled_head(owners, classes, space), sizes / sizes.sum())


def _pooled_findings(owners: Sequence[tuple[FindingSummary, Places]], count: int, width: int) -> tuple[Head, Floats]:
    """Each finding's head is the mean of the owners', weighted by (the rarer side's size / the noise)²."""
    rows, (weights, squares, positives, pictures, variances) = np.zeros((count, width + 1)), np.zeros((5, count))
    for summary, places in owners:
        rarer = np.minimum(summary.counts, summary.pictures - summary.counts).clip(summary.count_noise / 2)
        weight, head = (rarer / summary.descent.noise) ** 2, summary.descent.head
        rows[places] += weight[:, None] * np.column_stack([head.weights, head.biases])
        weights[places] += weight
        squares[places] += weight**2
        positives[places] += summary.counts
        pictures[places] += summary.pictures
        variances[places] += summary.count_noise**2
    rows *= ((weights**2 / squares) ** SHARPENING / weights)[:, None]
    least = np.minimum(np.sqrt(variances) / pictures / 2 + 1e-4, 0.5)
    return Head(rows[:, :-1], rows[:, -1]), np.clip(positives / pictures, least, 1 - least)


def _pooled_head(owners: Placed, classes: int, space: FeatureSpace) -> Head:
    """Each pair of classes is told apart by the heads of the owners who hold both, and else by the class means.

    Only differences between rows of a head matter. So this solves for the rows whose differences are closest to
    those of each head, with weights that grow with the smaller class of the pair and fall with the noise.
    """
    means, evidence = mean_rule(owners, classes, space)
    fitting = [summary.check for summary, _ in owners if summary.descent and summary.check]
    others = [summary.check for summary, _ in owners if summary.check and not summary.descent]
    alone = calibrating_factor(fitting, NO_SIGNAL)
    precisions = np.array([1 / check.noise for check in fitting] or [1.0])
    sharpness = alone * float(precisions.sum() ** 2 / (precisions @ precisions)) ** SHARPENING
    nearest = np.column_stack([means.weights, means.biases])
    if len(owners) == 1:  # the checks of several owners' heads say little about the means that they pool to
        nearest *= min(alone, 1) if fitting else calibrating_factor(others, 0.0)
    pull = MEANS_WEIGHT * laplacian(np.minimum.outer(evidence, evidence))
    target, fitted, everyone = pull @ nearest, np.zeros((classes, classes)), np.zeros(classes)
    for summary, places in owners:
        held = summary.sizes**3 / (summary.sizes**2 + (2 * summary.count_noise) ** 2)  # near 0 for a class it lacks
        everyone[places] += held / summary.count_noise
        if descent := summary.descent:
            fitted[np.ix_(places, places)] += np.minimum.outer(held, held) / summary.count_noise
            pairs = laplacian(np.minimum.outer(held, held)) / descent.noise
            pull[np.ix_(places, places)] += pairs
            target[places] += sharpness * pairs @ np.column_stack([descent.head.weights, descent.head.biases])
    rows = np.linalg.solve(pull + np.trace(pull) / classes**2, target)  # the constant makes the rows sum to 0
    # A head says anything about classes that it has not seen, so the heads count as far as they cover the pairs.
    covered = np.minimum(2 * fitted / np.minimum.outer(everyone, everyone), 1)[np.triu_indices(classes, 1)].mean()
    rows = covered * rows + (1 - covered) * nearest
    return Head(rows[:, :-1], rows[:, -1])


def mean_rule(owners: Placed, classes: int, space: FeatureSpace) -> tuple[Head, Floats]:
    """The nearest of the pooled class means, and how well each of them is known."""
    strengths = np.array([summary.sizes.sum() / summary.count_noise for summary, _ in owners])
    radius = float(np.average([summary.radius for summary, _ in owners], weights=strengths))
    centre = np.average([summary.centre for summary, _ in owners], axis=0, weights=strengths**2)
    sums, (counts, people, noise, doubt) = np.zeros((classes, len(centre))), np.zeros((4, classes))
    for summary, places in owners:
        deviation = summary.sum_noise * summary.radius / radius
        weights = summary.sizes / deviation**2
        recentred = summary.sums * summary.radius + np.outer(summary.sizes, summary.centre - centre)
        sums[places] += weights[:, None] * recentred / radius
        counts[places] += weights * summary.recounted[0]
        people[places] += weights
        noise[places] += (weights * deviation) ** 2
        doubt[places] += (weights * summary.recounted[1]) ** 2
    sizes = class_sizes(counts / people, float(np.mean(np.sqrt(doubt) / people))) * people
    focus = space.focus(min(summary.directions for summary, _ in owners))
    head = nearest_mean(sums @ focus.T / sizes[:, None], noise / sizes**2)
    return head.unfocused(focus).uncentred(centre, radius), sizes / np.sqrt(noise)


def calibrating_factor(checks: Sequence[Reliability], no_signal: float) -> float:
    """The factor s on a head's logits at which its confidence equals its accuracy: temperature scaling, under noise.

    It is the posterior mean of log(s + LOG_SHIFT). The prior has s = 0 with the chance `no_signal`, and else
    log s ~ N(0, ½). At s = 0 the probabilities are the prevalence.
    """
    factors = np.r_[0, np.geomspace(0.03, SHARPNESS[-1], 40)]
    prior = np.exp(-(np.log(factors[1:]) ** 2)) + 0.01
    prior = np.r_[no_signal + 1e-3, (1 - no_signal) * prior / prior.sum()]
    places = np.log(factors + LOG_SHIFT)
    misfit = np.zeros(len(factors))
    if checks:  # a study that ended early has none
        weights = np.array([check.noise**-2 for check in checks])
        accuracy, *measured = np.average([(check.accuracy, *check.confidences) for check in checks], 0, weights)
        confidence = np.interp(places, np.log(np.add(SHARPNESS, LOG_SHIFT)), np.maximum.accumulate(measured))
        misfit = (accuracy - confidence) ** 2 / (2 / weights.sum() + CONFIDENCE_DOUBT**2)
    return max(float(np.exp(softmax(np.log(prior) - misfit / 2) @ places)) - LOG_SHIFT, 1e-3)
