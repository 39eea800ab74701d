"""An owner's table as columns of text, from a file, a DataFrame or a dataset."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppml_hf.data.people import NearIds
from ppml_hf.data.tables import statistics_files, values
from ppml_hf.data.tables.date_spellings import ORDERS
from ppml_hf.data.tables.reading import UNNAMED, as_text, read_batches, require_names, with_rows
from ppml_hf.data.tables.renaming import ColumnMap, Renaming
from ppml_hf.data.tables.schema import Schema
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.storage.column_names import find_column, is_named

ROWS_AT_ONCE = 20_000
LAST_ROWS = 5  # among which a sheet's totals, means and the like stand
TOTALS = (
    r"(?i)^((grand|sub) ?)?(totals?|totale?|totaal|sum|summe|gesamt|insgesamt|mean|average|median|mittelwert|moyenne"
    r"|promedio|razem|итого|всего|合计|合計)( ?\(.*\))?:?$"
)


class Reading(TypedDict, total=False):
    """How to read a table. `plan_table` explains each option."""

    renaming: Renaming
    encoding: str | None
    header: bool | None
    header_rows: int | None
    sheet: str | int | None
    decimal: str | None
    date_order: str | None
    near_ids: NearIds
    as_is: Sequence[str] | None


class ReleaseReading(Reading, total=False):
    """How to read a table of which something is to leave."""

    per_row: bool
    skip_unlabelled: bool


class CohortReading(ReleaseReading, total=False):
    """How to read a site's table for a study, whose shared schema may not name the site's column for the person."""

    person: str | None


@dataclass(frozen=True)
class Cells:
    """Columns of text, how to name them in a message, and the options that reading them goes on with."""

    table: pa.Table
    name: str
    reading: Reading = field(default_factory=lambda: Reading())
    renaming: ColumnMap = field(default_factory=ColumnMap)
    rows_before: int = 0  # where these rows are one batch of a longer table
    repeating_index: str | None = None  # the column that a DataFrame's index became, if it repeats

    def takes_as_is(self, column: str) -> bool:
        return is_named(column, self.reading.get("as_is"))


def open_table(
    source: Any, *, schema: Schema | None = None, keep_empty: bool = False, **reading: Unpack[Reading]
) -> Cells:
    """A file, a DataFrame, or one split of a dataset. `schema` settles whether labelled codes count by their labels.

    `keep_empty` keeps a file's rows of empty cells, so that answers line up with its rows.
    """
    first, *others = table_batches(source, schema=schema, keep_empty=keep_empty, **reading)
    table = pa.concat_tables([cells.table for cells in (first, *others)], promote_options="default")
    unnamed = (table.schema.metadata or {}).get(UNNAMED, b"").decode().split()
    empty = [name for name in unnamed if name in table.column_names and table[name].null_count == table.num_rows]
    return replace(first, table=table.drop_columns(empty).replace_schema_metadata())


def table_batches(
    source: Any, *, schema: Schema | None = None, keep_empty: bool = False, **reading: Unpack[Reading]
) -> Iterator[Cells]:
    """The rows of `open_table` in one pass, a few megabytes at a time."""
    _require_options(reading)
    if isinstance(source, Cells):
        given: Any = {name: value for name, value in reading.items() if value is not None}
        yield replace(source, reading=source.reading | given)
        return
    renaming, index = ColumnMap.of(reading.get("renaming")), None
    name = str(source) if isinstance(source, str | Path) else "The table"
    if isinstance(source, str | Path) and statistics_files.is_one(Path(source)):
        table, labels = statistics_files.read_rows(Path(source), reading.get("encoding"))
        tables = iter([_with_labels(as_text(table), labels, schema, renaming)])
    elif isinstance(source, str | Path):
        layout = reading.get("encoding"), reading.get("header"), reading.get("header_rows"), reading.get("sheet")
        tables = read_batches(Path(source), *layout, keep_empty)
    elif hasattr(source, "iloc") and hasattr(source, "columns"):
        frame, index = _with_index(source)
        _require_codes_intact(frame.dtypes, schema, renaming)
        tables = _frame_batches(frame)
    elif hasattr(source, "with_format") and not isinstance(source, dict):
        tables = _dataset_batches(source, schema, renaming)
    else:
        raise PpmlError('A table is a path, a DataFrame, or one split of a dataset, such as dataset["train"].')
    before = 0
    for table in with_rows(tables, name):
        table = renaming.applied(table).replace_schema_metadata(table.schema.metadata)
        table = _without_totals(table, schema, keep_empty) if isinstance(source, str | Path) else table
        yield Cells(table, name, reading, renaming, before, index)
        before += table.num_rows


def _require_options(reading: Reading) -> None:
    if unknown := reading.keys() - Reading.__annotations__.keys():
        raise TypeError(
            f"Unexpected argument {listing(unknown)}. A table takes {listing(Reading.__annotations__, 20)}."
        )
    for name, choices in {"decimal": (".", ","), "date_order": ORDERS, "header_rows": (1, 2)}.items():
        if reading.get(name) not in (None, *choices):
            raise PpmlError(f"{argument(name)} is {' or '.join(map(repr, choices))}.")


def _with_index(frame: Any) -> tuple[Any, str | None]:
    """An index that says more than the rows' order becomes a column, as it may name the person."""
    index, repeating = frame.index, None
    if frame.columns.nlevels > 1:
        frame = frame.set_axis([" ".join(filter(None, map(str, name))) for name in frame.columns], axis=1)
    require_names(list(map(str, frame.columns)), "The table")
    for level, title in enumerate(index.names):
        keys, name = index.get_level_values(level), str(title or ("index" if index.nlevels == 1 else f"level_{level}"))
        only_numbers_the_rows = not title and keys.dtype.kind == "i" and keys.is_unique
        if name not in frame.columns and not only_numbers_the_rows:
            frame = frame.assign(**{name: keys})
        repeating = repeating or (None if index.is_unique else name)
    return frame, repeating


def _require_codes_intact(types: Mapping[Any, Any], schema: Schema | None, renaming: ColumnMap) -> None:
    """pandas and datasets make numbers of a column with no word in it: 02141 is then 2141, and 250.10 is 250.1."""
    listed = _listed(schema)
    for name in (str(name) for name, kind in types.items() if re.match("(?i)u?int|float", str(kind))):
        shared = renaming.shared(name)
        codes = () if shared in renaming.values else listed.get(shared) or ()
        numbers, place_of = values.numbers(pa.array(codes, pa.string()))[0], values.matcher(codes)
        if any(place_of(values.cell_text(numbers[place])) != place for place in np.flatnonzero(~np.isnan(numbers))):
            raise PpmlError(
                f"The table holds {name!r} as numbers, which have lost zeros that the schema's values have. "
                "Read it as text, as with `pandas.read_csv(file, dtype=str)`."
            )


def _dataset_batches(dataset: Any, schema: Schema | None, renaming: ColumnMap) -> Iterator[pa.Table]:
    """A `ClassLabel` counts by its names, and its −1 is missing."""
    labels, types = {}, {}
    for name, feature in (dataset.features or {}).items():
        if class_names := getattr(feature, "names", None):
            labels[name] = {"-1": ""} | {str(code): text for code, text in enumerate(class_names)}
        else:
            types[name] = getattr(feature, "dtype", "")
    _require_codes_intact(types, schema, renaming)
    batches = dataset.with_format("arrow").iter(batch_size=ROWS_AT_ONCE)
    return (_with_labels(as_text(batch), labels, schema, renaming) for batch in batches)


def _frame_batches(frame: Any) -> Iterator[pa.Table]:
    names = [str(name).strip() for name in frame.columns]

    def text(series: Any) -> pa.Array:
        series = series.astype(object) if series.dtype.name == "category" else series
        typed = series.dtype.kind in "iufM" or series.dtype.name.startswith("str")
        return values.as_text(pa.array(series, from_pandas=True) if typed else series.tolist())

    for start in range(0, len(frame), ROWS_AT_ONCE):
        yield pa.table([text(series) for _, series in frame.iloc[start : start + ROWS_AT_ONCE].items()], names)


def _listed(schema: Schema | None) -> dict[str, tuple[str, ...] | None]:
    """The values of each category that the schema reads, and None for its other columns."""
    if schema is None:
        return {}
    read = {c.name: c.values if c.type == "category" else None for c in schema.columns if c.role != "drop"}
    return read | dict.fromkeys(schema.outcome.columns) | {schema.label: schema.classes or None}


def _with_labels(
    table: pa.Table, labels: Mapping[str, Mapping[str, str]], schema: Schema | None, renaming: ColumnMap
) -> pa.Table:
    """Codes count by their labels, unless the schema has the column as a number, or lists the codes.

    With no schema to ask, a column of which only some values have labels is a measurement.
    """
    listed = _listed(schema)
    for name in labels.keys() & set(table.column_names):
        texts, shared = labels[name], renaming.shared(name)
        if (known := find_column(shared, listed)) is None:
            by_label = schema is None and {*pc.unique(table[name]).to_pylist()} <= {None, *texts}
        else:
            declared = tuple(renaming.values.get(shared) or listed[known] or ())
            by_label = listed[known] is not None and _among(texts.values(), declared) >= _among(texts, declared)
        changes = {code: label for code, label in texts.items() if by_label or not label}
        table = table.set_column(table.column_names.index(name), name, _replaced(table[name], changes))
    return table


def _among(texts: Iterable[str], declared: tuple[str, ...]) -> int:
    return sum(values.matcher(declared)(text) >= 0 for text in texts)


def _replaced(cells: pa.ChunkedArray, changes: Mapping[str, str]) -> pa.Array:
    return values.per_value(cells, lambda code: (code and changes.get(code, code)) or None, pa.string())


def _without_totals(table: pa.Table, schema: Schema | None, keep_empty: bool) -> pa.Table:
    """A row that begins with a word like Total and goes on in numbers is no patient, unless the schema reads it as one.

    With no schema to ask, it also has to be among the last rows, and no other row may begin so.
    """
    first, listed = table.column(0), _listed(schema)
    marked = pc.match_substring_regex(first.filter(lettered := pc.greater(first, "A").fill_null(False)), TOTALS)
    places = np.flatnonzero(lettered.to_numpy())[marked.to_numpy()]
    if not len(places):
        return table
    rows = table.take(places)
    totals = np.ones(len(places), bool)
    for cells in rows.columns[1:]:
        totals &= ~values.numbers(pc.utf8_rtrim(cells, " %"), ".")[1]
    if schema is None:
        totals &= places.min() >= table.num_rows - LAST_ROWS
    elif known := find_column(table.column_names[0], listed):
        totals &= values.codes(rows.column(0), listed[known] or ()) < 0
    elif schema.classes and (label := find_column(schema.label, table.column_names)):
        totals &= values.codes(rows[label], schema.classes) < 0
    dropped = np.isin(np.arange(table.num_rows), places[totals])
    if keep_empty:
        return table.take(pa.array(np.arange(table.num_rows), mask=dropped))
    return table.filter(~dropped)
