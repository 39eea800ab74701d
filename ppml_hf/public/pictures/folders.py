"""Folders of picture files: class folders, split folders and `metadata.csv`.

`imagefolder` is not used: it guesses splits from file names, and drops files without a word.
"""

import unicodedata
from pathlib import Path
from typing import Any

from datasets import Dataset, Image

from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.reporting import warn

SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("validation", "valid", "val", "dev"), "validation"
)
# The last line cannot be decoded. Such files are listed all the same, so that they are refused by name.
SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".jp2"),
    *(".ppm", ".pgm", ".pbm"),
    *(".heic", ".heif", ".dcm", ".dng", ".cr2", ".nef", ".arw", ".jxl"),
}
CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "@eadir"}
METADATA = "metadata.csv"


def _entries(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if not p.name.startswith(".") and p.name.casefold() not in CLUTTER)


def _files(folder: Path) -> list[Path]:
    return [file for entry in _entries(folder) for file in (_files(entry) if entry.is_dir() else [entry])]


def _is_picture(file: Path) -> bool:
    return file.suffix.lower() in SUFFIXES


def read_folder(root: Path) -> dict[str, Dataset]:
    """Each split as a dataset of paths; no picture is opened."""
    files = _files(root)
    if not any(map(_is_picture, files)):
        raise PpmlError(f"{root} holds no pictures, Parquet files or saved dataset.")
    tables = [file for file in files if file.name.casefold() == METADATA]
    if tables:
        rows = [row for table in tables for row in _described(table, files)]
    else:
        rows = [{"image": file} for file in files if _is_picture(file)]
    listed = {row["image"] for row in rows}
    if left_out := [file.relative_to(root) for file in files if file not in listed and file not in tables]:
        warn(f"Left out, as {f'not listed in {METADATA}' if tables else 'not pictures'}: {listing(left_out)}")

    places = [row["image"].relative_to(root).parts[:-1] for row in rows]
    tops = {place[0] if place else "." for place in places}
    by_split = all(top.casefold() in SPLITS for top in tops)
    if not by_split and not tables and any(SPLITS.get(top.casefold()) == "train" for top in tops):
        nested = [place for place in places if len(place) > 1 and place[0].casefold() in SPLITS]
        if nested:  # otherwise `train` is a class, beside `car` and `ship`
            strays = sorted(top for top in tops if top.casefold() not in SPLITS)
            raise PpmlError(f"{root} has pictures outside its split folders, in {listing(strays)}. Move them into one.")
    classes = [place[1:] if by_split else place for place in places]
    if not tables and any(classes):
        if loose := [row["image"] for row, place in zip(rows, classes, strict=True) if not place]:
            warn(f"Unlabelled, as they are in no class folder: {listing(file.relative_to(root) for file in loose)}")
        for row, place in zip(rows, classes, strict=True):
            row["label"] = place[0] if place else None

    splits: dict[str, list[dict[str, Any]]] = {}
    for row, place in zip(rows, places, strict=True):
        splits.setdefault(SPLITS[place[0].casefold()] if by_split else "train", []).append(row)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    return {split: _dataset(splits[split], columns) for split in sorted(splits, key=lambda name: name != "train")}


def _dataset(rows: list[dict[str, Any]], columns: list[str]) -> Dataset:
    import pyarrow as pa

    cells = {
        column: pa.array([None if row.get(column) is None else str(row[column]) for row in rows], pa.string())
        for column in columns
    }
    return Dataset(pa.table(cells)).cast_column("image", Image(decode=False))


def _described(table: Path, files: list[Path]) -> list[dict[str, Any]]:
    """The rows of one metadata.csv, each with the file that it names."""
    from ppml_hf.public.tables.reading import read_cells

    cells = read_cells(table)
    column = next((name for name in cells.column_names if name.casefold() in ("file_name", "filename")), None)
    if column is None:
        raise PpmlError(f"{table} needs a column `file_name`. It has: {listing(cells.column_names)}.")

    def spelling(path: Path) -> str:  # macOS stores accents decomposed, and spreadsheets compose them
        return unicodedata.normalize("NFC", str(path))

    known = {spelling(file): file for file in files}
    rows = cells.to_pylist()
    for number, row in enumerate(rows, 1):
        name = (row.pop(column) or "").replace("\\", "/")
        path = table.parent / name
        if not name or Path(name).is_absolute() or ".." in Path(name).parts:
            raise PpmlError(f"Row {number} of {table} needs the name of a file below {table.parent}.")
        row["image"] = known.get(spelling(path), path)
    return rows
