"""The rows that a run trains on, and their batches."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from datasets import ClassLabel, Dataset, Features, Image, Value

from ppml_hf.provider.encrypted.sites import Site
from ppml_hf.public.encrypted.descriptor import COLUMN, Descriptor, single_descriptor
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.models.class_matching import places_among
from ppml_hf.public.models.vit import Normalizer
from ppml_hf.public.pictures import columns
from ppml_hf.public.pictures.files import name_of, naming_failures, open_file
from ppml_hf.public.pictures.pixels import encrypted_pixels, plain_pixels

# The names of the model's own arguments, because Trainer drops every other column unless it is told not to.
PICTURE, LABEL = "pixel_values", "labels"
FEATURES = Features({PICTURE: Image(decode=False), LABEL: Value("int64")})


def class_numbers(site: Site, classes: list[str]) -> dict[Any, int]:
    """The number among the run's classes that each value of a site's label column stands for."""
    places = places_among(site.classes.names, classes)
    return {value: place for value, own in site.classes.numbers.items() if (place := places[own]) is not None}


def labelled_rows(site: Site, split: str, classes: list[str]) -> Any:
    """A split's labelled rows, in the two columns that all sites share. No picture is decoded or copied."""
    rows, numbers = site.splits[split], class_numbers(site, classes)
    if not isinstance(rows, Dataset):
        rows = rows.filter(numbers.__contains__, input_columns=site.label)
        others = [column for column in columns.features_of(site.splits[split]) if column not in FEATURES]
        return rows.map(
            _Row(site.image, site.label, numbers, site.descriptor), remove_columns=others, features=FEATURES
        )
    values = columns.column_values(rows, site.label)
    if isinstance(rows.features[site.label], ClassLabel) and any((v or 0) >= len(site.classes.names) for v in values):
        raise PpmlError(f"{site.label!r} holds numbers beyond its {len(site.classes.names)} declared classes.")
    labels = np.array([numbers.get(value, columns.UNLABELLED) for value in values], np.int64)
    rows = rows.select_columns([site.image])
    rows = (rows if site.image == PICTURE else rows.rename_column(site.image, PICTURE)).add_column(LABEL, labels)
    return rows.select(np.flatnonzero(labels != columns.UNLABELLED), keep_in_memory=True)


def content(cell: dict[str, Any] | None, encrypted: bool) -> bytes:
    """What identifies a picture, wherever its folder is moved. An encrypted row's path is never followed."""
    if encrypted:
        return (cell or {}).get("bytes") or b""
    with naming_failures(name_of(cell)), open_file(cell) as file:
        return file.read()


@dataclass(frozen=True)
class _Row:
    image: str
    label: str
    numbers: dict[Any, int]
    descriptor: Descriptor | None

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        if self.descriptor is not None:  # a stream cannot be checked in advance
            single_descriptor({self.descriptor.to_json(), row[COLUMN]})
        return {PICTURE: row[self.image], LABEL: self.numbers[row[self.label]]}


@dataclass(frozen=True)
class Collator:
    """Decodes and normalises. Nothing resizes, crops or flips an encrypted picture."""

    descriptor: Descriptor | None
    size: int
    normalize: Normalizer
    window: str | None = None  # for plain pictures

    def __call__(self, rows: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
        if not FEATURES.keys() <= rows[0].keys():
            raise PpmlError(
                "This collator takes the datasets that `trainer_parts` returns, whose key it has checked and whose "
                "classes it has numbered for the model. Pass your dataset to `trainer_parts`."
            )
        pictures = [
            encrypted_pixels(row[PICTURE], self.size)
            if self.descriptor
            else plain_pixels(row[PICTURE], self.size, window=self.window)
            for row in rows
        ]
        return {PICTURE: self.normalize(pictures), LABEL: torch.tensor([row[LABEL] for row in rows])}
