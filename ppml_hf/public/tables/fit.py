"""Whether a table means by its cells what the schema does. Data that does not fit is refused, and never read anew."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.tables.rows import Rows, is_filled
from ppml_hf.public.tables.schema import Column, Schema
from ppml_hf.public.tables.source import Cells
from ppml_hf.public.tables.values import OTHER_VALUE

FEW = 5  # odd cells that any column may hold
MOST_UNLISTED, MOST_OUTSIDE = 0.1, 0.2  # of a column's filled cells
STEADY, UNITS_APART = 2.2, 4  # the most that a steady number's quartiles lie apart, and how far from them it is foreign
MISSING_CODES = {
    *(sign * code for code in (9, 99, 999, 9999) for sign in (1, -1)),
    *(-77, -88, -888, -998, 888, 997, 998, 8888, 9997, 9998, 99.9, 999.9),
}


def is_steady(lower: float, upper: float) -> bool:
    """From its quartiles. Other patients move such a number a little, and another unit multiplies it."""
    return lower < upper < STEADY * lower


@dataclass(frozen=True)
class Extremes:
    """The codes such as 999 at either end of some numbers, and the range of the others."""

    codes: Counter[float] = field(default_factory=Counter)
    low: float = math.inf
    high: float = -math.inf

    @classmethod
    def of(cls, numbers: NDArray[np.float64]) -> "Extremes":
        codes = Counter[float]()
        while True:
            low, high = np.fmin.reduce(numbers, initial=math.inf), np.fmax.reduce(numbers, initial=-math.inf)
            if (end := next((end for end in (low, high) if round(end, 6) in MISSING_CODES), None)) is None:
                return cls(codes, float(low), float(high))
            others = numbers[numbers != end]
            codes[round(float(end), 6)], numbers = len(numbers) - len(others), others

    def __add__(self, other: "Extremes") -> "Extremes":
        return Extremes(self.codes + other.codes, min(self.low, other.low), max(self.high, other.high))

    def likely_codes(self, bounds: tuple[float, float] | None = None) -> list[float]:
        """Those that stand apart from all other numbers. Within `bounds`, or with none, it takes more to say so."""

        def stands_apart(code: float, count: int) -> bool:
            gap, span = max(code - self.high, self.low - code), self.high - self.low
            if code < 0 <= self.low:
                return not bounds or bounds[0] >= 0 or count > 1
            if bounds and not bounds[0] <= code <= bounds[1]:
                return gap > span * (0.25 if count > 2 else 1) and (count > 2 or abs(code) > 100)
            return count > 2 and gap > span and (abs(code) > 9 or not bounds)

        return [code for code, count in self.codes.items() if self.low < self.high and stands_apart(code, count)]


@dataclass(frozen=True)
class Fit:
    """Of one column. Those of batches add up."""

    rows: int = 0
    filled: int = 0
    strays: int = 0  # cells outside the bounds, or not among the values
    far: int = 0  # numbers that miss the bounds by a factor of about two
    extremes: Extremes = field(default_factory=Extremes)  # as the table writes them, before a change of units

    def __add__(self, other: "Fit") -> "Fit":
        counts = self.rows + other.rows, self.filled + other.filled, self.strays + other.strays, self.far + other.far
        return Fit(*counts, self.extremes + other.extremes)

    def fault(self, column: Column) -> str | None:
        name, counted, mapped = repr(column.name), f"{self.strays:,} of {self.filled:,} cells", argument("renaming")
        if column.type == "category":
            if OTHER_VALUE in column.values:
                misfit = self.strays == self.filled >= 4 * FEW
            else:
                misfit = self.strays > max(FEW - 1, MOST_UNLISTED * self.filled) or 2 * self.strays > self.rows
            known = listing(column.values)
            return f"{counted} of {name} are not among its values ({known}). Translate them with {mapped}." * misfit
        if codes := listing(f"{code:g}" for code in self.extremes.likely_codes(column.bounds)).removesuffix("none"):
            return (
                f"{name} seems to use {codes} for a missing value. If so, give it `missing: [{codes}]` in the schema."
            )
        if column.bounds and (self.strays > max(FEW - 1, MOST_OUTSIDE * self.filled) or 2 * self.far > self.rows):
            return (
                f"{counted} of {name} lie outside {column.bounds[0]:g} to {column.bounds[1]:g}"
                f"{f' {column.unit}' if column.unit else ''}. Convert its unit with {mapped}, name its codes under "
                "`missing`, or widen its bounds."
            )
        return None


Fits = dict[Column, Fit]


def fits(rows: Rows, schema: Schema, cells: Cells) -> Fits:
    """Of each column, and of an outcome that is a number. `cells` is what the rows were read from."""
    found = {
        column: _of_values(rows.features[column.name], column)
        if column.type == "category"
        else _of_numbers(rows.numbers(column.name), column, cells)
        for column in schema.released
    }
    if rows.measured is not None and (measure := schema.outcome.measure):
        found[measure] = _of_numbers(rows.measured, measure, cells)
    return found


def _of_values(cells: pa.ChunkedArray, column: Column) -> Fit:
    tallies = pc.value_counts(cells)
    texts, counts = tallies.field("values").cast(pa.string()), tallies.field("counts").to_numpy()
    filled = is_filled(texts)
    listed = pc.is_in(texts, pa.array(column.values, pa.string())).to_numpy(zero_copy_only=False) | (not column.values)
    return Fit(len(cells), int(counts[filled].sum()), int(counts[filled & ~listed].sum()))


def _of_numbers(numbers: NDArray[np.float64], column: Column, cells: Cells) -> Fit:
    low, high = column.bounds or (-math.inf, math.inf)
    outside, margin = numbers[(numbers < low) | (numbers > high)], (high - low) / 2
    far = (outside > high + margin) | (outside < (low / 2 if low > 0 else low - margin))
    extremes = Extremes() if column.date else Extremes.of(cells.renaming.unconverted(column.name, numbers))
    return Fit(len(numbers), int(np.count_nonzero(~np.isnan(numbers))), len(outside), int(far.sum()), extremes)


def require_fits(found: Fits, cells: Cells) -> None:
    faults = {c.name: fault for c, fit in found.items() if not cells.takes_as_is(c.name) and (fault := fit.fault(c))}
    if faults:
        told, others = list(faults.values())[:5], list(faults)[5:]
        raise PpmlError(
            f"{cells.name} does not fit the schema. {' '.join(told)} {f'Check {listing(others)} too. ' * bool(others)}"
            f"If a column is right as it is, name it with {argument('as_is')}: then a number counts at the nearest "
            "bound, and an unlisted value as missing."
        )
