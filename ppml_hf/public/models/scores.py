"""Classification scores, each from 0 to 1."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score


def classification_scores(
    references: ArrayLike, predictions: ArrayLike, classes: int, positive: int | None = None
) -> dict[str, Any]:
    """Precision, recall and F1 are those of the `positive` class, or else means over the classes that occur."""
    precision, recall, f1, support = precision_recall_fscore_support(
        references, predictions, labels=range(classes), average=None, zero_division=0
    )
    counted = support > 0 if positive is None else [positive]
    return {
        "accuracy": float(np.mean(np.asarray(references) == np.asarray(predictions))),
        "balanced_accuracy": float(recall[support > 0].mean()),
        "precision": float(precision[counted].mean()),
        "recall": float(recall[counted].mean()),
        "f1": float(f1[counted].mean()),
        "recall_per_class": [float(value) if count else None for value, count in zip(recall, support, strict=True)],
    }


def area_under_curve(references: NDArray[np.int64], probabilities: NDArray[np.float64]) -> float | None:
    """The mean area under the ROC curve of each class that occurs, against the rest. None where only one occurs."""
    present = np.unique(references)
    if len(present) < 2:
        return None
    return float(np.mean([roc_auc_score(references == number, probabilities[:, number]) for number in present]))


def share_interval(hits: int, count: int) -> tuple[float, float]:
    """Wilson's 95% interval, which stays honest for a class of five patients."""
    z = 1.96
    centre, half = hits + z**2 / 2, z * np.sqrt(hits * (count - hits) / count + z**2 / 4)
    return max(0.0, (centre - half) / (count + z**2)), min(1.0, (centre + half) / (count + z**2))


def percent(score: float | None) -> str:
    return "n/a" if score is None else f"{score:.1%}"
