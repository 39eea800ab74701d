"""What a study file says about validation: the models to validate, and how their scores are reported."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta

from ppml_hf.errors import PpmlError, listing
from ppml_hf.storage.column_names import folded
from ppml_hf.storage.records import Record

MOST_MODELS = 8  # they share one ε, and each has a colour in the report's figures
MOST_GROUPS = 30
SITE = "site"  # as `by`, the sites themselves
SPECIFICITY = 0.9
LEFT_OUT = ("", "~", "null")  # how YAML spells nothing
FOLDER_NAME = re.compile(r"\w([\w .+-]{0,38}[\w+])?")  # which every system takes


class Entry(Record, frozen=True, omit_defaults=True):
    """One of `validate`: a model, or a column that holds a score."""

    model: str | None = None  # a folder, or an id on the Hub
    revision: str | None = None
    labels: dict[Any, Any] | None = None  # from the model's labels to the study's classes, or to nothing
    column: str | None = None
    reverse: bool = False  # the column's lowest scores stand for the outcome

    def __post_init__(self) -> None:
        if bool(self.model) == bool(self.column):
            raise PpmlError("Each entry of `validate` has either a `model` or a `column`")
        if self.column and (self.labels or self.revision):
            raise PpmlError("In `validate`, `labels` and `revision` belong to a `model`, and not to a `column`")
        if self.model and self.reverse:
            raise PpmlError("In `validate`, `reverse` belongs to a `column`. A model's classes are named by `labels`")
        if self.labels:
            texts = {str(label): "" if name is None else str(name) for label, name in self.labels.items()}
            msgspec.structs.force_setattr(self, "labels", texts)

    def located(self, folder: Path) -> Self:
        """With the model's absolute path, unless it is an id on the Hub."""
        local = folder / Path(self.model or "").expanduser()
        return msgspec.structs.replace(self, model=str(local)) if self.model and local.exists() else self


class ValidationTerms(Record, frozen=True, kw_only=True, omit_defaults=True, dict=True):
    """The fields that `table` and `pictures` share. `by` and `specificity` hold for a trained model too."""

    validate: dict[str, str | Entry] | None = None
    by: str | None = None  # a column, in whose groups the scores are given as well
    specificity: Annotated[float, Meta(gt=0, lt=1)] = SPECIFICITY  # at which the sensitivity is read

    def __post_init__(self) -> None:
        if self.validate is None:
            return
        if not 0 < len(self.entries) <= MOST_MODELS:
            raise PpmlError(f"`validate` takes from 1 to {MOST_MODELS} models, as they share one ε")
        if odd := [repr(name) for name in self.validate if not FOLDER_NAME.fullmatch(name)]:
            raise PpmlError(
                f"A model's name in `validate` becomes a folder's, so it has up to 40 letters, digits, spaces, dots "
                f"or dashes, unlike {listing(odd)}. Write it as in `ours: owner/model`"
            )
        if len(set(map(folded, self.validate))) < len(self.validate):
            raise PpmlError("Each model in `validate` needs a name of its own")

    @property
    def entries(self) -> dict[str, Entry]:
        """In the file's order. The others are compared with the first."""
        listed = (self.validate or {}).items()
        return {name: entry if isinstance(entry, Entry) else Entry(entry) for name, entry in listed}

    @property
    def model_paths(self) -> list[str]:
        return [entry.model for entry in self.entries.values() if entry.model]

    def with_models_in(self, folder: Path) -> Self:
        if not self.validate:
            return self
        return msgspec.structs.replace(self, validate={name: e.located(folder) for name, e in self.entries.items()})

    def require_unset(self, **fields: object) -> None:
        """Of the fields that say how a model is trained."""
        if self.validate and (given := [f"`{name}`" for name, value in fields.items() if value]):
            raise PpmlError(f"A study with `validate` trains nothing, so leave out {listing(given)}")
