"""`encrypt_dataset`: the transform, with everything else that could name or show the source taken away."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from datasets import Dataset, DatasetDict, Features, IterableDataset, IterableDatasetDict, Value

from ppml_hf.owner.encrypted.batches import as_image
from ppml_hf.owner.encrypted.key import Key
from ppml_hf.owner.encrypted.splitting import Holdout, point_out_missing_classes
from ppml_hf.owner.encrypted.transforms import Encrypt
from ppml_hf.owner.pictures.reader import attempt, point_out_skipped, row_name
from ppml_hf.owner.pictures.selection import Selection
from ppml_hf.public import internals
from ppml_hf.public.encrypted.descriptor import COLUMN
from ppml_hf.public.errors import BadPictureError, PpmlError
from ppml_hf.public.pictures import notices
from ppml_hf.public.pictures.columns import column_values, features_of
from ppml_hf.public.pictures.objects import object_splits
from ppml_hf.public.pictures.pixels import Encoding
from ppml_hf.public.pictures.splits import by_split_column, split_column
from ppml_hf.public.pictures.window import WindowLike
from ppml_hf.public.reporting import warn

BATCH = 64
SIDE = "ppml_side"  # a passing column: the row's split, or why it was skipped

AnyDataset: TypeAlias = Dataset | DatasetDict | IterableDataset | IterableDatasetDict


def encrypt_dataset(
    dataset: AnyDataset,
    key: Key,
    *,
    image_column: str | None = None,
    label_column: str | None = None,
    keep: Sequence[str] = (),
    encoding: Encoding | str = Encoding.BMP,
    num_proc: int | None = None,
    window: WindowLike = None,
    skip_bad: bool = False,
    holdout: float | None = None,
    group: str | None = None,
) -> AnyDataset:
    """Encrypt a dataset's pictures, and drop every other column but the label. It is obfuscation, not secrecy.

    Args:
        dataset: A `Dataset`, a `DatasetDict`, or a streaming one of either. A transform that was set with
            `with_transform` is applied first.
        key: The owner's key.
        image_column: The picture column, where there is a doubt.
        label_column: The label column, or "none", where there is a doubt.
        keep: Other columns to pass on, in the clear.
        encoding: "bmp" is the fastest, and "png" the smallest. Both are lossless.
        num_proc: Processes to work in. A stream is encrypted as it is read, in one.
        window: For scans of more than 8 bits, the values that become black and white, such as `(0, 4095)`, or "auto".
        skip_bad: Leave out unreadable pictures with a warning, instead of stopping at the first.
        holdout: Move about this share of the training rows to a `test` split. Under one key, a picture keeps its side
            when the dataset grows.
        group: With `holdout`, a column, such as the patient's, whose rows stay on one side.

    Returns:
        A dataset of the same kind, with the `ppml` column. With `holdout`, a dictionary of such splits.

    Example:
        >>> ppml_hf.encrypt_dataset(pictures, key).column_names
        ['image', 'label', 'ppml']
    """
    splits = object_splits(dataset)
    if any(COLUMN in features_of(split) for split in splits.values()):
        raise PpmlError("The dataset is already encrypted: it has a `ppml` column. Use the plain source.")
    several = isinstance(dataset, dict) or holdout is not None
    if several:
        splits = by_split_column(splits, "the dataset")
    selection = Selection.of(splits, image_column, label_column, keep)
    if not several and (column := split_column(selection.dropped)):
        warn(f"The column {column!r} is dropped. To have it divide the rows, pass DatasetDict(train=dataset).")
    transform, cut = Encrypt(key, selection.image, encoding, window), Holdout.of(splits, key, holdout, group)
    encrypted: dict[str, Any] = {}
    for name, split in splits.items():
        job = _Job(transform, selection, name, cut if name == "train" else None, skip_bad)
        encrypted |= job.of_dataset(split, num_proc) if isinstance(split, Dataset) else job.of_stream(split)
    for split in encrypted.values():
        internals.forget_origin(split, selection.features(encrypted=True))
    whole = all(isinstance(split, Dataset) for split in encrypted.values())
    if whole and selection.label:
        labels = {name: Counter(column_values(split, selection.label)) for name, split in encrypted.items()}
        point_out_missing_classes(labels, selection.classes.names if selection.classes else None)
    if not several:
        return encrypted["train"]
    return (type(dataset) if isinstance(dataset, dict) else DatasetDict if whole else IterableDatasetDict)(encrypted)


@dataclass(frozen=True)
class _Job:
    """Encrypts one split."""

    transform: Encrypt
    selection: Selection
    split: str
    holdout: Holdout | None
    skip_bad: bool
    findings: Counter[str] = field(default_factory=Counter)

    @property
    def sides(self) -> list[str]:
        return [self.split, *(["test"] if self.holdout else [])]

    def _encrypt(self, rows: Any, numbers: list[int]) -> dict[str, Any]:
        selection, holdout = self.selection, self.holdout
        groups = rows[holdout.group] if holdout and holdout.group else [None] * len(numbers)
        cells, sides = [], []
        for picture, group, number in zip(rows[selection.image], groups, numbers, strict=True):
            with notices.counting(self.findings):
                cell = attempt(self.transform.stored, picture, None, row_name(number, self.split), self.skip_bad)
            bad = isinstance(cell, BadPictureError)
            cells.append(None if bad else cell)
            sides.append(str(cell) if bad else "test" if holdout and holdout.takes(cell, group) else self.split)
        record = replace(self.transform.descriptor, kept=selection.named).to_json()
        return {selection.image: cells, **selection.pass_on(rows), COLUMN: [record] * len(cells), SIDE: sides}

    def _mapped(self, split: Any, function: Any, features: Features, **options: Any) -> Any:
        narrowed = self.selection.narrow(split, self.holdout.group if self.holdout else None)
        gone = [column for column in features_of(narrowed) if column not in features]
        batching = {"batched": True, "batch_size": BATCH, "with_indices": True}
        return narrowed.map(function, features=features, remove_columns=gone, **batching, **options)

    def of_dataset(self, split: Dataset, num_proc: int | None) -> dict[str, Dataset]:
        features = self.selection.features(encrypted=True)
        if not len(split):
            return {self.split: Dataset.from_dict({column: [] for column in features}, features)}
        options = {"num_proc": num_proc, "writer_batch_size": BATCH, "desc": "Encrypting"}
        rows = self._mapped(split, self._encrypt, Features({**features, SIDE: Value("string")}), **options)
        notices.report(self.findings)
        sides, rows = np.array(column_values(rows, SIDE), object), rows.remove_columns(SIDE)
        skipped = [side for side in sides if side not in self.sides]
        if len(skipped) == len(rows):
            raise PpmlError(f"The {self.split} split holds no picture that can be read. {skipped[0]}")
        point_out_skipped(skipped)
        parts = {side: rows.select(np.flatnonzero(sides == side), keep_in_memory=True) for side in self.sides}
        if self.holdout:
            self.holdout.check(*map(len, parts.values()))
        return {side: part for side, part in parts.items() if len(part)}

    def of_stream(self, split: IterableDataset) -> dict[str, IterableDataset]:
        def only(side: str) -> Any:
            def encrypt(rows: Any, numbers: list[int]) -> dict[str, Any]:
                cells = self._encrypt(rows, numbers)
                sides = cells.pop(SIDE)
                point_out_skipped([other for other in sides if other not in self.sides])
                cells = {
                    name: [cell for cell, its in zip(column, sides, strict=True) if its == side]
                    for name, column in cells.items()
                }
                # A stream does not decode what `map` returns.
                return cells | {self.selection.image: [as_image(cell["bytes"]) for cell in cells[self.selection.image]]}

            return self._mapped(split, encrypt, self.selection.features(encrypted=True))

        return {side: only(side) for side in self.sides}
