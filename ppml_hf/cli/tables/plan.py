"""The command that suggests a schema."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from ppml_hf.cli import options
from ppml_hf.public import protection
from ppml_hf.public.reporting import say, show_table, warn
from ppml_hf.public.storage import layouts
from ppml_hf.public.storage.outputs import check_free, staged

app = Typer()


@app.command(epilog=protection.TABLES)
def plan(
    table: options.Table,
    out: Annotated[Path, Argument(metavar="SCHEMA", help="The YAML file to write.")],
    label: Annotated[str, Option(metavar="COL", help="The column to predict.")],
    k: Annotated[int, Option("--k", min=1, help="Rows that must share their clear values.")] = 5,
    sensitive: Annotated[list[str] | None, Option(metavar="COL", help="Noise this column. Repeatable.")] = None,
    clear: Annotated[list[str] | None, Option(metavar="COL", help="Leave this column clear. Repeatable.")] = None,
    only_named: Annotated[bool, Option("--only-named", help="Noise only age, sex and --sensitive.")] = False,
    all_sensitive: Annotated[bool, Option("--all-sensitive", help="Noise every column but --clear.")] = False,
    map_file: options.MapFile = None,
    encoding: options.TextEncoding = None,
    header: options.Header = None,
    decimal: options.DecimalMark = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Suggest which columns are sensitive, and write the schema."""
    check_free(out, layouts.SCHEMA, overwrite, [path for path in (table, map_file) if path])
    from ppml_hf.owner.tables.plan import plan_table
    from ppml_hf.public.tables.source import open_table

    cells = open_table(table, encoding, header, decimal, map_file)
    found = plan_table(cells, label, k, sensitive or (), clear or (), only_named, all_sensitive)
    with staged(out, layouts.SCHEMA, overwrite, [path for path in (table, map_file) if path]) as file:
        file.write_text(found.to_yaml(), encoding="utf-8")
    rows = [(c.name, c.role, c.type or "", found.reasons[c.name]) for c in found.schema.columns]
    show_table(["column", "role", "type", "reason"], rows)
    say(
        f"The clear columns and the label still single out {found.exposed:,} of {cells.table.num_rows:,} rows, "
        f"which are in groups of fewer than {k}."
    )
    if found.unlabelled:
        warn(f"{found.unlabelled:,} rows have no label. `sanitize` will refuse them.")
    say(
        f"Wrote {out}. Its bounds and values come from your rows: replace them with public ones if you can.",
        headline=True,
    )
