"""The names by which people call the splits, in folders and in a column."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from datasets import ClassLabel, Dataset, IterableDataset

from ppml_hf.data.pictures.columns import column_values, features_of
from ppml_hf.data.pictures.labels import label_text
from ppml_hf.encrypted.descriptor import COLUMN
from ppml_hf.errors import PpmlError, argument
from ppml_hf.reporting import say
from ppml_hf.storage.column_names import find_column, folded

Splits = dict[str, Dataset | IterableDataset]

ORDER = ("train", "validation", "test")
SPELLINGS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("validation", "valid", "val", "dev"), "validation"
)


def split_called(name: object) -> str | None:
    return SPELLINGS.get(re.sub(r"[ _-]?(set|data|images|split)$", "", str(name).strip().casefold()))


def split_column(columns: Iterable[str]) -> str | None:
    return find_column("split", columns)


def require_agreement(splits: Splits, source: object) -> None:
    """Between split folders and a `split` column."""
    for side, rows in splits.items():
        column = split_column(features_of(rows))
        if column and {split_called(cell) for cell in column_values(rows, column)} - {None, side}:
            raise PpmlError(
                f"Some pictures lie in the {side} folder of {source}, but the column {column!r} names another split. "
                "Make them agree."
            )


def by_split_column(splits: Splits, source: str, named: str | None = None, test: Sequence[str] = ()) -> Splits:
    """A source's only split, divided by the `named` column or by `split`. The values in `test` make the test split."""
    if len(splits) != 1:
        if named:
            raise PpmlError(f"{source} has its splits already. Leave out {argument('split_by')}.")
        return splits
    (rows,) = splits.values()
    features = features_of(rows)
    if COLUMN in features or (column := named or split_column(features)) is None:
        return splits
    cells, feature = column_values(rows, column), features[column]
    spelled = dict(enumerate(feature.names)) if isinstance(feature, ClassLabel) else {}
    texts, tested = (
        [folded(label_text(spelled.get(cell, cell) if spelled else cell)) for cell in cells],
        set(map(folded, test)),
    )
    if tested - set(texts):
        raise PpmlError(f"A value of {argument('split_by')} is in no picture's {column!r}. Check its spelling.")

    def side_of(text: str) -> str | None:
        if not (test and text):
            return split_called(text)
        return "test" if text in tested else "train"

    sides = list(map(side_of, texts))
    if not (any(sides) or named):
        say(f"The column {column!r} of {source} holds none of train, validation and test, so it divides nothing.")
        return splits
    if None in sides:
        raise PpmlError(
            f"Row {sides.index(None) + 1} of {source} has neither train, validation nor test in the column "
            f"{column!r}. Fill it in, or name the values of the test split with {argument('split_by', 'COLUMN=A,B')}."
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
