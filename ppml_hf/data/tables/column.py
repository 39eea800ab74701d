"""One column of a schema: its role, its type and its public range."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Literal

import msgspec
import numpy as np

from ppml_hf.data.tables.dates import DateRule
from ppml_hf.data.tables.values import cell_text, matcher
from ppml_hf.errors import PpmlError, listing
from ppml_hf.storage.column_names import folded
from ppml_hf.storage.records import Floats, Integers, Record
from ppml_hf.storage.yaml_text import entries

ROLES, TYPES = ("sensitive", "clear", "drop", "person"), ("integer", "real", "category")
MAX_VALUES = 1000
MAX_BOUND = 1e15  # whole numbers up to here are exact as floats
MIN_SPAN = 1e-300  # a narrower range would overflow what is divided by it
MAX_CUTS = 20  # each makes a term of a regression
MAX_LABEL = 200  # characters
REAL_STEPS = 1000
COMBINED = ("first", "last", "mean", "min", "max")
# On a log scale whose lower bound is 0, the least that a cell counts as.
LEAST_COUNT = 0.5  # of an integer: the usual correction for a count of 0
LEAST_SHARE = 2.0**-20  # of a real number's upper bound: about a millionth, which is below what an assay resolves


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
    scale: Literal["log"] | None = None
    cuts: tuple[float, ...] = ()
    label: str | None = None
    value_labels: dict[Any, Any] = msgspec.field(default_factory=dict)


@dataclass(frozen=True)
class Column:
    """A column of dates has the type `integer` and a rule in `date`, so it is a number to all that follows.

    Labels are for people to read. Two columns that differ in nothing else are equal.
    """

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
    scale: Literal["log"] | None = None  # a regression gives its effect for a doubling
    cuts: tuple[float, ...] = ()  # a regression makes groups of it. Each cut is the lowest number of a group
    label: str | None = field(default=None, compare=False)
    value_labels: Mapping[str, str] = field(default_factory=dict, compare=False)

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
        return self._category_problem() if self.type == "category" else self._number_problem()

    def _category_problem(self) -> str | None:
        if self.bounds or self.curved or (self.sensitive and not self.values):
            return "is a category, and needs `values: [...]` with no `bounds` or `curved`"
        if self.scale or self.cuts:
            return "is a category, but `scale` and `cuts` belong to a number"
        return list_problem(self.values)

    def _number_problem(self) -> str | None:
        if self.values or (self.sensitive and not self.bounds):
            return "is a number, and needs `bounds: [low, high]` with no values"
        if self.bounds and (problem := bounds_problem(self.bounds)):
            return problem
        if self.bounds and self.type == "integer" and any(bound % 1 for bound in self.bounds):
            return "is an integer, and needs whole bounds"
        if self.cuts and (self.scale or self.curved):
            return "has `cuts`, which make groups of it, so it takes neither `scale` nor `curved`"
        if len(self.cuts) > MAX_CUTS or not all(lower < upper for lower, upper in pairwise(self.cuts)):
            return f"needs `cuts` that rise, like [50, 65], and at most {MAX_CUTS} of them"
        return None

    def _within_range(self) -> "Column":
        """Without a scale, cuts or labels that the range leaves no room for. Pooling changes a column's range."""
        low, high = self.bounds or (math.nan, math.nan)
        highest_cut = high if self.type == "integer" else math.nextafter(high, low)
        labelled = self.values or (self.value_labels if self.type == "category" else ())
        return replace(
            self,
            scale=self.scale if low >= 0 else None,
            cuts=tuple(cut for cut in self.cuts if low < cut <= highest_cut),
            value_labels={value: text for value, text in self.value_labels.items() if value in labelled},
        )

    def _require_within_range(self) -> None:
        possible, column = self._within_range(), f"The column {self.name!r}"
        if possible.scale != self.scale:
            raise PpmlError(f"{column} has `scale: log`, which needs `bounds` that begin at 0 or above.")
        if possible.cuts != self.cuts:
            raise PpmlError(f"{column} needs `cuts` that lie inside its `bounds`, so that no group is empty.")
        if possible.value_labels != self.value_labels:
            raise PpmlError(f"{column} is no category, so it takes no `value_labels`.")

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
    def shown_name(self) -> str:
        """What a report calls the column."""
        return self.label or self.name

    def shown_value(self, value: str) -> str:
        """What a report calls one of its values."""
        return self.value_labels.get(value, value)

    @property
    def low(self) -> float:
        assert self.bounds
        return self.bounds[0]

    @property
    def high(self) -> float:
        assert self.bounds
        return self.bounds[1]

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    def steps(self) -> int:
        """Steps of the noise's grid from one bound to the other."""
        return int(self.span) if self.type == "integer" else REAL_STEPS

    @property
    def log_floor(self) -> float:
        """The least that a cell counts as on a log scale. It is the lower bound, unless that is 0."""
        if self.low > 0:
            return self.low
        return LEAST_COUNT if self.type == "integer" else LEAST_SHARE * self.high

    def doublings(self, numbers: Floats) -> Floats:
        """The numbers on the log scale, where one step is a doubling. A missing one stays NaN."""
        return np.log2(np.clip(numbers, self.log_floor, self.high))

    def groups(self, numbers: Floats) -> Integers:
        """Each number's place among `group_names`, or -1 for a missing one."""
        return np.where(np.isnan(numbers), -1, np.searchsorted(self.cuts, numbers, side="right"))

    @property
    def group_names(self) -> tuple[str, ...]:
        """For cuts at 50 and 65: "under 50", "50 to under 65" and "65 or more"."""
        cuts = [str(typed_number(cut)) for cut in self.cuts]
        between = (f"{lower} to under {upper}" for lower, upper in pairwise(cuts))
        return (f"under {cuts[0]}", *between, f"{cuts[-1]} or more") if cuts else ()

    def to_dict(self) -> dict[str, Any]:
        """Entries that are not set are left out, so a new kind of entry changes no stored digest."""
        possible = self._within_range()
        written = {
            "role": self.role,
            **({"type": "date", **self.date.to_dict()} if self.date else {"type": self.type}),
            "bounds": list(map(typed_number, self.bounds or ())),
            "values": typed_values(self.values),
            "unit": self.unit,
            "missing": typed_values(self.missing),
            "decimal": self.decimal,
            "combine": self.combine,
            "curved": self.curved,
            "scale": possible.scale,
            "cuts": list(map(typed_number, possible.cuts)),
            "label": self.label,
            "value_labels": dict(possible.value_labels),
            "from_data": self.from_data,
        }
        return {name: value for name, value in written.items() if value}

    @classmethod
    def from_dict(cls, name: str, record: Any) -> "Column":
        what = f"The column {name!r}"
        entry = entries(record, ColumnEntry, what)
        order = entry.order.lower() if entry.order else None
        date = DateRule((entry.counted or "year").lower(), entry.since, entry.until, order, entry.first_year)
        dated = entry.type.lower() == "date"
        if not dated and (entry.counted or date != DateRule()):
            raise PpmlError(f"{what} has an entry of a date, which needs `type: date`.")
        column = cls(
            name,
            entry.role.lower(),
            type="integer" if dated else entry.type.lower() or None,
            bounds=read_bounds(entry.bounds),
            values=entry.values,
            from_data=is_marked(entry.from_data),
            date=date if dated else None,
            unit=entry.unit,
            missing=entry.missing,
            decimal=entry.decimal,
            combine=entry.combine,
            curved=entry.curved.lower() == "true",
            scale=entry.scale,
            cuts=entry.cuts,
            label=read_label(entry.label, what),
            value_labels=read_value_labels(entry.value_labels, entry.values, what),
        )
        if column.released:
            column._require_within_range()
        return column


def read_label(written: object, what: str) -> str | None:
    """A label for people, which must be one line of text."""
    label = " ".join(cell_text(written).split())
    if isinstance(written, Mapping | list) or len(label) > MAX_LABEL or not label.isprintable():
        raise PpmlError(f"{what} needs labels that are plain text, of at most {MAX_LABEL} characters each.")
    return label or None


def read_value_labels(written: Mapping[Any, Any], values: tuple[str, ...], what: str) -> dict[str, str]:
    """Each value's label. Where the values are listed, the keys are spelled as in that list."""
    labels = {}
    for key, text in written.items():
        value = cell_text(key).strip()
        place = matcher(values)(value)
        if values and place < 0:
            raise PpmlError(f"{what} has a label for {value!r}, which is not among its values ({listing(values)}).")
        if label := read_label(text, what):
            labels[values[place] if values else value] = label
    return labels


def is_marked(from_data: str) -> bool:
    return from_data.lower() not in ("", "false", "no")


def read_bounds(bounds: tuple[str, str] | None) -> tuple[float, float] | None:
    try:
        return (float(bounds[0]), float(bounds[1])) if bounds else None
    except ValueError:
        return math.nan, math.nan


def bounds_problem(bounds: tuple[float, float]) -> str | None:
    fits = -MAX_BOUND <= bounds[0] < bounds[1] - MIN_SPAN and bounds[1] <= MAX_BOUND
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
