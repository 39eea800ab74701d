"""How one ε becomes each column's noise. Owner and provider both know it."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.privacy import checked_epsilon, redraw_chance
from ppml_hf.public.tables.schema import Column, Schema

SPENDS = {
    "split": "ε is divided evenly among the sensitive columns",
    "one": "each row gives all of ε to one sensitive column, drawn uniformly, and leaves the others null",
}


@dataclass(frozen=True)
class Mechanism:
    """Any two rows that differ only in sensitive cells give any output with chances within a factor of e^ε."""

    schema: Schema
    epsilon: float
    spend: str = "split"

    def __post_init__(self) -> None:
        object.__setattr__(self, "epsilon", checked_epsilon(self.epsilon))
        if not isinstance(self.spend, str) or self.spend not in SPENDS:
            raise PpmlError(f"The ways to spend ε are {listing(SPENDS)}.")

    @cached_property
    def column_epsilon(self) -> float:
        parts = max(1, len(self.schema.sensitive)) if self.spend == "split" else 1
        share = self.epsilon / parts
        return share if Fraction(share) * parts <= Fraction(self.epsilon) else math.nextafter(share, 0)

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
            return ["No column is sensitive, so these rows are PLAIN: nothing protects them."]
        if not (fitted := [column.name for column in self.schema.sensitive if column.from_data]):
            return []
        return [f"ε does not cover the schema: the bounds or values of {listing(fitted)} were taken from private rows."]

    def to_dict(self) -> dict[str, Any]:
        noise = {"numbers": "discrete Laplace", "categories": "randomized response"}
        schema = self.schema.published().to_dict()
        return {"epsilon": self.epsilon, "spend": self.spend, "mechanism": noise, "schema": schema}

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> "Mechanism":
        return cls(Schema.from_dict(record.get("schema")), record.get("epsilon", 0), record.get("spend", ""))
