"""Scores as functions of weighted examples. A score that the examples leave undefined is NaN.

Weights serve twice: a bootstrap redraws them, and a study's noisy histogram is a few examples with a count each. Noise
can make such a count negative. Sums and products of counts stay unbiased then, so only the results are clamped.
"""

import uuid
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ppml_hf.storage.records import Floats, Integers

Truth = NDArray[np.bool_]
CALIBRATION_BINS = 10
SURE = 1e-6  # probabilities are kept this far from 0 and 1, where their logits are infinite
ROUNDING = 9  # decimals to which weights that were added and taken away again cancel
Z_95 = 1.96
MOST_STEPS, CONVERGED = 50, 1e-4  # of Newton's method: a fit that has a maximum needs under ten
SINGULAR = 1e10  # the condition number of a fit whose classes are separated


def expit(logits: ArrayLike) -> Any:
    """As scipy's, whose import would add a fifth to the time that a site takes."""
    return np.exp(-np.logaddexp(0, np.negative(logits)))


def logit(chances: ArrayLike) -> Any:
    return np.log(chances) - np.log1p(np.negative(chances))


def ratio(part: Any, whole: Any) -> Any:
    with np.errstate(all="ignore"):
        return np.where(whole > 0, np.divide(part, whole), np.nan)


def mean(values: ArrayLike, weights: Floats) -> float:
    return float(ratio(weights @ np.asarray(values, float), weights.sum()))


def defined_mean(values: ArrayLike) -> float:
    """Over the classes or findings that have the score."""
    defined = ~np.isnan(values)
    return float(ratio(np.asarray(values)[defined].sum(), defined.sum()))


def classification_scores(
    labels: Integers, predictions: Integers, classes: int, weights: Floats, positive: int | None = None
) -> tuple[dict[str, float], Floats]:
    """The scores, and each class's recall. Precision, recall and F1 are the `positive` class's, or else means."""
    right = labels == predictions
    hits = np.bincount(labels, weights * right, classes)
    true, given = np.bincount(labels, weights, classes), np.bincount(predictions, weights, classes)
    recalls, counted = ratio(hits, true), true > 0 if positive is None else [positive]
    shares = {"precision": ratio(hits, given), "recall": recalls, "f1": ratio(2 * hits, true + given)}
    means = {name: defined_mean(np.nan_to_num(by_class)[counted]) for name, by_class in shares.items()}
    return {"accuracy": mean(right, weights), "balanced_accuracy": defined_mean(recalls), **means}, recalls


def named_scores(references: Any, predictions: Any, classes: list[str]) -> dict[str, float]:
    """Through an `evaluate` metric, with `recall_<name>` for each class that occurs.

    The metric is local, because `evaluate.load` would download and run a script.
    """
    import datasets
    import evaluate

    class Classification(evaluate.Metric):
        def _info(self) -> evaluate.MetricInfo:
            features = datasets.Features(dict.fromkeys(("predictions", "references"), datasets.Value("int64")))
            return evaluate.MetricInfo(description="Classification scores", citation="", features=features)

        def _compute(self, predictions: Any, references: Any) -> dict[str, float]:
            labels = np.array(references)
            scores, recalls = classification_scores(labels, np.array(predictions), len(classes), np.ones(len(labels)))
            return scores | {f"recall_{classes[place]}": float(recalls[place]) for place in np.unique(labels)}

    metric = Classification(keep_in_memory=True, experiment_id=uuid.uuid4().hex)
    return metric.compute(predictions=predictions, references=references)


class Ranked:
    """Examples in the order of their predicted chance of one thing, sorted once for any number of weightings."""

    def __init__(self, truth: ArrayLike, chances: Floats) -> None:
        self.truth, self.chances = np.asarray(truth, bool), chances
        levels, ranks = np.unique(-chances, return_inverse=True)
        self._cells, self._levels = 2 * ranks + self.truth, len(levels)

    def roc(self, weights: Floats) -> tuple[Floats, Floats]:
        """The false and the true positive rate at each threshold, from the highest down."""
        counts = np.bincount(self._cells, weights, 2 * self._levels).reshape(-1, 2)
        false, true = ratio(np.vstack([[0, 0], counts.cumsum(0)]), counts.sum(0)).T
        return false, true

    def auc(self, weights: Floats) -> float:
        false, true = self.roc(weights)
        return float(np.clip(np.diff(false) @ (true[1:] + true[:-1]) / 2, 0, 1)) if self._levels else np.nan

    def sensitivity_at(self, specificity: float, weights: Floats) -> float:
        """At the lowest threshold that keeps this specificity."""
        false, true = self.roc(weights)
        return np.nan if np.isnan(false[0]) else float(true[false <= 1 - specificity + 1e-12].max())

    def brier(self, weights: Floats) -> float:
        return float(np.clip(mean((self.truth - self.chances) ** 2, weights), 0, 1))

    def calibration(self, weights: Floats) -> dict[str, float]:
        """The slope b of logit P(y) = a + b·logit(p), and the intercept a with b held at 1 (Van Calster, 2016)."""
        logits = logit(self.chances.clip(SURE, 1 - SURE))
        ones = np.ones((len(logits), 1))
        return {
            "calibration_slope": logistic_fit(np.c_[ones, logits], 0 * logits, self.truth, weights)[1],
            "calibration_intercept": logistic_fit(ones, logits, self.truth, weights)[0],
        }

    def groups(self, weights: Floats) -> tuple[Floats, Floats]:
        return calibration_groups(self.chances, self.truth, weights)


def logistic_fit(terms: Floats, offsets: Floats, truth: Truth, weights: Floats) -> list[float]:
    """A logistic regression by Newton's steps of limited length. NaN where it has no maximum."""
    fit = np.zeros(terms.shape[1])
    for _ in range(MOST_STEPS):
        chances = expit(offsets + terms @ fit)
        curvature = terms.T @ (terms * (np.abs(weights) * chances * (1 - chances))[:, None])
        if not np.linalg.cond(curvature) < SINGULAR:
            break
        step = np.linalg.solve(curvature, terms.T @ (weights * (truth - chances)))
        fit += step / max(1, np.sqrt(step @ curvature @ step / np.trace(curvature[:1, :1])))
        if np.abs(step).max() < CONVERGED:
            return fit.tolist()
    return [np.nan] * len(fit)


def calibration_groups(predicted: Floats, observed: ArrayLike, weights: Floats) -> tuple[Floats, Floats]:
    """The mean prediction and outcome in up to ten groups of equal size, from the lowest predictions up."""
    shares = np.linspace(0, 1, np.clip(len(predicted) // 20, 2, CALIBRATION_BINS) + 1)[1:-1]
    groups = np.unique(np.searchsorted(np.quantile(predicted, shares), predicted), return_inverse=True)[1]
    sizes = np.bincount(groups, weights)
    given, seen = np.bincount(groups, weights * predicted), np.bincount(groups, weights * np.asarray(observed))
    return given[sizes > 0] / sizes[sizes > 0], seen[sizes > 0] / sizes[sizes > 0]


def calibration_error(probabilities: Floats, labels: Integers, weights: Floats | None = None) -> float:
    """The expected calibration error, of the likeliest class's probability against how often that class is right."""
    return expected_gap(probabilities.max(1), probabilities.argmax(1) == labels, weights)


def expected_gap(chances: Floats, truth: ArrayLike, weights: Floats | None = None) -> float:
    """Σ over ten bins of equal width of |observed − predicted|, as a share of all examples."""
    weights = np.ones(len(chances)) if weights is None else weights
    bins = np.minimum(chances * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(ratio(np.abs(np.bincount(bins, weights * (np.asarray(truth) - chances))).sum(), weights.sum()))


def auc(truth: ArrayLike, chances: Floats) -> float:
    return Ranked(truth, chances).auc(np.ones(len(chances)))


def slope(predicted: Floats, observed: Floats, weights: Floats) -> float:
    """The slope of the least-squares line of the outcomes on the predictions."""
    apart = predicted - mean(predicted, weights)
    return float(ratio(weights @ (apart * observed), weights @ apart**2)) if len(set(predicted[:999])) > 1 else np.nan


def concordance(times: Floats, events: Truth, risks: Floats, weights: Floats) -> float:
    """Harrell's C: of the pairs in which one had the event while the other went on, the share ranked rightly."""
    # Each event is compared with all that follow it in this order, less the events of the same time.
    order = np.lexsort((risks, ~events, times))
    times, events, weights = times[order], events[order], weights[order]
    ranks = np.unique(risks, return_inverse=True)[1][order]
    runs = np.cumsum((np.diff(times, prepend=-np.inf) != 0) | ~events)

    def later(groups: Integers, values: Floats) -> Floats:
        """For each example, the sum of the values that follow it in its group."""
        inner = np.argsort(groups, kind="stable")
        sums, found = values[inner].cumsum(), np.empty(len(values))
        found[inner] = sums[np.searchsorted(groups[inner], groups[inner], "right") - 1] - sums
        return found

    # A lower rank differs first in a bit that it lacks, so the bits count all lower risks in O(n log² n).
    ahead = (later(ranks, weights) - later(runs * len(ranks) + ranks, weights)) / 2
    for bit in range(int(ranks.max(initial=0)).bit_length()):
        has = ranks >> bit & 1
        ahead += has * later(ranks >> bit + 1, weights * (1 - has))
    pairs = later(0 * ranks, weights) - later(runs, weights)
    return float(np.clip(ratio((weights * events) @ ahead, np.round((weights * events) @ pairs, ROUNDING)), 0, 1))


def censoring_weights(times: Floats, events: Truth, horizon: float, weights: Floats) -> Floats:
    """Each example's part of the Kaplan–Meier curve, which makes up for those who were lost or entered late.

    The events at t share the curve's step there, S(t−)·d/N(t), and those who reach the horizon share S(horizon).
    This is weighting by 1 / P(under observation), as in Graf and others (1999). An event comes before a loss of the
    same time.
    """
    ranks = np.unique(np.minimum(times, horizon), return_inverse=True)[1]
    at_risk = np.bincount(ranks, weights)[::-1].cumsum()[::-1]
    per_example = np.nan_to_num(ratio(1, at_risk.round(ROUNDING)))
    hazards = (np.bincount(ranks, weights * events) * per_example).clip(-1, 1)  # noisy counts can pass these
    survival = np.r_[1, np.cumprod(1 - hazards)]
    survivors = weights * (~events & (times >= horizon))
    steps = weights * events * (survival[:-1] * per_example)[ranks]
    return steps + survivors * np.nan_to_num(ratio(survival[-1], survivors.sum()))


def wilson(share: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval, which stays honest for a class of five patients."""
    z = Z_95
    centre, half = count * share + z**2 / 2, z * np.sqrt(count * share * (1 - share) + z**2 / 4)
    return max(0.0, (centre - half) / (count + z**2)), min(1.0, (centre + half) / (count + z**2))


def percent(score: float | None) -> str:
    return "n/a" if score is None or np.isnan(score) else f"{score:.1%}"
