"""The first two rounds of a regression: where each column's values lie, and the cohort by outcome.

A schema's bounds may be a thousand times too wide, so a number is first counted in bins that double in width. The
second round cuts the range that holds people more finely. Its counts scale the columns, and are the study's Table 1.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ppml_hf.analyses.ranges import OCTAVES, bin_edges, located, octaves
from ppml_hf.analyses.regression.crosstabs import Axis, Crosstabs, LifeTables, unpacked
from ppml_hf.analyses.regression.equation import event_class
from ppml_hf.analyses.regression.life_tables import LifeTable, possible_ticks, tick_of
from ppml_hf.analyses.rounds import Planner, Question, Total
from ppml_hf.analyses.sizes import Census
from ppml_hf.data.tables.column import Column
from ppml_hf.data.tables.outcomes import Number, Survival
from ppml_hf.data.tables.schema import Schema
from ppml_hf.storage.records import Floats

FEWEST_BINS, MOST_BINS, MOST_TIMES = 4, 40, 60
MOST_CURVES, MOST_GROUPS = 6, 4  # columns that get survival curves, and the values that such a column may have
CLEAR_CURVE = 25  # a group's curve needs about this many people for each deviation of the noise on a cell
DRAWS = 400  # copies of noisy counts, over which a figure's noise is measured
EVENT = Axis("event")
MEASURED = ""  # stands for the outcome's number or time among the names of columns


@dataclass(frozen=True)
class Counts:
    """Noisy rows, as groups by bins. The last bin holds the missing cells."""

    values: Floats
    noise: float
    edges: Floats  # of a number's bins. A whole number lies between two halves
    whole: bool = False
    zero: float = 0.0  # numbers up to this size lie in the bin of zeros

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
        return self.as_cells(np.interp(levels, np.r_[0, self.known().cumsum()], self.edges))

    def as_cells(self, numbers: Floats) -> Floats:
        """The nearest that a cell can hold."""
        numbers = np.rint(numbers) if self.whole else numbers
        return np.where(abs(numbers) <= self.zero, 0.0, numbers)


@dataclass(frozen=True)
class Description:
    """The cohort. Its two groups are the rows without and with the event, or those up to and above `middle`."""

    columns: Mapping[str, Counts]
    sizes: Floats  # of the groups
    size_noise: float
    middle: float = 0.0
    outcome: Counts | None = None  # of a number. For survival, the people by their time of follow-up, roughly
    tick: float = 0.0  # the step on which the times of follow-up lie. 0 where there is none, or the noise hides it
    life_table: LifeTable | None = None  # of everyone
    life_tables: Mapping[str, list[LifeTable]] = field(default_factory=dict)  # by column, one for each listed value
    cap: int = 1  # the most rows that a person counts for. In a life table everyone counts once


def redrawn(values: Floats, noise: float, seed: int = 0) -> Floats:
    """Along a new first axis: the values, and then DRAWS copies that got their noise once more."""
    added = np.random.default_rng(seed).normal(0, noise, (DRAWS + 1, *values.shape))
    added[0] = 0
    return values + added


def rising(values: Floats) -> Floats:
    """Made never to fall along the last axis: midway between the largest so far and the least to come."""
    return (np.maximum.accumulate(values, -1) + np.minimum.accumulate(values[..., ::-1], -1)[..., ::-1]) / 2


def _numbers(schema: Schema) -> dict[str, Column]:
    """The columns of numbers, and the outcome's number or time."""
    columns = {column.name: column for column in schema.released if column.type != "category"}
    match schema.outcome:
        case Number(bounds=bounds):
            columns[MEASURED] = Column(MEASURED, "sensitive", "real", bounds)
        case Survival(horizon=horizon):
            columns[MEASURED] = Column(MEASURED, "sensitive", "real", (0, horizon))
    return columns


def _axis(name: str, edges: Floats) -> Axis:
    return Axis("measured" if name == MEASURED else "column", name, tuple(edges[1:-1].tolist()))


def _rough_edges(schema: Schema) -> dict[str, Floats]:
    """Those of the first round. People who are followed to the horizon get a bin of their own."""
    edges = {name: octaves(column) for name, column in _numbers(schema).items()}
    if isinstance(schema.outcome, Survival):
        edges[MEASURED] = np.insert(edges[MEASURED], -1, math.nextafter(schema.outcome.horizon, 0))
    return edges


def ask_magnitudes(schema: Schema, share: float) -> list[Crosstabs]:
    axes = [_axis(name, edges) for name, edges in _rough_edges(schema).items()]
    if isinstance(schema.outcome, Survival):
        axes.append(Axis("tick", cuts=possible_ticks(schema.outcome.horizon)))
    return [Crosstabs(share=share, tables=tuple((axis,) for axis in axes))] if axes else []


def _read_magnitudes(schema: Schema, magnitudes: Total | None) -> tuple[dict[str, Counts], float]:
    """Each number's rough counts, and the tick."""
    if not magnitudes:
        return {}, 0.0
    axes = [axis for (axis,) in ask_magnitudes(schema, 1)[0].tables]
    tables = unpacked(magnitudes.values, [(1, len(axis.cuts) + 2) for axis in axes])
    named = zip(_rough_edges(schema).items(), tables, strict=False)
    rough = {name: Counts(table, magnitudes.noise, edges) for (name, edges), table in named}
    if isinstance(schema.outcome, Survival):
        return rough, tick_of(Total(tables[-1][0], magnitudes.noise), schema.outcome.horizon)
    return rough, 0.0


def _located(rough: Counts) -> Floats:
    return located(rough.pooled[:-1], rough.noise, rough.edges)


def _cuts(rough: Counts, bins: int) -> Floats:
    """They part the range that holds people, between equal shares and equal widths. Zeros get a bin of their own."""
    counts, edges = _located(rough), rough.edges
    zero = (edges[:-1] <= 0) & (edges[1:] >= 0) & (counts > 0)
    spread = np.where(zero, 0, counts)
    first, last = np.flatnonzero(spread)[[0, -1]]
    levels = np.r_[0, np.cumsum(spread[first : last + 1] ** 0.6 + 1e-9)]
    cuts = np.interp(np.linspace(0, levels[-1], bins + 1), levels, edges[first : last + 2])
    return np.r_[cuts, edges[:-1][zero], edges[1:][zero]]


def _finer(column: Column, rough: Counts, bins: int) -> Floats:
    """The edges of the second round, with one bin more at each end."""
    cuts, whole = _cuts(rough, bins), column.type == "integer"
    if whole and column.span <= bins:
        cuts = np.arange(rough.edges[0], rough.edges[-1] + 1)
    reach = np.ptp(cuts) / 2 + (1 if whole else 0)  # an outer bin takes all beyond it, and stands for this much
    return bin_edges(column, cuts).clip(cuts.min() - reach, cuts.max() + reach)


def _times(rough: Counts, tick: float, intervals: int) -> Floats:
    """Those of a life table: round numbers or ticks, between equal shares of those who leave and equal widths."""
    horizon = rough.edges[-1]
    if tick and horizon / tick <= intervals:
        times = np.arange(tick, horizon, tick)
    else:
        counts = _located(Counts(np.delete(rough.values, -2, 1), rough.noise, np.delete(rough.edges, -2)))
        edges = np.delete(rough.edges, -2)[: np.flatnonzero(counts)[-1] + 2]
        levels = np.r_[0, counts.cumsum()][: len(edges)] / counts.sum() + edges / edges[-1]
        times = np.interp(np.linspace(0, 2, intervals + 1), levels, edges)[1:]
        times = np.array([float(f"{time:.{2 if intervals <= 30 else 3}g}") for time in times[times < edges[-1]]])
        if edges[-1] < horizon / 1.5:  # nobody is known to leave in the last octave
            times = np.r_[times, float(f"{edges[-1]:.2g}")]
        if tick:
            times = tick * np.rint(times / tick).clip(1)
    return np.r_[0, np.unique(times[(times > 0) & (times < horizon * (1 - 1e-6))]), horizon]


def _bin_count(signal: float, most: int = MOST_BINS) -> int:
    """For rows that are `signal` times the noise on a bin. More bins have less bias, and their sums more noise."""
    return int(np.clip(1.3 * math.sqrt(signal), FEWEST_BINS, most))


def describe(
    schema: Schema, magnitudes: Total | None, census: Census, cap: int, noise: float, shares: Mapping[str, float]
) -> Planner[Description]:
    """One round. `magnitudes` answers `ask_magnitudes`, and `shares` has the `columns`, `outcome` and `life_tables`."""
    (rough, tick), numbers = _read_magnitudes(schema, magnitudes), _numbers(schema)
    signal = census.rows(cap).sum() / (cap * noise)
    bins = _bin_count(signal * math.sqrt(shares["columns"] / (2 * len(schema.released))))
    edges = {name: _finer(column, rough[name], bins) for name, column in numbers.items() if name != MEASURED}
    axes = {column.name: _axis(column.name, edges.setdefault(column.name, np.zeros(0))) for column in schema.released}

    grouping, middle = EVENT, 0.0
    asked: dict[str, Question] = {}
    if isinstance(schema.outcome, Number):
        edges[MEASURED] = _finer(numbers[MEASURED], rough[MEASURED], _bin_count(signal * math.sqrt(shares["outcome"])))
        asked["outcome"] = Crosstabs(share=shares["outcome"], tables=((_axis(MEASURED, edges[MEASURED]),),), cap=cap)
        middle = float(f"{_denoised(rough[MEASURED]).quantiles(np.array(0.5)):.2g}")
        grouping = Axis("measured", cuts=(middle,))
    elif isinstance(schema.outcome, Survival):
        asked |= _ask_life_tables(schema, axes, rough[MEASURED], tick, census.rows(1).sum() / noise, cap, shares)
    by_group = tuple((grouping, axis) for axis in axes.values())
    asked["columns"] = Crosstabs(share=shares["columns"], tables=by_group, cap=cap)
    totals = dict(zip(asked, (yield list(asked.values())), strict=True))

    groups = 2 if grouping == EVENT else 3  # a number's axis has a bin for missing cells, which stays empty
    shapes = [(groups, len(edges[column.name]) or len(column.values) + 1) for column in schema.released]
    columns = {
        column.name: _counts(column, table[:2], totals["columns"].noise, edges[column.name])
        for column, table in zip(schema.released, unpacked(totals["columns"].values, shapes), strict=True)
    }
    outcome, everyone = None, None
    by_column: dict[str, list[LifeTable]] = {}
    if isinstance(schema.outcome, Number):
        outcome = _counts(numbers[MEASURED], totals["outcome"].values[None], totals["outcome"].noise, edges[MEASURED])
    elif isinstance(schema.outcome, Survival):
        outcome = _denoised(rough[MEASURED])
        everyone, by_column = _read_life_tables(schema, asked, totals)
    sizes = _group_sizes(list(columns.values()), everyone, schema, census, cap)
    return Description(columns, sizes.values, sizes.noise, middle, outcome, tick, everyone, by_column, cap)


def _counts(column: Column, values: Floats, noise: float, edges: Floats) -> Counts:
    if column.type != "real" or not column.low <= 0 <= column.high:
        return Counts(values, noise, edges, whole=column.type == "integer")
    return Counts(values, noise, edges, zero=max(-column.low, column.high) * 2.0 ** (1 - OCTAVES))


def _denoised(rough: Counts) -> Counts:
    return replace(rough, values=np.r_[_located(rough), 0][None])


def _ask_life_tables(
    schema: Schema,
    axes: Mapping[str, Axis],
    rough: Counts,
    tick: float,
    signal: float,
    cap: int,
    shares: Mapping[str, float],
) -> dict[str, LifeTables]:
    """For everyone, and by as many of the `curve_columns` as the noise leaves room for.

    `signal` is the people, in deviations of the noise of the whole budget. Where not even one column's curves would
    stand out of the noise, their share goes to everyone's.
    """
    has_entry, share = bool(schema.outcome.entry_column), shares["life_tables"]
    stretches = max(cap, 2) if has_entry else 1  # someone who changes group has a stretch in each
    by_group = signal * math.sqrt(share / (2 * stretches if has_entry else 1))
    columns, asked = curve_columns(schema) if share else [], {}
    while len(columns) > 1 and _group_signal(columns, by_group) < 2 * CLEAR_CURVE:
        columns = columns[:-1]
    if columns and _group_signal(columns, by_group) >= CLEAR_CURVE / 3:
        times = _times(rough, tick, _bin_count(_group_signal(columns, by_group) / 2, MOST_TIMES))
        groupings = tuple((axes[column.name],) for column in columns)
        asked["groups"] = LifeTables(share=share, times=tuple(times.tolist()), groupings=groupings, stretches=stretches)
    share = shares["outcome"] + (0 if asked else share)
    times = _times(rough, tick, _bin_count(signal * math.sqrt(share), MOST_TIMES))
    return asked | {"everyone": LifeTables(share=share, times=tuple(times.tolist()), groupings=((),))}


def _group_signal(columns: Sequence[Column], signal: float) -> float:
    """That of a typical group, where these columns part a share."""
    return float(signal / math.sqrt(len(columns)) / np.mean([len(listed_values(column)) for column in columns]))


def _read_life_tables(
    schema: Schema, asked: Mapping[str, Question], totals: Mapping[str, Total]
) -> tuple[LifeTable, dict[str, list[LifeTable]]]:
    question, total = asked["everyone"], totals["everyone"]
    assert isinstance(question, LifeTables)
    everyone = LifeTable(np.array(question.times), total.values.reshape(2, -1), total.noise)
    if "groups" not in asked:
        return everyone, {}
    question = asked["groups"]
    assert isinstance(question, LifeTables)
    columns, times, total = curve_columns(schema)[: len(question.groupings)], np.array(question.times), totals["groups"]
    tables = unpacked(total.values, [(len(listed_values(column)) + 1, 2, len(times)) for column in columns])
    return everyone, {
        column.name: [LifeTable(times, values, total.noise) for values in table[:-1]]
        for column, table in zip(columns, tables, strict=True)
    }


def _group_sizes(
    tables: Sequence[Counts], everyone: LifeTable | None, schema: Schema, census: Census, cap: int
) -> Total:
    """Each table sums to them, and so may the census or the life table. They are weighed by their precision."""
    sums = [Total(table.values.sum(1), table.noise * math.sqrt(table.values.shape[1])) for table in tables]
    if schema.outcome.type == "classes":
        weights, event = census.weights(cap), event_class(schema)
        sums.append(Total(cap * weights.values[[1 - event, event]], cap * weights.noise))
    if everyone and cap == 1 and not schema.outcome.entry_column:
        sums.append(Total(everyone.values.sum(1), everyone.noise * math.sqrt(len(everyone.times))))
    precisions = np.array([total.noise**-2 for total in sums])
    return Total(np.average([total.values for total in sums], axis=0, weights=precisions), precisions.sum() ** -0.5)


def listed_values(column: Column) -> tuple[str, ...]:
    """Those of a category, or of a code such as 0 or 1 that the schema calls an integer. Each has its own bin."""
    if column.type == "integer" and column.span < FEWEST_BINS:
        return tuple(str(int(column.low) + step) for step in range(int(column.span) + 1))
    return column.values


def curve_columns(schema: Schema) -> list[Column]:
    """The columns by whose values survival is shown, as far as the noise allows."""
    few = [column for column in schema.released if 2 <= len(listed_values(column)) <= MOST_GROUPS]
    return few[:MOST_CURVES] if schema.outcome.type == "survival" else []
