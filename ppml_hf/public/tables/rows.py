"""Cells as the types that a schema gives them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.storage.column_names import find_column
from ppml_hf.public.tables import values
from ppml_hf.public.tables.dates import DateRule, read_days
from ppml_hf.public.tables.schema import MAX_BOUND, Column, Schema
from ppml_hf.public.tables.source import Cells
from ppml_hf.public.tables.values import MISSING_VALUE, OTHER_VALUE


@dataclass(frozen=True)
class Rows:
    """The released columns, numbers as float64 and categories as text, and each row's class number."""

    features: pa.Table
    labels: NDArray[np.int64] | None
    people: pa.Array | None = None  # each row's person as text, where the schema has that role. It never leaves

    def __len__(self) -> int:
        return self.features.num_rows

    def take(self, places: NDArray[Any]) -> "Rows":
        labels = None if self.labels is None else self.labels[places]
        return Rows(self.features.take(places), labels, None if self.people is None else self.people.take(places))

    def numbers(self, name: str) -> NDArray[np.float64]:
        return self.features[name].to_numpy()

    def codes(self, column: Column) -> NDArray[np.int64]:
        """Places among the column's values. An unlisted cell is (other) or (missing) where one is listed, or -1."""
        cells, place = self.features[column.name], values.matcher(column.values)
        unlisted = place(OTHER_VALUE) if place(OTHER_VALUE) >= 0 else place(MISSING_VALUE)
        return values.per_value(cells, lambda c: unlisted if c and place(c) < 0 else place(c), pa.int64()).to_numpy()

    def person_numbers(self) -> NDArray[np.int64]:
        """From 0, one for each person. Without a person column, each row is a person."""
        return np.arange(len(self)) if self.people is None else values.distinct(self.people)[1]


def own_columns(names: list[str], schema: Schema, labelled: bool, source: str) -> dict[str, str]:
    """What the table calls each column that the schema needs."""
    others = (column.date.other_column for column in schema.released if column.date)
    wanted = [*(c.name for c in schema.released), *others, schema.person, schema.label if labelled else None]
    exact, present = {schema.label, *(column.name for column in schema.columns)}, set(names)
    spare = [name for name in names if name not in exact]
    found = {name: name if name in present else find_column(name, spare) for name in wanted if name}
    if missing := [name for name, own in found.items() if own is None]:
        person = f" {argument('person')} names another column for the person." if schema.person in missing else ""
        raise PpmlError(
            f"{source} has no column {listing(missing)}. Rename its own with {argument('renaming')}, or add it.{person}"
        )
    return {name: own for name, own in found.items() if own}


def typed_rows(
    cells: Cells,
    schema: Schema,
    labelled: bool = True,
    *,
    skip_unlabelled: bool = False,
    coded: bool = False,
) -> Rows:
    """A whole table, or one batch of it. Columns are text, a dictionary of text, or numbers.

    `skip_unlabelled` leaves out rows with no label or no person. `coded` keeps categories as dictionaries, which is
    quicker where only `Rows.codes` is wanted.
    """
    first_row = cells.rows_before + 1
    found = own_columns(cells.table.column_names, schema, labelled, cells.name)
    text = {name: cells.table[own] for name, own in found.items()}
    features = _numbers(text, schema, cells, first_row)
    for column in schema.released:
        if column.date:
            features[column.name] = _dates(text, column, schema, cells.name, first_row)
        elif column.type == "category":
            features[column.name] = _categories(text[column.name], column, coded)
    labels = _labels(text[schema.label], schema, cells.name, first_row) if labelled else None
    people = person_names(text[schema.person]) if schema.person else None
    rows = Rows(pa.table({column.name: features[column.name] for column in schema.released}), labels, people)
    lacking = {} if labels is None else {f"label in {schema.label!r}": labels < 0}
    if people is not None:
        lacking[f"person in {schema.person!r}"] = people.is_null().to_numpy(zero_copy_only=False)
    for what, bad in lacking.items():
        if bad.any():
            if skip_unlabelled:
                return rows.take(np.flatnonzero(~np.any(list(lacking.values()), axis=0)))
            remedy = f", or leave them out with {argument('skip_unlabelled', True)}" if labelled else ""
            raise PpmlError(
                f"Row {bad.argmax() + first_row} of {cells.name} has no {what} ({bad.sum():,} such rows). "
                f"Fill them in{remedy}."
            )
    return rows


def sent_rows(cells: Cells, schema: Schema) -> Rows:
    """Rows that an owner has noised already: their dates are numbers, and a withheld cell stays null."""
    columns = tuple(replace(column, date=None) for column in schema.released)
    rows = typed_rows(cells, replace(schema, columns=columns), labelled=False)
    own = own_columns(cells.table.column_names, schema.exchanged(), False, cells.name)
    kept = {name: pc.if_else(cells.table[own[name]].is_null(), None, rows.features[name]) for name in own}
    return Rows(pa.table(kept), None)


def person_names(cells: Any) -> pa.Array:
    """One text for each person. Spellings that differ in case, spacing, leading zeros or a final .0 count as one."""
    texts, places = values.distinct(cells)
    names = pc.utf8_lower(pc.utf8_normalize(texts, "NFKC"))
    names = pc.if_else(pc.is_in(names, pa.array(values.MISSING)), None, names)
    return pc.utf8_ltrim(pc.replace_substring_regex(names, r"\s+|\.0$", ""), "0").take(places)


def _numbers(text: dict[str, Any], schema: Schema, cells: Cells, first_row: int) -> dict[str, pa.Array]:
    names = [column.name for column in schema.released if column.type != "category" and not column.date]
    written = [name for name in names if pa.types.is_string(text[name].type) or pa.types.is_dictionary(text[name].type)]
    read = {name: values.plain_numbers(text[name]) for name in names}
    mark = cells.decimal or values.decimal_mark(values.distinct(text[n])[0] for n in written if read[n] is None)
    for name in written:
        if read[name] is None or mark == ",":
            read[name], bad = values.numbers(text[name], mark, grouped=cells.decimal is not None)
            if bad.any():
                raise values.not_a_number(name, bad, cells.name, first_row)
    return {name: pa.array(numbers, from_pandas=True) for name, numbers in read.items()}


def _dates(text: dict[str, Any], column: Column, schema: Schema, source: str, first_row: int) -> pa.Array:
    assert column.date
    rule, other = column.date, None
    if name := rule.other_column:
        own = next((c.date for c in schema.columns if c.name == name and c.date), DateRule())
        reading = replace(own, order=own.order or rule.order, first_year=own.first_year or rule.first_year)
        other = read_days(text[name], reading, name, source, first_row)
    days = read_days(text[column.name], rule, column.name, source, first_row)
    return pa.array(rule.numbers(days, other), from_pandas=True)


def require_whole(rows: Rows, schema: Schema, source: str) -> None:
    """A clear integer is released as it is, so it has to be one."""
    for column in schema.clear:
        numbers = rows.numbers(column.name) if column.type == "integer" else np.zeros(0)
        if (bad := np.isfinite(numbers) & ((numbers != np.round(numbers)) | (abs(numbers) > MAX_BOUND))).any():
            raise PpmlError(
                f"Row {bad.argmax() + 1} of {source} has no whole number of up to 15 digits in {column.name!r}. "
                "Mend the cell, or give the column `type: real` in the schema."
            )


def _categories(cells: Any, column: Column, coded: bool) -> pa.Array:
    """In the schema's spelling. A declared value wins over a word for missing, as NA may be North America."""
    place = values.matcher(column.values)

    def spelled(cell: str | None) -> str | None:
        if place(cell) < 0 and values.is_missing(cell):
            cell = MISSING_VALUE if place(MISSING_VALUE) >= 0 else None
        return column.values[place(cell)] if place(cell) >= 0 else cell

    texts, places = values.distinct(cells)
    named = pa.array(list(map(spelled, texts.to_pylist())), pa.string())
    return pc.dictionary_encode(named).take(places) if coded else named.take(places)


def _labels(cells: Any, schema: Schema, source: str, first_row: int) -> NDArray[np.int64]:
    """-1 where the label is missing."""
    place, unknown = values.matcher(schema.classes), -2
    unlisted = place(OTHER_VALUE) if place(OTHER_VALUE) >= 0 else unknown

    def number(cell: str | None) -> int:
        return unlisted if place(cell) < 0 and not values.is_missing(cell) else place(cell)

    labels = values.per_value(cells, number, pa.int64()).to_numpy()
    if (bad := labels == unknown).any():
        raise PpmlError(
            f"Row {bad.argmax() + first_row} of {source} has a label that is not among the schema's classes "
            f"({listing(schema.classes)}); {bad.sum():,} such rows. "
            f"Translate the labels with {argument('renaming')}, or mend the rows."
        )
    return labels
