"""Commands for tables."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option, Typer

from ppml_hf.cli import options
from ppml_hf.cli.startup import import_without_torch
from ppml_hf.public import protection
from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.reporting import printable, say, show_table, warn
from ppml_hf.public.storage.outputs import check_free, staged

if TYPE_CHECKING:
    from ppml_hf.public.tables.mechanism import Mechanism
    from ppml_hf.public.tables.rows import Rows

app = Typer(help="Pool tables under differential privacy (PPMD).", epilog=protection.TABLES, no_args_is_help=True)
Table = Annotated[Path, Argument(metavar="CSV", help="A CSV, xlsx or Parquet table.")]
Spend = Annotated[
    Literal["split", "one"], Option(help="Divide ε among the sensitive columns, or give it to one per row.")
]


@app.command(epilog=protection.TABLES)
def plan(
    table: Table,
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
    check_free(out, overwrite, [table])
    from ppml_hf.owner.tables.plan import plan_table
    from ppml_hf.public.tables.source import open_table

    cells = open_table(table, encoding, header, decimal, map_file)
    found = plan_table(cells, label, k, sensitive or (), clear or (), only_named, all_sensitive)
    with staged(out, overwrite, [table]) as file:
        file.write_text(found.to_yaml(), encoding="utf-8")
    rows = [(c.name, c.role, c.type or "", found.reasons[c.name]) for c in found.schema.columns]
    show_table(["column", "role", "type", "reason"], rows)
    say(
        f"The clear columns and the label still single out {found.exposed:,} of {cells.table.num_rows:,} rows, "
        f"which are in groups of fewer than {k}."
    )
    if found.unlabelled:
        warn(f"{found.unlabelled:,} rows have no label. `sanitize` will refuse them.")
    say(f"Wrote {out}. Its bounds and values come from your rows: replace them with public ones if you can.", "bold")


def _show_noise(rows: "Rows", mechanism: "Mechanism") -> None:
    from ppml_hf.owner.tables.sanitize import repairs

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
        warn(f"Most cells of {listing(lost)} had to be repaired. Check the schema, or translate values with --map.")
    for caveat in mechanism.caveats():
        warn(caveat)


@app.command(epilog=protection.TABLES)
def sanitize(
    table: Table,
    out: options.Out,
    schema: Annotated[Path, Option("--schema", metavar="SCHEMA", help="The schema file.")],
    epsilon: options.Epsilon,
    spend: Spend = "split",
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
    from ppml_hf.owner.tables.releasing import releasable_rows, release_rows
    from ppml_hf.public.tables.mechanism import Mechanism
    from ppml_hf.public.tables.release import write_release
    from ppml_hf.public.tables.schema import Schema
    from ppml_hf.public.tables.source import open_table

    mechanism, spending = Mechanism(Schema.load(schema), epsilon, spend), Spending(account, budget)
    inputs = [table, schema, spending.ledger.path]
    check_free(out, overwrite, inputs)
    rows = releasable_rows(open_table(table, encoding, header, decimal, map_file), mechanism.schema)
    _show_noise(rows, mechanism)
    if dry_run:
        say(f"Dry run: {len(rows):,} rows would cost ε = {epsilon:g}. {spending.check(epsilon)}", "bold")
        return
    with staged(out, overwrite, inputs) as folder:
        release, charged = release_rows(rows, mechanism, spending)
        write_release(release, folder)
    say(f"Wrote {out}: {len(rows):,} rows at ε = {epsilon:g}. {charged}", "bold")
    if mechanism.schema.sensitive:
        warn(protection.TABLES)


@app.command(epilog=protection.TABLES)
def predict(
    table: Table,
    model: Annotated[str | None, Option(metavar="DIR_OR_ID", help="Models to run on this machine.")] = None,
    score: Annotated[bool, Option("--score", help="With --model: score against the table's labels.")] = False,
    server: options.Server = None,
    schema: Annotated[Path | None, Option("--schema", metavar="SCHEMA", help="With --server: your schema.")] = None,
    epsilon: Annotated[float | None, Option(metavar="E", help="With --server: the privacy loss per row.")] = None,
    spend: Spend = "split",
    budget: options.Budget = None,
    account: options.AccountName = "default",
    classifier: Annotated[
        str | None, Option(metavar="NAME", help="Such as svm.", show_default="best balanced accuracy")
    ] = None,
    map_file: options.MapFile = None,
    encoding: options.TextEncoding = None,
    header: options.Header = None,
    decimal: options.DecimalMark = None,
    as_json: options.Json = False,
) -> None:
    """Classify rows: as they are with a local model, or noised first for a server."""
    options.require_one_model(model, server)
    if server and (schema is None or epsilon is None or score):
        raise PpmlError("--server needs your own --schema and an --epsilon, and cannot --score: no label is sent.")
    if model:
        import_without_torch("skops.io")
    from ppml_hf.owner.ledger import Spending
    from ppml_hf.owner.tables import queries
    from ppml_hf.public.tables.mechanism import Mechanism
    from ppml_hf.public.tables.schema import Schema
    from ppml_hf.public.tables.source import open_table

    cells = open_table(table, encoding, header, decimal, map_file)
    if model and score:
        _print_scores(*queries.score_locally(cells, model, classifier), as_json)
        return
    if server and schema and epsilon is not None:
        mechanism = Mechanism(Schema.load(schema), epsilon, spend)
        labels, charged = queries.predict_remotely(cells, server, mechanism, Spending(account, budget), classifier)
        for line in (str(charged), *mechanism.caveats(), protection.TABLES):
            warn(line)
    else:
        labels = queries.predict_locally(cells, str(model), classifier)
    print(json.dumps(labels) if as_json else printable("\n".join(map(str, labels))))


def _print_scores(name: str, scores: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps({"classifier": name, **scores}))
    else:
        show_table(["classifier", *scores], [[name, *(f"{value:.1%}" for value in scores.values())]])
