"""One column of a schema: its role, its type and its public range."""

import math
import re
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.records import Record
from ppml_hf.public.storage.column_names import folded
from ppml_hf.public.storage.yaml_text import entries
from ppml_hf.public.tables.dates import DateRule

ROLES, TYPES = ("sensitive", "clear", "drop", "person"), ("integer", "real", "category")
MAX_VALUES = 1000
MAX_BOUND = 1e15  # whole numbers up to here are exact as floats
REAL_STEPS = 1000
COMBINED = ("first", "last", "mean", "min", "max")


class ColumnEntry(Record, frozen=True):
    role: str
    type: str = ""
    bounds: tuple[str, str] | None = None
    values: tuple[str, ...] = ()
    unit: str | None = None
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    combine: str | None = None
    curved: Literal["true", "True", "false", "False"] = "false"
    from_data: str = ""
    counted: str | None = msgspec.field(default=None, name="as")
    since: str | None = None
    until: str | None = None
    order: str | None = None
    first_year: int | None = None


@dataclass(frozen=True)
class Column:
    """A column of dates has the type `integer` and a rule in `date`, so it is a number to all that follows."""

    name: str
    role: str
    type: str | None = None
    bounds: tuple[float, float] | None = None
    values: tuple[str, ...] = ()
    from_data: bool = False  # the bounds or values were read off private rows, which ε does not cover
    date: DateRule | None = None
    unit: str | None = None
    missing: tuple[str, ...] = ()  # codes such as 999, as the table writes them
    decimal: str | None = None
    combine: str | None = None  # in place of the schema's
    curved: bool = False  # a regression lets its effect bend

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise PpmlError(f"The column {self.name!r} {problem}.")

    def _problem(self) -> str | None:
        if self.role not in ROLES:
            return f"needs a role: {listing(ROLES)}"
        if self.date and (problem := self.date.problem()):
            return problem
        if self.decimal not in (None, ".", ","):
            return 'needs `decimal: "."` or `decimal: ","`'
        if self.combine not in (None, *COMBINED) or (self.combine, self.type) == ("mean", "category"):
            return f"needs a `combine:` among {listing(COMBINED)}, and a category has no mean"
        if not self.released:
            return None
        if self.type not in TYPES:
            return f"needs a type: {listing(TYPES)}, date"
        if self.type == "category":
            if self.bounds or self.curved or (self.sensitive and not self.values):
                return "is a category, and needs `values: [...]` with no `bounds` or `curved`"
            return list_problem(self.values)
        if self.values or (self.sensitive and not self.bounds):
            return "is a number, and needs `bounds: [low, high]` with no values"
        if self.bounds and (problem := bounds_problem(self.bounds)):
            return problem
        if self.bounds and self.type == "integer" and any(bound % 1 for bound in self.bounds):
            return "is an integer, and needs whole bounds"
        return None

    @property
    def sensitive(self) -> bool:
        return self.role == "sensitive"

    @property
    def released(self) -> bool:
        return self.role in ("sensitive", "clear")

    @property
    def type_in_words(self) -> str:
        return f"date, as {self.date}" if self.date else self.type or ""

    @property
    def low(self) -> float:
        assert self.bounds
        return self.bounds[0]

    @property
    def span(self) -> float:
        assert self.bounds
        return self.bounds[1] - self.bounds[0]

    @property
    def steps(self) -> int:
        """Steps of the noise's grid from one bound to the other."""
        return int(self.span) if self.type == "integer" else REAL_STEPS

    def to_dict(self) -> dict[str, Any]:
        kind = {"type": "date", **self.date.to_dict()} if self.date else {"type": self.type}
        own = {"bounds": list(map(typed_number, self.bounds or ())), "values": typed_values(self.values)}
        reading = {"missing": typed_values(self.missing), "decimal": self.decimal, "combine": self.combine}
        marks = {"curved": self.curved, "from_data": self.from_data}
        every = {"role": self.role, **kind, **own, "unit": self.unit, **reading, **marks}
        return {name: value for name, value in every.items() if value}

    @classmethod
    def from_dict(cls, name: str, record: Any) -> "Column":
        own = entries(record, ColumnEntry, f"The column {name!r}")
        order = own.order.lower() if own.order else None
        date = DateRule((own.counted or "year").lower(), own.since, own.until, order, own.first_year)
        dated = own.type.lower() == "date"
        if not dated and (own.counted or date != DateRule()):
            raise PpmlError(f"The column {name!r} has an entry of a date, which needs `type: date`.")
        kind, bounds = "integer" if dated else own.type.lower() or None, read_bounds(own.bounds)
        reading = own.unit, own.missing, own.decimal, own.combine, own.curved.lower() == "true"
        marked = is_marked(own.from_data)
        return cls(name, own.role.lower(), kind, bounds, own.values, marked, date if dated else None, *reading)


def is_marked(from_data: str) -> bool:
    return from_data.lower() not in ("", "false", "no")


def read_bounds(bounds: tuple[str, str] | None) -> tuple[float, float] | None:
    try:
        return (float(bounds[0]), float(bounds[1])) if bounds else None
    except ValueError:
        return math.nan, math.nan


def bounds_problem(bounds: tuple[float, float]) -> str | None:
    fits = -MAX_BOUND <= bounds[0] < bounds[1] - 1e-300 and bounds[1] <= MAX_BOUND
    return None if fits else f"needs a low bound below its high one, both within ±{MAX_BOUND:g}"


def typed_number(number: float) -> float:
    return int(number) if number % 1 == 0 else float(number)


def typed_values(values: tuple[str, ...]) -> list[Any]:
    whole = all(re.fullmatch("0|-?[1-9][0-9]{0,14}", value) for value in values)
    return [int(value) if whole else value for value in values]


def list_problem(values: tuple[str, ...]) -> str | None:
    if len(values) > MAX_VALUES:
        return f"has more than the limit of {MAX_VALUES:,} values"
    return "has an empty or repeated value" if len(set(map(folded, values)) - {""}) != len(values) else None
