"""The command that releases noisy totals."""

from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, Typer

from ppml_hf.cli import options
from ppml_hf.cli.options import with_flags
from ppml_hf.cli.table_options import PerRow, SkipUnlabelled, table_reading
from ppml_hf.privacy import protection

if TYPE_CHECKING:
    from ppml_hf.privacy.owner.ledger import Spending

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
    per_row: PerRow = False,
    skip_unlabelled: SkipUnlabelled = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Write noisy totals of a table, and no row. Owners who can agree on a study get more from one."""
    from ppml_hf.data.tables.schema import Schema
    from ppml_hf.reporting import say
    from ppml_hf.summaries.owner import tables as summarizing

    loaded, reading = Schema.load(schema).with_person(person), reading | {"per_row": per_row}
    reading["skip_unlabelled"] = skip_unlabelled
    if spending.dry_run:
        from ppml_hf.workflows.forecast.tables import forecast_table

        charge = summarizing.prepare(loaded, epsilon, delta, spending, out, overwrite, [table, schema])
        forecast_table(table, loaded, epsilon, delta=delta, **reading).show()
        say(spending.preview(charge), headline=True)
    else:
        summarizing.summarize(table, loaded, epsilon, delta, spending, reading, out, overwrite, [schema])
        say(f"Next: see what leaves with `ppml-hf audit {quote(str(out))}`, and send it to the provider to `pool`.")
