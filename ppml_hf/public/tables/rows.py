"""Cells as the types that a schema gives them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.storage.column_names import find_column
from ppml_hf.public.tables import values
from ppml_hf.public.tables.schema import MAX_BOUND, Column, Schema
from ppml_hf.public.tables.source import Cells


@dataclass(frozen=True)
class Rows:
    """The released columns, numbers as float64 and categories as text, and each row's class number."""

    features: pa.Table
    labels: NDArray[np.int64] | None

    def __len__(self) -> int:
        return self.features.num_rows

    def take(self, places: NDArray[Any]) -> "Rows":
        return Rows(self.features.take(places), None if self.labels is None else self.labels[places])

    def numbers(self, name: str) -> NDArray[np.float64]:
        return self.features[name].to_numpy()


def typed_rows(cells: Cells, schema: Schema, labelled: bool = True) -> Rows:
    wanted = [*(column.name for column in schema.released), *([schema.label] if labelled else [])]
    exact = {schema.label, *(column.name for column in schema.columns)}
    spare = [name for name in cells.table.column_names if name not in exact]
    present = set(cells.table.column_names)
    found = {name: name if name in present else find_column(name, spare) for name in wanted}
    if missing := [name for name in wanted if found[name] is None]:
        raise PpmlError(
            f"{cells.name} has no column {listing(missing)}. Rename its own with {argument('renaming')}, or add it."
        )
    text = {name: cells.table[own] for name, own in found.items()}
    mark = cells.decimal or values.decimal_mark(text[c.name] for c in schema.released if c.type != "category")
    features = {
        c.name: _categories(text[c.name], c) if c.type == "category" else _numbers(text[c.name], c, mark, cells)
        for c in schema.released
    }
    return Rows(pa.table(features), _labels(text[schema.label], schema, cells.name) if labelled else None)


def _numbers(text: Any, column: Column, mark: str | None, cells: Cells) -> pa.Array:
    numbers, bad = values.numbers(text, mark, grouped=cells.decimal is not None)
    if bad.any():
        raise values.not_a_number(column.name, bad, cells.name)
    return pa.array(numbers, from_pandas=True)


def require_whole(rows: Rows, schema: Schema, source: str) -> None:
    """A clear integer is released as it is, so it has to be one."""
    for column in schema.clear:
        numbers = rows.numbers(column.name) if column.type == "integer" else np.zeros(0)
        if (bad := np.isfinite(numbers) & ((numbers != np.round(numbers)) | (abs(numbers) > MAX_BOUND))).any():
            raise PpmlError(
                f"Row {bad.argmax() + 1} of {source} has no whole number of up to 15 digits in {column.name!r}. "
                "Mend the cell, or give the column `type: real` in the schema."
            )


def _categories(text: Any, column: Column) -> pa.Array:
    """In the schema's spelling. A declared value wins over a word for missing, as NA may be North America."""
    known = {values.spelling(value): value for value in column.values}

    def spelled(cell: str | None) -> str | None:
        return cell and known.get(values.spelling(cell), None if values.is_missing(cell) else cell)

    return values.per_value(text, spelled, pa.string())


def _labels(text: Any, schema: Schema, source: str) -> NDArray[np.int64]:
    labels = values.codes(text, schema.classes)
    if (bad := labels < 0).any():
        raise PpmlError(
            f"Row {bad.argmax() + 1} of {source} has a label that is missing or not among the schema's classes "
            f"({listing(schema.classes)}); {bad.sum():,} such rows. "
            f"Translate the labels with {argument('renaming')}, or mend the rows."
        )
    return labels
