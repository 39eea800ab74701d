"""k-anonymity: how many rows share their clear values with too few people. A missing cell counts as a value."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ppml_hf.public.errors import listing
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.schema import Schema

Hashes = NDArray[np.uint64]


def column_hashes(columns: Iterable[Any]) -> list[Hashes]:
    """A random word per distinct value, so that any set of columns is told apart by the sum of its words."""
    generator, hashes = np.random.default_rng(0), []
    for cells in columns:
        distinct = pc.unique(cells)
        words = generator.integers(2**64, size=len(distinct), dtype=np.uint64)
        hashes.append(words[np.asarray(pc.index_in(cells, distinct))])
    return hashes


def rows_below(hashes: Hashes, k: int, people: NDArray[np.int64] | None = None) -> int:
    """Rows in groups of fewer than k people. Without `people`, each row is one."""
    _, places, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
    if people is None or not len(people):
        return int(sizes[sizes < k].sum())
    firsts = np.unique(places * (people.max() + 1) + people, return_index=True)[1]
    return int(sizes[np.bincount(places[firsts]) < k].sum())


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
    columns = {column.name: rows.features[column.name] for column in schema.clear}
    columns |= {} if rows.labels is None else {schema.label: pa.array(rows.labels)}
    hashes, people = dict(zip(columns, column_hashes(columns.values()), strict=True)), rows.person_numbers()
    groups = sum(hashes.values(), np.zeros(len(rows), np.uint64))
    numbers, rare = {column.name for column in schema.clear if column.type != "category"}, []
    for name in columns:
        filled = np.asarray(columns[name].is_valid())
        if name not in numbers and rows_below(hashes[name][filled], schema.k, people[filled]):
            rare.append(name)
    return Exposure(schema.k, rows_below(groups, schema.k, people), rows_below(groups, 2, people), tuple(rare))
