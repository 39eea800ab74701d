"""What leaves of a source's rows, the one loop that encrypts them, and `encrypt_dataset`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, TypeAlias, Unpack

import numpy as np
import pyarrow as pa
from datasets import Dataset, DatasetDict, Features, Image, IterableDataset, IterableDatasetDict, Value

from ppml_hf import internals
from ppml_hf.data.people import NearIds
from ppml_hf.data.pictures.columns import FILE, TAG, column_values, features_of, holds_files, other_columns
from ppml_hf.data.pictures.dataset import Pictures, open_pictures, point_out_skipped
from ppml_hf.data.pictures.decoding import rendering_of
from ppml_hf.data.pictures.files import Picture
from ppml_hf.data.pictures.labels import PictureClasses
from ppml_hf.data.pictures.objects import gathered
from ppml_hf.data.pictures.options import PictureOptions, PictureReading
from ppml_hf.data.pictures.pixels import Encoding
from ppml_hf.data.pictures.rendering import Rendering
from ppml_hf.encrypted.checks import unnamed_columns
from ppml_hf.encrypted.descriptor import COLUMN
from ppml_hf.encrypted.owner.key import Key
from ppml_hf.encrypted.owner.splitting import Holdout, fold_of, group_names, point_out_missing_classes
from ppml_hf.encrypted.owner.transforms import Encrypt, row_record
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.storage.column_names import named_column

SIDE = "ppml_side"  # a passing column: the row's split

AnyDataset: TypeAlias = Dataset | DatasetDict | IterableDataset | IterableDatasetDict
Encrypted: TypeAlias = tuple[dict[str, Any], Rendering]  # a picture's cell, and how it was read
Columns: TypeAlias = dict[str, list[Any]]


@dataclass(frozen=True)
class Outgoing:
    """Which columns leave the owner's machine, in what form, and in which split."""

    transform: Encrypt
    image: str
    label: str | None
    classes: PictureClasses | None
    passed: Features  # the label and the kept columns, as they will be stored
    named: tuple[str, ...]  # those of them that leave only because the owner named them
    holdout: Holdout | None
    person: str | None  # set where the provider will need folds
    near_ids: NearIds
    root: str  # left out of the name of a file of frames, so that it keeps its side when the source is moved

    @classmethod
    def of(
        cls,
        pictures: Pictures,
        key: Key,
        encoding: Encoding | str,
        keep: Sequence[str],
        holdout: float | None,
        group: str | None,
    ) -> "Outgoing":
        features, image, label, reading = pictures.features, pictures.image, pictures.label, pictures.reading
        if any(COLUMN in features_of(split) for split in pictures.splits.values()):
            raise PpmlError(f"{pictures.name} is already encrypted: it has a `ppml` column. Use the plain source.")
        keep = [keep] if isinstance(keep, str) else keep
        keepable = other_columns(features, *pictures.tags)
        if tags := [name for name in keep if name not in keepable and {name, TAG + name} & {*features}]:
            raise PpmlError(f"No DICOM tag leaves, so {listing(tags)} cannot be kept. Put it in a table of labels.")
        kept = [named_column(name, keepable, argument("keep")) for name in keep]
        passed = Features({name: features[name] for name in features if name in (label, *kept) and name != image})
        if risky := [name for name in passed if holds_files(passed[name])]:
            raise PpmlError(f"{listing(risky)} would carry plain files to the provider, and cannot be kept.")
        if any({image, *passed} - set(features_of(split)) for split in pictures.splits.values()):
            raise PpmlError(f"Not every split has the columns {listing([image, *passed])}. Give them the same ones.")
        if label and pictures.classes:
            passed[label] = pictures.classes.feature
        listed = [label] if label and reading.classes else []
        named = (*listed, *unnamed_columns(passed, image, listed))
        cut, person = Holdout.of(pictures, key, holdout, group), None
        if cut is None and pictures.person and len(pictures.splits) == 1:
            person = pictures.person if pictures.people(next(iter(pictures.splits))).any() else None
        transform = Encrypt(key, image, encoding, reading.window, reading.mask)
        return cls(
            transform,
            image,
            label,
            pictures.classes,
            passed,
            named,
            cut,
            person,
            reading.near_ids,
            str(Path(pictures.name)),
        )

    @property
    def features(self) -> Features:
        return Features({self.image: Image(), **self.passed, COLUMN: Value("string")})

    @property
    def needed(self) -> list[str]:
        """The source's columns that are read."""
        return list(
            dict.fromkeys(filter(None, [*self.passed, self.person, self.holdout.group if self.holdout else None]))
        )

    def sides(self, split: str) -> list[str]:
        return [split, "test"] if self.holdout and split == "train" else [split]

    def parts(self, pictures: Pictures) -> Iterator[tuple[str, Columns]]:
        """A few encrypted rows at a time, with the split that they go to."""
        for batch in pictures.batches(self._encrypt, "Encrypting", columns=self.needed):
            rows = self._rows(batch.split, batch.results, batch.cells)
            sides = rows.pop(SIDE)
            for side in self.sides(batch.split):
                taken = [row_side == side for row_side in sides]
                yield side, {name: list(compress(cells, taken)) for name, cells in rows.items()}

    def _encrypt(self, picture: Picture, record: str | None, name: str) -> Encrypted:
        return self.transform.stored(picture, record, name), rendering_of(picture, self.transform.rendering)

    def _rows(self, split: str, pictures: Sequence[Encrypted], cells: Mapping[str, Any]) -> Columns:
        """The columns of `features`, and each row's split."""
        key, holdout = self.transform.key, self.holdout if split == "train" else None
        column = holdout.group if holdout else self.person
        ids = cells[column] if column else []
        if column == FILE:
            ids = [file.removeprefix(self.root) for file in ids]
        groups = group_names(ids, self.near_ids if holdout else "same") if column else [""] * len(pictures)
        rows = {self.image: [cell for cell, _ in pictures], **{name: list(cells[name]) for name in self.passed}}
        if self.label and self.classes:
            rows[self.label] = self.classes.encode(rows[self.label])
        rows[COLUMN], rows[SIDE] = [], []
        for (cell, rendering), group in zip(pictures, groups, strict=True):
            rows[COLUMN].append(row_record(key, rendering, self.named, None if holdout else fold_of(key, group)))
            rows[SIDE].append("test" if holdout and holdout.takes(cell, group) else split)
        return rows

    def check(self, counts: Mapping[str, int], labels: Mapping[str, list[Any]]) -> None:
        """After all rows are written. `labels` has each split's stored cells."""
        if self.holdout:
            self.holdout.check(counts.get("train", 0), counts.get("test", 0))
        if self.classes:
            point_out_missing_classes(labels, self.classes.names)


def encrypt_dataset(
    dataset: AnyDataset,
    key: Key,
    *,
    keep: Sequence[str] = (),
    encoding: Encoding | str = Encoding.BMP,
    holdout: float | None = None,
    group: str | None = None,
    **reading: Unpack[PictureOptions],
) -> AnyDataset:
    """Encrypt a dataset's pictures, and drop every other column but the label. It is obfuscation, not secrecy.

    Args:
        dataset: A `Dataset`, a `DatasetDict`, or a streaming one of either. A transform that was set with
            `with_transform` is applied first.
        key: The owner's key.
        keep: Other columns to pass on, in the clear.
        encoding: "bmp" is the fastest, and "png" the smallest. Both are lossless.
        holdout: Move about this share of the training split's people (or pictures, where none are named) to a `test`
            split. Under one key, each keeps their side when the dataset grows.
        group: With `holdout`, a column of larger units, such as families, whose rows stay on one side.
        **reading: How to read the pictures: the options of `PictureReading`.

    Returns:
        A dataset of the same kind, with the `ppml` column. With `holdout` or a `split` column, a dictionary of splits.

    Example:
        >>> ppml_hf.encrypt_dataset(pictures, key).column_names
        ['image', 'label', 'ppml']
    """
    given: dict[str, Any] = {name: value for name, value in reading.items() if value is not None}
    pictures = open_pictures(dataset, PictureReading(**given), lazy=True)
    outgoing = Outgoing.of(pictures, key, encoding, keep, holdout, group)
    point_out_skipped(pictures.skipped)
    encrypted: dict[str, Any] = {}
    for name, split in pictures.splits.items():
        one = pictures.only(name)
        encrypted |= _at_once(outgoing, one) if isinstance(split, Dataset) else _lazily(outgoing, one)
    for split in encrypted.values():
        internals.forget_origin(split, outgoing.features)
    if whole := all(isinstance(split, Dataset) for split in encrypted.values()):
        label = outgoing.label
        labels = {name: column_values(split, label) for name, split in encrypted.items()} if label else {}
        outgoing.check({name: len(split) for name, split in encrypted.items()}, labels)
    if not isinstance(dataset, dict) and len(encrypted) == 1:
        return next(iter(encrypted.values()))
    return (DatasetDict if whole else IterableDatasetDict)(encrypted)


def _at_once(outgoing: Outgoing, pictures: Pictures) -> dict[str, Dataset]:
    """The sides of one split. They lie in memory where the split does, and else in a temporary file."""
    ((name, split),) = pictures.splits.items()
    features, pictures = outgoing.features, replace(pictures, skipped=[])
    sides: list[str] = []

    def tables() -> Iterator[pa.Table]:
        for side, part in outgoing.parts(pictures):
            sides.extend(side for _ in part[COLUMN])
            yield pa.table(part, schema=features.arrow_schema)

    rows = gathered(tables(), features, on_disk=bool(split.cache_files))
    if not len(split):
        return {name: rows}
    if not sides:
        raise PpmlError(f"The {name} split holds no picture that can be read. {pictures.skipped[0]}")
    places = {side: np.flatnonzero(np.array(sides) == side) for side in outgoing.sides(name) if side in sides}
    return {side: rows.select(taken, keep_in_memory=True) for side, taken in places.items()}


def _lazily(outgoing: Outgoing, pictures: Pictures) -> dict[str, IterableDataset]:
    """The sides of one stream, each of which reads it anew at every pass."""
    (name,) = pictures.splits
    return {
        side: IterableDataset.from_generator(partial(_rows_of_side, outgoing, pictures, side), outgoing.features)
        for side in outgoing.sides(name)
    }


def _rows_of_side(outgoing: Outgoing, pictures: Pictures, wanted: str) -> Iterator[dict[str, Any]]:
    for side, part in outgoing.parts(replace(pictures, skipped=[])):
        if side == wanted:
            yield from (dict(zip(part, cells, strict=True)) for cells in zip(*part.values(), strict=True))
