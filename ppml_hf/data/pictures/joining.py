"""Joining a table of labels to pictures, by a DICOM tag, a folder level, a column or the file's name."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset, Image, Value
from numpy.typing import NDArray

from ppml_hf.data.people import person_numbers
from ppml_hf.data.pictures.columns import TAG, column_values, is_level
from ppml_hf.data.pictures.files import name_of
from ppml_hf.data.pictures.metadata import merged, table_rows
from ppml_hf.data.pictures.options import PictureReading
from ppml_hf.data.pictures.splits import Splits, require_agreement
from ppml_hf.data.pictures.unpacking import JOINED_BY
from ppml_hf.data.pictures.walking import SUFFIXES
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.reporting import say
from ppml_hf.storage.column_names import find_column, named_column

FILE_NAME = "file"
Match = tuple[NDArray[np.int64], NDArray[np.int64]]  # a number for each row's id, and for each picture's


def joined(splits: dict[str, Dataset], image: str, reading: PictureReading) -> tuple[Splits, list[str]]:
    """The pictures that the table lists, with its columns, and the names of these. The first is the one joined on."""
    table = Path(reading.labels or "")
    rows = table_rows(table, reading.sheet)
    names = list(dict.fromkeys(column for row in rows for column in row))
    if reading.on is None:
        raise PpmlError(f"Say with {argument('on')} which column of {table} names the pictures: {listing(names, 20)}.")
    in_table, _, theirs = (reading.on, "", "") if find_column(reading.on, names) else reading.on.partition("=")
    column = named_column(in_table, names, f"{argument('on')} in {table}")
    rows = [row for row in rows if row[column] is not None]
    ids = [row[column] for row in rows]
    by, (of_rows, of_pictures) = _match(ids, _keys(splits, image, ids), column, theirs, reading)
    known = merged(rows, of_rows.tolist(), table, column)
    known.pop(-1, None)
    found = np.isin(of_pictures, list(known))
    unused = sorted(known.keys() - set(of_pictures.tolist()))
    if not reading.skip_unlisted and 2 * found.sum() < len(found) and 2 * len(unused) > len(known):
        raise PpmlError(
            f"Most pictures have no row in {table}, and most rows no picture, going by {by}. Check {argument('on')}, "
            f"or pass {argument('skip_unlisted', True)} to go on with the {found.sum():,} pictures that match."
        )
    say(f"{found.sum():,} of {len(found):,} pictures match a row of {table}, by {by}.")
    if not found.all():
        files = np.array(_file_names(splits, image), object)[~found]
        say(f"Left out, as they have no row: {listing(dict.fromkeys(files))}")
    if unused:
        say(f"{len(unused):,} row(s) have no picture: {listing(known[number][column] for number in unused)}")

    added, ends, result = (
        [column, *(n for n in names if n not in (column, image))],
        np.cumsum([*map(len, splits.values())]),
        {},
    )
    for (side, split), numbers in zip(splits.items(), np.split(of_pictures, ends[:-1]), strict=True):
        split = split.remove_columns([name for name in added if name in split.features and name != image])
        for name in (name for name in added if name != image):
            cells = [known.get(number, {}).get(name) for number in numbers.tolist()]
            split = split.add_column(name, cells, feature=Value("string"))
        if len(kept := np.flatnonzero(np.isin(numbers, list(known)))):
            result[side] = split.select(kept, keep_in_memory=True)
    if len(splits) > 1:
        require_agreement(dict(result), "the source")
    return dict(result), [name for name in added if name != image]


def _file_names(splits: dict[str, Dataset], image: str) -> list[str]:
    undecoded = (split.cast_column(image, Image(decode=False)).select_columns([image]) for split in splits.values())
    return [name_of(row[image], "") for split in undecoded for row in split]


def _keys(splits: dict[str, Dataset], image: str, ids: list[str]) -> dict[str, list[Any]]:
    """What each picture has in each column, and as its file's name."""
    features = next(iter(splits.values())).features
    plain = [name for name, kind in features.items() if isinstance(kind, Value) and name != image]
    keys = {name: [cell for split in splits.values() for cell in column_values(split, name)] for name in plain}
    written = {_bare_path(text): text for text in ids}

    def as_written(name: str) -> str | None:
        """The longest end of the path that the table has, so that it may give folders or leave them out."""
        parts = _bare_path(name.partition("#")[0] if re.search(r"#\d+$", name) else name).split("/")
        ends = ("/".join(parts[start:]) for start in range(len(parts)))
        return next((written[end] for end in ends if end in written), parts[-1] or None)

    return keys | {FILE_NAME: list(map(as_written, _file_names(splits, image)))}


def _bare_path(text: str) -> str:
    """The path with forward slashes, and without a picture's suffix."""
    text = text.replace("\\", "/").removeprefix("./")
    stem, dot, suffix = text.rpartition(".")
    return stem if dot + suffix.lower() in SUFFIXES else text


def _match(
    ids: list[str], keys: dict[str, list[Any]], column: str, named: str, reading: PictureReading
) -> tuple[str, Match]:
    """The key that is named, or else whichever matches. Keys that match must agree, so no picture can tip a choice."""
    titles = {key.removeprefix(TAG): key for key in keys}

    def matched(key: str, near_ids: Any) -> Match:
        where = f"the column {column!r} of {reading.labels} and the pictures' {key.removeprefix(TAG)}"
        numbers = person_numbers([*ids, *keys[key]], where, near_ids)
        of_rows, of_pictures = numbers[: len(ids)], numbers[len(ids) :]
        return of_rows, np.where(np.isin(of_pictures, of_rows), of_pictures, -1)

    exact = (
        titles[named_column(named, titles, argument("on"))] if named else titles.get(find_column(column, titles) or "")
    )
    usual = [key for key in keys if is_level(key) or key.removeprefix(TAG) in (FILE_NAME, *JOINED_BY)]
    usual += [
        key
        for key in keys
        if key.startswith(TAG) and key[len(TAG) :].casefold() == re.sub(r"[\W_]", "", column).casefold()
    ]
    loosely = {key: matched(key, "same")[1] for key in dict.fromkeys([*([exact] if exact else []), *usual])}
    hits = [key for key, numbers in loosely.items() if (numbers >= 0).any()]
    if exact in hits:
        has_none = np.array([cell is None for cell in keys[exact]])
        hits = [exact, *(key for key in hits if not named and (loosely[key][has_none] >= 0).any())]
    elif named:
        hits = []
    if not hits:
        raise PpmlError(
            f"No id in the column {column!r} of {reading.labels} is a picture's "
            f"{named or listing(key.removeprefix(TAG) for key in loosely)}. Check {argument('on')}."
        )
    if any(not np.array_equal(loosely[key], loosely[hits[0]]) for key in hits):
        choices = " or ".join(argument("on", f"{column}={key.removeprefix(TAG)}") for key in hits)
        raise PpmlError(
            f"The column {column!r} of {reading.labels} matches the pictures in several ways. Pass {choices}."
        )
    best = max(hits, key=lambda key: (matched(key, "different")[1] >= 0).sum())
    return best.removeprefix(TAG), matched(best, reading.near_ids)
