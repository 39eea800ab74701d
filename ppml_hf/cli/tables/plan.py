"""The command that drafts a schema."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from ppml_hf.cli import options
from ppml_hf.cli.options import with_flags
from ppml_hf.cli.table_options import table_reading
from ppml_hf.errors import PpmlError
from ppml_hf.reporting import say
from ppml_hf.storage import layouts
from ppml_hf.storage.outputs import check_free, staged

if TYPE_CHECKING:
    from ppml_hf.data.tables.source import Reading

app = Typer()


@app.command()
@with_flags(reading=table_reading, without=["as_is"])
def plan(
    table: Annotated[
        Path, Argument(metavar="TABLE", help="CSV, xlsx, Parquet, SPSS, Stata or SAS, or a REDCap data dictionary.")
    ],
    out: Annotated[Path, Argument(metavar="SCHEMA", help="The YAML file to write.")],
    *,
    label: Annotated[str, Option(metavar="COL", help="The column to predict.")],
    person: options.Person = None,
    per_row: Annotated[bool, Option("--per-row", help="Look for no person column: no one has two rows.")] = False,
    k: Annotated[int, Option("--k", min=1, help="How many people must share a clear or listed value.")] = 5,
    sensitive: Annotated[list[str] | None, Option(metavar="COL", help="Noise this column. Repeatable.")] = None,
    clear: Annotated[list[str] | None, Option(metavar="COL", help="Publish this column as is. Repeatable.")] = None,
    drop: Annotated[list[str] | None, Option(metavar="COL", help="Never release this column. Repeatable.")] = None,
    only_named: Annotated[
        bool, Option("--only-named", help="Noise only age, sex, dates and --sensitive. The rest may single people out.")
    ] = False,
    all_sensitive: Annotated[bool, Option("--all-sensitive", help="Noise every column but --clear.")] = False,
    positive: Annotated[str | None, Option(metavar="CLASS", help="The class that is a finding or the event.")] = None,
    outcome: Annotated[
        Literal["classes", "number", "survival"] | None, Option(help="What the label is.", show_default="proposed")
    ] = None,
    time: Annotated[str | None, Option(metavar="COL", help="For survival: the time of follow-up.")] = None,
    entry: Annotated[
        str | None, Option(metavar="COL", help="For survival: when each row's follow-up begins.", show_default="found")
    ] = None,
    horizon: Annotated[float | None, Option(metavar="T", help="For survival: when follow-up ends.")] = None,
    combine: Annotated[
        Literal["first", "last", "mean", "min", "max"] | None, Option(help="Make one row of each person's rows.")
    ] = None,
    bounds: Annotated[
        list[str] | None, Option(metavar="COL=LOW:HIGH", help="A public range, such as crp=0:500. Repeatable.")
    ] = None,
    metadata_only: Annotated[
        bool, Option("--metadata-only", help="Read no row of an SPSS, Stata or SAS file, so that the draft is public.")
    ] = False,
    reading: "Reading",
    overwrite: options.Overwrite = False,
) -> None:
    """Draft a schema: the outcome, the person, and each column's role and range."""
    inputs = [path for path in (table, reading["renaming"]) if isinstance(path, Path)]
    check_free(out, layouts.SCHEMA, overwrite, inputs)
    from ppml_hf.data.tables.owner.plan import Wishes, make_plan

    roles = person, per_row, sensitive or (), clear or (), drop or (), only_named, all_sensitive
    ranges = dict(map(_bounds, bounds or ()))
    wishes = Wishes(label, k, *roles, positive, outcome, time, horizon, combine, ranges, entry)
    found = make_plan(table, wishes, metadata_only, **reading)
    with staged(out, layouts.SCHEMA, overwrite, inputs) as file:
        file.write_text(found.schema.to_yaml(), encoding="utf-8")
    found.show()
    use = (
        "`ppml-hf table summarize --dry-run`" if found.schema.outcome.type == "classes" else "`ppml-hf study simulate`"
    )
    say(f"Wrote {out}. Check each line, as `plan` can miss an identifier. Next: try it with {use}.", headline=True)


def _bounds(given: str) -> tuple[str, tuple[float, float]]:
    name, _, ends = given.rpartition("=")
    try:
        low, high = map(float, ends.split(":"))
    except ValueError:
        raise PpmlError("--bounds takes a column and its range, such as crp=0:500.") from None
    return name, (low, high)
