"""Repairing and noising the sensitive cells of typed rows."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ppml_hf.owner.noised_rows import noise
from ppml_hf.owner.noised_rows.noise import Integers
from ppml_hf.public.noised_rows.mechanism import RowNoise
from ppml_hf.public.tables import values
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.schema import Column, Schema


@dataclass(frozen=True)
class Repairs:
    """For the owner's eyes only: the counts depend on the private cells."""

    filled: int
    clamped: int
    drawn: int = 0  # of the filled cells of a category, those that became a random value


def repairs(rows: Rows, schema: Schema) -> dict[str, Repairs]:
    def count(column: Column) -> Repairs:
        if column.type == "category":
            unlisted = values.codes(rows.features[column.name], column.values) < 0
            return Repairs(int(unlisted.sum()), 0, int((rows.codes(column) < 0).sum()))
        numbers = rows.numbers(column.name)
        outside = (numbers < column.low) | (numbers > column.low + column.span)
        return Repairs(int(np.isnan(numbers).sum()), int(outside.sum()))

    return {column.name: count(column) for column in schema.sensitive}


def capped_order(rows: Rows, most: int) -> Integers:
    """At most `most` rows of each person, drawn at random, in a random order."""
    people, order = rows.person_numbers(), noise.shuffled_order(len(rows))
    order = order[np.argsort(people[order], kind="stable")]
    kept = order[np.arange(len(order)) - np.searchsorted(people[order], people[order]) < most]
    return kept[noise.shuffled_order(len(kept))]


def sanitize_rows(rows: Rows, mechanism: RowNoise) -> tuple[Rows, Integers]:
    """The noised rows in a new order, and the source row of each, which stays with the owner. It charges nothing."""
    order = capped_order(rows, mechanism.rows_per_person)
    rows, sensitive = rows.take(order), mechanism.schema.sensitive
    chosen = noise.uniform(len(sensitive), len(rows)) if mechanism.spend == "one" and sensitive else None
    columns = {}
    for column in mechanism.schema.released:
        if column.sensitive:
            shown = np.ones(len(rows), bool) if chosen is None else chosen == sensitive.index(column)
            columns[column.name] = _noised(rows, column, shown, mechanism.column_epsilon)
        elif column.type == "category":
            columns[column.name] = rows.features[column.name]
        else:
            columns[column.name] = pa.array(rows.numbers(column.name), mask=~np.isfinite(rows.numbers(column.name)))
    return Rows(pa.table(columns), rows.labels), order


def _noised(rows: Rows, column: Column, shown: np.ndarray, epsilon: float) -> pa.Array:
    # A new array, so that no true value lingers in the buffer under a null.
    output = np.zeros(len(rows), np.int64)
    if column.type == "category":
        truth, count = rows.codes(column)[shown], len(column.values)
        truth = np.where(truth < 0, noise.uniform(count, len(truth)), truth)
        output[shown] = noise.randomized_response(truth, count, epsilon)
        return pa.array(column.values, pa.string()).take(pa.array(output, mask=~shown))
    step = column.span / column.steps
    numbers = np.clip(rows.numbers(column.name)[shown], column.low, column.low + column.span)
    grid = np.nan_to_num((numbers - column.low) / step, nan=column.steps / 2)
    truth = np.clip(np.round(grid), 0, column.steps).astype(np.int64)
    output[shown] = noise.discrete_laplace(truth, column.steps, epsilon).clip(-(2**62), 2**62)
    return pa.array(column.low + output * step, mask=~shown)
