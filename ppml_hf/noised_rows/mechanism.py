"""How one ε becomes each column's noise. Owner and provider both know it."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

from ppml_hf.data.tables.schema import Column, Schema
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.privacy.epsilon import checked_epsilon, epsilon_caveats, redraw_chance
from ppml_hf.storage.records import Record, checked

MAX_ROWS_PER_PERSON = 10_000
USUAL_SPREAD = 0.25  # a number's standard deviation among people, as a share of its range
SPENDS = {
    "split": "ε is divided evenly among the sensitive columns",
    "one": "each row gives all of ε to one sensitive column, drawn uniformly, and leaves the others null",
}


class _Stated(Record, frozen=True, forbid_unknown_fields=False):
    """The entries that a release's record, or a query, has on its noise."""

    schema: Any
    epsilon: float
    spend: str
    rows_per_person: int = 1
    unit: str = "row"


@dataclass(frozen=True)
class RowNoise:
    """Two tables that differ only in one person's sensitive cells give any output with chances within a factor of e^ε.

    At most `rows_per_person` of the person's rows leave, drawn without a look at any cell. Each is noised on its own
    at ε / `rows_per_person`, and the losses add up. Without a person column, read "row" for "person".
    """

    schema: Schema
    epsilon: float
    spend: str | None = None  # by default, the way that keeps more of the columns' signal
    rows_per_person: int = 1
    unit: str = "row"  # "person" wherever the schema has that role, or had it before it was published

    def __post_init__(self) -> None:
        if self.schema.sensitive or self.epsilon != 0:
            object.__setattr__(self, "epsilon", checked_epsilon(self.epsilon))
        if self.schema.person:
            object.__setattr__(self, "unit", "person")
        if self.unit not in ("row", "person"):
            raise PpmlError("The unit of ε is a row or a person.")
        if type(self.rows_per_person) is not int or not 1 <= self.rows_per_person <= MAX_ROWS_PER_PERSON:
            raise PpmlError(f"{argument('rows_per_person')} is a whole number from 1 to {MAX_ROWS_PER_PERSON:,}.")
        if self.rows_per_person > 1 and self.unit != "person":
            raise PpmlError(f"{argument('rows_per_person')} needs a person column. Name it with {argument('person')}.")
        if self.spend is None:
            object.__setattr__(self, "spend", max(SPENDS, key=lambda spend: replace(self, spend=spend).signal))
        if not isinstance(self.spend, str) or self.spend not in SPENDS:
            raise PpmlError(f"The ways to spend ε are {listing(SPENDS)}.")

    @cached_property
    def column_epsilon(self) -> float:
        parts = max(1, len(self.schema.sensitive)) if self.spend == "split" else 1
        return _share(_share(self.epsilon, self.rows_per_person), parts)

    @property
    def signal(self) -> float:
        """How many exact columns a row's noised cells are worth: the sum of their squared correlations with the truth.

        That is s² / (s² + σ²) for a number of spread s under noise σ, and (1 − r)² for a category that is redrawn with
        the chance r. With `one`, a column is shown in one of every d rows. No cell is read.
        """

        def kept(column: Column) -> float:
            if column.type == "category":
                return (1 - self.redraw(column)) ** 2
            return 1 / (1 + (self.deviation(column) / (USUAL_SPREAD * column.span)) ** 2)

        noised = self.schema.sensitive
        return sum(map(kept, noised)) / (max(1, len(noised)) if self.spend == "one" else 1)

    def for_query(self) -> "RowNoise":
        """The same noise, as a server needs to know it: row by row."""
        return RowNoise(self.schema.exchanged(), _share(self.epsilon, self.rows_per_person), self.spend)

    def __str__(self) -> str:
        if not self.schema.sensitive:
            return "no noise, and no ε"
        cap = f" (at most {self.rows_per_person} of each person's rows)" if self.unit == "person" else ""
        return f"ε = {self.epsilon:g} per {self.unit}{cap}: {SPENDS[str(self.spend)]}"

    def deviation(self, column: Column) -> float:
        """The standard deviation of a number's discrete Laplace noise, in the column's unit."""
        if not column.sensitive:
            return 0.0
        rate = self.column_epsilon / column.steps
        return column.span / column.steps * math.sqrt(2 * math.exp(-rate)) / -math.expm1(-rate)

    def redraw(self, column: Column) -> float:
        """The chance that a category is replaced by a uniform draw."""
        return redraw_chance(len(column.values), self.column_epsilon) if column.sensitive else 0.0

    def describe(self, column: Column) -> str:
        if column.type == "category":
            count = len(column.values)
            return f"true in {1 - self.redraw(column) * (1 - 1 / count):.0%} of cells (by chance, {1 / count:.0%})"
        deviation = self.deviation(column)
        return f"±{deviation:,.4g} on {column.low:g} to {column.low + column.span:g} ({deviation / column.span:.0%})"

    def caveats(self) -> list[str]:
        if not self.schema.sensitive:
            return ["No column is sensitive, so these rows are PLAIN: no noise and no ε protects them."]
        return [*epsilon_caveats(self.epsilon), *self.schema.published().caveats()]

    def to_dict(self) -> dict[str, Any]:
        noise = {"numbers": "discrete Laplace", "categories": "randomized response"}
        unit = {"unit": self.unit} | ({"rows_per_person": self.rows_per_person} if self.unit == "person" else {})
        schema = self.schema.published().to_dict()
        return {"epsilon": self.epsilon, **unit, "spend": self.spend, "mechanism": noise, "schema": schema}

    @classmethod
    def from_dict(cls, record: Any, name: str = "The query") -> "RowNoise":
        stated = checked(record, _Stated, name, "Sanitize the table again.")
        try:
            return cls(
                Schema.from_dict(stated.schema), stated.epsilon, stated.spend, stated.rows_per_person, stated.unit
            )
        except PpmlError as error:
            raise PpmlError(f"{name} is damaged. {error}") from None


def _share(epsilon: float, parts: int) -> float:
    """Rounded down, so that the parts never add up to more."""
    share = epsilon / parts
    return share if Fraction(share) * parts <= Fraction(epsilon) else math.nextafter(share, 0)
