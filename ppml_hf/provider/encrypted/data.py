"""The labelled pictures of a run, and their batches."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from datasets import ClassLabel, Dataset, Image

from ppml_hf.provider.encrypted.settings import RunArguments
from ppml_hf.public.encrypted.descriptor import COLUMN, Descriptor, single_descriptor
from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.models.holdout import held_out, is_held_out
from ppml_hf.public.models.vit import Normalizer
from ppml_hf.public.pictures import columns
from ppml_hf.public.pictures.columns import UNLABELLED, Classes
from ppml_hf.public.pictures.pixels import encrypted_pixels, plain_pixels
from ppml_hf.public.pictures.sources import Splits, open_splits
from ppml_hf.public.reporting import warn

SHUFFLE_BUFFER = 2000


@dataclass(frozen=True)
class TrainingData:
    train: Any
    validation: Any
    test: Any  # only where the dataset has a labelled one beside its validation split
    scored_on: str
    image: str
    label: str
    classes: Classes
    descriptor: Descriptor | None


@dataclass(frozen=True)
class Collator:
    """Decodes and normalises. Nothing resizes, crops or flips an encrypted picture."""

    image: str
    label: str
    classes: Classes
    descriptor: Descriptor | None
    size: int
    normalize: Normalizer

    def __call__(self, rows: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
        if self.descriptor is not None:  # a stream cannot be checked in advance
            single_descriptor({self.descriptor.to_json(), *(row[COLUMN] for row in rows)})
        read = plain_pixels if self.descriptor is None else encrypted_pixels
        return {
            "pixel_values": self.normalize([read(row[self.image], self.size) for row in rows]),
            "labels": torch.tensor(self.classes.encode(row[self.label] for row in rows)),
        }


def load_training_data(run: RunArguments, seed: int) -> TrainingData:
    if run.dataset is None:
        raise PpmlError(f"There is nothing to train on. Pass {argument('dataset')}, a folder or Hub id.")
    splits = open_splits(run.dataset, run.streaming)
    if "train" not in splits and len(splits) != 1:
        raise PpmlError(f"{run.dataset} has no `train` split, only {listing(splits)}.")
    train = splits.get("train", next(iter(splits.values())))
    splits = {"train": train} | {
        name: splits[name] for name in ("validation", "test") if len(splits) > 1 and name in splits
    }
    features = columns.features_of(train)
    image = columns.image_column(features, run.image_column)
    label = columns.label_column(features, run.label_column)
    others = columns.other_columns(features, image)
    if label is None and len(others) == 1 and columns.is_integer(features[others[0]]):
        label = others[0]
    if label is None:
        raise PpmlError(
            f"{run.dataset} has no label column (others: {listing(others)}). Pass {argument('label_column')}."
        )
    splits = {name: split.cast_column(image, Image(decode=False)) for name, split in splits.items()}
    descriptor = _descriptor(splits)
    classes = Classes.of(splits.values(), label)
    if len(classes.names) < 2:
        raise PpmlError(f"Training needs two classes or more, but {label!r} has: {listing(classes.names)}.")

    labelled = {name: _labelled(split, label, classes) for name, split in splits.items()}
    labelled = {name: split for name, split in labelled.items() if next(iter(split), None) is not None}
    if "train" not in labelled:
        raise PpmlError(f"No training picture of {run.dataset} has a label.")
    train = labelled.pop("train")
    if labelled:
        name = next(iter(labelled))
        validation, scored_on = labelled.pop(name), f"the {name} split"
    else:
        train, validation = _hold_out(train, image, label, run.validation_share, seed)
        scored_on = f"{run.validation_share:.0%} of the training split, held out"
    train = _subset(train, run.max_train_samples, seed)
    if not isinstance(train, Dataset):
        _warn_if_sorted(train, label, classes)
        train = train.shuffle(seed=seed, buffer_size=SHUFFLE_BUFFER)
    validation, test = (_subset(split, run.max_eval_samples, seed) for split in (validation, labelled.get("test")))
    return TrainingData(train, validation, test, scored_on, image, label, classes, descriptor)


def _warn_if_sorted(stream: Any, label: str, classes: Classes) -> None:
    first = columns.column_values(stream.take(SHUFFLE_BUFFER), label)
    if len(first) == SHUFFLE_BUFFER and len(set(first)) <= min(len(classes.names), SHUFFLE_BUFFER // 4) / 2:
        warn(
            "The stream seems sorted by class, and will train badly. "
            f"Drop {argument('streaming', True)}, or shuffle when you encrypt."
        )


def _descriptor(splits: Splits) -> Descriptor | None:
    if not any(COLUMN in columns.features_of(split) for split in splits.values()):
        return None
    records: set[Any] = set()
    for split in splits.values():
        whole = isinstance(split, Dataset) and COLUMN in split.features
        cells = columns.column_values(split, COLUMN) if whole else [row.get(COLUMN) for row in split.take(1)]
        records.update(cell if isinstance(cell, str) else None for cell in cells)
    return single_descriptor(records)


def _labelled(split: Any, label: str, classes: Classes) -> Any:
    if not isinstance(split, Dataset):
        return split.filter(lambda value: value in classes.numbers, input_columns=label)
    values = columns.column_values(split, label)
    if isinstance(split.features[label], ClassLabel) and any((v or 0) >= len(classes.names) for v in values):
        raise PpmlError(f"{label!r} holds numbers beyond its {len(classes.names)} declared classes.")
    return split.select(np.flatnonzero(np.array(classes.encode(values)) != UNLABELLED), keep_in_memory=True)


def _hold_out(train: Any, image: str, label: str, share: float, seed: int) -> tuple[Any, Any]:
    if isinstance(train, Dataset):
        held = held_out(columns.column_values(train, label), share, seed)
        if not held.any():
            raise PpmlError("Training needs at least two labelled pictures of one class.")
        kept, scored = (train.select(np.flatnonzero(side), keep_in_memory=True) for side in (~held, held))
        return kept, scored

    def is_held(cell: dict[str, Any]) -> bool:  # by content, as the order of a stream changes with every pass
        return is_held_out(cell["bytes"] or cell["path"].encode(), share)

    return train.filter(lambda cell: not is_held(cell), input_columns=image), train.filter(is_held, input_columns=image)


def _subset(split: Any, most: int | None, seed: int) -> Any:
    if split is None or most is None:
        return split
    if not isinstance(split, Dataset):
        return split.take(most)
    # At random, because many datasets are sorted by class.
    return split.select(np.sort(np.random.default_rng(seed).permutation(len(split))[:most]), keep_in_memory=True)
