"""k-anonymity: how many rows share their values with too few others. A missing cell counts as a value."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]


def column_hashes(columns: Iterable[Any]) -> list[Hashes]:
    """A random word per distinct value, so that any set of columns is told apart by the sum of its words."""
    generator, hashes = np.random.default_rng(0), []
    for cells in columns:
        distinct = pc.unique(cells)
        words = generator.integers(2**64, size=len(distinct), dtype=np.uint64)
        hashes.append(words[np.asarray(pc.index_in(cells, distinct))])
    return hashes


def rows_below(hashes: Hashes, k: int) -> int:
    """Rows in groups of fewer than k."""
    _, sizes = np.unique(hashes, return_counts=True)
    return int(sizes[sizes < k].sum())
