"""From a table to a release: checked, charged, noised once and shuffled."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from ppml_hf.data.tables.owner.batches import checked_rows
from ppml_hf.data.tables.rows import Rows, require_whole
from ppml_hf.data.tables.schema import Schema
from ppml_hf.data.tables.source import Reading, ReleaseReading
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.noised_rows.anonymity import exposure
from ppml_hf.noised_rows.mechanism import RowNoise
from ppml_hf.noised_rows.owner.review import anonymous_rows, review_columns, show_release
from ppml_hf.noised_rows.owner.sanitize import capped_order, sanitize_rows, with_listed_cells
from ppml_hf.noised_rows.release import INSTEAD_OF_PLAIN, KIND, to_release
from ppml_hf.privacy.owner.accounts import Charge
from ppml_hf.privacy.owner.ledger import SHARED_ACCOUNT, Spending
from ppml_hf.reporting import warn
from ppml_hf.summaries.owner.saving import hand_out
from ppml_hf.summaries.release import Release

if TYPE_CHECKING:
    from datasets import Dataset


def noise_for(
    schema: Schema, epsilon: float | None, spend: str | None, rows_per_person: int, only_named: bool = False
) -> RowNoise:
    """Where nothing is noised, no ε is taken, charged or claimed."""
    schema.require_classes("A release of rows")
    if schema.sensitive and epsilon is None:
        names = listing(column.name for column in schema.sensitive)
        raise PpmlError(f"Pass {argument('epsilon')}, such as 1 or 4, for the noise on {names}.")
    if not schema.sensitive and epsilon is not None:
        raise PpmlError(
            f"No column is sensitive, so ε would protect nothing. {INSTEAD_OF_PLAIN} For plain rows, leave out "
            f"{argument('epsilon')}."
        )
    return RowNoise(replace(schema, k=1) if only_named else schema, epsilon or 0, spend, rows_per_person)


def charge_for(rows: Rows, noise: RowNoise, what: str, kind: str) -> Charge:
    """`rows` are those that leave."""
    schema = noise.schema
    clear = tuple(column.name for column in schema.clear)
    if rows.labels is not None:
        clear += (schema.label,)
    covered = tuple(column.name for column in schema.sensitive)
    what = f"{what} of {len(rows):,} rows"
    return Charge(noise.epsilon, what, unit=noise.unit, kind=kind, clear=clear, covered=covered)


def prepare(table: Any, noise: RowNoise, spending: Spending, **reading: Unpack[ReleaseReading]) -> tuple[Rows, Charge]:
    """The plain rows that are to leave, and their cost. Everything that can be wrong is found here, before a charge."""
    schema = noise.schema
    rows = checked_rows(table, schema, dry_run=spending.dry_run, **reading)
    require_whole(rows, schema, str(table) if isinstance(table, str | Path) else "the table")
    review_columns(rows, schema, reading.get("as_is"))
    leaving = anonymous_rows(rows.take(capped_order(rows, noise.rows_per_person)), schema)
    spending.check(charge := charge_for(leaving, noise, "a table release", KIND.name))
    show_release(rows, leaving, noise)
    leaving = with_listed_cells(leaving, schema)
    if not schema.sensitive:
        warn(f"{noise.caveats()[0]} `push` does not upload them.")
    if schema.k == 1:
        for caveat in exposure(leaving, schema).caveats(len(leaving)):
            warn(caveat)
    return leaving, charge


def release(
    leaving: Rows,
    charge: Charge,
    noise: RowNoise,
    spending: Spending,
    out: Path | None = None,
    overwrite: bool = False,
    inputs: Sequence[object] = (),
) -> Release:
    """Charge and noise what `prepare` gave."""

    def draw() -> Release:
        return to_release(sanitize_rows(leaving, noise)[0], noise, exposure(leaving, noise.schema))

    return hand_out(charge, draw, spending, out, overwrite, inputs, leaving.features.nbytes)


def sanitize_dataset(
    dataset: Any,
    schema: Schema | Mapping[str, Any] | str | Path,
    epsilon: float | None = None,
    *,
    person: str | None = None,
    per_row: bool = False,
    rows_per_person: int = 1,
    skip_unlabelled: bool = False,
    spend: str | None = None,
    only_named: bool = False,
    account: str = SHARED_ACCOUNT,
    budget: float | None = None,
    site: str | None = None,
    period: str | None = None,
    **reading: Unpack[Reading],
) -> "Dataset":
    """Charge the ledger, and return noised, shuffled rows with the schema's columns alone.

    Each person's sensitive cells are ε-locally differentially private. Clear columns and the label get no noise, so
    rows that share them with fewer than the schema's k people are withheld. A stream is read once.

    Args:
        dataset: A `Dataset` (streaming too), a DataFrame, or the path of a table's file.
        schema: A `Schema`, its dictionary, or its YAML file.
        epsilon: The privacy loss, such as 1 or 4. Leave it out only if no column is sensitive.
        person: The column that says whose row it is, in place of the schema's. It never leaves.
        per_row: Protect each row alone, although people seem to have several.
        rows_per_person: Keep at most this many rows of each person, drawn at random, and divide ε among them.
        skip_unlabelled: Leave out rows with no label or no person, instead of refusing them.
        spend: "split" divides ε among the sensitive columns, and "one" gives it to one of them in each row. By
            default, whichever keeps more signal.
        only_named: Give up k-anonymity, and release rows whose clear cells single people out.
        account: The ledger account that is charged.
        budget: Refuse to take the account past this total ε. It is remembered.
        site: Your hospital's name in the release.
        period: When the records are from, such as "2026".
        **reading: How to read the table, as for `plan_table`.

    Returns:
        A new `Dataset`, which `save_release`, `push` and `pool` take.

    Example:
        >>> release = ppml_hf.sanitize_dataset(frame, schema, epsilon=4, person="patient_id")
        >>> release.column_names
        ['age', 'sex', 'marker', 'ward', 'ill']
    """
    spending = Spending(account, budget, site=site, period=period)
    noise = noise_for(Schema.of(schema).with_person(person), epsilon, spend, rows_per_person, only_named)
    leaving, charge = prepare(dataset, noise, spending, per_row=per_row, skip_unlabelled=skip_unlabelled, **reading)
    return release(leaving, charge, noise, spending).to_dataset()
