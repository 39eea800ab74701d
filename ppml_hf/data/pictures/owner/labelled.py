"""A source's training pictures with their classes and people, checked before any model is loaded."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ppml_hf.data.pictures.columns import FILE, title_of
from ppml_hf.data.pictures.dataset import Pictures, open_pictures
from ppml_hf.data.pictures.options import PictureReading
from ppml_hf.data.pictures.sources import Source
from ppml_hf.data.pictures.splits import split_called
from ppml_hf.encrypted.descriptor import COLUMN
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.reporting import say

SHOWN_CLASSES = 100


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
            say(f"ε covers each of the {people:,} people that {title_of(str(pictures.person))} names.")
        found.describe()
        return found

    def describe(self) -> None:
        """For the owner's eyes: what was taken as the labels, so that a wrong column shows before ε is spent."""
        used = self.labels[self.labelled]
        counts = used.sum(0) if self.multi_label else np.bincount(used, minlength=len(self.classes))
        each = (f"{name} {count:,}" for name, count in zip(self.classes, counts, strict=True))
        source = "the folders' names" if self.pictures.label_is_folder else f"the column {title_of(self.label)!r}"
        say(f"The labels are {source}. The pictures of each: {listing(each, SHOWN_CLASSES)}.")

    @property
    def multi_label(self) -> bool:
        return self.labels.ndim == 2

    @property
    def labelled(self) -> NDArray[np.bool_]:
        return (self.labels[:, 0] if self.multi_label else self.labels) >= 0

    @property
    def unit(self) -> str:
        return "picture" if self.pictures.person in (None, FILE) else "person"
