"""How `datasets` hands rows to a transform, and what it does with the answer."""

import io
from collections.abc import Mapping
from typing import Any

import datasets
import numpy as np
from datasets.formatting.formatting import LazyBatch, LazyDict
from PIL import BmpImagePlugin, Image, ImageFile, PngImagePlugin

from ppml_hf import internals
from ppml_hf.data.pictures.objects import converts
from ppml_hf.errors import PpmlError, listing
from ppml_hf.storage.column_names import named_column


def _declared(rows: Mapping[str, Any], column: str) -> Any:
    """A column's feature, which only the rows of `Dataset.map` know."""
    return (rows.formatter.features or {}).get(column) if isinstance(rows, LazyDict) else None


def _is_unread_picture(rows: Any, column: str) -> bool:
    """Once a column has been read, the caller may have edited its pictures, and the stored bytes no longer count."""
    return isinstance(_declared(rows, column), datasets.Image) and column in rows.keys_to_format


def _is_picture(value: Any) -> bool:
    if isinstance(value, list):
        return any(_is_picture(item) for item in value)
    return isinstance(value, Image.Image) or (isinstance(value, dict) and set(value) == {"bytes", "path"})


def picture_column(rows: Mapping[str, Any], name: str | None) -> str:
    if name is not None:
        return named_column(name, rows, "the pictures")
    found = [column for column in rows if _is_unread_picture(rows, column) or _is_picture(rows[column])]
    if len(found) != 1:
        raise PpmlError(f"Expected one picture column, found {listing(found)}. Name it with image_column=.")
    return found[0]


def refuse_converting(rows: Mapping[str, Any], column: str) -> None:
    """`map` keeps a column's feature whatever the transform returns."""
    if converts(feature := _declared(rows, column)):
        raise PpmlError(
            f"The column {column!r} is an Image(mode={feature.mode!r}), so it would convert the encrypted pictures "
            f"too, and ruin them. Use encrypt_dataset, or first call dataset.cast_column({column!r}, Image())."
        )


def undecoded_cells(rows: Any, column: str) -> Any:
    """The stored cells behind pictures that `datasets` would decode, or else None. It fails on DICOM and bad EXIF."""
    if not (_is_unread_picture(rows, column) and _declared(rows, column).decode):
        return None
    cells = rows.pa_table[column].to_pylist()
    return cells if isinstance(rows, LazyBatch) else cells[0]


def is_batch(cells: Any, rows: Mapping[str, Any]) -> bool:
    """A list of cells, or pictures of one size that the numpy format has stacked."""
    if isinstance(cells, np.ndarray) and not isinstance(rows, LazyDict):
        return cells.dtype == object or cells.ndim == 4 or (cells.ndim == 3 and cells.shape[2] not in (1, 3, 4))
    return isinstance(cells, list)


def known_features(rows: Mapping[str, Any]) -> dict[str, Any]:
    return {column: _declared(rows, column) for column in rows}


def drop(rows: Mapping[str, Any], names: list[str], blank: Any) -> dict[str, Any]:
    """Take columns out of `map`'s result. Those of a stream or a formatted dataset can only be blanked."""
    if isinstance(rows, LazyDict):
        for name in names:
            del rows[name]
        return {}
    # A column that a transform returns would outlive `remove_columns`.
    removed = internals.columns_that_map_removes()
    return {name: blank for name in names if name not in removed}


class _Encoded(ImageFile.ImageFile):
    """A picture whose bytes `datasets` gets as they are, while nobody has loaded it, instead of encoding it again."""

    def save(self, fp: Any, format: str | None = None, **params: Any) -> None:
        is_unloaded, is_saved_alike = bool(self.tile), format == self.format and not params
        if is_unloaded and is_saved_alike and isinstance(self.fp, io.BytesIO) and hasattr(fp, "write"):
            fp.write(self.fp.getvalue())
        else:
            super().save(fp, format, **params)


class _EncodedBmp(_Encoded, BmpImagePlugin.BmpImageFile):
    pass


class _EncodedPng(_Encoded, PngImagePlugin.PngImageFile):
    pass


def as_image(encoded: bytes) -> Image.Image:
    return (_EncodedBmp if encoded.startswith(b"BM") else _EncodedPng)(io.BytesIO(encoded))
