"""Reading the rows that a model is asked about. A table that means something else by its cells is refused."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ppml_hf.analyses.ranges import Bounds
from ppml_hf.data.tables import values
from ppml_hf.data.tables.fit import FEW, UNITS_APART, fits, require_fits
from ppml_hf.data.tables.rows import Rows, typed_rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.data.tables.source import Cells, Reading, open_table
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.reporting import say, warn

FEWEST_ROWS = 4 * FEW  # in fewer, an empty column may be only a few missing cells
MOST_CELLS = 0.8  # other units move nearly every cell


def open_questions(table: Any, schema: Schema | None, **reading: Unpack[Reading]) -> Cells:
    """Empty rows stay, so that answers line up with the table. Those that spreadsheets leave at a file's end go."""
    cells = open_table(table, schema=schema, keep_empty=True, **reading)
    if not isinstance(table, str | Path):
        return cells
    filled = np.flatnonzero(reduce(pc.or_, map(pc.is_valid, cells.table.columns)).to_numpy())
    return replace(cells, table=cells.table.slice(0, filled[-1] + 1)) if len(filled) else cells


def question_rows(
    cells: Cells, schema: Schema, usual: Mapping[str, Bounds], labelled: bool = False, skip_unlabelled: bool = False
) -> Rows:
    """`usual` holds the quartiles of the steady numbers that the model learned from."""
    rows = typed_rows(cells, schema, labelled, skip_unlabelled=skip_unlabelled)
    found = fits(rows, schema, cells)
    require_fits(found, cells)
    require_same_units(rows, usual, cells)
    lost = [column.name for column, fit in found.items() if fit.rows >= FEWEST_ROWS and not fit.filled]
    if lost := [name for name in lost if not cells.takes_as_is(name)]:
        raise PpmlError(
            f"{cells.name} has no value of {listing(lost)} in any of its {len(rows):,} rows. Check the export, or name "
            f"the column with {argument('as_is')} to have the model answer without it."
        )
    if len(rows) < cells.table.num_rows and not schema.combine:
        say(f"Left out {cells.table.num_rows - len(rows):,} row(s) of {cells.name} that have no label.")
    unlisted = [f"{c.name} {fit.strays:,}" for c, fit in found.items() if fit.strays and c.values]
    if unlisted:
        say(f"Cells with a value that the model does not list, which count as other or missing: {listing(unlisted)}.")
    if len(empty := np.flatnonzero(says_nothing(rows))):
        warn(
            f"{len(empty):,} row(s) of {cells.name} have no value in any of the model's columns (row "
            f"{listing(empty + 1)}). Each keeps its line, with the answer for someone of whom nothing is known."
        )
    return rows


def require_same_units(rows: Rows, usual: Mapping[str, Bounds], cells: Cells) -> None:
    """Bounds are often wide enough to hold both units. A few rows may be of patients who are that ill."""
    for name in (name for name in rows.features.column_names if name in usual and not cells.takes_as_is(name)):
        numbers, (lower, upper) = rows.numbers(name), usual[name]
        numbers = numbers[~np.isnan(numbers)]
        far = max(np.sum((numbers > 0) & (numbers < lower / UNITS_APART)), np.sum(numbers > upper * UNITS_APART))
        if far >= max(FEW, MOST_CELLS * len(numbers)):
            raise PpmlError(
                f"{name!r} of {cells.name} seems to be in other units: the model learned from values of about "
                f"{lower:.3g} to {upper:.3g}, and {far:,} of {len(numbers):,} lie far from those. Convert them with "
                f"{argument('renaming')}. If they are right, name the column with {argument('as_is')}."
            )


def says_nothing(rows: Rows) -> NDArray[np.bool_]:
    """The rows in which every cell is missing."""
    empty = np.ones(len(rows), bool)
    for cells in rows.features.columns:
        missing = cells.is_null() if pa.types.is_floating(cells.type) else pc.equal(cells, values.MISSING_VALUE)
        if not (empty := empty & missing.fill_null(True).to_numpy()).any():
            break
    return empty
