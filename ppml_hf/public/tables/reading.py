"""From a CSV, xlsx or Parquet file to columns of text. Only the schema decides what a cell means."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ppml_hf.public.errors import PpmlError, argument, first_line, listing
from ppml_hf.public.reporting import warn

MAX_COLUMNS = 5000
MAX_LINE = 10_000_000
HEAD = 100  # lines that settle the delimiter and the header
CELLS_AT_ONCE = 30_000
SHEETS = (".xlsx", ".xlsm", ".xls", ".ods")


def read_cells(path: Path, encoding: str | None = None, header: bool | None = None) -> pa.Table:
    """Trimmed text, with null for an empty cell. `header=None` expects a header, and stops if it looks like data."""
    if not path.is_file():
        raise PpmlError(f"{path} is not a file. Pass a CSV, xlsx or Parquet table.")
    try:
        if path.suffix.lower() == ".parquet":
            with pq.ParquetFile(path) as file:
                _check_names(file.schema_arrow.names, path)
                return as_cells(file.read(), path)
        rows = _sheet_rows(path) if path.suffix.lower() in SHEETS else _csv_rows(path, encoding)
        return as_cells(_table(rows, header, path), path)
    except (UnicodeError, LookupError):
        raise PpmlError(
            f"{path} is not text in {encoding or 'UTF-8'}. "
            f"Name its encoding with {argument('encoding')}, such as cp1252 or utf-16."
        ) from None
    except pa.ArrowException as error:
        raise PpmlError(f"{path} cannot be read as a table: {first_line(error)}") from None


def as_cells(table: pa.Table, name: object) -> pa.Table:
    """Any table as text. Columns of lists or files, which no schema can use, are left out."""
    columns = {}
    for title, column in zip(table.column_names, table.columns, strict=True):
        if not pa.types.is_nested(column.type) and "binary" not in str(column.type):
            text = pc.utf8_trim_whitespace(column.cast(pa.string()))
            columns[title.strip()] = pc.if_else(pc.equal(text, ""), None, text)
    if not columns or not table.num_rows:
        raise PpmlError(f"{name} holds no rows.")
    return pa.table(columns)


def _csv_rows(path: Path, encoding: str | None) -> Iterator[Sequence[str]]:
    with path.open(encoding=encoding or "utf-8") as file:
        lines = iter(lambda: file.readline(MAX_LINE), "")
        head = [line.removeprefix("\ufeff") for line in islice(lines, HEAD) if _is_short(line, path)]
        reader = csv.reader(chain(head, lines), delimiter=_delimiter(head), skipinitialspace=True, strict=True)
        try:
            yield from reader
        except csv.Error:
            raise PpmlError(
                f"Line {reader.line_num} of {path} has a stray quote, "
                f"or a cell past the limit of {csv.field_size_limit():,} characters."
            ) from None


def _is_short(line: str, path: Path) -> bool:
    if "\0" in line:
        raise UnicodeError
    if len(line) == MAX_LINE:
        raise PpmlError(f"{path} has a line past the limit of {MAX_LINE:,} characters.")
    return True


def _delimiter(head: list[str]) -> str:
    """The one under which most lines agree on their width.

    Libraries' sniffers will not do: they take a header for a title, or a ragged file for one column, without a word.
    """

    def agreement(delimiter: str) -> int:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):  # under the wrong delimiter, a long line is one huge cell
            widths.update(map(len, csv.reader(head, delimiter=delimiter, skipinitialspace=True)))
        return max((count for width, count in widths.items() if width > 1), default=0)

    return max("\t;,|", key=agreement)


def _sheet_rows(path: Path) -> Iterator[Sequence[str]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        sheets = {name: rows for name in book.sheet_names if (rows := book.get_sheet_by_name(name).to_python())}
    except CalamineError as error:
        raise PpmlError(f"{path} cannot be read as a spreadsheet: {first_line(error)}") from None
    if len(sheets) > 1:
        raise PpmlError(f"{path} has data on several sheets ({listing(sheets)}). Save the table in a file of its own.")

    def text(cell: Any) -> str:
        return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)

    return ([text(cell) for cell in row] for rows in sheets.values() for row in rows)


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _table(rows: Iterator[Sequence[str]], header: bool | None, path: Path) -> pa.Table:
    rows = (row for row in rows if row and (row[0].strip() or _filled(row)))
    head = list(islice(rows, HEAD))
    if not head:
        raise PpmlError(f"{path} holds no rows.")
    full = max(map(_filled, head))
    least = min(full, 2 if header is False else max(2, (full + 1) // 2))
    first = next(number for number, row in enumerate(head) if _filled(row) >= least)
    if first:
        warn(f"Passed over {first} title line(s) at the top of {path}.")
    given = [""] * len(head[first]) if header is False else [cell.strip() for cell in head[first]]
    if header is None and 3 * sum(bool(re.fullmatch(r"-?[\d.,]+", name)) for name in given) >= len(given):
        raise PpmlError(
            f"The first row of {path} looks like data. "
            f"Pass {argument('header', False)} if it is, or {argument('header', True)} if not."
        )
    names = [name or f"column{number}" for number, name in enumerate(given, 1)]
    _check_names(names, path)

    body, batches, count = chain(head[first + (header is not False) :], rows), [], 0
    while chunk := list(islice(body, max(1, CELLS_AT_ONCE // len(names)))):
        if set(map(len, chunk)) != {len(names)}:
            place, row = next((place, row) for place, row in enumerate(chunk, 1) if len(row) != len(names))
            raise PpmlError(
                f"Row {count + place} of {path} has {len(row)} cells, but the first line has {len(names)}. "
                "Mend the row, or remove lines that are not part of the table."
            )
        flat = pa.array(list(chain.from_iterable(chunk)), pa.string())
        places = np.arange(len(flat)).reshape(-1, len(names)).T
        batches.append(pa.record_batch([flat.take(column) for column in places], names))
        count += len(chunk)
    table = pa.Table.from_batches(batches, pa.schema([(name, pa.string()) for name in names]))
    blank = [name for name, title in zip(names, given, strict=True) if not title and header is not False]
    return table.drop_columns([name for name in blank if not pc.any(pc.not_equal(table[name], "")).as_py()])


def _check_names(names: list[str], path: Path) -> None:
    if len(names) > MAX_COLUMNS:
        raise PpmlError(f"{path} has {len(names):,} columns, past the limit of {MAX_COLUMNS:,}.")
    if repeated := [name for name, count in Counter(name.strip() for name in names).items() if count > 1]:
        raise PpmlError(f"{path} has several columns called {listing(repeated)}. Give each its own name.")
