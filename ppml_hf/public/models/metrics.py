"""The scores as an `evaluate` metric. It is local, because `evaluate.load` would download and run a script."""

import uuid
from typing import Any

import datasets
import evaluate

from ppml_hf.public.models.scores import classification_scores


class Classification(evaluate.Metric):
    def __init__(self) -> None:
        super().__init__(keep_in_memory=True, experiment_id=uuid.uuid4().hex)

    def _info(self) -> evaluate.MetricInfo:
        number = datasets.Value("int64")
        features = datasets.Features({"predictions": number, "references": number})
        return evaluate.MetricInfo(description="Classification scores", citation="", features=features)

    def _compute(self, predictions: Any, references: Any, classes: int, positive: int | None = None) -> dict[str, Any]:
        return classification_scores(list(references), list(predictions), classes, positive)


def named_scores(references: Any, predictions: Any, classes: list[str]) -> dict[str, float]:
    """With `recall_<name>` for each class that occurs."""
    scores = Classification().compute(predictions=predictions, references=references, classes=len(classes))
    recalls = zip(classes, scores.pop("recall_per_class"), strict=True)
    return scores | {f"recall_{name}": recall for name, recall in recalls if recall is not None}
