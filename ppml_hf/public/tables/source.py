"""An owner's table file with its reading options, and the renaming of `--map`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from ppml_hf.public.errors import PpmlError
from ppml_hf.public.storage.yaml_text import read_yaml
from ppml_hf.public.tables.reading import read_cells
from ppml_hf.public.tables.values import find_name, per_value, spelling


@dataclass(frozen=True)
class Cells:
    """Columns of text, and how to name them in a message."""

    table: pa.Table
    name: str
    decimal: str | None = None  # the decimal mark, where the user has named it

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise PpmlError("--decimal is a point or a comma.")


def open_table(
    path: Path,
    encoding: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    map_file: Path | None = None,
) -> Cells:
    renaming = read_yaml(map_file) if map_file else {}
    return Cells(renamed(read_cells(path, encoding, header), renaming), str(path), decimal)


def _is_texts(entries: Any) -> bool:
    return isinstance(entries, Mapping) and all(isinstance(value, str | int | float) for value in entries.values())


def renamed(table: pa.Table, renaming: Any) -> pa.Table:
    """Apply `{columns: {mine: shared}, values: {column: {mine: shared}}}`. One map may serve several files."""
    known = isinstance(renaming, Mapping) and renaming.keys() <= {"columns", "values"}
    columns, values = (renaming.get(part) or {} for part in ("columns", "values")) if known else (None, None)
    if not _is_texts(columns) or not isinstance(values, Mapping) or not all(map(_is_texts, values.values())):
        raise PpmlError('A map looks like:\n  columns: {Alter: age}\n  values:\n    target: {">50K.": ">50K"}')
    assert columns is not None
    own = table.column_names
    changes = {find_name(str(old), own): str(new) for old, new in columns.items()}
    names = [changes.get(name, name) for name in own]
    if len(set(names)) != len(names):
        raise PpmlError("The map gives two columns the same name.")
    table = table.rename_columns(names)
    for column, pairs in values.items():
        name = find_name(str(column), names) or changes.get(find_name(str(column), own) or "")
        if name is not None:
            table = table.set_column(names.index(name), name, _translated(table[name], pairs))
    return table


def _translated(cells: Any, pairs: Mapping[Any, Any]) -> pa.Array:
    shared = {spelling(str(old)): str(new) for old, new in pairs.items()}
    return per_value(cells, lambda text: shared.get(spelling(text or ""), text) or None, pa.string())
