"""The losses for classes and for findings, with weights that make the mistakes on a rare one count for more."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ppml_hf.data.pictures.labels import class_key
from ppml_hf.errors import PpmlError, argument, listing

BALANCED = "balanced"


def class_weights(asked: str | Mapping[Any, float], classes: Sequence[str], counts: Sequence[int]) -> list[float]:
    """One weight per class, scaled so that the training pictures weigh 1 on average and the learning rate holds."""
    sizes = np.asarray(counts, float)
    if asked == BALANCED:
        weights = np.divide(sizes[sizes > 0].mean(), sizes, out=np.ones_like(sizes), where=sizes > 0)
    else:
        weights = _named_weights(asked, classes)
    return (weights * sizes.sum() / (weights @ sizes)).tolist()


def finding_weights(asked: str | Mapping[Any, float], findings: Sequence[str], truth: NDArray[np.int64]) -> list[float]:
    """What a picture with each finding weighs against one without it. `balanced` is absent / present."""
    if asked != BALANCED:
        return _named_weights(asked, findings).tolist()
    return (np.maximum((truth == 0).sum(0), 1) / np.maximum((truth == 1).sum(0), 1)).tolist()


def _named_weights(asked: str | Mapping[Any, float], classes: Sequence[str]) -> NDArray[np.float64]:
    named = _named(asked)
    if unknown := [name for name in named if name not in map(class_key, classes)]:
        raise PpmlError(
            f"{argument('class_weights')} names {listing(unknown)}, but the classes are {listing(classes, 20)}."
        )
    return np.array([named.get(class_key(name), 1.0) for name in classes])


def _named(asked: str | Mapping[Any, float]) -> dict[str, float]:
    try:
        pairs: Any = [pair.rsplit("=", 1) for pair in asked.split(",")] if isinstance(asked, str) else asked.items()
        named = {class_key(str(name)): float(weight) for name, weight in pairs}
        if all(0 < weight < math.inf for weight in named.values()):
            return named
    except (ValueError, TypeError, AttributeError):
        pass
    raise PpmlError(
        f"{argument('class_weights')} takes `{BALANCED}`, or positive weights by class, such as melanoma=5,eczema=2."
    )


@dataclass(frozen=True)
class WeightedLoss:
    """Trainer's `compute_loss_func`. It divides by the number of pictures, where torch would divide by their weights:
    that would undo the weighting in a batch of one class, and differ between devices."""

    weights: list[float]
    label_smoothing: float = 0.0

    def __call__(self, outputs: Any, labels: torch.Tensor, num_items_in_batch: Any = None) -> torch.Tensor:
        logits = outputs["logits"].float()
        losses = torch.nn.functional.cross_entropy(
            logits, labels, reduction="none", label_smoothing=self.label_smoothing
        )
        count = len(labels) if num_items_in_batch is None else num_items_in_batch.flatten()[0]
        return (losses * logits.new_tensor(self.weights)[labels]).sum() / count


@dataclass(frozen=True)
class FindingsLoss:
    """The mean binary cross-entropy of the findings. One that a picture's site did not assess (−1) adds nothing."""

    weights: list[float] | None = None

    def __call__(self, outputs: Any, labels: torch.Tensor, num_items_in_batch: Any = None) -> torch.Tensor:
        logits = outputs["logits"].float()
        losses = torch.nn.functional.binary_cross_entropy_with_logits(
            logits,
            (labels == 1).float(),
            (labels >= 0).float(),
            reduction="sum",
            pos_weight=logits.new_tensor(self.weights) if self.weights else None,
        )
        return losses / (labels.numel() if num_items_in_batch is None else num_items_in_batch.flatten()[0])
