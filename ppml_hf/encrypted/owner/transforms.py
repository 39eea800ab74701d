"""`Encrypt` and `Decrypt`, for `map` and for one picture."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ppml_hf import internals
from ppml_hf.data.pictures import dicom
from ppml_hf.data.pictures import pixels as pictures
from ppml_hf.data.pictures.columns import person_columns
from ppml_hf.data.pictures.decoding import rendering_of
from ppml_hf.data.pictures.files import open_file
from ppml_hf.data.pictures.pixels import Encoding, Picture, Pixels
from ppml_hf.data.pictures.rendering import MaskLike, Rendering, WindowLike
from ppml_hf.encrypted.checks import named_columns, unnamed_columns
from ppml_hf.encrypted.descriptor import COLUMN, Descriptor
from ppml_hf.encrypted.owner import batches
from ppml_hf.encrypted.owner.cipher import decrypt_pixels, encrypt_pixels, encrypted_bmp, has_plain_rows
from ppml_hf.encrypted.owner.key import Key
from ppml_hf.encrypted.owner.splitting import fold_of, group_names
from ppml_hf.errors import PpmlError, listing
from ppml_hf.reporting import warn

# `datasets` names its caches by a weak hash of the pickled transform, so that pickler sees the key id only.
# Workers get the transform through another pickler, which carries the whole key.
internals.fingerprint_as(Key, lambda key: f"ppml-hf key {key.id}")


@dataclass(frozen=True)
class _Transform(ABC):
    key: Key
    image_column: str | None = None
    encoding: Encoding | str = Encoding.BMP

    def __post_init__(self) -> None:
        if not isinstance(self.key, Key):
            raise PpmlError("The first argument is a Key. Use Key.generate() or Key.load(path).")
        if self.encoding not in list(Encoding):
            raise PpmlError(f"The encoding is one of {listing(Encoding)}.")

    def __reduce__(self) -> tuple[Any, ...]:  # without what it has cached, so that use does not change its fingerprint
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def descriptor_of(self, picture: Picture) -> Descriptor | None:
        """What the result carries in its `ppml` record."""
        return None

    @abstractmethod
    def pixels(self, picture: Picture, record: str | None, name: str = "The picture") -> Pixels:
        """Transform one picture, whose row has `record` in its `ppml` column."""

    def stored(self, picture: Picture, record: str | None, name: str = "The picture") -> dict[str, Any]:
        """Always new bytes: `datasets` saves a picture that was edited in place as its original file."""
        return {"bytes": pictures.encode(self.pixels(picture, record, name), Encoding(self.encoding)), "path": None}

    @overload
    def __call__(self, rows: Image.Image | Path | str) -> Image.Image: ...
    @overload
    def __call__(self, rows: NDArray[Any]) -> Pixels: ...
    @overload
    def __call__(self, rows: Mapping[str, Any]) -> dict[str, Any]: ...
    def __call__(self, rows: Any) -> Any:
        if isinstance(rows, np.ndarray):
            return self.pixels(rows, None)
        if isinstance(rows, Image.Image | Path | str):
            return self._image(Path(rows) if isinstance(rows, str) else rows)
        if not isinstance(rows, Mapping):
            raise PpmlError(
                f"{type(self).__name__} takes a row, a batch, a PIL picture or an array, and not a "
                f"{type(rows).__name__}. For a whole dataset, use dataset.map(...) or encrypt_dataset."
            )
        internals.write_large_batches_in_parts()
        changed = self._changes(rows, batches.picture_column(rows, self.image_column))
        return {**rows, **changed} if internals.runs_on_the_fly() else changed

    def _image(self, picture: Picture) -> Image.Image:
        image: Any = Image.fromarray(self.pixels(picture, None))
        if descriptor := self.descriptor_of(picture):
            image.info[COLUMN] = descriptor.to_json()
            image.encoderinfo = {"pnginfo": pictures.record_chunk(image.info[COLUMN])}  # which `save` adds to its own
        return image

    @abstractmethod
    def _changes(self, rows: Mapping[str, Any], column: str) -> dict[str, Any]:
        """The columns of a row or a batch that are new or replaced."""

    def _cells(self, rows: Mapping[str, Any], given: Any, were_decoded: bool = False) -> Any:
        def one(picture: Any, record: str | None) -> Any:
            cell = self.stored(_as_picture(picture), record)
            # A stream forgets its features, so only a PIL picture is still a picture after `map`.
            return cell if isinstance(picture, dict) and not were_decoded else batches.as_image(cell["bytes"])

        records = rows.get(COLUMN)
        if not batches.is_batch(given, rows):
            return one(given, records)
        return [one(*pair) for pair in zip(given, [None] * len(given) if records is None else records, strict=True)]


def _as_picture(cell: Any) -> Picture:
    return Path(cell) if isinstance(cell, str) else cell


@lru_cache(maxsize=64)
def row_record(key: Key, rendering: Rendering, kept: tuple[str, ...], fold: int | None) -> str:
    return Descriptor(key.geometry, key.id, rendering, kept, fold).to_json()


def _patient_in(picture: Picture) -> str | None:
    if isinstance(picture, Image.Image | np.ndarray):
        return None
    with open_file(picture) as file:
        is_dicom = dicom.is_dicom(file.read(dicom.HEAD_BYTES))
        file.seek(0)
        return dicom.header(file, ["PatientID"], pictures.name_of(picture))[1].get("PatientID") if is_dicom else None


def _refuse_if(on_the_fly: bool) -> None:
    if on_the_fly:
        raise PpmlError(
            "Encrypt does not work in `with_transform`: `push_to_hub` and `to_parquet` never run such a transform, "
            "and would store the plain pictures. Use dataset.map(Encrypt(key), batched=True)."
        ) from None


@dataclass(frozen=True)
class Encrypt(_Transform):
    """Permute pictures under a key: those of a row or a batch, which gains the `ppml` column, or a single one.

    The label stays, and every other column is dropped unless `keep` names it. The result is obfuscated, not
    confidential. `with_transform` is refused, as such a dataset would be saved and uploaded with its plain pictures.

    Args:
        key: The owner's key. Pictures are brought to its size, in RGB.
        image_column: The picture column, where there are several or it holds paths or arrays.
        encoding: How a dataset stores the results. "bmp" is the fastest and "png" the smallest; both are lossless.
        window: For scans of more than 8 bits, the values that become black and white, as for `PictureReading`.
        mask: What to black out, such as "top:12" for burned-in text. Like the window it is recorded, so that queries
            get the same.
        keep: Other columns to pass on in the clear, such as a label that is neither called `label` nor a `ClassLabel`.

    Returns:
        A function for `map`. Called on a PIL picture or a path it returns a PIL picture, which
        keeps its `ppml` record when it is saved as a PNG. Called on an array it returns an array.

    Example:
        >>> encrypted = pictures.map(ppml_hf.Encrypt(key), batched=True)
        >>> encrypted.column_names
        ['image', 'label', 'ppml']
        >>> ppml_hf.Encrypt(key)(pictures[0]["image"]).size
        (32, 32)
    """

    window: WindowLike = None
    mask: MaskLike = None
    keep: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        Rendering.of(self.window, self.mask)

    # `with_transform` pickles a transform for its fingerprint, swallows any error, and then logs its `repr`.
    def __reduce__(self) -> tuple[Any, ...]:
        _refuse_if(internals.is_being_set_as_transform())
        return super().__reduce__()

    def __repr__(self) -> str:
        _refuse_if(internals.is_being_set_as_transform())
        return f"Encrypt({self.key!r})"

    @cached_property
    def rendering(self) -> Rendering:
        return Rendering.of(self.window, self.mask)

    def descriptor_of(self, picture: Picture) -> Descriptor:
        return replace(self.key.descriptor, rendering=rendering_of(picture, self.rendering))

    @cached_property
    def _told(self) -> list[str]:
        return []

    def _resized(self, picture: Picture, record: str | None, name: str) -> Image.Image:
        if record is not None:
            under = Descriptor.from_json(record).key_id
            raise PpmlError(f"{name} is already encrypted, under key {under}. Use the plain source.")
        return pictures.resized_image(picture, self.key.geometry.image_size, name, self.rendering)

    def pixels(self, picture: Picture, record: str | None, name: str = "The picture") -> Pixels:
        return encrypt_pixels(np.asarray(self._resized(picture, record, name)), self.key)

    def stored(self, picture: Picture, record: str | None, name: str = "The picture") -> dict[str, Any]:
        if self.encoding != Encoding.BMP or not has_plain_rows(self.key):
            return super().stored(picture, record, name)
        return {"bytes": encrypted_bmp(self._resized(picture, record, name), self.key), "path": None}

    def _changes(self, rows: Mapping[str, Any], column: str) -> dict[str, Any]:
        _refuse_if(internals.runs_on_the_fly())
        batches.refuse_converting(rows, column)
        undecoded = batches.undecoded_cells(rows, column)
        given, features = rows[column] if undecoded is None else undecoded, batches.known_features(rows)
        cells, kept = self._cells(rows, given, undecoded is not None), tuple(named_columns(features, [], self.keep))
        several = isinstance(cells, list)
        each = list(map(_as_picture, given if several else [given]))
        if person := next(iter(person_columns(rows)), None):
            ids = rows[person] if several else [rows[person]]
        else:
            ids = [_patient_in(picture) for picture in each]
        folds = (
            [fold_of(self.key, name) for name in group_names(ids, "same")]
            if any(one is not None for one in ids)
            else ids
        )
        records = [
            row_record(self.key, rendering_of(picture, self.rendering), kept, fold)
            for picture, fold in zip(each, folds, strict=True)
        ]
        if (dropped := unnamed_columns(features, column, kept)) and not self._told:
            self._told.extend(dropped)
            warn(f"Encrypt drops these columns: {listing(dropped)}. To pass one on in the clear, name it in keep=[…].")
        blanked = batches.drop(rows, dropped, [None] * len(each) if several else None)
        return {column: cells, COLUMN: records if several else records[0], **blanked}


class Decrypt(_Transform):
    """Give back the resized RGB pictures that were encrypted, and remove the `ppml` column.

    Args:
        key: The key that encrypted them. Another is refused, except for a bare array, which carries no record.
        image_column: The picture column, where there are several.
        encoding: How a dataset stores the results, "bmp" or "png".

    Returns:
        A function for `map` and `with_transform`, which also takes one PIL picture, path or array.

    Example:
        >>> picture = pictures[0]["image"]
        >>> ppml_hf.Decrypt(key)(ppml_hf.Encrypt(key)(picture)).tobytes() == picture.tobytes()
        True
    """

    def pixels(self, picture: Picture, record: str | None, name: str = "The picture") -> Pixels:
        name = pictures.name_of(picture, name)
        if record is None and isinstance(picture, np.ndarray):
            return decrypt_pixels(picture, self.key)
        descriptor = pictures.embedded_descriptor(picture) if record is None else Descriptor.from_json(record)
        if descriptor is None:
            raise PpmlError(f"{name} carries no `ppml` record: it is not encrypted, or was saved again without it.")
        self.key.require(descriptor, f"{name} was encrypted")
        if record is None and isinstance(picture, dict):  # a PNG among the owner's own files
            with pictures.opened(picture, name) as image:
                picture = image.copy()
        return decrypt_pixels(pictures.encrypted_pixels(picture, descriptor.geometry.image_size, name), self.key)

    def _changes(self, rows: Mapping[str, Any], column: str) -> dict[str, Any]:
        changed = {column: self._cells(rows, rows[column])}
        if isinstance(rows, MutableMapping):
            rows.pop(COLUMN, None)
        return changed
