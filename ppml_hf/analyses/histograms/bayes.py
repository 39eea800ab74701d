"""The classifier that is read straight off pooled summaries: a sum of look-ups, and of a few products of look-ups."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ppml_hf.analyses.far_off import Median
from ppml_hf.analyses.histograms.levels import Levels, level_count, levels_of
from ppml_hf.analyses.histograms.shapes import softmax
from ppml_hf.analyses.ranges import Bounds
from ppml_hf.analyses.rounds import Check
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.errors import PpmlError
from ppml_hf.storage.records import Floats, Record, checked, plain

LARGEST = 1e9


class BayesParameters(Record, frozen=True):
    """A `SummaryBayes` as it is stored and sent, by the names of the columns."""

    tables: dict[str, Floats]
    trends: dict[str, Floats]
    interactions: list[tuple[str, str, Floats]]
    bounds: dict[str, Bounds] = {}  # noqa: RUF012 (msgspec copies it). Where a number is absent, its schema's


class BayesFit(Record, frozen=True):
    """All that a site needs to work out a study's probabilities."""

    parameters: BayesParameters
    prevalence: Floats

    def bayes(self, schema: Schema) -> "SummaryBayes":
        if self.prevalence.shape != (len(schema.outcome.classes),) or not np.all(self.prevalence > 0):
            raise PpmlError("The classifier's prevalence does not fit the schema.")
        return SummaryBayes.of(self.parameters, schema)


class BayesCheck(Check, frozen=True, kw_only=True):
    """Compares a site's labels with the pooled classifier, and its numbers with the pool's medians."""

    fit: BayesFit
    medians: dict[str, Median]


@dataclass(frozen=True)
class Interaction:
    first: int  # places among the schema's columns
    second: int
    weights: Floats  # by class


@dataclass(frozen=True)
class SummaryBayes:
    """Its logits weigh all classes equally."""

    schema: Schema  # with the bounds on which the levels are laid
    tables: list[Floats]  # for each column, levels by classes
    trends: dict[int, Floats]  # for each column of an interaction, a score for each level
    interactions: list[Interaction]

    def logits(self, levels: Levels) -> Floats:
        """Rows by classes, from columns by rows."""
        logits = np.zeros((levels.shape[1], len(self.schema.outcome.classes)))
        for table, column_levels in zip(self.tables, levels, strict=True):
            logits += table[column_levels]
        for pair in self.interactions:
            first, second = (self.trends[place][levels[place]] for place in (pair.first, pair.second))
            logits += np.outer(first * second, pair.weights)
        return logits

    def probabilities(self, rows: Rows, prevalence: Floats | float = 1.0) -> Floats:
        levels = [levels_of(column, rows) for column in self.schema.released]
        return softmax(self.logits(np.array(levels)) + np.log(prevalence))

    def parameters(self) -> BayesParameters:
        names = [column.name for column in self.schema.released]
        return BayesParameters(
            dict(zip(names, self.tables, strict=True)),
            {names[place]: trend for place, trend in self.trends.items()},
            [(names[pair.first], names[pair.second], pair.weights) for pair in self.interactions],
            {column.name: column.bounds for column in self.schema.released if column.bounds},
        )

    @classmethod
    def of(cls, stored: BayesParameters, schema: Schema) -> "SummaryBayes":
        """Parameters that pass fail on no row later."""
        columns = tuple(replace(c, bounds=stored.bounds.get(c.name, c.bounds)) for c in schema.released)
        places, classes = {column.name: place for place, column in enumerate(columns)}, len(schema.outcome.classes)
        paired = {name for *names, _ in stored.interactions for name in names}
        arrays: list[tuple[Floats | None, tuple[int, ...]]]
        arrays = [(stored.tables.get(column.name), (level_count(column), classes)) for column in columns]
        arrays += [(stored.trends.get(c.name), (level_count(c),)) for c in columns if c.name in paired]
        arrays += [(weights, (classes,)) for *_, weights in stored.interactions]
        fitting = (
            array is not None and array.shape == shape and np.all(np.abs(array) < LARGEST) for array, shape in arrays
        )
        if not (paired <= places.keys() and all(fitting)):
            raise PpmlError("The classifier does not fit its schema.")
        return cls(
            replace(schema, columns=columns),
            [stored.tables[name] for name in places],
            {place: stored.trends[name] for name, place in places.items() if name in paired},
            [Interaction(places[first], places[second], weights) for first, second, weights in stored.interactions],
        )

    def to_dict(self) -> dict[str, Any]:
        return plain(self.parameters())

    @classmethod
    def from_dict(cls, record: Any, schema: Schema) -> "SummaryBayes":
        return cls.of(checked(record, BayesParameters, "The classifier"), schema)
