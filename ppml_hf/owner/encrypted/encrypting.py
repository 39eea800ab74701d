"""What leaves of a source's rows, and `encrypt_dataset`, which takes away all else that could name the source."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from datasets import Dataset, DatasetDict, Features, Image, IterableDataset, IterableDatasetDict, Value

from ppml_hf.owner.encrypted.batches import as_image
from ppml_hf.owner.encrypted.key import Key
from ppml_hf.owner.encrypted.splitting import Holdout, fold_of, group_names, point_out_missing_classes
from ppml_hf.owner.encrypted.transforms import Encrypt, row_record
from ppml_hf.public import internals
from ppml_hf.public.encrypted.checks import unnamed_columns
from ppml_hf.public.encrypted.descriptor import COLUMN
from ppml_hf.public.errors import BadPictureError, PpmlError, argument, listing
from ppml_hf.public.people import NearIds
from ppml_hf.public.pictures.columns import FILE, TAG, column_values, features_of, holds_files, other_columns
from ppml_hf.public.pictures.dataset import Pictures, attempt, open_pictures, point_out_skipped, row_name
from ppml_hf.public.pictures.decoding import rendering_of
from ppml_hf.public.pictures.files import Picture
from ppml_hf.public.pictures.labels import PictureClasses
from ppml_hf.public.pictures.options import PictureReading
from ppml_hf.public.pictures.pixels import Encoding
from ppml_hf.public.pictures.rendering import Rendering
from ppml_hf.public.storage.column_names import named_column

BATCH = 64
SIDE = "ppml_side"  # a passing column: the row's split, or why it was skipped

AnyDataset: TypeAlias = Dataset | DatasetDict | IterableDataset | IterableDatasetDict
Encrypted: TypeAlias = tuple[dict[str, Any], Rendering]  # a picture's cell, and how it was read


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
        keep, own = [keep] if isinstance(keep, str) else keep, other_columns(features, *pictures.tags)
        if tags := [name for name in keep if name not in own and {name, TAG + name} & {*features}]:
            raise PpmlError(f"No DICOM tag leaves, so {listing(tags)} cannot be kept. Put it in a table of labels.")
        kept = [named_column(name, own, argument("keep")) for name in keep]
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
        """The source's columns that `rows` reads."""
        return list(
            dict.fromkeys(filter(None, [*self.passed, self.person, self.holdout.group if self.holdout else None]))
        )

    def sides(self, split: str) -> list[str]:
        return [split, "test"] if self.holdout and split == "train" else [split]

    def encrypt(self, picture: Picture, record: str | None, name: str) -> Encrypted:
        return self.transform.stored(picture, record, name), rendering_of(picture, self.transform.rendering)

    def rows(self, split: str, pictures: Sequence[Encrypted], cells: Mapping[str, Any]) -> dict[str, list[Any]]:
        """The columns of `features`, and each row's split."""
        key, holdout = self.transform.key, self.holdout if split == "train" else None
        column = holdout.group if holdout else self.person
        ids = (
            [file.removeprefix(self.root) for file in cells[FILE]]
            if column == FILE
            else cells[column]
            if column
            else []
        )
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
    **reading: Any,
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
    options = PictureReading(**{name: value for name, value in reading.items() if value is not None})
    pictures = open_pictures(dataset, options, lazy=True)
    outgoing = Outgoing.of(pictures, key, encoding, keep, holdout, group)
    point_out_skipped(pictures.skipped)
    encrypted: dict[str, Any] = {}
    for name, split in pictures.splits.items():
        job = _Job(outgoing, name, options.skip_bad)
        encrypted |= job.of_dataset(split, options.num_proc) if isinstance(split, Dataset) else job.of_stream(split)
    for split in encrypted.values():
        internals.forget_origin(split, outgoing.features)
    if whole := all(isinstance(split, Dataset) for split in encrypted.values()):
        label = outgoing.label
        labels = {name: column_values(split, label) for name, split in encrypted.items()} if label else {}
        outgoing.check({name: len(split) for name, split in encrypted.items()}, labels)
    if not isinstance(dataset, dict) and len(encrypted) == 1:
        return next(iter(encrypted.values()))
    return (DatasetDict if whole else IterableDatasetDict)(encrypted)


@dataclass(frozen=True)
class _Job:
    """Encrypts one split."""

    outgoing: Outgoing
    split: str
    skip_bad: bool

    def _encrypt(self, rows: Any, numbers: list[int]) -> dict[str, Any]:
        """Skipped pictures come last, with the reason in place of their split."""
        outgoing, names = self.outgoing, (row_name(number, self.split) for number in numbers)
        pairs = zip(rows[outgoing.image], names, strict=True)
        results = [attempt(outgoing.encrypt, picture, None, name, self.skip_bad) for picture, name in pairs]
        good = [not isinstance(result, BadPictureError) for result in results]
        cells = {name: list(compress(rows[name], good)) for name in outgoing.needed}
        reasons = [str(result) for result in results if isinstance(result, BadPictureError)]
        done = outgoing.rows(self.split, list(compress(results, good)), cells)
        return {name: own + (reasons if name == SIDE else [None] * len(reasons)) for name, own in done.items()}

    def _mapped(self, split: Any, function: Any, features: Features, **options: Any) -> Any:
        image, needed = self.outgoing.image, self.outgoing.needed
        narrowed = split.with_format(None).select_columns([image, *needed]).cast_column(image, Image(decode=False))
        batching = {"batched": True, "batch_size": BATCH, "with_indices": True}
        return narrowed.map(function, features=features, remove_columns=[image, *needed], **batching, **options)

    def of_dataset(self, split: Dataset, num_proc: int) -> dict[str, Dataset]:
        features, wanted = self.outgoing.features, self.outgoing.sides(self.split)
        if not len(split):
            return {self.split: Dataset.from_dict({column: [] for column in features}, features)}
        options = {"num_proc": num_proc if num_proc > 1 else None, "writer_batch_size": BATCH, "desc": "Encrypting"}
        rows = self._mapped(split, self._encrypt, Features({**features, SIDE: Value("string")}), **options)
        sides, rows = np.array(column_values(rows, SIDE), object), rows.remove_columns(SIDE)
        skipped = [side for side in sides if side not in wanted]
        if len(skipped) == len(rows):
            raise PpmlError(f"The {self.split} split holds no picture that can be read. {skipped[0]}")
        point_out_skipped(skipped)
        parts = {side: rows.select(np.flatnonzero(sides == side), keep_in_memory=True) for side in wanted}
        return {side: part for side, part in parts.items() if len(part)}

    def of_stream(self, split: IterableDataset) -> dict[str, IterableDataset]:
        features = self.outgoing.features
        return {
            side: self._mapped(split, partial(self._only, side), features) for side in self.outgoing.sides(self.split)
        }

    def _only(self, side: str, rows: Any, numbers: list[int]) -> dict[str, Any]:
        cells, image = self._encrypt(rows, numbers), self.outgoing.image
        sides = cells.pop(SIDE)
        point_out_skipped([other for other in sides if other not in self.outgoing.sides(self.split)])
        cells = {name: list(compress(column, (its == side for its in sides))) for name, column in cells.items()}
        return cells | {image: [as_image(cell["bytes"]) for cell in cells[image]]}  # which a stream does not decode
