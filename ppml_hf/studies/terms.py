"""The part of a study file that says what is done with the data: its `table` or its `pictures`."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import msgspec

from ppml_hf.data.pictures.options import PictureReading
from ppml_hf.data.tables.schema import Schema
from ppml_hf.storage.locations import STOCK_MODEL
from ppml_hf.storage.records import Record, encoded

if TYPE_CHECKING:
    from ppml_hf.models.pictures.backbone import Backbone


class TableTerms(Record, frozen=True, omit_defaults=True, dict=True):
    field: ClassVar[str] = "table"  # of the study file
    data: ClassVar[str] = "tables"  # this and the next are for messages
    record: ClassVar[str] = "row"

    schema: str | dict[str, Any]  # its path, or its entries
    model: Literal["regression", "histograms"] | None = None  # by default, whichever will predict better

    @cached_property
    def loaded_schema(self) -> Schema:
        return Schema.of(self.schema)

    def located(self, folder: Path) -> Self:
        """With absolute paths, for a study file that lies in `folder`."""
        if not isinstance(self.schema, str):
            return self
        return msgspec.structs.replace(self, schema=str(folder / Path(self.schema).expanduser()))

    def inputs(self) -> list[str]:
        """The paths that a study's output must not replace."""
        return [self.schema] if isinstance(self.schema, str) else []

    def agreed(self) -> dict[str, Any]:
        """What the digest covers: the fields that are not at their default, with the schema in place of its path."""
        schema = self.loaded_schema.to_dict()
        schema["columns"] = list(schema["columns"].items())  # their order counts
        return msgspec.json.decode(encoded(self)) | {"schema": schema}

    def about_sites(self, by_site: bool) -> list[str]:
        """What the questions can show of a whole hospital."""
        published = "may hold such figures" if by_site else "holds no figure"
        return [
            "The provider can ask for noisy totals by site, such as a site's size and its rate of the outcome, and "
            f"a regression does so. The model's folder {published} under a site's name."
        ]


class PictureTerms(Record, frozen=True, omit_defaults=True, dict=True):
    field: ClassVar[str] = "pictures"
    data: ClassVar[str] = "pictures"
    record: ClassVar[str] = "picture"

    classes: tuple[str, ...]
    backbone: str = STOCK_MODEL
    revision: str | None = None
    features: str | int | None = None  # by default, chosen from noisy totals
    findings: bool = False  # a picture may have several of the classes
    window: str | tuple[float, float] | None = None
    mask: str | tuple[str | float | tuple[float, ...], ...] | None = None

    def __post_init__(self) -> None:
        PictureReading(**self.reading)

    @property
    def reading(self) -> dict[str, Any]:
        """The options of `PictureReading` that all sites share."""
        return {"classes": self.classes, "multi_label": self.findings, "window": self.window, "mask": self.mask}

    @cached_property
    def loaded_backbone(self) -> "Backbone":
        from ppml_hf.models.pictures.backbone import Backbone

        return Backbone.load(self.backbone, self.revision)

    def located(self, folder: Path) -> Self:
        """With the backbone's absolute path, unless it is an id on the Hub."""
        local = folder / Path(self.backbone).expanduser()
        return msgspec.structs.replace(self, backbone=str(local)) if local.exists() else self

    def inputs(self) -> list[str]:
        """The paths that a study's output must not replace."""
        return [self.backbone]

    def agreed(self) -> dict[str, Any]:
        """What the digest covers. A new field is added only where it is set, so that older files keep their digest."""
        return {
            "classes": self.classes,
            "findings": self.findings,
            "rendering": PictureReading(**self.reading).rendering.stored,
            "backbone": self.loaded_backbone.id.fingerprint,
            "layers": self.loaded_backbone.layers(self.features),
        }

    def about_sites(self, by_site: bool) -> list[str]:
        """No question about pictures has a total for each site."""
        return []
