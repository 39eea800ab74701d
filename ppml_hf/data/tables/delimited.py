"""The rows of a CSV file. The standard `csv` module defines what they are, and pyarrow reads what it reads alike."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ppml_hf.data.tables.values import has_byte
from ppml_hf.errors import PpmlError

MAX_LINE = 10_000_000
HEAD = 100  # lines that settle the delimiter and the header
BLOCK = 2**22  # characters
TextRows = Iterator[Sequence[str]]


class Delimited:
    """Take at least HEAD of `rows`, and then the rest from `blocks`."""

    def __init__(self, file: TextIO, path: Path) -> None:
        self._file, self._path, self._line = file, path, 0
        self._lines = iter(self._next_line, "")
        head = [line.removeprefix("\ufeff") for line in islice(self._lines, HEAD)]
        if any("\0" in line for line in head):
            raise UnicodeError
        self._delimiter = _delimiter(head)
        self.rows = self._rows(head, until=None)

    def _next_line(self) -> str:
        if len(line := self._file.readline(MAX_LINE)) == MAX_LINE:
            raise PpmlError(f"{self._path} has a line past the limit of {MAX_LINE:,} characters.")
        return line

    def _rows(self, lines: list[str], until: int | None) -> TextRows:
        """From `lines` on, to the end of the row that holds line `until` of them."""
        reader = csv.reader(chain(lines, self._lines), delimiter=self._delimiter, skipinitialspace=True, strict=True)
        start = self._line
        try:
            for row in reader:
                if start + reader.line_num - self._line > 2 and any(self._holds_a_row(cell, len(row)) for cell in row):
                    raise csv.Error
                self._line = start + reader.line_num
                yield row
                if until is not None and reader.line_num >= until:
                    return
        except csv.Error:
            raise PpmlError(
                f"Line {start + reader.line_num} of {self._path} has a stray quote, "
                f"or a cell past the limit of {csv.field_size_limit():,} characters."
            ) from None

    def _holds_a_row(self, cell: str, width: int) -> bool:
        """Two stray quotes make one cell of all that lies between them, other people's rows included."""
        return width > 2 and any(line.count(self._delimiter) == width - 1 for line in cell.split("\n")[1:-1])

    def blocks(self, names: list[str]) -> Iterator[pa.Table | TextRows]:
        with ThreadPoolExecutor(1) as checker:
            while block := self._file.read(BLOCK) + self._next_line():
                data = block.encode()
                regular = checker.submit(self._quotes_are_regular, data)
                if (table := self._parsed(data, names)) is not None and regular.result():
                    self._line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
                    yield table
                else:
                    lines = io.StringIO(block).readlines()
                    yield self._rows(lines, until=len(lines))

    def _quotes_are_regular(self, data: bytes) -> bool:
        """pyarrow would let a stray quote swallow the rows after it without a word."""
        mark = re.escape(self._delimiter)
        cell = rf'(?:"(?:[^"]|"")*"|[^"{mark}\n]*)'
        whole = rf"\A{cell}(?:[{mark}\n]{cell})*\z"
        return b'"' not in data or pc.match_substring_regex(pa.scalar(data), whole).as_py()

    def _parsed(self, data: bytes, names: list[str]) -> pa.Table | None:
        """None for a block that pyarrow cannot read as the `csv` module would."""
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=self._delimiter, ignore_empty_lines=len(names) > 1),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        lines = (cells.filter(pc.match_substring(cells, "\n")) for cells in table.columns if has_byte(cells, "\n"))
        if any(self._holds_a_row(cell, len(names)) for cells in lines for cell in cells.to_pylist()):
            return None
        longest = max(pc.max(pc.binary_length(column)).as_py() or 0 for column in table.columns)
        return table if longest <= csv.field_size_limit() else None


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
