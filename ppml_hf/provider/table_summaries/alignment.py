"""Bringing owners' summaries onto one schema. Their bounds, lists of values and sets of columns may differ."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import pyarrow as pa

from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.storage.column_names import find_column
from ppml_hf.public.table_summaries.levels import Levels, cells_of, level_count, levels_of, named_levels
from ppml_hf.public.table_summaries.release import OwnerSummary
from ppml_hf.public.table_summaries.totals import Histogram, Products, Summary
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.schema import Column, Schema
from ppml_hf.public.tables.values import matcher, spelling


def joint_schema(owners: Sequence[OwnerSummary]) -> Schema:
    """Every column that any owner has, over the union of their ranges."""
    first, columns = owners[0].summary.schema, dict[str, Column]()
    positive = None
    for owner in owners:
        schema = owner.summary.schema
        if spelling(schema.label) != spelling(first.label):
            raise _misfit(owner, f"its label is {schema.label!r}, not {first.label!r}")
        if set(map(spelling, schema.classes)) != set(map(spelling, first.classes)):
            raise _misfit(owner, f"its classes are {listing(schema.classes)}, not {listing(first.classes)}")
        if schema.positive is not None:
            own = first.classes[list(map(spelling, first.classes)).index(spelling(schema.positive))]
            if positive not in (None, own):
                raise _misfit(owner, f"its `positive` class is {own!r}, not {positive!r}")
            positive = own
        for column, name in zip(schema.released, _names(schema, list(columns)), strict=True):
            columns[name] = _widened(columns[name], column, owner) if name in columns else column
    marked = any(owner.summary.schema.from_data for owner in owners)
    return replace(first, columns=tuple(columns.values()), positive=positive, from_data=marked)


def _names(schema: Schema, known: list[str]) -> list[str]:
    """The joint name of each column: its own, or a known one that differs only in case or spacing."""
    names = [column.name for column in schema.released]
    spare = [name for name in known if name not in names]
    found = [name if name in known else find_column(name, spare) or name for name in names]
    return found if len(set(found)) == len(found) else names


def _widened(joint: Column, column: Column, owner: OwnerSummary) -> Column:
    if joint.date and column.date and joint.date.unit != column.date.unit:
        raise _misfit(owner, f"its {column.name!r} is a date as {column.date.unit}, not as {joint.date.unit}")
    if joint.date and joint.date != column.date:  # owners write their dates differently, so no order is presumed
        joint = replace(joint, date=replace(joint.date, order=None, first_year=None))
    marked = joint.from_data or column.from_data
    if joint.bounds and column.bounds:
        bounds = min(joint.bounds[0], column.bounds[0]), max(joint.bounds[1], column.bounds[1])
        return replace(joint, type=joint.type if joint.type == column.type else "real", bounds=bounds, from_data=marked)
    if joint.type != column.type:
        raise _misfit(owner, f"its column {column.name!r} has the type {column.type}, not {joint.type}")
    place = matcher(joint.values)
    new = tuple(value for value in column.values if place(value) < 0)
    named = set(compress(column.values, named_levels(column)))
    if named <= set(new) and len(named) == named_levels(joint).sum() == 2:  # No/Yes against 0/1
        raise _misfit(owner, f"its {column.name!r} has the values {listing(new)}, not {listing(joint.values)}")
    return replace(joint, values=joint.values + new, from_data=marked)


def _misfit(owner: OwnerSummary, reason: str) -> PpmlError:
    return PpmlError(
        f"{owner.name} does not pool with the summaries before it: {reason}. Owners share one schema, and can "
        f"translate their own names into it with {argument('renaming')} when they summarize."
    )


def aligned(summary: Summary, schema: Schema) -> Summary:
    """The same totals, with the classes in the order of `schema`, and the bins and scores given for its levels."""
    own_classes = list(map(spelling, summary.schema.classes))
    order = [own_classes.index(spelling(name)) for name in schema.classes]
    joint = {column.name: column for column in schema.released}
    names: dict[str, str] = {}
    levels: dict[str, Levels] = {}  # the owner's level for each joint one
    for column, name in zip(summary.schema.released, _names(summary.schema, list(joint)), strict=True):
        names[column.name], every = name, np.arange(level_count(joint[name]))
        same = (column.type, column.bounds, column.values) == (joint[name].type, joint[name].bounds, joint[name].values)
        examples = Rows(pa.table({column.name: cells_of(joint[name], every)}), None)
        levels[column.name] = every if same else levels_of(column, examples)
    histograms = {
        names[name]: [Histogram(own.bins[levels[name]], own.totals[order], own.noise) for own in rounds]
        for name, rounds in summary.histograms.items()
    }
    if products := summary.products:
        scores = {names[name]: own[levels[name]] for name, own in products.scores.items()}
        products = Products(scores, products.totals[order], products.noise)
    return Summary(schema, summary.sizes[order], summary.size_noise, histograms, products)
