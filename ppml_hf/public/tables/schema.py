"""The schema: what may leave of a table, and how (docs/tables.md)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.storage import layouts
from ppml_hf.public.storage.column_names import find_column
from ppml_hf.public.storage.outputs import staged
from ppml_hf.public.storage.yaml_text import read_yaml
from ppml_hf.public.tables import entries
from ppml_hf.public.tables.column import MAX_BOUND, MAX_VALUES, Column, list_problem, typed_values
from ppml_hf.public.tables.reading import MAX_COLUMNS
from ppml_hf.public.tables.values import spelling

__all__ = ["MAX_BOUND", "MAX_VALUES", "Column", "K", "Schema"]

VERSION = 1
K = 5
HEADING = """\
# A suggestion: read it, edit it, and share it among the owners.
# `from_data: true` marks what was read off private rows, which ε does not cover: on a column its bounds or values,
# and at the top the roles, types and classes. Replace them with public knowledge, then remove the mark.
"""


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

    def __post_init__(self) -> None:
        if problem := list_problem(self.classes) or (len(self.classes) < 2 and "needs two entries or more"):
            raise PpmlError(f"`classes` {problem}.")
        if self.positive is not None and self.positive not in self.classes:
            raise PpmlError("`positive` must be one of `classes`.")
        names = [self.label, *(column.name for column in self.columns)]
        if len(set(names)) != len(names) or not all(names):
            raise PpmlError("The label and each column need a name of their own. The label is not listed as a column.")
        if not self.released or len(self.columns) > MAX_COLUMNS:
            raise PpmlError(f"A schema needs from 1 to {MAX_COLUMNS:,} columns that are sensitive or clear.")
        if sum(column.role == "person" for column in self.columns) > 1:
            raise PpmlError("Only one column can have the role `person`. Give the others the role `drop`.")
        if self.k < 1:
            raise PpmlError("`k` is a whole number from 1.")

    @property
    def person(self) -> str | None:
        """The column that says whose row it is. It never leaves."""
        return next((column.name for column in self.columns if column.role == "person"), None)

    def with_person(self, name: str | None) -> "Schema":
        """With this column in the role `person`, whatever role it had. None changes nothing."""
        if name is None:
            return self
        name = find_column(name, [self.label, *(column.name for column in self.columns)]) or name
        if name == self.label:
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

    @property
    def typed_classes(self) -> list[Any]:
        return typed_values(self.classes)

    @property
    def positive_number(self) -> int | None:
        return None if self.positive is None else self.classes.index(self.positive)

    def published(self) -> "Schema":
        """What a release says of itself: no person or dropped column, and no range that the noise does not need."""
        columns = (c if c.sensitive else Column(c.name, c.role, c.type, date=c.date) for c in self.released)
        return replace(self, columns=tuple(columns))

    def exchanged(self) -> "Schema":
        """The schema of rows that have left, whose dates are numbers already. The query API speaks this one."""
        columns = tuple(replace(column, date=None) for column in self.published().columns)
        return Schema(self.label, self.classes, columns, self.positive)

    def caveats(self) -> list[str]:
        """What was read off private rows, for warnings and cards."""
        fitted = [column.name for column in self.released if column.from_data]
        parts = [f"the bounds or values of {listing(fitted)}"] if fitted else []
        parts += ["the roles, types and classes"] if self.from_data else []
        return [f"ε does not cover the schema: {', and '.join(parts)} were taken from private rows."] if parts else []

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
        units = {column.name: column.date.unit for column in self.released if column.date}
        dated = [(c.name, c.date.unit) for c in other.released if c.date and c.name in units]
        retyped += [
            f"{name!r} is a date as {unit}, not as {units[name]}" for name, unit in dated if unit != units[name]
        ]
        return f"its column {listing(retyped)}" if retyped else None

    misfit = difference  # its name in version 1

    def to_dict(self) -> dict[str, Any]:
        """The entries of the YAML file, to edit and hand to `from_dict`."""
        classes = self.typed_classes
        positive = {} if self.positive_number is None else {"positive": classes[self.positive_number]}
        columns = {column.name: column.to_dict() for column in self.columns}
        extras = ({} if self.k == K else {"k": self.k}) | ({"from_data": True} if self.from_data else {})
        return {"version": VERSION, "label": self.label, "classes": classes, **positive, **extras, "columns": columns}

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
        entries.check_entries(
            record, ("version", "label", "classes", "positive", "k", "from_data", "columns"), "A schema"
        )
        if entries.text(record.get("version"), "`version`") != str(VERSION):
            raise PpmlError(f"The schema is not of version {VERSION}. Upgrade ppml-hf to read it.")
        if not isinstance(record.get("columns"), Mapping):
            raise PpmlError("`columns` maps each name to an entry like {role: clear, type: real}.")
        columns = tuple(
            Column.from_dict(entries.text(name, "A name"), entry) for name, entry in record["columns"].items()
        )
        positive = entries.text(record["positive"], "`positive`") if "positive" in record else None
        label, classes = entries.text(record.get("label"), "`label`"), entries.texts(record.get("classes"), "`classes`")
        return cls(
            label, classes, columns, positive, entries.whole(record.get("k", K), "`k`"), entries.is_marked(record)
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
