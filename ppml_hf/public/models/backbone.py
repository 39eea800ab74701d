"""The frozen public model that owners and provider share, and the features that it gives."""

import hashlib
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import cached_assets_path
from numpy.typing import NDArray

from ppml_hf.public.errors import PpmlError, argument
from ppml_hf.public.models.classifier import PictureClassifier
from ppml_hf.public.models.heads import Floats, leading
from ppml_hf.public.models.int8 import use_int8
from ppml_hf.public.models.provenance import BackboneId, check_public
from ppml_hf.public.pictures.pixels import sample_photographs
from ppml_hf.public.storage.locations import STOCK_MODEL, is_hub_id

DIRECTIONS = 128


@dataclass(frozen=True)
class Backbone:
    id: BackboneId
    classifier: PictureClassifier
    readout: Floats | None  # the centred weights of the checkpoint's own head, if it has enough classes to go by

    @classmethod
    def load(cls, source: str | Path, revision: str | None = None, token: str | None = None) -> "Backbone":
        check_public(source, revision, token)
        classifier = PictureClassifier.load(source, needs_head=False, revision=revision, token=token)
        weights, digest = classifier.head.weight.detach().double().numpy(), _digest(classifier)
        readout = weights - weights.mean(0) if classifier.has_head and min(weights.shape) > DIRECTIONS else None
        if is_hub_id(source):
            return cls(BackboneId(digest, str(source), revision), classifier, readout)
        with suppress(OSError):  # a read-only cache only means that `pool` asks where the model lies
            draft = _whereabouts(f"{digest}.new")  # a full disk must not empty the note that is there
            draft.write_bytes(bytes(Path(source).resolve()))
            draft.replace(_whereabouts(digest))
        return cls(BackboneId(digest), classifier, readout)

    @classmethod
    def shared(
        cls, ids: Sequence[tuple[str, BackboneId]], copy: str | Path | None = None, token: str | None = None
    ) -> "Backbone":
        """The backbone of several releases, each given with its name. `copy` says where it lies, if they do not."""
        first, wanted = ids[0]
        for release, other in ids:
            if other.digest != wanted.digest:
                raise PpmlError(
                    f"{release} was made with another backbone than {first}: {other}, not {wanted}. All owners must "
                    "use the same model."
                )
        named = next((other for _, other in ids if other.name), wanted)
        if not (source := copy or named.name or _last_seen(wanted.digest)):
            raise PpmlError(
                f"{first} was made with a model from its owner's disk, and does not say where that lies. Get a copy "
                f"of the model, and name its folder with {argument('model')}."
            )
        backbone = cls.load(source, None if copy else named.revision, token)
        if backbone.id.digest != wanted.digest:
            raise PpmlError(
                f"{first} was made with another backbone: {wanted}, not {backbone.id}. Name a copy of the owners' "
                f"model with {argument('model')}, or have them all use one such as {STOCK_MODEL}."
            )
        return backbone

    @property
    def width(self) -> int:
        return self.classifier.head.in_features

    @cached_property
    def directions(self) -> Floats | None:
        """An orthonormal basis of the features, first what the model's own head reads most.

        It is public, and says where classes tend to differ, at no cost in ε.
        """
        return None if self.readout is None else np.linalg.eigh(self.readout.T @ self.readout)[1].T[::-1].copy()

    def focus(self, count: int = DIRECTIONS) -> Floats:
        """The leading directions as rows, or all of them where there is no head to go by."""
        return leading(self.directions, count, self.width)

    @cached_property
    def _photographs(self) -> list[torch.Tensor]:
        temple, flower = sample_photographs().values()
        return [self.classifier.prepare(picture) for picture in (temple, flower.resize((400, 300)))]

    @cached_property
    def samples(self) -> NDArray[np.float32]:
        """The features of two public photographs, which show how long a feature is."""
        return np.concatenate([self.classifier.features(picture[None]) for picture in self._photographs])

    def typical_length(self, focus: Floats | None = None) -> float:
        length = float(np.linalg.norm(self.samples if focus is None else self.samples @ focus.T, axis=1).mean())
        if not 0 < length < math.inf:
            raise PpmlError("The backbone gives no usable features for an ordinary photograph. Choose another model.")
        return length

    def for_inference(self) -> "Backbone":
        """Move to the fastest device and arithmetic. The model is then fit for features only, not for saving."""
        model = self.classifier.for_inference().model
        if model.device.type == "cpu" and model.dtype == torch.float32:
            use_int8(model.base_model, lambda: self.classifier.features(self._photographs[0][None]))
        return self

    def features(self, prepared: Sequence[torch.Tensor]) -> NDArray[np.float32]:
        """One row for each picture, which no other picture can move, not even by rounding.

        Kernels round differently at different batch sizes, so a short batch is filled up. Where the processor keeps
        pictures at their own shapes, each runs alone.
        """
        size = self.classifier.batch_size if len({picture.shape for picture in self._photographs}) == 1 else 1
        rows = [np.zeros((0, self.width), np.float32)]
        for start in range(0, len(prepared), size):
            batch = list(prepared[start : start + size])
            rows.append(self.classifier.features(torch.stack(batch + batch[:1] * (size - len(batch))))[: len(batch)])
        return np.concatenate(rows)


def _digest(classifier: PictureClassifier) -> str:
    """SHA-256 of the sorted SHA-256s of the float32 tensors. Their names change between versions of transformers."""
    model: Any = classifier.model if classifier.has_head else classifier.model.base_model
    statistics = (buffer for name, buffer in model.named_buffers() if name.endswith(("running_mean", "running_var")))
    parts = (part.detach().to(torch.float32).contiguous().numpy() for part in chain(model.parameters(), statistics))
    return hashlib.sha256(b"".join(sorted(hashlib.sha256(part.data).digest() for part in parts))).hexdigest()


def _whereabouts(digest: str) -> Path:
    """A release never names a folder. This note lets `pool` find a local model on the machine that used it."""
    return cached_assets_path("ppml-hf", "backbones") / digest


def _last_seen(digest: str) -> Path | None:
    with suppress(OSError, ValueError):
        if (folder := Path(_whereabouts(digest).read_text("utf-8", "surrogateescape"))).is_dir():
            return folder
    return None
