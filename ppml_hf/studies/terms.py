"""The part of a study file that says what is done with the data: its `table` or its `pictures`."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import msgspec

from ppml_hf.analyses.validation.candidates import Candidate, picture_candidate, table_candidate
from ppml_hf.analyses.validation.groups import Grouping, picture_grouping, table_grouping
from ppml_hf.analyses.validation.terms import SPECIFICITY, ValidationTerms
from ppml_hf.data.pictures.options import PictureReading
from ppml_hf.data.tables.schema import Schema
from ppml_hf.storage.locations import STOCK_MODEL
from ppml_hf.storage.records import encoded

if TYPE_CHECKING:
    from ppml_hf.models.pictures.backbone import Backbone


class TableTerms(ValidationTerms, frozen=True, omit_defaults=True, dict=True):
    field: ClassVar[str] = "table"  # of the study file
    data: ClassVar[str] = "tables"  # this and the next are for messages
    record: ClassVar[str] = "row"

    schema: str | dict[str, Any]  # its path, or its entries
    model: Literal["regression", "histograms"] | None = None  # by default, whichever will predict better

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_unset(model=self.model)

    @property
    def trains(self) -> bool:
        """Whether the study makes a model. Only then are people held out."""
        return not self.validate

    @cached_property
    def loaded_schema(self) -> Schema:
        return Schema.of(self.schema)

    @cached_property
    def candidates(self) -> list[Candidate]:
        return [table_candidate(name, entry, self.loaded_schema) for name, entry in self.entries.items()]

    @property
    def grouping(self) -> Grouping | None:
        return table_grouping(self.by, self.loaded_schema)

    def located(self, folder: Path) -> Self:
        """With absolute paths, for a study file that lies in `folder`."""
        schema = str(folder / Path(self.schema).expanduser()) if isinstance(self.schema, str) else self.schema
        return msgspec.structs.replace(self.with_models_in(folder), schema=schema)

    def inputs(self) -> list[str]:
        """The paths that a study's output must not replace."""
        return [*([self.schema] if isinstance(self.schema, str) else []), *self.model_paths]

    def agreed(self) -> dict[str, Any]:
        """What the digest covers: the fields that are not at their default, with the schema in place of its path."""
        schema = self.loaded_schema.to_dict()
        schema["columns"] = list(schema["columns"].items())  # their order counts
        fields = msgspec.json.decode(encoded(self)) | {"schema": schema}
        if self.validate:
            fields["validate"] = [candidate.agreed() for candidate in self.candidates]
        return fields

    def about_sites(self, by_site: bool) -> list[str]:
        """What the questions can show of a whole hospital."""
        if self.validate:
            return []
        published = "may hold such figures" if by_site else "holds no figure"
        return [
            "The provider can ask for noisy totals by site, such as a site's size and its rate of the outcome, and "
            f"a regression does so. The model's folder {published} under a site's name."
        ]


class PictureTerms(ValidationTerms, frozen=True, omit_defaults=True, dict=True):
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
    groups: tuple[str, ...] = ()  # the values of the column `by`

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_unset(backbone=self.backbone != STOCK_MODEL, revision=self.revision, features=self.features)
        PictureReading(**self.reading)
        picture_grouping(self.by, self.groups)

    @property
    def trains(self) -> bool:
        """Whether the study makes a model. Only then are people held out."""
        return not self.validate

    @cached_property
    def candidates(self) -> list[Candidate]:
        return [picture_candidate(name, entry, self.classes, self.findings) for name, entry in self.entries.items()]

    @property
    def grouping(self) -> Grouping | None:
        return picture_grouping(self.by, self.groups)

    @property
    def reading(self) -> dict[str, Any]:
        """The options of `PictureReading` that all sites share."""
        return {"classes": self.classes, "multi_label": self.findings, "window": self.window, "mask": self.mask}

    @cached_property
    def loaded_backbone(self) -> "Backbone":
        from ppml_hf.models.pictures.backbone import Backbone

        return Backbone.load(self.backbone, self.revision)

    def located(self, folder: Path) -> Self:
        """With each model's absolute path, unless it is an id on the Hub."""
        if self.validate:
            return self.with_models_in(folder)
        local = folder / Path(self.backbone).expanduser()
        return msgspec.structs.replace(self, backbone=str(local)) if local.exists() else self

    def inputs(self) -> list[str]:
        """The paths that a study's output must not replace."""
        return self.model_paths or [self.backbone]

    def agreed(self) -> dict[str, Any]:
        """What the digest covers. A new field is added only where it is set, so that older files keep their digest."""
        fields: dict[str, Any] = {
            "classes": self.classes,
            "findings": self.findings,
            "rendering": PictureReading(**self.reading).rendering.stored,
        }
        if self.by:
            fields |= {"by": self.by, "groups": self.groups}
        if self.specificity != SPECIFICITY:
            fields["specificity"] = self.specificity
        if self.validate:
            return fields | {"validate": [candidate.agreed() for candidate in self.candidates]}
        backbone = self.loaded_backbone
        return fields | {"backbone": backbone.id.fingerprint, "layers": backbone.layers(self.features)}

    def about_sites(self, by_site: bool) -> list[str]:
        """No question that trains on pictures has a total for each site."""
        return []
