"""The models that a study validates, found and checked against its terms. No data is read, so both sides do this."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ppml_hf.data.tables.outcomes import Outcome, Survival
from ppml_hf.data.tables.schema import Column, Schema, column_difference
from ppml_hf.data.tables.values import OTHER_VALUE, matcher
from ppml_hf.errors import PpmlError, listing
from ppml_hf.storage.column_names import folded, named_column
from ppml_hf.storage.layouts import MODEL_CONFIG
from ppml_hf.storage.locations import is_hub_id, local_folder, opening, read_json
from ppml_hf.storage.records import Floats, checked, encoded
from ppml_hf.validation.terms import LEFT_OUT, Entry

if TYPE_CHECKING:
    from ppml_hf.models.tables.model import TableModel

SHOWN_LABELS = 20


@dataclass(frozen=True)
class Candidate:
    """A model or a column, under its name in the study file."""

    name: str
    entry: Entry
    folder: Path | None = None  # of a model's files
    digest: str | None = None  # of all that decides a model's answers
    outputs: tuple[tuple[int, ...], ...] = ()  # for each of the study's classes, the model's that count as it
    independent: bool = False  # each of those outputs has a sigmoid of its own
    prevalence: Floats | None = None  # of each output in the model's training, where it says so
    column: Column | None = None
    table_model: "TableModel | None" = None

    @property
    def hub_id(self) -> str | None:
        """A folder's name stays on its machine."""
        return self.entry.model if self.entry.model and is_hub_id(self.entry.model) else None

    def agreed(self) -> dict[str, Any]:
        """What the study's digest covers. Where a model lies is left out, as that differs between the sites."""
        if self.column:
            return {"name": self.name, "column": self.column.name, "reverse": self.entry.reverse}
        return {"name": self.name, "sha256": self.digest, "outputs": self.outputs}

    def translated(self, probabilities: Floats, findings: bool = False) -> Floats:
        """From rows of the model's outputs to rows of the study's classes or findings."""
        chances = np.zeros((len(probabilities), len(self.outputs)))
        for place, outputs in enumerate(self.outputs):
            for output in outputs:
                so_far, other = chances[:, place], probabilities[:, output]
                chances[:, place] = np.maximum(so_far, other) if self.independent else so_far + other
        if findings:
            return chances
        if () in self.outputs:
            chances[:, self.outputs.index(())] = 1 - chances.sum(1)
        chances += np.finfo(float).tiny
        return chances / chances.sum(1, keepdims=True)

    def centres(self, findings: bool = False) -> Floats:
        """The model answers with the class whose probability is highest in proportion to these."""
        if self.prevalence is not None:
            return self.translated(self.prevalence[None], findings)[0]
        return np.full(len(self.outputs), 1 / 2 if findings else 1 / len(self.outputs))

    @property
    def is_risk(self) -> bool:
        """Else it is a score that only ranks."""
        return not self.column or (self.column.low >= 0 and self.column.high <= 1)

    def __str__(self) -> str:
        if self.column:
            return f"{self.name} (the column {self.column.shown_name})"
        return f"{self.name} ({self.hub_id or 'a local model'}, SHA-256 {str(self.digest)[:12]})"


def picture_candidate(name: str, entry: Entry, classes: Sequence[str], findings: bool) -> Candidate:
    from ppml_hf.encrypted.descriptor import COLUMN, Descriptor, is_plain
    from ppml_hf.models.pictures.classifier import FILES, PREVALENCE_ENTRY, is_multi_label
    from ppml_hf.models.pictures.encoders import network_config

    if not entry.model:
        raise PpmlError(f"`{name}` in `validate` is a `column`, which only a study of a `table` takes.")
    folder = local_folder(entry.model, "model", FILES, entry.revision)
    if not (folder / MODEL_CONFIG).is_file():
        raise PpmlError(f"{entry.model} holds no picture model: {MODEL_CONFIG} is missing.")
    settings = read_json(folder / MODEL_CONFIG)
    if (record := settings.get(COLUMN)) is not None and not is_plain(Descriptor.from_dict(record)):
        raise PpmlError(f"{entry.model} takes pictures that are encrypted under a key, and a study reads plain ones.")
    with opening(entry.model):
        config = network_config(entry.model, settings)
    if config.problem_type == "regression":
        raise PpmlError(f"{entry.model} predicts a number, but a study of pictures has classes or findings.")
    labels = [str(config.id2label[number]) for number in range(config.num_labels)]
    outputs = _outputs(name, entry, labels, classes, findings, is_multi_label(config))
    prevalence = checked(settings.get(PREVALENCE_ENTRY, []), Floats, entry.model)
    shares = prevalence if prevalence.shape == (len(labels),) and (prevalence > 0).all() else None
    return Candidate(name, entry, folder, _digest(folder, FILES), outputs, is_multi_label(config), shares)


def table_candidate(name: str, entry: Entry, schema: Schema) -> Candidate:
    from ppml_hf.models.tables.folder import FILES, RECORD
    from ppml_hf.models.tables.model import TableModel

    if not entry.model:
        return Candidate(name, entry, column=_score_column(name, entry, schema))
    folder = local_folder(entry.model, "model", [RECORD, *FILES], entry.revision)
    if not (folder / RECORD).is_file():
        raise PpmlError(
            f"{entry.model} holds no table model of ppml-hf: {RECORD} is missing. To validate another kind of model, "
            "have each site put its predictions into a column, and name that as `column`."
        )
    model = TableModel.load(folder)
    _require_columns(name, model.schema, schema)
    outputs = _table_outputs(name, entry, model.schema.outcome, schema.outcome)
    is_weighted = bool(model.equation) or model.classifiers[model.best].weighted
    prevalence, digest = model.prevalence.astype(np.float64) if is_weighted else None, _digest(folder, [RECORD, *FILES])
    return Candidate(name, entry, folder, digest, outputs, prevalence=prevalence, table_model=model)


def _digest(folder: Path, patterns: Sequence[str]) -> str:
    """JSON counts by what it says, as Git may change a file's line ends."""
    parts = {}
    for file in (file for pattern in patterns for file in folder.glob(pattern)):
        if file.suffix == ".json":
            parts[file.name] = hashlib.sha256(encoded(read_json(file))).hexdigest()
        else:
            with file.open("rb") as content:
                parts[file.name] = hashlib.file_digest(content, "sha256").hexdigest()
    return hashlib.sha256(encoded(parts)).hexdigest()


def _outputs(
    name: str, entry: Entry, labels: Sequence[str], classes: Sequence[str], findings: bool, independent: bool
) -> tuple[tuple[int, ...], ...]:
    """A label counts as the class of its name, unless `labels` says otherwise.

    Outputs are `independent` where each has its own sigmoid. Then those that the study lacks do no harm, and of two
    classes, one may be what the other leaves.
    """
    class_of, said = matcher(tuple(classes)), _translations(name, entry.labels or {}, labels, classes)
    places = [said.get(output, class_of(label)) for output, label in enumerate(labels)]
    outputs = tuple(tuple(o for o, place in enumerate(places) if place == wanted) for wanted in range(len(classes)))
    remedy = (
        f"The model's labels are {listing(labels, SHOWN_LABELS)}. Translate them in the study file, as in "
        f"`{name}: {{model: …, labels: {{{labels[-1]}: {classes[-1]}}}}}`"
    )
    lacking = [wanted for wanted, found in zip(classes, outputs, strict=True) if not found]
    is_the_rest = independent and not findings and len(classes) == 2 and len(lacking) == 1
    if lacking and not is_the_rest:
        raise PpmlError(f"The model {name} has no label for {listing(lacking)}. {remedy}.")
    spare = [label for output, label in enumerate(labels) if places[output] < 0 and output not in said]
    if spare and not (findings or independent):
        raise PpmlError(
            f"The model {name} can answer {listing(spare)}, which the study's classes lack. {remedy}. A label that is "
            "translated to `null` is left out, and the other probabilities are scaled to sum to 1."
        )
    return outputs


def _translations(name: str, given: Mapping[str, str], labels: Sequence[str], classes: Sequence[str]) -> dict[int, int]:
    """From a model's outputs to places among the classes, or to −1."""
    class_of, found = matcher(tuple(classes)), dict[int, int]()
    for label, wanted in given.items():
        exact = [output for output, known in enumerate(labels) if known == label]
        if not (outputs := exact or [output for output, known in enumerate(labels) if matcher((label,))(known) == 0]):
            raise PpmlError(
                f"`labels` of {name} translates {label!r}, which is no label of that model. It has "
                f"{listing(labels, SHOWN_LABELS)}. The model's label stands on the left, and the study's on the right."
            )
        if class_of(wanted) < 0 and wanted.casefold() not in LEFT_OUT:
            raise PpmlError(
                f"`labels` of {name} translates {label!r} to {wanted!r}, which is not among the study's classes "
                f"({listing(classes, SHOWN_LABELS)})."
            )
        found |= dict.fromkeys(outputs, class_of(wanted))
    return found


def _score_column(name: str, entry: Entry, schema: Schema) -> Column:
    columns = {column.name: column for column in schema.released}
    column = columns[named_column(str(entry.column), columns, f"`{name}` among those that the schema does not drop")]
    if not column.bounds:
        raise PpmlError(f"The score {column.name!r} must be a number with `bounds: [low, high]` in the schema.")
    if schema.outcome.type == "classes" and len(schema.classes) > 2:
        raise PpmlError(
            f"The column {column.name!r} holds one score, which cannot rank {len(schema.classes)} classes. Give the "
            "schema two classes, and have the sites translate theirs."
        )
    if schema.outcome.type == "classes" and schema.positive is None:
        raise PpmlError(f"The schema needs `positive`, to say which class a high {column.name!r} stands for.")
    if schema.outcome.type == "number" and entry.reverse:
        raise PpmlError(f"{column.name!r} is taken as the predicted {schema.label!r}, so leave out `reverse`.")
    return column


def _require_columns(name: str, learned: Schema, schema: Schema) -> None:
    """A column that a model cannot read would count as missing for everyone, and the model would seem poor."""
    columns = {column.name: column for column in schema.released}
    if lacking := [column.name for column in learned.released if column.name not in columns]:
        raise PpmlError(
            f"The model {name} reads {listing(lacking)}, which the study's schema lacks or drops. Add that to the "
            "schema, under the model's name for it."
        )
    for column in learned.released:
        if problem := _misfit(column, columns[column.name]):
            raise PpmlError(f"The column {column.name!r} does not fit the model {name}: {problem}. Mend the schema.")


def _misfit(learned: Column, agreed: Column) -> str | None:
    is_category = learned.type == "category"
    if is_category != (agreed.type == "category"):
        return f"the model takes it as {learned.type}, and the schema as {agreed.type}"
    if difference := column_difference(replace(learned, type=agreed.type), agreed):
        return f"it {difference}"
    if learned.bounds and agreed.bounds and not (agreed.low < learned.high and learned.low < agreed.high):
        return f"the model knows it from {learned.low:g} to {learned.high:g}, which lies outside its `bounds`"
    place = matcher(learned.values)
    unknown = [value for value in agreed.values if place(value) < 0 and not value.startswith("(")]
    if learned.values and unknown and (place(OTHER_VALUE) < 0 or all(place(value) < 0 for value in agreed.values)):
        return f"the model knows the values {listing(learned.values)}, but not {listing(unknown)}"
    return None


def _table_outputs(name: str, entry: Entry, learned: Outcome, agreed: Outcome) -> tuple[tuple[int, ...], ...]:
    if learned.type != agreed.type:
        raise PpmlError(
            f"The model {name} predicts an outcome of type {learned.type}, but the study's is {agreed.type}."
        )
    if folded(learned.label) != folded(agreed.label) and not entry.labels:
        raise PpmlError(
            f"The model {name} predicts {learned.label!r}, but the study's outcome is {agreed.label!r}. If they are "
            "the same, give the schema's `label` the model's name for it."
        )
    if learned.type == "classes":
        return _outputs(name, entry, learned.classes, agreed.classes, findings=False, independent=False)
    if entry.labels:
        raise PpmlError(f"The model {name} predicts no classes, so leave out its `labels`.")
    if isinstance(learned, Survival) and isinstance(agreed, Survival) and learned.horizon < agreed.horizon:
        raise PpmlError(
            f"The model {name} predicts up to time {learned.horizon:g}, but the schema's `horizon` is "
            f"{agreed.horizon:g}. Choose a horizon within the model's, in the unit of its times."
        )
    return ()
