"""Asking a table model: at home with rows as they are, or a server with noised ones."""

from dataclasses import replace
from typing import Any

import numpy as np

from ppml_hf.owner.accounts import Account
from ppml_hf.owner.ledger import Spending
from ppml_hf.owner.remote import Remote
from ppml_hf.owner.tables.releasing import charge_for, releasable_rows
from ppml_hf.owner.tables.sanitize import sanitize_rows
from ppml_hf.public import wire
from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.tables.mechanism import Mechanism
from ppml_hf.public.tables.models import NAMES, TableModel
from ppml_hf.public.tables.release import OwnerRows
from ppml_hf.public.tables.rows import typed_rows
from ppml_hf.public.tables.schema import Schema
from ppml_hf.public.tables.source import Cells
from ppml_hf.public.tables.values import spelling


def predict_locally(cells: Cells, source: str, classifier: str | None) -> list[Any]:
    model = TableModel.load(source, classifier)
    classes = model.schema.typed_classes
    return [classes[n] for n in model.predict(OwnerRows(typed_rows(cells, model.schema, labelled=False)), classifier)]


def score_locally(cells: Cells, source: str, classifier: str | None) -> tuple[str, dict[str, Any]]:
    from ppml_hf.public.models.scores import classification_scores

    model = TableModel.load(source, classifier)
    rows, schema = typed_rows(cells, model.schema), model.schema
    predictions = model.predict(OwnerRows(rows), classifier)
    scores = classification_scores(np.asarray(rows.labels), predictions, len(schema.classes), schema.positive_number)
    del scores["recall_per_class"]
    return classifier or model.best, scores


def predict_remotely(
    cells: Cells, url: str, mechanism: Mechanism, spending: Spending, classifier: str | None
) -> tuple[list[Any], Account]:
    """The server's schema is only compared. What is noised, and how much, follows the owner's own."""
    schema = mechanism.schema
    if classifier not in (None, *NAMES):
        raise PpmlError(f"There is no classifier {classifier!r}. Choose from {listing(NAMES)}.")
    if not schema.sensitive:
        raise PpmlError(
            "The schema has no sensitive column, so the server would get plain rows. "
            "Mark some, or run the model at home."
        )
    rows = releasable_rows(cells, schema, labelled=False)
    with Remote.connect(url) as remote:
        if difference := Schema.from_dict(remote.offer("tables")).difference(schema):
            raise PpmlError(f"Your schema does not fit the server's model: {difference}. Nothing was sent or spent.")
        account = spending.charge(replace(charge_for(rows, mechanism, "a remote query"), kind="query"))
        noised, order = sanitize_rows(rows, mechanism)
        answers = []
        for request in wire.table_requests(noised.features, mechanism.to_dict(), classifier):
            answers += remote.ask(wire.CLASSIFY_ROWS, request, list)
    classes = schema.typed_classes
    numbers = {spelling(name): number for number, name in enumerate(schema.classes)}
    answers = [spelling(str(answer)) for answer in answers]
    if len(answers) != len(rows) or not all(answer in numbers for answer in answers):
        raise PpmlError(f"{url} did not answer with one of the schema's classes for each row.")
    return [classes[numbers[answers[place]]] for place in np.argsort(order)], account
