"""Folders of picture files: class folders, split folders and metadata files.

`imagefolder` is not used: it guesses splits from file names, and drops files without a word.
"""

import os
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
from datasets import Dataset, Image

from ppml_hf.data.pictures.columns import level_column
from ppml_hf.data.pictures.files import path_as_cell, readable
from ppml_hf.data.pictures.metadata import Row, described, metadata_files
from ppml_hf.data.pictures.splits import ORDER, Splits, require_agreement, split_called
from ppml_hf.data.pictures.walking import below, is_picture, refuse_volumes, walk
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.reporting import say
from ppml_hf.storage.layouts import SHARDS

Place = tuple[str, ...]  # the names of the folders between the root and a picture


def _pictures_among(folder: Path, files: list[Path]) -> list[Path]:
    pictures = [file for file in files if is_picture(file)]
    if not pictures:
        refuse_volumes(folder, files)
        raise PpmlError(f"{folder} holds no pictures, Parquet files or saved dataset.")
    if others := sorted(set(files) - set(pictures)):
        say(f"Left out, as not pictures: {below(folder, others)}")
    return pictures


def read_files(paths: Sequence[Path]) -> Dataset:
    """Each file, and in a folder's place the pictures below it, with whatever its metadata files say of them."""
    if missing := [readable(path) for path in paths if not os.path.lexists(path)]:
        raise PpmlError(f"These are not picture files or folders: {listing(missing)}.")
    if datasets := [readable(path) for path in paths if any(path.glob(SHARDS))]:
        raise PpmlError(f"{datasets[0]} is a dataset, not a folder of picture files. `ppml-hf evaluate` scores one.")
    rows: list[Row] = []
    for path in paths:
        if not path.is_dir():
            refuse_volumes(path, [path])
            rows.append({"image": path})
            continue
        files = walk(path)
        known = {row["image"]: row for table in metadata_files(files) for row in described(table, files)}
        inside = [known.get(file) or {"image": file} for file in _pictures_among(path, files)]
        rows += _with_levels(inside, [row["image"].relative_to(path).parts[:-1] for row in inside])
    return _dataset(rows, _columns(rows))


def read_folder(root: Path, files: list[Path], classes: Sequence[str] = ()) -> Splits:
    """Each split as a dataset of paths, whose folders are the columns folder1, folder2 and so on."""
    rows = _listed(root, files) or [{"image": file} for file in _pictures_among(root, files)]
    places = [row["image"].relative_to(root).parts[:-1] for row in rows]
    sides, places = _split_folders(root, places, classes, bool(metadata_files(files)))
    columns = _columns(_with_levels(rows, places))
    if sides is None:
        return {"train": _dataset(rows, columns)}
    parts = {side: [row for row, its in zip(rows, sides, strict=True) if its == side] for side in ORDER}
    splits: Splits = {side: _dataset(part, columns) for side, part in parts.items() if part}
    require_agreement(splits, root)
    return splits


def _listed(root: Path, files: list[Path]) -> list[Row]:
    """The rows of the metadata files. One that speaks for a subfolder must not silence the pictures outside it."""
    if not (tables := metadata_files(files)):
        return []
    rows = [row for table in tables for row in described(table, files)]
    refuse_volumes(root, [row["image"] for row in rows])
    left_out, covered = sorted(set(files) - {row["image"] for row in rows} - set(tables)), {t.parent for t in tables}
    if uncovered := [file for file in left_out if covered.isdisjoint(file.parents) and is_picture(file)]:
        raise PpmlError(
            f"{root} has metadata files, but none for {below(root, uncovered)}. List these pictures, or move them out."
        )
    if left_out:
        say(f"Left out, as not listed in {tables[0].name}: {below(root, left_out)}")
    return rows


def _split_folders(
    root: Path, places: list[Place], classes: Sequence[str], with_metadata: bool
) -> tuple[list[str] | None, list[Place]]:
    """Each picture's split, and its place without the split folder, which may lie at any depth.

    Either every picture lies in a split folder or none does, so one more picture cannot change the others' splits.
    """
    listed = {name.casefold() for name in classes}
    for level in range(max(map(len, places))):
        names = [place[level] if level < len(place) else "" for place in places]
        sides = [None if name.casefold() in listed else split_called(name) for name in names]
        if all(sides):
            return list(filter(None, sides)), [place[:level] + place[level + 1 :] for place in places]
        words = {name.casefold() for name, side in zip(names, sides, strict=True) if side}
        inner = any(side and len(place) > level + 1 for side, place in zip(sides, places, strict=True))
        is_class = words in ({"train"}, {"valid"}) and not (inner or classes or with_metadata)  # as beside `car`
        if words and not is_class:
            strays = {readable(Path(*p[: level + 1])) for side, p in zip(sides, places, strict=True) if not side}
            raise PpmlError(
                f"{root} has pictures outside its split folders, in {listing(sorted(strays))}. Move them into one. "
                f"If {listing(sorted(words))} is a class, list it with {argument('classes')}."
            )
    return None, places


def _with_levels(rows: list[Row], places: list[Place]) -> list[Row]:
    taken = set(_columns(rows))
    for row, place in zip(rows, places, strict=True):
        levels = {level_column(depth): readable(name) for depth, name in enumerate(place, 1)}
        row |= {column: name for column, name in levels.items() if column not in taken}
    return rows


def _columns(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys(column for row in rows for column in row)) or ["image"]


def _dataset(rows: list[Row], columns: list[str]) -> Dataset:
    cells = {
        column: pa.array(
            [path_as_cell(row[column]) if column == "image" else row.get(column) for row in rows], "string"
        )
        for column in columns
    }
    return Dataset(pa.table(cells)).cast_column("image", Image(decode=False))
