"""The command that asks a table model about rows."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

from ppml_hf.cli import options
from ppml_hf.cli.options import with_flags
from ppml_hf.cli.table_options import PerRow, table_reading
from ppml_hf.cli.tables.sanitize import RowsPerPerson, Spend
from ppml_hf.cli.terminal import printable
from ppml_hf.errors import PpmlError
from ppml_hf.reporting import say

app = Typer()


@app.command()
@with_flags(reading=table_reading)
def predict(
    table: options.Table,
    reading: dict[str, Any],
    model: Annotated[str | None, Option(metavar="DIR_OR_ID", help="A table model, to run on this machine.")] = None,
    server: options.Server = None,
    out: Annotated[
        Path | None, Option("--out", metavar="FILE.csv", help="Write a line for each row, with its probabilities.")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COL", help="With --out: copy this column, such as an id. Repeatable.")
    ] = None,
    site: Annotated[
        str | None,
        Option(metavar="NAME", help="For a study's regression: the site of these people.", show_default="a new site"),
    ] = None,
    time: Annotated[
        float | None,
        Option(metavar="T", help="For a model of survival: the time to predict at.", show_default="its horizon"),
    ] = None,
    classifier: Annotated[
        str | None,
        Option(metavar="NAME", help="Such as logistic or svm.", show_default="the one named on the model's card"),
    ] = None,
    epsilon: Annotated[
        float | None, Option(metavar="E", help="With --server and --schema: send noised rows, at this privacy loss ε.")
    ] = None,
    schema: Annotated[Path | None, Option("--schema", metavar="SCHEMA", help="With --epsilon: your schema.")] = None,
    spend: Spend = None,
    person: options.Person = None,
    per_row: PerRow = False,
    rows_per_person: RowsPerPerson = 1,
    budget: options.Budget = None,
    account: options.AccountName = "default",
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Predict a class, a number or survival for each row.

    The rows stay on this machine: with --server, its model is fetched. Only with --epsilon are they noised and sent.
    """
    options.require_one_model(model, server)
    can_send = server and schema is not None
    asks_a_local_model = site or time is not None
    if epsilon is not None and (not can_send or asks_a_local_model):
        raise PpmlError("--epsilon sends noised rows. It needs --server and your --schema, and no --site or --time.")
    if keep and not out:
        raise PpmlError("--keep needs --out.")
    from ppml_hf.data.tables.schema import Schema
    from ppml_hf.models.predictions import check_predictions_file, write_answers
    from ppml_hf.models.tables.card import prediction_lines
    from ppml_hf.models.tables.model import TableModel
    from ppml_hf.models.tables.reading import open_questions, question_rows
    from ppml_hf.noised_rows.mechanism import RowNoise
    from ppml_hf.noised_rows.owner.queries import fetch_model, predict_remotely
    from ppml_hf.privacy.owner.ledger import Spending
    from ppml_hf.storage.column_names import named_column

    inputs, noised = [table, model, schema, reading.get("renaming")], server and schema and epsilon is not None
    with redirect_stdout(sys.stderr):  # standard output holds the answers alone
        loaded = None
        if not noised:
            loaded = fetch_model(server) if server else TableModel.load(str(model), classifier)
        columns = loaded.schema if loaded else Schema.load(str(schema)).with_person(person)
        cells = open_questions(table, columns, **reading)
        names = [named_column(name, cells.table.column_names, "--keep") for name in keep or ()]
        if out:
            check_predictions_file(out, overwrite, inputs, names, columns.outcome.predictions)
        if loaded:
            found = loaded.answers(question_rows(cells, columns, loaded.origin.usual), classifier, site, time)
            answers = {name: column.tolist() for name, column in found.items()}
            say(" ".join(prediction_lines(loaded, time)))
        else:
            noise, spending = RowNoise(columns, epsilon or 0, spend, rows_per_person), Spending(account, budget)
            answers = {"prediction": predict_remotely(cells, str(server), noise, spending, classifier, per_row)}
    first = next(iter(answers.values()))
    if as_json:
        print(json.dumps(first))
    elif not out:
        print(printable("\n".join(f"{one:.6g}" if isinstance(one, float) else str(one) for one in first)))
    if out:
        write_answers(out, {name: cells.table[name].to_pylist() for name in names}, answers, overwrite, inputs)
        if not as_json:
            say(f"Wrote {len(first):,} predictions to {out}.")
