"""The frozen public model that owners and provider share, and the features that it gives."""

import hashlib
import json
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import cached_assets_path
from numpy.typing import NDArray
from PIL import Image
from transformers import ViTImageProcessorPil

from ppml_hf.data.pictures.pixels import sample_photographs
from ppml_hf.errors import PpmlError, argument, first_line
from ppml_hf.models.pictures import cutting, encoders
from ppml_hf.models.pictures.classifier import PictureClassifier
from ppml_hf.models.pictures.hardware import use_int8
from ppml_hf.models.pictures.heads import FINAL, FeatureSpace
from ppml_hf.models.pictures.processors import record_in_config
from ppml_hf.models.pictures.provenance import BackboneId, check_public
from ppml_hf.storage.locations import STOCK_MODEL, is_hub_id

FEWEST_CLASSES = 128  # a head with no more says too little about where classes differ
SHARED_WITH_SCANS = 0.7  # the factor at which grey photographs' mean feature lies nearest to that of scans


@dataclass(frozen=True)
class Backbone:
    id: BackboneId
    classifier: PictureClassifier  # its processor shows the model the whole picture
    stored_processor: Any  # the checkpoint's, which may crop. Version 0.2 used it
    load_again: Callable[[], "Backbone"] = field(repr=False, compare=False)
    _spaces: dict[int, FeatureSpace] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def load(cls, source: str | Path, revision: str | None = None, token: str | None = None) -> "Backbone":
        check_public(source, revision, token)
        loaded = PictureClassifier.load(source, needs_head=False, revision=revision, token=token)
        try:
            settings, digest = _whole_picture(loaded), _digest(loaded)
        except (KeyError, TypeError, ValueError) as error:
            raise PpmlError(
                f"The image processor of {source} makes no plain picture of one size: {first_line(error)}. Choose "
                f"another model, such as {STOCK_MODEL}."
            ) from None
        classifier = replace(loaded, processor=ViTImageProcessorPil(**settings))
        record_in_config(classifier.model.config, classifier.processor)
        # Stored releases hold the digest of a trained CLIP classifier's outer config.
        config = loaded.model.config if loaded.has_head else encoders.encoder_config(loaded.model)
        settings |= {name: getattr(config, name, None) for name in cutting.SHARED_SETTINGS}
        processor = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
        if is_hub_id(source):
            identity = BackboneId(digest, processor, str(source), revision)
        else:
            identity = BackboneId(digest, processor)
            _note_whereabouts(digest, Path(source))
        return cls(identity, classifier, loaded.processor, partial(cls.load, source, revision, token))

    @classmethod
    def shared(
        cls, ids: Sequence[tuple[str, BackboneId]], copy: str | Path | None = None, token: str | None = None
    ) -> "Backbone":
        """The backbone of several releases, each given with its name. `copy` says where it lies, if they do not."""
        first, wanted = next(((release, other) for release, other in ids if other.processor), ids[0])
        for release, other in ids:
            if difference := _difference(other, wanted):
                raise PpmlError(f"{release} and {first} were made with {difference}. All owners must use one model.")
        named = next((other for _, other in ids if other.name), wanted)
        if not (source := copy or named.name or _last_seen(wanted.digest)):
            raise PpmlError(
                f"{first} was made with a model from its owner's disk, and does not say where that lies. Get a copy "
                f"of the model, and name its folder with {argument('model')}."
            )
        backbone = cls.load(source, None if copy else named.revision, token)
        if difference := _difference(wanted, backbone.id):
            raise PpmlError(
                f"{first} and this machine have {difference}. Name a copy of the owners' model with "
                f"{argument('model')}, or have them all use one such as {STOCK_MODEL}."
            )
        if not (older := [release for release, other in ids if other.processor is None]):
            return backbone
        as_before = replace(backbone.classifier, processor=backbone.stored_processor)
        if wanted.processor:
            picture = sample_photographs()["a temple"].resize((400, 300))
            then, now = as_before.inputs(picture), backbone.classifier.inputs(picture)
            if then.shape != now.shape or not torch.allclose(then, now, atol=1e-3):
                raise PpmlError(
                    f"{older[0]} is from ppml-hf 0.2, where this backbone saw the centre of a picture, and for {first} "
                    "it saw all of it. Pool them apart, or make the older one again."
                )
        return replace(backbone, classifier=as_before)

    def layers(self, features: str | int | None = None) -> tuple[int, ...]:
        """What a user's choice of features allows: one layer, or that for photographs and that for scans."""
        choice = "auto" if features is None else str(features).strip().casefold()
        if choice == "final" or (choice == "auto" and not cutting.is_cut_in_kind(self.classifier.model)):
            return (FINAL,)  # unasked, no layer is taken that would keep the model out of transformers' `pipeline`
        depth = cutting.depth(self.classifier.model, self.photographs[0][None])
        choices: dict[str, tuple[int, ...]] = {str(layer): (layer,) for layer in range(1, depth + 1)}
        if depth:
            middle = cutting.middle(self.classifier.model, depth)
            choices |= {"auto": (FINAL, middle), "middle": (middle,)}
        if choice not in choices:
            more = f", middle or a layer from 1 to {depth}" if depth else ". It shows no other layers"
            raise PpmlError(f"For this backbone, {argument('features')} takes auto, final{more}.")
        return choices[choice]

    def space(self, layer: int) -> FeatureSpace:
        if layer not in self._spaces:
            self._spaces[layer] = self._final_space() if layer == FINAL else self._middle_space(layer)
        return self._spaces[layer]

    def up_to(self, layer: int) -> PictureClassifier:
        """A new model whose head reads that layer. It shares the backbone's weights, and changing it leaves them be."""
        model = self.classifier.model
        if layer == FINAL:
            return replace(self.classifier, model=encoders.sharing_weights(model))
        return PictureClassifier(cutting.cut(model, layer, self.photographs[0][None]), self.classifier.processor)

    def with_head(
        self,
        layer: int,
        classes: Sequence[str],
        weights: NDArray[np.floating],
        biases: NDArray[np.floating],
        findings: bool = False,
    ) -> PictureClassifier:
        """The finished model of a head that was fitted on that layer's features."""
        classifier = self.up_to(layer)
        padded = np.pad(weights, ((0, 0), (_unread(classifier, layer), 0)))
        classifier.set_head(list(classes), padded, biases, findings)
        return classifier

    def fitted(self, image: Image.Image) -> Image.Image:
        """At the model's size."""
        processor = self.classifier.processor
        return image.resize((processor.size["width"], processor.size["height"]), processor.resample)

    @cached_property
    def photographs(self) -> list[torch.Tensor]:
        return [self.classifier.inputs(picture) for picture in sample_photographs().values()]

    def _middle_space(self, layer: int) -> FeatureSpace:
        """Photographs in grey give about half of what all scans have in common."""
        greys = [photograph.convert("L").convert("RGB") for photograph in sample_photographs().values()]
        classifier = self.up_to(layer)
        samples = classifier.features(torch.stack([*map(classifier.inputs, greys)]))[:, _unread(classifier, layer) :]
        return FeatureSpace(samples.astype(np.float64), shared=SHARED_WITH_SCANS)

    def _final_space(self) -> FeatureSpace:
        """The directions that the model's own head reads most are public, and say where classes tend to differ."""
        each = [self.classifier.features(photograph[None]) for photograph in self.photographs]
        samples = np.concatenate(each).astype(np.float64)
        if not 0 < np.linalg.norm(samples) < math.inf:
            raise PpmlError("The backbone gives no usable features for an ordinary photograph. Choose another model.")
        weights = self.classifier.head.weight.detach().double().numpy()
        if not self.classifier.has_head or min(weights.shape) <= FEWEST_CLASSES:
            return FeatureSpace(samples)
        directions = np.linalg.eigh(np.cov(weights.T))[1].T[::-1]
        # An eigenvector's sign is the library's choice, and all sites must have the same.
        largest = np.take_along_axis(directions, np.abs(directions).argmax(1)[:, None], 1)
        return FeatureSpace(samples, directions * np.sign(largest))


class Extractor:
    """One layer's features, on the fastest device and in the fastest arithmetic. Later layers do not run."""

    def __init__(self, backbone: Backbone, layer: int) -> None:
        self.classifier = backbone.up_to(layer)
        self._unread = _unread(self.classifier, layer)
        # Only the head's input is read. A small head stays a plain linear layer below, wherever in the model it lies.
        self.classifier.set_head(["unused"], np.zeros((1, self.classifier.head.in_features)), np.zeros(1))
        self.classifier.for_inference()
        model = self.classifier.model
        if model.device.type == "cpu" and model.dtype == torch.float32:
            use_int8(model.base_model, lambda: self.features(backbone.photographs[0][None]))

    def __call__(self, images: Sequence[Image.Image]) -> NDArray[np.float32]:
        """A row for each of at most `batch_size` pictures, which no other picture can move, not even by rounding.

        Kernels round differently at different batch sizes, so a short batch is filled up.
        """
        batch = list(map(self.classifier.inputs, images))
        filling = batch[:1] * (self.classifier.batch_size - len(batch))
        return self.features(torch.stack(batch + filling))[: len(batch)]

    def features(self, batch: torch.Tensor) -> NDArray[np.float32]:
        return self.classifier.features(batch)[:, self._unread :]


def _unread(classifier: PictureClassifier, layer: int) -> int:
    return 0 if layer == FINAL else cutting.unread_inputs(classifier.model)


def _whole_picture(classifier: PictureClassifier) -> dict[str, Any]:
    """The settings of a processor with the model's own size and scaling, which resizes and never crops."""
    black, white = (classifier.inputs(Image.new("RGB", (64, 64), colour)).double() for colour in ("black", "white"))
    height, width = black.shape[1:]
    black, white = black[:, height // 2, width // 2], white[:, height // 2, width // 2]
    return {
        "size": {"height": height, "width": width},
        "resample": int(getattr(classifier.processor, "resample", Image.Resampling.BILINEAR)),
        "image_mean": [float(f"{mean + 0.0:.5g}") for mean in (black / (black - white)).tolist()],
        "image_std": [float(f"{deviation:.5g}") for deviation in (1 / (white - black)).tolist()],
    }


def _difference(first: BackboneId, second: BackboneId) -> str:
    if first.digest != second.digest:
        return f"another backbone each: {first} and {second}"
    differs = first.processor and second.processor and first.processor != second.processor
    return "one backbone, but with different image processors or settings" if differs else ""


def _digest(classifier: PictureClassifier) -> str:
    """SHA-256 of the sorted SHA-256s of the float32 tensors. Their names change between versions of transformers."""
    model: Any = classifier.model if classifier.has_head else classifier.model.base_model
    untrained = set() if classifier.has_head else set(classifier.head.parameters())  # it may lie in the base model
    weights = (part for part in model.parameters() if part not in untrained)
    statistics = (buffer for name, buffer in model.named_buffers() if name.endswith(("running_mean", "running_var")))
    parts = (part.detach().to(torch.float32).contiguous().numpy() for part in chain(weights, statistics))
    return hashlib.sha256(b"".join(sorted(hashlib.sha256(part.data).digest() for part in parts))).hexdigest()


def _whereabouts(digest: str) -> Path:
    """A release never names a folder. This note lets `pool` find a local model on the machine that used it."""
    return cached_assets_path("ppml-hf", "backbones") / digest


def _note_whereabouts(digest: str, folder: Path) -> None:
    with suppress(OSError):  # a read-only cache only means that `pool` asks where the model lies
        draft = _whereabouts(f"{digest}.new")  # a full disk must not empty the note that is there
        draft.write_bytes(bytes(folder.resolve()))
        draft.replace(_whereabouts(digest))


def _last_seen(digest: str) -> Path | None:
    with suppress(OSError, ValueError):
        if (folder := Path(_whereabouts(digest).read_text("utf-8", "surrogateescape"))).is_dir():
            return folder
    return None
