"""The names by which people call the splits, in folders and in a column."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from datasets import ClassLabel, Dataset, IterableDataset

from ppml_hf.public.encrypted.descriptor import COLUMN
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.pictures.columns import column_values, features_of
from ppml_hf.public.reporting import warn
from ppml_hf.public.storage.column_names import find_column

Splits = dict[str, Dataset | IterableDataset]

ORDER = ("train", "validation", "test")
SPELLINGS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("validation", "valid", "val", "dev"), "validation"
)


def split_called(name: object) -> str | None:
    return SPELLINGS.get(str(name).strip().casefold())


def split_column(columns: Iterable[str]) -> str | None:
    return find_column("split", columns)


def by_split_column(splits: Splits, source: str) -> Splits:
    """A source's only split, divided as its `split` column says. A column that names no split means something else."""
    if len(splits) != 1:
        return splits
    (rows,) = splits.values()
    features = features_of(rows)
    if COLUMN in features or (column := split_column(features)) is None:
        return splits
    cells, feature = column_values(rows, column), features[column]
    spelled = dict(enumerate(feature.names)) if isinstance(feature, ClassLabel) else {}
    sides = [split_called(spelled.get(cell, cell) if spelled else cell) for cell in cells]
    if not any(sides):
        warn(f"The column {column!r} of {source} holds none of train, validation and test, so it divides nothing.")
        return splits
    if None in sides:
        raise PpmlError(
            f"Row {sides.index(None) + 1} of {source} has neither train, validation nor test in the column "
            f"{column!r}. Fill it in, or rename the column to have it ignored."
        )

    def part(side: str) -> Any:
        if isinstance(rows, Dataset):
            return rows.select(np.flatnonzero(np.array(sides) == side), keep_in_memory=True)
        wanted = {cell for cell, its_side in zip(cells, sides, strict=True) if its_side == side}
        # On Arrow batches, so that no picture is decoded.
        arrow = rows.with_format("arrow")
        kept = arrow.filter(lambda batch: np.isin(batch[column].to_pylist(), list(wanted)), batched=True, batch_size=64)
        return kept.with_format(None)

    return {side: part(side) for side in ORDER if side in sides}
