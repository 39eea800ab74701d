"""A schema from a description of the columns: a REDCap data dictionary, or a statistics file's metadata.

No patient is read, so the draft is public and has no `from_data` mark.
"""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ppml_hf.owner.tables.judging.label import follow_up_times, later_columns, proposed_positive
from ppml_hf.owner.tables.profile import AGES
from ppml_hf.owner.tables.roles import Wishes
from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.tables import statistics_files, values, vocabulary
from ppml_hf.public.tables.dates import DateRule
from ppml_hf.public.tables.fit import MISSING_CODES
from ppml_hf.public.tables.header import UNIT
from ppml_hf.public.tables.outcomes import Classes, Number, Outcome, Survival
from ppml_hf.public.tables.schema import Column, Schema
from ppml_hf.public.tables.source import Cells
from ppml_hf.public.tables.vocabulary import mentions

# The headings, as the web page and as the API write them.
REDCAP = {
    "name": "variablefieldname|fieldname",
    "type": "fieldtype",
    "choices": "(select)?choices.*",
    "note": "fieldnote",
    "validation": "textvalidationtype.*",
    "low": "textvalidationmin",
    "high": "textvalidationmax",
    "identifier": "identifier",
}
DATE_FORMATS = r"(?i)%-?t?[dc].*|[aejs]?date.*|(ddmmyy|mmddyy|yymmdd|e8601d).*"  # of Stata, SPSS and SAS


@dataclass(frozen=True)
class Field:
    """A column as it is described. It is in the role `drop`, which needs no range, or else `person`."""

    column: Column
    withheld: str | None = None  # why it must not leave
    labels: tuple[str, ...] = ()  # of its values, where those are codes


def redcap_fields(cells: Cells) -> list[Field] | None:
    """None for a table that is no data dictionary. Values are the codes of a raw export."""
    titles = {"".join(vocabulary.words(name)): name for name in cells.table.column_names}
    found = {
        key: own for key, pattern in REDCAP.items() for title, own in titles.items() if re.fullmatch(pattern, title)
    }
    if not found.keys() >= {"name", "type", "choices"}:
        return None
    rows = cells.table.select(list(found.values())).rename_columns(list(found)).to_pylist()
    entries = [{key: row.get(key) or "" for key in REDCAP} for row in rows if row["name"]]
    others = (field for entry in entries[1:] for field in _redcap_field(entry))
    return [Field(Column(entry["name"], "person")) for entry in entries[:1]] + list(others)


def _redcap_field(entry: dict[str, str]) -> list[Field]:
    name, kind, validation = entry["name"], entry["type"].lower(), entry["validation"].lower()
    withheld = "the dictionary marks it as an identifier" if entry["identifier"].lower() == "y" else None
    listed = "0, No | 1, Yes" if kind in ("yesno", "truefalse") else entry["choices"]
    choices = {code.strip(): text.strip() for code, _, text in (own.partition(",") for own in listed.split("|"))}
    choices.pop("", None)
    if kind == "descriptive":
        return []
    if kind == "checkbox":
        boxes = (f"{name}___{re.sub(r'[^a-z0-9]', '_', code.lower())}" for code in choices)
        return [Field(Column(box, "drop", "category", values=("0", "1")), withheld, ("No", "Yes")) for box in boxes]
    if kind in ("radio", "dropdown", "yesno", "truefalse") and choices:
        return [Field(Column(name, "drop", "category", values=tuple(choices)), withheld, tuple(choices.values()))]
    ends = entry["low"], entry["high"]
    if validation.startswith("date"):
        years = (found[0] if (found := re.search(r"\d{4}", end)) else "" for end in ends)
        return [Field(Column(name, "drop", "integer", _bounds(*years), date=DateRule()), withheld)]
    if kind == "slider":
        return [Field(Column(name, "drop", "integer", _bounds(ends[0] or "0", ends[1] or "100")), withheld)]
    if kind == "calc" or validation.startswith(("integer", "number")):
        whole = "integer" if validation == "integer" else "real"
        unit = entry["note"] if UNIT.fullmatch(entry["note"]) else None
        return [Field(Column(name, "drop", whole, _bounds(*ends), unit=unit), withheld)]
    return [Field(Column(name, "drop"), withheld or "it is free text or a file")]


def _bounds(low: str, high: str) -> tuple[float, float] | None:
    start, end = values.numbers(values.as_text([low, high]))[0]
    return (float(start), float(end)) if start < end else None


def statistics_fields(table: Any, encoding: str | None) -> list[Field]:
    if not isinstance(table, str | Path) or not statistics_files.is_one(Path(table)):
        raise PpmlError(f"{argument('metadata_only', True)} needs an SPSS, Stata or SAS file.")
    metadata = statistics_files.read_metadata(Path(table), encoding)
    labels = statistics_files.value_labels(metadata)
    return [_statistics_field(name, labels.get(name, {}), metadata) for name in metadata.column_names]


def _statistics_field(name: str, labels: dict[str, str], metadata: Any) -> Field:
    """Labels on both ends of a scale, or on codes such as 999 alone, do not make a category of a number."""
    stored, spans = metadata.readstat_variable_types[name], metadata.missing_ranges.get(name, ())
    if stored == "string":
        listed = tuple(dict.fromkeys(own for code, own in labels.items() if all(code != span["lo"] for span in spans)))
        return Field(Column(name, "drop", "category", values=listed), None if listed else "it is free text")
    if re.fullmatch(DATE_FORMATS, metadata.original_variable_types.get(name) or ""):
        return Field(Column(name, "drop", "integer", date=DateRule()))
    numbers = dict(zip(labels, values.numbers(values.as_text(labels))[0], strict=True))
    declared = (code for code, own in numbers.items() if np.isnan(own) or any(s["lo"] <= own <= s["hi"] for s in spans))
    kept = sorted(labels.keys() - set(declared), key=numbers.__getitem__)
    plain = [numbers[code] for code in kept if numbers[code] not in MISSING_CODES]
    scale = len(plain) == 2 and plain[1] - plain[0] > 2
    if len(plain) > 1 and not scale:
        return Field(Column(name, "drop", "category", values=tuple(dict.fromkeys(labels[code] for code in kept))))
    bounds = (float(plain[0]), float(plain[1])) if scale else None
    missing = tuple(code for code in kept if numbers[code] in MISSING_CODES)
    return Field(Column(name, "drop", "integer" if "int" in stored else "real", bounds, missing=missing))


def drafted(described: list[Field], wishes: Wishes) -> tuple[Schema, dict[str, str], list[str]]:
    """The schema, each column's reason, and notes. With no rows to judge k-anonymity by, all that leaves is noised."""
    wishes = wishes.resolved([field.column.name for field in described])
    fields = {field.column.name: replace(field, column=wishes.bounded(field.column)) for field in described}
    label, named = fields.pop(wishes.label), (*wishes.sensitive, *wishes.clear)
    free = {name: field.column for name, field in fields.items() if name not in named}
    headed = (n for n, own in free.items() if own.role == "person" or vocabulary.may_name_the_person(n))
    person = wishes.person or (None if wishes.per_row else next(headed, None))
    numbers = (name for name, own in free.items() if own.type in ("integer", "real") and not own.date)
    times = [*filter(None, [wishes.time]), *follow_up_times(wishes.label, numbers)]
    later = later_columns(free, times, [name for name, own in free.items() if own.date])
    later |= dict.fromkeys(wishes.drop, f"named with {argument('drop')}")
    time = next((name for name in times if name not in wishes.drop), None)
    outcome = _outcome(label, fields[time].column if time else None, wishes)

    columns, reasons, unbounded = [], {}, []
    for name, field in fields.items():
        column = field.column
        if not column.bounds and not column.date and column.type != "category" and vocabulary.words(name) == ["age"]:
            column = replace(column, bounds=AGES)
        identifies = (
            any(mentions(name, topic) for topic in ("identifier", "person number", "place")) and not column.bounds
        )
        withheld = later.get(name) or field.withheld or ("its header suggests an identifier" if identifies else None)
        if name == person:
            column, reasons[name] = Column(name, "person"), "it names each record"
        elif not column.type or (withheld and name not in named):
            column, reasons[name] = Column(name, "drop"), withheld or "it names each record"
        elif not (column.bounds or column.values):
            reasons[name] = "its range is not described"
            unbounded.append(name)
        else:
            listed = (*column.values, values.MISSING_VALUE) if column.values else ()
            column = replace(column, role="clear" if name in wishes.clear else "sensitive", values=listed)
            reasons[name] = "its range or values are described"
        columns.append(column)
    remedy = f"Give their ranges with {argument('bounds')}"
    if not any(column.released for column in columns):
        raise PpmlError(f"No column is described well enough to release. Numbers: {listing(unbounded, 40)}. {remedy}.")
    schema = Schema(
        wishes.label, outcome.classes, tuple(columns), outcome.positive, wishes.k, False, outcome, (), wishes.combine
    )
    left = f"Left to fill in, and dropped until then: {listing(unbounded, 40)}. {remedy}."
    return schema, reasons, ["No patient was read, so this schema is public as it is.", *[left] * bool(unbounded)]


def _outcome(label: Field, time: Column | None, wishes: Wishes) -> Outcome:
    column = label.column
    if column.type != "category" or wishes.outcome == "number":
        if not column.bounds or column.date or wishes.outcome not in (None, "number"):
            raise PpmlError(
                f"The label {column.name!r} is described with no classes and no range. If it is a number, give its "
                f"range with {argument('bounds')}."
            )
        return Number(bounds=column.bounds, missing=column.missing)
    classes, worded = column.values, label.labels or column.values
    proposed = classes[worded.index(proposed_positive(worded, np.zeros(0, np.int64)))] if len(classes) == 2 else None
    positive = wishes.finding(classes) or proposed
    if wishes.outcome == "survival" or (not wishes.outcome and time and len(classes) == 2):
        name, positive = wishes.survival(time.name if time else None, positive)
        assert time
        if (horizon := wishes.horizon or (time.bounds[1] if time.bounds else None)) is None:
            raise PpmlError(
                f"{name!r} seems to be the time of follow-up. Say when that ends with {argument('horizon')}, or pass "
                f"{argument('outcome', 'classes')}."
            )
        return Survival(classes=classes, positive=positive, time=name, horizon=horizon, missing=time.missing)
    return Classes(classes=classes, positive=positive)
