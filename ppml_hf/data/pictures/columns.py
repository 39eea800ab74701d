"""Which column holds the pictures, which their labels, and which their people."""

import re
from collections.abc import Iterable
from typing import Any

from datasets import ClassLabel, Dataset, Features, Image, IterableDataset, Value

from ppml_hf.data.tables import vocabulary
from ppml_hf.encrypted.descriptor import COLUMN
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.storage.column_names import named_column

NO_LABEL = "none"  # as the name of the label column: the pictures have none
LABEL_NAMES = ("label", "labels", "class", "category", "target")
TAG = "tag:"  # before a DICOM keyword, in the name of the column that holds it
FILE = "ppml_file"  # the column that names each frame's file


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


def label_column(features: Features) -> str | None:
    """Only a ClassLabel or a conventional name is taken unasked: any other column could be a patient's name."""
    typed = [
        column for column, feature in features.items() if isinstance(getattr(feature, "feature", feature), ClassLabel)
    ]
    usual = [column for column in features if column.casefold() in LABEL_NAMES]
    found = [column for column in typed if column in usual] or typed or usual
    if len(found) > 1:
        raise PpmlError(f"The label could be any of {listing(found)}. Name it with {argument('label_column')}.")
    return found[0] if found else None


def level_column(depth: int) -> str:
    """The column that holds the names of a picture's folders at this depth, counted from 1."""
    return f"folder{depth}"


def title_of(column: str) -> str:
    """A column's name as users write it, without the mark of a DICOM tag."""
    return column.removeprefix(TAG)


def is_level(column: str) -> bool:
    return re.fullmatch(r"folder\d+", column) is not None


def person_columns(columns: Iterable[str]) -> list[str]:
    """Those whose names say that they identify a person, such as patient_id or MRN. DICOM's tag comes last."""
    named = [column for column in columns if vocabulary.names_the_person(column.removeprefix(TAG))]
    return sorted(named, key=lambda column: column.startswith(TAG))


def other_columns(features: Features, *known: str | None) -> list[str]:
    return [column for column in features if column not in (*known, COLUMN)]


def holds_files(feature: Any) -> bool:
    """Pictures, sound and video at any depth: their cells are bytes and paths."""
    stored = str(Features({"cell": feature}).type)
    return "binary" in stored or "extension" in stored


def is_integer(feature: Any) -> bool:
    return isinstance(feature, Value) and "int" in feature.dtype


def column_values(split: Any, column: str) -> list[Any]:
    """One column of a dataset or a stream, with no picture decoded."""
    batches = split.select_columns([column]).with_format("arrow").iter(batch_size=256)
    return [value for batch in batches for value in batch[column].to_pylist()]
