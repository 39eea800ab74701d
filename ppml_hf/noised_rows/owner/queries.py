"""Using a provider's table model: by fetching it, or by sending rows, which are noised and charged first."""

import base64
import binascii
import json
import zipfile
from dataclasses import replace
from io import BytesIO
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppml_hf.data.tables.owner.batches import checked_rows
from ppml_hf.data.tables.rows import own_columns
from ppml_hf.data.tables.schema import Schema
from ppml_hf.data.tables.source import Cells
from ppml_hf.data.tables.values import matcher
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.models.tables.classifier import NAMES
from ppml_hf.models.tables.model import TableModel
from ppml_hf.noised_rows.mechanism import RowNoise
from ppml_hf.noised_rows.owner.releasing import charge_for
from ppml_hf.noised_rows.owner.review import review_columns
from ppml_hf.noised_rows.owner.sanitize import sanitize_rows
from ppml_hf.privacy.owner.ledger import Spending
from ppml_hf.reporting import say
from ppml_hf.serving import wire
from ppml_hf.serving.owner.remote import Remote
from ppml_hf.storage.records import checked, plain

MOST_MODEL_BYTES = 2**30  # unpacked: a server's small archive must not fill the owner's disk
UNSPENT = "Nothing was sent or spent."


def fetch_model(server: str | Remote) -> TableModel:
    """The server's table model, if it may be published. Loading it runs no code from its files."""
    with Remote.connect(server) as remote:
        remote.offer("tables")
        if not remote.ask(wire.DESCRIBE, {}, dict).get("fetchable"):
            raise PpmlError(
                f"{remote} keeps its model, so it can answer only noised rows. For those it needs your own "
                f"{argument('schema')} and an {argument('epsilon')}."
            )
        text = remote.ask(wire.FETCH_TABLE_MODEL, {}, str)
    with TemporaryDirectory() as folder:
        try:
            with zipfile.ZipFile(BytesIO(base64.b64decode(text))) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MOST_MODEL_BYTES:
                    raise PpmlError(f"The model of {server} is past the limit of {MOST_MODEL_BYTES:,} bytes.")
                archive.extractall(folder)
        except (binascii.Error, zipfile.BadZipFile):
            raise PpmlError(f"{server} sent a damaged model. Try again.") from None
        return TableModel.from_pretrained(folder)


def predict_remotely(
    cells: Cells, server: str | Remote, noise: RowNoise, spending: Spending, classifier: str | None, per_row: bool
) -> list[Any]:
    """One class for each row. The server's schema is only compared: the noise follows the owner's own."""
    schema = noise.schema
    schema.require_classes("A noised query")
    if classifier not in (None, *NAMES):
        raise PpmlError(f"There is no classifier {classifier!r}. Choose from {listing(NAMES)}.")
    if not schema.sensitive:
        raise PpmlError(
            "The schema has no sensitive column, so the server would get plain rows. "
            "Mark some, or run the model at home."
        )
    rows = checked_rows(_with_people_for_empty_rows(cells, schema), schema, per_row=per_row, labelled=False)
    if (most := np.bincount(rows.person_numbers()).max()) > noise.rows_per_person:
        raise PpmlError(
            f"One person has {most:,} rows in {cells.name}, and every row needs its answer. Pass "
            f"{argument('rows_per_person', int(most))} to divide ε among them, or ask about fewer rows, or run the "
            f"model at home. {UNSPENT}"
        )
    review_columns(rows, schema, cells.reading.get("as_is"))
    spending.check(charge := charge_for(rows, noise, "a remote query", "query"))
    with Remote.connect(server) as remote:
        if difference := Schema.from_dict(remote.offer("tables")).difference(schema):
            raise PpmlError(f"Your schema does not fit the server's model: {difference}. {UNSPENT}")
        stated = noise.for_query().to_dict()
        outlook = _require_more_than_a_guess(remote, stated, classifier)
        account = spending.charge(charge)
        noised, order = sanitize_rows(rows, noise)
        answers = []
        for request in wire.table_requests(noised.features, stated, classifier):
            answers += remote.ask(wire.CLASSIFY_ROWS, request, list)
    numbers = [matcher(schema.outcome.classes)(str(answer)) for answer in answers]
    if len(numbers) != len(rows) or -1 in numbers:
        raise PpmlError(f"{server} did not answer with one of the schema's classes for each row.")
    classes, clear = schema.outcome.typed_classes, [column.name for column in schema.clear]
    sent = (
        f"The server saw its answers, and {listing(clear)} with no noise." if clear else "The server saw its answers."
    )
    say(f"{outlook} {sent} {account}")
    return [classes[numbers[place]] for place in np.argsort(order)]


def _require_more_than_a_guess(remote: Remote, stated: dict[str, Any], classifier: str | None) -> str:
    """The server is told the noise and no cell. One that flatters its model gains no more than ε allows anyway."""
    reply = remote.ask(wire.ASSESS_NOISE, plain(wire.TableRequest(json.dumps(stated), classifier=classifier)), dict)
    outlook = checked(reply, wire.Outlook, f"The answer of {remote}", "Try again.")
    expected = (
        f"With this noise the server expects a balanced accuracy of {outlook.noised:.0%}, against {outlook.plain:.0%} "
        f"for plain rows and {outlook.chance:.0%} for guessing."
    )
    if outlook.is_guess:
        fetchable = remote.ask(wire.DESCRIBE, {}, dict).get("fetchable")
        remedy = (
            f"Leave out {argument('epsilon')}: this model can be fetched, and answers at home for no ε."
            if fetchable
            else "Get the model and run it at home, or choose a larger ε or fewer sensitive columns."
        )
        raise PpmlError(f"The answers would be little more than guesses. {expected} {remedy} {UNSPENT}")
    return expected


def _with_people_for_empty_rows(cells: Cells, schema: Schema) -> Cells:
    """An empty row is about no one, but keeps its place among the answers. Each gets a person of its own."""
    if not schema.person:
        return cells
    table = cells.table
    name = own_columns(table.column_names, schema, False, cells.name)[schema.person]
    empty = np.all([column.is_null().to_numpy() for column in table.columns], axis=0)
    people = pc.if_else(empty, pa.array([f"empty row {row}" for row in range(len(table))]), table[name])
    return replace(cells, table=table.set_column(table.column_names.index(name), name, people))
