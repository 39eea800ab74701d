"""The command that classifies rows."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

from ppml_hf.cli import options
from ppml_hf.cli.terminal import printable
from ppml_hf.public import protection
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.reporting import say, show_table, warn

app = Typer()


@app.command(epilog=protection.TABLES)
def predict(
    table: options.Table,
    model: Annotated[str | None, Option(metavar="DIR_OR_ID", help="A table model, to run on this machine.")] = None,
    out: Annotated[
        Path | None,
        Option("--out", metavar="FILE.csv", help="Write a line for each row, with each class's probability."),
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COL", help="With --out: copy this column, such as an id. Repeatable.")
    ] = None,
    score: Annotated[bool, Option("--score", help="With --model: score against the table's labels.")] = False,
    server: options.Server = None,
    schema: Annotated[Path | None, Option("--schema", metavar="SCHEMA", help="With --server: your schema.")] = None,
    epsilon: Annotated[float | None, Option(metavar="E", help="With --server: the privacy loss ε.")] = None,
    spend: options.Spend = "split",
    person: options.Person = None,
    rows_per_person: options.RowsPerPerson = 1,
    budget: options.Budget = None,
    account: options.AccountName = "default",
    classifier: Annotated[
        str | None,
        Option(metavar="NAME", help="Such as logistic or svm.", show_default="the one named on the model's card"),
    ] = None,
    map_file: options.MapFile = None,
    encoding: options.TextEncoding = None,
    header: options.Header = None,
    decimal: options.DecimalMark = None,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Classify rows. With --model they stay on this machine. With --server they are noised and sent, which spends ε."""
    options.require_one_model(model, server)
    if server and (schema is None or epsilon is None or score):
        raise PpmlError("--server needs your own --schema and an --epsilon, and cannot --score: no label is sent.")
    if (keep and not out) or (score and out):
        raise PpmlError("--keep needs --out, and --score writes no file. `ppml-hf evaluate` writes a report of scores.")
    from ppml_hf.owner.ledger import Spending
    from ppml_hf.public.models.predictions import check_predictions_file, write_predictions
    from ppml_hf.public.noised_rows.mechanism import RowNoise
    from ppml_hf.public.noised_rows.release import OwnerRows
    from ppml_hf.public.storage.column_names import named_column
    from ppml_hf.public.table_models.model import TableModel
    from ppml_hf.public.table_models.questions import open_questions, question_rows
    from ppml_hf.public.tables.schema import Schema

    reading: dict[str, Any] = {"encoding": encoding, "header": header, "decimal": decimal, "renaming": map_file}
    if model and score:
        _print_scores(model, table, classifier, reading, as_json)
        return
    spending = Spending(account, budget) if server else None
    cells, inputs = open_questions(table, None, **reading), [table, model, schema, map_file]
    names = [named_column(name, cells.table.column_names, "--keep") for name in keep or ()]
    if out:
        check_predictions_file(out, overwrite, inputs, names)
    if server and spending and schema and epsilon is not None:
        from ppml_hf.owner.noised_rows.queries import predict_remotely

        mechanism = RowNoise(Schema.load(schema).with_person(person), epsilon, spend, rows_per_person)
        labels, charged = predict_remotely(cells, server, mechanism, spending, classifier)
        classes, probabilities = [], None  # a server answers with labels alone
        for line in (str(charged), *mechanism.schema.published().caveats(), protection.TABLES):
            warn(line)
    else:
        loaded = TableModel.load(str(model), classifier)
        numbers, probabilities = loaded.judge(OwnerRows(question_rows(cells, loaded.schema)), classifier)
        classes = loaded.schema.typed_classes
        labels = [classes[number] for number in numbers]
        if out and loaded.is_from_version_1:
            warn(loaded.origin.notes[0])
    if as_json or not out:
        print(json.dumps(labels) if as_json else printable("\n".join(map(str, labels))))
    if out:
        kept = {name: cells.table[name].to_pylist() for name in names}
        write_predictions(out, kept, labels, classes, probabilities, overwrite, inputs)
        if not as_json:
            say(f"Wrote {len(labels):,} predictions to {out}.")


def _print_scores(source: str, table: Path, classifier: str | None, reading: dict[str, Any], as_json: bool) -> None:
    from ppml_hf.public.models.scores import percent
    from ppml_hf.public.table_models.evaluating import evaluate_table
    from ppml_hf.public.table_models.model import TableModel

    model = TableModel.load(source, classifier)
    name, scores = classifier or model.best, evaluate_table(model, table, classifier=classifier, **reading).scores
    if as_json:
        print(json.dumps({"classifier": name, **scores}))
    else:
        show_table(["classifier", *scores], [[name, *map(percent, scores.values())]])
