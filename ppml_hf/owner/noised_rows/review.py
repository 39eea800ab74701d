"""What the owner is told about the rows in hand, before they leave. None of it goes into a release."""

import numpy as np

from ppml_hf.owner.noised_rows.exposure import giveaway_warnings, giveaways
from ppml_hf.owner.noised_rows.sanitize import repairs
from ppml_hf.owner.tables.judging.second_look import clear_identifiers, listed_identifiers, unmarked_person
from ppml_hf.public.errors import argument, listing
from ppml_hf.public.noised_rows.mechanism import RowNoise
from ppml_hf.public.noised_rows.release import INSTEAD_OF_PLAIN
from ppml_hf.public.reporting import say, show_table, warn
from ppml_hf.public.tables import values
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.source import Cells
from ppml_hf.public.tables.values import MISSING_VALUE, OTHER_VALUE


def review(cells: Cells, rows: Rows, mechanism: RowNoise) -> None:
    schema = mechanism.schema
    if skipped := cells.table.num_rows - len(rows):
        say(f"Left out {skipped:,} rows with no label{' or no person' if schema.person else ''}.")
    if schema.person:
        visits, most = np.bincount(rows.person_numbers()), mechanism.rows_per_person
        say(
            f"{len(rows):,} rows belong to {len(visits):,} people. {visits.clip(0, most).sum():,} rows leave: at most "
            f"{most} of each person, drawn at random. {schema.person} does not leave."
        )
    _show_noise(rows, mechanism)
    say(f"In the clear: {listing([*(c.name for c in schema.clear), f'the label {schema.label}'], 40)}.")
    if OTHER_VALUE in schema.classes and rows.labels is not None:
        merged = np.sum(rows.labels == schema.classes.index(OTHER_VALUE))
        say(f"{merged:,} rows have a label that the schema does not list, and get the class {OTHER_VALUE}.")
    warn_of_columns(cells, rows, mechanism)
    for warning in schema.published().caveats() if schema.sensitive else mechanism.caveats():
        warn(warning)
    if not schema.sensitive:
        warn(f"`push` does not upload plain rows. {INSTEAD_OF_PLAIN}")


def warn_of_columns(cells: Cells, rows: Rows, mechanism: RowNoise) -> None:
    """A schema may come from another owner, or from other rows than these."""
    schema = mechanism.schema
    if found := unmarked_person(cells, schema):
        warn(found.caveat(mechanism.epsilon))
    told = giveaway_warnings(giveaways(rows, schema), schema)
    for warning in (*clear_identifiers(rows, schema), *listed_identifiers(schema), *told):
        warn(warning)
    listed = [column for column in schema.clear if column.values]
    unlisted = {c.name: np.sum(values.codes(rows.features[c.name].drop_null(), c.values) < 0) for c in listed}
    if strays := [f"{name} ({count:,})" for name, count in unlisted.items() if count]:
        warn(f"Clear cells of {listing(strays)} hold values that the schema does not list. They leave as written.")


def _show_noise(rows: Rows, mechanism: RowNoise) -> None:
    schema, counts = mechanism.schema, repairs(rows, mechanism.schema)
    lines = [
        (
            c.name,
            f"{mechanism.column_epsilon:.3g}",
            mechanism.describe(c),
            counts[c.name].filled,
            counts[c.name].clamped,
        )
        for c in schema.sensitive
    ]
    if lines:
        show_table(["sensitive", "ε", "noise (share of the range)", "missing or unknown", "clamped"], lines)
    if mechanism.spend == "one" and len(lines) > 1:
        say(f"Each row shows one of these {len(lines)} columns, and the others are null.")
    if lost := [name for name, count in counts.items() if count.filled + count.clamped > len(rows) / 2]:
        warn(
            f"Most cells of {listing(lost)} had to be repaired. "
            f"Check the schema, or translate values with {argument('renaming')}."
        )
    if drawn := [f"{name} ({count.drawn:,})" for name, count in counts.items() if count.drawn > len(rows) / 50]:
        warn(
            f"Missing or unlisted cells of {listing(drawn)} become a random value, which distorts the counts. "
            f"Add {MISSING_VALUE} to the column's `values` in the schema to keep them apart."
        )
