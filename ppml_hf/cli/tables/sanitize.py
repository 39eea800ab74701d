"""The command that releases noised rows."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option, Typer

from ppml_hf.cli import options
from ppml_hf.cli.options import with_flags
from ppml_hf.cli.table_options import PerRow, SkipUnlabelled, table_reading
from ppml_hf.privacy import protection
from ppml_hf.reporting import say

if TYPE_CHECKING:
    from ppml_hf.privacy.owner.ledger import Spending

app = Typer()
RowsPerPerson = Annotated[
    int, Option(min=1, metavar="N", help="With a person column: send at most N rows of each, at ε/N apiece.")
]
Spend = Annotated[
    Literal["split", "one"] | None,
    Option(
        help="split divides ε among the sensitive columns; one gives all of it to one random column of each row.",
        show_default="whichever keeps more signal",
    ),
]


@app.command(epilog=protection.TABLES)
@with_flags(spending=options.spending, reading=table_reading)
def sanitize(
    table: options.Table,
    out: options.Out,
    schema: Annotated[Path, Option("--schema", metavar="SCHEMA", help="The schema file.")],
    spending: "Spending",
    reading: dict[str, Any],
    epsilon: Annotated[
        float | None,
        Option(metavar="E", help="The privacy loss ε, such as 1 or 4. Needed unless no column is sensitive."),
    ] = None,
    person: options.Person = None,
    per_row: PerRow = False,
    rows_per_person: RowsPerPerson = 1,
    skip_unlabelled: SkipUnlabelled = False,
    spend: Spend = None,
    only_named: Annotated[
        bool, Option("--only-named", help="Give up k-anonymity: release rows whose clear cells single people out.")
    ] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Write one owner's release of rows: add noise to the sensitive columns, shuffle, and charge ε."""
    from ppml_hf.data.tables.schema import Schema
    from ppml_hf.noised_rows.owner.releasing import noise_for, prepare, release
    from ppml_hf.noised_rows.release import KIND
    from ppml_hf.storage import layouts
    from ppml_hf.storage.outputs import check_free

    noise = noise_for(Schema.load(schema).with_person(person), epsilon, spend, rows_per_person, only_named)
    inputs = [table, schema, spending.ledger.path, reading.get("renaming")]
    check_free(out, layouts.release_of(KIND.name), overwrite, inputs)
    reading |= {"skip_unlabelled": skip_unlabelled, "per_row": per_row}
    leaving, charge = prepare(table, noise, spending, **reading)
    if spending.dry_run:
        from ppml_hf.workflows.forecast.tables import forecast_table

        forecast_table(table, noise.schema, epsilon or 1, rows_per_person=rows_per_person, **reading).show()
        say(spending.preview(charge), headline=True)
    else:
        release(leaving, charge, noise, spending, out, overwrite, inputs)
        say(f"Next, see what it gives away: ppml-hf audit {out} --plain {table} --out report")
