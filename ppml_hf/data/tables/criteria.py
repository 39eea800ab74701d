"""A study's `include`: which rows belong to its cohort. Each row is judged by its own cells, as they were read."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ppml_hf.data.tables.column import Column, typed_number
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.data.tables.values import MISSING_VALUE, cell_text, matcher
from ppml_hf.errors import PpmlError, listing
from ppml_hf.storage.column_names import find_column, named_column

MOST_CRITERIA = 20  # each has a box in the flow diagram
OPEN_END = ("", "~", "null", "none")  # how YAML and Python spell nothing
ROUNDING = 1e-9  # the share by which a change of units may move a number that lies on the end of a range


@dataclass(frozen=True)
class Criterion:
    """A category must have one of `values`. A number must lie from `low` to `high`, and among any `numbers`.

    A missing cell meets none, unless `(missing)` is among the values.
    """

    column: Column
    values: tuple[str, ...] = ()
    low: float = -math.inf
    high: float = math.inf
    numbers: tuple[float, ...] = ()

    @classmethod
    def known(cls, column: Column) -> Self:
        """That the cell is not missing."""
        return cls(column, tuple(value for value in column.values if value != MISSING_VALUE))

    def holds(self, rows: Rows) -> NDArray[np.bool_]:
        if self.column.type == "category":
            return np.isin(rows.codes(self.column), list(map(self.column.values.index, self.values)))
        cells = rows.numbers(self.column.name)
        inside = (cells >= self.low - ROUNDING * abs(self.low)) & (cells <= self.high + ROUNDING * abs(self.high))
        return inside & np.isin(cells, self.numbers) if self.numbers else inside

    def __str__(self) -> str:
        column, low, high = self.column, _written(self.low), _written(self.high)
        if listed := [*map(column.shown_value, self.values), *map(_written, self.numbers)]:
            return f"{column.shown_name} is {' or '.join(listed)}"
        unit = f" {column.unit}" if column.unit else ""
        match math.isfinite(self.low), math.isfinite(self.high):
            case True, True:
                return f"{column.shown_name} is from {low} to {high}{unit}"
            case True, False:
                return f"{column.shown_name} is {low}{unit} or more"
            case False, True:
                return f"{column.shown_name} is {high}{unit} or less"
        return f"{column.shown_name} is known"

    def agreed(self) -> list[Any]:
        """What a study's digest covers, however the file spells it."""
        ends = [end if math.isfinite(end) else None for end in (self.low, self.high)]
        return [self.column.name, list(self.values or self.numbers), ends]


def _written(number: float) -> str:
    return str(typed_number(number))


def read_criteria(
    include: Mapping[str, Any] | None, schema: Schema, lender: Schema | None = None
) -> tuple[Criterion, ...]:
    """In the file's order. A column that `schema` does not describe is read as the `lender` describes it."""
    if len(include or ()) > MOST_CRITERIA:
        raise PpmlError(f"`include` takes at most {MOST_CRITERIA} criteria.")
    criteria = tuple(_criterion(_column(name, schema, lender), written) for name, written in (include or {}).items())
    if len({criterion.column.name for criterion in criteria}) < len(criteria):
        raise PpmlError("`include` names a column twice.")
    return criteria


def _column(name: str, schema: Schema, lender: Schema | None) -> Column:
    """A dropped column may pick the cohort too, and then still enters no model."""
    if find_column(name, schema.outcome.columns):
        raise PpmlError(
            f"`include` names {name!r}, which is part of the outcome. People who are picked by their outcome give "
            "false effects, so pick them by what was known at the start."
        )
    listed = [*(lender.columns if lender else ()), *schema.columns]
    columns = {column.name: column for column in sorted(listed, key=_is_described)}
    column = columns[named_column(name, columns, "`include`")]
    if column.role == "person" or not _is_described(column):
        raise PpmlError(
            f"`include` names {column.name!r}, so the schema must give it a `type`, with `bounds` or `values`. With "
            "the role `drop`, it then picks the cohort and enters no model."
        )
    return replace(column, role="sensitive")


def _is_described(column: Column) -> bool:
    return bool(column.type and (column.bounds or column.values))


def _criterion(column: Column, written: Any) -> Criterion:
    what = f"`include` of {column.name!r}"
    items = written if isinstance(written, list | tuple) else [written]
    if not items or any(isinstance(item, Mapping | list | tuple) for item in items):
        raise PpmlError(f"{what} is a range like [18, null], or values like [I, II].")
    texts = [cell_text(item).strip() for item in items]
    if column.type == "category":
        places = list(map(matcher(column.values), texts))
        if unknown := [repr(text) for text, place in zip(texts, places, strict=True) if place < 0]:
            raise PpmlError(f"{what} has {listing(unknown)}, which its values lack ({listing(column.values)}).")
        return Criterion(column, tuple(column.values[place] for place in sorted(set(places))))
    if len(texts) == 2:
        low, high = (_number(text, what, open_end) for text, open_end in zip(texts, (-math.inf, math.inf), strict=True))
        return Criterion(column, low=low, high=high)
    numbers = tuple(sorted({_number(text, what) for text in texts}))
    if column.type != "integer" or any(number % 1 for number in numbers):
        raise PpmlError(
            f"{what} is a range of two ends, like [18, 65] or [18, null]. Only whole numbers can be listed."
        )
    return Criterion(column, low=numbers[0], high=numbers[-1], numbers=numbers)


def _number(text: str, what: str, open_end: float | None = None) -> float:
    if open_end is not None and text.lower() in OPEN_END:
        return open_end
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise PpmlError(f"{what} has {text!r} in place of a number. Write a range like [18, 65] or [18, null].")
    return number


def criteria_in_words(criteria: Iterable[Criterion]) -> str:
    return "; and ".join(map(str, criteria))


def inclusion_sentence(criteria: Sequence[Criterion]) -> str:
    return f"A record is included only if {criteria_in_words(criteria)}."


def meets(rows: Rows, criteria: Iterable[Criterion]) -> NDArray[np.bool_]:
    """The rows for which all hold."""
    return np.logical_and.reduce([np.ones(len(rows), bool), *(criterion.holds(rows) for criterion in criteria)])


def with_columns_of(schema: Schema, criteria: Iterable[Criterion]) -> Schema:
    """The schema by which to read a table, so that the criteria can judge its rows."""
    columns = {column.name: column for column in schema.columns}
    return replace(schema, columns=tuple((columns | {c.column.name: c.column for c in criteria}).values()))


def restricted(schema: Schema, columns: Iterable[Column]) -> Schema:
    """With these in place of its released columns. The others are dropped, and so are their interactions."""
    kept = {column.name: column for column in columns}
    dropped = {column.name: replace(column, role="drop") if column.released else column for column in schema.columns}
    pairs = tuple(pair for pair in schema.interactions if set(pair) <= kept.keys())
    return replace(schema, columns=tuple((dropped | kept).values()), interactions=pairs)


def narrowed(schema: Schema, criteria: Sequence[Criterion]) -> Schema:
    """The schema of the rows that meet the criteria. A column that is the same in all of them is dropped."""
    left = {criterion.column.name: _narrowed_column(criterion.column.name, criteria) for criterion in criteria}
    columns = [kept for column in schema.released if (kept := left.get(column.name, column))]
    if not columns:
        raise PpmlError(f"`include` leaves only one value of {listing(left)}, and so nothing to analyse.")
    return restricted(schema, columns)


def _narrowed_column(name: str, criteria: Sequence[Criterion]) -> Column | None:
    its_criteria = [criterion for criterion in criteria if criterion.column.name == name]
    column = its_criteria[0].column
    nobody = PpmlError(f"`include` leaves nobody: no {name!r} that the schema allows can meet it.")
    if column.type == "category":
        values = tuple(value for value in column.values if all(value in c.values for c in its_criteria))
        if not values:
            raise nobody
        return replace(column, values=values) if len(values) > 1 else None
    low = max(column.low, *(criterion.low for criterion in its_criteria))
    high = min(column.high, *(criterion.high for criterion in its_criteria))
    if column.type == "integer":
        low, high = math.ceil(low), math.floor(high)
    if low > high:
        raise nobody
    if low == high:
        return None
    # Its entries leave out the cuts that the range has no room for.
    inside = Column.from_dict(name, replace(column, bounds=(low, high)).to_dict())
    return None if column.cuts and not inside.cuts else inside
