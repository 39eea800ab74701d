"""What is refused, and what the owner is told, before rows leave. None of it goes into a release."""

from collections.abc import Sequence

import numpy as np

from ppml_hf.data.tables import values
from ppml_hf.data.tables.owner.judging.second_look import clear_identifiers
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Column, K, Schema
from ppml_hf.data.tables.values import MISSING_VALUE, OTHER_VALUE
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.noised_rows.mechanism import RowNoise
from ppml_hf.noised_rows.owner.exposure import GIVEN_AWAY, giveaways
from ppml_hf.noised_rows.owner.sanitize import anonymous_places, repairs
from ppml_hf.reporting import say, show_table, warn
from ppml_hf.storage.column_names import is_named

MOST_WITHHELD, MOST_OF_A_CLASS = 0.1, 0.5  # shares of rows. Past them, what remains would misstate the table
MOST_RANDOM = 0.02  # the share of a category's cells that may become a random value


def review_columns(rows: Rows, schema: Schema, as_is: Sequence[str] | None) -> None:
    """For a release or a query. With k = 1 the owner has chosen to let clear cells single people out."""
    if open_ended := [column.name for column in schema.clear if column.type == "category" and not column.values]:
        raise PpmlError(
            f"Any text in the clear column {listing(open_ended)} would leave as it is written, a name too. List the "
            "values that may leave in the schema, as `values: [...]`."
        )
    for identifiers in clear_identifiers(rows, schema):
        if schema.k > 1:
            raise PpmlError(f"{identifiers} {_to_release_anyway()}")
        warn(identifiers)
    found = giveaways(rows, schema, GIVEN_AWAY) if schema.k > 1 else {}
    pairs = [
        f"{clear} gives {name} away" for name, telling in found.items() for clear in telling if clear != schema.label
    ]
    if pairs:
        raise PpmlError(f"Whatever ε is, {listing(pairs)}. Make the clear column sensitive too. {_to_release_anyway()}")
    most = max(K - 1, MOST_RANDOM * len(rows))
    repaired = repairs(rows, schema)
    if drawn := [f"{name} ({cells.drawn:,})" for name, cells in repaired.items() if cells.drawn > most]:
        raise PpmlError(
            f"The missing or unlisted cells of {listing(drawn)} would become random values, which distorts the "
            f"counts. Add {MISSING_VALUE} to the column's `values` in the schema."
        )
    numbers = (column for column in schema.sensitive if column.bounds and not is_named(column.name, as_is))
    if moved := [column.name for column in numbers if _midpoints_distort(rows, column)]:
        raise PpmlError(
            f"The missing cells of {listing(moved)} would leave as the middle of the bounds, which lies far from the "
            "other values. Narrow the bounds, or drop the column, or release a summary, which keeps missing cells "
            f"apart. To accept the distortion, name the column with {argument('as_is')}."
        )
    listed = [column for column in schema.clear if column.values]
    unlisted = {c.name: np.sum(values.codes(rows.features[c.name].drop_null(), c.values) < 0) for c in listed}
    if strays := [f"{name} ({count:,})" for name, count in unlisted.items() if count]:
        say(f"Text that the schema does not list stays here: {listing(strays)}.")


def _midpoints_distort(rows: Rows, column: Column) -> bool:
    """Whether they would move the column's mean by more than a standard deviation."""
    numbers = rows.numbers(column.name).clip(column.low, column.low + column.span)
    known = numbers[~np.isnan(numbers)]
    if min(missing := len(numbers) - len(known), len(known)) < K:
        return False
    return bool(abs(column.low + column.span / 2 - known.mean()) * missing / len(numbers) > known.std())


def _to_release_anyway() -> str:
    return "To let clear cells expose people, as Singh and Gupta's example does, put `k: 1` in the schema."


def anonymous_rows(rows: Rows, schema: Schema) -> Rows:
    """The rows without those that break k-anonymity, if few do."""
    kept, classes = rows.take(anonymous_places(rows, schema)), schema.outcome.classes
    before, after = (np.bincount(np.asarray(table.labels), minlength=len(classes)) for table in (rows, kept))
    sizeable = before >= 2 * schema.k  # a smaller class could not fill two groups, so its loss is no sign of distortion
    thinned = np.flatnonzero(sizeable & (after < (1 - MOST_OF_A_CLASS) * before))
    withheld = len(rows) - len(kept)
    exposed = f"{withheld:,} of {len(rows):,} rows share their clear cells and label with fewer than {schema.k} people"
    if withheld > MOST_WITHHELD * len(rows) or len(thinned):
        among = f", among them most of the class {listing(classes[n] for n in thinned)}" if len(thinned) else ""
        remedy = f"Make {listing(c.name for c in schema.clear)} sensitive" if schema.clear else "Merge rare classes"
        raise PpmlError(
            f"{exposed}{among}, which is too many to withhold. {remedy}, or release a summary. To publish rows that "
            f"single people out, as Singh and Gupta's example does, pass {argument('only_named', True)}."
        )
    if withheld:
        say(f"{exposed}, and are withheld.")
    return kept


def show_release(rows: Rows, leaving: Rows, mechanism: RowNoise) -> None:
    schema, counts = mechanism.schema, repairs(leaving, mechanism.schema)
    if schema.person:
        say(
            f"{len(rows):,} rows belong to {rows.person_numbers().max() + 1:,} people. {len(leaving):,} rows leave: at "
            f"most {mechanism.rows_per_person} of each person, drawn at random. {schema.person} does not leave."
        )
    share = f"{mechanism.column_epsilon:.3g}"
    lines = [
        (c.name, share, mechanism.describe(c), counts[c.name].filled, counts[c.name].clamped) for c in schema.sensitive
    ]
    if lines:
        show_table(["sensitive", "ε", "noise (share of the range)", "missing or unknown", "clamped"], lines)
    if mechanism.spend == "one" and len(lines) > 1:
        say(f"Each row shows one of these {len(lines)} columns, drawn at random, and the others are null.")
    say(f"In the clear, with no noise: {listing([*(c.name for c in schema.clear), f'the label {schema.label}'], 40)}.")
    if OTHER_VALUE in (classes := schema.outcome.classes):
        merged = np.sum(leaving.labels == classes.index(OTHER_VALUE))
        say(f"{merged:,} rows have a label that the schema does not list, and get the class {OTHER_VALUE}.")
