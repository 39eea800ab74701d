"""Judging a table against a schema that exists already, which may have been written for other rows."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ppml_hf.owner.tables.judging.contents import Contents, Integers, read_contents
from ppml_hf.owner.tables.judging.identifiers import suspicion
from ppml_hf.owner.tables.judging.persons import MOST_COLUMNS, find_person
from ppml_hf.public.errors import argument, listing
from ppml_hf.public.tables import values
from ppml_hf.public.tables.rows import Rows, person_names
from ppml_hf.public.tables.schema import Schema
from ppml_hf.public.tables.source import Cells

MOST_ROWS = 20_000


@dataclass(frozen=True)
class Repeats:
    column: str
    people: Integers  # of each row
    most: int  # rows of one person

    def caveat(self, epsilon: float) -> str:
        cost = f"ε is per row, so such a person gets ε = {epsilon * self.most:g}" if epsilon else "k counts rows"
        return (
            f"{self.column} seems to say whose row it is, and one person has {self.most:,} rows. But {cost}. "
            f"Pass {argument('person', self.column)} to protect each person as a whole."
        )


def unmarked_person(cells: Cells, schema: Schema) -> Repeats | None:
    """Where the schema names no person, although people seem to have several rows."""
    if schema.person:
        return None
    names = cells.table.column_names[:MOST_COLUMNS]
    columns = read_contents(Cells(cells.table.slice(0, MOST_ROWS), cells.name, cells.decimal), names)
    if not (found := find_person(columns, [name for name in names if name != schema.label], schema.k)):
        return None
    texts, people = values.distinct(person_names(cells.table[found.column.name]))
    return Repeats(found.column.name, people, int(np.bincount(people, minlength=len(texts))[:-1].max()))


def _contents(name: str, cells: pa.Array | pa.ChunkedArray) -> Contents:
    return read_contents(Cells(pa.table({name: cells.cast(pa.string())}), name), [name])[name]


def clear_identifiers(rows: Rows, schema: Schema) -> list[str]:
    """A sentence on the clear columns that `plan` would have dropped, if there are any."""
    rows, found = rows.take(np.arange(min(len(rows), MOST_ROWS))), []
    people = rows.person_numbers()
    k = schema.k if people.max() >= 6 * schema.k else 1  # among a handful of people, every value is rare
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
            contents = _contents(column.name, pa.array(column.values * 50))
            if contents.kind == "date" or (
                contents.kind == "text" and suspicion(contents, np.arange(50 * len(column.values)), 1)
            ):
                found.append(column.name)
    return (
        [
            f"The schema lists the values of {listing(found)}, which look like names, dates or identifiers. The list "
            "leaves as it is. Give such a column the role `drop`, or `type: date`."
        ]
        if found
        else []
    )
