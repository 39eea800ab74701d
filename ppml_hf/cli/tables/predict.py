"""The command that classifies rows."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

from ppml_hf.cli import options
from ppml_hf.cli.startup import import_without_torch
from ppml_hf.cli.terminal import printable
from ppml_hf.public import protection
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.reporting import show_table, warn

app = Typer()


@app.command(epilog=protection.TABLES)
def predict(
    table: options.Table,
    model: Annotated[str | None, Option(metavar="DIR_OR_ID", help="Models to run on this machine.")] = None,
    score: Annotated[bool, Option("--score", help="With --model: score against the table's labels.")] = False,
    server: options.Server = None,
    schema: Annotated[Path | None, Option("--schema", metavar="SCHEMA", help="With --server: your schema.")] = None,
    epsilon: Annotated[float | None, Option(metavar="E", help="With --server: the privacy loss per row.")] = None,
    spend: options.Spend = "split",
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
