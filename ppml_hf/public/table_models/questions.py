"""Reading the rows that a model is asked about, and saying where they differ from those that it learned from."""

from collections import Counter
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ppml_hf.public.errors import argument, listing
from ppml_hf.public.reporting import warn
from ppml_hf.public.tables import values
from ppml_hf.public.tables.rows import Rows, typed_rows
from ppml_hf.public.tables.schema import Column, Schema
from ppml_hf.public.tables.source import Cells, open_table

MOST_NAMED = 10  # columns
FEWEST_ROWS = 5  # in fewer, an empty column is only a few missing cells


def open_questions(table: Any, schema: Schema | None, **reading: Any) -> Cells:
    """Empty rows stay, so that answers line up with the table. Those that spreadsheets leave at a file's end go."""
    cells = open_table(table, schema=schema, keep_empty=True, **reading)
    if not isinstance(table, str | Path):
        return cells
    filled = np.flatnonzero(reduce(pc.or_, map(pc.is_valid, cells.table.columns)).to_numpy())
    return replace(cells, table=cells.table.slice(0, filled[-1] + 1)) if len(filled) else cells


def question_rows(cells: Cells, schema: Schema, labelled: bool = False, skip_unlabelled: bool = False) -> Rows:
    rows = typed_rows(cells, schema, labelled, skip_unlabelled=skip_unlabelled)
    if len(rows) < cells.table.num_rows:
        warn(f"Left out {cells.table.num_rows - len(rows):,} row(s) of {cells.name} that have no label.")
    if len(empty := np.flatnonzero(says_nothing(rows))):
        warn(
            f"{len(empty):,} row(s) of {cells.name} have no value in any of the model's columns (row "
            f"{listing(empty + 1)}). Each gets the commonest class, and the classes' shares as its probabilities."
        )
    doubts = [doubt for column in schema.released if (doubt := _doubt(rows, column))]
    for doubt in doubts[:MOST_NAMED]:
        warn(doubt)
    if len(doubts) > MOST_NAMED:
        warn(f"{len(doubts) - MOST_NAMED} more columns are empty, or hold values that the model does not know.")
    return rows


def says_nothing(rows: Rows) -> NDArray[np.bool_]:
    """The rows in which every cell is missing."""
    empty = np.ones(len(rows), bool)
    for cells in rows.features.columns:
        missing = cells.is_null() if pa.types.is_floating(cells.type) else pc.equal(cells, values.MISSING_VALUE)
        if not (empty := empty & missing.fill_null(True).to_numpy()).any():
            break
    return empty


def _doubt(rows: Rows, column: Column) -> str | None:
    cells = rows.features[column.name].drop_null()
    if len(rows) >= FEWEST_ROWS and set(pc.unique(cells).to_pylist()) <= {values.MISSING_VALUE}:
        return f"The column {column.name!r} is empty in all {len(rows):,} rows, so the model answers without it."
    if column.type == "category":
        unknown = Counter(cells.filter(values.codes(cells, column.values) < 0).to_pylist())
        if not unknown:
            return None
        named = listing((f"{value[:40]!r} ({count:,})" for value, count in unknown.most_common()), 5)
        stand_in = next((v for v in (values.OTHER_VALUE, values.MISSING_VALUE) if v in column.values), "missing")
        effect = ", so the column tells it nothing" if unknown.total() == len(cells) else ""
        return (
            f"{unknown.total():,} of {len(rows):,} rows have a value of {column.name!r} that the model does not know: "
            f"{named}. They count as {stand_in}{effect}. It knows {listing(column.values)}. "
            f"If yours mean the same, translate them with {argument('renaming')}."
        )
    if not column.bounds:
        return None
    (low, high), numbers = column.bounds, cells.to_numpy()
    if 2 * (outside := ((numbers < low) | (numbers > high)).sum()) <= len(numbers):
        return None
    return (
        f"{outside:,} of {len(rows):,} rows have a value of {column.name!r} outside {low:g} to {high:g}, the range "
        "that the model learned from. Check the column's unit."
    )
