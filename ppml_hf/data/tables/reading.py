"""From a CSV file, a workbook or a Parquet file to columns of text. Only the schema decides what a cell means."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ppml_hf.data.tables import values
from ppml_hf.data.tables.delimited import HEAD, Delimited, TextRows
from ppml_hf.data.tables.header import filled, split_header
from ppml_hf.errors import PpmlError, argument, first_line, listing
from ppml_hf.storage.column_names import find_column

MAX_COLUMNS = 5000
CELLS_AT_ONCE, CELLS_A_BATCH = 30_000, 1_000_000
SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
UNNAMED = b"unnamed"  # in a batch's metadata: the columns that the header leaves blank


def read_batches(
    path: Path,
    encoding: str | None,
    header: bool | None,
    header_rows: int | None,
    sheet: str | int | None,
    keep_empty: bool,
) -> Iterator[pa.Table]:
    """Trimmed text, a few megabytes at a time. `header=None` expects a header, and stops if it looks like data.

    A row of empty cells is left out, unless `keep_empty`. A blank line is such a row only in a file of one column.
    """
    if not path.is_file():
        raise PpmlError(f"{path} is not a file. Pass a table: CSV, xlsx, Parquet, SPSS, Stata or SAS.")
    if sheet is not None and path.suffix.lower() not in SHEETS:
        raise PpmlError(f"{path} is no workbook, so it takes no {argument('sheet')}.")
    try:
        if path.suffix.lower() == ".parquet":
            yield from _parquet_batches(path)
        elif path.suffix.lower() in SHEETS:
            rows = _sheet_rows(path, sheet, header)
            yield from _below_header(rows, lambda names: iter([rows]), header, header_rows, keep_empty, path)
        else:
            with path.open(encoding=encoding or "utf-8") as text:
                lines = Delimited(text, path)
                yield from _below_header(lines.rows, lines.blocks, header, header_rows, keep_empty, path)
    except (UnicodeError, LookupError):
        raise PpmlError(
            f"{path} is not text in {encoding or 'UTF-8'}. "
            f"Name its encoding with {argument('encoding')}, such as cp1252 or utf-16."
        ) from None
    except pa.ArrowException as error:
        raise PpmlError(f"{path} cannot be read as a table: {first_line(error)}") from None


def _parquet_batches(path: Path) -> Iterator[pa.Table]:
    try:
        with pq.ParquetFile(path, buffer_size=2**18, pre_buffer=False, page_checksum_verification=True) as file:
            require_names(names := file.schema_arrow.names, path)
            yield from map(as_text, file.iter_batches(CELLS_A_BATCH // max(len(names), 1)))
    except OSError as error:  # pyarrow's word for a damaged page too
        raise PpmlError(f"{path} cannot be read as a table: {first_line(error)}") from None


def with_rows(batches: Iterable[pa.Table], name: object) -> Iterator[pa.Table]:
    held = (batch for batch in batches if batch.num_rows and batch.num_columns)
    if (first := next(held, None)) is None:
        raise PpmlError(f"{name} holds no rows.")
    return chain([first], held)


def as_cells(table: pa.Table, name: object) -> pa.Table:
    """`as_text`, of a table that has to hold rows."""
    return next(with_rows([as_text(table)], name))


def as_text(table: pa.Table | pa.RecordBatch) -> pa.Table:
    """Any table as trimmed text. Columns of lists or files, which no schema can use, are left out."""
    columns = zip(table.column_names, table.columns, strict=True)
    return pa.table({title.strip(): values.as_text(cells) for title, cells in columns if _is_plain(cells.type)})


def _is_plain(kind: pa.DataType) -> bool:
    return not pa.types.is_nested(kind) and "binary" not in str(kind)


def _sheet_rows(path: Path, sheet: str | int | None, header: bool | None) -> TextRows:
    """A cell that is merged down over several rows belongs to each of them."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        names = book.sheet_names if sheet is None else [_named_sheet(str(sheet), book.sheet_names, path)]
        sheets = [found for name in names if (found := book.get_sheet_by_name(name)).start is not None]
    except CalamineError as error:
        raise PpmlError(f"{path} cannot be read as a spreadsheet: {first_line(error)}") from None
    if len(sheets) > 1:
        names = [found.name for found in sheets]
        raise PpmlError(f"{path} has data on several sheets ({listing(names)}). Pick one with {argument('sheet')}.")
    if not sheets or not (start := sheets[0].start):
        return iter(())
    rows = sheets[0].to_python()
    for first, last in sheets[0].merged_cell_ranges or ():
        top, left = first[0] - start[0], first[1] - start[1]
        if 0 <= top < len(rows) and 0 <= left < len(rows[top]):
            for row in rows[top + 1 : last[0] - start[0] + 1]:
                row[left] = rows[top][left]
    margin = [""] * start[1] if header is False else []  # so that no one's cell in column A renumbers the others
    return (margin + list(map(values.cell_text, row)) for row in rows)


def _named_sheet(sheet: str, names: list[str], path: Path) -> str:
    """The sheet of this name, or of this number, counted from 1."""
    if (found := find_column(sheet, names) or {str(n): name for n, name in enumerate(names, 1)}.get(sheet)) is None:
        raise PpmlError(f"{path} has no sheet {sheet!r}. Its sheets are: {listing(names, 20)}.")
    return found


def _below_header(
    rows: TextRows,
    blocks: Callable[[list[str]], Iterator[pa.Table | TextRows]],
    header: bool | None,
    header_rows: int | None,
    keep_empty: bool,
    path: Path,
) -> Iterator[pa.Table]:
    """`rows` give the first lines, and `blocks` the others once the columns' names are known."""
    head, lines = [], 0
    for row in rows:
        lines += bool(filled(row))
        head += [row] if lines else []
        if lines == HEAD:
            break
    if not head:
        return
    given, head = ([""] * len(head[0]), head) if header is False else split_header(head, header, header_rows, path)
    names = [name or f"column{number}" for number, name in enumerate(given, 1)]
    require_names(names, path)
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


def _columns(rows: TextRows, names: list[str], before: int, keep_empty: bool, path: Path) -> pa.Table:
    def kept() -> TextRows:
        for row in rows:
            if row and (row[0].strip() or filled(row)):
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


def require_names(names: list[str], path: object) -> None:
    if len(names) > MAX_COLUMNS:
        raise PpmlError(f"{path} has {len(names):,} columns, past the limit of {MAX_COLUMNS:,}.")
    if repeated := [name for name, count in Counter(name.strip() for name in names).items() if count > 1]:
        raise PpmlError(f"{path} has several columns called {listing(repeated)}. Give each its own name.")
