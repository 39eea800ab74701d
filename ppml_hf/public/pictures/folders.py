"""Folders of picture files: class folders, split folders and metadata files.

`imagefolder` is not used: it guesses splits from file names, and drops files without a word.
"""

from collections import Counter
from pathlib import Path

import pyarrow as pa
from datasets import Dataset, Image

from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.pictures.columns import level_column
from ppml_hf.public.pictures.files import path_as_cell, readable
from ppml_hf.public.pictures.metadata import Row, described, metadata_files
from ppml_hf.public.pictures.splits import ORDER, split_called, split_column
from ppml_hf.public.pictures.walking import below, is_picture, walk
from ppml_hf.public.reporting import say, warn

Place = tuple[str, ...]  # the names of the folders between the root and a picture


def picture_files(folder: Path, files: list[Path] | None = None) -> list[Path]:
    """Every picture below a folder, in the order of their names. `files` saves walking it again."""
    files = walk(folder) if files is None else files
    pictures = [file for file in files if is_picture(file)]
    if not pictures:
        raise PpmlError(f"{folder} holds no pictures, Parquet files or saved dataset.")
    if others := sorted(set(files) - set(pictures)):
        warn(f"Left out, as not pictures: {below(folder, others)}")
    return pictures


def read_folder(root: Path, files: list[Path]) -> dict[str, Dataset]:
    """Each split as a dataset of paths; no picture is decoded."""
    if tables := metadata_files(files):
        rows = [row for table in tables for row in described(table, files)]
        if left_out := sorted(set(files) - {row["image"] for row in rows} - set(tables)):
            warn(f"Left out, as not listed in {tables[0].name}: {below(root, left_out)}")
    else:
        rows = [{"image": file} for file in picture_files(root, files)]
    places = [row["image"].relative_to(root).parts[:-1] for row in rows]
    sides, places = _split_folders(root, places, bool(tables))
    if odd := sorted({readable(name) for place in places for name in place if readable(name) != name}):
        warn(
            f"These folder names are not UTF-8, and are kept as shown. Rename them if they are classes: {listing(odd)}"
        )
    places = [tuple(map(readable, place)) for place in places]
    _name_levels(rows, places, with_metadata=bool(tables))
    if not tables and _outer_is_class(places):
        if loose := [row["image"] for row, place in zip(rows, places, strict=True) if not place]:
            warn(f"Unlabelled, as they are in no class folder: {below(root, loose)}")
        for row, place in zip(rows, places, strict=True):
            row["label"] = place[0] if place else None

    columns = list(dict.fromkeys(column for row in rows for column in row))
    if sides is None:
        return {"train": _dataset(rows, columns)}
    if column := split_column(columns):
        for row, side in zip(rows, sides, strict=True):
            if split_called(row.get(column)) not in (None, side):
                raise PpmlError(
                    f"{readable(row['image'])} lies in the {side} folder, but the column {column!r} names another "
                    "split. Make them agree."
                )
    parts = {side: [row for row, its in zip(rows, sides, strict=True) if its == side] for side in ORDER}
    return {side: _dataset(part, columns) for side, part in parts.items() if part}


def _split_folders(root: Path, places: list[Place], with_metadata: bool) -> tuple[list[str] | None, list[Place]]:
    """Each picture's split, and its place without the split folder, which may lie at any depth."""
    for level in range(max(map(len, places))):
        sides = [split_called(place[level]) if level < len(place) else None for place in places]
        if all(sides):
            return list(filter(None, sides)), [place[:level] + place[level + 1 :] for place in places]
        inner = any(side and len(place) > level + 1 for side, place in zip(sides, places, strict=True))
        if "train" in sides and inner and not with_metadata:  # without folders inside, it is a class beside `car`
            strays = {
                readable(Path(*place[: level + 1])) for side, place in zip(sides, places, strict=True) if not side
            }
            raise PpmlError(
                f"{root} has pictures outside its split folders, in {listing(sorted(strays))}. Move them into one."
            )
    return None, places


def _name_levels(rows: list[Row], places: list[Place], with_metadata: bool) -> None:
    """Offer nested folders as the columns folder1, folder2 and so on, to choose the label or the person from."""
    depth = max(map(len, places))
    if depth < 2 and not with_metadata:
        return
    for level in range(depth):
        names, column = sorted({place[level] for place in places if level < len(place)}), level_column(level + 1)
        if with_metadata and (len(names) < 2 or any(column in row for row in rows)):
            continue
        if not with_metadata:
            say(f"The folders at depth {level + 1} are the column {column}: {listing(names, 5)}.")
        for row, place in zip(rows, places, strict=True):
            row[column] = place[level] if level < len(place) else None


def _outer_is_class(places: list[Place]) -> bool:
    """Not where inner names recur under several outer ones, as in site/class, or where one folder wraps the rest."""
    outer = {place[0] for place in places if place}
    if outer == {place[0] for place in places if len(place) == 1}:
        return bool(outer)
    inner = Counter(name for name, _ in {(name.casefold(), place[0]) for place in places for name in place[1:]})
    return len(inner) < 2 or (len(outer) > 1 and max(inner.values()) == 1)


def _dataset(rows: list[Row], columns: list[str]) -> Dataset:
    cells = {
        column: pa.array(
            [path_as_cell(row[column]) if column == "image" else row.get(column) for row in rows], "string"
        )
        for column in columns
    }
    return Dataset(pa.table(cells)).cast_column("image", Image(decode=False))
