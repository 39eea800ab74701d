"""From a CSV, xlsx or Parquet file to columns of text. Only the schema decides what a cell means."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ppml_hf.public.errors import PpmlError, argument, first_line, listing
from ppml_hf.public.reporting import warn
from ppml_hf.public.tables.delimited import HEAD, Delimited, TextRows

MAX_COLUMNS = 5000
CELLS_AT_ONCE, CELLS_A_BATCH = 30_000, 1_000_000
SHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
UNNAMED = b"unnamed"  # in a batch's metadata: the columns that the header leaves blank


def read_cells(
    path: Path, encoding: str | None = None, header: bool | None = None, keep_empty: bool = False
) -> pa.Table:
    """Trimmed text, with null for an empty cell. `header=None` expects a header, and stops if it looks like data.

    A row of empty cells is left out, unless `keep_empty`. A blank line is such a row only in a file of one column.
    """
    table = pa.concat_tables(read_batches(path, encoding, header, keep_empty))
    unnamed = (table.schema.metadata or {}).get(UNNAMED, b"").decode().split()
    return table.drop_columns([n for n in unnamed if table[n].null_count == table.num_rows]).replace_schema_metadata()


def read_batches(
    path: Path, encoding: str | None = None, header: bool | None = None, keep_empty: bool = False
) -> Iterator[pa.Table]:
    """The rows of `read_cells`, a few megabytes at a time."""
    if not path.is_file():
        raise PpmlError(f"{path} is not a file. Pass a CSV, xlsx or Parquet table.")
    try:
        yield from with_rows(_batches(path, encoding, header, keep_empty), path)
    except (UnicodeError, LookupError):
        raise PpmlError(
            f"{path} is not text in {encoding or 'UTF-8'}. "
            f"Name its encoding with {argument('encoding')}, such as cp1252 or utf-16."
        ) from None
    except pa.ArrowException as error:
        raise PpmlError(f"{path} cannot be read as a table: {first_line(error)}") from None


def _batches(path: Path, encoding: str | None, header: bool | None, keep_empty: bool) -> Iterator[pa.Table]:
    if path.suffix.lower() == ".parquet":
        yield from _parquet_batches(path)
    elif path.suffix.lower() in SHEETS:
        rows = _sheet_rows(path)
        yield from _below_header(rows, lambda names: iter([rows]), header, keep_empty, path)
    else:
        with path.open(encoding=encoding or "utf-8") as text:
            lines = Delimited(text, path)
            yield from _below_header(lines.rows, lines.blocks, header, keep_empty, path)


def _parquet_batches(path: Path) -> Iterator[pa.Table]:
    try:
        with pq.ParquetFile(path, buffer_size=2**18, pre_buffer=False, page_checksum_verification=True) as file:
            _check_names(names := file.schema_arrow.names, path)
            yield from map(as_text, file.iter_batches(CELLS_A_BATCH // max(len(names), 1)))
    except OSError as error:  # pyarrow's word for a damaged page too
        raise PpmlError(f"{path} cannot be read as a table: {first_line(error)}") from None


def with_rows(batches: Iterable[pa.Table], name: object) -> Iterator[pa.Table]:
    filled = (batch for batch in batches if batch.num_rows and batch.num_columns)
    if (first := next(filled, None)) is None:
        raise PpmlError(f"{name} holds no rows.")
    return chain([first], filled)


def as_cells(table: pa.Table, name: object) -> pa.Table:
    """`as_text`, of a table that has to hold rows."""
    return next(with_rows([as_text(table)], name))


def as_text(table: pa.Table | pa.RecordBatch) -> pa.Table:
    """Any table as trimmed text. Columns of lists or files, which no schema can use, are left out."""
    columns = {}
    for title, column in zip(table.column_names, table.columns, strict=True):
        if not pa.types.is_nested(column.type) and "binary" not in str(column.type):
            text = _trimmed(column.cast(pa.string()))
            has_empty = pc.min(pc.binary_length(text)).as_py() == 0
            columns[title.strip()] = pc.if_else(pc.equal(text, ""), None, text) if has_empty else text
    return pa.table(columns)


def _trimmed(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Most columns hold no space at all, and their bytes show that far sooner than trimming would."""
    chunks = text.chunks if isinstance(text, pa.ChunkedArray) else [text]
    # As signed bytes, all that is not ASCII lies below the space too.
    lowest = (np.frombuffer(chunk.buffers()[2] or b"", np.int8).min(initial=127) for chunk in chunks)
    return text if all(byte > ord(" ") for byte in lowest) else pc.utf8_trim_whitespace(text)


def _sheet_rows(path: Path) -> TextRows:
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


def _below_header(
    rows: TextRows,
    blocks: Callable[[list[str]], Iterator[pa.Table | TextRows]],
    header: bool | None,
    keep_empty: bool,
    path: Path,
) -> Iterator[pa.Table]:
    """`rows` give the first lines, and `blocks` the others once the columns' names are known."""
    head, filled = [], 0
    for row in rows:
        filled += bool(_filled(row))
        head += [row] if filled else []
        if filled == HEAD:
            break
    if not head:
        return
    given, head = ([""] * len(head[0]), head) if header is False else _header(head, header, path)
    names = [name or f"column{number}" for number, name in enumerate(given, 1)]
    _check_names(names, path)
    unnamed = " ".join(name for name, title in zip(names, given, strict=True) if not title and header is not False)

    count = 0

    def cells(block: pa.Table | TextRows) -> pa.Table:
        nonlocal count
        table = as_text(block if isinstance(block, pa.Table) else _columns(block, names, count, keep_empty, path))
        if not keep_empty and all(column.null_count for column in table.columns):
            table = table.filter(reduce(pc.or_, map(pc.is_valid, table.columns)))
        count += table.num_rows
        return table.replace_schema_metadata({UNNAMED: unnamed})

    body = blocks(names)
    yield pa.concat_tables(map(cells, chain([iter(head)], islice(body, 1))))  # so a small file is one batch
    yield from map(cells, body)


def _header(head: list[Sequence[str]], header: bool | None, path: Path) -> tuple[list[str], list[Sequence[str]]]:
    """The first line that is about as full as the rows, and the lines below it."""
    full = max(map(_filled, head))
    first = next(number for number, row in enumerate(head) if _filled(row) >= min(full, max(2, (full + 1) // 2)))
    if first:
        warn(f"Passed over {sum(bool(_filled(row)) for row in head[:first])} title line(s) at the top of {path}.")
    given = [cell.strip() for cell in head[first]]
    if header is None and 3 * sum(bool(re.fullmatch(r"-?[\d.,]+", name)) for name in given) >= len(given):
        raise PpmlError(
            f"The first row of {path} looks like data. "
            f"Pass {argument('header', False)} if it is, or {argument('header', True)} if not."
        )
    return given, head[first + 1 :]


def _columns(rows: TextRows, names: list[str], before: int, keep_empty: bool, path: Path) -> pa.Table:
    def kept() -> TextRows:
        for row in rows:
            if row and (row[0].strip() or _filled(row)):
                yield row
            elif keep_empty and (len(row) > 1 or len(names) == 1):
                yield [""] * len(names)

    body, batches = kept(), []
    while chunk := list(islice(body, max(1, CELLS_AT_ONCE // len(names)))):
        if set(map(len, chunk)) != {len(names)}:
            place, row = next((place, row) for place, row in enumerate(chunk, 1) if len(row) != len(names))
            raise PpmlError(
                f"Row {before + place} of {path} has {len(row)} cells, but the first line has {len(names)}. "
                "Mend the row, or remove lines that are not part of the table."
            )
        flat = pa.array(list(chain.from_iterable(chunk)), pa.string())
        places = np.arange(len(flat)).reshape(-1, len(names)).T
        batches.append(pa.record_batch([flat.take(column) for column in places], names))
        before += len(chunk)
    return pa.Table.from_batches(batches, pa.schema([(name, pa.string()) for name in names]))


def _check_names(names: list[str], path: Path) -> None:
    if len(names) > MAX_COLUMNS:
        raise PpmlError(f"{path} has {len(names):,} columns, past the limit of {MAX_COLUMNS:,}.")
    if repeated := [name for name, count in Counter(name.strip() for name in names).items() if count > 1]:
        raise PpmlError(f"{path} has several columns called {listing(repeated)}. Give each its own name.")
