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
from ppml_hf.errors import PpmlError
from ppml_hf.storage.column_names import named_column
from ppml_hf.storage.records import Floats

FEWEST_BINS, MOST_BINS, MOST_TIMES = 4, 40, 60
MOST_CURVES, MOST_GROUPS = 6, 4  # columns that get survival curves, and the values that such a column may have
CLEAR_CURVE = 25  # a group's curve needs about this many people for each deviation of the noise on a cell
DRAWS = 400  # copies of noisy counts, over which a figure's noise is measured
MOST_TABLE_1_GROUPS = 8  # each has a column in Table 1, and a colour for its curve
CLEAR_GROUP = 3  # deviations of the noise, from which the rows that lack their group count as a group
EXTREME_RATE = 0.002  # no guess at the share of events lies nearer to 0 or 1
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

    def scaled(self, factor: float) -> "Counts":
        return replace(self, values=factor * self.values, noise=factor * self.noise)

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
class Grouped:
    """The groups of a column, by which a cohort was counted in place of its outcome."""

    column: Column  # a number has the `cuts` that part them
    sizes: Total  # a last group, of the rows that lack the column, is there only if it stands out of the noise
    outcome: Counts  # groups by the bins of a number, or by rows without and with the event


@dataclass(frozen=True)
class Description:
    """The cohort. Its two groups are the rows without and with the event, or those up to and above `middle`."""

    columns: Mapping[str, Counts]  # by those groups, or else by those of `grouped`
    sizes: Floats  # of the two groups
    size_noise: float
    middle: float = 0.0
    outcome: Counts | None = None  # of a number. For survival, the people by their time of follow-up, roughly
    tick: float = 0.0  # the step on which the times of follow-up lie. 0 where there is none, or the noise hides it
    life_table: LifeTable | None = None  # of everyone
    life_tables: Mapping[str, list[LifeTable]] = field(default_factory=dict)  # by column, one for each of its groups
    cap: int = 1  # the most rows that a person counts for. In a life table everyone counts once
    grouped: Grouped | None = None

    @property
    def rows(self) -> float:
        return float(self.sizes.clip(max(self.size_noise, 0.5)).sum())

    @property
    def rate(self) -> float:
        """The share of the second group."""
        return float(max(self.sizes[1], self.size_noise, 0.5) / self.rows)

    def of_part(self, share: float, rate: float) -> "Description":
        """A guess at a part of the cohort, which has that `share` of the rows and otherwise looks like the whole."""
        rate = float(np.clip(rate, EXTREME_RATE, 1 - EXTREME_RATE))
        sizes = share * self.rows * np.array([1 - rate, rate])
        columns = {name: counts.scaled(share) for name, counts in self.columns.items()}
        return replace(self, columns=columns, sizes=sizes, size_noise=share * self.size_noise)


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
    schema: Schema,
    magnitudes: Total | None,
    census: Census,
    cap: int,
    noise: float,
    shares: Mapping[str, float],
    by: Column | None = None,
) -> Planner[Description]:
    """One round. `magnitudes` answers `ask_magnitudes`, and `shares` has the `columns`, `outcome` and `life_tables`.

    The columns are counted by the outcome, or else by the groups of `by`, which are then the only ones to get curves.
    """
    (rough, tick), numbers = _read_magnitudes(schema, magnitudes), _numbers(schema)
    by = _with_groups(by, rough) if by else None
    groups, signal = len(group_names(by)) if by else 2, census.rows(cap).sum() / (cap * noise)
    bins = _bin_count(signal * math.sqrt(shares["columns"] / (groups * len(schema.released))))
    edges = {name: _finer(column, rough[name], bins) for name, column in numbers.items() if name != MEASURED}
    axes = {column.name: _axis(column.name, edges.setdefault(column.name, np.zeros(0))) for column in schema.released}

    by_outcome, outcome_axis, middle = EVENT, EVENT, 0.0
    asked: dict[str, Question] = {}
    if isinstance(schema.outcome, Number):
        edges[MEASURED] = _finer(numbers[MEASURED], rough[MEASURED], _bin_count(signal * math.sqrt(shares["outcome"])))
        middle = float(f"{_denoised(rough[MEASURED]).quantiles(np.array(0.5)):.2g}")
        by_outcome, outcome_axis = Axis("measured", cuts=(middle,)), _axis(MEASURED, edges[MEASURED])
    if isinstance(schema.outcome, Number) or by:
        asked["outcome"] = Crosstabs(share=shares["outcome"], tables=((outcome_axis,),), cap=cap)
    if isinstance(schema.outcome, Survival):
        people = census.rows(1).sum() / noise
        asked |= _ask_life_tables(schema, by, rough[MEASURED], tick, people, cap, shares)
    grouping = _group_axis(by) if by else by_outcome
    tables = [(grouping, axis) for axis in axes.values()]
    if by:
        tables.append((grouping, outcome_axis))
    asked["columns"] = Crosstabs(share=shares["columns"], tables=tuple(tables), cap=cap)
    totals = dict(zip(asked, (yield list(asked.values())), strict=True))

    lines = 2 if grouping == EVENT else groups + 1  # any other axis has a bin for missing cells
    widths = [len(edges[column.name]) or len(column.values) + 1 for column in schema.released]
    widths += [len(totals["outcome"].values)] if by else []
    counted = unpacked(totals["columns"].values, [(lines, width) for width in widths])
    cell_noise = totals["columns"].noise
    sums = [Total(table.sum(1), cell_noise * math.sqrt(table.shape[1])) for table in counted]
    if by and _averaged(sums).values[-1] > CLEAR_GROUP * _averaged(sums).noise:
        groups += 1
    sums = [replace(total, values=total.values[:groups]) for total in sums]
    columns = {
        column.name: _counts(column, table[:groups], cell_noise, edges[column.name])
        for column, table in zip(schema.released, counted, strict=False)
    }

    outcome, everyone, grouped = None, None, None
    by_column: dict[str, list[LifeTable]] = {}
    if isinstance(schema.outcome, Number):
        outcome = _counts(numbers[MEASURED], totals["outcome"].values[None], totals["outcome"].noise, edges[MEASURED])
    elif isinstance(schema.outcome, Survival):
        outcome = _denoised(rough[MEASURED])
        everyone, by_column = _read_life_tables([by] if by else curve_columns(schema), asked, totals, groups)
    if by:
        grouped = Grouped(by, _averaged(sums), _outcome_counts(schema, counted[-1][:groups], cell_noise, outcome))
        sums = [_outcome_sizes(grouped, totals["outcome"], schema)]
    sizes = _averaged([*sums, *_other_sizes(everyone, schema, census, cap)])
    return Description(columns, sizes.values, sizes.noise, middle, outcome, tick, everyone, by_column, cap, grouped)


def table_1_column(name: str, schema: Schema) -> Column:
    """The column that `describe_by` names."""
    columns = {column.name: column for column in schema.released}
    column = columns[named_column(name, columns, "`describe_by` among those that vary in the cohort")]
    if len(group_names(column)) > MOST_TABLE_1_GROUPS:
        raise PpmlError(
            f"Table 1 takes at most {MOST_TABLE_1_GROUPS} groups, and {column.name!r} has more. Name another column "
            "in `describe_by`."
        )
    return column


def _with_groups(column: Column, rough: Mapping[str, Counts]) -> Column:
    """A number without groups is cut at a round value near its median, or above the value that most rows share."""
    if group_names(column):
        return column
    cells = _denoised(rough[column.name]).quantiles(np.linspace(0.01, 0.99, 99))
    above = cells[cells > cells[0]]
    middle = float(np.median(above if len(above) and np.median(cells) == cells[0] else cells))
    digits = -math.floor(math.log10(max(cells.std(), 1e-9 * column.span) / 2))
    cut = round(middle, min(digits, 0) if column.type == "integer" else digits)
    return replace(column, cuts=(cut,), scale=None, curved=False)


def _group_axis(column: Column) -> Axis:
    """A column's cut begins a group, where that of an axis ends one."""
    if column.type == "category":
        return Axis("column", column.name)
    firsts = column.cuts or tuple(map(float, listed_values(column)[1:]))
    return Axis("column", column.name, tuple(math.nextafter(first, -math.inf) for first in firsts))


def _outcome_counts(schema: Schema, table: Floats, noise: float, of_a_number: Counts | None) -> Counts:
    if isinstance(schema.outcome, Number) and of_a_number:
        return replace(of_a_number, values=table, noise=noise)
    return Counts(np.c_[table, np.zeros(len(table))], noise, np.zeros(0))


def _outcome_sizes(grouped: Grouped, outcome: Total, schema: Schema) -> Total:
    """Those of a description's two groups, which a number's middle parts evenly."""
    rows, noise = grouped.sizes.values.sum(), grouped.sizes.noise * math.sqrt(len(grouped.sizes.values))
    if isinstance(schema.outcome, Number):
        return Total(np.full(2, rows / 2), noise / math.sqrt(2))
    sizes = _averaged([outcome, Total(grouped.outcome.pooled[:2], grouped.outcome.pooled_noise)])
    trust = 2 * sizes.noise**2 / (2 * sizes.noise**2 + noise**2)  # in `rows`, against their own sum
    return replace(sizes, values=sizes.values + trust * (rows - sizes.values.sum()) / 2)


def _counts(column: Column, values: Floats, noise: float, edges: Floats) -> Counts:
    if column.type != "real" or not column.low <= 0 <= column.high:
        return Counts(values, noise, edges, whole=column.type == "integer")
    return Counts(values, noise, edges, zero=max(-column.low, column.high) * 2.0 ** (1 - OCTAVES))


def _denoised(rough: Counts) -> Counts:
    return replace(rough, values=np.r_[_located(rough), 0][None])


def _ask_life_tables(
    schema: Schema, by: Column | None, rough: Counts, tick: float, signal: float, cap: int, shares: Mapping[str, float]
) -> dict[str, LifeTables]:
    """For everyone, and by as many of the `curve_columns` as the noise leaves room for, or by `by` alone.

    `signal` is the people, in deviations of the noise of the whole budget. Where not even one column's curves would
    stand out of the noise, their share goes to everyone's.
    """
    has_entry, share = bool(schema.outcome.entry_column), shares["life_tables"]
    stretches = max(cap, 2) if has_entry else 1  # someone who changes group has a stretch in each
    by_group = signal * math.sqrt(share / (2 * stretches if has_entry else 1))
    columns, asked = [by] if by else curve_columns(schema), {}
    while len(columns) > 1 and _group_signal(columns, by_group) < 2 * CLEAR_CURVE:
        columns = columns[:-1]
    if columns and _group_signal(columns, by_group) >= CLEAR_CURVE / 3:
        times = _times(rough, tick, _bin_count(_group_signal(columns, by_group) / 2, MOST_TIMES))
        groupings = tuple((_group_axis(column),) for column in columns)
        asked["groups"] = LifeTables(share=share, times=tuple(times.tolist()), groupings=groupings, stretches=stretches)
        if by:
            return asked
    share = (0 if by else shares["outcome"]) + (0 if asked else share)
    times = _times(rough, tick, _bin_count(signal * math.sqrt(share), MOST_TIMES))
    return asked | {"everyone": LifeTables(share=share, times=tuple(times.tolist()), groupings=((),))}


def _group_signal(columns: Sequence[Column], signal: float) -> float:
    """That of a typical group, where these columns part a share."""
    return float(signal / math.sqrt(len(columns)) / np.mean([len(group_names(column)) for column in columns]))


def _read_life_tables(
    columns: Sequence[Column], asked: Mapping[str, Question], totals: Mapping[str, Total], groups: int
) -> tuple[LifeTable, dict[str, list[LifeTable]]]:
    """Where everyone's was not asked, it is the sum of the first `groups` of the only column."""
    by_column = {}
    if isinstance(question := asked.get("groups"), LifeTables):
        columns, times, total = columns[: len(question.groupings)], np.array(question.times), totals["groups"]
        tables = unpacked(total.values, [(len(group_names(column)) + 1, 2, len(times)) for column in columns])
        everyone = LifeTable(times, tables[0][:groups].sum(0), total.noise * math.sqrt(groups))
        for column, table in zip(columns, tables, strict=True):
            by_column[column.name] = [LifeTable(times, values, total.noise) for values in table[:-1]]
    if isinstance(question := asked.get("everyone"), LifeTables):
        total = totals["everyone"]
        everyone = LifeTable(np.array(question.times), total.values.reshape(2, -1), total.noise)
    return everyone, by_column


def _other_sizes(everyone: LifeTable | None, schema: Schema, census: Census, cap: int) -> list[Total]:
    """What the census or the life table says of the sizes of a description's two groups."""
    if schema.outcome.type == "classes":
        weights, event = census.weights(cap), event_class(schema)
        return [Total(cap * weights.values[[1 - event, event]], cap * weights.noise)]
    if everyone and cap == 1 and not schema.outcome.entry_column:
        return [Total(everyone.values.sum(1), everyone.noise * math.sqrt(len(everyone.times)))]
    return []


def _averaged(totals: Sequence[Total]) -> Total:
    """Of several counts of the same, each weighed by its precision."""
    precisions = np.array([total.noise**-2 for total in totals])
    return Total(np.average([total.values for total in totals], axis=0, weights=precisions), precisions.sum() ** -0.5)


def group_names(column: Column) -> tuple[str, ...]:
    """Empty for a number that has no groups."""
    return column.group_names or listed_values(column)


def listed_values(column: Column) -> tuple[str, ...]:
    """Those of a category, or of a code such as 0 or 1 that the schema calls an integer. Each has its own bin."""
    if column.type == "integer" and column.span < FEWEST_BINS:
        return tuple(str(int(column.low) + step) for step in range(int(column.span) + 1))
    return column.values


def curve_columns(schema: Schema) -> list[Column]:
    """The columns by whose values survival is shown, as far as the noise allows."""
    few = [column for column in schema.released if 2 <= len(listed_values(column)) <= MOST_GROUPS]
    return few[:MOST_CURVES] if schema.outcome.type == "survival" else []
