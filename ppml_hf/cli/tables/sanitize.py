"""The command that releases noised rows."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

from ppml_hf.cli import options
from ppml_hf.public import protection

app = Typer()


@app.command(epilog=protection.TABLES)
def sanitize(
    table: options.Table,
    out: options.Out,
    schema: Annotated[Path, Option("--schema", metavar="SCHEMA", help="The schema file.")],
    epsilon: options.Epsilon,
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
    """Write one owner's release: noise on the sensitive columns, rows shuffled, ε charged."""
    from ppml_hf.owner.ledger import Spending
    from ppml_hf.owner.tables.releasing import sanitize_file

    reading: dict[str, Any] = {"encoding": encoding, "header": header, "decimal": decimal, "renaming": map_file}
    sanitize_file(table, out, schema, epsilon, spend, Spending(account, budget, dry_run), overwrite, **reading)
