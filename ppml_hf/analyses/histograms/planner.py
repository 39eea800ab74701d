"""What to count next. The planner sees the schema and noisy totals, and never a row, so its choices cost no ε.

Round 1 counts the people. Rounds 2 to 4 count each column by class: a category once, and a number in each round, cut
at the quantiles that the rounds before suggest. Round 5 measures how columns vary together, if the table is large.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from ppml_hf.analyses.histograms.levels import Levels, has_exact_levels, level_numbers, named_levels, narrowed
from ppml_hf.analyses.histograms.questions import (
    MOST_PAIRED,
    MOST_PRODUCTS,
    TOP_SCORE,
    UNCOUNTED,
    BinCounts,
    Coding,
    Histogram,
    Magnitudes,
    Products,
    ScoreProducts,
    TableSummary,
    magnitude_edges,
    reach,
    summary_schema,
)
from ppml_hf.analyses.histograms.shapes import Evidence, class_order, ranks, shape
from ppml_hf.analyses.ranges import Bounds, bulk
from ppml_hf.analyses.rounds import OutOfRounds, Planner, Question, Total
from ppml_hf.analyses.sizes import Census, Repeats, count_people, size_share
from ppml_hf.data.tables.schema import Column, Schema
from ppml_hf.data.tables.values import MISSING_VALUE
from ppml_hf.storage.records import Floats

NUMBER_PARTS = np.array([0.2, 0.3, 0.5])  # of a number's budget, by round
MOST_BINS = 24
CLEAR_SIGNAL = 24  # people / noise, from which a bin for missing values is worth its noise even if none is expected
OFTEN_MISSING = 0.1  # a share of missing values from which a quarter of that signal will do
PRODUCT_SHARE = 0.3
PRODUCT_NOISE = 0.16  # the most noise on a mean product, of scores from −1 to 1, that still helps a classifier
FEWEST_PAIRED = 6
# Counting a number's magnitudes takes a part of its budget.
LOCATING_SIGNAL = 16  # people / noise, from which the occupied octaves stand out
LEAST_LOCATING, MOST_LOCATING = 0.1, NUMBER_PARTS[0]
PLACEHOLDER_BOUND = 999  # bounds that reach this far may say nothing of the values, so that finding them is worth more:
MOST_LOCATING_PLACEHOLDERS, HOPELESS_SIGNAL = 0.45, 7
TIGHT = 7 / 8  # bounds that span less than this part of their reach keep away from 0, so someone has chosen them


def plan_summary(
    schema: Schema, noise: float, census: Census | None = None, *, budget: float = 1.0
) -> Planner[TableSummary]:
    """Spend `budget`, of which a given `census` has taken its share. If the rounds end early, keep what there is."""
    census = census or (yield from count_people(schema, bool(schema.person)))
    schema, count = summary_schema(schema), len(schema.released)
    recount = [Repeats(share=size_share(schema))] if census.by_rows().any() else []
    left = budget - census.spent - sum(question.share for question in recount)
    cap = census.cap(noise * math.sqrt(count / left))
    sizes = census.rows(cap) / cap
    paired = _paired_columns(count, sizes, noise / math.sqrt(PRODUCT_SHARE * left))
    share = left * (1 - PRODUCT_SHARE if paired else 1) / count
    plans = [_ColumnPlan(column, sizes, cap, share, noise / math.sqrt(share)) for column in schema.released]

    products = None
    with suppress(OutOfRounds):
        for turn in range(len(NUMBER_PARTS)):
            if asked := [(plan, question) for plan in plans if (question := plan.question(turn))]:
                totals = yield [*(question for _, question in asked), *([] if turn else recount)]
                for (plan, question), total in zip(asked, totals, strict=False):
                    plan.learn(question, total)
                census = census.refined(totals[-1]) if recount and not turn else census
        if paired:
            chosen = sorted(np.argsort([-_strength(plan.by_class) for plan in plans])[:paired])
            scores = [plans[place].scores() for place in chosen]
            [total] = yield [ScoreProducts(share=PRODUCT_SHARE * left, scores=scores, cap=cap)]
            products = Products({coding.column: coding.marks for coding in scores}, total.values, total.noise)
    if not any(plan.histograms for plan in plans):
        raise OutOfRounds
    bulks = {plan.column.name: plan.bulk for plan in plans if plan.bulk}
    return TableSummary(schema, census, {plan.column.name: plan.histograms for plan in plans}, products, cap, bulks)


def _paired_columns(columns: int, sizes: Floats, noise: float) -> int:
    """How many columns' products can be measured, where `noise` is that of one count at their share.

    With k columns and C classes a mean product has a deviation of about noise·k·√(2C)/n. Here n is the geometric mean
    of the people and of C times the second largest class, as a rare class needs the budget for its histograms.
    """
    classes = len(sizes)
    people = math.sqrt(sizes.sum() * min(sizes.sum(), classes * np.sort(sizes)[-2]))
    affordable = PRODUCT_NOISE * people / (noise * math.sqrt(2 * classes))
    count = int(min(columns, affordable, MOST_PAIRED, math.sqrt(2 * MOST_PRODUCTS / classes)))
    return count if count >= max(2, min(columns, FEWEST_PAIRED)) else 0


@dataclass
class _ColumnPlan:
    """One column's questions, and what their answers have shown."""

    column: Column
    sizes: Floats
    cap: int
    share: float
    noise: float  # of a count that took the column's whole share
    histograms: list[Histogram] = field(default_factory=list)
    magnitudes: tuple[Floats, Total] | None = None  # with their cuts
    bulk: Bounds | None = None

    def __post_init__(self) -> None:
        self.locating = _magnitudes_share(self.column, self.sizes.sum() / self.noise)
        self.parts = np.ones(1) if self.column.type == "category" else NUMBER_PARTS
        if self.locating:  # in place of the first histogram
            self.parts = np.r_[self.locating, (1 - self.locating) * NUMBER_PARTS[1:] / NUMBER_PARTS[1:].sum()]

    def question(self, turn: int) -> Question | None:
        if turn >= len(self.parts):
            return None
        share = self.share * float(self.parts[turn])
        if self.locating and not turn:
            return Magnitudes(share=share, column=self.column.name)
        signal = self.sizes.sum() / self.noise * math.sqrt(self.parts[: turn + 1].sum() / len(self.sizes))
        bins = _category_bins(self.column, signal) if self.column.type == "category" else _bins(self.shape(), signal)
        return BinCounts(share=share, bins=self._coding(bins), cap=self.cap)

    def learn(self, question: Question, total: Total) -> None:
        if isinstance(question, BinCounts):
            self.histograms.append(Histogram(question.bins.marks, total.values, total.noise))
        else:
            edges = magnitude_edges(self.column)
            self.magnitudes, self.bulk = (edges[1:-1], total), _bulk(self.column, total, edges)
            self.column = narrowed(self.column, self.bulk)

    @property
    def by_class(self) -> Evidence:
        return Evidence.of(self.column, len(self.sizes), [(histogram, self.sizes) for histogram in self.histograms])

    def shape(self) -> Floats:
        if not self.magnitudes:
            return shape(self.column, self.by_class)
        cuts, counts = self.magnitudes
        bins = np.searchsorted(cuts, level_numbers(self.column))
        used = np.unique(bins)
        weights = np.r_[bins, UNCOUNTED][:, None] == used
        return shape(self.column, self.by_class.with_counts(weights, counts.values[used], self.sizes, counts.noise))

    def scores(self) -> Coding:
        """They rise with a level's rank, and are flat in the outer quarters: most people then add a full product."""
        shares = self.shape()
        numeric = self.column.type != "category"
        order = np.arange(len(shares) - 1) if numeric else _category_order(self.by_class, shares)
        ramp = (ranks(shares[order]) - 1 / 2).clip(-1 / 4, 1 / 4)
        found = np.zeros(len(shares))
        found[order] = np.rint(TOP_SCORE * (2 * (ramp - ramp[0]) / np.ptp(ramp) - 1))
        return self._coding(found)

    def _coding(self, marks: Levels | Floats) -> Coding:
        return Coding(self.column.name, self.column.bounds, marks.astype(np.int64))


def _magnitudes_share(column: Column, signal: float) -> float:
    """The part of a column's budget to spend on `Magnitudes`, where the whole gives people / noise = `signal`."""
    if column.type == "category" or has_exact_levels(column) or column.span < TIGHT * reach(column):
        return 0
    needed = max((LOCATING_SIGNAL / signal) ** 2, LEAST_LOCATING)
    if reach(column) >= PLACEHOLDER_BOUND and signal > HOPELESS_SIGNAL:
        return min(needed, MOST_LOCATING_PLACEHOLDERS)
    return needed if needed <= MOST_LOCATING else 0


def _bulk(column: Column, magnitudes: Total, edges: Floats) -> Bounds | None:
    """Within the column's bounds, past which the edges of whole numbers reach by a half."""
    found = bulk(magnitudes.values, magnitudes.noise, edges)
    return found and (max(found[0], column.low), min(found[1], column.low + column.span))


def _bins(shares: Floats, signal: float) -> Levels:
    """B = √signal / 2 bins of a number, where `signal` is people / noise of a count. Two meet at the median."""
    if (count := round(min(math.sqrt(signal) / 2, MOST_BINS))) <= 2:
        bins = np.arange(len(shares) - 1) > np.abs(np.cumsum(shares[:-2]) - shares[:-1].sum() / 2).argmin()
    else:  # quantiles of density^(1/2 + 1/B), between equal shares and equal widths, so that a thin tail gets bins too
        bins = np.minimum(ranks(shares[:-1] ** (1 / 2 + 1 / count)) * count, count - 1).astype(int)
    bins = np.unique(bins, return_inverse=True)[1]
    counts_missing = signal > (CLEAR_SIGNAL / 4 if shares[-1] > OFTEN_MISSING else CLEAR_SIGNAL)
    return np.r_[bins, bins[-1] + 1 if counts_missing else UNCOUNTED]


def _category_bins(column: Column, signal: float) -> Levels:
    """A count's variance is (B − 1)/B of a full one's. So a bin for missing values is dear only beside few others."""
    counted = named_levels(column)
    if counted.sum() not in (2, 3) or signal > CLEAR_SIGNAL:
        counted[:-1], counted[-1] = True, MISSING_VALUE not in column.values or len(counted) == 2
    return np.where(counted, np.cumsum(counted) - 1, UNCOUNTED)


def _strength(known: Evidence) -> float:
    """The χ² statistic for a difference between the classes, standardised: (χ² − E χ²) / sd χ² under noise alone."""
    prevalence = known.people / known.people.sum(0)
    excess = (known.totals - prevalence * known.totals.sum(0)) / known.noise
    expected = 1 - 2 * prevalence + len(prevalence) * prevalence**2
    return float((excess**2 - expected).sum() / np.sqrt(2 * (expected**2).sum()))


def _category_order(known: Evidence, shares: Floats) -> Levels:
    """By each class's excess at a level, shrunk by n² / (n² + 4σ²) for a level of n people."""
    sizes = known.people[:, 0]
    prevalence = sizes / sizes.sum()
    excess = (known.totals - prevalence[:, None] * known.totals.sum(0)) @ known.weights.T / sizes[:, None]
    expected = (sizes[:, None] * shares) ** 2
    return class_order(shares + excess * expected / (expected + 4 * known.noise[0] ** 2), prevalence)
