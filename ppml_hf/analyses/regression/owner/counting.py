"""A site's counts of its cohort, with their sensitivities.

The guarantee. Each answer is a sum of whole numbers, to which a person adds an amount that follows from their own rows
and the question. Of a person's m rows each weighs ⌊PERSON / max(m, cap)⌋, so the person weighs at most PERSON.

- `Crosstabs`: a row adds its weight to one cell of each of T tables. A person moves them by at most PERSON·√T.
- `Overlap`: the lesser of two such counts, which moves no further than they do.
- `LifeTables`: what a person's rows add to a grouping's tables is summed, and `_clipped_sum` shortens it to a length L
  and rounds it towards 0. A person moves T groupings by at most L·√T. L is PERSON, which clips nobody. With an `entry`
  a stretch of follow-up takes PERSON from one time and adds it to a later one, so L is PERSON·√(2·stretches).
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppml_hf.analyses.histograms.site import PERSON, row_weights
from ppml_hf.analyses.owner.answering import Answer
from ppml_hf.analyses.owner.gate import Cost
from ppml_hf.analyses.regression.crosstabs import MOST_AXES, Axis, Crosstabs, LifeTables, Overlap
from ppml_hf.analyses.regression.equation import event_class
from ppml_hf.data.tables.outcomes import Number, Survival
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.errors import PpmlError
from ppml_hf.storage.records import Floats, Integers

ROUNDING = 1 + 1e-9  # covers the error of a length that is computed in floats
SAME_TIME = 1e-7  # times that differ by this share are one: 3 × 0.1 is not 0.3 in floats, and less so in 32 bits
MOST_TICKS = 64
SEARCH_WORK, SORT_WORK = 16, 256  # a row's operations in a search among cuts, and in a life table's sort by person


class CountingSite:
    questions: Any = Crosstabs | Overlap | LifeTables

    def __init__(self, schema: Schema, rows: Rows) -> None:
        self.schema, self.rows, self.people = schema, rows, rows.person_numbers()
        self.columns = {column.name: column for column in schema.released}

    def cost(self, question: Crosstabs | Overlap | LifeTables) -> Cost:
        """It reads no row, and refuses a question that does not fit the schema."""
        if isinstance(question, Overlap):
            return Cost(values=1, work=1)
        if isinstance(question, Crosstabs):
            if not all(question.tables):
                raise PpmlError("A question holds a table with no axis.")
            return self._cost(question.tables)
        if not isinstance(self.schema.outcome, Survival) or question.times[0] != 0 or not _rise(question.times):
            raise PpmlError("A question for life tables needs an outcome of survival, and times that rise from 0.")
        groups = self._cost(question.groupings)
        return Cost(groups.values * 2 * len(question.times), groups.work + SORT_WORK * len(question.groupings))

    def _cost(self, tables: Sequence[Sequence[Axis]]) -> Cost:
        if any(len(table) > MOST_AXES for table in tables):
            raise PpmlError(f"A question holds a table of more than {MOST_AXES} axes.")
        axes = [axis for table in tables for axis in table]
        for axis in axes:
            # A search among cuts that are out of order would start from the row before, and so depend on it.
            if (axis.of == "column") != (axis.column in self.columns) or not _rise(axis.cuts):
                raise PpmlError("A question names a column that the schema lacks, or cuts that do not rise.")
            if axis.of == "tick" and not (isinstance(self.schema.outcome, Survival) and len(axis.cuts) <= MOST_TICKS):
                raise PpmlError(f"A question for the tick needs an outcome of survival, and at most {MOST_TICKS} cuts.")
        work = sum(MOST_TICKS if axis.of == "tick" else SEARCH_WORK for axis in axes)
        return Cost(sum(math.prod(map(self._bins, table)) for table in tables), work)

    def answer(self, questions: Sequence[Crosstabs | Overlap | LifeTables]) -> list[Answer]:
        with np.errstate(all="ignore"):
            return [self._answer(question) for question in questions]

    def _answer(self, question: Crosstabs | Overlap | LifeTables) -> Answer:
        if isinstance(question, Crosstabs):
            return self._crosstabs(question.tables, question.cap)
        if isinstance(question, LifeTables):
            return self._life_tables(question)
        sizes = self._crosstabs([[Axis("event")]], cap=1)
        return replace(sizes, values=sizes.values.min(keepdims=True))

    def _crosstabs(self, tables: Sequence[Sequence[Axis]], cap: int) -> Answer:
        weights = row_weights(self.people, cap)
        counts = [np.bincount(cells, weights, size) for cells, size in map(self._cells, tables)]
        return Answer(np.concatenate(counts).astype(np.int64), PERSON * math.sqrt(len(tables)) * ROUNDING, PERSON / cap)

    def _life_tables(self, question: LifeTables) -> Answer:
        times, (exits, events) = np.array(question.times), self._outcome
        if self.schema.outcome.entry_column:
            entries, length = np.asarray(self.rows.entered), PERSON * math.sqrt(2 * question.stretches)
            weights = np.where(entries < exits, PERSON, 0)
        else:
            entries, length = np.zeros(len(exits)), PERSON
            weights = row_weights(self.people, 1)
        # What each row adds, and where in a table whose first line has those who leave, and whose second the events.
        exit_places, exit_amounts = _spread_over(times, exits, np.where(events, 0, weights))
        entry_places, entry_amounts = _spread_over(times, entries, np.where(entries > 0, weights, 0))
        places = np.c_[exit_places, entry_places, len(times) + exit_places[:, 1]]
        amounts = np.c_[exit_amounts, -entry_amounts, np.where(events, weights, 0)]
        size = 2 * len(times)
        tables = [
            _clipped_sum(self.people, groups[:, None] * size + places, amounts, count * size, length)
            for groups, count in map(self._cells, question.groupings)
        ]
        return Answer(np.concatenate(tables), length * math.sqrt(len(tables)) * ROUNDING, PERSON)

    @cached_property
    def _outcome(self) -> tuple[Floats, NDArray[np.bool_]]:
        """Each row's number or time, and whether its event was seen. What an outcome lacks is 0."""
        labels, measured, outcome = np.asarray(self.rows.labels), np.asarray(self.rows.measured), self.schema.outcome
        if isinstance(outcome, Survival):
            return outcome.censored(labels, measured)
        if isinstance(outcome, Number):
            return outcome.clipped(measured), np.zeros(len(labels), bool)
        return np.zeros(len(labels)), labels == event_class(self.schema)

    def _cells(self, table: Sequence[Axis]) -> tuple[Integers, int]:
        """Each row's cell, and the number of cells."""
        cells, size = np.zeros(len(self.people), np.int64), 1
        for axis in table:
            cells, size = cells * self._bins(axis) + self._places(axis), size * self._bins(axis)
        return cells, size

    def _bins(self, axis: Axis) -> int:
        if axis.of == "event":
            return 2
        if axis.of == "column" and self.columns[axis.column].type == "category":
            return len(self.columns[axis.column].values) + 1
        return len(axis.cuts) + 2

    def _places(self, axis: Axis) -> Integers:
        (numbers, events), last = self._outcome, self._bins(axis) - 1
        if axis.of == "event":
            return events.astype(np.int64)
        if axis.of == "tick":
            assert isinstance(self.schema.outcome, Survival)
            inside = (numbers > 0) & (numbers < self.schema.outcome.horizon)
            return np.where(inside, _largest_divisors(numbers, axis.cuts), last)
        if axis.of == "column":
            column = self.columns[axis.column]
            if column.type == "category":
                codes = self.rows.codes(column)
                return np.where(codes < 0, last, codes)
            numbers = self.rows.numbers(column.name).clip(*column.bounds or (None, None))
        return np.where(np.isnan(numbers), last, np.searchsorted(axis.cuts, numbers))


def _rise(cuts: Sequence[float]) -> bool:
    return bool((np.diff(cuts) > 0).all())


def _largest_divisors(times: Floats, ticks: Sequence[float]) -> Integers:
    """The place of the last tick that divides each time, counted from 1, or else 0."""
    places = np.zeros(len(times), np.int64)
    for place, tick in enumerate(ticks, 1):
        places[abs(times - np.rint(times / tick) * tick) <= SAME_TIME * times] = place
    return places


def _spread_over(times: Floats, moments: Floats, weights: Integers) -> tuple[Integers, Floats]:
    """For each moment, the places of the times before and after it, and its weight parted between them by nearness."""
    after = np.searchsorted(times, moments * (1 - SAME_TIME)).clip(1, len(times) - 1)
    passed = np.nan_to_num((moments - times[after - 1]) / (times[after] - times[after - 1])).clip(0, 1)
    later = np.rint(weights * passed)
    return np.c_[after - 1, after], np.c_[weights - later, later]


def _clipped_sum(people: Integers, cells: Integers, amounts: Floats, size: int, length: float) -> Integers:
    """The sum in each of `size` cells, to which each person adds at most `length`. A row has a line of amounts."""
    pairs, places = np.unique((people[:, None] * size + cells).ravel(), return_inverse=True)
    sums = np.bincount(places, amounts.ravel(), len(pairs))
    owners, summed_cells = np.divmod(pairs, size)
    lengths = np.sqrt(np.bincount(owners, sums**2))[owners]
    return np.bincount(summed_cells, np.trunc(sums / np.maximum(lengths / length, 1)), size).astype(np.int64)
