"""The frozen public ViT that owners and provider share."""

import hashlib
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from ppml_hf.public.errors import PpmlError
from ppml_hf.public.models.vit import Vit

DIRECTIONS = 128


@dataclass(frozen=True)
class Backbone:
    """`focus` projects a feature on the directions that the model's own classifier reads most.

    They are public, so the few bits of a sealed picture go where classes differ, at no cost in ε.
    """

    name: str
    vit: Vit
    digest: str
    directions: int
    focus: NDArray[np.float32]

    @classmethod
    def load(cls, name: str, directions: int = DIRECTIONS) -> "Backbone":
        vit = Vit.load(name, needs_head=False)
        if vit.descriptor is not None:
            raise PpmlError(f"{name} takes encrypted pictures. Sealing needs a public model of plain ones.")
        width = vit.model.config.hidden_size
        # A head of few classes, or none, says too little about where to look.
        focused = vit.has_head and min(vit.model.config.num_labels, width) > directions
        focus = np.eye(width)
        if focused:
            weights = vit.model.classifier.weight.detach().double().numpy()
            leading = np.linalg.svd(weights - weights.mean(0), full_matrices=False)[2][:directions]
            focus = leading.T @ leading
        return cls(name, vit, _digest(vit), directions if focused else width, focus.astype(np.float32))


def _digest(vit: Vit) -> str:
    """SHA-256 of the sorted SHA-256s of the float32 tensors. Their names change between versions of transformers."""
    parts = vit.model.parameters() if vit.has_head else vit.model.vit.parameters()
    digests = (hashlib.sha256(part.detach().to(torch.float32).contiguous().numpy().data).digest() for part in parts)
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()
