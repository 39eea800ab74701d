"""Rows as the matrix that the classifiers take."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ppml_hf.public.tables import values
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.schema import Column

LARGEST = 1e18  # its square still fits a float32


def finite_numbers(rows: Rows, column: Column) -> NDArray[np.float64]:
    """An infinite cell counts as missing, and a huge one is clamped."""
    numbers = rows.numbers(column.name)
    return np.where(np.isfinite(numbers), numbers.clip(-LARGEST, LARGEST), np.nan)


def matrix(rows: Rows, columns: Sequence[Column]) -> NDArray[np.float64]:
    """Numbers as they are, categories one-hot. A missing or unknown cell is NaN, for the training mean to fill."""
    parts = []
    for column in columns:
        if column.type == "category":
            codes = values.codes(rows.features[column.name], column.values)[:, None]
            parts.append(np.where(codes < 0, np.nan, codes == np.arange(max(1, len(column.values)))))
        else:
            parts.append(finite_numbers(rows, column)[:, None])
    return np.hstack(parts) if parts else np.zeros((len(rows), 1))
