"""Datasets that are handed over in Python, read as their owner sees them."""

import io
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import pyarrow as pa
from datasets import Dataset, DatasetInfo, Features, Image, IterableDataset
from datasets.fingerprint import get_temporary_cache_files_directory
from datasets.table import table_cast

from ppml_hf.data.pictures.columns import features_of
from ppml_hf.data.pictures.decoding import is_deep, upright
from ppml_hf.data.pictures.files import naming_failures
from ppml_hf.data.pictures.pixels import record_chunk
from ppml_hf.data.pictures.splits import Splits
from ppml_hf.encrypted.descriptor import COLUMN
from ppml_hf.errors import PpmlError, listing

BATCH = 64
PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")


def object_splits(dataset: Any, lazy: bool = True) -> Splits:
    """Unless `lazy`, a stream is read here, once: the next pass might come in another order."""
    splits = dict(dataset) if isinstance(dataset, dict) else {"train": dataset}
    if not all(isinstance(split, Dataset | IterableDataset) for split in splits.values()):
        raise PpmlError(
            f"Expected a Dataset, a DatasetDict, or a streaming one of either, and got a {type(dataset).__name__}."
        )
    return {
        str(name): _as_seen(split) if lazy or isinstance(split, Dataset) else _read_once(split)
        for name, split in splits.items()
    }


def private_path(suffix: str = "") -> Path:
    """A new name in a temporary folder that only this user can open, and that goes when the process ends."""
    return Path(get_temporary_cache_files_directory(), secrets.token_hex(16) + suffix)


def gathered(tables: Iterable[pa.Table], features: Features, on_disk: bool = True) -> Dataset:
    """The tables as one dataset, whose rows keep their places."""
    schema = features.arrow_schema
    cast = (table_cast(table, schema) for table in tables)
    if not on_disk:
        return Dataset(pa.concat_tables([schema.empty_table(), *cast]), fingerprint=secrets.token_hex(16))
    with pa.ipc.new_stream(str(path := private_path(".arrow")), schema) as writer:
        for table in cast:
            writer.write_table(table)
    return Dataset.from_file(str(path), DatasetInfo(features=features))


def tables_of(split: Any) -> Iterator[pa.Table]:
    """A few rows at a time, with no picture decoded."""
    return split.with_format("arrow").iter(BATCH)


def _read_once(stream: IterableDataset) -> Dataset:
    if stream.features is not None:
        return gathered(tables_of(stream := _as_seen(stream)), stream.features)
    batches = stream.with_format(None).iter(BATCH)
    first: dict[str, list[Any]] = next(batches, {})
    pictures = Features({name: Image() for name, cells in first.items() if any(_is_picture(c, False) for c in cells)})
    if not pictures:
        raise PpmlError("The stream's first rows hold no PIL picture. Give it `features`, with an Image column.")
    others: dict[str, list[Any]] = defaultdict(list)

    def stored(batch: dict[str, list[Any]]) -> pa.Table:
        for name in first:
            others[name] += [] if name in pictures else batch.get(name) or [None] * len(batch[next(iter(pictures))])
        cells = {name: [_cell(cell, "A picture") for cell in batch[name]] for name in pictures}
        return pa.table(cells, pictures.arrow_schema)

    rows = gathered(map(stored, chain([first], batches)), pictures)
    for name in (name for name in first if name not in pictures):
        rows = rows.add_column(name, others[name])
    return rows


def converts(feature: Any) -> bool:
    """Whether a picture column changes its pictures as it decodes them, as `Image(mode="L")` does."""
    return isinstance(feature, Image) and feature.decode and feature.mode not in (None, "RGB")


def _as_seen(split: Any) -> Any:
    """Readers take a column's stored bytes, which a transform or a mode has not touched. So these are applied first."""
    converting = any(map(converts, (split.features or {}).values()))
    if isinstance(split, Dataset):
        transformed = split.format["type"] == "custom"
        split = split if transformed else split.with_format(None)
        return _applied(split) if len(split) and (transformed or converting) else split.with_format(None)
    split = split.with_format(None)
    if not (converting or split.features is None or "Mapped" in str(split.state_dict())):
        return split
    features = features_of(split).copy()
    pictures = [column for column, feature in features.items() if isinstance(feature, Image)]
    features.update(dict.fromkeys(pictures, Image(decode=False)))
    return split.map(lambda row: {column: _cell(row[column], "A picture") for column in pictures}, features=features)


def _applied(split: Dataset) -> Dataset:
    """The rows that indexing gives."""
    stored = [column for column, feature in split.features.items() if isinstance(feature, Image)]
    pictures: set[str] = set()

    def fresh(_: Any, rows: list[int]) -> dict[str, Any]:
        batch = dict(split[rows])
        if any(len(cells) != len(rows) for cells in batch.values()):
            raise PpmlError("The dataset's transform must give one cell of each column for each row.")
        found = [column for column in batch if any(_is_picture(cell, column in stored) for cell in batch[column])]
        if not found:
            raise PpmlError(
                f"The dataset's transform gives no pictures, only {listing(batch)}. Have it return PIL pictures or "
                "8-bit arrays, or take it off with `dataset.with_format(None)`."
            )
        pictures.update(found)
        for column in found:
            names = (f"Row {row} of the dataset" for row in rows)
            batch[column] = list(map(_cell, batch[column], names))
        return batch

    path = private_path(".arrow")
    result = split.with_format(None).map(
        fresh,
        with_indices=True,
        batched=True,
        batch_size=BATCH,
        remove_columns=split.column_names,
        cache_file_name=str(path),
        new_fingerprint=path.stem,
        desc="Applying the transform",
    )
    for column in pictures:
        result = result.cast_column(column, Image())
    return result


def _is_picture(cell: Any, in_picture_column: bool) -> bool:
    if isinstance(cell, np.ndarray):
        return in_picture_column and cell.dtype == np.uint8 and (cell.ndim == 2 or cell.shape[2:] in ((3,), (4,)))
    return isinstance(cell, PIL.Image.Image) or (isinstance(cell, dict) and set(cell) == {"bytes", "path"})


def _cell(picture: Any, name: str) -> dict[str, Any] | None:
    """New lossless bytes. `datasets` would save a picture that was edited in place as its original file."""
    if picture is None or isinstance(picture, dict):
        return picture
    buffer = io.BytesIO()
    with naming_failures(name):
        image = upright(PIL.Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture, name)
        if is_deep(image):
            PIL.Image.fromarray(np.asarray(image)).save(buffer, "TIFF")
        else:
            image = image if image.mode in PNG_MODES else image.convert("RGBA")
            image.save(buffer, "PNG", compress_level=0, pnginfo=record_chunk(image.info.get(COLUMN)))
    return {"bytes": buffer.getvalue(), "path": None}
