"""Metadata files, which lie among the pictures and have a row of text cells for each picture file."""

import json
import re
import unicodedata
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from ppml_hf.data.pictures.columns import person_columns
from ppml_hf.data.pictures.labels import class_key, label_text
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.storage.locations import opening

NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
Row = dict[str, Any]


def metadata_files(files: list[Path]) -> list[Path]:
    """One for each folder. Of several, the first kind in `NAMES` counts, and the others are reported as left out."""
    found = {file.parent: file for name in reversed(NAMES) for file in files if file.name.casefold() == name}
    return sorted(found.values())


def described(table: Path, files: list[Path]) -> list[Row]:
    """The rows of one metadata file, each with the file that it names under `image`."""
    rows = _json_lines(table) if table.suffix.casefold() == ".jsonl" else table_rows(table)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    column = next((name for name in columns if re.fullmatch("file[ _-]?name", name, re.IGNORECASE)), None)
    if column is None:
        raise PpmlError(f"{table} needs a column `file_name`, with a row for each picture. It has: {listing(columns)}.")

    def spelling(path: Path) -> str:  # macOS stores accents decomposed, and spreadsheets compose them
        return unicodedata.normalize("NFC", str(path))

    known = {spelling(file): file for file in files}
    for number, row in enumerate(rows, 1):
        name = (row.pop(column, None) or "").replace("\\", "/")
        path = table.parent / name
        if not name or Path(name).is_absolute() or ".." in Path(name).parts:
            raise PpmlError(f"Row {number} of {table} needs the name of a file below {table.parent}.")
        row["image"] = known.get(spelling(path), path)
    return list(merged(rows, [row["image"] for row in rows], table).values())


def merged(rows: list[Row], keys: Iterable[Hashable], table: object, key_column: str = "image") -> dict[Any, Row]:
    """One row for each key. Cells that differ are joined by `|`, which only findings may hold."""
    people = person_columns(dict.fromkeys(column for row in rows for column in row))
    first: dict[Any, Row] = {}
    for number, (key, row) in enumerate(zip(keys, rows, strict=True), 1):
        if (earlier := first.setdefault(key, row)) is row:
            continue
        for column, cell in row.items():
            if column == key_column or not cell or class_key(cell) in class_key(earlier.get(column) or "").split("|"):
                continue
            if earlier.get(column) and column in people:
                raise PpmlError(f"Row {number} of {table} gives some pictures a second person in {column!r}. Keep one.")
            earlier[column] = "|".join(filter(None, [earlier.get(column), cell]))
    return first


def table_rows(table: Path, sheet: str | int | None = None) -> list[Row]:
    from ppml_hf.data.tables.source import open_table

    if table.suffix.casefold() == ".parquet" and table.is_file():  # whose lists of findings a table would leave out
        with opening(table), table.open("rb") as file:
            rows = pq.read_table(file).to_pylist()
        return [{column.strip(): _text(cell) for column, cell in row.items()} for row in rows]
    try:
        return open_table(table, header=True, sheet=sheet).table.to_pylist()
    except PpmlError as error:
        if argument("encoding") not in str(error):  # an option of the table commands, which means another thing here
            raise
        raise PpmlError(f'{table} is not text in UTF-8. Save it as "CSV UTF-8".') from None


def _json_lines(table: Path) -> list[Row]:
    if not table.is_file():
        raise PpmlError(f"{table} is not a regular file.")
    rows = []
    for number, line in enumerate(table.read_bytes().splitlines(), 1):
        try:
            if line.strip():
                rows.append({column.strip(): _text(cell) for column, cell in json.loads(line).items()})
        except (ValueError, AttributeError, RecursionError):
            raise PpmlError(
                f'Line {number} of {table} is not one JSON object in UTF-8, such as {{"file_name": "a.png"}}.'
            ) from None
    return rows


def _text(cell: Any) -> str | None:
    """The cell as a CSV file would hold it."""
    return ("|".join(map(label_text, cell)) if isinstance(cell, list) else label_text(cell)) or None
