"""The rows that a run trains on, and their batches."""

import hashlib
import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from datasets import Dataset, Features, Image, List, Value
from numpy.typing import NDArray

from ppml_hf.data.people import person_ids
from ppml_hf.data.pictures import columns
from ppml_hf.data.pictures.files import name_of, naming_failures, open_file
from ppml_hf.data.pictures.labels import UNLABELLED
from ppml_hf.data.pictures.pixels import encrypted_pixels, plain_pixels
from ppml_hf.data.pictures.rendering import Rendering
from ppml_hf.encrypted.descriptor import COLUMN, FOLDS, Descriptor, single_descriptor
from ppml_hf.encrypted.provider.sites import SiteDataset, renumbered
from ppml_hf.errors import PpmlError
from ppml_hf.models.pictures.vit import Normalizer
from ppml_hf.storage.records import Integers

# The names of the model's own arguments, because Trainer drops every other column unless it is told not to.
PICTURE, LABEL = "pixel_values", "labels"
DRAW = "draw"  # from 0 to 1, and equal for the rows that must stay on one side of a split
HASH_VALUES = 2**32  # of a hash of four bytes


def is_labelled(targets: Integers) -> NDArray[np.bool_]:
    return (targets != UNLABELLED).any(1) if targets.ndim == 2 else targets != UNLABELLED


def labelled_rows(site: SiteDataset, split: str, classes: list[str], draws: bool = False) -> Any:
    """A split's labelled rows, in the columns that all sites share. No picture is decoded or copied."""
    rows, label = site.splits[split], List(Value("int64")) if site.classes.multi_label else Value("int64")
    read = _Reader(replace(site, splits={}), classes, draws)
    if not isinstance(rows, Dataset):
        features = Features({PICTURE: Image(decode=False), LABEL: label} | ({DRAW: Value("float64")} if draws else {}))
        others = [column for column in columns.features_of(rows) if column not in features]
        rows = rows.filter(read.has_label, input_columns=site.label)
        return rows.map(read, remove_columns=others, features=features)
    values = columns.column_values(rows, site.label)
    targets, pictures = read.targets(values), rows.select_columns([site.image])
    if site.image != PICTURE:
        pictures = pictures.rename_column(site.image, PICTURE)
    pictures = pictures.add_column(LABEL, targets.tolist(), feature=label)
    if draws:
        pictures = pictures.add_column(DRAW, [read.draw(row) for row in rows])
    return pictures.select(np.flatnonzero(is_labelled(targets)), keep_in_memory=True)


def content(cell: dict[str, Any] | None, encrypted: bool) -> bytes:
    """What identifies a picture, wherever its folder is moved. An encrypted row's path is never followed."""
    if encrypted:
        return (cell or {}).get("bytes") or b""
    with naming_failures(name_of(cell)), open_file(cell) as file:
        return file.read()


@dataclass(frozen=True)
class _Reader:
    site: SiteDataset
    classes: list[str]
    draws: bool

    def targets(self, cells: list[Any]) -> Integers:
        return renumbered(self.site.classes.targets(cells), self.site.classes.names, self.classes)

    def has_label(self, cell: Any) -> bool:
        return bool(is_labelled(self.targets([cell]))[0])

    def draw(self, row: dict[str, Any]) -> float:
        """By the patient's fold or id, or else by the picture, so that it holds as the dataset grows."""
        site = self.site
        if site.descriptor and (fold := Descriptor.from_json(row[COLUMN]).fold) is not None:
            return (fold + 0.5) / FOLDS
        if site.person and (person := person_ids([row[site.person]], "same")[0].as_py()):
            return int.from_bytes(hashlib.sha256(person.encode()).digest()[:4]) / HASH_VALUES
        return zlib.crc32(content(row[site.image], site.descriptor is not None)) / HASH_VALUES

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        if self.site.descriptor is not None:  # a stream cannot be checked in advance
            single_descriptor({self.site.descriptor.to_json(), row[COLUMN]})
        cells = {PICTURE: row[self.site.image], LABEL: self.targets([row[self.site.label]])[0].tolist()}
        return cells | {DRAW: self.draw(row)} if self.draws else cells


@dataclass(frozen=True)
class Collator:
    """Decodes and normalises. Nothing resizes, crops or flips an encrypted picture."""

    descriptor: Descriptor | None
    size: int
    normalize: Normalizer
    rendering: Rendering  # for plain pictures

    def __call__(self, rows: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
        if not {PICTURE, LABEL} <= rows[0].keys():
            raise PpmlError(
                "This collator takes the datasets that `trainer_parts` returns, whose key it has checked and whose "
                "classes it has numbered for the model. Pass your dataset to `trainer_parts`."
            )
        pictures = [
            encrypted_pixels(row[PICTURE], self.size)
            if self.descriptor
            else plain_pixels(row[PICTURE], self.size, rendering=self.rendering)
            for row in rows
        ]
        return {PICTURE: self.normalize(pictures), LABEL: torch.tensor([row[LABEL] for row in rows])}
