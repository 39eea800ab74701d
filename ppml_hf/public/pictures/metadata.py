"""`metadata.csv`, `metadata.jsonl` and `metadata.parquet`: a row of text cells for each picture file."""

import json
import re
import unicodedata
from pathlib import Path
from typing import Any

from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.pictures.columns import LABEL_NAMES, class_key
from ppml_hf.public.pictures.walking import below
from ppml_hf.public.reporting import warn

NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
Row = dict[str, Any]


def metadata_files(files: list[Path]) -> list[Path]:
    """One for each folder. Of several, the first kind in `NAMES` counts, and the others are reported as left out."""
    found = {file.parent: file for name in reversed(NAMES) for file in files if file.name.casefold() == name}
    return sorted(found.values())


def described(table: Path, files: list[Path]) -> list[Row]:
    """The rows of one metadata file, each with the file that it names under `image`."""
    rows = _json_lines(table) if table.suffix.casefold() == ".jsonl" else _table_rows(table)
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
    _check_repeats(rows, [name for name in columns if name.casefold() in LABEL_NAMES], table)
    return rows


def _check_repeats(rows: list[Row], labels: list[str], table: Path) -> None:
    first: dict[Path, Row] = {}
    repeated = []
    for number, row in enumerate(rows, 1):
        if (earlier := first.setdefault(row["image"], row)) is row:
            continue
        if any(class_key(earlier.get(label) or "") != class_key(row.get(label) or "") for label in labels):
            raise PpmlError(
                f"Row {number} of {table} gives {below(table.parent, [row['image']])} a second label. "
                "Several labels on one picture are not supported: keep one row for each picture."
            )
        repeated.append(row["image"])
    if repeated:
        warn(f"{table} lists these more than once, and each row counts as a picture: {below(table.parent, repeated)}")


def _table_rows(table: Path) -> list[Row]:
    from ppml_hf.public.tables.reading import read_cells

    try:
        return read_cells(table, header=True).to_pylist()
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
    """As a CSV would hold it. pandas writes 1.0 for the 1 of a column with gaps."""
    if isinstance(cell, list) and len(cell) < 2:
        return _text(cell[0]) if cell else None
    if cell is None or cell != cell:
        return None
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return (cell.strip() or None) if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)
