"""An owner's rows as levels, and their exact totals. Nothing in this file may leave the machine without noise."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ppml_hf.public.table_summaries.levels import Levels, level_count, levels_of
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.schema import Schema

Integers = NDArray[np.int64]
PERSON = 2**20  # one person's weight. Each of their m rows gets ⌊PERSON / m⌋, so rounding can only lower the sum
IN_MEMORY = 2**26  # bytes of levels; more go to a file with no name, which only this process can open
ROWS_AT_ONCE = 2**14  # keeps sums of weights and scores far below 2⁵³, where floats stop being whole


@dataclass(frozen=True)
class Coded:
    """Some rows, at about a byte a cell."""

    levels: Levels  # columns by rows
    labels: Levels
    people: pa.Array | None = None  # each row's person, as text

    @classmethod
    def of(cls, rows: Rows, schema: Schema) -> "Coded":
        kind = np.min_scalar_type(max(map(level_count, schema.released)))
        levels = np.array([levels_of(column, rows) for column in schema.released], kind)
        return cls(levels, np.asarray(rows.labels).astype(np.min_scalar_type(len(schema.classes))), rows.people)


class Tally:
    """The table is read once, since a stream may not give the same rows again; the totals take two more passes."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self.rows = schema, 0
        self._spool = SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115 (closed by __exit__)
        self._people: list[pa.Array] = []

    def __enter__(self) -> "Tally":
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def add(self, part: Coded) -> None:
        np.save(self._spool, part.levels)
        np.save(self._spool, part.labels)
        self._people += [] if part.people is None else [part.people]
        self.rows += len(part.labels)

    def _weights(self) -> NDArray[np.int32] | None:
        """Each row's. None stands for a whole person in each row."""
        if not self.rows or not self._people:
            return None
        numbered = pa.chunked_array(self._people).dictionary_encode()
        numbers = np.concatenate([part.indices.to_numpy() for part in numbered.chunks])
        return (PERSON // np.bincount(numbers)).astype(np.int32)[numbers]

    def _weighted(self) -> Iterator[tuple[Levels, Levels, Levels | None]]:
        weights, done = self._weights(), 0
        self._spool.seek(0)
        while done < self.rows:
            levels, labels = np.load(self._spool), np.load(self._spool)
            for start in range(0, len(labels), ROWS_AT_ONCE):
                rows = slice(start, min(start + ROWS_AT_ONCE, len(labels)))
                yield levels[:, rows], labels[rows], None if weights is None else weights[done:][rows]
            done += len(labels)

    def counts(self) -> list[Integers]:
        """For each column, the weight of each class at each level."""
        classes = len(self.schema.classes)
        counts = [np.zeros((level_count(column), classes), np.int64) for column in self.schema.released]
        for levels, labels, weights in self._weighted():
            for total, own in zip(counts, levels, strict=True):
                found = np.bincount(own.astype(np.intp) * classes + labels, weights, total.size).astype(np.int64)
                total += found.reshape(total.shape) * (PERSON if weights is None else 1)
        return [total.T for total in counts]

    def products(self, columns: Sequence[int], scores: Sequence[Levels]) -> Integers:
        """For each class and each pair of these columns, the weighted sum of the products of their scores."""
        totals = np.zeros((len(self.schema.classes), len(columns), len(columns)), np.int64)
        for levels, labels, weights in self._weighted():
            order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
            scored = np.array([s.take(levels[c].take(order)) for c, s in zip(columns, scores, strict=True)], float)
            weighted = scored if weights is None else scored * weights[order]
            for label, end in zip(np.flatnonzero(sizes), sizes.cumsum()[sizes > 0], strict=True):
                rows = slice(end - sizes[label], end)
                found = (weighted[:, rows] @ scored[:, rows].T).astype(np.int64)
                totals[label] += found * (PERSON if weights is None else 1)
        first, second = np.triu_indices(len(columns), 1)
        return totals[:, first, second]
