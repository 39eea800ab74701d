"""What a release of pictures rests on, and whether a model may be one."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ppml_hf.public.errors import PpmlError
from ppml_hf.public.pictures.window import as_window
from ppml_hf.public.storage.layouts import CARD, MODEL_CONFIG
from ppml_hf.public.storage.locations import STOCK_MODEL, is_hub_id, local_folder, read_json
from ppml_hf.public.storage.marks import has_our_card

RUN_RECORD = "run.json"
CONDITION = (
    "The guarantee needs a backbone that was not trained on these people's pictures: one that was can give them away "
    "by itself."
)


@dataclass(frozen=True)
class BackboneId:
    digest: str  # of the weights
    name: str | None = None  # on the Hub. A folder's name stays on its machine
    revision: str | None = None

    def __post_init__(self) -> None:
        texts = all(isinstance(text, str | None) for text in (self.name, self.revision))
        if not (texts and re.fullmatch(r"[0-9a-f]{64}", self.digest)):
            raise ValueError("A backbone is known by a SHA-256 digest, and perhaps a name.")

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> "BackboneId":
        return cls(record["sha256"], record["name"], record.get("revision"))

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "sha256": self.digest} | ({"revision": self.revision} if self.revision else {})

    def __str__(self) -> str:
        """Version 1 recorded a folder's name too, which is not repeated."""
        return f"{self.name if self.name and is_hub_id(self.name) else 'a local model'} ({self.digest[:12]})"


@dataclass(frozen=True)
class Origin:
    """What every release of pictures records beside its mechanism's own figures."""

    backbone: BackboneId
    unit: str = "picture"  # what ε protects as a whole
    window: str | None = None

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> "Origin":
        if (unit := record.get("unit", "picture")) not in ("picture", "person"):
            raise ValueError("ε is per picture or per person.")
        return cls(BackboneId.from_dict(record["backbone"]), unit, as_window(record.get("window")))

    def to_dict(self) -> dict[str, Any]:
        return {"unit": self.unit, "backbone": self.backbone.to_dict()} | (
            {"window": self.window} if self.window else {}
        )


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
