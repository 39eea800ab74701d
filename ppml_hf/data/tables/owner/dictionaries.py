"""A schema from a description of the columns: a REDCap data dictionary, or a statistics file's metadata.

No patient is read, so the draft is public and has no `from_data` mark.
"""

import html
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ppml_hf.data.tables import statistics_files, values, vocabulary
from ppml_hf.data.tables.column import MAX_LABEL
from ppml_hf.data.tables.dates import DateRule
from ppml_hf.data.tables.fit import MISSING_CODES
from ppml_hf.data.tables.header import UNIT
from ppml_hf.data.tables.outcomes import Classes, Number, Outcome, Survival
from ppml_hf.data.tables.owner.judging.label import follow_up_times, later_columns, proposed_positive
from ppml_hf.data.tables.owner.profile import AGES
from ppml_hf.data.tables.owner.roles import Wishes
from ppml_hf.data.tables.schema import Column, Schema
from ppml_hf.data.tables.source import Cells
from ppml_hf.data.tables.vocabulary import mentions
from ppml_hf.errors import PpmlError, argument, listing

# The headings, as the web page and as the API write them.
REDCAP = {
    "name": "variablefieldname|fieldname",
    "type": "fieldtype",
    "label": "fieldlabel",
    "choices": "(select)?choices.*",
    "note": "fieldnote",
    "validation": "textvalidationtype.*",
    "low": "textvalidationmin",
    "high": "textvalidationmax",
    "identifier": "identifier",
}
MOST_NAMED = 40  # columns in one message
WIDEST_PAIR = 2  # two labelled numbers that lie further apart are the ends of a scale


@dataclass(frozen=True)
class Field:
    """A column as it is described. It is in the role `drop`, which needs no range, or else `person`."""

    column: Column
    withheld: str | None = None  # why it must not leave


def redcap_fields(cells: Cells) -> list[Field] | None:
    """None for a table that is no data dictionary. Values are the codes of a raw export."""
    titles = {"".join(vocabulary.words(name)): name for name in cells.table.column_names}
    found = {
        key: name for key, pattern in REDCAP.items() for title, name in titles.items() if re.fullmatch(pattern, title)
    }
    if not found.keys() >= {"name", "type", "choices"}:
        return None
    rows = cells.table.select(list(found.values())).rename_columns(list(found)).to_pylist()
    entries = [{key: row.get(key) or "" for key in REDCAP} for row in rows if row["name"]]
    others = (field for entry in entries[1:] for field in _redcap_field(entry))
    return [Field(Column(entry["name"], "person")) for entry in entries[:1]] + list(others)


def _redcap_field(entry: dict[str, str]) -> list[Field]:
    name, kind, label = entry["name"], entry["type"].lower(), _without_markup(entry["label"])
    withheld = "the dictionary marks it as an identifier" if entry["identifier"].lower() == "y" else None
    listed = {"yesno": "0, No | 1, Yes", "truefalse": "0, False | 1, True"}.get(kind, entry["choices"])
    pairs = (choice.partition(",") for choice in listed.split("|"))
    choices = {code.strip(): _without_markup(text) for code, _, text in pairs if code.strip()}
    if kind == "descriptive":
        return []
    if kind == "checkbox":
        boxes = {f"{name}___{re.sub(r'[^a-z0-9]', '_', code.lower())}": text for code, text in choices.items()}
        ticks = {"0": "No", "1": "Yes"}
        return [Field(_category(box, f"{label or name}: {text}", ticks), withheld) for box, text in boxes.items()]
    if kind in ("radio", "dropdown", "yesno", "truefalse") and choices:
        return [Field(_category(name, label, choices), withheld)]
    if number := _redcap_number(entry):
        return [Field(replace(number, label=_one_line(label)), withheld)]
    return [Field(Column(name, "drop"), withheld or "it is free text or a file")]


def _redcap_number(entry: dict[str, str]) -> Column | None:
    name, kind, validation = entry["name"], entry["type"].lower(), entry["validation"].lower()
    low, high = entry["low"], entry["high"]
    if validation.startswith("date"):
        years = (found[0] if (found := re.search(r"\d{4}", end)) else "" for end in (low, high))
        return Column(name, "drop", "integer", _bounds(*years), date=DateRule())
    if kind == "slider":
        return Column(name, "drop", "integer", _bounds(low or "0", high or "100"))
    if kind == "calc" or validation.startswith(("integer", "number")):
        unit = entry["note"] if UNIT.fullmatch(entry["note"]) else None
        return Column(name, "drop", "integer" if validation == "integer" else "real", _bounds(low, high), unit=unit)
    return None


def _category(name: str, label: str, choices: Mapping[str, str]) -> Column:
    worded = {code: line for code, text in choices.items() if (line := _one_line(text)) and line != code}
    return Column(name, "drop", "category", values=tuple(choices), label=_one_line(label), value_labels=worded)


def _without_markup(text: str) -> str:
    """REDCap's editor writes labels as HTML."""
    return html.unescape(re.sub(r"</?[a-zA-Z]+( [^<>]*)?/?>", " ", text)).strip()


def _one_line(text: str | None) -> str | None:
    """The text as one short, printable line, which a schema's label has to be."""
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in text or "").split())
    return (line if len(line) <= MAX_LABEL else f"{line[: MAX_LABEL - 1]}…") or None


def _bounds(low: str, high: str) -> tuple[float, float] | None:
    start, end = values.numbers(values.as_text([low, high]))[0]
    return (float(start), float(end)) if start < end else None


def statistics_fields(table: Any, encoding: str | None) -> list[Field]:
    if not isinstance(table, str | Path) or not statistics_files.is_one(Path(table)):
        raise PpmlError(f"{argument('metadata_only', True)} needs an SPSS, Stata or SAS file.")
    metadata = statistics_files.read_metadata(Path(table), encoding)
    labels, dated = statistics_files.value_labels(metadata), statistics_files.date_columns(Path(table), metadata)

    def described(name: str) -> Field:
        if name in dated:
            field = Field(Column(name, "drop", "integer", date=DateRule()))
        else:
            field = _statistics_field(name, labels.get(name, {}), metadata)
        return replace(field, column=replace(field.column, label=_one_line(metadata.column_names_to_labels.get(name))))

    return list(map(described, metadata.column_names))


def _statistics_field(name: str, labels: dict[str, str], metadata: Any) -> Field:
    """Labels on both ends of a scale, or on codes such as 999 alone, do not make a category of a number."""
    stored, spans = metadata.readstat_variable_types[name], metadata.missing_ranges.get(name, ())
    if stored == "string":
        texts = (text for code, text in labels.items() if all(code != span["lo"] for span in spans))
        listed = tuple(dict.fromkeys(texts))
        return Field(Column(name, "drop", "category", values=listed), None if listed else "it is free text")

    def is_declared_missing(number: float) -> bool:
        return bool(np.isnan(number)) or any(span["lo"] <= number <= span["hi"] for span in spans)

    numbers = dict(zip(labels, values.numbers(values.as_text(labels))[0], strict=True))
    kept = sorted((code for code in labels if not is_declared_missing(numbers[code])), key=numbers.__getitem__)
    plain = [numbers[code] for code in kept if numbers[code] not in MISSING_CODES]
    scale = len(plain) == 2 and plain[1] - plain[0] > WIDEST_PAIR
    if len(plain) > 1 and not scale:
        return Field(Column(name, "drop", "category", values=tuple(dict.fromkeys(labels[code] for code in kept))))
    bounds = (float(plain[0]), float(plain[1])) if scale else None
    missing = tuple(code for code in kept if numbers[code] in MISSING_CODES)
    return Field(Column(name, "drop", "integer" if "int" in stored else "real", bounds, missing=missing))


def column_labels(table: Any, encoding: str | None) -> dict[str, str | None]:
    """What an SPSS, Stata or SAS file calls its columns for people. Other tables have no such labels."""
    if not isinstance(table, str | Path) or not statistics_files.is_one(Path(table)):
        return {}
    labels = statistics_files.read_metadata(Path(table), encoding).column_names_to_labels
    return {name: _one_line(label) for name, label in labels.items()}


def labelled(schema: Schema, labels: Mapping[str, str | None]) -> Schema:
    columns = (
        replace(column, label=labels.get(column.name)) if column.released else column for column in schema.columns
    )
    return replace(schema, columns=tuple(columns), outcome=replace(schema.outcome, title=labels.get(schema.label)))


def drafted(described: list[Field], wishes: Wishes) -> tuple[Schema, dict[str, str], list[str]]:
    """The schema, each column's reason, and notes. With no rows to judge k-anonymity by, all that leaves is noised."""
    wishes = wishes.resolved([field.column.name for field in described])
    fields = {field.column.name: replace(field, column=wishes.bounded(field.column)) for field in described}
    label, named = fields.pop(wishes.label).column, (*wishes.sensitive, *wishes.clear)
    free = {name: field.column for name, field in fields.items() if name not in named}
    headed = (name for name, column in free.items() if column.role == "person" or vocabulary.may_name_the_person(name))
    person = wishes.person or (None if wishes.per_row else next(headed, None))
    numbers = [name for name, column in free.items() if column.type in ("integer", "real") and not column.date]
    times = [*filter(None, [wishes.time]), *follow_up_times(wishes.label, numbers)]
    later = later_columns(free, times, [name for name, column in free.items() if column.date])
    later |= dict.fromkeys(wishes.drop, f"named with {argument('drop')}")
    time = wishes.time_among(times)
    outcome = _outcome(label, fields[time].column if time else None, numbers, wishes)
    outcome = replace(outcome, title=label.label, value_labels=label.value_labels)
    if outcome.entry_column:
        later[outcome.entry_column.name] = "it says when each row's follow-up begins"

    columns, reasons, unbounded = [], {}, []
    for name, field in fields.items():
        column = field.column
        is_unbounded_number = column.type != "category" and not column.date and not column.bounds
        if is_unbounded_number and vocabulary.words(name) == ["age"]:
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
    left = f"{listing(unbounded, MOST_NAMED)}. Give their ranges with {argument('bounds')}."
    if not any(column.released for column in columns):
        raise PpmlError(f"No column is described well enough to release. Numbers: {left}")
    schema = Schema(
        wishes.label, outcome.classes, tuple(columns), outcome.positive, wishes.k, False, outcome, (), wishes.combine
    )
    notes = ["No patient was read, so this schema is public as it is."]
    if unbounded:
        notes.append(f"Left to fill in, and dropped until then: {left}")
    return schema, reasons, notes


def _outcome(label: Column, time: Column | None, numbers: list[str], wishes: Wishes) -> Outcome:
    if label.type != "category" or wishes.outcome == "number":
        if not label.bounds or label.date or wishes.outcome not in (None, "number"):
            raise PpmlError(
                f"The label {label.name!r} is described with no classes and no range. If it is a number, give its "
                f"range with {argument('bounds')}."
            )
        return Number(bounds=label.bounds, missing=label.missing)
    classes, worded = label.values, tuple(map(label.shown_value, label.values))
    if not wishes.is_survival(time.name if time else None, classes):
        proposed = (
            classes[worded.index(proposed_positive(worded, np.zeros(0, np.int64)))] if len(classes) == 2 else None
        )
        return Classes(classes=classes, positive=wishes.finding(classes) or proposed)
    name = wishes.followed_in(time.name if time else None)
    assert time
    if (horizon := wishes.horizon or (time.high if time.bounds else None)) is None:
        raise PpmlError(
            f"{name!r} seems to be the time of follow-up. Say when that ends with {argument('horizon')}, or pass "
            f"{argument('outcome', 'classes')}."
        )
    headed = (other for other in numbers if other != name and vocabulary.names_an_entry(other, name))
    entry, event = wishes.entry or next(headed, None), wishes.event(classes, worded)
    return Survival(classes=classes, positive=event, time=name, horizon=horizon, missing=time.missing, entry=entry)
