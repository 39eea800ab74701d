"""The schema: each column's role, type and public range (docs/formats.md)."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.storage.yaml_text import read_yaml
from ppml_hf.public.tables.reading import MAX_COLUMNS
from ppml_hf.public.tables.values import spelling

VERSION = 1
ROLES, TYPES = ("sensitive", "clear", "drop"), ("integer", "real", "category")
MAX_VALUES = 1000
MAX_BOUND = 1e15  # whole numbers up to here are exact as floats
REAL_STEPS = 1000


@dataclass(frozen=True)
class Column:
    name: str
    role: str
    type: str | None = None
    bounds: tuple[float, float] | None = None
    values: tuple[str, ...] = ()
    from_data: bool = False  # the bounds or values were read off private rows, which ε does not cover

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise PpmlError(f"The column {self.name!r} {problem}.")

    def _problem(self) -> str | None:
        if self.role not in ROLES:
            return f"needs a role: {listing(ROLES)}"
        if self.role == "drop":
            return None
        if self.type not in TYPES:
            return f"needs a type: {listing(TYPES)}"
        if self.type == "category":
            if self.bounds or (self.sensitive and not self.values):
                return "is a category, and needs `values: [...]` with no bounds"
            return _list_problem(self.values)
        if self.values or (self.sensitive and not self.bounds):
            return "is a number, and needs `bounds: [low, high]` with no values"
        if self.bounds and not (-MAX_BOUND <= self.bounds[0] < self.bounds[1] - 1e-300 and self.bounds[1] <= MAX_BOUND):
            return f"needs a low bound below its high one, both within ±{MAX_BOUND:g}"
        if self.bounds and self.type == "integer" and any(bound % 1 for bound in self.bounds):
            return "is an integer, and needs whole bounds"
        return None

    @property
    def sensitive(self) -> bool:
        return self.role == "sensitive"

    @property
    def low(self) -> float:
        assert self.bounds
        return self.bounds[0]

    @property
    def span(self) -> float:
        assert self.bounds
        return self.bounds[1] - self.bounds[0]

    @property
    def steps(self) -> int:
        """Steps of the noise's grid from one bound to the other."""
        return int(self.span) if self.type == "integer" else REAL_STEPS

    def to_dict(self) -> dict[str, Any]:
        bounds = self.bounds and [int(bound) if bound % 1 == 0 else bound for bound in self.bounds]
        entries = {"type": self.type, "bounds": bounds, "values": _typed(self.values), "from_data": self.from_data}
        return {"role": self.role} | {name: value for name, value in entries.items() if value}

    @classmethod
    def from_dict(cls, name: str, entry: Any) -> "Column":
        _check_entries(entry, ("role", "type", "bounds", "values", "from_data"), f"The column {name!r}")
        bounds = None
        if "bounds" in entry:
            try:
                low, high = map(float, _texts(entry["bounds"], "bounds"))
            except ValueError:
                low = high = math.nan
            bounds = (low, high)
        role, kind, marked = (_text(entry.get(key, ""), key).lower() for key in ("role", "type", "from_data"))
        values = _texts(entry.get("values", []), f"The values of {name!r}")
        return cls(name, role, kind or None, bounds, values, marked not in ("", "false", "no"))


@dataclass(frozen=True)
class Schema:
    label: str
    classes: tuple[str, ...]
    columns: tuple[Column, ...]
    positive: str | None = None

    def __post_init__(self) -> None:
        if problem := _list_problem(self.classes) or (len(self.classes) < 2 and "needs two entries or more"):
            raise PpmlError(f"`classes` {problem}.")
        if self.positive is not None and self.positive not in self.classes:
            raise PpmlError("`positive` must be one of `classes`.")
        names = [self.label, *(column.name for column in self.columns)]
        if len(set(names)) != len(names) or not all(names):
            raise PpmlError("The label and each column need a name of their own. The label is not listed as a column.")
        if not self.released or len(self.columns) > MAX_COLUMNS:
            raise PpmlError(f"A schema needs from 1 to {MAX_COLUMNS:,} columns that are sensitive or clear.")

    @property
    def released(self) -> list[Column]:
        return [column for column in self.columns if column.role != "drop"]

    @property
    def sensitive(self) -> list[Column]:
        return [column for column in self.columns if column.sensitive]

    @property
    def clear(self) -> list[Column]:
        return [column for column in self.columns if column.role == "clear"]

    @property
    def typed_classes(self) -> list[Any]:
        return _typed(self.classes)

    @property
    def positive_number(self) -> int | None:
        return None if self.positive is None else self.classes.index(self.positive)

    def published(self) -> "Schema":
        """What a release says of itself: no dropped column, and no range that the noise does not need."""
        columns = (c if c.sensitive else Column(c.name, c.role, c.type) for c in self.released)
        return replace(self, columns=tuple(columns))

    def difference(self, other: "Schema") -> str | None:
        """Where `other` differs in names, types or classes. Roles and ranges are each owner's own."""
        mine, theirs = ({column.name: column.type for column in schema.released} for schema in (self, other))
        if other.label != self.label:
            return f"its label is {other.label!r}, not {self.label!r}"
        if set(map(spelling, other.classes)) != set(map(spelling, self.classes)):
            return f"its classes are {listing(other.classes)}, not {listing(self.classes)}"
        if mine.keys() != theirs.keys():
            lacking, extra = sorted(mine.keys() - theirs.keys()), sorted(theirs.keys() - mine.keys())
            parts = [f"{verb} {listing(names)}" for verb, names in (("lacks", lacking), ("adds", extra)) if names]
            return f"it {' and '.join(parts)}"
        retyped = [f"{name!r} is {theirs[name]}, not {mine[name]}" for name in mine if mine[name] != theirs[name]]
        return f"its column {listing(retyped)}" if retyped else None

    misfit = difference  # its name in version 1

    def to_dict(self) -> dict[str, Any]:
        classes = self.typed_classes
        positive = {} if self.positive_number is None else {"positive": classes[self.positive_number]}
        columns = {column.name: column.to_dict() for column in self.columns}
        return {"version": VERSION, "label": self.label, "classes": classes, **positive, "columns": columns}

    @classmethod
    def from_dict(cls, record: Any) -> "Schema":
        _check_entries(record, ("version", "label", "classes", "positive", "columns"), "A schema")
        if _text(record.get("version"), "`version`") != str(VERSION):
            raise PpmlError(f"The schema is not of version {VERSION}. Upgrade ppml-hf to read it.")
        if not isinstance(record.get("columns"), Mapping):
            raise PpmlError("`columns` maps each name to an entry like {role: clear, type: real}.")
        columns = tuple(Column.from_dict(_text(name, "A name"), entry) for name, entry in record["columns"].items())
        positive = _text(record["positive"], "`positive`") if "positive" in record else None
        return cls(_text(record.get("label"), "`label`"), _texts(record.get("classes"), "`classes`"), columns, positive)

    @classmethod
    def of(cls, schema: "Schema | Mapping[str, Any] | str | Path") -> "Schema":
        if isinstance(schema, Schema):
            return schema
        return cls.from_dict(schema) if isinstance(schema, Mapping) else cls.load(schema)

    @classmethod
    def load(cls, path: str | Path) -> "Schema":
        record = read_yaml(Path(path))
        try:
            return cls.from_dict(record)
        except PpmlError as error:
            raise PpmlError(f"{path}: {error}") from None


def _check_entries(record: Any, known: tuple[str, ...], what: str) -> None:
    if not isinstance(record, Mapping):
        raise PpmlError(f"{what} needs the entries {listing(known)}.")
    if unknown := [name for name in record if name not in known]:
        raise PpmlError(f"{what} has the unknown entry {listing(unknown, 3)}. Known: {listing(known)}.")


def _text(value: Any, what: str) -> str:
    if not isinstance(value, str | int | float):
        raise PpmlError(f"{what} needs a single value.")
    return str(value).strip()


def _texts(values: Any, what: str) -> tuple[str, ...]:
    if not isinstance(values, list | tuple):
        raise PpmlError(f"{what} must be a list, like [a, b].")
    return tuple(_text(value, what) for value in values)


def _typed(values: tuple[str, ...]) -> list[Any]:
    whole = all(re.fullmatch("0|-?[1-9][0-9]{0,14}", value) for value in values)
    return [int(value) if whole else value for value in values]


def _list_problem(values: tuple[str, ...]) -> str | None:
    if len(values) > MAX_VALUES:
        return f"has more than the limit of {MAX_VALUES:,} values"
    return "has an empty or repeated value" if len(set(map(spelling, values)) - {""}) != len(values) else None
