"""An owner's map: its own names, values and units, translated to the schema's."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from ppml_hf.data.tables import values
from ppml_hf.data.tables.schema import Schema
from ppml_hf.errors import PpmlError, listing
from ppml_hf.storage.column_names import find_column
from ppml_hf.storage.records import Floats, Record
from ppml_hf.storage.yaml_text import entries, read_yaml

Renaming = Mapping[str, Any] | str | Path | None  # a map, or its YAML file
EXAMPLE = "A map looks like:\n  columns: {Alter: age}\n  values: {sex: {w: F}}\n  units: {glucose: {times: 18.016}}"
ARITHMETIC = r"(?i)times|plus|scale|factor|multiply\w*|divide\w*|offset|units?|convert|from|[*/×] ?[\d.]*"


class MapEntry(Record, frozen=True):
    columns: dict[Any, Any] | str | None = None
    values: dict[Any, Any] | str | None = None
    units: dict[Any, Any] | str | None = None


class Conversion(Record, frozen=True):
    """shared = written × times + plus"""

    times: float = 1
    plus: float = 0


@dataclass(frozen=True)
class ColumnMap:
    """`values` and `units` go by the shared names."""

    columns: dict[str, str] = field(default_factory=dict)
    values: dict[str, dict[str, str]] = field(default_factory=dict)
    units: dict[str, Conversion] = field(default_factory=dict)

    @classmethod
    def of(cls, renaming: Renaming) -> "ColumnMap":
        record = read_yaml(Path(renaming)) if isinstance(renaming, str | Path) else renaming
        written = entries(record or {}, MapEntry, "The map")
        named = cls(_texts(written.columns, "`columns`"))
        spellings, factors = _mapping(written.values, "`values`"), _mapping(written.units, "`units`")
        pairs = {str(name): _texts(entry, f"The values of {name!r}") for name, entry in spellings.items()}
        units = {str(name): _conversion(name, entry) for name, entry in factors.items()}

        def by_shared_name(part: dict[str, Any]) -> dict[str, Any]:
            shared_names = named.columns.values()
            return {name if name in shared_names else named.shared(name): entry for name, entry in part.items()}

        return cls(named.columns, by_shared_name(pairs), by_shared_name(units))

    def shared(self, name: str) -> str:
        return self.columns.get(find_column(name, self.columns) or "", name)

    def applied(self, table: pa.Table) -> pa.Table:
        """With its names and values translated. Units change once the cells are numbers."""
        changes = {find_column(old, table.column_names): new for old, new in self.columns.items()}
        names = [changes.get(name, name) for name in table.column_names]
        if len(set(names)) != len(names):
            raise PpmlError("The map gives two columns the same name.")
        table = table.rename_columns(names)
        for column, pairs in self.values.items():
            if (name := find_column(column, names)) is not None:
                table = table.set_column(names.index(name), name, _translated(table[name], pairs))
        return table

    def converted(self, column: str, numbers: Floats) -> Floats:
        unit = self.units.get(find_column(column, self.units) or "")
        return numbers * unit.times + unit.plus if unit else numbers

    def unconverted(self, column: str, numbers: Floats) -> Floats:
        unit = self.units.get(find_column(column, self.units) or "")
        return (numbers - unit.plus) / unit.times if unit else numbers

    def require_known(self, schema: Schema | None, names: list[str], source: str) -> None:
        """Refuse an entry that would do nothing, or make no sense. One map may serve files that lack some columns."""
        if self == ColumnMap():
            return
        listed = {column.name: column for column in schema.columns} if schema else {}
        known = {*names, *listed, *(schema.outcome.columns if schema else ())}
        if stray := [n for n in (*self.columns.values(), *self.values, *self.units) if not find_column(n, known)]:
            raise PpmlError(
                f"The map has an entry for {listing(stray)}, but {source} has no such column. Mend the map."
            )
        for name in (*self.values, *self.units):
            if not (column := listed.get(find_column(name, listed) or "")) or not column.released:
                continue
            numeric = column.type != "category" and not column.date
            if name in self.units and not numeric:
                raise PpmlError(f"The map converts the unit of {name!r}, which holds no numbers. {EXAMPLE}")
            if numeric and values.numbers(values.as_text(self.values.get(name, {}).values()))[1].any():
                raise PpmlError(f"The map turns values of {name!r} into something that is no number. {EXAMPLE}")


def _mapping(record: object, what: str) -> Mapping[Any, Any]:
    if record and not isinstance(record, Mapping):
        raise PpmlError(f"{what} of the map is not understood. {EXAMPLE}")
    return record if isinstance(record, Mapping) else {}


def _texts(record: object, what: str) -> dict[str, str]:
    pairs = _mapping(record, what)
    plain = all(new is None or isinstance(new, str | int | float) for new in pairs.values())
    if not plain or (what != "`columns`" and any(re.fullmatch(ARITHMETIC, str(old)) for old in pairs)):
        raise PpmlError(f"The map is not understood. {what} must pair your spellings with shared ones. {EXAMPLE}")
    return {values.cell_text(old): values.cell_text(new) for old, new in pairs.items()}


def _conversion(name: object, record: object) -> Conversion:
    unit = entries(record if isinstance(record, Mapping) else {"times": record}, Conversion, f"The unit of {name!r}")
    if not unit.times or not math.isfinite(unit.times + unit.plus):
        raise PpmlError(f"The unit of {name!r} needs a factor other than 0. {EXAMPLE}")
    return unit


def _translated(cells: Any, pairs: dict[str, str]) -> pa.Array:
    place, shared = values.matcher(tuple(pairs)), list(pairs.values())
    blank = next((new for old, new in pairs.items() if not old.strip()), None)

    def translated(text: str | None) -> str | None:
        if text is None:
            return blank or None
        return (text if place(text) < 0 else shared[place(text)]) or None

    return values.per_value(cells, translated, pa.string())
