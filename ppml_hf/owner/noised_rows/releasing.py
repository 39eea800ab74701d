"""From a table to a release: checked, charged, noised once and shuffled."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppml_hf.owner.accounts import Charge
from ppml_hf.owner.ledger import SHARED_ACCOUNT, Spending
from ppml_hf.owner.noised_rows.review import review
from ppml_hf.owner.noised_rows.sanitize import capped_order, sanitize_rows
from ppml_hf.owner.saving import hand_out
from ppml_hf.public import protection
from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.noised_rows.anonymity import Exposure, exposure
from ppml_hf.public.noised_rows.mechanism import RowNoise
from ppml_hf.public.noised_rows.release import KIND, to_release
from ppml_hf.public.releases.release import Release
from ppml_hf.public.reporting import warn
from ppml_hf.public.storage import layouts
from ppml_hf.public.storage.outputs import check_free
from ppml_hf.public.tables.rows import Rows, require_whole, typed_rows
from ppml_hf.public.tables.schema import Schema
from ppml_hf.public.tables.source import Cells, Renaming, open_table

if TYPE_CHECKING:
    from datasets import Dataset


def releasable_rows(cells: Cells, schema: Schema, labelled: bool = True, skip_unlabelled: bool = False) -> Rows:
    """Everything that can be wrong with the table is found here, before any ε is spent."""
    rows = typed_rows(cells, schema, labelled, skip_unlabelled=skip_unlabelled)
    if not len(rows):
        raise PpmlError(f"No row of {cells.name} has a label{' and a person' if schema.person else ''}.")
    require_whole(rows, schema, cells.name)
    return rows


def mechanism_for(schema: Schema, epsilon: float | None, spend: str, rows_per_person: int) -> RowNoise:
    """Where nothing is noised, no ε is asked for, charged or claimed."""
    if schema.sensitive and epsilon is None:
        names = listing(column.name for column in schema.sensitive)
        raise PpmlError(f"Pass {argument('epsilon')}, such as 1 or 4, for the noise on {names}.")
    return RowNoise(schema, epsilon if schema.sensitive and epsilon is not None else 0, spend, rows_per_person)


def charge_for(rows: Rows, mechanism: RowNoise, what: str) -> Charge:
    """`rows` are those that leave."""
    schema = mechanism.schema
    clear = (*(column.name for column in schema.clear), *(() if rows.labels is None else (schema.label,)))
    covered = tuple(column.name for column in schema.sensitive)
    return Charge(mechanism.epsilon, f"{what} of {len(rows):,} rows", unit=mechanism.unit, clear=clear, covered=covered)


def release_rows(rows: Rows, mechanism: RowNoise) -> Release:
    noised, order = sanitize_rows(rows, mechanism)
    people = None if rows.people is None else rows.people.take(order)
    exposed = _warn_of_exposure(Rows(noised.features, noised.labels, people), mechanism.schema)
    return to_release(noised, mechanism, exposed)


def sanitize_dataset(
    dataset: Any,
    schema: Schema | Mapping[str, Any] | str | Path,
    epsilon: float | None = None,
    *,
    person: str | None = None,
    rows_per_person: int = 1,
    skip_unlabelled: bool = False,
    spend: str = "split",
    account: str = SHARED_ACCOUNT,
    budget: float | None = None,
    renaming: Renaming = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
) -> "Dataset":
    """Charge the ledger, and return noised, shuffled rows with the schema's columns alone.

    Each person's sensitive cells are ε-locally differentially private, or each row's where there is no person column.
    Clear columns and the label are not protected. A stream is read once, so its noise is drawn once.

    Args:
        dataset: A `Dataset` (streaming too), a DataFrame, or the path of a CSV, xlsx or Parquet file.
        schema: A `Schema`, its dictionary, or its YAML file.
        epsilon: The privacy loss, such as 1 or 4. It is needed unless no column is sensitive.
        person: The column that says whose row it is, in place of the schema's. It never leaves.
        rows_per_person: Keep at most this many rows of each person, drawn at random, and divide ε among them.
        skip_unlabelled: Leave out rows with no label or no person, instead of refusing them.
        spend: "split" divides ε among the sensitive columns, and "one" gives it to one of them in each row.
        account: The ledger account that is charged.
        budget: Refuse to take the account past this total ε. It is remembered.
        renaming: A map of your columns and values to the schema's, or its YAML file.
        decimal: The decimal mark, "." or ",", where there is a doubt.
        encoding: A CSV file's encoding, if it is not UTF-8.
        header: Whether a file's first row holds the names of its columns.

    Returns:
        A new `Dataset`, which `save_release`, `push` and `pool` take.

    Example:
        >>> release = ppml_hf.sanitize_dataset(frame, schema, epsilon=4, person="patient_id")
        >>> release.column_names
        ['age', 'sex', 'marker', 'ward', 'ill']
    """
    spending = Spending(account, budget)
    mechanism = mechanism_for(Schema.of(schema).with_person(person), epsilon, spend, rows_per_person)
    cells = open_table(dataset, encoding, header, decimal, renaming, mechanism.schema)
    rows, charge = _reviewed(cells, mechanism, spending, skip_unlabelled)
    return hand_out(charge, lambda: release_rows(rows, mechanism), spending).to_dataset()


def sanitize_file(
    table: Path,
    out: Path,
    schema: Path,
    mechanism: RowNoise,
    spending: Spending,
    overwrite: bool = False,
    skip_unlabelled: bool = False,
    **reading: Any,
) -> Charge:
    """Return what was charged, or would be in a dry run.

    `schema` is the file that the mechanism's came from, and `reading` holds the options of `open_table`.
    """
    inputs = [table, schema, spending.ledger.path, reading.get("renaming")]
    check_free(out, layouts.release_of(KIND.name), overwrite, inputs)
    rows, charge = _reviewed(open_table(table, **reading), mechanism, spending, skip_unlabelled)
    if not spending.dry_run:
        hand_out(charge, lambda: release_rows(rows, mechanism), spending, out, overwrite, inputs, rows.features.nbytes)
        if mechanism.schema.sensitive:
            warn(protection.TABLES)
    return charge


def _reviewed(cells: Cells, mechanism: RowNoise, spending: Spending, skip_unlabelled: bool) -> tuple[Rows, Charge]:
    """All rows, and what a trial draw of those that would leave costs."""
    rows = releasable_rows(cells, mechanism.schema, skip_unlabelled=skip_unlabelled)
    drawn = rows.take(capped_order(rows, mechanism.rows_per_person))
    spending.check(charge := charge_for(drawn, mechanism, "a table release"))
    review(cells, rows, mechanism)
    if spending.dry_run:
        _warn_of_exposure(drawn, mechanism.schema)
    return rows, replace(charge, kind=KIND.name)


def _warn_of_exposure(leaving: Rows, schema: Schema) -> Exposure:
    exposed = exposure(leaving, schema)
    for caveat in exposed.caveats(len(leaving)):
        warn(caveat)
    return exposed
