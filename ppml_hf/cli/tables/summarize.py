"""The command that releases noisy totals."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, Typer

from ppml_hf.cli import options
from ppml_hf.cli.groups import with_flags
from ppml_hf.cli.table_options import table_reading
from ppml_hf.public import protection

if TYPE_CHECKING:
    from ppml_hf.owner.ledger import Spending

app = Typer()


@app.command(epilog=protection.SUMMARY)
@with_flags(spending=options.spending, reading=table_reading)
def summarize(
    table: options.Table,
    out: options.Out,
    schema: Annotated[Path, Option("--schema", metavar="SCHEMA", help="The schema file.")],
    epsilon: options.Epsilon,
    spending: "Spending",
    reading: dict[str, Any],
    delta: options.Delta = 1e-6,
    person: options.Person = None,
    skip_unlabelled: Annotated[
        bool, Option("--skip-unlabelled", help="Leave out rows with no label or no person, instead of stopping.")
    ] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Write noisy totals of a table, and no row. The first choice for an owner of many people's rows."""
    from ppml_hf.owner.table_summaries import summarizing
    from ppml_hf.public.reporting import say
    from ppml_hf.public.tables.schema import Schema

    own = Schema.load(schema).with_person(person)
    if spending.dry_run:
        from ppml_hf.workflows.forecast import forecast_table

        charge = summarizing.prepare(table, own, epsilon, delta, spending, reading, out, overwrite, [schema])
        forecast_table(table, own, epsilon, delta=delta, skip_unlabelled=skip_unlabelled, **reading).show()
        say(spending.preview(charge), headline=True)
    else:
        summarizing.summarize(table, own, epsilon, delta, spending, skip_unlabelled, reading, out, overwrite, [schema])
