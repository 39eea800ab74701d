"""Cells as the types that a schema gives them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ppml_hf.data.people import person_ids
from ppml_hf.data.tables import values
from ppml_hf.data.tables.attrition import Attrition, require_labels_whatever_the_time
from ppml_hf.data.tables.dates import DateRule, read_days, require_real_days
from ppml_hf.data.tables.follow_up import require_follow_up
from ppml_hf.data.tables.outcomes import Survival
from ppml_hf.data.tables.schema import MAX_BOUND, Column, Schema
from ppml_hf.data.tables.source import Cells
from ppml_hf.data.tables.values import MISSING_VALUE, OTHER_VALUE
from ppml_hf.data.tables.vocabulary import may_name_the_person
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.storage.column_names import find_column

Text = dict[str, Any]  # columns of cells, under the schema's names
FEW_ROWS = 5  # fewer show no pattern
HARDLY = 0.2  # as a share of how often a column is filled in elsewhere
THREE_DIGITS = 100  # beside such whole numbers, 3.250 is more likely the next order of magnitude than a fraction
ARROW_TYPES = {"integer": pa.int64(), "real": pa.float64(), "category": pa.string()}  # in which a column is written


@dataclass(frozen=True)
class Rows:
    """The released columns, numbers as float64 and categories as text, and each row's outcome."""

    features: pa.Table
    labels: NDArray[np.int64] | None  # class numbers
    people: pa.Array | None = None  # each row's person as text, where the schema has that role. It never leaves
    measured: NDArray[np.float64] | None = None  # an outcome that is a number, or the time to an event
    entered: NDArray[np.float64] | None = None  # where survival has an `entry`: a row is at risk in (entered, measured]

    def __len__(self) -> int:
        return self.features.num_rows

    def take(self, places: NDArray[Any]) -> "Rows":
        parts = self.labels, self.people, self.measured, self.entered
        taken: Any = (None if part is None else part.take(places) for part in parts)
        return Rows(self.features.take(places), *taken)

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        def whole(name: str, join: Any) -> Any:
            return None if getattr(parts[0], name) is None else join([getattr(part, name) for part in parts])

        return cls(
            whole("features", pa.concat_tables),
            whole("labels", np.concatenate),
            whole("people", pa.concat_arrays),
            whole("measured", np.concatenate),
            whole("entered", np.concatenate),
        )

    def numbers(self, name: str) -> NDArray[np.float64]:
        return self.features[name].to_numpy()

    def codes(self, column: Column) -> NDArray[np.int64]:
        """Places among the column's values. An unlisted cell is (other) or (missing) where one is listed, or -1."""
        cells, place = self.features[column.name], values.matcher(column.values)
        unlisted = place(OTHER_VALUE) if place(OTHER_VALUE) >= 0 else place(MISSING_VALUE)
        return values.per_value(cells, lambda c: unlisted if c and place(c) < 0 else place(c), pa.int64()).to_numpy()

    def nameless(self) -> NDArray[np.bool_]:
        """The rows that should name their person, and do not."""
        return (
            np.zeros(len(self), bool) if self.people is None else self.people.is_null().to_numpy(zero_copy_only=False)
        )

    def person_numbers(self) -> NDArray[np.int64]:
        """From 0, one for each person. Without a person column, each row is a person."""
        return np.arange(len(self)) if self.people is None else values.distinct(self.people)[1]


def own_columns(names: list[str], schema: Schema, labelled: bool, source: str) -> dict[str, str]:
    """What the table calls each column that the schema needs."""
    columns = _columns_read(schema, labelled)
    others = (column.date.other_column for column in columns if column.date)
    wanted = [*(column.name for column in columns), *others, schema.person, schema.label if labelled else None]
    exact, present = {*schema.outcome.columns, *(column.name for column in schema.columns)}, set(names)
    spare = [name for name in names if name not in exact]
    found = {name: name if name in present else find_column(name, spare) for name in wanted if name}
    if missing := [name for name, title in found.items() if title is None]:
        person = f" {argument('person')} names another column for the person." if schema.person in missing else ""
        raise PpmlError(
            f"{source} has no column {listing(missing)}. Rename its own with {argument('renaming')}, or add it.{person}"
        )
    return {name: title for name, title in found.items() if title}


def _columns_read(schema: Schema, labelled: bool) -> list[Column]:
    """The released columns, then the outcome's number or times. A dropped column of that name says how to read it."""
    columns, listed = schema.released, {column.name: column for column in schema.columns}
    for column in schema.outcome.numeric_columns if labelled else ():
        stated = listed.get(column.name, column)
        missing = tuple(dict.fromkeys([*stated.missing, *column.missing]))
        columns.append(replace(column, date=stated.date, decimal=stated.decimal, missing=missing))
    return columns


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
    quicker where only `Rows.codes` is wanted. Under `combine`, labelled rows become one for each person, and
    unlabelled ones each get their person's combined cells, so that answers line up with the table.
    """
    if schema.combine and not schema.person:  # as in a model, whose schema does not name that column
        released = {column.name for column in schema.released}
        spare = (name for name in cells.table.column_names if name not in released)
        schema = schema.with_person(next(filter(may_name_the_person, spare), None))
    rows = combined_rows(every_row(cells, schema, labelled, coded), schema, cells, skip_unlabelled)
    require_even_losses(rows, schema, cells)
    return complete_rows(rows, schema, cells, skip_unlabelled)


def every_row(cells: Cells, schema: Schema, labelled: bool = True, coded: bool = False) -> Rows:
    """The first step of `typed_rows`: one row for each of the table's, whatever it lacks."""
    cells.renaming.require_known(schema, cells.table.column_names, cells.name)
    titles = own_columns(cells.table.column_names, schema, labelled, cells.name)
    text, columns = {name: cells.table[title] for name, title in titles.items()}, _columns_read(schema, labelled)
    read = _numbers(text, [column for column in columns if column.type != "category" and not column.date], cells)
    for column in columns:
        if column.date:
            read[column.name] = _dates(text, column, schema, cells)
        elif column.type == "category":
            read[column.name] = _categories(text[column.name], column, coded and not schema.combine)
    features = pa.table({column.name: read[column.name] for column in schema.released})
    people = person_ids(text[schema.person], cells.reading.get("near_ids")) if schema.person else None
    if not labelled:
        return Rows(features, None, people)
    outcome = schema.outcome
    labels = outcome.read_labels(text[schema.label], cells.name, cells.rows_before + 1)
    measured, entered = (
        read[column.name].to_numpy(zero_copy_only=False) if column else None
        for column in (outcome.measure, outcome.entry_column)
    )
    if isinstance(outcome, Survival) and measured is not None:
        require_follow_up(outcome, labels, measured, entered, cells)
    return Rows(features, labels, people, measured, entered)


def combined_rows(rows: Rows, schema: Schema, cells: Cells, skip_unlabelled: bool) -> Rows:
    """The second step, which does nothing unless the schema has `combine`."""
    if not (schema.combine and schema.person):
        return rows
    if rows.labels is not None:
        attrition_of(rows, schema, count_times=False).require_even(cells.name)
    return _combined(_without(rows, rows.nameless(), f"person in {schema.person!r}", cells, skip_unlabelled), schema)


def attrition_of(rows: Rows, schema: Schema, count_times: bool = True) -> Attrition:
    assert rows.labels is not None
    return Attrition.of(schema.outcome, rows.labels, rows.measured if count_times else None, rows.nameless())


def require_even_losses(rows: Rows, schema: Schema, cells: Cells) -> None:
    """Refuse where leaving out the incomplete rows would pick rows by their outcome."""
    if rows.labels is None:
        return
    attrition_of(rows, schema).require_even(cells.name)
    if isinstance(schema.outcome, Survival) and rows.measured is not None:
        require_labels_whatever_the_time(schema.outcome, rows.labels, rows.measured, cells.name)


def complete_rows(rows: Rows, schema: Schema, cells: Cells, skip_unlabelled: bool) -> Rows:
    """The last step: only the rows that have their person and their outcome."""
    rows = _without(rows, rows.nameless(), f"person in {schema.person!r}", cells, skip_unlabelled)
    if rows.labels is None:
        return rows
    unlabelled = rows.labels < 0
    if rows.measured is not None:
        unlabelled |= np.isnan(rows.measured)
    if unlabelled.any():
        _require_no_column_lost(rows, unlabelled, schema, cells)
    what = f"label in {' or '.join(map(repr, schema.outcome.columns))}"
    if schema.combine and unlabelled.any() and not skip_unlabelled:
        raise PpmlError(
            f"{unlabelled.sum():,} people of {cells.name} have no {what} on any row. "
            f"Fill it in, or leave them out with {argument('skip_unlabelled', True)}."
        )
    return _without(rows, unlabelled, what, cells, skip_unlabelled)


def _without(rows: Rows, bad: NDArray[np.bool_], what: str, cells: Cells, skip: bool) -> Rows:
    if bad.any() and not skip:
        remedy = "" if rows.labels is None else f", or leave them out with {argument('skip_unlabelled', True)}"
        raise PpmlError(
            f"Row {bad.argmax() + cells.rows_before + 1} of {cells.name} has no {what} ({bad.sum():,} such rows). "
            f"Fill them in{remedy}."
        )
    return rows.take(np.flatnonzero(~bad)) if bad.any() else rows


def is_filled(cells: Any) -> NDArray[np.bool_]:
    """Which cells of a column of `Rows.features` are not missing."""
    filled = cells.is_valid() if pa.types.is_floating(cells.type) else pc.not_equal(cells, MISSING_VALUE)
    return filled.fill_null(False).to_numpy(zero_copy_only=False)


def lies_apart(filled: NDArray[np.bool_], unlabelled: NDArray[np.bool_]) -> bool:
    """Whether a column is filled in on the rows that have no label, and hardly on those that have one."""
    apart = filled[unlabelled]
    enough = min(apart.sum(), (~unlabelled).sum()) >= FEW_ROWS
    return bool(enough and filled[~unlabelled].mean() < HARDLY * apart.mean())


def _require_no_column_lost(rows: Rows, unlabelled: NDArray[np.bool_], schema: Schema, cells: Cells) -> None:
    columns = (column.name for column in schema.released if not schema.combine and not cells.takes_as_is(column.name))
    if lost := [name for name in columns if lies_apart(is_filled(rows.features[name]), unlabelled)]:
        raise PpmlError(
            f"{cells.name} has {listing(lost)} on other rows than the label, as REDCap's exports do, so leaving out "
            "the rows with no label would lose those values. Say in the schema how a person's rows combine: give "
            "their id the role `person`, and add `combine: last` (or first, mean, min or max)."
        )


def _combined(rows: Rows, schema: Schema) -> Rows:
    """Of each person's filled cells, the first, last, mean, least or greatest. A category's order is its list's."""
    assert rows.people is not None
    people, plain = rows.person_numbers(), "first" if schema.combine == "first" else "last"
    count = people.max(initial=-1) + 1

    def chosen(filled: NDArray[np.bool_], how: str | None, keys: NDArray[Any] | None = None) -> NDArray[np.int64]:
        """Each person's row, which is an empty one only where all are."""
        ranks = keys if keys is not None and how in ("min", "max") else np.arange(len(people))
        order = np.lexsort((ranks if how in ("first", "min") else -ranks, ~filled, people))
        return order[np.searchsorted(people[order], np.arange(count))]

    features = {}
    for column in schema.released:
        cells, listed = rows.features[column.name], column.type == "category"
        how, filled = column.combine or (plain if listed else schema.combine), is_filled(cells)
        keys = rows.codes(column) if listed else rows.numbers(column.name)
        if how == "mean":
            with np.errstate(invalid="ignore"):
                means = np.bincount(people[filled], keys[filled], count) / np.bincount(people, filled, count)
            features[column.name] = pa.array(means.round() if column.type == "integer" else means, from_pandas=True)
        else:
            features[column.name] = cells.take(chosen(filled, how, keys))
    if rows.labels is None:
        return Rows(pa.table(features).take(people), None, rows.people)
    labels = rows.labels[places := chosen(rows.labels >= 0, plain)]
    measured = None if rows.measured is None else rows.measured[chosen(~np.isnan(rows.measured), plain)]
    entered = None if rows.entered is None else rows.entered[chosen(~np.isnan(rows.entered), plain)]
    if rows.entered is not None and entered is not None and (abs(rows.entered - entered[people]) > 0).any():
        raise PpmlError(
            "A person's rows have different entries, as rows of start and stop do. Made into one row, they would give "
            "later values to earlier time. Remove `combine` from the schema."
        )
    return Rows(pa.table(features), labels, rows.people.take(places), measured, entered)


def sent_rows(cells: Cells, schema: Schema) -> Rows:
    """Rows that an owner has noised already: their dates are numbers, and a withheld cell stays null."""
    columns = tuple(replace(c, date=None, missing=(), decimal=".", combine=None) for c in schema.released)
    rows = typed_rows(cells, replace(schema, columns=columns, combine=None), labelled=False)
    titles = own_columns(cells.table.column_names, schema.exchanged(), False, cells.name)
    kept = {name: pc.if_else(cells.table[title].is_null(), None, rows.features[name]) for name, title in titles.items()}
    return Rows(pa.table(kept), None)


def _numbers(text: Text, columns: list[Column], cells: Cells) -> dict[str, pa.Array]:
    """1.234 is a fraction, unless there is cause for doubt. Then it is refused, and never read otherwise."""

    @cache
    def has_commas() -> bool:
        return any(values.shows_decimal(text[column.name], ",") for column in columns)

    def two_readings(column: Column, numbers: NDArray[np.float64]) -> NDArray[np.bool_]:
        """The cells in which the point may part the thousands."""
        written, none = text[column.name], np.zeros(len(numbers), bool)
        if not has_commas() and values.begins_with_a_fraction(written):  # spares most columns the search
            return none
        if not (unsure := values.doubtful(written, ".")).any():
            return none
        if values.shows_decimal(written, ".") and not values.shows_decimal(written, ","):
            return none
        suspect = column.type == "integer" or has_commas() or _fits_as_thousands(column, numbers, unsure, cells)
        return unsure if suspect else none

    read = {}
    for column in columns:
        written, mark = text[column.name], column.decimal or cells.reading.get("decimal")
        numbers, bad = values.numbers(written, mark)
        if not mark:
            bad = bad | two_readings(column, numbers)
        if column.missing:
            coded = np.isin(numbers, values.numbers(pa.array(column.missing))[0])
            if bad.any():
                coded |= bad & (values.codes(written, column.missing) >= 0)
            numbers, bad = np.where(coded, np.nan, numbers), bad & ~coded
        if bad.any():
            raise values.not_a_number(column.name, written, bad, cells.name, cells.rows_before + 1)
        read[column.name] = pa.array(cells.renaming.converted(column.name, numbers), from_pandas=True)
    return read


def _fits_as_thousands(column: Column, numbers: NDArray[np.float64], unsure: NDArray[np.bool_], cells: Cells) -> bool:
    """Whether 3.250 could be 3250: beside whole numbers like 980, or within the column's bounds."""
    others = abs(numbers[~unsure])
    if np.any((others >= THREE_DIGITS) & (others < 1000)) and np.median(abs(numbers[unsure])) < THREE_DIGITS:
        return True
    if not column.bounds:
        return False
    typical = cells.renaming.converted(column.name, 1000 * np.median(numbers[unsure], keepdims=True))[0]
    return bool(column.low <= typical <= column.high)


def _dates(text: Text, column: Column, schema: Schema, cells: Cells) -> pa.Array:
    assert column.date
    rule = column.date

    def days(name: str) -> NDArray[np.datetime64]:
        """A second column is read as the schema lists it, and otherwise as the first is."""
        listed = next((other for other in schema.columns if other.name == name), column)
        stated = listed.date or rule
        order = cells.reading.get("date_order") or stated.order or rule.order
        reading = DateRule(order=order, first_year=stated.first_year or rule.first_year)
        missing = *listed.missing, *column.missing
        found = read_days(text[name], reading, name, cells.name, cells.rows_before + 1, missing)
        if not cells.takes_as_is(name):
            require_real_days(found, name, cells.name)
        return found

    other = days(rule.other_column) if rule.other_column else None
    return pa.array(rule.numbers(days(column.name), other), from_pandas=True)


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
    place, code = values.matcher(column.values), values.matcher(column.missing)

    def spelled(cell: str | None) -> str | None:
        if place(cell) < 0 and (values.is_missing(cell) or code(cell) >= 0):
            cell = MISSING_VALUE if place(MISSING_VALUE) >= 0 else None
        return column.values[place(cell)] if place(cell) >= 0 else cell

    texts, places = values.distinct(cells)
    named = pa.array(list(map(spelled, texts.to_pylist())), pa.string())
    return pc.dictionary_encode(named).take(places) if coded else named.take(places)
