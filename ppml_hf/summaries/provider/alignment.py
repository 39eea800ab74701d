"""Bringing owners' summaries onto one schema. Their bounds, lists of values and sets of columns may differ."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate, compress, permutations

import numpy as np
import pyarrow as pa
from scipy.special import logsumexp

from ppml_hf.analyses.histograms.levels import (
    Levels,
    cells_of,
    level_count,
    level_numbers,
    levels_of,
    named_levels,
    narrowed,
    quantiles,
)
from ppml_hf.analyses.histograms.provider.population import weighed_sizes
from ppml_hf.analyses.histograms.questions import UNCOUNTED, Histogram, Products, TableSummary
from ppml_hf.analyses.histograms.shapes import Evidence, log_joint, shape
from ppml_hf.analyses.ranges import Bounds
from ppml_hf.data.tables.fit import UNITS_APART, is_steady
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Column, Schema
from ppml_hf.data.tables.values import matcher, spelling
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.storage.column_names import find_column, is_named
from ppml_hf.storage.records import Floats
from ppml_hf.summaries.table_release import OwnerSummary

HARMLESS = 8  # levels that span this many times an owner's range still tell its values apart
OTHER_UNITS = 2.5  # the least ratio between two owners' bounds, and between their medians, that is taken for one
SURE = 4  # deviations of the noise
CLEAR_EXCESS = 0.2  # of the people: a cut with 60% on one side does not hold the median


@dataclass(frozen=True)
class _Held:
    """A column as one owner has it."""

    owner: str
    declared: Column
    summary: TableSummary

    @cached_property
    def laid(self) -> Column:
        return narrowed(self.declared, self.summary.bulks.get(self.declared.name))

    def levels(self, joint: Column) -> Levels:
        """The owner's level for each joint one."""
        every = np.arange(level_count(joint))
        if (self.laid.type, self.laid.bounds, self.laid.values) == (joint.type, joint.bounds, joint.values):
            return every
        return levels_of(self.laid, Rows(pa.table({self.laid.name: cells_of(joint, every)}), None))

    def histograms(self, joint: Column) -> list[Histogram]:
        levels = self.levels(joint)
        return [
            replace(histogram, bins=histogram.bins[levels]) for histogram in self.summary.histograms[self.declared.name]
        ]

    @cached_property
    def median(self) -> Bounds:
        """Where it surely lies: within the bulk, and beyond each cut that has clearly more people on one side."""
        low, high = self.summary.bulks.get(self.declared.name) or _bounds(self.declared)
        people = self.summary.census.weights(self.summary.cap)
        for histogram in self.summary.histograms[self.declared.name]:
            count, bins = histogram.totals.shape[1], histogram.bins[:-1]
            if histogram.bins[-1] == UNCOUNTED and count > 2:
                continue
            for cut in range(1, bins.max() + 1):
                sides = np.where(np.arange(count) < cut, -1, np.arange(count) <= bins.max())
                excess = histogram.totals.sum(0) @ sides + people.values.sum() * sides.mean()
                noise = math.hypot(histogram.noise * math.sqrt(count), people.noise * sides.mean())
                clear = SURE * noise * math.sqrt(len(histogram.totals)) + CLEAR_EXCESS * abs(people.values.sum())
                if abs(excess) > clear:
                    at = float(level_numbers(self.laid, 0)[np.argmax(bins >= cut)])
                    low, high = (max(low, at), high) if excess > 0 else (low, min(high, at))
        return low, high

    @cached_property
    def quartiles(self) -> list[float]:
        [sizes] = weighed_sizes([self.summary])
        counted = [(histogram, sizes) for histogram in self.summary.histograms[self.declared.name]]
        return quantiles(self.laid, shape(self.laid, Evidence.of(self.laid, len(sizes), counted)), [0.25, 0.75])


def _bounds(column: Column) -> Bounds:
    assert column.bounds
    return column.bounds


def _by_column(summaries: Sequence[TableSummary], owners: Sequence[str]) -> dict[str, list[_Held]]:
    """By each column's joint name: its own, or an earlier owner's that differs only in case or spacing."""
    held = defaultdict[str, list[_Held]](list)
    for summary, owner in zip(summaries, owners, strict=True):
        names = [column.name for column in summary.schema.released]
        spare = [name for name in held if name not in names]
        found = [name if name in held else find_column(name, spare) or name for name in names]
        for name, column in zip(
            found if len(set(found)) == len(found) else names, summary.schema.released, strict=True
        ):
            held[name].append(_Held(owner, column, summary))
    return held


def joint_schema(owners: Sequence[OwnerSummary], as_is: Sequence[str] | None = None) -> Schema:
    """Every column that any owner has, over the union of their ranges. Columns that mean other things are refused."""
    first, positive = owners[0].summary.schema, None
    classes = first.outcome.classes
    for owner in owners:
        outcome = owner.summary.schema.outcome
        if spelling(outcome.label) != spelling(first.label):
            raise _misfit(owner.name, f"its label is {outcome.label!r}, not {first.label!r}")
        if set(map(spelling, outcome.classes)) != set(map(spelling, classes)):
            raise _misfit(owner.name, f"its classes are {listing(outcome.classes)}, not {listing(classes)}")
        if outcome.positive is not None:
            named = classes[list(map(spelling, classes)).index(spelling(outcome.positive))]
            if positive not in (None, named):
                raise _misfit(owner.name, f"its `positive` class is {named!r}, not {positive!r}")
            positive = named
    held = _by_column([owner.summary for owner in owners], [owner.name for owner in owners])
    marked = any(owner.summary.schema.from_data for owner in owners)
    columns = tuple(map(_joint_column, held.values()))
    for column in columns:
        if column.bounds and not is_named(column.name, as_is):
            _require_one_unit(held[column.name])
    return replace(first, columns=columns, positive=positive, from_data=marked)


def _require_one_unit(held: Sequence[_Held]) -> None:
    """Whatever the bounds say, as they are often wide enough to hold both units."""
    for high, low in permutations(held, 2):
        if high.median[0] <= low.median[1]:  # the noise may be all that parts them
            continue
        if is_steady(*high.quartiles) and 0 < low.quartiles[0] < low.quartiles[1] < high.quartiles[0] / UNITS_APART:
            typical = "about {:.2g} to {:.2g} against {:.3g} to {:.3g}".format(*low.quartiles, *high.quartiles)
            raise PpmlError(
                f"{low.declared.name!r} seems to be in other units in {low.owner} than in {high.owner}, with values "
                f"of {typical}. Leave one out, or have its owner convert the unit with {argument('renaming')}. If "
                f"their patients do differ that much, name the column with {argument('as_is')}."
            )


def _joint_column(held: Sequence[_Held]) -> Column:
    for later, earlier in ((later, earlier) for place, later in enumerate(held) for earlier in held[:place]):
        if reason := later.declared != earlier.declared and next(_differences(later, earlier), None):
            raise _misfit(later.owner, f"its {later.declared.name!r} {reason}")
    joint = held[0].declared
    for column in (source.declared for source in held[1:]):
        if joint.date and joint.date != column.date:  # owners write their dates differently, so no order is presumed
            joint = replace(joint, date=replace(joint.date, order=None, first_year=None))
        joint = replace(joint, from_data=joint.from_data or column.from_data)
        if column.bounds:
            kind = joint.type if joint.type == column.type else "real"
            joint = replace(joint, type=kind, bounds=_union(_bounds(joint), column.bounds))
        else:
            place = matcher(joint.values)
            joint = replace(joint, values=joint.values + tuple(value for value in column.values if place(value) < 0))
    return joint


def _union(first: Bounds, second: Bounds) -> Bounds:
    return min(first[0], second[0]), max(first[1], second[1])


def _differences(later: _Held, earlier: _Held) -> Iterator[str]:
    """Signs that two owners mean other things by a column."""
    column, other = later.declared, earlier.declared
    if bool(column.bounds) != bool(other.bounds):
        yield f"has the type {column.type}, not {other.type}"
    if column.date and other.date and spelling(str(column.date)) != spelling(str(other.date)):
        yield f"is a date as {column.date}, not as {other.date}"
    if column.unit and other.unit and spelling(column.unit) != spelling(other.unit):
        yield f"is in {column.unit}, not in {other.unit}"
    if column.bounds and other.bounds:
        if any(_in_smaller_units(*pair) for pair in permutations((later, earlier))):
            ranges = "{:g} to {:g} against {:g} to {:g}".format(*column.bounds, *other.bounds)
            yield f"seems to be in other units than that of {earlier.owner}, with bounds of {ranges}"
    elif column.values and other.values:
        named, place = list(compress(column.values, named_levels(column))), matcher(other.values)
        if len(named) == named_levels(other).sum() == 2 and all(place(value) < 0 for value in named):
            yield f"has the values {listing(named)}, not {listing(other.values)}"  # No/Yes against 0/1


def _in_smaller_units(first: _Held, second: _Held) -> bool:
    """Its bounds lie above the other's; or they reach much higher, and so do its values."""
    (low, high), other_high = _bounds(first.declared), _bounds(second.declared)[1]
    higher = high > OTHER_UNITS * other_high > 0
    return low >= other_high or (higher and first.median[0] > OTHER_UNITS * second.median[1] > 0)


def _misfit(owner: str, reason: str) -> PpmlError:
    return PpmlError(
        f"{owner} does not pool with the summaries before it: {reason}. Owners share one schema, and translate their "
        f"own names and units into it with {argument('renaming')} when they summarize."
    )


def aligned(summaries: Sequence[TableSummary], schema: Schema) -> list[TableSummary]:
    """The same totals on one set of levels, with the classes in the order of their joint `schema`."""
    summaries = [_in_order(summary, schema.outcome.classes) for summary in summaries]
    held = _by_column(summaries, [""] * len(summaries))
    sizes = {id(summary): size for summary, size in zip(summaries, weighed_sizes(summaries), strict=True)}
    laid = [_laid(c, held[c.name], [sizes[id(source.summary)] for source in held[c.name]]) for c in schema.released]
    schema = replace(schema, columns=tuple(laid))

    def on_joint_levels(summary: TableSummary) -> TableSummary:
        sources = {h.declared.name: (c, h) for c in laid for h in held[c.name] if h.summary is summary}
        histograms = {column.name: source.histograms(column) for column, source in sources.values()}
        if products := summary.products:
            scored = ((*sources[name], scores) for name, scores in products.scores.items())
            products = replace(products, scores={c.name: scores[source.levels(c)] for c, source, scores in scored})
        return TableSummary(schema, summary.census, histograms, products, summary.cap)

    return list(map(on_joint_levels, summaries))


def _in_order(summary: TableSummary, classes: Sequence[str]) -> TableSummary:
    places = {spelling(name): place for place, name in enumerate(summary.schema.outcome.classes)}
    order, census, products = [places[spelling(name)] for name in classes], summary.census, summary.products
    repeats = census.repeats and replace(census.repeats, values=census.repeats.values[order])
    return replace(
        summary,
        census=replace(census, people=census.people[order], repeats=repeats),
        histograms={
            n: [replace(h, totals=h.totals[order]) for h in rounds] for n, rounds in summary.histograms.items()
        },
        products=products and Products(products.scores, products.totals[order], products.noise),
    )


def _laid(joint: Column, held: Sequence[_Held], sizes: Sequence[Floats]) -> Column:
    """A number on the range that best explains all owners' histograms, so that one owner's wide bounds blur nothing.

    The candidates are each owner's range and the unions of the narrowest ones. The prior is highest at HARMLESS times
    the narrowest, and falls with the square of the ratio to that.
    """
    if not joint.bounds:
        return joint
    ranges = sorted({_bounds(source.laid) for source in held}, key=lambda bounds: (bounds[1] - bounds[0], bounds))
    unions = list(accumulate(ranges, _union))
    harmless = HARMLESS * (ranges[0][1] - ranges[0][0])
    if (widest := replace(joint, bounds=unions[-1])).span <= harmless:
        return widest

    def log_posterior(column: Column) -> float:
        counted = [(h, size) for source, size in zip(held, sizes, strict=True) for h in source.histograms(column)]
        evidence = Evidence.of(column, len(sizes[0]), counted)
        return float(logsumexp(log_joint(column, evidence))) - 2 * abs(math.log(column.span / harmless))

    return max((replace(joint, bounds=bounds) for bounds in dict.fromkeys([*unions, *ranges])), key=log_posterior)


def model_schema(joint: Schema, summaries: Sequence[TableSummary], laid: Schema) -> Schema:
    """Without one owner's far too wide bounds, where the narrowest are about as wide as the `laid` range.

    A model's bounds scale the noise on a query, and tell rows in other units.
    """
    held = _by_column(summaries, [""] * len(summaries))

    def trimmed(column: Column, used: Column) -> Column:
        if not column.bounds:
            return column
        declared = [source.declared for source in held[column.name]]
        narrowest = min(version.span for version in declared)
        kept = (_bounds(version) for version in declared if version.span <= HARMLESS * narrowest)
        return replace(column, bounds=reduce(_union, kept, _bounds(used))) if used.span <= 3 * narrowest else column

    return replace(joint, columns=tuple(map(trimmed, joint.released, laid.released)))
