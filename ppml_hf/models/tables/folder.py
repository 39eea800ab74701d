"""A table model on disk: one JSON record, and a safetensors file for each classifier (docs/formats.md)."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import safetensors.numpy
from msgspec import Meta

from ppml_hf.analyses.histograms.bayes import SummaryBayes
from ppml_hf.analyses.regression.equation import Equation
from ppml_hf.data.tables.schema import Column, Schema
from ppml_hf.errors import PpmlError, first_line, listing
from ppml_hf.models.tables import version1
from ppml_hf.models.tables.classifier import BASELINES, BAYES, NAMES, Calibration, Classifier, FeatureScorer
from ppml_hf.models.tables.features import Features
from ppml_hf.models.tables.predictors import KINDS, Constant, Floats
from ppml_hf.noised_rows.bayes import DebiasedBayes
from ppml_hf.storage.layouts import CARD, PAPER_FILES, STUDY_FILES, VALIDATION, Layout
from ppml_hf.storage.locations import opening, read_json
from ppml_hf.storage.records import Record, checked, plain
from ppml_hf.validation.planner import Validation

VERSION = 3
RECORD, METRICS, CHART = "table_model.json", "metrics.json", "comparison.png"
EFFECTS, EFFECTS_CSV = "effects.json", "effects.csv"
LIMITS = "limits.json"  # at which a regression caps its numbers
REGRESSION = "regression"  # its name where a classifier's is asked for
CARRIED = Layout(
    "the files beside a table model",
    (),
    (
        *(f"synthetic/{CARD}", "synthetic/data/*.parquet"),
        *STUDY_FILES,
        *(EFFECTS, EFFECTS_CSV, LIMITS),
        *PAPER_FILES,
        *("figures/*.svg", "tables/*.csv"),
    ),
)
FILES = [f"{name}.{suffix}" for suffix in ("safetensors", "skops") for name in NAMES if name != BAYES]
LAYOUT = Layout(
    "a table model",
    (RECORD, METRICS, CARD),
    (*FILES, CHART, *CARRIED.optional),
    mark=lambda folder: (folder / RECORD).is_file(),
)
Word = Annotated[str, Meta(pattern=r"^\w+\Z")]  # a card shows it as it is
FROM_VERSION_1 = (
    "Version 1 of ppml-hf trained this model. Only its debiased_bayes weighs the classes equally, so the others can "
    "miss a rare class, and none has calibrated probabilities. Pool the releases again to get both."
)
UNMARKED = "Version 1 did not record whether the schema was taken from private rows. The releases' cards say so."
ROUNDING = 0.01  # by which the classes' stored shares may miss 1


@dataclass(frozen=True)
class Lineage:
    """What a model learned from, and how it scored. All text is plain: the card escapes it."""

    trained_on: Literal["rows", "summaries", "study"] = "rows"
    training_rows: int = 0
    owners: Sequence[Sequence[str]] = field(default_factory=list)  # a header, then a line for each release
    caveats: Sequence[str] = field(default_factory=list)  # what the releases' ε does not cover
    notes: Sequence[str] = field(default_factory=list)  # on the training
    scored_on: str = ""
    metrics: Mapping[Word, Mapping[Word, float | None]] = field(default_factory=dict)  # empty where nothing was scored
    study: dict[str, Any] | None = None  # its name, sites, ε, δ and colluders
    guarantee: Sequence[str] = field(default_factory=list)  # the same in sentences
    usual: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # the quartiles of steady numbers
    # A person counts for at most so many rows, so at 1 the risks are a person's. None: nobody was named, or unknown.
    most_rows: Annotated[int, Meta(ge=1)] | None = None


class ClassifierEntry(Record, frozen=True, omit_defaults=True):
    """A Bayes classifier has its `parameters` here. Any other has a file, and reads `columns`."""

    kind: str
    weighted: bool
    calibration: Calibration | None
    columns: list[str] | None = None
    sha256: str | None = None
    parameters: Any = None


@dataclass(frozen=True, eq=False, repr=False)
class ModelContents:
    """In `schema`, a column is clear where every owner left it so, and ranges are the union of the owners'."""

    schema: Schema
    classifiers: Mapping[str, Classifier]
    best: str  # the classifier that answers by default
    prevalence: Floats  # each class's share of the training rows
    origin: Lineage = field(default_factory=Lineage)
    files: Mapping[str, bytes] = field(default_factory=dict)  # those of CARRIED, by their paths in the folder
    equation: Equation | None = None  # a regression, which stands in place of the classifiers

    @property
    def validation(self) -> Validation | None:
        """A study's scores on its held-out people."""
        return Validation.from_json(self.files[VALIDATION]) if VALIDATION in self.files else None


def write_contents(model: ModelContents, folder: Path) -> None:
    entries = {}
    for name, classifier in model.classifiers.items():
        scorer, shared = classifier.scorer, (classifier.weighted, classifier.calibration)
        if isinstance(scorer, FeatureScorer):
            (folder / f"{name}.safetensors").write_bytes(content := _packed(scorer))
            kind = next(kind for kind, maker in KINDS.items() if isinstance(scorer.predictor, maker))
            columns = [column.name for column in scorer.features.columns]
            entries[name] = ClassifierEntry(kind, *shared, columns, hashlib.sha256(content).hexdigest())
        else:
            kind = "summary_bayes" if isinstance(scorer, SummaryBayes) else "noise_aware_bayes"
            entries[name] = ClassifierEntry(kind, *shared, parameters=scorer.to_dict())
    lineage = {name: value for name, value in vars(model.origin).items() if name != "metrics"}
    record = {"version": VERSION, "schema": model.schema.to_dict(), "best": model.best, **lineage}
    record |= {"prevalence": model.prevalence, "classifiers": entries, REGRESSION: model.equation}
    (folder / RECORD).write_text(json.dumps(plain(record), ensure_ascii=False), encoding="utf-8")
    (folder / METRICS).write_text(json.dumps(model.origin.metrics, indent=2), encoding="utf-8")
    for name, content in model.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _packed(scorer: FeatureScorer) -> bytes:
    features = scorer.features
    arrays = {"seen": scorer.seen, "feature_means": features.means, "feature_deviations": features.deviations}
    arrays |= {f"lookup.{name}": table for name, table in features.lookups.items()} | vars(scorer.predictor)
    return safetensors.numpy.save({name: np.array(array, order="C", copy=None) for name, array in arrays.items()})


def read_contents(folder: Path, source: str | Path, only: str | None, everything: bool) -> ModelContents:
    """With the classifier `only` (by default the one that answers), or with all. `source` is the folder's name."""
    if not (folder / RECORD).is_file():
        raise PpmlError(f"{source} holds no {RECORD}. Pass a model that `pool` trained on tables.")
    record = read_json(folder / RECORD)
    if record.get("version") not in range(1, VERSION + 1):
        raise PpmlError(f"{source} is damaged, or of a format after version {VERSION}. Restore it, or upgrade ppml-hf.")
    with opening(folder):
        schema, best, old = Schema.from_dict(record["schema"]), str(record["best"]), record["version"] == 1
        metrics = read_json(folder / METRICS) if (folder / METRICS).is_file() else {}
        origin = checked(record | {"metrics": metrics}, Lineage, source)
        equation = checked(record.get(REGRESSION), Equation | None, source)  # type: ignore[arg-type]
        held = [name for name in NAMES if (name != "logistic" if old else name in record["classifiers"])]
        for name in (best, only or best):
            check_name(name, [REGRESSION] if equation else held)
        read = _classifier_of_version_1 if old else _classifier
        wanted = held if everything else [only or best]
        classifiers = {} if equation else {name: _whole(read, folder, name, record, schema) for name in wanted}
        if old:
            prevalence = _prevalence_of_version_1(folder, record, schema)
            origin = replace(origin, caveats=[UNMARKED], notes=[FROM_VERSION_1])
        else:
            prevalence = np.array(record["prevalence"], float)
        if not _are_shares(prevalence, len(schema.outcome.classes)):
            raise ValueError("its classes' shares do not fit its schema")
        if not (equation.fits(schema) if equation else schema.outcome.type == "classes"):
            raise ValueError("its model does not fit its schema")
    files = {name: (folder / name).read_bytes() for name in CARRIED.files(folder)} if everything else {}
    return ModelContents(schema, classifiers, best, prevalence, origin, files, equation)


def check_name(name: str, held: list[str]) -> None:
    if name not in held:
        raise PpmlError(f"This model has no classifier {name!r}. Choose from {listing(held, len(held))}.")


def _are_shares(prevalence: Floats, classes: int) -> bool:
    if prevalence.shape != (classes,):
        return False
    return not classes or bool(prevalence.min() >= 0 and abs(prevalence.sum() - 1) < ROUNDING)


def _whole(read: Callable[..., Classifier], folder: Path, name: str, record: Any, schema: Schema) -> Classifier:
    try:
        return read(folder, name, record, schema)
    except Exception as error:  # zipfile, NumPy and safetensors each have their own
        raise PpmlError(
            f"The classifier {name} in {folder} was not loaded, as it is missing or damaged: {first_line(error)}. "
            "Copy the model again."
        ) from None


def _classifier(folder: Path, name: str, record: Any, schema: Schema) -> Classifier:
    entry, classes = checked(record["classifiers"][name], ClassifierEntry, "its entry"), len(schema.outcome.classes)
    calibration = entry.calibration
    if calibration and (len(calibration.bias) != classes or not np.isfinite(calibration.bias).all()):
        raise ValueError("its calibration does not fit its schema")
    if bayes := {"summary_bayes": SummaryBayes, "noise_aware_bayes": DebiasedBayes}.get(entry.kind):
        return Classifier(bayes.from_dict(entry.parameters, schema), entry.weighted, calibration)  # type: ignore[attr-defined]
    content = (folder / f"{name}.safetensors").read_bytes()
    if hashlib.sha256(content).hexdigest() != entry.sha256:
        raise ValueError(f"{name}.safetensors is not the file that {RECORD} describes")
    arrays, maker = safetensors.numpy.load(content), KINDS[entry.kind]
    by_name = {column.name: column for column in schema.released}
    lookups = {key.removeprefix("lookup."): table for key, table in arrays.items() if key.startswith("lookup.")}
    columns = [by_name[column] for column in entry.columns or ()]
    features = Features(columns, lookups, arrays["feature_means"], arrays["feature_deviations"])
    predictor = maker(*(arrays[part.name] for part in fields(maker)))
    return Classifier(FeatureScorer(features, predictor, arrays["seen"], classes), entry.weighted, calibration)


def _classifier_of_version_1(folder: Path, name: str, record: Any, schema: Schema) -> Classifier:
    if name == BAYES:
        return Classifier(DebiasedBayes.from_dict(record["bayes"], schema))
    columns: list[Column] = schema.clear if name in BASELINES else schema.released
    return Classifier(
        version1.read_pipeline(folder / f"{name}.skops", columns, len(schema.outcome.classes)), weighted=False
    )


def _prevalence_of_version_1(folder: Path, record: Any, schema: Schema) -> Floats:
    """Version 1 kept the classes' shares only in its majority baseline."""
    scorer = _whole(_classifier_of_version_1, folder, "majority", record, schema).scorer
    if not isinstance(scorer, FeatureScorer) or not isinstance(scorer.predictor, Constant):
        raise ValueError("its majority baseline is not one")
    return np.bincount(scorer.seen, scorer.predictor.shares, len(schema.outcome.classes)).astype(float)
