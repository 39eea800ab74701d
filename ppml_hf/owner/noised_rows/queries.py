"""Asking a provider's server about rows, which are noised and charged first."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppml_hf.owner.accounts import Account
from ppml_hf.owner.ledger import Spending
from ppml_hf.owner.noised_rows.releasing import charge_for, releasable_rows
from ppml_hf.owner.noised_rows.review import warn_of_columns
from ppml_hf.owner.noised_rows.sanitize import sanitize_rows
from ppml_hf.owner.remote import Remote
from ppml_hf.public import wire
from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.noised_rows.mechanism import RowNoise
from ppml_hf.public.table_models.classifier import NAMES
from ppml_hf.public.tables.rows import own_columns
from ppml_hf.public.tables.schema import Schema
from ppml_hf.public.tables.source import Cells
from ppml_hf.public.tables.values import matcher


def predict_remotely(
    cells: Cells, server: str | Remote, mechanism: RowNoise, spending: Spending, classifier: str | None
) -> tuple[list[Any], Account]:
    """One class for each row. The server's schema is only compared: the noise follows the owner's own."""
    schema = mechanism.schema
    if classifier not in (None, *NAMES):
        raise PpmlError(f"There is no classifier {classifier!r}. Choose from {listing(NAMES)}.")
    if not schema.sensitive:
        raise PpmlError(
            "The schema has no sensitive column, so the server would get plain rows. "
            "Mark some, or run the model at home."
        )
    rows = releasable_rows(_with_people_for_empty_rows(cells, schema), schema, labelled=False)
    if (most := np.bincount(rows.person_numbers()).max()) > mechanism.rows_per_person:
        raise PpmlError(
            f"One person has {most:,} rows in {cells.name}, and every row needs its answer. Pass "
            f"{argument('rows_per_person', int(most))} to divide ε among them, or ask about fewer rows, or run the "
            "model at home. Nothing was sent or spent."
        )
    charge = replace(charge_for(rows, mechanism, "a remote query"), kind="query")
    spending.check(charge)
    warn_of_columns(cells, rows, mechanism)
    with Remote.connect(server) as remote:
        if difference := Schema.from_dict(remote.offer("tables")).difference(schema):
            raise PpmlError(f"Your schema does not fit the server's model: {difference}. Nothing was sent or spent.")
        account = spending.charge(charge)
        noised, order = sanitize_rows(rows, mechanism)
        answers = []
        for request in wire.table_requests(noised.features, mechanism.for_query().to_dict(), classifier):
            answers += remote.ask(wire.CLASSIFY_ROWS, request, list)
    numbers = [matcher(schema.classes)(str(answer)) for answer in answers]
    if len(numbers) != len(rows) or -1 in numbers:
        raise PpmlError(f"{server} did not answer with one of the schema's classes for each row.")
    classes = schema.typed_classes
    return [classes[numbers[place]] for place in np.argsort(order)], account


def _with_people_for_empty_rows(cells: Cells, schema: Schema) -> Cells:
    """An empty row is about no one, but keeps its place among the answers. Each gets a person of its own."""
    if not schema.person:
        return cells
    table = cells.table
    name = own_columns(table.column_names, schema, False, cells.name)[schema.person]
    empty = np.all([column.is_null().to_numpy() for column in table.columns], axis=0)
    people = pc.if_else(empty, pa.array([f"empty row {row}" for row in range(len(table))]), table[name])
    return replace(cells, table=table.set_column(table.column_names.index(name), name, people))
