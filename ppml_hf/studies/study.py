"""The study file: what the sites have agreed on."""

import hashlib
import math
import os
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta

from ppml_hf.analyses.effects.plan import Plan, plan_of
from ppml_hf.analyses.regression.description import table_1_column
from ppml_hf.data.tables.schema import Schema
from ppml_hf.errors import PpmlError, first_line, listing
from ppml_hf.privacy.epsilon import checked_epsilon, delta_in_words, epsilon_in_words
from ppml_hf.storage.records import Record, encoded
from ppml_hf.storage.yaml_text import converted, read_yaml
from ppml_hf.studies.signing import public_key
from ppml_hf.studies.terms import PictureTerms, TableTerms
from ppml_hf.validation.groups import Grouping
from ppml_hf.validation.terms import SITE

if TYPE_CHECKING:
    from ppml_hf.models.pictures.backbone import Backbone

MAX_SITES = 1000
ALWAYS_IN_TERMS = ("version", "name", "epsilon", "delta", "colluders", "holdout", "sites", "table", "pictures")
HOLDOUT = 0.2
_UNSAID = -(2**31)


def composed(name: str) -> str:
    """Systems store an accented letter as one character or as two. Both are one name."""
    return unicodedata.normalize("NFC", name)


class Study(Record, frozen=True, kw_only=True, dict=True):
    """The fields of a study file. Its paths are absolute once `of` has read it."""

    version: Literal[1]
    name: str
    epsilon: float
    delta: Annotated[float, Meta(ge=1e-30, le=1e-2)] = 1e-6
    colluders: int = _UNSAID  # one, or none of a single site
    holdout: Annotated[float, Meta(ge=0, le=0.9)] = _UNSAID  # HOLDOUT, or nobody where no model is trained
    min_sites: int = _UNSAID  # the smallest roster that a site answers with: four fifths of them, rounded up
    by_site: bool = False  # whether the model's folder may hold figures under a site's name
    sites: Annotated[dict[str, str], Meta(min_length=1, max_length=MAX_SITES)]
    table: TableTerms | None = None
    pictures: PictureTerms | None = None

    def __post_init__(self) -> None:
        checked_epsilon(self.epsilon, "`epsilon`")
        keys = {public_key(key, site).public_bytes_raw() for site, key in self.sites.items()}
        if min(len(keys), len({composed(name).casefold() for name in self.sites})) < len(self.sites):
            raise PpmlError("Each site needs a name and a key of its own")
        msgspec.structs.force_setattr(self, "name", composed(self.name))
        msgspec.structs.force_setattr(self, "sites", {composed(name): key for name, key in self.sites.items()})
        if odd := [repr(name) for name in (self.name, *self.sites) if not (0 < len(name) <= 64 and name.isprintable())]:
            raise PpmlError(f"A name is one line of up to 64 characters, unlike {listing(odd)}")
        if self.colluders == _UNSAID:
            msgspec.structs.force_setattr(self, "colluders", min(1, len(self.sites) - 1))
        if not 0 <= self.colluders < len(self.sites):
            raise PpmlError(f"`colluders` is from 0 to {len(self.sites) - 1}, as one site at least must be honest")
        if self.min_sites == _UNSAID:
            msgspec.structs.force_setattr(self, "min_sites", self._usual_min_sites)
        if not self.colluders < self.min_sites <= len(self.sites):
            raise PpmlError(
                f"`min_sites` is from {self.colluders + 1} to {len(self.sites)}, as it must be more than `colluders`"
            )
        if (self.table is None) == (self.pictures is None):
            raise PpmlError("A study has either `table` or `pictures`")
        if self.holdout == _UNSAID:
            msgspec.structs.force_setattr(self, "holdout", HOLDOUT if self.subject.trains else 0.0)
        if self.holdout and not self.subject.trains:
            raise PpmlError("This study trains no model, and so holds nobody out. Leave out `holdout`")
        if self.subject.by and self.subject.trains and not self.holdout:
            raise PpmlError("`by` gives a validation's scores in groups, and with `holdout: 0` there is no validation")

    @classmethod
    def of(cls, study: "Study | Mapping[str, Any] | str | Path") -> "Study":
        """From its file, or from a dictionary of the same fields, whose paths start at the working folder."""
        if isinstance(study, Study):
            return study
        if isinstance(study, Mapping):
            fields, name, folder = _with_schemas_as_entries(study), "The study", Path.cwd()
        else:
            path = Path(study).expanduser()
            fields, name, folder = read_yaml(path), str(path), path.absolute().parent
        try:
            fields = msgspec.to_builtins(fields, enc_hook=os.fspath)
            read = converted(fields, cls)
        except (msgspec.ValidationError, TypeError) as error:
            reason = (
                first_line(error)
                .rstrip(".")
                .replace("`$.", "`")
                .replace("Object missing", "It lacks the")
                .replace("Object ", "It ")
            )
            raise PpmlError(f"{name} is not a valid study. {reason}.") from None
        located = msgspec.structs.replace(read, **{read.subject.field: read.subject.located(folder)})
        try:
            located.require_a_sound_plan()
        except PpmlError as error:
            raise PpmlError(f"{name} is not a valid study. {error}") from None
        return located

    def require_a_sound_plan(self) -> None:
        """A mistake in whom the study takes, or in what it estimates, shows when the file is read."""
        if not (terms := self.table):
            return
        if terms.include:
            _ = self.schema
        if terms.analyses is not None:
            _ = self.plan
        elif terms.describe_by:
            table_1_column(terms.describe_by, self.schema)

    @property
    def _usual_min_sites(self) -> int:
        return max(math.ceil(len(self.sites) * 4 / 5), self.colluders + 1)

    @property
    def subject(self) -> TableTerms | PictureTerms:
        """Whichever of `table` and `pictures` the study has."""
        subject = self.table or self.pictures
        assert subject
        return subject

    @property
    def names(self) -> list[str]:
        return sorted(self.sites)

    @property
    def places(self) -> tuple[int, ...]:
        """The roster of all sites."""
        return tuple(range(len(self.sites)))

    def named(self, roster: Iterable[int]) -> list[str]:
        places = set(roster)
        return [name for place, name in enumerate(self.names) if place in places]

    def accepts(self, roster: tuple[int, ...], earlier: Iterable[int]) -> bool:
        """Whether a roster may follow an earlier one: it has enough sites, each once and in order, and no new one."""
        return len(roster) >= self.min_sites and list(roster) == sorted(set(roster).intersection(earlier))

    @cached_property
    def groupings(self) -> list[Grouping]:
        """In which a validation gives its scores as well. To a study with `validate`, `by_site` is enough."""
        terms = self.subject
        found, wants_sites = [terms.grouping] if terms.grouping else [], bool(terms.by and not terms.grouping)
        if wants_sites and not self.by_site:
            raise PpmlError("`by: site` publishes scores under the sites' names, so it needs `by_site: true`.")
        if len(self.sites) > 1 and (wants_sites or (self.by_site and terms.validate)):
            found.append(Grouping(SITE, tuple(self.names)))
        return found

    @property
    def schema(self) -> Schema:
        assert self.table
        return self.table.cohort_schema

    @cached_property
    def plan(self) -> Plan:
        """Of its `analyses`."""
        terms = self.table
        assert terms and terms.analyses is not None
        return plan_of(terms.loaded_schema, terms.include, terms.describe_by, terms.analyses, self.names, self.by_site)

    @property
    def backbone(self) -> "Backbone":
        assert self.pictures
        return self.pictures.loaded_backbone

    @cached_property
    def terms(self) -> dict[str, Any]:
        """The fields, with the schema and the backbone in place of where they lie.

        An optional field is left out at its default, so that a study file keeps its digest when a release adds one.
        """
        defaults = {field.name: field.default for field in msgspec.structs.fields(self)}
        defaults["min_sites"] = self._usual_min_sites
        fields = {
            name: value
            for name, value in msgspec.json.decode(encoded(self)).items()
            if name in ALWAYS_IN_TERMS or getattr(self, name) != defaults[name]
        }
        fields[self.subject.field] = self.subject.agreed()
        if self.table and self.table.analyses:
            fields["table"]["analyses"] = self.plan.agreed()
        _ = self.groupings  # a mistake in `by` shows before anything begins
        return msgspec.json.decode(encoded(fields))

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(encoded(self.terms)).hexdigest()

    def record(self) -> dict[str, Any]:
        """What a model says of the study that made it."""
        terms = {name: getattr(self, name) for name in ("epsilon", "delta", "colluders", "holdout")}
        return {"name": self.name, "digest": self.digest, "sites": self.names, **terms}

    def guarantee(self, unit: str | None = None) -> list[str]:
        """In plain sentences. Only a site knows its `unit`, so a card gives none."""
        count, person = len(self.sites), unit or "person"
        delta = delta_in_words(self.delta)
        promise = f"Each {person} has differential privacy at ε = {self.epsilon:g} and δ = {delta}, against "
        if self.colluders:
            promise += f"the provider together with any {_sites(self.colluders, 'colluding ')}."
        else:
            promise += "the provider, as long as no site colludes with it." if count > 1 else "the provider."
        if count > 1:
            promise += " Someone who is at two sites counts twice."
        if unit is None:
            promise += f" At a site that does not name its people, each {self.subject.record} counts as a person."
        return [
            f"The study {self.name} has {_sites(count)}: {listing(self.names, MAX_SITES)}.",
            promise,
            *epsilon_in_words(self.epsilon, person, self.delta),
            *(self._about_sites() if count > 1 else ()),
        ]

    def _about_sites(self) -> list[str]:
        """ε protects a person. What can be learned of a whole hospital is another matter."""
        sentences = self.subject.about_sites(self.by_site)
        if any(not grouping.column for grouping in self.groupings):
            sentences.append("The report gives noisy scores under each site's name (`by_site`).")
        if self.min_sites < len(self.sites):
            sentences.append(
                f"The provider may go on with as few as {_sites(self.min_sites)} (`min_sites`), and can then learn the "
                "noisy totals of a site that it leaves out, by a difference."
            )
        else:
            sentences.append(f"Every round needs all {_sites(self.min_sites)} (`min_sites`).")
        return sentences


def _with_schemas_as_entries(fields: Any) -> Any:
    if isinstance(fields, Mapping):
        return {name: _with_schemas_as_entries(value) for name, value in fields.items()}
    return fields.to_dict() if isinstance(fields, Schema) else fields


def _sites(count: int, kind: str = "") -> str:
    return f"{count} {kind}{'site' if count == 1 else 'sites'}"
