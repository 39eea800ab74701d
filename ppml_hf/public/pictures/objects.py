"""Datasets that are handed over in Python, read as their owner sees them."""

import io
import secrets
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from datasets import Dataset, Image, IterableDataset
from datasets.fingerprint import get_temporary_cache_files_directory

from ppml_hf.public.encrypted.descriptor import COLUMN
from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.pictures.columns import features_of
from ppml_hf.public.pictures.decoding import is_deep, upright
from ppml_hf.public.pictures.files import naming_failures
from ppml_hf.public.pictures.pixels import record_chunk
from ppml_hf.public.pictures.splits import Splits

BATCH = 64
PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")


def object_splits(dataset: Any) -> Splits:
    splits = dict(dataset) if isinstance(dataset, dict) else {"train": dataset}
    if not all(isinstance(split, Dataset | IterableDataset) for split in splits.values()):
        raise PpmlError(
            f"Expected a Dataset, a DatasetDict, or a streaming one of either, and got a {type(dataset).__name__}."
        )
    return {str(name): _as_seen(split) for name, split in splits.items()}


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
    """The rows that indexing gives. They wait in a private temporary folder, which goes when the process ends."""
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

    name = secrets.token_hex(16)
    result = split.with_format(None).map(
        fresh,
        with_indices=True,
        batched=True,
        batch_size=BATCH,
        remove_columns=split.column_names,
        cache_file_name=str(Path(get_temporary_cache_files_directory(), f"{name}.arrow")),
        new_fingerprint=name,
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
