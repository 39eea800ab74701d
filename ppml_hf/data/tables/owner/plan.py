"""Suggesting a schema: whose rows these are, what stays at home, and which columns are sensitive."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from ppml_hf.data.people import person_numbers
from ppml_hf.data.tables import vocabulary
from ppml_hf.data.tables.outcomes import Classes, Number, Survival
from ppml_hf.data.tables.owner import dictionaries
from ppml_hf.data.tables.owner.judging.contents import Integers, RawColumn, read_contents
from ppml_hf.data.tables.owner.judging.identifiers import FEW
from ppml_hf.data.tables.owner.judging.label import is_filled_for_one_class
from ppml_hf.data.tables.owner.judging.persons import find_person
from ppml_hf.data.tables.owner.outcome_draft import draft_outcome
from ppml_hf.data.tables.owner.profile import Profile, Profiler
from ppml_hf.data.tables.owner.roles import Wishes, judge_role, partition
from ppml_hf.data.tables.rows import (
    Rows,
    attrition_of,
    combined_rows,
    complete_rows,
    every_row,
    lies_apart,
    require_even_losses,
)
from ppml_hf.data.tables.schema import Column, K, Schema
from ppml_hf.data.tables.source import Cells, Reading, open_table
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.noised_rows.anonymity import exposure
from ppml_hf.noised_rows.owner.exposure import GIVEN_AWAY, cautions, giveaways
from ppml_hf.reporting import say, show_table

__all__ = ["Plan", "Wishes", "make_plan", "plan_table", "suggest"]
HEADER = ("column", "role", "type", "range", "reason")
Roles = dict[str, tuple[str, str]]  # each column's role, and the reason
MOST_NAMED = 40  # columns in one note
LOWEST = 10  # a column's lowest numbers above 0, whose spacing the gap to 0 is held against
ZEROS, GAPS = 3, 3  # how many zeros, and how many such spaces below the others, are worth a note


@dataclass(frozen=True)
class Plan:
    """A schema with what its owner should read. The reasons tell of private rows, so they are never saved."""

    schema: Schema
    reasons: dict[str, str]
    notes: list[str]

    def show(self) -> None:
        show_table(HEADER, self._lines())
        for note in self._remarks():
            say(note)

    def __str__(self) -> str:
        lines = [HEADER, *self._lines()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
        return "\n".join([*table, "", *self._remarks()])

    def _lines(self) -> list[tuple[str, ...]]:
        def shown(column: Column) -> str:
            if column.bounds:
                return f"{column.low:g} to {column.high:g}"
            return listing(column.values, 3) if column.released else ""

        columns = self.schema.columns
        return [(c.name, c.role, "date" if c.date else c.type or "", shown(c), self.reasons[c.name]) for c in columns]

    def _remarks(self) -> list[str]:
        schema, outcome = self.schema, self.schema.outcome
        if isinstance(outcome, Number):
            what = "a number from {:g} to {:g}".format(*outcome.bounds)
        elif isinstance(outcome, Survival):
            what = f"the event {schema.positive} after the time in {outcome.time}, followed up to {outcome.horizon:g}"
            what += f", with each row at risk from the time in {outcome.entry}" if outcome.entry else ""
        else:
            finding = f", of which {schema.positive} is the finding" if schema.positive else ""
            what = f"a class ({listing(outcome.classes)}){finding}"
        flags = listing([argument("outcome"), argument("positive")]) if schema.positive else argument("outcome")
        remarks = [f"The outcome {schema.label} is {what}. To change that: {flags}.", *self.notes]
        if coded := [f"{c.name} ({listing(c.missing)})" for c in schema.released if c.missing]:
            remarks.append(f"These cells seem to be codes, and are listed as `missing`: {listing(coded, MOST_NAMED)}.")
        left = ["the roles, types and outcome, under the mark at the top"] if schema.from_data else []
        for what in ("bounds", "values"):
            if marked := [c.name for c in schema.released if c.from_data and getattr(c, what)]:
                left.append(f"the {what} of {listing(marked, MOST_NAMED)}")
        if left:
            remarks.append(
                "Left to fill in before a release, from a textbook or the protocol. Confirm or replace each, and "
                "remove its `from_data` mark (in Python, with `schema.as_public`):"
            )
        return remarks + [f"  - {item}" for item in left]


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
    outcome: str | None = None,
    time: str | None = None,
    entry: str | None = None,
    horizon: float | None = None,
    combine: str | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    metadata_only: bool = False,
    **reading: Unpack[Reading],
) -> Schema:
    """Draft a schema from a table or its data dictionary. Print it, or show it in a notebook, to see the reasons.

    Args:
        table: A DataFrame, a `Dataset`, or a file: CSV, xlsx, Parquet, SPSS, Stata, SAS, or a REDCap data dictionary.
        label: The column to predict.
        person: The column that says whose row it is. By default it is looked for.
        per_row: Look for no such column, because no one has two rows.
        k: How many people must share a value before it is listed or left in the clear.
        sensitive: Columns to noise.
        clear: Columns to publish as they are, even if they look like identifiers.
        drop: Columns that never leave.
        only_named: Noise only age, sex, dates and `sensitive`, and let the rest single people out.
        all_sensitive: Noise every column that is not dropped or named in `clear`.
        positive: The class that counts as a finding. By default it is proposed, where there are two.
        outcome: "classes", "number" or "survival". By default it is proposed.
        time: The column with the time of follow-up, for survival.
        entry: The column with the time at which each row's follow-up begins. By default it is looked for.
        horizon: When follow-up ends, in the unit of `time`.
        combine: How a person's rows become one: "first", "last", "mean", "min" or "max".
        bounds: Public ranges by column, such as `{"crp": (0, 500)}`.
        metadata_only: Read no row of an SPSS, Stata or SAS file, and draft from its labels alone.
        **reading: How to read the table, here and in every function that takes one. `renaming` is a map of your
            names, values and units to shared ones, or its YAML file. `encoding` is that of the text. `header` says
            whether there is one, `header_rows` how many rows it takes, and `sheet` picks a workbook's sheet.
            `decimal` ("." or ",") and `date_order` ("dmy", "mdy" or "ymd") settle cells that read two ways.
            `near_ids` says whether ids that nearly match are the "same" person or "different" people. `as_is` lists
            columns to take although they do not fit the schema.

    Returns:
        The schema. What was read off the rows is marked `from_data`, and a release refuses it until `as_public`.

    Example:
        >>> draft = ppml_hf.plan_table(frame, "ill", person="patient_id", all_sensitive=True)
        >>> draft.person, [column.name for column in draft.sensitive]
        ('patient_id', ['age', 'sex', 'marker', 'ward'])
    """
    roles = person, per_row, sensitive, clear, drop, only_named, all_sensitive
    wishes = Wishes(label, k, *roles, positive, outcome, time, horizon, combine, bounds or {}, entry)
    plan = make_plan(table, wishes, metadata_only, **reading)
    plan.show()
    return replace(plan.schema, notes=str(plan))


def make_plan(table: Any, wishes: Wishes, metadata_only: bool = False, **reading: Unpack[Reading]) -> Plan:
    """From a description of the columns where `table` is one, and else from its rows."""
    if metadata_only:
        return Plan(*dictionaries.drafted(dictionaries.statistics_fields(table, reading.get("encoding")), wishes))
    cells = open_table(table, **reading)
    if fields := dictionaries.redcap_fields(cells):
        return Plan(*dictionaries.drafted(fields, wishes))
    plan = suggest(cells, wishes)
    labels = dictionaries.column_labels(table, reading.get("encoding"))
    shared_labels = {cells.renaming.shared(name): label for name, label in labels.items()}
    return replace(plan, schema=dictionaries.labelled(plan.schema, shared_labels))


def suggest(cells: Cells, wishes: Wishes) -> Plan:
    """Draft a plan from private rows. It shows nothing, and writes nothing."""
    names = cells.table.column_names
    cells.renaming.require_known(None, names, cells.name)
    wishes = wishes.resolved(names)
    columns, k = read_contents(cells, names), wishes.k
    roles = {name: ("drop", "it is REDCap's bookkeeping") for name in names if name.startswith("redcap_")}
    roles = {name: role for name, role in roles.items() if name not in (*wishes.sensitive, *wishes.clear)}
    roles |= {name: ("drop", f"named with {argument('drop')}") for name in wishes.drop}
    people, combine = np.arange(cells.table.num_rows), wishes.combine
    if found := _person(cells, columns, wishes):
        roles[found[0]] = "person", found[1]
        people = person_numbers(cells.table[found[0]], f"{found[0]!r} of {cells.name}", cells.reading.get("near_ids"))
        people = np.where(people < 0, people.max() + 1, people)
        unlabelled = ~columns[wishes.label].present
        apart = (lies_apart(column.present, unlabelled) for name, column in columns.items() if name not in roles)
        combine = combine or ("last" if any(apart) else None)

    profiler = Profiler(people, k, cells.name, cells.reading.get("date_order"), cells.renaming)
    draft = draft_outcome(columns, replace(wishes, person=found[0]) if found else wishes, profiler)
    outcome, labels, later = draft.outcome, draft.labels, dict(draft.later)
    del columns[wishes.label]
    for name in columns.keys() - {*wishes.sensitive, *wishes.clear}:
        if is_filled_for_one_class(columns[name], labels, k):
            later[name] = "it is filled in for one class only, so it gives the outcome away"
    roles = {name: ("drop", why) for name, why in later.items()} | roles
    profiles: dict[str, Profile] = {}
    for name in [name for name in columns if name not in roles]:
        role, why, profile = judge_role(columns[name], wishes, profiler)
        if role:
            roles[name] = role, why
        elif combine:
            roles[name] = "sensitive", "a person's rows combine"
        if profile:
            profiles[name] = profile
    if not profiles:
        reasons = listing(f"{name} ({why})" for name, (_, why) in roles.items())
        raise PpmlError(f"No column is left to release: {reasons}. Name a measurement with {argument('sensitive')}.")
    shown = [labels, *(profiles[name].codes for name in profiles if roles.get(name, ("",))[0] == "clear")]
    undecided = {name: profile.codes for name, profile in profiles.items() if name not in roles}
    roles |= partition(shown, undecided, people, k)

    def in_its_role(name: str) -> Column:
        role = roles[name][0]
        return replace(profiles[name].column, role=role) if name in profiles else Column(name, role)

    def drafted() -> Schema:
        entries = tuple(wishes.bounded(in_its_role(name)) for name in columns)
        least = 1 if wishes.only_named else k
        return Schema(wishes.label, outcome.classes, entries, outcome.positive, least, True, outcome, combine=combine)

    schema = drafted()
    lenient = replace(cells, reading=cells.reading | {"as_is": names, "date_order": None})
    incomplete = combined_rows(every_row(lenient, schema), schema, lenient, skip_unlabelled=True)
    rows = complete_rows(incomplete, schema, lenient, skip_unlabelled=True)
    while not wishes.only_named and (telling := _telling(rows, schema, wishes)):
        roles |= telling
        schema = drafted()
    notes = [*draft.notes, *_notes_on_people(cells, schema, people)]
    if lacking := len(incomplete) - len(rows):
        notes.append(_note_on_gaps(lacking, incomplete, schema, cells))
    notes += _notes_on_columns(schema, rows, [columns[name] for name in profiles], k)
    return Plan(schema, {name: why for name, (_, why) in roles.items()}, notes)


def _person(cells: Cells, columns: dict[str, RawColumn], wishes: Wishes) -> tuple[str, str] | None:
    """The column, and the reason."""
    if wishes.person or wishes.per_row:
        return (wishes.person, f"named with {argument('person')}") if wishes.person else None
    if cells.repeating_index in columns and cells.repeating_index != "index":
        return cells.repeating_index, "it is the table's index, and repeats"
    named = wishes.label, wishes.time, wishes.entry, *wishes.sensitive, *wishes.clear
    free = [name for name in columns if name not in named]
    if found := find_person(columns, free, wishes.k):
        return found.column.name, found.reason
    headed = (name for name in free if vocabulary.may_name_the_person(name))
    repeating = (name for name in headed if FEW < columns[name].count < columns[name].present.sum())
    whole = (
        name for name in repeating if not (columns[name].finite % 1).any() and not (columns[name].finite < 0).any()
    )
    return next(((name, "it is headed like a person's id, and repeats") for name in whole), None)


def _telling(rows: Rows, schema: Schema, wishes: Wishes) -> Roles:
    """The clear columns that would undo the noise on a sensitive one."""
    found = giveaways(rows, schema, GIVEN_AWAY) if schema.clear else {}
    settled = schema.label, *wishes.clear
    pairs = ((clear, name) for name, telling in found.items() for clear in telling if clear not in settled)
    return {clear: ("sensitive", f"it would give {name} away") for clear, name in pairs}


def _notes_on_people(cells: Cells, schema: Schema, people: Integers) -> list[str]:
    total, count = cells.table.num_rows, len(np.unique(people))
    if schema.person:
        notes = [
            f"{schema.person} is the person: {total:,} rows belong to {count:,} people, and ε will cover all of a "
            f"person's rows together. If that is wrong, pass {argument('person')} or {argument('per_row', True)}."
        ]
    else:
        notes = [f"ε will be per row. If a column says whose row it is, name it with {argument('person')}."]
    if schema.combine:
        notes.append(
            f"Each person's rows become one, by `combine: {schema.combine}`. {argument('combine')} changes that."
        )
    return notes


def _note_on_gaps(lacking: int, rows: Rows, schema: Schema, cells: Cells) -> str:
    try:
        require_even_losses(rows, schema, cells)
        attrition_of(rows, schema).require_no_blank_class(cells.name)
    except PpmlError as refusal:
        return f"A release will refuse this table as it is. {refusal}"
    if schema.combine:
        what = "people have no label"
    else:
        what = "rows have no label or no person" if schema.person else "rows have no label"
    return f"{lacking:,} {what}. Leave them out with {argument('skip_unlabelled', True)}."


def _notes_on_columns(schema: Schema, rows: Rows, released: list[RawColumn], k: int) -> list[str]:
    notes = []
    if any(column.role == "drop" for column in schema.columns):
        notes.append(f"To keep a dropped column, name it with {argument('sensitive')}.")
    coded = {column.name for column in schema.columns if "0" in column.missing}
    if zeros := [column.name for column in released if column.name not in coded and _has_stray_zeros(column)]:
        named = listing(zeros, MOST_NAMED)
        notes.append(f"0 lies far from the other numbers of {named}. If it means missing, add `missing: [0]`.")
    if schema.clear and isinstance(schema.outcome, Classes):
        notes += cautions(rows, schema)
        notes.append(
            f"The clear columns and the label single out {exposure(rows, replace(schema, k=k)).rows:,} of "
            f"{len(rows):,} rows, which are in groups of fewer than {k} people."
        )
    return notes


def _has_stray_zeros(column: RawColumn) -> bool:
    """A blood pressure of 0, where the others begin at 40."""
    if column.kind != "number" or column.count <= FEW:
        return False
    if column.finite.min() != 0 or np.sum(column.finite == 0) < ZEROS:
        return False
    steps = np.diff(np.unique(column.finite)[: LOWEST + 1])
    return bool(steps[0] > GAPS * steps[1:].mean())
