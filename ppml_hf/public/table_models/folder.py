"""A table model on disk: one JSON record, and a safetensors file for each classifier (docs/formats.md)."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from ppml_hf.public.errors import PpmlError, first_line, listing
from ppml_hf.public.noised_rows.bayes import DebiasedBayes
from ppml_hf.public.storage.layouts import CARD, Layout
from ppml_hf.public.storage.locations import opening, read_json
from ppml_hf.public.table_models import version1
from ppml_hf.public.table_models.classifier import BASELINES, BAYES, NAMES, Calibration, Classifier, FeatureScorer
from ppml_hf.public.table_models.features import Features
from ppml_hf.public.table_models.origin import Origin
from ppml_hf.public.table_models.predictors import KINDS, Constant, Floats
from ppml_hf.public.table_summaries.bayes import SummaryBayes
from ppml_hf.public.tables.schema import Column, Schema

VERSION = 2
RECORD, METRICS, CHART = "table_model.json", "metrics.json", "comparison.png"
SYNTHETIC = Layout("synthetic rows", (), (f"synthetic/{CARD}", "synthetic/data/*.parquet"))
FILES = [f"{name}.{suffix}" for suffix in ("safetensors", "skops") for name in NAMES if name != BAYES]
LAYOUT = Layout(
    "a table model",
    (RECORD, METRICS, CARD),
    (*FILES, CHART, *SYNTHETIC.optional),
    mark=lambda folder: (folder / RECORD).is_file(),
)
FROM_VERSION_1 = (
    "Version 1 of ppml-hf trained this model. Only its debiased_bayes weighs the classes equally, so the others can "
    "miss a rare class, and none has calibrated probabilities. Pool the releases again to get both."
)
UNMARKED = "Version 1 did not record whether the schema was taken from private rows. The releases' cards say so."


@dataclass(frozen=True, eq=False, repr=False)
class Contents:
    """In `schema`, a column is clear where every owner left it so, and ranges are the union of the owners'."""

    schema: Schema
    classifiers: Mapping[str, Classifier]
    best: str  # the classifier that answers by default
    prevalence: Floats  # each class's share of the training rows
    origin: Origin = field(default_factory=Origin)
    attach: Callable[[Path], None] | None = None  # writes the synthetic rows into the model's folder


def write_contents(model: Contents, folder: Path) -> None:
    entries = {}
    for name, classifier in model.classifiers.items():
        scorer, calibration = classifier.scorer, classifier.calibration
        entry: dict[str, Any] = {"weighted": classifier.weighted, "calibration": calibration and asdict(calibration)}
        if isinstance(scorer, FeatureScorer):
            (folder / f"{name}.safetensors").write_bytes(content := _packed(scorer))
            kind = next(kind for kind, maker in KINDS.items() if isinstance(scorer.predictor, maker))
            columns = [column.name for column in scorer.features.columns]
            entries[name] = entry | {"kind": kind, "columns": columns, "sha256": hashlib.sha256(content).hexdigest()}
        else:
            kind = "summary_bayes" if isinstance(scorer, SummaryBayes) else "noise_aware_bayes"
            entries[name] = entry | {"kind": kind, "parameters": scorer.to_dict()}
    head = {"version": VERSION, "schema": model.schema.to_dict(), "best": model.best, **model.origin.to_dict()}
    record = head | {"prevalence": model.prevalence.tolist(), "classifiers": entries}
    (folder / RECORD).write_text(json.dumps(record, ensure_ascii=False), encoding="utf-8")
    (folder / METRICS).write_text(json.dumps(model.origin.metrics, indent=2), encoding="utf-8")
    if model.attach:
        model.attach(folder)


def _packed(scorer: FeatureScorer) -> bytes:
    features = scorer.features
    arrays = {"seen": scorer.seen, "feature_means": features.means, "feature_deviations": features.deviations}
    arrays |= {f"lookup.{name}": table for name, table in features.lookups.items()} | vars(scorer.predictor)
    return safetensors.numpy.save({name: np.array(array, order="C", copy=None) for name, array in arrays.items()})


def read_contents(folder: Path, source: str | Path, only: str | None, everything: bool) -> Contents:
    """With the classifier `only` (by default the one that answers), or with all. `source` is the folder's name."""
    if not (folder / RECORD).is_file():
        raise PpmlError(f"{source} holds no {RECORD}. Pass a model that `pool` trained on tables.")
    record = read_json(folder / RECORD)
    if record.get("version") not in (1, VERSION):
        raise PpmlError(f"{source} is damaged, or of a format after version {VERSION}. Restore it, or upgrade ppml-hf.")
    with opening(folder):
        schema, best, old = Schema.from_dict(record["schema"]), str(record["best"]), record["version"] == 1
        origin = Origin.from_dict(record, read_json(folder / METRICS) if (folder / METRICS).is_file() else {})
        held = [name for name in NAMES if (name != "logistic" if old else name in record["classifiers"])]
        for name in (best, only or best):
            check_name(name, held)
        read = _classifier_of_version_1 if old else _classifier
        wanted = held if everything else [only or best]
        classifiers = {name: _whole(read, folder, name, record, schema) for name in wanted}
        if old:
            prevalence = _prevalence_of_version_1(folder, record, schema)
            origin = replace(origin, caveats=[UNMARKED], notes=[FROM_VERSION_1])
        else:
            prevalence = np.array(record["prevalence"], float)
        if prevalence.shape != (len(schema.classes),) or not (prevalence.min() >= 0 and 0.99 < prevalence.sum() < 1.01):
            raise ValueError("its classes' shares do not fit its schema")
    synthetic = {name: (folder / name).read_bytes() for name in SYNTHETIC.files(folder)} if everything else {}
    return Contents(schema, classifiers, best, prevalence, origin, _Files(synthetic) if synthetic else None)


def check_name(name: str, held: list[str]) -> None:
    if name not in held:
        raise PpmlError(f"This model has no classifier {name!r}. Choose from {listing(held, len(held))}.")


@dataclass(frozen=True)
class _Files:
    contents: dict[str, bytes]

    def __call__(self, folder: Path) -> None:
        for name, content in self.contents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)


def _whole(read: Callable[..., Classifier], folder: Path, name: str, record: Any, schema: Schema) -> Classifier:
    try:
        return read(folder, name, record, schema)
    except Exception as error:  # zipfile, NumPy and safetensors each have their own
        raise PpmlError(
            f"The classifier {name} in {folder} was not loaded, as it is missing or damaged: {first_line(error)}. "
            "Copy the model again."
        ) from None


def _classifier(folder: Path, name: str, record: Any, schema: Schema) -> Classifier:
    entry = record["classifiers"][name]
    own = entry["calibration"]
    calibration = own and Calibration(float(own["scale"]), tuple(map(float, own["bias"])))
    if calibration and (len(calibration.bias) != len(schema.classes) or not np.isfinite(calibration.bias).all()):
        raise ValueError("its calibration does not fit its schema")
    if bayes := {"summary_bayes": SummaryBayes, "noise_aware_bayes": DebiasedBayes}.get(entry["kind"]):
        return Classifier(bayes.from_dict(entry["parameters"], schema), bool(entry["weighted"]), calibration)  # type: ignore[attr-defined]
    content = (folder / f"{name}.safetensors").read_bytes()
    if hashlib.sha256(content).hexdigest() != entry["sha256"]:
        raise ValueError(f"{name}.safetensors is not the file that {RECORD} describes")
    arrays, maker = safetensors.numpy.load(content), KINDS[entry["kind"]]
    by_name = {column.name: column for column in schema.released}
    lookups = {key.removeprefix("lookup."): table for key, table in arrays.items() if key.startswith("lookup.")}
    columns = [by_name[column] for column in entry["columns"]]
    features = Features(columns, lookups, arrays["feature_means"], arrays["feature_deviations"])
    predictor = maker(*(arrays[part.name] for part in fields(maker)))
    scorer = FeatureScorer(features, predictor, arrays["seen"], len(schema.classes))
    return Classifier(scorer, bool(entry["weighted"]), calibration)


def _classifier_of_version_1(folder: Path, name: str, record: Any, schema: Schema) -> Classifier:
    if name == BAYES:
        return Classifier(DebiasedBayes.from_dict(record["bayes"], schema))
    columns: list[Column] = schema.clear if name in BASELINES else schema.released
    return Classifier(version1.read_pipeline(folder / f"{name}.skops", columns, len(schema.classes)), weighted=False)


def _prevalence_of_version_1(folder: Path, record: Any, schema: Schema) -> Floats:
    """Only the majority baseline kept it."""
    scorer = _whole(_classifier_of_version_1, folder, "majority", record, schema).scorer
    if not isinstance(scorer, FeatureScorer) or not isinstance(scorer.predictor, Constant):
        raise ValueError("its majority baseline is not one")
    return np.bincount(scorer.seen, scorer.predictor.shares, len(schema.classes)).astype(float)
