"""From a table to a release: checked, charged, noised once and shuffled."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ppml_hf.owner.accounts import Charge
from ppml_hf.owner.ledger import SHARED_ACCOUNT, Spending
from ppml_hf.owner.saving import hand_out
from ppml_hf.owner.tables.sanitize import repairs, sanitize_rows
from ppml_hf.public import protection
from ppml_hf.public.errors import argument, listing
from ppml_hf.public.releases.release import Release
from ppml_hf.public.reporting import say, show_table, warn
from ppml_hf.public.storage import layouts
from ppml_hf.public.storage.outputs import check_free
from ppml_hf.public.tables.mechanism import Mechanism
from ppml_hf.public.tables.release import to_release
from ppml_hf.public.tables.rows import Rows, require_whole, typed_rows
from ppml_hf.public.tables.schema import Schema
from ppml_hf.public.tables.source import Cells, Renaming, open_table


def releasable_rows(cells: Cells, schema: Schema, labelled: bool = True) -> Rows:
    """Everything that can be wrong with the table is found here, before any ε is spent."""
    rows = typed_rows(cells, schema, labelled)
    require_whole(rows, schema, cells.name)
    return rows


def charge_for(rows: Rows, mechanism: Mechanism, what: str) -> Charge:
    schema = mechanism.schema
    clear = (*(column.name for column in schema.clear), *(() if rows.labels is None else (schema.label,)))
    covered = tuple(column.name for column in schema.sensitive)
    return Charge(mechanism.epsilon, f"{what} of {len(rows):,} rows", clear=clear, covered=covered)


def release_rows(rows: Rows, mechanism: Mechanism) -> tuple[Release, Charge]:
    return to_release(sanitize_rows(rows, mechanism)[0], mechanism), charge_for(rows, mechanism, "a table release")


def sanitize_dataset(
    dataset: Any,
    schema: Schema | Mapping[str, Any] | str | Path,
    epsilon: float,
    *,
    spend: str = "split",
    account: str = SHARED_ACCOUNT,
    budget: float | None = None,
    renaming: Renaming = None,
    decimal: str | None = None,
) -> Any:
    """Charge the ledger, and return a new `Dataset` of noised, shuffled rows with the schema's columns alone.

    Each row's sensitive cells are ε-locally differentially private; clear columns and the label are not protected.
    A stream is read once, so its noise is drawn once. `save_release` writes the result for a provider.
    """
    spending = Spending(account, budget)
    mechanism = Mechanism(Schema.of(schema), epsilon, spend)
    cells = open_table(dataset, decimal=decimal, renaming=renaming, schema=mechanism.schema)
    rows = releasable_rows(cells, mechanism.schema)
    _show_noise(rows, mechanism)
    return hand_out(lambda: release_rows(rows, mechanism), spending).to_dataset()


def sanitize_file(
    table: Path,
    out: Path,
    schema: Path,
    epsilon: float,
    spend: str,
    spending: Spending,
    overwrite: bool = False,
    **reading: Any,
) -> None:
    """`reading` holds the options of `open_table`."""
    mechanism = Mechanism(Schema.load(schema), epsilon, spend)
    inputs = [path for path in (table, schema, spending.ledger.path, reading.get("renaming")) if path]
    check_free(out, layouts.RELEASE, overwrite, inputs)
    rows = releasable_rows(open_table(table, **reading), mechanism.schema)
    _show_noise(rows, mechanism)
    if spending.dry_run:
        say(spending.preview(charge_for(rows, mechanism, "a table release")), headline=True)
        return
    hand_out(lambda: release_rows(rows, mechanism), spending, out, overwrite, inputs)
    if mechanism.schema.sensitive:
        warn(protection.TABLES)


def _show_noise(rows: Rows, mechanism: Mechanism) -> None:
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
    say(f"In the clear: {listing([*(c.name for c in schema.clear), f'the label {schema.label}'], 40)}.")
    if lost := [name for name, count in counts.items() if count.filled + count.clamped > len(rows) / 2]:
        warn(
            f"Most cells of {listing(lost)} had to be repaired. "
            f"Check the schema, or translate values with {argument('renaming')}."
        )
    for caveat in mechanism.caveats():
        warn(caveat)
