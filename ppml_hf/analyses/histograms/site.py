"""A site's exact answers about its table. All clipping and sensitivity of table summaries are in this file.

The guarantee. Each of a person's m rows weighs ⌊PERSON / max(m, cap)⌋, so together they weigh at most PERSON. In
every answer a row adds its weight times a vector that depends on that row and the question alone, and whose length is
at most a public L. By the triangle inequality, adding or removing the person moves the answer by at most PERSON·L,
which is the sensitivity that `_answer` states. Only `cost` refuses a question, and it reads the schema alone.

The rows are read a block at a time, and no array holds more than MOST_PAIRED values for a row at a question's choice.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ppml_hf.analyses.far_off import Median
from ppml_hf.analyses.histograms.bayes import BayesCheck, BayesFit
from ppml_hf.analyses.histograms.levels import Levels, level_count, number_levels
from ppml_hf.analyses.histograms.owner.spool import Block, Packed, Spool
from ppml_hf.analyses.histograms.questions import (
    MOST_PAIRED,
    MOST_PRODUCTS,
    TOP_SCORE,
    UNCOUNTED,
    BinCounts,
    Coding,
    Magnitudes,
    ScoreProducts,
    bin_weights,
    magnitude_edges,
    summary_schema,
)
from ppml_hf.analyses.owner.answering import Answer
from ppml_hf.analyses.owner.gate import Cost
from ppml_hf.analyses.sizes import CAPS, Repeats, Sizes
from ppml_hf.data.tables.outcomes import Survival
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Column, Schema
from ppml_hf.errors import PpmlError
from ppml_hf.storage.records import Floats, Integers

PERSON = 2**20
VOTE = 16  # a full vote of a check. A row that speaks against a fault always casts a full one
WRONG_LABEL = VOTE - 2  # a little less, so that labels which the model cannot predict at all stop no site
TableQuestion = Sizes | Repeats | Magnitudes | BinCounts | ScoreProducts | BayesCheck


@dataclass(frozen=True)
class Fence:
    """A cell that lies `factor` times above or below the pool's median casts `vote` for a fault."""

    factor: float
    vote: int


MOST_CELLS = 12  # a vote that wins where more than 16 / (16 + 12) = 57% of the cells cast it
NEARLY_ALL_CELLS = 3  # 84%
FENCES = Fence(3.0, MOST_CELLS), Fence(1.7, NEARLY_ALL_CELLS)  # the second finds pounds for kilograms
# Sites rightly differ in how long they follow people. Units of time differ more: by 7, 12 or 30.
TIME_FENCES = (Fence(4.0, MOST_CELLS),)
NEAR_HORIZON = 0.75  # follow-up is cut off at the horizon, so a median from this share of it may really be far longer


def row_weights(people: Integers, cap: int) -> Integers:
    """From each row's person number. Rounding down can only lower a person's sum."""
    return _weights(np.bincount(people)[people], cap)


def _weights(rows_of_person: Levels, cap: int) -> Integers:
    return PERSON // np.maximum(rows_of_person, cap, dtype=np.int64)


def _answer(values: Integers, length: float, unit: int = 1, faults: Sequence[str] = ()) -> Answer:
    """`length` bounds what a row of weight 1 adds."""
    return Answer(values, math.nextafter(PERSON * length, math.inf), PERSON * unit, faults)


def bayes_work(fit: BayesFit, schema: Schema) -> int:
    """The operations that give one row's logits. A classifier that does not fit the schema is refused."""
    if not schema.outcome.classes:
        raise PpmlError("A question holds a classifier, but the outcome is a number.")
    bayes = fit.bayes(schema)
    return (len(bayes.tables) + len(bayes.interactions)) * len(schema.outcome.classes)


class SummarySite:
    questions = TableQuestion

    def __init__(self, schema: Schema, spool: Spool) -> None:
        self.schema = summary_schema(schema)
        self._spool = spool
        self._classes = len(schema.outcome.classes) or 1
        self._columns = {column.name: column for column in self.schema.released}
        self._counted: dict[str, tuple[Column, int, Integers]] = {}

    @classmethod
    def of(cls, schema: Schema, rows: Rows) -> "SummarySite":
        spool = Spool()
        spool.add(Packed.of(rows, schema))
        return cls(schema, spool)

    def cost(self, question: TableQuestion) -> Cost:
        match question:
            case Sizes():
                return Cost(values=self._classes, work=1)
            case Repeats():
                return Cost(values=self._classes * len(CAPS), work=len(CAPS))
            case Magnitudes():
                return Cost(values=len(magnitude_edges(self._number(question.column))) - 1, work=1)
            case BinCounts():
                marks = question.bins.marks
                self._require_marks(question.bins, UNCOUNTED, marks.size - 1)
                if marks.max() < 1:
                    raise PpmlError("A histogram needs two bins or more.")
                return Cost(values=self._classes * (int(marks.max()) + 1), work=1)
            case ScoreProducts():
                count = len(question.scores)
                products = self._classes * math.comb(count, 2)
                if not 2 <= count <= MOST_PAIRED or products > MOST_PRODUCTS:
                    raise PpmlError("A question asks for the products of too few columns, or of too many.")
                for coding in question.scores:
                    self._require_marks(coding, -TOP_SCORE, TOP_SCORE)
                return Cost(values=products, work=count**2)
            case BayesCheck():
                votes = self.votes_cost(question.medians)
                return Cost(votes.values, votes.work + bayes_work(question.fit, self.schema))

    def votes_cost(self, medians: Mapping[str, Median]) -> Cost:
        """The cost of `votes`, without the work that gives its `evidence`."""
        for name in medians:
            self._compared(name)
        sums = len(medians) * (2 * len(FENCES) + 1)
        return Cost(values=1 + 2 * len(medians), work=sums + 2 * self._classes)

    def answer(self, questions: Sequence[TableQuestion]) -> list[Answer]:
        for question in questions:
            self.cost(question)
        with np.errstate(all="ignore"):
            return [self._answer(question) for question in questions]

    def _answer(self, question: TableQuestion) -> Answer:
        match question:
            case Sizes():
                return self._sizes()
            case Repeats():
                return self._repeats()
            case Magnitudes():
                return self._magnitudes(question)
            case BinCounts():
                return self._histogram(question)
            case ScoreProducts():
                return self._products(question)
            case BayesCheck():
                return self._check(question)

    @cached_property
    def _rows_of_person(self) -> Levels:
        return self._spool.rows_of_person()

    def _weighted(self, cap: int = 1) -> Iterator[tuple[Block, Integers]]:
        for block in self._spool:
            rows_of_person = self._rows_of_person[block.rows]
            if rows_of_person.max() > 1:
                yield block, _weights(rows_of_person, cap)
            else:  # the same weights, without a division for each row
                yield block, np.full(len(rows_of_person), PERSON // cap)

    def _by_class(self, block: Block, places: Levels, weights: Integers, count: int) -> Integers:
        """Classes by `count` places: the weight that falls on each."""
        sums = np.bincount(block.labels.astype(np.intp) * count + places, weights, self._classes * count)
        return sums.astype(np.int64).reshape(self._classes, count)

    def _sizes(self) -> Answer:
        """A row adds 1 to its class: L = 1."""
        sizes = np.zeros(self._classes, np.int64)
        for block, weights in self._weighted():
            sizes += np.bincount(block.labels, weights, self._classes).astype(np.int64)
        return _answer(sizes, 1)

    def _repeats(self) -> Answer:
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
        cuts = magnitude_edges(column)[1:-1]
        counts = np.zeros(len(cuts) + 2, np.int64)
        for block, weights in self._weighted():
            numbers = block.cells(column).clip(column.low, column.low + column.span)
            bins = np.searchsorted(np.r_[cuts, np.inf], numbers)  # NaN sorts last
            counts += np.bincount(bins, weights, len(counts)).astype(np.int64)
        return _answer(counts[:-1], 1)

    def _histogram(self, question: BinCounts) -> Answer:
        """A row adds B − 1 to its own bin and −1 to the others, or nothing: L = √(B(B − 1))."""
        bins = question.bins.marks
        count = int(bins.max()) + 1
        exact = self._level_counts(self._coded(question.bins), question.cap) @ bin_weights(bins, count)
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
        scorings = [(self._coded(coding), coding.marks.astype(float)) for coding in question.scores]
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
        evidence = np.zeros((self._spool.rows, self._classes))
        for block in self._spool:
            evidence[block.rows] = bayes.logits(np.array([_levels(block, column) for column in bayes.schema.released]))
        return self.votes(question.medians, evidence, question.fit.prevalence)

    def votes(self, medians: Mapping[str, Median], evidence: Floats, prevalence: Floats) -> Answer:
        """The answer to a Check. `evidence` is rows by classes: logits that take all classes as equally common.

        `medians` may name the outcome's number or time too. A row adds at most VOTE to each of many sums, and the least
        or the largest of some sums moves no further than they do: L = VOTE.
        """
        votes = [self._backwards_votes(evidence, prevalence)]
        faults = [f"its {self.schema.label!r} runs against the other sites': it may be coded backwards"]
        for name, median in medians.items():
            column = self._compared(name)
            votes.append(self._unit_votes(column, median.value))
            faults.append(f"its {name!r} lies far from the other sites': it may be in other units")
            if median.rarely_zero:
                votes.append(self._zero_votes(column))
                faults.append(f"its {name!r} is mostly 0, unlike the other sites': 0 may be a code for a missing value")
        return _answer(np.array(votes, np.int64), VOTE, VOTE, faults)

    def _backwards_votes(self, evidence: Floats, prevalence: Floats) -> int:
        """Sound labels agree with `evidence` where a site has other classes, and with the posterior otherwise."""
        against_evidence = against_posterior = 0
        for block, weights in self._weighted():
            logits = evidence[block.rows]
            against_evidence += int(weights @ _label_votes(logits, block.labels))
            against_posterior += int(weights @ _label_votes(logits + np.log(prevalence), block.labels))
        return min(against_evidence, against_posterior)

    def _unit_votes(self, column: Column, median: float) -> int:
        """The most votes beyond any one fence, on one side. A 0 is the same in every unit, so it is beyond none."""
        outcome = self.schema.outcome
        fences: Sequence[Fence] = FENCES
        highest = median
        if isinstance(outcome, Survival) and column.name == outcome.time:
            fences = TIME_FENCES
            if median >= NEAR_HORIZON * outcome.horizon:
                highest = math.inf
        sums = np.zeros((len(fences), 2), np.int64)
        for block, weights in self._weighted():
            cells = block.cells(column)
            for place, fence in enumerate(fences):
                below = (cells > 0) & (cells < median / fence.factor)
                above = cells > highest * fence.factor
                sums[place] += _cell_votes(cells, np.array([below, above]), fence.vote) @ weights
        return int(sums.max())

    def _zero_votes(self, column: Column) -> int:
        votes = 0
        for block, weights in self._weighted():
            cells = block.cells(column)
            votes += int(_cell_votes(cells, cells == 0, MOST_CELLS) @ weights)
        return votes

    def _number(self, name: str) -> Column:
        if name not in self._columns or self._columns[name].type == "category":
            raise PpmlError("A question asks for a number that the schema does not have.")
        return self._columns[name]

    def _compared(self, name: str) -> Column:
        measure = self.schema.outcome.measure
        return measure if measure and measure.name == name else self._number(name)

    def _coded(self, coding: Coding) -> Column:
        """The column on the question's bounds."""
        if coding.column not in self._columns:
            raise PpmlError("A question asks for a column that the schema does not have.")
        return replace(self._columns[coding.column], bounds=coding.bounds)

    def _require_marks(self, coding: Coding, least: int, most: int) -> None:
        """Each level of the column needs one mark from `least` to `most`."""
        marks = coding.marks
        if marks.shape != (level_count(self._coded(coding)),) or marks.min() < least or marks.max() > most:
            raise PpmlError(f"A question's bins or scores do not fit the column {coding.column!r}.")


def _levels(block: Block, column: Column) -> Levels:
    return block.cells(column) if column.type == "category" else number_levels(column, block.cells(column))


def _cell_votes(cells: Floats, suspect: NDArray[np.bool_], vote: int) -> Integers:
    """`vote` for a suspect cell, none for a missing one, and −VOTE for any other."""
    return np.where(suspect, vote, np.where(np.isnan(cells), 0, -VOTE))


def _label_votes(logits: Floats, labels: Levels) -> Integers:
    """−VOTE where a row's label has the most support, and otherwise WRONG_LABEL where it has the least."""
    support = logits[np.arange(len(labels)), labels]
    return np.where(support >= logits.max(1), -VOTE, np.where(support <= logits.min(1), WRONG_LABEL, 0))
