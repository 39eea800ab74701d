"""Rows as the matrix that the classifiers take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Column

Floats = NDArray[np.float64]
LARGEST = 1e18  # its square still fits a float32
LARGEST_SCORE = 1e9  # so that the square of an absurd cell stays finite


def finite_numbers(rows: Rows, column: Column) -> Floats:
    """An infinite cell counts as missing, and a huge one is clamped."""
    numbers = rows.numbers(column.name)
    return np.where(np.isfinite(numbers), numbers.clip(-LARGEST, LARGEST), np.nan)


def block(rows: Rows, column: Column, lookup: Floats | None = None) -> Floats:
    """A number as it is, and a category one-hot or as its line of `lookup`. A missing or unknown cell is NaN."""
    if column.type != "category":
        return finite_numbers(rows, column)[:, None]
    codes = rows.codes(column)
    known = codes[:, None] == np.arange(block_width(column)) if lookup is None else lookup[codes]
    return np.where(codes[:, None] < 0, np.nan, known)


def block_width(column: Column, lookup: Floats | None = None) -> int:
    return max(1, len(column.values)) if lookup is None else lookup.shape[1]


def matrix(rows: Rows, columns: Sequence[Column], lookups: Mapping[str, Floats] | None = None) -> Floats:
    blocks = [block(rows, column, (lookups or {}).get(column.name)) for column in columns]
    return np.hstack(blocks) if blocks else np.zeros((len(rows), 1))


@dataclass(frozen=True)
class Features:
    """The matrix as z-scores by the training rows' mean and deviation. A missing cell gets the mean."""

    columns: Sequence[Column]
    lookups: Mapping[str, Floats]  # values by features, for the categories that have too many values for one-hot
    means: Floats
    deviations: Floats

    def __post_init__(self) -> None:
        width = max(1, sum(block_width(column, self.lookups.get(column.name)) for column in self.columns))
        coded = all(len(self.lookups[c.name]) == len(c.values) > 0 for c in self.columns if c.name in self.lookups)
        if not coded or not self.means.shape == self.deviations.shape == (width,) or not (self.deviations > 0).all():
            raise ValueError("its features do not fit its schema")

    @property
    def width(self) -> int:
        return len(self.means)

    def of(self, rows: Rows) -> Floats:
        return z_scores(matrix(rows, self.columns, self.lookups), self.means, self.deviations)


def z_scores(cells: Floats, means: Floats, deviations: Floats) -> Floats:
    return np.nan_to_num((cells - means) / deviations).clip(-LARGEST_SCORE, LARGEST_SCORE)
