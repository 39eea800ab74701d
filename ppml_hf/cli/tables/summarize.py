"""The command that releases noisy totals."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

from ppml_hf.cli import options
from ppml_hf.public import protection

app = Typer()


@app.command(epilog=protection.SUMMARY)
def summarize(
    table: options.Table,
    out: options.Out,
    schema: Annotated[Path, Option("--schema", metavar="SCHEMA", help="The schema file.")],
    epsilon: options.Epsilon,
    delta: options.Delta = 1e-6,
    person: options.Person = None,
    skip_unlabelled: Annotated[
        bool, Option("--skip-unlabelled", help="Leave out rows with no label or no person, instead of stopping.")
    ] = False,
    budget: options.Budget = None,
    account: options.AccountName = "default",
    dry_run: Annotated[
        bool, Option("--dry-run", help="Simulate on your own rows, and show the scores to expect. Spend nothing.")
    ] = False,
    map_file: options.MapFile = None,
    encoding: options.TextEncoding = None,
    header: options.Header = None,
    decimal: options.DecimalMark = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write noisy totals of a table, and no row. The first choice for an owner of many people's rows."""
    from ppml_hf.owner.ledger import Spending
    from ppml_hf.owner.table_summaries import summarizing
    from ppml_hf.public.reporting import say
    from ppml_hf.public.tables.schema import Schema

    spending = Spending(account, budget, dry_run)
    reading: dict[str, Any] = {"encoding": encoding, "header": header, "decimal": decimal, "renaming": map_file}
    own = Schema.load(schema).with_person(person)
    if dry_run:
        from ppml_hf.workflows.forecast import forecast_table

        charge = summarizing.prepare(table, own, epsilon, delta, spending, reading, out, overwrite, [schema])
        forecast_table(table, own, epsilon, delta=delta, skip_unlabelled=skip_unlabelled, **reading).show()
        say(spending.preview(charge), headline=True)
    else:
        summarizing.summarize(table, own, epsilon, delta, spending, skip_unlabelled, reading, out, overwrite, [schema])
