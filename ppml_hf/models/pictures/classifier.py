"""Loading and running any transformers classifier of plain pictures, with its own processor."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from logging import LogRecord
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL.Image import Image
from transformers.utils.logging import get_logger

from ppml_hf.data.pictures.pixels import Picture, plain_image
from ppml_hf.data.pictures.rendering import DEFAULT, Rendering
from ppml_hf.errors import PpmlError, listing
from ppml_hf.models.pictures import encoders
from ppml_hf.models.pictures.hardware import best_attention, best_device, best_dtype
from ppml_hf.models.pictures.heads import most_evidence
from ppml_hf.models.pictures.processors import load_processor
from ppml_hf.models.pictures.saving import without_bars
from ppml_hf.storage.locations import local_folder, opening, read_json
from ppml_hf.storage.weights import check_weights

NORMS = (torch.nn.LayerNorm, torch.nn.BatchNorm1d)
FILES = ["config.json", "preprocessor_config.json", "processor_config.json", "model*.safetensors*"]
# Entries of a model's config. Version 0.2 recorded the window alone.
RENDERING_ENTRY, WINDOW_ENTRY, PREVALENCE_ENTRY = "ppml_rendering", "ppml_window", "ppml_prevalence"
BATCH = 8  # on a CPU, larger batches fall out of the cache
GPU_BATCH = 64


@contextmanager
def _without_load_report() -> Iterator[None]:
    """transformers advises to train a head that a checkpoint lacks. `load` judges missing weights itself."""

    def wanted(record: LogRecord) -> bool:
        return "LOAD REPORT" not in str(record.msg) or "MISMATCH" in str(record.msg)

    logger = get_logger("transformers.modeling_utils")
    logger.addFilter(wanted)
    try:
        yield
    finally:
        logger.removeFilter(wanted)


def is_multi_label(config: Any) -> bool:
    """Whether each output has a sigmoid of its own."""
    return config.problem_type == "multi_label_classification" or config.num_labels == 1


@dataclass(frozen=True)
class PictureClassifier:
    """A model, and the processor that makes its inputs. To be built on, it must end in one linear head."""

    model: Any
    processor: Any
    has_head: bool = True  # whether the checkpoint held the head's weights

    @classmethod
    def load(
        cls,
        source: str | Path,
        needs_head: bool = True,
        *,
        attention: str | None = None,
        revision: str | None = None,
        token: str | None = None,
    ) -> "PictureClassifier":
        """Reads only JSON and safetensors, into transformers' own classes, so a stranger's folder runs no code."""
        # From a folder, as transformers would send the id of a repository without safetensors to a converter.
        folder = local_folder(source, "model", FILES, revision=revision, token=token)
        if not (folder / "config.json").is_file():
            raise PpmlError(f"{source} holds no finished model: config.json is missing.")
        with opening(source):
            config = encoders.network_config(source, read_json(folder / "config.json"))
        if not any(folder.glob("model*.safetensors")):
            raise PpmlError(
                f"{source} has no safetensors weights. Pickled .bin weights can run code, and are not loaded. If you "
                "trust them, load the model with transformers and write it again with save_pretrained."
            )
        for file in folder.glob("model*.safetensors"):
            check_weights(file)
        if (
            attention is None and best_attention() == "eager" and config.model_type != encoders.TIMM
        ):  # timm has no choice
            attention = "eager"
        with opening(source), without_bars(), _without_load_report():
            network, report = encoders.network_class(config, needs_head).from_pretrained(
                folder,
                config=config,
                use_safetensors=True,
                dtype=torch.float32,
                attn_implementation=attention,
                output_loading_info=True,
            )
            model = encoders.with_head(network)
            processor = load_processor(folder, model.config)
        encoders.take_three_channels(model)
        if needs_head and model is network and not report["missing_keys"]:  # to answer, its head may be of any form
            return cls(model.eval(), processor)
        missing, head = {key.rpartition(".")[0] for key in report["missing_keys"]}, encoders.head_name(model)
        if model is not network:
            inside = next(name for name, child in model.named_children() if child is network)
            missing = {head, *(f"{inside}.{name}" for name in missing)}
        has_head = head not in missing
        if not has_head and not needs_head:  # such a checkpoint may lack the normalisation before the head too
            missing = {name for name in missing - {head} if not isinstance(model.get_submodule(name), NORMS)}
        if missing:
            raise PpmlError(f"{source} lacks the weights of {listing(sorted(missing), 3)}. Pass a trained classifier.")
        return cls(model.eval(), processor, has_head)

    @classmethod
    def of(cls, model: Any) -> "PictureClassifier":
        """A model in memory, with the processor that it carries, or else the one where it was loaded from."""
        if hasattr(model, "processor"):
            return cls(model, model.processor)
        if not (source := getattr(model, "name_or_path", None)):
            raise PpmlError("This model carries no image processor. Save the two to one folder, and pass that.")
        with opening(source):
            return cls(model, load_processor(source, model.config))

    @property
    def head(self) -> torch.nn.Linear:
        return self.model.get_submodule(encoders.head_name(self.model))

    @property
    def is_stock(self) -> bool:
        """Whether transformers loads it without ppml-hf."""
        return not isinstance(self.model, encoders.EncoderClassifier)

    @property
    def classes(self) -> list[str]:
        return [self.model.config.id2label[number] for number in range(self.model.config.num_labels)]

    @property
    def rendering(self) -> Rendering:
        """How pictures were read when ppml-hf trained the model."""
        entries = {name: value for name, value in vars(self.model.config).items() if name.startswith("ppml_")}
        return Rendering.read(entries.get(RENDERING_ENTRY, entries.get(WINDOW_ENTRY))) if entries else DEFAULT

    def record(self, rendering: Rendering) -> None:
        vars(self.model.config).pop(WINDOW_ENTRY, None)
        setattr(self.model.config, RENDERING_ENTRY, rendering.stored)

    def set_head(
        self, classes: list[str], weights: NDArray[np.floating], biases: NDArray[np.floating], findings: bool = False
    ) -> None:
        head, config = torch.nn.Linear(weights.shape[1], len(classes)), self.model.config
        head.load_state_dict({"weight": torch.tensor(weights), "bias": torch.tensor(biases)})
        self.model.set_submodule(encoders.head_name(self.model), head)
        vars(config).pop(PREVALENCE_ENTRY, None)
        config.id2label, config.label2id = dict(enumerate(classes)), {name: i for i, name in enumerate(classes)}
        config.problem_type = f"{'multi' if findings else 'single'}_label_classification"
        self.model.num_labels = len(classes)

    def for_inference(self) -> "PictureClassifier":
        """Move to the best device and precision."""
        self.model.to(best_device(), best_dtype())
        return self

    def prepare(self, picture: Picture, name: str = "The picture", rendering: Rendering | None = None) -> torch.Tensor:
        """One picture as the model takes it, read as in training unless told otherwise. Threads may share this."""
        return self.inputs(plain_image(picture, name, rendering or self.rendering))

    def inputs(self, image: Image) -> torch.Tensor:
        # Told nothing, a processor takes a picture of one or three rows for one with its channels first.
        inputs = self.processor(np.asarray(image), input_data_format="channels_last", return_tensors="pt")
        return inputs["pixel_values"][0]

    def features(self, batch: torch.Tensor) -> NDArray[np.float32]:
        """What the head sees of each input of a batch."""
        seen: list[torch.Tensor] = []
        with torch.inference_mode(), self.head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            self.model(pixel_values=batch.to(self.model.device, self.model.dtype))
            # A copy, as a class token is a view that would keep all other tokens in memory.
            return seen[-1].to("cpu", torch.float32, copy=True).numpy()

    def probabilities(self, prepared: Sequence[torch.Tensor]) -> NDArray[np.float32]:
        """One row for each prepared picture, and one column for each of `classes`."""
        alike = (torch.stack(list(group)) for _, group in groupby(prepared, lambda picture: picture.shape))
        return np.concatenate([self.scores(batch) for stack in alike for batch in stack.split(self.batch_size)])

    def scores(self, batch: torch.Tensor) -> NDArray[np.float32]:
        """The probabilities of one batch of inputs, as stock `pipeline` gives them."""
        with torch.inference_mode():
            logits = self.model(pixel_values=batch.to(self.model.device, self.model.dtype)).logits.float().cpu()
            return (logits.sigmoid() if self.multi_label else logits.softmax(-1)).numpy()

    def decide(self, probabilities: NDArray[np.floating]) -> NDArray[np.int64]:
        """Each picture's class, or its 0 or 1 for each finding."""
        return most_evidence(probabilities, getattr(self.model.config, PREVALENCE_ENTRY, 0.5), self.multi_label)

    @property
    def multi_label(self) -> bool:
        return is_multi_label(self.model.config)

    @property
    def batch_size(self) -> int:
        return BATCH if self.model.device.type == "cpu" else GPU_BATCH
