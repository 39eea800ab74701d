"""An owner's rows, kept compactly for several passes, since a stream may not give the same rows again."""

from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ppml_hf.analyses.histograms.levels import Levels, level_count, levels_of
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Column, Schema
from ppml_hf.storage.records import Floats
from ppml_hf.storage.room import writing

IN_MEMORY = 2**26  # bytes; more go to a file with no name, which only this process can open
ROWS_AT_ONCE = 2**15  # keeps sums of weights and scores far below 2⁵³, where floats stop being whole


@dataclass(frozen=True)
class Packed:
    """Some rows: the levels of each category, and the values of each number in the smallest type that loses nothing.

    An outcome's number or time counts as one more column.
    """

    cells: dict[str, NDArray[Any]]
    labels: Levels
    people: pa.Array | None  # each row's person, as text

    @classmethod
    def of(cls, rows: Rows, schema: Schema) -> "Packed":
        labels = np.asarray(rows.labels).astype(np.min_scalar_type(len(schema.outcome.classes)))
        cells = {column.name: _packed(column, rows) for column in schema.released}
        if measure := schema.outcome.measure:
            cells[measure.name] = _shortest(np.asarray(rows.measured))
        return cls(cells, labels, rows.people)


def _packed(column: Column, rows: Rows) -> NDArray[Any]:
    if column.type == "category":
        return levels_of(column, rows).astype(np.min_scalar_type(level_count(column)))
    return _shortest(rows.numbers(column.name))


def _shortest(numbers: Floats) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        short = numbers.astype(np.float32)
    return numbers if np.any((short < numbers) | (short > numbers)) else short


@dataclass(frozen=True)
class Block:
    """Up to ROWS_AT_ONCE rows of a `Spool`."""

    rows: slice
    labels: Levels
    file: IO[bytes]
    stored: dict[str, tuple[int, np.dtype[Any]]]  # each column's offset and type

    def cells(self, column: Column) -> NDArray[Any]:
        offset, kind = self.stored[column.name]
        self.file.seek(offset)
        cells = np.frombuffer(self.file.read(len(self.labels) * kind.itemsize), kind)
        return cells if column.type == "category" else cells.astype(np.float64, copy=False)


class Spool:
    def __init__(self, file: IO[bytes] | None = None) -> None:
        self.file = file or BytesIO()
        self.rows = 0
        self._blocks: list[Block] = []
        self._people: list[pa.Array] = []

    @classmethod
    def for_any_size(cls) -> "Spool":
        """To be closed."""
        return cls(SpooledTemporaryFile(IN_MEMORY))

    def close(self) -> None:
        self.file.close()

    def add(self, part: Packed) -> None:
        for start in range(0, len(part.labels), ROWS_AT_ONCE):
            labels = part.labels[start : start + ROWS_AT_ONCE]
            stored = {}
            for name, cells in part.cells.items():
                stored[name] = self.file.tell(), cells.dtype
                with writing(f"a working file in {gettempdir()}"):
                    self.file.write(cells[start : start + ROWS_AT_ONCE].tobytes())
                    self.file.flush()
            self._blocks.append(Block(slice(self.rows, self.rows + len(labels)), labels, self.file, stored))
            self.rows += len(labels)
        if part.people is not None:
            self._people.append(part.people)

    def __iter__(self) -> Iterator[Block]:
        return iter(self._blocks)

    def rows_of_person(self) -> Levels:
        """For each row, how many rows its person has."""
        if not self.rows or not self._people:
            return np.broadcast_to(np.int32(1), self.rows)
        numbered = pa.chunked_array(self._people).dictionary_encode()
        numbers = np.concatenate([part.indices.to_numpy() for part in numbered.chunks])
        return np.bincount(numbers).astype(np.int32)[numbers]
