"""What a release of pictures rests on, and whether a model may be one."""

import hashlib
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from ppml_hf.data.pictures.rendering import Rendering
from ppml_hf.errors import PpmlError
from ppml_hf.storage.layouts import CARD, MODEL_CONFIG
from ppml_hf.storage.locations import STOCK_MODEL, is_hub_id, local_folder, read_json
from ppml_hf.storage.marks import has_our_card

RUN_RECORD = "run.json"
CONDITION = (
    "The guarantee needs a backbone that was not trained on these people's pictures: one that was can give them away "
    "by itself."
)
Sha256 = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]


class BackboneId(Struct, frozen=True):
    digest: Sha256 = field(name="sha256")  # of the weights
    processor: Sha256 | None = None  # of all else that decides a feature. Version 0.2 had none
    name: str | None = None  # on the Hub. A folder's name stays on its machine
    revision: str | None = None

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(f"{self.digest}{self.processor}".encode()).hexdigest()

    def __str__(self) -> str:
        """Version 0.1 recorded a folder's name too, which is not repeated."""
        return f"{self.name if self.name and is_hub_id(self.name) else 'a local model'} ({self.digest[:12]})"


class Provenance(Struct, frozen=True, kw_only=True):
    """What the record of every release of pictures holds, beside its mechanism's own figures."""

    backbone: BackboneId
    unit: Literal["picture", "person"] = "picture"  # what ε protects as a whole
    rendering: Rendering | None = None
    window: str | None = None  # what version 0.2 recorded in its place

    @property
    def pixels(self) -> Rendering:
        return self.rendering or Rendering.read(self.window)


def check_public(source: str | Path, revision: str | None = None, token: str | None = None) -> None:
    """Refuse a model that ppml-hf trained. What other tools trained a model on cannot be seen from its files."""
    folder = local_folder(source, "model", [MODEL_CONFIG, CARD], revision=revision, token=token)
    config = read_json(folder / MODEL_CONFIG) if (folder / MODEL_CONFIG).is_file() else {}
    # Version 1 left the config of a plain fine-tuned model unmarked. It has its card, and its run's record.
    run = folder.resolve().parent if folder.resolve().name.startswith("checkpoint-") else folder
    if any(name.startswith("ppml") for name in config) or has_our_card(folder) or (run / RUN_RECORD).is_file():
        raise PpmlError(
            f"{source} was trained or adapted with ppml-hf, so it is no public backbone. {CONDITION} Choose a public "
            f"model, such as {STOCK_MODEL}."
        )
