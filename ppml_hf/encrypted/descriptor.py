"""The public facts about a key, which travel with every encrypted picture and every model trained on them."""

import json
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import Annotated, Any

from msgspec import Meta

from ppml_hf.data.pictures.rendering import FIRST_EDITION, ORDINARY, Rendering, common
from ppml_hf.encrypted.geometry import Geometry
from ppml_hf.errors import PpmlError
from ppml_hf.storage.records import Record, checked

VERSION = 1
# A record has the lowest version whose readers would prepare a query rightly: 2 added the window, and 3 the rendering.
VERSIONS = (VERSION, 2, 3)
FOLDS = 10
COLUMN = "ppml"  # also the name of the PNG text chunk and of the entry in a model's config
TRAINED = "ppml_trained"  # in the config of a model that was fine-tuned on pictures, with no ε
HEADLESS = "ppml_headless"  # in that of an adapted model whose classifier is still random
RENDERING_ENTRIES = ("ppml_rendering", "ppml_window")
AS_IN_VERSION_1 = Rendering(edition=FIRST_EDITION)
MAX_RECORD = 65_536


class _StoredDescriptor(Record, frozen=True, forbid_unknown_fields=False):
    version: int
    image_size: int
    patch_size: int
    fixed_blocks: int
    fixed_pixels: int
    key_id: Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]
    window: str | None = None
    rendering: Rendering | None = None
    kept: tuple[str, ...] = ()
    fold: Annotated[int, Meta(ge=0, lt=FOLDS)] | None = None


@dataclass(frozen=True)
class Descriptor:
    """Two are equal if they describe one key. Only the rows of a dataset have `kept` and `fold`."""

    geometry: Geometry
    key_id: str
    rendering: Rendering = field(default=AS_IN_VERSION_1, compare=False)
    kept: tuple[str, ...] = field(default=(), compare=False)  # the columns that the owner let out by name
    fold: int | None = field(default=None, compare=False)  # a patient's, for the provider's own split

    def to_dict(self) -> dict[str, Any]:
        record, rendering = {"version": VERSION, **asdict(self.geometry), "key_id": self.key_id}, self.rendering
        if rendering.edition != FIRST_EDITION or rendering.mask:
            record |= {"version": VERSION if rendering == ORDINARY else 3, "rendering": rendering.stored}
        elif rendering.window:
            record |= {"version": 2, "window": rendering.window}
        record |= {"kept": list(self.kept)} if self.kept else {}
        return record if self.fold is None else record | {"fold": self.fold}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), separators=(",", ":"))

    @classmethod
    def from_dict(cls, record: Any) -> "Descriptor":
        if isinstance(record, dict) and record.get("version", VERSION) not in VERSIONS:
            raise PpmlError("The `ppml` record is of an unknown format version. Upgrade ppml-hf to read it.")
        stored = checked(record, _StoredDescriptor, "The `ppml` record")
        geometry = Geometry(stored.image_size, stored.patch_size, stored.fixed_blocks, stored.fixed_pixels)
        return cls(geometry, stored.key_id, stored.rendering or Rendering.read(stored.window), stored.kept, stored.fold)

    @staticmethod
    def from_json(text: Any) -> "Descriptor":
        if not isinstance(text, str) or len(text) > MAX_RECORD:
            raise PpmlError("The `ppml` record is missing or damaged: plain and encrypted rows may have been mixed.")
        return _parse(text)

    def __str__(self) -> str:
        return f"key {self.key_id} ({self.geometry}{'' if self.rendering.is_default else f', {self.rendering}'})"


@lru_cache(maxsize=64)
def _parse(text: str) -> Descriptor:
    try:
        record = json.loads(text)
    except (json.JSONDecodeError, RecursionError):
        record = None
    return Descriptor.from_dict(record)


def single_descriptor(records: Any) -> Descriptor:
    """What all of a dataset's `ppml` cells have in common."""
    found = [Descriptor.from_json(record) for record in records]
    if len(set(found)) != 1:
        ids = ", ".join(sorted(descriptor.key_id for descriptor in set(found)))
        raise PpmlError(f"The dataset mixes keys ({ids}). Encrypt all of it under one key.")
    return Descriptor(
        found[0].geometry, found[0].key_id, common((one.rendering for one in found), "Parts of the dataset")
    )


def is_plain(descriptor: Descriptor | None) -> bool:
    """Pictures under a key that moves nothing are as plain as those under none."""
    return descriptor is None or descriptor.geometry.moves_nothing
