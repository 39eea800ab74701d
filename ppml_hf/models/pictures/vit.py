"""Loading, resizing and running a ViT classifier."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import torch
from PIL import Image
from transformers import (
    AutoModelForImageClassification,
    PreTrainedModel,
    ViTForImageClassification,
    ViTImageProcessorPil,
)

from ppml_hf.data.pictures.labels import places_among
from ppml_hf.data.pictures.pixels import Pixels
from ppml_hf.data.pictures.rendering import ORDINARY, Rendering
from ppml_hf.encrypted.descriptor import COLUMN, HEADLESS, RENDERING_ENTRIES, TRAINED, Descriptor
from ppml_hf.errors import PpmlError
from ppml_hf.models.pictures.classifier import BATCH, PictureClassifier
from ppml_hf.models.pictures.hardware import best_attention
from ppml_hf.models.pictures.saving import accept_saved_names, carrying, save_model
from ppml_hf.models.predictions import Ranking, rankings
from ppml_hf.storage.locations import STOCK_MODEL

Model: TypeAlias = str | Path | PreTrainedModel  # a folder, a Hub id, or a model that carries its processor
SCALING = ("do_rescale", "rescale_factor", "do_normalize", "image_mean", "image_std")


def model_name(model: Model) -> str:
    return str(model) if isinstance(model, str | Path) else "The model"


@dataclass(frozen=True)
class Normalizer:
    """The processor's rescaling and normalisation, as one multiply-add per channel over a whole batch."""

    scale: torch.Tensor
    shift: torch.Tensor

    @classmethod
    def of(cls, processor: ViTImageProcessorPil) -> "Normalizer":
        mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0.0, 1.0)
        mean, std = (torch.tensor(values).expand(3).reshape(3, 1, 1) for values in (mean, std))
        return cls((processor.rescale_factor if processor.do_rescale else 1.0) / std, -mean / std)

    def __call__(self, pictures: Sequence[Pixels]) -> torch.Tensor:
        planes = np.stack([picture.transpose(2, 0, 1) for picture in pictures])
        return torch.from_numpy(planes).contiguous().float().mul_(self.scale).add_(self.shift)


@dataclass(frozen=True)
class Vit:
    """A model with its processor, and the key that it expects, if any."""

    model: ViTForImageClassification
    processor: ViTImageProcessorPil
    has_head: bool = True  # whether the checkpoint held a classifier

    @classmethod
    def load(
        cls,
        source: Model,
        needs_head: bool = True,
        attention: str | None = None,
        *,
        revision: str | None = None,
        token: str | None = None,
    ) -> "Vit":
        """A model in memory is copied, so that training or adapting leaves the caller's as it was."""
        if isinstance(source, str | Path):
            loaded = PictureClassifier.load(source, needs_head, attention=attention, revision=revision, token=token)
        else:
            # Built anew, as a deep copy would keep an earlier run's card and accelerate's wrappers.
            given = cls.of(PictureClassifier.of(source))
            copy = AutoModelForImageClassification.from_config(
                deepcopy(source.config), attn_implementation=attention or best_attention(), dtype=torch.float32
            )
            copy.load_state_dict(source.state_dict())
            loaded = PictureClassifier(copy.eval(), deepcopy(given.processor))
        vit = cls.of(loaded, model_name(source))
        if needs_head:
            vit.require_head(model_name(source))
        vit.model.register_load_state_dict_pre_hook(accept_saved_names)
        return vit

    @classmethod
    def of(cls, classifier: PictureClassifier, name: str = "The model") -> "Vit":
        model, processor = classifier.model, classifier.processor
        if not isinstance(model, ViTForImageClassification):
            raise PpmlError(f"{name} is no whole, plain ViT, which encrypted pictures need. Try {STOCK_MODEL}.")
        if not isinstance(processor, ViTImageProcessorPil):  # another one may crop, which ciphertext does not survive
            size = dict.fromkeys(("height", "width"), model.config.image_size)
            processor = ViTImageProcessorPil(size=size, **{name: getattr(processor, name) for name in SCALING})
        return cls(model, processor, classifier.has_head)

    @property
    def classifier(self) -> PictureClassifier:
        return PictureClassifier(self.model, self.processor, self.has_head)

    @property
    def image_size(self) -> int:
        return self.model.config.image_size

    @property
    def classes(self) -> list[str]:
        return self.classifier.classes

    @property
    def multi_label(self) -> bool:
        return self.classifier.multi_label

    @property
    def descriptor(self) -> Descriptor | None:
        if (record := getattr(self.model.config, COLUMN, None)) is None:
            return None
        found = Descriptor.from_dict(record)
        # A stock model that was only adapted has seen no scan, so any reading of them suits it.
        stock = record.get("adapted") and not any(name.startswith(f"{COLUMN}_") for name in vars(self.model.config))
        return replace(found, rendering=ORDINARY) if stock and found.rendering.is_default else found

    @property
    def adapted(self) -> bool:
        return self.descriptor is not None and bool(getattr(self.model.config, COLUMN).get("adapted"))

    @property
    def rendering(self) -> Rendering:
        """How its training pictures were read."""
        return self.descriptor.rendering if self.descriptor else self.classifier.rendering

    @property
    def trained(self) -> bool:
        """Whether ppml-hf fine-tuned it. Version 1 set no mark, but bound a key only to train or adapt."""
        return hasattr(self.model.config, TRAINED) or (self.descriptor is not None and not self.adapted)

    def require_head(self, name: str) -> None:
        if hasattr(self.model.config, HEADLESS):
            raise PpmlError(f"{name} was adapted from a model with no classifier, and would guess. Fine-tune it first.")

    def mark_trained(self) -> None:
        """Its weights now depend on the pictures with no ε, so a pooled starting model loses its record."""
        config = self.model.config
        for entry in [name for name in vars(config) if name.startswith(f"{COLUMN}_") and name not in RENDERING_ENTRIES]:
            delattr(config, entry)
        setattr(config, TRAINED, {"version": 1})

    def take_plain(self, size: int, rendering: Rendering) -> None:
        """Have the processor prepare a picture as training does."""
        self.resize(size)
        self.processor.do_resize, self.processor.resample = True, Image.Resampling.BILINEAR
        self.classifier.record(rendering)

    def bind(self, descriptor: Descriptor, adapted: bool) -> None:
        """Bring the model to a key's geometry, and record that it takes only that key's pictures."""
        geometry = descriptor.geometry
        if geometry.patch_size != self.model.config.patch_size:
            raise PpmlError(
                f"Key {descriptor.key_id} cuts patches of {geometry.patch_size}, but the model's patch size is "
                f"{self.model.config.patch_size}. Make a key with that patch size."
            )
        self.resize(geometry.image_size)
        self.processor.do_resize = False
        setattr(self.model.config, COLUMN, {**descriptor.to_dict(), "adapted": adapted})
        for entry in RENDERING_ENTRIES:  # the descriptor holds it now
            vars(self.model.config).pop(entry, None)

    def resize(self, size: int) -> None:
        """Interpolate the position embeddings once, so that the saved model is an ordinary one of that size."""
        config, embeddings = self.model.config, self.model.vit.embeddings
        if size <= 0 or size % config.patch_size:
            raise PpmlError(f"A picture size of {size} is no multiple of the model's patch size, {config.patch_size}.")
        patches = (size // config.patch_size) ** 2
        with torch.no_grad():
            table = embeddings.interpolate_pos_encoding(torch.empty(1, patches + 1, config.hidden_size), size, size)
        embeddings.position_embeddings = torch.nn.Parameter(table.detach().contiguous())
        embeddings.image_size = embeddings.patch_embeddings.image_size = (size, size)
        embeddings.patch_embeddings.num_patches = patches
        config.image_size = size
        self.processor.size = ViTImageProcessorPil(size={"height": size, "width": size}).size

    @torch.no_grad()
    def set_classes(self, names: list[str], findings: bool = False) -> list[str]:
        """Give the head these classes. Those that it knew by name keep their rows, and are returned."""
        old, config = self.classifier.head, self.model.config
        weights = torch.empty(len(names), config.hidden_size).normal_(std=config.initializer_range)
        biases = torch.zeros(len(names))
        places = places_among(names, self.classes if self.has_head else [])
        for row, place in enumerate(places):
            if place is not None:
                weights[row], biases[row] = old.weight[place], old.bias[place]
        self.classifier.set_head(names, weights.numpy(), biases.numpy(), findings)
        return [name for name, place in zip(names, places, strict=True) if place is not None]

    def carrying(self, write_card: Callable[[Path], None]) -> ViTForImageClassification:
        return carrying(self.model, self.processor, write_card)

    def save(self, folder: Path) -> None:
        save_model(self.model, self.processor, folder)

    def for_inference(self) -> "Vit":
        """Move to the best device and precision."""
        self.classifier.for_inference()
        return self

    def inputs(self, pictures: Sequence[Pixels]) -> torch.Tensor:
        return Normalizer.of(self.processor)(pictures).to(self.model.device, self.model.dtype)

    def _batches(self, pictures: Sequence[Pixels]) -> Iterator[torch.Tensor]:
        step = BATCH if self.model.device.type == "cpu" else len(pictures)
        return (self.inputs(pictures[start : start + step]) for start in range(0, len(pictures), step))

    def classify(self, pictures: Sequence[Pixels], top: int = 5) -> list[Ranking]:
        return rankings(np.concatenate([*map(self.classifier.scores, self._batches(pictures))]), self.classes, top)
