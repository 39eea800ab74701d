"""The schema: what may leave of a table, and how (docs/tables.md)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from ppml_hf.data.tables.column import COMBINED, MAX_BOUND, MAX_VALUES, Column, is_marked
from ppml_hf.data.tables.outcomes import Classes, Outcome, read_outcome
from ppml_hf.data.tables.reading import MAX_COLUMNS
from ppml_hf.data.tables.values import matcher, spelling
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.storage import layouts
from ppml_hf.storage.column_names import find_column, folded, named_column
from ppml_hf.storage.outputs import staged
from ppml_hf.storage.records import Record
from ppml_hf.storage.yaml_text import entries, read_yaml

__all__ = ["MAX_BOUND", "MAX_VALUES", "Column", "K", "Schema"]

VERSION = 1
K = 5
HEADING = """\
# A draft. `from_data: true` marks what was read off private rows: on a column its bounds or values, and at the top
# the roles, types and outcome. Replace each with what is known without your patients, and remove its mark.
# Until then, only dry runs take this schema.
"""
Ranges = Mapping[str, Sequence[Any]]  # a number's (low, high) as a tuple, and a category's values as a list


class SchemaEntry(Record, frozen=True):
    version: str
    label: str
    columns: dict[Any, Any]
    classes: tuple[str, ...] = ()
    positive: str | None = None
    outcome: dict[str, Any] | None = None
    interactions: tuple[tuple[str, str], ...] = ()
    combine: str | None = None
    k: int = K
    from_data: str = ""


@dataclass(frozen=True)
class Schema:
    """What may leave of a table, and how: the label, and each column's role, type and public range.

    Args:
        label: The column to predict.
        classes: The label's values.
        columns: The other columns. One that is not listed never leaves.
        positive: The class that counts as a finding.
        k: How many people must share their clear values and label.
        from_data: Whether roles, types and classes were chosen by looking at private rows, which ε does not cover.
        outcome: What is predicted: classes, a number, or the time to an event.
        interactions: Pairs of columns whose effects a regression lets depend on each other.
        combine: How a person's rows become one: "first", "last", "mean", "min" or "max". By default they stay apart.
        notes: What `plan_table` says of its draft. It is shown in a notebook, and never saved.

    Example:
        >>> schema.save("agreed.yaml")
        >>> ppml_hf.Schema.load("agreed.yaml").with_person("patient_id").person
        'patient_id'
    """

    label: str
    classes: tuple[str, ...]
    columns: tuple[Column, ...]
    positive: str | None = None
    k: int = K
    from_data: bool = False
    outcome: Outcome = field(default_factory=Classes)
    interactions: tuple[tuple[str, str], ...] = ()
    combine: str | None = None
    notes: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        outcome = replace(self.outcome, label=self.label, classes=self.classes, positive=self.positive)
        object.__setattr__(self, "outcome", outcome)
        if problem := outcome.problem():
            raise PpmlError(f"{problem}.")
        names = [self.label, *(column.name for column in self.columns)]
        if len(set(names)) != len(names) or not all(names):
            raise PpmlError("The label and each column need a name of their own. The label is not listed as a column.")
        if taken := [c.name for c in self.columns if c.role != "drop" and c.name in outcome.columns]:
            raise PpmlError(f"{taken[0]!r} is part of the outcome, so it cannot predict it. Give it the role `drop`.")
        if not self.released or len(self.columns) > MAX_COLUMNS:
            raise PpmlError(f"A schema needs from 1 to {MAX_COLUMNS:,} columns that are sensitive or clear.")
        if sum(column.role == "person" for column in self.columns) > 1:
            raise PpmlError("Only one column can have the role `person`. Give the others the role `drop`.")
        released, pairs = {column.name for column in self.released}, set(map(frozenset, self.interactions))
        if len(pairs) < len(self.interactions) or any(len(pair & released) != 2 for pair in pairs):
            raise PpmlError("`interactions` lists pairs of sensitive or clear columns, each once, like [[age, sex]].")
        if self.k < 1:
            raise PpmlError("`k` is a whole number from 1.")
        if self.combine not in (None, *COMBINED) or (not self.combine and any(c.combine for c in self.columns)):
            raise PpmlError(f"`combine`, at the top of the schema, is one of {listing(COMBINED)}.")

    @classmethod
    def declare(
        cls, label: str, classes: Sequence[Any], columns: Ranges, positive: Any = None, person: str | None = None
    ) -> "Schema":
        """A public schema, from what is known without any patient. Every column is sensitive.

        Args:
            label: The column to predict.
            classes: The label's values.
            columns: Each number's range as a tuple, and each category's values as a list.
            positive: The class that counts as a finding.
            person: The column that says whose row it is.

        Example:
            >>> ppml_hf.Schema.declare("ill", ["No", "Yes"], {"age": (0, 120), "sex": ["Female", "Male"]}).classes
            ('No', 'Yes')
        """
        listed = {name: {"role": "sensitive", **_range_entry(name, given)} for name, given in columns.items()}
        record = {"version": VERSION, "label": label, "classes": list(classes), "positive": positive}
        return cls.from_dict(record | {"columns": listed}).with_person(person)

    def as_public(self, ranges: Ranges | None = None) -> "Schema":
        """Without `from_data` marks. You vouch that all of it is known without your patients.

        Args:
            ranges: In place of the draft's: a number's range as a tuple, or a category's values as a list.

        Example:
            >>> ppml_hf.plan_table(frame, "ill").as_public({"age": (18, 110)}).from_data
            False
        """
        columns = {column.name: replace(column, from_data=False) for column in self.columns}
        for name, given in (ranges or {}).items():
            column = columns[named_column(name, columns, argument("ranges"))]
            entry = _range_entry(name, given)
            if "bounds" in entry and column.type in ("integer", "real"):
                del entry["type"]
            kept = {key: value for key, value in column.to_dict().items() if key not in ("bounds", "values")}
            if "value_labels" in kept:  # of the values that are still listed
                listed = matcher(tuple(map(str, entry.get("values", ()))))
                kept["value_labels"] = {
                    value: text for value, text in column.value_labels.items() if listed(value) >= 0
                }
            role = {"role": "sensitive"} if column.role == "drop" else {}
            columns[column.name] = Column.from_dict(column.name, kept | entry | role)
        return replace(self, columns=tuple(columns.values()), from_data=False, notes="")

    def require_public(self) -> None:
        """Refuse a schema that would let out, with no noise, what was read off private rows."""
        if marked := self._marked():
            raise PpmlError(
                f"The schema is a draft: {marked} were read off private rows, and would leave with no noise. "
                "Replace them with what is known without your patients, and remove each `from_data` mark "
                "(in Python, with `schema.as_public`). A dry run takes the draft as it is. Nothing was spent."
            )

    def require_classes(self, what: str) -> None:
        if not isinstance(self.outcome, Classes):
            raise PpmlError(
                f"{what} needs a label with classes, but the schema's outcome is of type {self.outcome.type}. "
                "Run a study (`ppml-hf study`), which may have a single site, or choose a label with classes."
            )

    @property
    def person(self) -> str | None:
        """The column that says whose row it is. It never leaves."""
        return next((column.name for column in self.columns if column.role == "person"), None)

    def with_person(self, name: str | None) -> "Schema":
        """With this column in the role `person`, whatever role it had. None changes nothing."""
        if name is None:
            return self
        name = find_column(name, [self.label, *(column.name for column in self.columns)]) or name
        if name in self.outcome.columns:
            raise PpmlError(f"{name!r} is the label, so it cannot be {argument('person')} too.")
        others = (Column(c.name, "drop") if c.role == "person" else c for c in self.columns if c.name != name)
        return replace(self, columns=(Column(name, "person"), *others))

    @property
    def released(self) -> list[Column]:
        return [column for column in self.columns if column.released]

    @property
    def sensitive(self) -> list[Column]:
        return [column for column in self.columns if column.sensitive]

    @property
    def clear(self) -> list[Column]:
        return [column for column in self.columns if column.role == "clear"]

    def published(self) -> "Schema":
        """What a release says of itself: no person or dropped column, and no range that the noise does not need."""
        kept = (column if column.sensitive else _without_range(column) for column in self.released)
        return replace(self, columns=tuple(replace(column, decimal=None) for column in kept), notes="")

    def exchanged(self) -> "Schema":
        """The schema of rows that have left, whose cells are plain numbers and values. The query API speaks it."""
        columns = tuple(replace(c, date=None, missing=(), combine=None) for c in self.published().columns)
        return replace(self, columns=columns, k=K, from_data=False, combine=None, notes="")

    def _marked(self) -> str:
        fitted = [column.name for column in self.released if column.from_data]
        parts = [f"the bounds or values of {listing(fitted)}"] if fitted else []
        return ", and ".join(parts + (["the roles, types and classes"] if self.from_data else []))

    def caveats(self) -> list[str]:
        """What was read off private rows, for the cards of releases that were made under a draft."""
        marked = self._marked()
        return [f"ε does not cover the schema: {marked} were taken from private rows."] if marked else []

    def difference(self, other: "Schema") -> str | None:
        """Where `other` differs in its outcome, or in what a column means. Roles and ranges are each owner's own."""
        mine, theirs = ({column.name: column for column in schema.released} for schema in (self, other))
        if other.label != self.label:
            return f"its label is {other.label!r}, not {self.label!r}"
        if other.outcome.type != self.outcome.type:
            return f"its outcome is of type {other.outcome.type}, not {self.outcome.type}"
        if set(map(spelling, other.classes)) != set(map(spelling, self.classes)):
            return f"its classes are {listing(other.classes)}, not {listing(self.classes)}"
        if mine.keys() != theirs.keys():
            lacking, extra = sorted(mine.keys() - theirs.keys()), sorted(theirs.keys() - mine.keys())
            parts = [f"{verb} {listing(names)}" for verb, names in (("lacks", lacking), ("adds", extra)) if names]
            return f"it {' and '.join(parts)}"
        changed = [f"{name!r} {how}" for name in mine if (how := column_difference(mine[name], theirs[name]))]
        return f"its column {listing(changed)}" if changed else None

    def to_dict(self) -> dict[str, Any]:
        """The entries of the YAML file, to edit and hand to `from_dict`."""
        optional = {
            "interactions": list(map(list, self.interactions)),
            "combine": self.combine,
            "k": None if self.k == K else self.k,
            "from_data": self.from_data,
        }
        return {
            "version": VERSION,
            **self.outcome.to_dict(),
            **{name: value for name, value in optional.items() if value},
            "columns": {column.name: column.to_dict() for column in self.columns},
        }

    def agreed(self) -> dict[str, Any]:
        """What a study's digest covers. The order of the columns counts."""
        entries = self.to_dict()
        return entries | {"columns": list(entries["columns"].items())}

    def __repr__(self) -> str:
        return self.notes or self.to_yaml()

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the YAML file that `load` and the commands read, to `path`. `overwrite` replaces an earlier schema."""
        with staged(Path(path), layouts.SCHEMA, overwrite) as file:
            file.write_text(self.to_yaml(), encoding="utf-8")

    def to_yaml(self) -> str:
        text = yaml.safe_dump(self.to_dict(), sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)
        return (HEADING if self.caveats() else "") + text

    @classmethod
    def from_dict(cls, record: Any) -> "Schema":
        """Check `record`, a dictionary with the entries of the YAML file, and make a schema of it."""
        if isinstance(record, Mapping) and str(record.get("version", VERSION)).strip() != str(VERSION):
            raise PpmlError(f"The schema is not of version {VERSION}. Upgrade ppml-hf to read it.")
        written = entries(record, SchemaEntry, "The schema")
        return cls(
            written.label,
            written.classes,
            tuple(Column.from_dict(str(name).strip(), entry) for name, entry in written.columns.items()),
            positive=written.positive,
            k=written.k,
            from_data=is_marked(written.from_data),
            outcome=Classes() if written.outcome is None else read_outcome(written.outcome, written.classes),
            interactions=written.interactions,
            combine=written.combine,
        )

    @classmethod
    def of(cls, schema: "Schema | Mapping[str, Any] | str | Path") -> "Schema":
        if isinstance(schema, Schema):
            return schema
        return cls.from_dict(schema) if isinstance(schema, Mapping) else cls.load(schema)

    @classmethod
    def load(cls, path: str | Path) -> "Schema":
        """Read and check the YAML file at `path`."""
        record = read_yaml(Path(path))
        try:
            return cls.from_dict(record)
        except PpmlError as error:
            raise PpmlError(f"{path}: {error}") from None


def _without_range(column: Column) -> Column:
    return replace(column, bounds=None, values=(), scale=None, cuts=(), value_labels={}, from_data=False)


def _range_entry(name: str, given: Sequence[Any]) -> dict[str, Any]:
    if not isinstance(given, tuple | list):
        raise PpmlError(f"{name!r} needs a range like (0, 120), or a list of values like ['F', 'M'].")
    return {"type": "real", "bounds": given} if isinstance(given, tuple) else {"type": "category", "values": given}


def column_difference(mine: Column, theirs: Column) -> str | None:
    if mine.type != theirs.type:
        return f"is {theirs.type}, not {mine.type}"
    if mine.unit and theirs.unit and folded(mine.unit) != folded(theirs.unit):
        return f"is in {theirs.unit}, not in {mine.unit}"
    if mine.date and theirs.date and folded(str(mine.date)) != folded(str(theirs.date)):
        return f"is a date as {theirs.date}, not as {mine.date}"
    return None
