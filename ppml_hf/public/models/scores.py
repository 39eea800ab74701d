"""Classification scores, each from 0 to 1."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import precision_recall_fscore_support


def classification_scores(
    references: ArrayLike, predictions: ArrayLike, classes: int, positive: int | None = None
) -> dict[str, Any]:
    """Precision, recall and F1 are those of the `positive` class, or else means over the classes that occur."""
    precision, recall, f1, support = precision_recall_fscore_support(
        references, predictions, labels=range(classes), zero_division=0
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
