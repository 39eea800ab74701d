"""A source's training pictures with their classes and people, checked before any model is loaded."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppml_hf.owner.pictures.reader import PictureReader
from ppml_hf.owner.pictures.selection import Selection
from ppml_hf.public.encrypted.descriptor import COLUMN
from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.pictures import columns
from ppml_hf.public.pictures.columns import FILE, TAG
from ppml_hf.public.pictures.dataset import Pictures, open_pictures
from ppml_hf.public.pictures.labels import UNLABELLED, Classes, class_key
from ppml_hf.public.pictures.options import PictureReading
from ppml_hf.public.pictures.sources import Source, open_splits, source_name
from ppml_hf.public.pictures.splits import split_called
from ppml_hf.public.pictures.window import WindowLike
from ppml_hf.public.reporting import say, warn
from ppml_hf.public.storage.column_names import named_column
from ppml_hf.public.storage.locations import STOCK_MODEL

PERSON_LIKE = re.compile(r"patient|person|subject|participant|mrn", re.IGNORECASE)


@dataclass(frozen=True)
class TrainingPictures:
    pictures: Pictures  # the training split alone
    label: str  # the column
    classes: list[str]  # or findings
    labels: NDArray[np.int64]  # each row's class, or its 0s and 1s; negative for a row that is left out
    people: NDArray[np.int64]

    @classmethod
    def of(cls, source: Source, reading: PictureReading) -> "TrainingPictures":
        if reading.classes is None:
            raise PpmlError(
                f"Name the classes with {argument('classes', 'A,B')}. Names that were read off your pictures could be "
                "private, and ε would not cover them."
            )
        pictures = open_pictures(source, reading)
        if COLUMN in pictures.features:
            raise PpmlError(f"{pictures.name} is already encrypted. Pass the plain pictures.")
        name, splits = pictures.name, pictures.splits
        if "train" not in splits and (len(splits) > 1 or split_called(*splits) in ("validation", "test")):
            raise PpmlError(f"{name} has no `train` split, only {listing(splits)}.")
        if len(splits) > 1:
            say(f"Only the training split is used. Left out: {listing(split for split in splits if split != 'train')}.")
        pictures = replace(pictures, splits={"train": splits.get("train", next(iter(splits.values())))})
        labels = pictures.targets("train")
        pictures.require_people()
        found = cls(pictures, pictures.label or "", list(reading.classes), labels, pictures.people("train"))
        if not found.labelled.any():
            raise PpmlError(f"No picture of {name} has one of the classes {listing(found.classes)}.")
        if not found.labelled.all():
            say(f"{found.labelled.sum():,} of {len(labels):,} pictures have one of these labels, and are used.")
        if found.unit == "person":
            people = len(np.unique(found.people[found.labelled]))
            say(f"ε covers each of the {people:,} people that {str(pictures.person).removeprefix(TAG)} names.")
        return found

    @property
    def multi_label(self) -> bool:
        return self.labels.ndim == 2

    @property
    def labelled(self) -> NDArray[np.bool_]:
        return (self.labels[:, 0] if self.multi_label else self.labels) >= 0

    @property
    def unit(self) -> str:
        return "picture" if self.pictures.person in (None, FILE) else "person"


@dataclass(frozen=True)
class Reading:
    """How to read an owner's pictures, and through which backbone. `summarize_pictures` explains each."""

    model: str | Path = STOCK_MODEL
    classes: Sequence[str] | None = None
    person: str | None = None
    window: WindowLike = None
    image_column: str | None = None
    label_column: str | None = None
    skip_bad: bool = False
    num_proc: int = 1
    revision: str | None = None
    model_revision: str | None = None
    token: str | None = None

    @property
    def unit(self) -> str:
        return "picture" if self.person is None else "person"


@dataclass(frozen=True)
class Labelled:
    reader: PictureReader
    label: str  # the column
    classes: list[str]
    labels: NDArray[np.int64]  # of each row; negative for one that is left out
    people: NDArray[np.int64]  # each row's person. Without a person column, each row is one

    @classmethod
    def of(cls, source: Source, reading: Reading) -> "Labelled":
        name, splits = source_name(source), open_splits(source, revision=reading.revision, token=reading.token)
        if "train" not in splits and len(splits) != 1:
            raise PpmlError(f"{name} has no `train` split, only {listing(splits)}.")
        if len(splits) > 1:
            say(f"Only the training split is used. Left out: {listing(split for split in splits if split != 'train')}.")
        train = splits["train"] if "train" in splits else next(iter(splits.values()))
        if COLUMN in columns.features_of(train):
            raise PpmlError(f"{name} is already encrypted. Pass the plain pictures.")
        selection = Selection.of({"train": train}, reading.image_column, reading.label_column)
        if (label := selection.label) is None:
            raise PpmlError(
                f"A release needs labels. Name their column ({listing(selection.dropped)}) with "
                f"{argument('label_column')}."
            )
        found = selection.classes or Classes.of([train], label)
        classes, labels = found.names, np.array(found.encode(columns.column_values(train, label)), np.int64)
        if not (labels >= 0).any():
            raise PpmlError(f"No picture of {name} has a label.")
        if unlabelled := int((labels < 0).sum()):
            warn(f"{unlabelled:,} pictures have no label, and are left out.")
        if reading.classes is not None:
            classes, labels = _among(reading.classes, classes, labels)
        if reading.person is None and (likely := list(filter(PERSON_LIKE.search, selection.dropped))):
            warn(
                f"The column {likely[0]!r} seems to name people, yet ε will hold per picture. To protect each person "
                f"as a whole, pass {argument('person', likely[0])}."
            )
        people = np.arange(len(labels)) if reading.person is None else _people(train, reading.person, selection)
        in_memory = not isinstance(source, str | PathLike)
        reader = PictureReader(name, {"train": train}, selection, reading.num_proc, reading.skip_bad, in_memory)
        return cls(reader, label, classes, labels, people)


def _among(public: Sequence[str], found: list[str], labels: NDArray[np.int64]) -> tuple[list[str], NDArray[np.int64]]:
    """The labels as places in the public list. A class outside it is left out, so that its name cannot leave."""
    names = [str(name).strip() for name in (public.split(",") if isinstance(public, str) else public)]
    places = {class_key(name): place for place, name in enumerate(names)}
    if len(places) < max(len(names), 2) or "" in places:
        raise PpmlError(f"{argument('classes')} takes two or more names that differ, such as benign,malignant.")
    placed = np.array([*(places.get(class_key(name), UNLABELLED) for name in found), UNLABELLED])[labels]
    outside = labels[(labels >= 0) & (placed < 0)]
    others = listing(found[number] for number in np.unique(outside))
    if not (placed >= 0).any():
        raise PpmlError(f"No picture has one of the classes {listing(names)}. The pictures have {others}.")
    if len(outside):
        warn(f"{len(outside):,} pictures are left out, as {argument('classes')} does not list {others}.")
    return names, placed


def _people(split: Any, person: str, selection: Selection) -> NDArray[np.int64]:
    """Spellings that may be one person count as one, which can only protect them more."""
    features = columns.features_of(split)
    column = named_column(person, features, argument("person"))
    if column in (selection.image, selection.label):
        raise PpmlError(
            f"{column!r} holds the pictures or their labels. Name another column with {argument('person')}."
        )
    names = [
        "" if value is None or value != value else class_key(str(value))
        for value in columns.column_values(split, column)
    ]
    if blank := names.count(""):
        raise PpmlError(
            f"{blank:,} pictures name nobody in {column!r}, the first in row {names.index('')}. They could all be one "
            "person's, so fill in the column or remove them."
        )
    return np.unique([name.removesuffix(".0").lstrip("0") for name in names], return_inverse=True)[1]
