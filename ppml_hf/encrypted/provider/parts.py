"""What a Trainer needs to fine-tune a ViT on encrypted pictures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypedDict

import numpy as np
from datasets import Dataset, IterableDataset
from transformers import EvalPrediction, ViTForImageClassification, ViTImageProcessorPil

from ppml_hf.data.pictures.rendering import Rendering
from ppml_hf.data.pictures.sources import Source
from ppml_hf.encrypted.cards import hub_name, write_model_card
from ppml_hf.encrypted.descriptor import is_plain
from ppml_hf.encrypted.provider.batches import Collator
from ppml_hf.encrypted.provider.data import TrainingData, load_training_data
from ppml_hf.encrypted.provider.losses import FindingsLoss, WeightedLoss, class_weights, finding_weights
from ppml_hf.encrypted.provider.settings import RunArguments, run_arguments
from ppml_hf.encrypted.provider.starting_model import fit_to_data
from ppml_hf.models.pictures.vit import Model, Normalizer, Vit, model_name
from ppml_hf.models.scores import auc, defined_mean, named_scores
from ppml_hf.privacy import protection
from ppml_hf.reporting import warn
from ppml_hf.storage.locations import STOCK_MODEL


class TrainerParts(TypedDict):
    """Keyword arguments of `transformers.Trainer`."""

    model: ViTForImageClassification
    processing_class: ViTImageProcessorPil
    train_dataset: Dataset | IterableDataset
    eval_dataset: Dataset | IterableDataset
    data_collator: Collator
    compute_metrics: Callable[[EvalPrediction], dict[str, float]]
    compute_loss_func: WeightedLoss | FindingsLoss | None


@dataclass(frozen=True)
class Metrics:
    classes: list[str]

    def __call__(self, prediction: EvalPrediction) -> dict[str, float]:
        truth, logits = prediction.label_ids, prediction.predictions
        if truth.ndim == 1:
            return {"samples": len(truth), **named_scores(truth, logits.argmax(-1), self.classes)}
        assessed = truth >= 0
        areas = [auc(truth[rows, place], logits[rows, place]) for place, rows in enumerate(assessed.T)]
        each = {f"auc_{name}": area for name, area in zip(self.classes, areas, strict=True) if not np.isnan(area)}
        accuracy = float(((logits > 0) == truth)[assessed].mean())
        return {"samples": len(truth), "accuracy": accuracy} | ({"auc": defined_mean(areas)} | each if each else {})


def trainer_parts(
    dataset: Source | Sequence[Source],
    model: Model = STOCK_MODEL,
    *,
    class_weights: str | Mapping[str, float] | None = None,
    revision: str | None = None,
    token: str | None = None,
    **settings: object,
) -> TrainerParts:
    """The model, datasets, collator and metrics for a `Trainer` of your own.

    This model resumes whole from a checkpoint. One that you load with transformers' `from_pretrained` does not:
    `Trainer` then leaves most of its weights unrestored, without an error.

    Args:
        dataset: Encrypted pictures with labels: a dataset, a folder or a Hub id, or a list of them under one key.
        model: The ViT to start from: a folder, a Hub id, or a model, which is copied.
        class_weights: "balanced", or a weight for each class by name, so that rare classes count for more.
        revision: The branch, tag or commit of a model on the Hub.
        token: A Hub token, for private repositories.
        **settings: The settings of `train_vit.py` that concern data, such as `label_column` or `validation_share`.

    Returns:
        A dictionary of `Trainer`'s keyword arguments. The model's `save_pretrained` also writes its processor and card.

    Example:
        >>> from transformers import Trainer, TrainingArguments
        >>> parts = ppml_hf.trainer_parts("encrypted", "vit")
        >>> arguments = TrainingArguments("mine", max_steps=2, dataloader_pin_memory=False)
        >>> trainer = Trainer(args=arguments, **parts)
        >>> trainer.model.config.id2label
        {0: 'flower', 1: 'temple'}
    """
    run = run_arguments({**settings, "dataset": dataset, "class_weights": class_weights})
    vit = Vit.load(model, needs_head=False, attention=run.attn_implementation, revision=revision, token=token)
    data = load_training_data(run, vit.classes if run.keep_classes else [], token=token)
    fit_to_data(vit, model_name(model), run, data)
    vit.mark_trained()
    warn_of_exposure(vit)
    vit.carrying(partial(write_model_card, start=hub_name(model), descriptor=vit.descriptor, adapted=vit.adapted))
    return parts_of(vit, run, data)


def parts_of(vit: Vit, run: RunArguments, data: TrainingData, label_smoothing: float = 0.0) -> TrainerParts:
    asked = run.class_weights
    loss: WeightedLoss | FindingsLoss | None = None
    if data.findings:
        loss = FindingsLoss(finding_weights(asked, data.classes, data.targets()) if asked else None)
    elif asked:
        loss = WeightedLoss(class_weights(asked, data.classes, data.counts()), label_smoothing)
    return TrainerParts(
        model=vit.model,
        processing_class=vit.processor,
        train_dataset=data.train,
        eval_dataset=data.validation,
        data_collator=Collator(
            data.descriptor,
            vit.image_size,
            Normalizer.of(vit.processor),
            vit.rendering.for_training(Rendering.of(run.window, run.mask)),
        ),
        compute_metrics=Metrics(data.classes),
        compute_loss_func=loss,
    )


def warn_of_exposure(vit: Vit) -> None:
    if is_plain(vit.descriptor):
        warn(protection.PLAIN)
    if vit.adapted:
        warn(protection.ADAPTED)
