"""Cells as the types that a schema gives them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.people import person_ids
from ppml_hf.public.storage.column_names import find_column
from ppml_hf.public.tables import values
from ppml_hf.public.tables.dates import DateRule, read_days
from ppml_hf.public.tables.outcomes import Survival
from ppml_hf.public.tables.schema import MAX_BOUND, Column, Schema
from ppml_hf.public.tables.source import Cells
from ppml_hf.public.tables.values import MISSING_VALUE, OTHER_VALUE
from ppml_hf.public.tables.vocabulary import may_name_the_person

Text = dict[str, Any]  # columns of cells, under the schema's names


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

    def person_numbers(self) -> NDArray[np.int64]:
        """From 0, one for each person. Without a person column, each row is a person."""
        return np.arange(len(self)) if self.people is None else values.distinct(self.people)[1]


def own_columns(names: list[str], schema: Schema, labelled: bool, source: str) -> dict[str, str]:
    """What the table calls each column that the schema needs."""
    columns = _columns_read(schema, labelled)
    others = (column.date.other_column for column in columns if column.date)
    wanted = [*(c.name for c in columns), *others, schema.person, schema.label if labelled else None]
    exact, present = {*schema.outcome.columns, *(column.name for column in schema.columns)}, set(names)
    spare = [name for name in names if name not in exact]
    found = {name: name if name in present else find_column(name, spare) for name in wanted if name}
    if missing := [name for name, own in found.items() if own is None]:
        person = f" {argument('person')} names another column for the person." if schema.person in missing else ""
        raise PpmlError(
            f"{source} has no column {listing(missing)}. Rename its own with {argument('renaming')}, or add it.{person}"
        )
    return {name: own for name, own in found.items() if own}


def _columns_read(schema: Schema, labelled: bool) -> list[Column]:
    """The released columns, then the outcome's number or times. A dropped column of that name says how to read it."""
    columns, listed = schema.released, {column.name: column for column in schema.columns}
    for column in schema.outcome.numeric_columns if labelled else ():
        stated = listed.get(column.name, column)
        missing = stated.missing or column.missing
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
    cells.renaming.require_known(schema, cells.table.column_names, cells.name)
    if schema.combine and not schema.person:  # as in a model, whose schema does not name that column
        spare = (name for name in cells.table.column_names if all(name != own.name for own in schema.released))
        schema = schema.with_person(next(filter(may_name_the_person, spare), None))
    found = own_columns(cells.table.column_names, schema, labelled, cells.name)
    text, columns = {name: cells.table[own] for name, own in found.items()}, _columns_read(schema, labelled)
    read = _numbers(text, [c for c in columns if c.type != "category" and not c.date], cells)
    for column in columns:
        if column.date:
            read[column.name] = _dates(text, column, schema, cells)
        elif column.type == "category":
            read[column.name] = _categories(text[column.name], column, coded and not schema.combine)
    labels = schema.outcome.read_labels(text[schema.label], cells.name, cells.rows_before + 1) if labelled else None
    people = person_ids(text[schema.person], cells.reading.get("near_ids")) if schema.person else None
    measured, entered = (
        read[column.name].to_numpy(zero_copy_only=False) if labelled and column else None
        for column in (schema.outcome.measure, schema.outcome.entry_column)
    )
    features = pa.table({column.name: read[column.name] for column in schema.released})
    rows = Rows(features, labels, people, measured, entered)
    if labelled and isinstance(schema.outcome, Survival):
        _require_follow_up(rows, schema.outcome, cells)
    if people is not None:
        nobody = people.is_null().to_numpy(zero_copy_only=False)
        rows = _without(rows, nobody, f"person in {schema.person!r}", cells, skip_unlabelled)
    if schema.combine and schema.person:
        rows = _combined(rows, schema)
    if rows.labels is None:
        return rows
    if (unlabelled := (rows.labels < 0) | (rows.measured is not None and np.isnan(rows.measured))).any():
        _require_no_column_lost(rows, unlabelled, schema, cells)
    what = f"label in {' or '.join(map(repr, schema.outcome.columns))}"
    if schema.combine and unlabelled.any() and not skip_unlabelled:
        raise PpmlError(
            f"{unlabelled.sum():,} people of {cells.name} have no {what} on any row. "
            f"Fill it in, or leave them out with {argument('skip_unlabelled', True)}."
        )
    return _without(rows, unlabelled, what, cells, skip_unlabelled)


def _require_follow_up(rows: Rows, outcome: Survival, cells: Cells) -> None:
    """Each row that has an outcome needs a stretch of time in which it could have had the event."""

    def refuse(bad: NDArray[np.bool_], fault: str, remedy: str) -> None:
        if bad.any():
            row = bad.argmax() + cells.rows_before + 1
            raise PpmlError(f"Row {row} of {cells.name} has {fault} ({bad.sum():,} such rows). {remedy}")

    assert rows.labels is not None and rows.measured is not None
    mend = "Mend the cell, or name its code under `missing` in the schema's `outcome`."
    refuse(rows.measured < 0, f"a negative time in {outcome.time!r}", mend)
    if rows.entered is None:
        return
    entry, time = repr(outcome.entry), repr(outcome.time)
    one_clock = f"Count {entry} and {time} from the same moment, in the same unit."
    refuse(rows.entered < 0, f"a negative entry in {entry}", f"{one_clock} Write 0 for a row followed from the start.")
    refuse(
        np.isnan(rows.entered) & ~np.isnan(rows.measured) & (rows.labels >= 0),
        f"no entry in {entry}",
        "Fill it in: 0 where the row was followed from the start.",
    )
    refuse(rows.entered > rows.measured, f"its entry in {entry} after its time in {time}", one_clock)
    refuse(
        (rows.entered == rows.measured) & (rows.labels == outcome.positive_number),
        f"its event at the very moment of its entry in {entry}, so it was never at risk",
        f"If the event came later that day, add half a day to {time}. If it came before, remove the row.",
    )


def _without(rows: Rows, bad: NDArray[np.bool_], what: str, cells: Cells, skip: bool) -> Rows:
    if bad.any() and not skip:
        remedy = "" if rows.labels is None else f", or leave them out with {argument('skip_unlabelled', True)}"
        raise PpmlError(
            f"Row {bad.argmax() + cells.rows_before + 1} of {cells.name} has no {what} ({bad.sum():,} such rows). "
            f"Fill them in{remedy}."
        )
    return rows.take(np.flatnonzero(~bad)) if bad.any() else rows


def is_filled(cells: Any) -> NDArray[np.bool_]:
    """Of a column of `Rows.features`."""
    filled = cells.is_valid() if pa.types.is_floating(cells.type) else pc.not_equal(cells, MISSING_VALUE)
    return filled.fill_null(False).to_numpy(zero_copy_only=False)


def lies_apart(filled: NDArray[np.bool_], unlabelled: NDArray[np.bool_]) -> bool:
    """Whether a column is filled in on the rows that have no label, and hardly on those that have one."""
    apart = filled[unlabelled]
    return bool(apart.sum() >= 5 and (~unlabelled).sum() >= 5 and filled[~unlabelled].mean() < apart.mean() / 5)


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
    own = own_columns(cells.table.column_names, schema.exchanged(), False, cells.name)
    kept = {name: pc.if_else(cells.table[own[name]].is_null(), None, rows.features[name]) for name in own}
    return Rows(pa.table(kept), None)


def _numbers(text: Text, columns: list[Column], cells: Cells) -> dict[str, pa.Array]:
    """1.234 is a fraction, unless the table gives cause for doubt. Then it is refused, and never read otherwise."""

    @cache
    def has_commas() -> bool:
        return any(values.shows_decimal(text[column.name], ",") for column in columns)

    read = {}
    for column in columns:
        own, mark = text[column.name], column.decimal or cells.reading.get("decimal")
        numbers, bad = values.numbers(own, mark)
        if not mark and (column.type == "integer" or has_commas()) and (unsure := values.doubtful(own, ".")).any():
            bad = bad | (unsure & (values.shows_decimal(own, ",") or not values.shows_decimal(own, ".")))
        if column.missing:
            codes = values.numbers(pa.array(column.missing))[0]
            coded = np.isin(numbers, codes) | (bad.any() and bad & (values.codes(own, column.missing) >= 0))
            numbers, bad = np.where(coded, np.nan, numbers), bad & ~coded
        if bad.any():
            raise values.not_a_number(column.name, own, bad, cells.name, cells.rows_before + 1)
        read[column.name] = pa.array(cells.renaming.converted(column.name, numbers), from_pandas=True)
    return read


def _dates(text: Text, column: Column, schema: Schema, cells: Cells) -> pa.Array:
    assert column.date
    rule = column.date

    def days(name: str) -> NDArray[np.datetime64]:
        own = column if name == column.name else next((c for c in schema.columns if c.name == name), column)
        stated = own.date or rule
        order = cells.reading.get("date_order") or stated.order or rule.order
        written = (
            pc.if_else(values.codes(text[name], own.missing) >= 0, None, text[name]) if own.missing else text[name]
        )
        reading = DateRule(order=order, first_year=stated.first_year or rule.first_year)
        return read_days(written, reading, name, cells.name, cells.rows_before + 1)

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
