"""One column of a schema: its role, its type and its public range."""

import math
import re
from dataclasses import dataclass
from typing import Any

from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.storage.column_names import folded
from ppml_hf.public.tables import dates, entries
from ppml_hf.public.tables.dates import DateRule

ROLES, TYPES = ("sensitive", "clear", "drop", "person"), ("integer", "real", "category")
MAX_VALUES = 1000
MAX_BOUND = 1e15  # whole numbers up to here are exact as floats
REAL_STEPS = 1000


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

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise PpmlError(f"The column {self.name!r} {problem}.")

    def _problem(self) -> str | None:
        if self.role not in ROLES:
            return f"needs a role: {listing(ROLES)}"
        if self.date and (problem := self.date.problem()):
            return problem
        if not self.released:
            return None
        if self.type not in TYPES:
            return f"needs a type: {listing(TYPES)}, date"
        if self.type == "category":
            if self.bounds or (self.sensitive and not self.values):
                return "is a category, and needs `values: [...]` with no bounds"
            return list_problem(self.values)
        if self.values or (self.sensitive and not self.bounds):
            return "is a number, and needs `bounds: [low, high]` with no values"
        if self.bounds and not (-MAX_BOUND <= self.bounds[0] < self.bounds[1] - 1e-300 and self.bounds[1] <= MAX_BOUND):
            return f"needs a low bound below its high one, both within ±{MAX_BOUND:g}"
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
        bounds = self.bounds and [int(bound) if bound % 1 == 0 else bound for bound in self.bounds]
        kind = {"type": "date", **self.date.to_dict()} if self.date else {"type": self.type}
        own = {**kind, "bounds": bounds, "values": typed_values(self.values), "from_data": self.from_data}
        return {"role": self.role} | {name: value for name, value in own.items() if value}

    @classmethod
    def from_dict(cls, name: str, entry: Any) -> "Column":
        entries.check_entries(
            entry, ("role", "type", "bounds", "values", "from_data", *dates.ENTRIES), f"The column {name!r}"
        )
        bounds = None
        if "bounds" in entry:
            try:
                low, high = map(float, entries.texts(entry["bounds"], "bounds"))
            except ValueError:
                low = high = math.nan
            bounds = (low, high)
        role, kind = (entries.text(entry.get(key, ""), key).lower() for key in ("role", "type"))
        values = entries.texts(entry.get("values", []), f"The values of {name!r}")
        if kind != "date" and (stray := [key for key in dates.ENTRIES if key in entry]):
            raise PpmlError(f"The column {name!r} has the entry {listing(stray)}, which needs `type: date`.")
        date = DateRule.from_dict(entry) if kind == "date" else None
        return cls(name, role, "integer" if date else kind or None, bounds, values, entries.is_marked(entry), date)


def typed_values(values: tuple[str, ...]) -> list[Any]:
    whole = all(re.fullmatch("0|-?[1-9][0-9]{0,14}", value) for value in values)
    return [int(value) if whole else value for value in values]


def list_problem(values: tuple[str, ...]) -> str | None:
    if len(values) > MAX_VALUES:
        return f"has more than the limit of {MAX_VALUES:,} values"
    return "has an empty or repeated value" if len(set(map(folded, values)) - {""}) != len(values) else None
