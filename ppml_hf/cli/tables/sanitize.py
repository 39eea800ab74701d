"""The command that releases noised rows."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

from ppml_hf.cli import options
from ppml_hf.public import protection
from ppml_hf.public.reporting import say

app = Typer()


@app.command(epilog=protection.TABLES)
def sanitize(
    table: options.Table,
    out: options.Out,
    schema: Annotated[Path, Option("--schema", metavar="SCHEMA", help="The schema file.")],
    epsilon: Annotated[
        float | None,
        Option(metavar="E", help="The privacy loss ε, such as 1 or 4. Needed unless no column is sensitive."),
    ] = None,
    person: options.Person = None,
    rows_per_person: options.RowsPerPerson = 1,
    skip_unlabelled: Annotated[
        bool, Option("--skip-unlabelled", help="Leave out rows with no label or no person, instead of stopping.")
    ] = False,
    spend: options.Spend = "split",
    budget: options.Budget = None,
    account: options.AccountName = "default",
    dry_run: options.DryRun = False,
    map_file: options.MapFile = None,
    encoding: options.TextEncoding = None,
    header: options.Header = None,
    decimal: options.DecimalMark = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write one owner's release of rows: add noise to the sensitive columns, shuffle, and charge ε."""
    from ppml_hf.owner.ledger import Spending
    from ppml_hf.owner.noised_rows.releasing import mechanism_for, sanitize_file
    from ppml_hf.public.tables.schema import Schema

    reading: dict[str, Any] = {"encoding": encoding, "header": header, "decimal": decimal, "renaming": map_file}
    spending = Spending(account, budget, dry_run)
    mechanism = mechanism_for(Schema.load(schema).with_person(person), epsilon, spend, rows_per_person)
    charge = sanitize_file(table, out, schema, mechanism, spending, overwrite, skip_unlabelled, **reading)
    if dry_run:
        from ppml_hf.workflows.forecast import forecast_table

        reading |= {"rows_per_person": rows_per_person, "skip_unlabelled": skip_unlabelled}
        forecast_table(table, mechanism.schema, epsilon or 1, **reading).show()
        say(spending.preview(charge), headline=True)
