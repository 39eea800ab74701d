"""Choosing the rows that leave, and noising their sensitive cells.

Which rows leave depends on chance, the people, the labels and the clear cells, and never on a sensitive cell. So two
tables that differ only in one person's sensitive cells have the same chances for each set of rows, and given that set,
only that person's noised cells tell them apart: by a factor of at most e^ε, as `RowNoise` divides it.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ppml_hf.data.tables import values
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Column, Schema
from ppml_hf.noised_rows.anonymity import clear_groups, in_small_groups
from ppml_hf.noised_rows.mechanism import RowNoise
from ppml_hf.noised_rows.owner import noise
from ppml_hf.storage.records import Integers

LARGEST_STEP = 2**62  # the noise of a tiny ε can reach the ends of int64, which a float cannot hold exactly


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


def with_listed_cells(rows: Rows, schema: Schema) -> Rows:
    """Clear cells as they leave. Unlisted text is (other) or (missing) where those are listed, and else null."""
    columns = {name: rows.features[name] for name in rows.features.column_names}
    for column in schema.clear:
        if column.type != "category":
            numbers = rows.numbers(column.name) + 0.0  # −0 would be a value of its own
            columns[column.name] = pa.array(numbers, mask=~np.isfinite(numbers))
        elif column.values:
            codes = rows.codes(column)
            columns[column.name] = pa.array(column.values, pa.string()).take(pa.array(codes, mask=codes < 0))
    return replace(rows, features=pa.table(columns))


def anonymous_places(rows: Rows, schema: Schema) -> Integers:
    """The rows whose clear cells and label are shared by k people. Whole groups go, so those that stay remain whole."""
    groups = clear_groups(with_listed_cells(rows, schema), schema)
    return np.flatnonzero(~in_small_groups(groups, schema.k, rows.person_numbers()))


def sanitize_rows(rows: Rows, mechanism: RowNoise) -> tuple[Rows, Integers]:
    """The noised rows in a new order, and the source row of each, which stays with the owner. It charges nothing."""
    order, schema = capped_order(rows, mechanism.rows_per_person), mechanism.schema
    rows, sensitive = with_listed_cells(rows.take(order), schema), schema.sensitive
    chosen = noise.uniform(len(sensitive), len(rows)) if mechanism.spend == "one" and sensitive else None
    columns = {column.name: rows.features[column.name] for column in schema.released}
    for place, column in enumerate(sensitive):
        shown = np.ones(len(rows), bool) if chosen is None else chosen == place
        columns[column.name] = _noised(rows, column, shown, mechanism.column_epsilon)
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
    output[shown] = noise.discrete_laplace(truth, column.steps, epsilon).clip(-LARGEST_STEP, LARGEST_STEP)
    return pa.array(column.low + output * step, mask=~shown)
