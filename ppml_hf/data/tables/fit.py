"""Whether a table means by its cells what the schema does. Data that does not fit is refused, and never read anew."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ppml_hf.data.tables.rows import Rows, is_filled
from ppml_hf.data.tables.schema import Column, Schema
from ppml_hf.data.tables.source import Cells
from ppml_hf.data.tables.values import OTHER_VALUE
from ppml_hf.data.tables.vocabulary import names_a_vital_measure
from ppml_hf.errors import PpmlError, argument, listing

FEW = 5  # odd cells that any column may hold
MANY = 4 * FEW  # cells among which a listed value would have turned up
MOST_UNLISTED, MOST_OUTSIDE = 0.1, 0.2  # of a column's filled cells
MOST_ZEROS = 0.1  # of a vital measure's filled cells. A few may be real, as the pulse is in a cardiac arrest
HIGHEST_GRADE = 5  # a column that ends here holds grades or flags, whatever it is called, as urine albumin does
STEADY, UNITS_APART = 2.2, 4  # the most that a steady number's quartiles lie apart, and how far from them it is foreign
MISSING_CODES = {
    *(sign * code for code in (9, 99, 999, 9999) for sign in (1, -1)),
    *(-77, -88, -888, -998, 888, 997, 998, 8888, 9997, 9998, 99.9, 999.9),
}
CODE_DIGITS = 6  # decimals to which a number is a code, as a change of units and back leaves a rounding error
REPEATED = 3  # cells with one code, which are no accident
SMALL_GAP = 0.25  # of the other numbers' span. It is enough for a repeated code that the bounds rule out
FAULTS_TOLD = 5  # in one message


def is_steady(lower: float, upper: float) -> bool:
    """From its quartiles. Other patients move such a number a little, and another unit multiplies it."""
    return lower < upper < STEADY * lower


def zero_is_a_code(name: str, ends: tuple[float, float], zeros: int, filled: int) -> bool:
    """Cells alone cannot tell a cholesterol of 0 from a dose of 0, so it takes the name of what is never 0."""
    often = zeros >= max(FEW, MOST_ZEROS * filled)
    return often and ends[0] >= 0 and ends[1] > HIGHEST_GRADE and names_a_vital_measure(name)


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
            if (end := next((end for end in (low, high) if round(end, CODE_DIGITS) in MISSING_CODES), None)) is None:
                return cls(codes, float(low), float(high))
            others = numbers[numbers != end]
            codes[round(float(end), CODE_DIGITS)] = len(numbers) - len(others)
            numbers = others

    def __add__(self, other: "Extremes") -> "Extremes":
        return Extremes(self.codes + other.codes, min(self.low, other.low), max(self.high, other.high))

    def likely_codes(self, bounds: tuple[float, float] | None = None) -> list[float]:
        """Those that stand apart from all other numbers. Within `bounds`, or with none, it takes more to say so."""

        def stands_apart(code: float, count: int) -> bool:
            gap, span = max(code - self.high, self.low - code), self.high - self.low
            if code < 0 <= self.low:
                return not bounds or bounds[0] >= 0 or count > 1
            if bounds and not bounds[0] <= code <= bounds[1]:
                three_digits = abs(code) > 100
                return gap > SMALL_GAP * span if count >= REPEATED else gap > span and three_digits
            one_digit = abs(code) < 10  # within the bounds, a 9 is a number like any other
            return count >= REPEATED and gap > span and not (one_digit and bounds)

        return [code for code, count in self.codes.items() if self.low < self.high and stands_apart(code, count)]


@dataclass(frozen=True)
class Fit:
    """How one column's cells fit the schema. The fits of several batches add up."""

    rows: int = 0
    filled: int = 0
    strays: int = 0  # cells outside the bounds, or not among the values
    far: int = 0  # numbers that miss the bounds by a factor of about two
    zeros: int = 0
    extremes: Extremes = field(default_factory=Extremes)  # as the table writes them, before a change of units

    def __add__(self, other: "Fit") -> "Fit":
        return Fit(
            self.rows + other.rows,
            self.filled + other.filled,
            self.strays + other.strays,
            self.far + other.far,
            self.zeros + other.zeros,
            self.extremes + other.extremes,
        )

    def fault(self, column: Column) -> str | None:
        return self._category_fault(column) if column.type == "category" else self._number_fault(column)

    def _category_fault(self, column: Column) -> str | None:
        if OTHER_VALUE in column.values:
            misfit = self.strays == self.filled >= MANY
        else:
            misfit = self.strays > max(FEW - 1, MOST_UNLISTED * self.filled) or self.strays > self.rows / 2
        if not misfit:
            return None
        return (
            f"{self._cells(self.strays, column)} are not among its values ({listing(column.values)}). "
            f"Translate them with {argument('renaming')}."
        )

    def _number_fault(self, column: Column) -> str | None:
        if codes := self.extremes.likely_codes(column.bounds):
            written = listing(f"{code:g}" for code in codes)
            return (
                f"{column.name!r} seems to use {written} for a missing value. If so, give it `missing: [{written}]` in "
                "the schema."
            )
        if column.bounds and (self.strays > max(FEW - 1, MOST_OUTSIDE * self.filled) or self.far > self.rows / 2):
            unit = f" {column.unit}" if column.unit else ""
            return (
                f"{self._cells(self.strays, column)} lie outside {column.low:g} to {column.high:g}{unit}. Convert its "
                f"unit with {argument('renaming')}, name its codes under `missing`, or widen its bounds."
            )
        return None

    def zero_fault(self, column: Column) -> str | None:
        """What is wrong with the zeros of a table that a model is to learn from."""
        if column.bounds and zero_is_a_code(column.name, column.bounds, self.zeros, self.filled):
            return (
                f"{self._cells(self.zeros, column)} are 0, which no living patient has, so 0 seems to mean that it was "
                f"not measured. Give it `missing: [0]` in the schema, or translate 0 to an empty cell with "
                f"{argument('renaming')}."
            )
        is_logarithmic = column.scale == "log" and column.type == "real"
        starts_at_zero = column.bounds and column.low == 0
        if is_logarithmic and starts_at_zero and self.zeros >= FEW:
            return (
                f"{self._cells(self.zeros, column)} are 0, which has no logarithm. Raise its lower bound to the least "
                "that can be measured, at which they then count, or give it `cuts` in place of `scale: log`."
            )
        return None

    def _cells(self, count: int, column: Column) -> str:
        return f"{count:,} of {self.filled:,} cells of {column.name!r}"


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
    if column.scale == "log":  # 0 is below what can be measured, and is meant to count at the lower bound
        outside = outside[outside != 0]
    far = (outside > high + margin) | (outside < (low / 2 if low > 0 else low - margin))
    written = cells.renaming.unconverted(column.name, numbers)
    return Fit(
        rows=len(numbers),
        filled=int(np.count_nonzero(~np.isnan(numbers))),
        strays=len(outside),
        far=int(far.sum()),
        zeros=int(np.count_nonzero(written == 0)),
        extremes=Extremes() if column.date else Extremes.of(written),
    )


def require_fits(found: Fits, cells: Cells) -> None:
    _refuse({column.name: fit.fault(column) for column, fit in found.items()}, cells)


def require_true_zeros(found: Fits, cells: Cells) -> None:
    _refuse({column.name: fit.zero_fault(column) for column, fit in found.items()}, cells)


def _refuse(by_column: Mapping[str, str | None], cells: Cells) -> None:
    faults = {name: fault for name, fault in by_column.items() if fault and not cells.takes_as_is(name)}
    if not faults:
        return
    sentences = [f"{cells.name} does not fit the schema.", *list(faults.values())[:FAULTS_TOLD]]
    if others := list(faults)[FAULTS_TOLD:]:
        sentences.append(f"Check {listing(others)} too.")
    sentences.append(
        f"If a column is right as it is, name it with {argument('as_is')}: then a number outside the bounds counts at "
        "the nearest one, and an unlisted value as missing."
    )
    raise PpmlError(" ".join(sentences))
