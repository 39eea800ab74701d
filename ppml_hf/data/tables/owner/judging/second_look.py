"""Judging a table against a schema that exists already, which may have been written for other rows."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppml_hf.data.people import person_ids
from ppml_hf.data.tables import values
from ppml_hf.data.tables.owner.judging.contents import Integers, RawColumn, read_contents
from ppml_hf.data.tables.owner.judging.identifiers import FEW, suspicion
from ppml_hf.data.tables.owner.judging.persons import MOST_COLUMNS, find_person
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.data.tables.source import Cells
from ppml_hf.data.tables.vocabulary import may_name_the_person, names_the_person
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.storage.column_names import find_column

MOST_ROWS = 20_000
CLEARLY_FEWER = 0.9  # ids for each row, at which a second column of ids outweighs the one that the schema names
HANDFUL = 6  # times k people
HOLDERS = 50  # people given to each listed value, so that it is judged by its wording and not as rare


@dataclass(frozen=True)
class Visits:
    column: str
    people: Integers  # of each row
    most: int  # rows of one person

    def caveat(self, epsilon: float) -> str:
        cost = f"ε is per row, so such a person gets ε = {epsilon * self.most:g}" if epsilon else "k counts rows"
        return (
            f"{self.column} seems to say whose row it is, and one person has {self.most:,} rows. But {cost}. "
            f"Pass {argument('person', self.column)} to protect each person as a whole."
        )


def unmarked_person(cells: Cells, schema: Schema) -> Visits | None:
    """Where the schema names no person, although people seem to have several rows."""
    taken = {*schema.outcome.columns, *(column.name for column in schema.sensitive)}
    names = cells.table.column_names
    among = [name for name in names if names_the_person(name) or not find_column(name, taken)][:MOST_COLUMNS]
    if schema.person or not among:
        return None
    columns = read_contents(replace(cells, table=cells.table.slice(0, MOST_ROWS)), {*names[:MOST_COLUMNS], *among})
    if not (found := find_person({name: columns[name] for name in names if name in columns}, among, schema.k)):
        return None
    texts, people = values.distinct(person_ids(cells.table[found.column.name]))
    return Visits(found.column.name, people, int(np.bincount(people, minlength=len(texts))[:-1].max()))


class Attendance:
    """Whether people have several rows although ε would be per row, judged batch by batch."""

    def __init__(self, schema: Schema) -> None:
        self._schema, self._source = schema, ""
        self._ids: dict[str, list[pa.Array]] = {}  # of the columns that are headed like a person's id

    def add(self, cells: Cells) -> None:
        schema = self._schema
        if not self._source:
            self._source = cells.name
            if cells.repeating_index and not schema.person:
                remedy = " If it only numbers the rows, call `reset_index(drop=True)`."
                raise _repeating(cells.repeating_index, "The index of the table", remedy)
            if found := unmarked_person(cells, schema):
                raise _repeating(found.column, f"{found.column!r} of {cells.name}")
            read = [*schema.outcome.columns, *(column.name for column in schema.columns if column.role != "drop")]
            spare = (name for name in cells.table.column_names if not find_column(name, read))
            headed = (name for name in spare if may_name_the_person(name))
            self._ids = {name: [] for name in headed if not (values.numbers(cells.table[name])[0] % 1 > 0).any()}
        for name, ids in self._ids.items():
            ids += [person_ids(cells.table[name]).drop_null()] if name in cells.table.column_names else []

    def require_no_repeats(self, people: list[pa.Array], rows: int) -> None:
        """`people` are the ids of the schema's person. Where none repeats, it may be a visit's number."""
        if not self._ids or self._schema.combine:
            return
        if people and len(pc.unique(pa.chunked_array(people))) < rows:
            return
        for name, parts in self._ids.items():
            ids = pa.chunked_array(parts)
            if FEW < len(pc.unique(ids)) < len(ids) * (CLEARLY_FEWER if people else 1):
                raise _repeating(name, f"{name!r} of {self._source}")


def _repeating(column: str, what: str, remedy: str = "") -> PpmlError:
    return PpmlError(
        f"{what} seems to say whose row it is, and some people have several rows. Pass "
        f"{argument('person', column)}, so that ε covers each person as a whole.{remedy} "
        f"With {argument('per_row', True)} instead, a person with five rows gets five times the ε."
    )


def _contents(name: str, cells: pa.Array | pa.ChunkedArray) -> RawColumn:
    return read_contents(Cells(pa.table({name: cells.cast(pa.string())}), name), [name])[name]


def clear_identifiers(rows: Rows, schema: Schema) -> list[str]:
    """A sentence on the clear columns that `plan` would have dropped, if there are any."""
    rows, found = rows.take(np.arange(min(len(rows), MOST_ROWS))), []
    people = rows.person_numbers()
    k = schema.k if people.max() >= HANDFUL * schema.k else 1  # among a handful of people, every value is rare
    for column in schema.clear[:MOST_COLUMNS]:
        contents = _contents(column.name, rows.features[column.name])
        if contents.kind == "date":
            found.append(f"{column.name} (it holds dates)")
        elif contents.kind != "empty" and (suspected := suspicion(contents, people, k)):
            found.append(f"{column.name} ({suspected.reason})")
    return [f"Clear columns that may identify people: {listing(found)}. Give them the role `drop`."] if found else []


def listed_identifiers(schema: Schema) -> list[str]:
    """A sentence on the lists of values, which leave with the schema, that hold dates, names or the like."""
    found = []
    for column in schema.sensitive[:MOST_COLUMNS]:
        if column.values:
            contents = _contents(column.name, pa.array(column.values * HOLDERS))
            if contents.kind == "date" or (
                contents.kind == "text" and suspicion(contents, np.arange(HOLDERS * len(column.values)), 1)
            ):
                found.append(column.name)
    if not found:
        return []
    return [
        f"The schema lists the values of {listing(found)}, which look like names, dates or identifiers. The list "
        "leaves as it is. Give such a column the role `drop`, or `type: date`."
    ]
