"""k-anonymity: how many rows share their clear values with too few people. A missing cell counts as a value."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import K, Schema
from ppml_hf.errors import listing

Hashes = NDArray[np.uint64]


def column_hashes(columns: Iterable[Any]) -> list[Hashes]:
    """A random word per distinct value, so that any set of columns is told apart by the sum of its words."""
    generator, hashes = np.random.default_rng(0), []
    for cells in columns:
        distinct = pc.unique(cells)
        words = generator.integers(2**64, size=len(distinct), dtype=np.uint64)
        hashes.append(words[np.asarray(pc.index_in(cells, distinct))])
    return hashes


def in_small_groups(hashes: Hashes, k: int, people: NDArray[np.int64]) -> NDArray[np.bool_]:
    """The rows whose hash is shared by fewer than k people."""
    places = np.unique(hashes, return_inverse=True)[1]
    firsts = np.unique(places * (people.max(initial=0) + 1) + people, return_index=True)[1]
    return np.bincount(places[firsts])[places] < k


def clear_groups(rows: Rows, schema: Schema) -> Hashes:
    """Equal for rows that have the same clear cells and label."""
    return sum(column_hashes(_clear_cells(rows, schema).values()), np.zeros(len(rows), np.uint64))


def _clear_cells(rows: Rows, schema: Schema) -> dict[str, Any]:
    columns = {column.name: rows.features[column.name] for column in schema.clear}
    return columns | ({} if rows.labels is None else {schema.label: pa.array(rows.labels)})


@dataclass(frozen=True)
class Exposure:
    """What the clear cells and the label do to anonymity. It reads no sensitive cell, so a release may state it."""

    k: int
    rows: int  # in groups of fewer than k people
    unique: int  # in groups of one person
    rare: tuple[str, ...]  # clear categories, or the label, with a value of fewer than k people

    def caveats(self, total: int) -> list[str]:
        found = []
        if self.rows:
            found.append(
                f"These rows are not {self.k}-anonymous: {self.rows:,} of {total:,} share their clear cells and label "
                f"with fewer than {self.k} people, and {self.unique:,} with no one else. Whoever knows such a person's "
                "clear values can find their row."
            )
        if self.rare:
            found.append(
                f"{listing(self.rare)}: some values belong to fewer than {self.k} people, and are published as they "
                "are written. A rare diagnosis, or a name typed into a cell, identifies someone."
            )
        return found


def exposure(rows: Rows, schema: Schema) -> Exposure:
    """Where the schema asks for no k, the usual one shows what that gives up."""
    k = schema.k if schema.k > 1 else K
    people, groups = rows.person_numbers(), clear_groups(rows, schema)
    numbers, rare = {column.name for column in schema.clear if column.type != "category"}, []
    for name, cells in _clear_cells(rows, schema).items():
        filled = np.asarray(cells.is_valid())
        if name not in numbers and in_small_groups(column_hashes([cells])[0][filled], k, people[filled]).any():
            rare.append(name)
    below = int(in_small_groups(groups, k, people).sum())
    unique = int(in_small_groups(groups, 2, people).sum())
    return Exposure(k, below, unique, tuple(rare))
