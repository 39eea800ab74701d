"""A site's exact answers about its table. All clipping and sensitivity of table summaries are in this file.

The guarantee. Each of a person's m rows weighs ⌊PERSON / max(m, cap)⌋, so together they weigh at most PERSON. In
every answer a row adds its weight times a vector that depends on that row and the question alone, and whose length is
at most a public L. By the triangle inequality, adding or removing the person moves the answer by at most PERSON·L,
which is the sensitivity that `_answer` states. Whether a question is refused depends on it and on the schema alone.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ppml_hf.owner.answering import Answer
from ppml_hf.owner.table_summaries.spool import Block, Packed, Spool
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.records import Floats, Integers
from ppml_hf.public.table_summaries.bayes import BayesCheck
from ppml_hf.public.table_summaries.levels import Levels, level_count, number_levels
from ppml_hf.public.table_summaries.ranges import Magnitudes, magnitude_cuts
from ppml_hf.public.table_summaries.sizes import CAPS, Repeats, Sizes
from ppml_hf.public.table_summaries.totals import (
    MOST_PAIRED,
    MOST_PRODUCTS,
    TOP_SCORE,
    UNCOUNTED,
    BinCounts,
    Coding,
    ScoreProducts,
    bin_weights,
    summary_schema,
)
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.schema import Column, Schema

PERSON = 2**20
VOTE = 16  # a full vote of a check
# A number is far off if most values lie this many times above or below the pool's median. Each of them votes so much.
FENCES = ((3.0, 12), (1.7, 3))


def row_weights(people: Integers, cap: int) -> Integers:
    """From each row's person number. Rounding down can only lower a person's sum."""
    return _weights(np.bincount(people)[people], cap)


def _weights(rows_of_person: Levels, cap: int) -> Integers:
    return PERSON // np.maximum(rows_of_person, cap, dtype=np.int64)


def _answer(values: Integers, length: float, unit: int = 1, faults: Sequence[str] = ()) -> Answer:
    """`length` bounds what a row of weight 1 adds."""
    return Answer(values, math.nextafter(PERSON * length, math.inf), PERSON * unit, faults)


class SummarySite:
    questions = Sizes | Repeats | Magnitudes | BinCounts | ScoreProducts | BayesCheck

    def __init__(self, schema: Schema, spool: Spool) -> None:
        self.schema, self._spool, self._classes = summary_schema(schema), spool, len(schema.outcome.classes) or 1
        self._columns = {column.name: column for column in self.schema.released}
        self._counted: dict[str, tuple[Column, int, Integers]] = {}

    @classmethod
    def of(cls, schema: Schema, rows: Rows) -> "SummarySite":
        spool = Spool()
        spool.add(Packed.of(rows, schema))
        return cls(schema, spool)

    def answer(self, questions: Sequence[Any]) -> list[Answer]:
        ways: dict[type, Any] = {
            Sizes: self._sizes,
            Repeats: self._repeats,
            Magnitudes: self._magnitudes,
            BinCounts: self._histogram,
            ScoreProducts: self._products,
            BayesCheck: self._check,
        }
        return [ways[type(question)](question) for question in questions]

    @cached_property
    def _rows_of_person(self) -> Levels:
        return self._spool.rows_of_person()

    def _weighted(self, cap: int = 1) -> Iterator[tuple[Block, Integers]]:
        for block in self._spool:
            own = self._rows_of_person[block.rows]
            yield block, _weights(own, cap) if own.max() > 1 else np.full(len(own), PERSON // cap)

    def _by_class(self, block: Block, places: Levels, weights: Integers, count: int) -> Integers:
        """Classes by `count` places: the weight that falls on each."""
        sums = np.bincount(block.labels.astype(np.intp) * count + places, weights, self._classes * count)
        return sums.astype(np.int64).reshape(self._classes, count)

    def _sizes(self, _: Sizes) -> Answer:
        """A row adds 1 to its class: L = 1."""
        sizes = np.zeros(self._classes, np.int64)
        for block, weights in self._weighted():
            sizes += np.bincount(block.labels, weights, self._classes).astype(np.int64)
        return _answer(sizes, 1)

    def _repeats(self, _: Repeats) -> Answer:
        """A row's weight is split between the two CAPS around its person's number of rows: L = 1."""
        counts = np.zeros((self._classes, len(CAPS)), np.int64)
        for block, weights in self._weighted():
            rows = np.minimum(self._rows_of_person[block.rows], CAPS[-1])
            below = np.searchsorted(CAPS[:-1], rows, "right") - 1
            upper = weights * (rows - CAPS[below]) // CAPS[below]
            counts += self._by_class(block, below, weights - upper, len(CAPS))
            counts += self._by_class(block, below + 1, upper, len(CAPS))
        return _answer(counts[:, 1:], 1)

    def _magnitudes(self, question: Magnitudes) -> Answer:
        """A row adds 1 to one bin, or nothing if its value is missing: L = 1."""
        column = self._number(question.column)
        cuts = magnitude_cuts(column)
        counts = np.zeros(len(cuts) + 2, np.int64)
        for block, weights in self._weighted():
            numbers = block.cells(column).clip(column.low, column.low + column.span)
            bins = np.searchsorted(np.r_[cuts, np.inf], numbers)  # NaN sorts last
            counts += np.bincount(bins, weights, len(counts)).astype(np.int64)
        return _answer(counts[:-1], 1)

    def _histogram(self, question: BinCounts) -> Answer:
        """A row adds B − 1 to its own bin and −1 to the others, or nothing: L = √(B(B − 1))."""
        bins = question.bins.marks
        column = self._coded(question.bins, UNCOUNTED, bins.size - 1)
        if (count := int(bins.max()) + 1) < 2:
            raise PpmlError("A histogram needs two bins or more.")
        exact = self._level_counts(column, question.cap) @ bin_weights(bins, count)
        return _answer(exact, math.sqrt(count * (count - 1)), unit=count)

    def _level_counts(self, column: Column, cap: int) -> Integers:
        """Classes by levels. The next round asks for the same, so the last of each column is kept."""
        if self._counted.get(column.name, ())[:2] != (column, cap):
            counts = np.zeros((self._classes, level_count(column)), np.int64)
            for block, weights in self._weighted(cap):
                counts += self._by_class(block, _levels(block, column), weights, level_count(column))
            self._counted[column.name] = column, cap, counts
        return self._counted[column.name][2]

    def _products(self, question: ScoreProducts) -> Answer:
        """A row adds the product of its two scores to each of P pairs of columns: L = TOP_SCORE²·√P."""
        count = len(question.scores)
        if not 2 <= count <= MOST_PAIRED or self._classes * math.comb(count, 2) > MOST_PRODUCTS:
            raise PpmlError("A question asks for the products of too few columns, or of too many.")
        scorings = [(self._coded(own, -TOP_SCORE, TOP_SCORE), own.marks.astype(float)) for own in question.scores]
        totals = np.zeros((self._classes, count, count), np.int64)
        for block, weights in self._weighted(question.cap):
            order, sizes = np.argsort(block.labels, kind="stable"), np.bincount(block.labels)
            scored = np.array([scores.take(_levels(block, column).take(order)) for column, scores in scorings])
            weighted = scored * weights[order]
            for label, end in zip(np.flatnonzero(sizes), sizes.cumsum()[sizes > 0], strict=True):
                rows = slice(end - sizes[label], end)
                totals[label] += (weighted[:, rows] @ scored[:, rows].T).astype(np.int64)
        exact = totals[:, *np.triu_indices(count, 1)]
        return _answer(exact, TOP_SCORE**2 * math.sqrt(math.comb(count, 2)), unit=TOP_SCORE**2)

    def _check(self, question: BayesCheck) -> Answer:
        bayes = question.fit.bayes(self.schema)
        columns = bayes.schema.released
        logits = [bayes.logits(np.array([_levels(block, column) for column in columns])) for block in self._spool]
        evidence = np.concatenate([np.zeros((0, self._classes)), *logits])
        return self.votes(question.medians, evidence, question.fit.prevalence)

    def votes(self, medians: Mapping[str, float], evidence: Floats, prevalence: Floats) -> Answer:
        """The answer to a Check. `evidence` is rows by classes: logits that take all classes as equally common.

        A row adds at most VOTE to each sum, and the lesser of two sums moves no further than they do: L = VOTE.
        """
        numbers = [(self._number(name), median) for name, median in medians.items()]
        against, far = np.zeros(2, np.int64), np.zeros((len(numbers), len(FENCES), 2), np.int64)
        for block, weights in self._weighted():
            # Sound labels agree with the first where a site has other classes, and with the second where other people.
            logits = evidence[block.rows], evidence[block.rows] + np.log(prevalence)
            against += [weights @ _label_votes(own, block.labels) for own in logits]
            for sums, (column, median) in zip(far, numbers, strict=True):
                cells = block.cells(column)
                for own, (factor, vote) in zip(sums, FENCES, strict=True):
                    outside = np.array([(cells > 0) & (cells < median / factor), cells > median * factor])
                    own += np.where(outside, vote, -VOTE * ~np.isnan(cells)) @ weights
        faults = [f"its {self.schema.label!r} runs against the other sites': it may be coded backwards"]
        faults += [f"its {name!r} lies far from the other sites': it may be in other units" for name in medians]
        return _answer(np.r_[against.min(), far.max((1, 2))], VOTE, VOTE, faults)

    def _number(self, name: str) -> Column:
        if name not in self._columns or self._columns[name].type == "category":
            raise PpmlError("A question asks for a number that the schema does not have.")
        return self._columns[name]

    def _coded(self, coding: Coding, least: int, most: int) -> Column:
        """The column on the question's bounds, if each of its levels has one mark from `least` to `most`."""
        if coding.column not in self._columns:
            raise PpmlError("A question asks for a column that the schema does not have.")
        column, marks = replace(self._columns[coding.column], bounds=coding.bounds), coding.marks
        if marks.shape != (level_count(column),) or marks.min() < least or marks.max() > most:
            raise PpmlError(f"A question's bins or scores do not fit the column {column.name!r}.")
        return column


def _levels(block: Block, column: Column) -> Levels:
    return block.cells(column) if column.type == "category" else number_levels(column, block.cells(column))


def _label_votes(logits: Floats, labels: Levels) -> Integers:
    """Nearly +VOTE where a row's label has the least support, and otherwise −VOTE where it has the most."""
    own = logits[np.arange(len(labels)), labels]
    return np.where(own >= logits.max(1), -VOTE, np.where(own <= logits.min(1), VOTE - 2, 0))
