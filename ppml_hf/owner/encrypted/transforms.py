"""`Encrypt` and `Decrypt`, for `datasets.map`."""

import io
from abc import ABC, abstractmethod
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from ppml_hf.owner.encrypted.cipher import decrypt_pixels, encrypt_pixels
from ppml_hf.owner.encrypted.key import Key
from ppml_hf.public import internals
from ppml_hf.public.encrypted.descriptor import COLUMN, Descriptor
from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.pictures import pixels as pictures
from ppml_hf.public.pictures.pixels import Encoding, Picture, Pixels
from ppml_hf.public.storage.column_names import named_column

# `datasets` names its caches by a weak hash of the pickled transform, so that pickler sees the key id only.
# Workers get the transform through another pickler, which carries the whole key.
internals.fingerprint_as(Key, lambda key: f"ppml-hf key {key.id}")


def _is_picture(value: Any) -> bool:
    if isinstance(value, list):
        return any(_is_picture(item) for item in value)
    return isinstance(value, Image.Image) or (isinstance(value, dict) and set(value) == {"bytes", "path"})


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

    @abstractmethod
    def pixels(self, picture: Picture, record: str | None, name: str = "The picture") -> Pixels:
        """Transform one picture, whose row has `record` in its `ppml` column."""

    def stored(self, picture: Picture, record: str | None, name: str = "The picture") -> dict[str, Any]:
        """Always new bytes: `datasets` saves a picture that was edited in place as its original file."""
        return {"bytes": pictures.encode(self.pixels(picture, record, name), Encoding(self.encoding)), "path": None}

    def _column(self, rows: Mapping[str, Any]) -> str:
        if self.image_column is not None:
            return named_column(self.image_column, rows, "the pictures")
        found = [column for column in rows if _is_picture(rows[column])]
        if len(found) != 1:
            raise PpmlError(f"Expected one picture column, found {listing(found)}. Name it with image_column=.")
        return found[0]

    def _apply(self, rows: Mapping[str, Any]) -> dict[str, Any]:
        def one(picture: Any, record: str | None) -> Any:
            cell = self.stored(Path(picture) if isinstance(picture, str) else picture, record)
            # A stream forgets its features, so only a PIL picture is still a picture after `map`.
            return cell if isinstance(picture, dict) else Image.open(io.BytesIO(cell["bytes"]))

        column = self._column(rows)
        cells, records = rows[column], rows.get(COLUMN)
        if not isinstance(cells, list):
            return {column: one(cells, records)}
        return {column: [one(*pair) for pair in zip(cells, records or [None] * len(cells), strict=True)]}


class Encrypt(_Transform):
    """Permute the pictures of a row or a batch, and add the `ppml` column.

    Every other column stays as it is, names included. `encrypt_dataset` is the recipe that drops them.
    """

    def pixels(self, picture: Picture, record: str | None, name: str = "The picture") -> Pixels:
        if record is not None:
            under = Descriptor.from_json(record).key_id
            raise PpmlError(f"{name} is already encrypted, under key {under}. Use the plain source.")
        return encrypt_pixels(pictures.plain_pixels(picture, self.key.geometry.image_size, name), self.key)

    def __call__(self, rows: Mapping[str, Any]) -> dict[str, Any]:
        changed, record = self._apply(rows), self.key.descriptor.to_json()
        (cells,) = changed.values()
        return {**changed, COLUMN: [record] * len(cells) if isinstance(cells, list) else record}


class Decrypt(_Transform):
    """Give back the resized RGB pictures that were encrypted, and remove the `ppml` column."""

    def pixels(self, picture: Picture, record: str | None, name: str = "The picture") -> Pixels:
        name = pictures.name_of(picture, name)
        descriptor = pictures.embedded_descriptor(picture) if record is None else Descriptor.from_json(record)
        if descriptor is None:
            raise PpmlError(f"{name} carries no `ppml` record: it is not encrypted, or was saved again without it.")
        self.key.require(descriptor, f"{name} was encrypted")
        if record is None and isinstance(picture, dict):  # a PNG among the owner's own files
            picture = picture["bytes"] or Path(picture["path"])
        return decrypt_pixels(pictures.encrypted_pixels(picture, descriptor.geometry.image_size, name), self.key)

    def __call__(self, rows: MutableMapping[str, Any]) -> dict[str, Any]:
        changed = self._apply(rows)
        rows.pop(COLUMN, None)
        return changed
