"""Suggesting a schema: whose rows these are, what stays at home, and which columns are sensitive."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ppml_hf.owner.noised_rows.exposure import cautions
from ppml_hf.owner.tables.judging.contents import Integers, read_contents
from ppml_hf.owner.tables.judging.label import judge_label
from ppml_hf.owner.tables.judging.persons import find_person
from ppml_hf.owner.tables.partition import partition
from ppml_hf.owner.tables.profile import Profile, Profiler
from ppml_hf.owner.tables.roles import Wishes, judge_role
from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.noised_rows.anonymity import exposure
from ppml_hf.public.people import person_ids
from ppml_hf.public.reporting import say, show_table, warn
from ppml_hf.public.tables import values
from ppml_hf.public.tables.rows import typed_rows
from ppml_hf.public.tables.schema import Column, K, Schema
from ppml_hf.public.tables.source import Cells, Renaming, open_table

__all__ = ["Plan", "Wishes", "plan_table", "suggest"]


@dataclass(frozen=True)
class Plan:
    schema: Schema
    reasons: dict[str, str]
    notes: list[str]
    warnings: list[str]

    def show(self) -> None:
        lines = [
            (c.name, c.role, "date" if c.date else c.type or "", self.reasons[c.name]) for c in self.schema.columns
        ]
        show_table(["column", "role", "type", "reason"], lines)
        for note in self.notes:
            say(note)
        for warning in self.warnings:
            warn(warning)


def plan_table(
    table: Any,
    label: str,
    *,
    person: str | None = None,
    per_row: bool = False,
    k: int = K,
    sensitive: Sequence[str] = (),
    clear: Sequence[str] = (),
    drop: Sequence[str] = (),
    only_named: bool = False,
    all_sensitive: bool = False,
    positive: str | None = None,
    date_order: str | None = None,
    renaming: Renaming = None,
    encoding: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
) -> Schema:
    """Suggest a schema from a private table, and log the reason for each column's role. Read it before you use it.

    Args:
        table: A DataFrame, a `Dataset`, or the path of a CSV, xlsx or Parquet file.
        label: The column to predict.
        person: The column that says whose row it is. By default it is looked for.
        per_row: Look for no such column, because no one has two rows.
        k: How many people must share a value before it is listed or left in the clear.
        sensitive: Columns to noise.
        clear: Columns to publish as they are, even if they look like identifiers.
        drop: Columns that never leave.
        only_named: Noise only age, sex, dates and `sensitive`. Identifiers are still dropped.
        all_sensitive: Noise every column that is not dropped or named in `clear`.
        positive: The class that counts as a finding. By default it is proposed, where there are two.
        date_order: "dmy", "mdy" or "ymd", for dates whose cells leave a doubt.
        renaming: A map of your columns and values to shared ones, or its YAML file.
        encoding: A CSV file's encoding, if it is not UTF-8.
        header: Whether a file's first row holds the names of its columns.
        decimal: The decimal mark, "." or ",", where there is a doubt.

    Returns:
        The schema, in which all that was read off the rows is marked `from_data`.

    Example:
        >>> planned = ppml_hf.plan_table(frame, "ill", person="patient_id", all_sensitive=True)
        >>> planned.person, [column.name for column in planned.sensitive]
        ('patient_id', ['age', 'sex', 'marker', 'ward'])
    """
    wishes = Wishes(label, k, person, per_row, sensitive, clear, drop, only_named, all_sensitive, positive, date_order)
    plan = suggest(open_table(table, encoding, header, decimal, renaming), wishes)
    plan.show()
    return plan.schema


def suggest(cells: Cells, wishes: Wishes) -> Plan:
    """Shows nothing, and writes nothing."""
    wishes = wishes.resolved(cells.table.column_names)
    columns, k = read_contents(cells, cells.table.column_names), wishes.k
    roles = {name: ("drop", f"named with {argument('drop')}") for name in wishes.drop}
    person, why = wishes.person, f"named with {argument('person')}"
    if not person and not wishes.per_row:
        free = [name for name in columns if name not in (wishes.label, *wishes.sensitive, *wishes.clear)]
        if found := find_person(columns, free, k):
            person, why = found.column.name, found.reason
    people = np.arange(cells.table.num_rows)
    if person:
        roles[person], people = ("person", why), values.distinct(person_ids(cells.table[person]))[1]
    label = judge_label(columns.pop(wishes.label), people, k)

    profiler = Profiler(people, k, cells.name, wishes.date_order)
    profiles: dict[str, Profile] = {}
    for name in [name for name in columns if name not in roles]:
        role, why, profile = judge_role(columns[name], wishes, profiler)
        roles |= {name: (role, why)} if role else {}
        profiles |= {name: profile} if profile else {}
    if not profiles:
        reasons = listing(f"{name} ({why})" for name, (_, why) in roles.items())
        raise PpmlError(f"No column is left to release: {reasons}. Name a measurement with {argument('sensitive')}.")
    shown = [label.numbers, *(profiles[name].codes for name in profiles if roles.get(name, ("",))[0] == "clear")]
    roles |= partition(shown, {name: own.codes for name, own in profiles.items() if name not in roles}, people, k)

    entries = tuple(
        replace(profiles[name].column, role=roles[name][0]) if name in profiles else Column(name, roles[name][0])
        for name in columns
    )
    positive = label.positive if wishes.positive is None else _named_class(wishes.positive, label.classes)
    schema = Schema(wishes.label, label.classes, entries, positive, k, from_data=True)
    notes, warnings = _remarks(cells, schema, people)
    if label.merged:
        warnings.append(f"{label.merged} class(es) of fewer than {k} people are listed only as {values.OTHER_VALUE}.")
    return Plan(schema, {name: why for name, (_, why) in roles.items()}, notes, warnings)


def _named_class(name: object, classes: tuple[str, ...]) -> str:
    if (place := values.matcher(classes)(str(name))) < 0:
        raise PpmlError(f"{argument('positive')} must be one of the classes: {listing(classes)}.")
    return classes[place]


def _remarks(cells: Cells, schema: Schema, people: Integers) -> tuple[list[str], list[str]]:
    rows, total = typed_rows(cells, schema, skip_unlabelled=True), cells.table.num_rows
    if schema.person:
        notes = [
            f"{schema.person} is the person: {total:,} rows belong to {len(np.unique(people)):,} people, and ε will "
            f"cover all of a person's rows together. If that is wrong, pass {argument('person')} or "
            f"{argument('per_row', True)}."
        ]
    else:
        notes = [
            "No column is marked as the person, so ε will be per row, and a person with five rows gets five times that "
            f"ε. If a column says whose row it is, name it with {argument('person')}."
        ]
    if dropped := [column.name for column in schema.columns if column.role == "drop"]:
        notes.append(f"Dropped: {listing(dropped, 40)}. To keep one that identifies no one: {argument('sensitive')}.")
    if schema.positive is not None:
        notes.append(f"The class {schema.positive} counts as a finding. {argument('positive')} names the other one.")
    notes.append(
        f"The clear columns and the label still single out {exposure(rows, schema).rows:,} of {len(rows):,} rows, "
        f"which are in groups of fewer than {schema.k} people."
    )
    warnings = cautions(rows, schema)
    if lacking := total - len(rows):
        what = "no label" + (" or no person" if schema.person else "")
        warnings.append(f"{lacking:,} rows have {what}. Leave them out with {argument('skip_unlabelled', True)}.")
    return notes, warnings
