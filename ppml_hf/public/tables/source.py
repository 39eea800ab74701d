"""An owner's table with its reading options, and the renaming of its columns and values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from ppml_hf.public.errors import PpmlError, argument
from ppml_hf.public.storage.column_names import find_column
from ppml_hf.public.storage.yaml_text import read_yaml
from ppml_hf.public.tables.reading import as_text, read_batches, read_cells, with_rows
from ppml_hf.public.tables.schema import Schema
from ppml_hf.public.tables.values import matcher, per_value, spelling

ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Cells:
    """Columns of text, and how to name them in a message."""

    table: pa.Table
    name: str
    decimal: str | None = None  # the decimal mark, where the user has named it
    rows_before: int = 0  # where these rows are one batch of a longer table

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise PpmlError(f"{argument('decimal')} is a point or a comma.")


Renaming = Mapping[str, Any] | str | Path | None  # a map, or its YAML file


def open_table(
    source: Any,
    encoding: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    renaming: Renaming = None,
    schema: Schema | None = None,
    keep_empty: bool = False,
) -> Cells:
    """A file, a DataFrame, or one split of a dataset. `schema` settles what a ClassLabel's numbers stand for.

    `keep_empty` keeps a file's rows of empty cells, so that answers line up with its rows.
    """
    if isinstance(source, Cells):
        return source
    renaming = _map_of(renaming)
    if isinstance(source, str | Path):
        table = read_cells(Path(source), encoding, header, keep_empty)
    else:
        table = pa.concat_tables(_in_memory(source, schema), promote_options="default")
    return Cells(renamed(table, renaming), _name_of(source), decimal)


def table_batches(
    source: Any,
    encoding: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    renaming: Renaming = None,
    schema: Schema | None = None,
    keep_empty: bool = False,
) -> Iterator[Cells]:
    """The rows of `open_table` in one pass, a few megabytes at a time."""
    if isinstance(source, Cells):
        yield source
        return
    renaming, before, is_file = _map_of(renaming), 0, isinstance(source, str | Path)
    for table in read_batches(Path(source), encoding, header, keep_empty) if is_file else _in_memory(source, schema):
        yield Cells(renamed(table, renaming), _name_of(source), decimal, before)
        before += table.num_rows


def _map_of(renaming: Renaming) -> Any:
    return read_yaml(Path(renaming)) if isinstance(renaming, str | Path) else renaming or {}


def _name_of(source: Any) -> str:
    return str(source) if isinstance(source, str | Path) else "The table"


def _in_memory(dataset: Any, schema: Schema | None) -> Iterator[pa.Table]:
    import pandas as pd

    if isinstance(dataset, pd.DataFrame):
        parts = (dataset.iloc[start : start + ROWS_AT_ONCE] for start in range(0, len(dataset), ROWS_AT_ONCE))
        tables = (pa.Table.from_pandas(p.rename(columns=str).astype("string"), preserve_index=False) for p in parts)
    elif isinstance(dataset, dict) or not hasattr(dataset, "with_format"):
        raise PpmlError('A table is a path, a DataFrame, or one split of a dataset, such as dataset["train"].')
    else:
        batches = dataset.with_format("arrow").iter(batch_size=ROWS_AT_ONCE)
        tables = (_with_class_names(batch, dataset.features or {}, schema) for batch in batches)
    return with_rows(map(as_text, tables), _name_of(dataset))


def _with_class_names(table: pa.Table, features: Mapping[str, Any], schema: Schema | None) -> pa.Table:
    """A ClassLabel counts by its names, unless the schema lists its numbers."""
    listed = (
        {schema.label: schema.classes} | {column.name: column.values for column in schema.columns} if schema else {}
    )
    for name, feature in features.items():
        names, declared = getattr(feature, "names", None), set(map(spelling, listed.get(name, ())))
        if names and (declared & set(map(spelling, names)) or not all(map(str.isdecimal, declared or "-"))):
            numbers = table[name].to_numpy()
            text = pa.array(names).take(pa.array(numbers, pa.int64(), mask=~(numbers >= 0)))
            table = table.set_column(table.column_names.index(name), name, text)
    return table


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
    changes = {find_column(str(old), own): str(new) for old, new in columns.items()}
    names = [changes.get(name, name) for name in own]
    if len(set(names)) != len(names):
        raise PpmlError("The map gives two columns the same name.")
    table = table.rename_columns(names)
    for column, pairs in values.items():
        name = find_column(str(column), names) or changes.get(find_column(str(column), own) or "")
        if name is not None:
            table = table.set_column(names.index(name), name, _translated(table[name], pairs))
    return table


def _translated(cells: Any, pairs: Mapping[Any, Any]) -> pa.Array:
    place, shared = matcher(tuple(map(str, pairs))), list(map(str, pairs.values()))
    blank = next((str(new) for old, new in pairs.items() if not str(old).strip()), None)

    def translated(text: str | None) -> str | None:
        return (blank if text is None else text if place(text) < 0 else shared[place(text)]) or None

    return per_value(cells, translated, pa.string())
