"""Weights that make the mistakes on a rare class count for more."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.pictures.columns import class_key

BALANCED = "balanced"


def class_weights(asked: str | Mapping[Any, float], classes: Sequence[str], counts: Sequence[int]) -> list[float]:
    """One weight per class, scaled so that the training pictures weigh 1 on average and the learning rate holds."""
    sizes = np.asarray(counts, float)
    if asked == BALANCED:
        weights = np.divide(sizes[sizes > 0].mean(), sizes, out=np.ones_like(sizes), where=sizes > 0)
    else:
        named = _named(asked)
        if unknown := [name for name in named if name not in map(class_key, classes)]:
            raise PpmlError(
                f"{argument('class_weights')} names {listing(unknown)}, but the classes are {listing(classes, 20)}."
            )
        weights = np.array([named.get(class_key(name), 1.0) for name in classes])
    return (weights * sizes.sum() / (weights @ sizes)).tolist()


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
