"""A validation's scores as the evaluation results of a model card on the Hub."""

from collections.abc import Mapping
from typing import Any

from ppml_hf.validation.results import Validation

# The Hub's names, where it has one.
METRICS = {"auc": "roc_auc", "brier": "brier_score", "mean_absolute_error": "mae", "root_mean_squared_error": "rmse"}
DATASET = "ppml-hf-study"  # the sites' data is no dataset on the Hub
PICTURES = "image-classification"


def table_task(outcome: str) -> str:
    return "tabular-classification" if outcome == "classes" else "tabular-regression"


def model_index(validation: Validation | None, name: str, task: str, study: Mapping[str, Any] | None) -> dict[str, Any]:
    """The entry of a card's metadata, which is empty where no score is known. `study` is `Study.record()`."""
    if not (validation and study):
        return {}
    metrics = [
        {
            "type": METRICS.get(score, score),
            "name": validation.title(score),
            "value": float(f"{found.estimate:.4g}"),
            "args": {"low": float(f"{found.low:.4g}"), "high": float(f"{found.high:.4g}"), "level": 0.95},
        }
        for score, found in validation.scores.items()
        if found.is_known(score)
    ]
    terms = {field: study[field] for field in ("epsilon", "delta", "digest")} | {"sites": len(study["sites"])}
    dataset = {"type": DATASET, "name": f"The study {study['name']}, with differential privacy", "args": terms}
    results = [{"task": {"type": task}, "dataset": dataset, "metrics": metrics}]
    return {"model-index": [{"name": name, "results": results}]} if metrics else {}
