"""`Encrypt` and `Decrypt`, for `map` and for one picture."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ppml_hf.owner.encrypted import batches
from ppml_hf.owner.encrypted.cipher import decrypt_pixels, encrypt_pixels, encrypted_bmp, has_plain_rows
from ppml_hf.owner.encrypted.key import Key
from ppml_hf.public import internals
from ppml_hf.public.encrypted.checks import named_columns, unnamed_columns
from ppml_hf.public.encrypted.descriptor import COLUMN, Descriptor
from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.pictures import notices
from ppml_hf.public.pictures import pixels as pictures
from ppml_hf.public.pictures.pixels import Encoding, Picture, Pixels
from ppml_hf.public.pictures.window import WindowLike, as_window
from ppml_hf.public.reporting import warn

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

    @property
    @abstractmethod
    def descriptor(self) -> Descriptor | None:
        """What the results carry in their `ppml` record."""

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
            return self._image(self.pixels(Path(rows) if isinstance(rows, str) else rows, None))
        if not isinstance(rows, Mapping):
            raise PpmlError(
                f"{type(self).__name__} takes a row, a batch, a PIL picture or an array, and not a "
                f"{type(rows).__name__}. For a whole dataset, use dataset.map(...) or encrypt_dataset."
            )
        changed = self._changes(rows, batches.picture_column(rows, self.image_column))
        return {**rows, **changed} if batches.is_on_the_fly() else changed

    def _image(self, pixels: Pixels) -> Image.Image:
        image: Any = Image.fromarray(pixels)
        if self.descriptor:
            image.info[COLUMN] = self.descriptor.to_json()
            image.encoderinfo = {"pnginfo": pictures.record_chunk(image.info[COLUMN])}  # which `save` adds to its own
        return image

    @abstractmethod
    def _changes(self, rows: Mapping[str, Any], column: str) -> dict[str, Any]:
        """The columns of a row or a batch that are new or replaced."""

    def _cells(self, rows: Mapping[str, Any], column: str, undecoded: Any = None) -> Any:
        def one(picture: Any, record: str | None) -> Any:
            cell = self.stored(Path(picture) if isinstance(picture, str) else picture, record)
            # A stream forgets its features, so only a PIL picture is still a picture after `map`.
            return cell if isinstance(picture, dict) and undecoded is None else batches.as_image(cell["bytes"])

        cells, records = rows[column] if undecoded is None else undecoded, rows.get(COLUMN)
        if not batches.is_batch(cells, rows):
            return one(cells, records)
        return [one(*pair) for pair in zip(cells, [None] * len(cells) if records is None else records, strict=True)]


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
        window: For scans of more than 8 bits, the values that become black and white, such as `(0, 4095)`, or "auto"
            for each picture's own range. It is recorded, so that queries get the same.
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
    keep: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "window", as_window(self.window))

    # `with_transform` pickles a transform for its fingerprint, swallows any error, and then logs its `repr`.
    def __reduce__(self) -> tuple[Any, ...]:
        _refuse_if(batches.is_being_set())
        return super().__reduce__()

    def __repr__(self) -> str:
        _refuse_if(batches.is_being_set())
        return f"Encrypt({self.key!r})"

    @cached_property
    def descriptor(self) -> Descriptor:
        return replace(self.key.descriptor, window=as_window(self.window))

    @cached_property
    def _findings(self) -> Counter[str]:
        return Counter()

    @cached_property
    def _told(self) -> list[str]:
        return []

    def _resized(self, picture: Picture, record: str | None, name: str) -> Image.Image:
        if record is not None:
            under = Descriptor.from_json(record).key_id
            raise PpmlError(f"{name} is already encrypted, under key {under}. Use the plain source.")
        return pictures.resized_image(picture, self.key.geometry.image_size, name, self.window)

    def pixels(self, picture: Picture, record: str | None, name: str = "The picture") -> Pixels:
        return encrypt_pixels(np.asarray(self._resized(picture, record, name)), self.key)

    def stored(self, picture: Picture, record: str | None, name: str = "The picture") -> dict[str, Any]:
        if self.encoding != Encoding.BMP or not has_plain_rows(self.key):
            return super().stored(picture, record, name)
        return {"bytes": encrypted_bmp(self._resized(picture, record, name), self.key), "path": None}

    def _changes(self, rows: Mapping[str, Any], column: str) -> dict[str, Any]:
        _refuse_if(batches.is_on_the_fly())
        batches.refuse_converting(rows, column)
        with notices.counting(self._findings):
            cells = self._cells(rows, column, batches.undecoded_cells(rows, column))
        features = batches.known_features(rows)
        kept = named_columns(features, [], self.keep)
        record = replace(self.descriptor, kept=tuple(kept)).to_json()
        dropped = unnamed_columns(features, column, kept)
        if dropped and not self._told:
            self._told.extend(dropped)
            warn(f"Encrypt drops these columns: {listing(dropped)}. To pass one on in the clear, name it in keep=[…].")
        record, blank = ([record] * len(cells), [None] * len(cells)) if isinstance(cells, list) else (record, None)
        return {column: cells, COLUMN: record, **batches.drop(rows, dropped, blank)}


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

    @property
    def descriptor(self) -> None:
        return None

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
        changed = {column: self._cells(rows, column)}
        if isinstance(rows, MutableMapping):
            rows.pop(COLUMN, None)
        return changed
