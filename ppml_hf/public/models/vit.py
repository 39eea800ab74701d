"""Loading, resizing and running a ViT classifier."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessorPil
from transformers.utils.logging import set_tqdm_hook

from ppml_hf.public.encrypted.descriptor import COLUMN, Descriptor
from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.models.hardware import best_attention, best_device, best_dtype
from ppml_hf.public.pictures.pixels import Pixels
from ppml_hf.public.storage.locations import STOCK_MODEL, opening

BATCH = 8  # on a CPU, larger batches fall out of the cache
Ranking = list[dict[str, Any]]  # {"label", "score"}, best first


@contextmanager
def _without_bars() -> Iterator[None]:
    """Reading or writing a ViT takes a moment. Downloads keep their bars, which are the Hub client's."""
    before = set_tqdm_hook(lambda bar, arguments, options: bar(*arguments, **options | {"disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(before)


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
    def load(cls, source: str | Path, needs_head: bool = True, attention: str | None = None) -> "Vit":
        """Reads only JSON and safetensors, with fixed classes, so a stranger's folder runs no code."""
        with opening(source), _without_bars():
            if Path(source).exists() and not (Path(source) / "config.json").is_file():
                raise PpmlError(f"{source} holds no finished model: config.json is missing.")
            settings, _ = ViTConfig.get_config_dict(str(source))
            if settings.get("model_type") != "vit" or "quantization_config" in settings:
                raise PpmlError(f"{source} is not a plain transformers ViT. Start from one, such as {STOCK_MODEL}.")
            redirects = ("auto_map", "transformers_weights", "attn_implementation")
            config = ViTConfig(**{k: v for k, v in settings.items() if not k.startswith("_") and k not in redirects})
            model, report = ViTForImageClassification.from_pretrained(
                str(source),
                config=config,
                use_safetensors=True,
                dtype=torch.float32,
                attn_implementation=attention or best_attention(),
                output_loading_info=True,
            )
            processor = ViTImageProcessorPil.from_pretrained(str(source))
        if missing := sorted(k for k in report["missing_keys"] if needs_head or not k.startswith("classifier.")):
            raise PpmlError(f"{source} lacks the weights {listing(missing, 3)}. Pass a trained ViT classifier.")
        return cls(model.eval(), processor, not report["missing_keys"] and model.config.num_labels > 0)

    @property
    def image_size(self) -> int:
        return self.model.config.image_size

    @property
    def classes(self) -> list[str]:
        return [self.model.config.id2label[number] for number in range(self.model.config.num_labels)]

    @property
    def descriptor(self) -> Descriptor | None:
        record = getattr(self.model.config, COLUMN, None)
        return None if record is None else Descriptor.from_dict(record)

    @property
    def adapted(self) -> bool:
        return self.descriptor is not None and bool(getattr(self.model.config, COLUMN).get("adapted"))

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

    def set_classes(self, names: list[str]) -> None:
        """Start a new head, unless the model already has these very classes."""
        if names == self.classes:
            return
        config = self.model.config
        config.id2label, config.label2id = dict(enumerate(names)), {name: i for i, name in enumerate(names)}
        self.model.num_labels = len(names)
        self.model.classifier = torch.nn.Linear(config.hidden_size, len(names))
        torch.nn.init.normal_(self.model.classifier.weight, std=config.initializer_range)
        torch.nn.init.zeros_(self.model.classifier.bias)

    def save(self, folder: Path) -> None:
        with _without_bars():
            self.model.save_pretrained(folder)
        self.processor.save_pretrained(folder)

    def for_inference(self) -> "Vit":
        """Move to the best device and precision."""
        self.model.to(best_device(), best_dtype())
        return self

    def inputs(self, pictures: Sequence[Pixels]) -> torch.Tensor:
        return Normalizer.of(self.processor)(pictures).to(self.model.device, self.model.dtype)

    def _batches(self, pictures: Sequence[Pixels]) -> Iterator[torch.Tensor]:
        step = BATCH if self.model.device.type == "cpu" else len(pictures)
        return (self.inputs(pictures[start : start + step]) for start in range(0, len(pictures), step))

    def features(self, pictures: Sequence[Pixels]) -> NDArray[np.float32]:
        """The class token, as the head sees it."""
        with torch.inference_mode():
            batches = self._batches(pictures)
            return torch.cat([self.model.vit(batch).last_hidden_state[:, 0] for batch in batches]).float().cpu().numpy()

    def classify(self, pictures: Sequence[Pixels], top: int = 5) -> list[Ranking]:
        with torch.inference_mode():
            scores = torch.cat([self.model(batch).logits for batch in self._batches(pictures)]).float().softmax(-1)
        best, names = scores.topk(min(top, scores.shape[-1])), self.model.config.id2label
        return [
            [{"label": names[number], "score": score} for score, number in zip(*row, strict=True)]
            for row in zip(best.values.tolist(), best.indices.tolist(), strict=True)
        ]
