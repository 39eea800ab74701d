"""Each column's values as a short, public list of levels. The last level stands for a missing or unlisted value.

A category has a level for each declared value, and an integer of a short range for each number. Any other number x
has the level ⌈STEPS·√t⌉, with t = (x − low) / (high − low) clamped to [0, 1]. So the low bound, often a zero that
means "none", has a level of its own, and the levels are finest where skewed laboratory values crowd.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ppml_hf.analyses.ranges import Bounds
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Column
from ppml_hf.data.tables.values import MISSING_VALUE, OTHER_VALUE
from ppml_hf.storage.records import Floats

Levels = NDArray[np.integer]
STEPS = 200
# A stored summary holds the bulk and not the narrowed bounds, so these three are part of its format.
MARGIN = 1.5  # new bounds reach so many times as far as the bulk of the values
NARROWER = 4  # they replace the schema's only if they are so many times narrower
SKEWED = 32  # a bulk whose top is so many times its bottom starts at 0, where the levels are finest


def narrowed(column: Column, bulk: Bounds | None) -> Column:
    """The column with the bounds on which its levels are laid. Values outside them count at the nearest."""
    if bulk is None:
        return column
    low, high = min(bulk[0] * MARGIN, bulk[0] / MARGIN), max(bulk[1] * MARGIN, bulk[1] / MARGIN)
    if 0 < low < high / SKEWED:
        low = 0
    low, high = max(low, column.low), min(high, column.low + column.span)
    if column.type == "integer":
        low, high = math.floor(low), math.ceil(high)
    return replace(column, bounds=(float(low), float(high))) if 0 < high - low <= column.span / NARROWER else column


def has_exact_levels(column: Column) -> bool:
    return column.type == "integer" and column.span <= STEPS


def level_count(column: Column) -> int:
    if column.type == "category":
        return len(column.values) + 1
    return (int(column.span) if has_exact_levels(column) else STEPS) + 2


def named_levels(column: Column) -> NDArray[np.bool_]:
    """Of a category: which levels are real values, and not missing or "other" ones."""
    return np.array([*(value not in (MISSING_VALUE, OTHER_VALUE) for value in column.values), False])


def levels_of(column: Column, rows: Rows) -> Levels:
    """Whatever a typed cell holds, it gets exactly one level. Infinity is clamped like any other number."""
    if column.type == "category":
        codes = rows.codes(column)
        return np.where(codes < 0, level_count(column) - 1, codes).astype(np.uint16)
    return number_levels(column, rows.numbers(column.name))


def number_levels(column: Column, numbers: Floats) -> Levels:
    numbers = numbers.clip(column.low, column.low + column.span) - column.low
    if column.type == "integer":
        np.rint(numbers, out=numbers)
    if not has_exact_levels(column):
        numbers = np.ceil(STEPS * np.sqrt(numbers / column.span)).clip(0, STEPS)
    return np.fmin(numbers, level_count(column) - 1).astype(np.uint16)  # fmin takes the last level over NaN


def edges(column: Column) -> Floats:
    """Where a number's levels meet, as shares of its range."""
    if has_exact_levels(column):
        return (np.arange(column.span) + 0.5) / column.span
    shares = (np.arange(STEPS) / STEPS) ** 2
    return (np.floor(shares * column.span) + 0.5) / column.span if column.type == "integer" else shares


def level_numbers(column: Column, within: Floats | float = 0.5, levels: Levels | slice = np.s_[:-1]) -> Floats:
    """A number `within` each level, from 0 at its lower edge to 1 at its upper one."""
    ends = np.r_[0, edges(column), 1, 1]
    numbers = column.low + column.span * (ends[:-1][levels] + within * np.diff(ends)[levels])
    return np.rint(numbers) if column.type == "integer" else numbers


def quantiles(column: Column, shares: Floats, levels: Sequence[float]) -> list[float]:
    """The quantiles of a number's filled cells, from each level's share."""
    below = np.cumsum(shares[:-1])
    return level_numbers(column)[np.searchsorted(below, np.multiply(levels, below[-1]))].tolist()


def cells_of(column: Column, levels: Levels, within: Floats | float = 0.5) -> pa.Array:
    """A typed cell of each level."""
    missing = levels == level_count(column) - 1
    if column.type == "category":
        return pa.array(column.values, pa.string()).take(pa.array(levels, mask=missing))
    return pa.array(level_numbers(column, within, levels), mask=missing)


def describe(column: Column, first: int, last: int) -> str:
    """A run of levels, for a reader."""
    missing = level_count(column) - 1
    if first == missing:
        return "missing or unlisted"
    if column.type == "category":
        return column.values[first]
    ends = column.low + column.span * edges(column)
    ends = np.floor(ends) if column.type == "integer" else ends
    limits = [f"above {ends[first - 1]:.6g}"] if first > 0 else []
    if last < len(ends):
        limits.append(f"up to {ends[last]:.6g}")
    return ", ".join(limits) or "any number"
