"""The classifier that is read straight off pooled summaries: a sum of look-ups, and of a few products of look-ups."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ppml_hf.public.table_summaries.levels import Floats, Levels, level_count, levels_of
from ppml_hf.public.table_summaries.shapes import softmax
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.schema import Schema


@dataclass(frozen=True)
class Interaction:
    first: int  # places among the schema's columns
    second: int
    weights: Floats  # by class


@dataclass(frozen=True)
class SummaryBayes:
    """Its logits weigh all classes equally."""

    schema: Schema
    tables: list[Floats]  # for each column, levels by classes
    trends: dict[int, Floats]  # for each column of an interaction, a score for each level
    interactions: list[Interaction]

    def logits(self, levels: Levels) -> Floats:
        """Rows by classes, from columns by rows."""
        logits = np.zeros((levels.shape[1], len(self.schema.classes)))
        for table, own in zip(self.tables, levels, strict=True):
            logits += table[own]
        for pair in self.interactions:
            first, second = (self.trends[place][levels[place]] for place in (pair.first, pair.second))
            logits += np.outer(first * second, pair.weights)
        return logits

    def probabilities(self, rows: Rows) -> Floats:
        levels = [levels_of(column, rows) for column in self.schema.released]
        return softmax(self.logits(np.array(levels)))

    def to_dict(self) -> dict[str, Any]:
        names = [column.name for column in self.schema.released]
        return {
            "tables": {name: table.tolist() for name, table in zip(names, self.tables, strict=True)},
            "trends": {names[place]: trend.tolist() for place, trend in self.trends.items()},
            "interactions": [[names[p.first], names[p.second], p.weights.tolist()] for p in self.interactions],
        }

    @classmethod
    def from_dict(cls, record: Any, schema: Schema) -> "SummaryBayes":
        """Raises ValueError for a record that does not fit the schema."""
        columns, classes = schema.released, len(schema.classes)
        places = {column.name: place for place, column in enumerate(columns)}
        try:
            tables = [_numbers(record["tables"][c.name], level_count(c), classes) for c in columns]
            pairs = [Interaction(places[a], places[b], _numbers(own, classes)) for a, b, own in record["interactions"]]
            used = {place for pair in pairs for place in (pair.first, pair.second)}
            trends = {j: _numbers(record["trends"][columns[j].name], level_count(columns[j])) for j in sorted(used)}
        except (KeyError, TypeError) as error:
            raise ValueError("its classifier does not fit its schema") from error
        return cls(schema, tables, trends, pairs)


def _numbers(stored: Any, *shape: int) -> Floats:
    numbers = np.array(stored, float)
    if numbers.shape != shape or not np.all(np.abs(numbers) < 1e9):
        raise ValueError("its classifier does not fit its schema")
    return numbers
