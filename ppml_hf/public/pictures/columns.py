"""Which column holds the pictures, which the labels, and what the classes are."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from datasets import ClassLabel, Dataset, Features, Image, IterableDataset, Value

from ppml_hf.public.encrypted.descriptor import COLUMN
from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.pictures import labels
from ppml_hf.public.reporting import warn
from ppml_hf.public.storage.column_names import named_column

UNLABELLED = -1
NO_LABEL = "none"  # as the name of the label column: the pictures have none
LABEL_NAMES = ("label", "labels", "class", "category", "target")
MAX_CLASSES = 100_000


def features_of(split: Any) -> Features:
    if isinstance(split, IterableDataset) and split.features is None:
        # A stream that has been through `map` has forgotten them; its first rows still show them.
        return Dataset.from_list(list(split.with_format(None).take(64))).features
    return split.features


def image_column(features: Features, name: str | None = None) -> str:
    found = [
        column
        for column, feature in features.items()
        if isinstance(feature, Image) or (isinstance(feature, dict) and set(feature) == {"bytes", "path"})
    ]
    if name is not None:
        name = named_column(name, features, "the pictures")
        if name not in found and getattr(features[name], "dtype", None) not in ("string", "binary", "large_binary"):
            raise PpmlError(f"The column {name!r} holds neither pictures nor their paths or bytes.")
        return name
    if len(found) != 1:
        raise PpmlError(
            f"Expected one picture column, found {listing(found)} among {listing(features)}. "
            f"Name it with {argument('image_column')}."
        )
    return found[0]


def label_column(features: Features, name: str | None = None) -> str | None:
    """Only a ClassLabel or a conventional name is taken unasked: any other column could be a patient's name."""
    if name is not None:
        return None if name == NO_LABEL and name not in features else named_column(name, features, "the labels")
    typed = [column for column, feature in features.items() if isinstance(feature, ClassLabel)]
    usual = [column for column in features if column.casefold() in LABEL_NAMES]
    found = [column for column in typed if column in usual] or typed or usual
    if len(found) > 1:
        raise PpmlError(f"The label could be any of {listing(found)}. Name it with {argument('label_column')}.")
    if level_column(1) in features and level_column(2) in features and not typed:
        _point_out_levels(features, bool(found))
    return found[0] if found else None


def level_column(depth: int) -> str:
    """The column that holds the names of a picture's folders at this depth, counted from 1."""
    return f"folder{depth}"


def _point_out_levels(features: Features, has_label: bool) -> None:
    """site/class and class/patient look alike from outside, and a patient's name must never become a class."""
    levels = [level_column(depth) for depth in range(1, len(features)) if level_column(depth) in features]
    if set(features) - {"image", "label", *levels}:  # a metadata file describes the pictures
        return
    choices = " or ".join(argument("label_column", level) for level in levels[has_label:])
    if not has_label:
        raise PpmlError(
            f"The pictures lie in nested folders, such as site/class or class/site, and any level could be the "
            f"classes. Pass {choices}; {levels[0]} is the outermost."
        )
    warn(f"The outermost folders are taken as the classes. If they are sites or years instead, pass {choices}.")


def other_columns(features: Features, *known: str | None) -> list[str]:
    return [column for column in features if column not in (*known, COLUMN)]


def holds_files(feature: Any) -> bool:
    """Pictures, sound and video at any depth: their cells are bytes and paths."""
    stored = str(Features({"cell": feature}).type)
    return "binary" in stored or "extension" in stored


def is_integer(feature: Any) -> bool:
    return isinstance(feature, Value) and "int" in feature.dtype


def class_key(name: str) -> str:
    """What two spellings of one class have in common."""
    return unicodedata.normalize("NFC", name.strip()).casefold()


@dataclass(frozen=True)
class Classes:
    """Class names, and the number that each value of a label column stands for."""

    names: list[str]
    numbers: dict[Any, int]

    @classmethod
    def of(cls, splits: Iterable[Any], column: str) -> "Classes":
        """Declared classes, or else the column's distinct values, whatever their case and spacing."""
        splits = list(splits)
        declared = [features_of(split)[column] for split in splits]
        if any(isinstance(feature, ClassLabel) for feature in declared):
            if any(feature != declared[0] for feature in declared):
                raise PpmlError(f"The splits declare different classes for {column!r}. Give them the same ClassLabel.")
            return cls(declared[0].names, {number: number for number in range(declared[0].num_classes)})
        if not isinstance(declared[0], Value):
            raise PpmlError(
                f"The column {column!r} does not hold one class per picture, and several labels on one picture are "
                f"not supported. Pass another {argument('label_column')}."
            )
        cells = [column_values(split, column) for split in splits]
        values = dict.fromkeys(value for split in cells for value in split)
        texts = {value: unicodedata.normalize("NFC", str(value).strip()) for value in values if value is not None}
        by_split = [[texts.get(value, "") for value in split] for split in cells]
        blank = ("",) if labels.minus_one_is_a_class(by_split, column) else ("", str(UNLABELLED))
        texts = {value: text for value, text in texts.items() if text not in blank}
        spelling = {class_key(text): text for text in reversed(texts.values())}
        if len(spelling) > MAX_CLASSES:
            raise PpmlError(
                f"{column!r} has more than {MAX_CLASSES:,} classes. Pass another {argument('label_column')}."
            )
        labels.refuse_several(spelling.values(), column)
        labels.point_out_lookalikes(spelling.values())
        order = sorted(spelling, key=lambda text: (0, int(text), "") if re.fullmatch(r"-?\d+", text) else (1, 0, text))
        place = {text: number for number, text in enumerate(order)}
        return cls([spelling[text] for text in order], {value: place[class_key(text)] for value, text in texts.items()})

    def encode(self, values: Iterable[Any]) -> list[int]:
        return [self.numbers.get(value, UNLABELLED) for value in values]


def column_values(split: Any, column: str) -> list[Any]:
    """One column of a dataset or a stream, with no picture decoded."""
    batches = split.select_columns([column]).with_format("arrow").iter(batch_size=256)
    return [value for batch in batches for value in batch[column].to_pylist()]
