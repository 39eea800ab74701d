"""The part of a study file that says what is done with the data: its `table` or its `pictures`."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import msgspec

from ppml_hf.analyses.effects.terms import AnalysisTerms
from ppml_hf.data.pictures.options import PictureReading
from ppml_hf.data.tables.criteria import Criterion, narrowed, read_criteria, with_columns_of
from ppml_hf.data.tables.schema import Schema
from ppml_hf.errors import PpmlError
from ppml_hf.storage.locations import STOCK_MODEL
from ppml_hf.storage.records import encoded
from ppml_hf.validation.candidates import Candidate, picture_candidate, table_candidate
from ppml_hf.validation.groups import Grouping, picture_grouping, table_grouping
from ppml_hf.validation.terms import SPECIFICITY, ValidationTerms

if TYPE_CHECKING:
    from ppml_hf.models.pictures.backbone import Backbone


class TableTerms(ValidationTerms, frozen=True, omit_defaults=True, dict=True):
    field: ClassVar[str] = "table"  # of the study file
    data: ClassVar[str] = "tables"  # this and the next are for messages
    record: ClassVar[str] = "row"

    schema: str | dict[str, Any]  # its path, or its entries
    model: Literal["regression", "histograms"] | None = None  # by default, whichever will predict better
    include: dict[str, Any] | None = None  # by column, a range or values that a row must have
    describe_by: str | None = None  # the column by whose groups Table 1 and the survival curves go
    analyses: dict[str, AnalysisTerms] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_unset(model=self.model, describe_by=self.describe_by, analyses=self.analyses is not None)
        if self.analyses is None and self.describe_by and self.model == "histograms":
            raise PpmlError("The histogram model has no Table 1, so it takes no `describe_by`")
        if not (self.trains or self.validate) and (self.by or self.specificity != SPECIFICITY):
            raise PpmlError("This study validates no model. For an effect in each group, give `by` to an analysis")

    @property
    def trains(self) -> bool:
        """Whether the study makes a model. Only then are people held out."""
        return not self.validate and (self.analyses is None or self.model is not None)

    @property
    def wanted_model(self) -> str | None:
        """Only a regression describes its cohort."""
        return self.model or ("regression" if self.describe_by else None)

    @cached_property
    def loaded_schema(self) -> Schema:
        """As it was written."""
        return Schema.of(self.schema)

    @cached_property
    def criteria(self) -> tuple[Criterion, ...]:
        return read_criteria(self.include, self.loaded_schema) if self.include else ()

    @cached_property
    def cohort_schema(self) -> Schema:
        """In the ranges that `include` leaves. A model that is only validated keeps all of its columns."""
        if not self.criteria:
            return self.loaded_schema
        cohort = narrowed(self.loaded_schema, self.criteria)
        return self.loaded_schema if self.validate else cohort

    @property
    def reading_schema(self) -> Schema:
        """With the columns that only `include` reads."""
        return with_columns_of(self.loaded_schema, self.criteria)

    @cached_property
    def candidates(self) -> list[Candidate]:
        return [table_candidate(name, entry, self.loaded_schema) for name, entry in self.entries.items()]

    @property
    def grouping(self) -> Grouping | None:
        return table_grouping(self.by, self.loaded_schema)

    def located(self, folder: Path) -> Self:
        """With absolute paths, for a study file that lies in `folder`."""
        schema = str(folder / Path(self.schema).expanduser()) if isinstance(self.schema, str) else self.schema
        analyses = self.analyses and {name: terms.located(folder) for name, terms in self.analyses.items()}
        return msgspec.structs.replace(self.with_models_in(folder), schema=schema, analyses=analyses)

    def inputs(self) -> list[str]:
        """The paths that a study's output must not replace."""
        schemas = [self.schema, *(terms.schema for terms in (self.analyses or {}).values())]
        return [*(schema for schema in schemas if isinstance(schema, str)), *self.model_paths]

    def agreed(self) -> dict[str, Any]:
        """What the digest covers: the fields that are not at their default, with the schema in place of its path.

        `Study.terms` puts the plan in place of `analyses`.
        """
        fields = msgspec.json.decode(encoded(self)) | {"schema": self.loaded_schema.agreed()}
        if self.validate:
            fields["validate"] = [candidate.agreed() for candidate in self.candidates]
        if self.include:
            fields["include"] = [criterion.agreed() for criterion in self.criteria]
        return fields

    def about_sites(self, by_site: bool) -> list[str]:
        """What the questions can show of a whole hospital."""
        if self.validate:
            return []
        output = "The model's folder" if self.trains else "The result"
        published = "may hold such figures" if by_site else "holds no figure"
        return [
            "The provider can ask for noisy totals by site, such as a site's size and its rate of the outcome, and "
            f"a regression does so. {output} {published} under a site's name."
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
