"""The command that suggests a schema."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from ppml_hf.cli import options
from ppml_hf.public import protection
from ppml_hf.public.reporting import say
from ppml_hf.public.storage import layouts
from ppml_hf.public.storage.outputs import check_free, staged

app = Typer()


@app.command(epilog=protection.TABLES)
def plan(
    table: options.Table,
    out: Annotated[Path, Argument(metavar="SCHEMA", help="The YAML file to write.")],
    label: Annotated[str, Option(metavar="COL", help="The column to predict.")],
    person: options.Person = None,
    per_row: Annotated[bool, Option("--per-row", help="Look for no person column: no one has two rows.")] = False,
    k: Annotated[int, Option("--k", min=1, help="How many people must share a clear or listed value.")] = 5,
    sensitive: Annotated[list[str] | None, Option(metavar="COL", help="Noise this column. Repeatable.")] = None,
    clear: Annotated[list[str] | None, Option(metavar="COL", help="Publish this column as is. Repeatable.")] = None,
    drop: Annotated[list[str] | None, Option(metavar="COL", help="Never release this column. Repeatable.")] = None,
    only_named: Annotated[
        bool, Option("--only-named", help="Noise only age, sex, dates and --sensitive. Identifiers are still dropped.")
    ] = False,
    all_sensitive: Annotated[bool, Option("--all-sensitive", help="Noise every column but --clear.")] = False,
    positive: Annotated[str | None, Option(metavar="CLASS", help="The class that counts as a finding.")] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, Option(help="The order of day, month and year, where there is a doubt.")
    ] = None,
    map_file: options.MapFile = None,
    encoding: options.TextEncoding = None,
    header: options.Header = None,
    decimal: options.DecimalMark = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Suggest a schema: which column is the person, which are dropped, and which get noise."""
    inputs = [path for path in (table, map_file) if path]
    check_free(out, layouts.SCHEMA, overwrite, inputs)
    from ppml_hf.owner.tables.plan import Wishes, suggest
    from ppml_hf.public.tables.source import open_table

    named = sensitive or (), clear or (), drop or ()
    wishes = Wishes(label, k, person, per_row, *named, only_named, all_sensitive, positive, date_order)
    found = suggest(open_table(table, encoding, header, decimal, map_file), wishes)
    with staged(out, layouts.SCHEMA, overwrite, inputs) as file:
        file.write_text(found.schema.to_yaml(), encoding="utf-8")
    found.show()
    say(
        f"Wrote {out}. Read it before you use it: `plan` can miss an identifier. Its bounds and values come from your "
        "rows, so replace them with public ones if you can.",
        headline=True,
    )
