"""The first two rounds of a regression: where each column's values lie, and the cohort by outcome.

A schema's bounds may be a thousand times too wide, so a number is first counted in bins that double in width. The
second round cuts the range that holds people more finely. Its counts scale the columns, and are the study's Table 1.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ppml_hf.public.records import Floats
from ppml_hf.public.regression.equation import event_class
from ppml_hf.public.regression.questions import Axis, Crosstabs, unpacked
from ppml_hf.public.rounds import Planner, Total
from ppml_hf.public.table_summaries.sizes import Census
from ppml_hf.public.tables.column import Column
from ppml_hf.public.tables.outcomes import Number, Survival
from ppml_hf.public.tables.schema import Schema

OCTAVES = 26
DOUBT = 0.4  # each halving of a number's size makes it this much less likely beforehand, as a log
FEWEST_BINS, MOST_BINS = 4, 40
MOST_CURVES, MOST_GROUPS = 6, 4  # columns that get survival curves, and the values that such a column may have
EVENT = Axis("event")


@dataclass(frozen=True)
class Counts:
    """Noisy rows, as groups by bins. The last bin holds the missing cells."""

    values: Floats
    noise: float
    edges: Floats  # of a number's bins. A whole number lies between two halves
    whole: bool = False

    @property
    def pooled(self) -> Floats:
        return self.values.sum(0)

    @property
    def pooled_noise(self) -> float:
        return self.noise * math.sqrt(len(self.values))

    def is_clear(self, column: Column) -> bool:
        """Whether they are of a measurement, and the noise leaves its quantiles known."""
        clear = self.pooled[:-1].sum() > 4 * self.pooled_noise * math.sqrt(len(self.pooled))
        return bool(column.bounds and clear and (column.type == "real" or column.span > 10))

    def known(self) -> Floats:
        """Each bin's share of the cells that are not missing. A number's outer bins must stand out of the noise."""
        counts, noise = self.pooled[:-1].copy(), self.pooled_noise
        if len(self.edges) > 3:
            counts[[0, -1]] *= counts[[0, -1]] > 1.5 * noise
        counts = counts.clip(0 if len(self.edges) else noise / 2) + 1e-9
        return counts / counts.sum()

    def quantiles(self, levels: Floats) -> Floats:
        found = np.interp(levels, np.r_[0, self.known().cumsum()], self.edges)
        return np.rint(found) if self.whole else found


@dataclass(frozen=True)
class Description:
    """The cohort. Its two groups are the rows without and with the event, or those up to and above `middle`."""

    columns: Mapping[str, Counts]
    sizes: Floats  # of the groups
    size_noise: float
    middle: float
    outcome: Counts | None  # of a number. For survival, the life table: rows censored and events, by time
    life_tables: Mapping[str, list[Counts]]  # for some categories, one for each value


def _measured(schema: Schema) -> list[Column]:
    """The outcome's number or time, where it has one, as a column with no name."""
    match schema.outcome:
        case Number(bounds=bounds):
            return [Column("", "sensitive", "real", bounds)]
        case Survival(horizon=horizon):
            return [Column("", "sensitive", "real", (0, horizon))]
    return []


def _numbers(schema: Schema) -> list[Column]:
    return [*(column for column in schema.released if column.type != "category"), *_measured(schema)]


def _axis(column: Column, edges: Floats) -> Axis:
    return Axis("column" if column.name else "measured", column.name, tuple(edges[1:-1].tolist()))


def _edges(column: Column, cuts: Floats) -> Floats:
    low, high = column.low, column.low + column.span
    if column.type == "integer":
        low, high, cuts = low - 0.5, high + 0.5, np.floor(cuts) + 0.5
    return np.r_[low, np.unique(cuts[(cuts > low) & (cuts < high)]), high]


def _octaves(column: Column) -> Floats:
    """Edges that halve towards 0. Bounds that keep far from 0, as a year's do, get five bins all the same."""
    low, high = column.low, column.low + column.span
    largest = max(-low, high)
    ratio = min(2, (largest / min(abs(low), abs(high))) ** 0.2) if low * high > 0 else 2
    sizes = largest * ratio ** -np.arange(1.0, OCTAVES)
    return _edges(column, np.r_[sizes, -sizes])


def ask_magnitudes(schema: Schema, share: float) -> list[Crosstabs]:
    tables = tuple((_axis(column, _octaves(column)),) for column in _numbers(schema))
    return [Crosstabs(share=share, tables=tables)] if tables else []


def occupied(counts: Floats, noise: float, evidence: float, doubt: Floats | float = 0) -> NDArray[np.bool_]:
    """The bins that hold people: the run whose sum stands out most from the noise, and its likely neighbours.

    The run needs `evidence`, in deviations. `doubt` is the log of the prior odds against one that ends in each bin.
    """
    found = counts > 4 * noise
    first, last = np.triu_indices(len(counts) + 1, 1)
    sums = np.r_[0, counts.cumsum()]
    scores = ((sums[last] - sums[first]) / (noise * np.sqrt(last - first))).clip(0)
    if len(counts) and scores[best := np.argmax(scores**2 / 2 - (doubt + 0 * counts)[last - 1])] >= evidence:
        found[first[best] : last[best]] = True
    while (beside := np.convolve(np.r_[0, found, 0], [1, 0, 1])[2:-2] * ~found * (counts > 1.5 * noise) > 0).any():
        found |= beside
    return found


def _located(counts: Floats, noise: float, edges: Floats) -> Floats:
    """The counts with those that are only noise set to 0. Negative numbers, zeros and positive ones are found apart."""
    sizes, found = abs(edges[:-1] + edges[1:]), np.zeros(len(counts), bool)
    sides = [side for side in (edges[:-1] > 0, edges[1:] < 0) if side.any()]
    # Where the counts say little, values are taken to be large: too small a scale would make outliers of them all.
    runs = [occupied(counts[side], noise, 0, DOUBT * np.log2(sizes.max() / sizes[side])) for side in sides]
    clearness = [counts[side][run].sum() / math.sqrt(run.sum()) for side, run in zip(sides, runs, strict=True)]
    main = sides[best := int(np.argmax(clearness))]
    found[main] = runs[best]
    for other in sides[:best] + sides[best + 1 :]:  # values around 0 are about as large on one side as on the other
        found[other] = occupied(counts[other], noise, 4)
        mirrored = other & (sizes >= 0.7 * sizes[main & found].min()) & (sizes <= 1.4 * sizes[main & found].max())
        found |= mirrored & (counts[mirrored].sum() > 2 * noise * math.sqrt(mirrored.sum()))
    found |= (edges[:-1] <= 0) & (edges[1:] >= 0) & (counts > 2.5 * noise)
    return np.where(found, counts.clip(noise / 2), 0)


def _finer(column: Column, total: Total, bins: int) -> Floats:
    """Edges between equal shares and equal widths, with one bin more at each end, and one for zeros."""
    edges = _octaves(column)
    counts = _located(total.values[:-1], total.noise, edges)
    zero = (edges[:-1] <= 0) & (edges[1:] >= 0) & (counts > 0)
    spread = counts * ~zero
    first, last = np.flatnonzero(spread)[[0, -1]]
    levels = np.r_[0, np.cumsum(spread[first : last + 1] ** 0.6 + 1e-9)]
    cuts = np.interp(np.linspace(0, levels[-1], bins + 1), levels, edges[first : last + 2])
    cuts = np.r_[cuts, edges[:-1][zero], edges[1:][zero]]
    if column.type == "integer" and column.span <= bins:
        cuts = np.arange(edges[0], edges[-1] + 1)
    reach = np.ptp(cuts) / 2 + (column.type == "integer")  # an outer bin takes all beyond it, and stands for this much
    return _edges(column, cuts).clip(cuts.min() - reach, cuts.max() + reach)


def _follow_up(edges: Floats, horizon: float) -> Axis:
    """Those who are followed to the horizon get a bin of their own."""
    return Axis("measured", cuts=(*edges[1:-1].tolist(), math.nextafter(horizon, 0)))


def describe(
    schema: Schema, magnitudes: Total | None, census: Census, cap: int, noise: float, shares: Mapping[str, float]
) -> Planner[Description]:
    """One round. `magnitudes` answers `ask_magnitudes`, and `shares` has the `columns`, `outcome` and `life_tables`."""
    numbers, kind, rows = _numbers(schema), schema.outcome.type, census.rows(cap).sum()
    rough: dict[str, Total] = {}
    if magnitudes:
        tables = unpacked(magnitudes.values, [(len(_octaves(column)),) for column in numbers])
        rough = {column.name: Total(own, magnitudes.noise) for column, own in zip(numbers, tables, strict=True)}

    def bins(share: float) -> int:
        return int(np.clip(1.3 * math.sqrt(rows * math.sqrt(share) / (cap * noise)), FEWEST_BINS, MOST_BINS))

    count = bins(shares["columns"] / (2 * len(schema.released)))
    edges = {c.name: _finer(c, rough[c.name], count) if c.name in rough else np.zeros(0) for c in schema.released}
    groups, middle, questions = EVENT, 0.0, []
    for column in _measured(schema):
        edges[""] = _finer(column, rough[""], bins(shares["outcome"] / (1 if kind == "number" else 4)))
        if kind == "number":
            own = _axis(column, edges[""])
            counts = _located(rough[""].values[:-1], rough[""].noise, _octaves(column))
            median = np.interp(0.5, np.r_[0, counts.cumsum()] / counts.sum(), _octaves(column))
            groups = Axis("measured", cuts=(middle := float(f"{median:.2g}"),))
        else:
            own = _follow_up(edges[""], column.span)
        questions.append(Crosstabs(share=shares["outcome"], tables=((EVENT, own),), cap=cap))
        if curves := curve_columns(schema):  # each bin adds noise to a curve, and a group has only some of the rows
            coarse = _finer(column, rough[""], bins(shares["life_tables"] / len(curves) / 40))
            by_value = tuple((_axis(c, edges[c.name]), EVENT, _follow_up(coarse, column.span)) for c in curves)
            questions.append(Crosstabs(share=shares["life_tables"], tables=by_value, cap=cap))
    by_group = tuple((groups, _axis(column, edges[column.name])) for column in schema.released)
    total, *others = yield [Crosstabs(share=shares["columns"], tables=by_group, cap=cap), *questions]

    shapes = [(2 + (kind == "number"), len(edges[c.name]) or len(c.values) + 1) for c in schema.released]
    columns = {
        c.name: Counts(own[:2], total.noise, edges[c.name], c.type == "integer")
        for c, own in zip(schema.released, unpacked(total.values, shapes), strict=True)
    }
    outcome, life_tables = None, {}
    if kind == "number":
        outcome = Counts(others[0].values.reshape(2, -1)[:1], others[0].noise, edges[""])
    if kind == "survival":
        outcome = Counts(others[0].values.reshape(2, -1)[:, :-1], others[0].noise, np.r_[0, edges[""][1:]])
    if curves := curve_columns(schema):
        times = np.r_[0, coarse[1:]]
        tables = unpacked(others[1].values, [(len(listed_values(c)) + 1, 2, len(times) + 1) for c in curves])
        for c, table in zip(curves, tables, strict=True):
            life_tables[c.name] = [Counts(line[:, :-1], others[1].noise, times) for line in table[:-1]]
    counted = [*columns.values(), *([outcome] if outcome and kind == "survival" else [])]
    sizes = _group_sizes(counted, schema, census, cap)
    return Description(columns, sizes.values, sizes.noise, middle, outcome, life_tables)


def _group_sizes(tables: Sequence[Counts], schema: Schema, census: Census, cap: int) -> Total:
    """Each table sums to them, and so does the census of two classes. They are weighed by their precision."""
    sums = [Total(own.values.sum(1), own.noise * math.sqrt(own.values.shape[1])) for own in tables]
    if schema.outcome.type == "classes":
        weights, event = census.weights(cap), event_class(schema)
        sums.append(Total(cap * weights.values[[1 - event, event]], cap * weights.noise))
    precisions = np.array([own.noise**-2 for own in sums])
    return Total(np.average([own.values for own in sums], axis=0, weights=precisions), precisions.sum() ** -0.5)


def listed_values(column: Column) -> tuple[str, ...]:
    """Those of a category, or of a code such as 0 or 1 that the schema calls an integer. Each has its own bin."""
    if column.type == "integer" and column.span < FEWEST_BINS:
        return tuple(str(int(column.low) + step) for step in range(int(column.span) + 1))
    return column.values


def curve_columns(schema: Schema) -> list[Column]:
    """The columns by whose values survival is shown."""
    few = [column for column in schema.released if 2 <= len(listed_values(column)) <= MOST_GROUPS]
    return few[:MOST_CURVES] if schema.outcome.type == "survival" else []
