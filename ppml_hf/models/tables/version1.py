"""Reading the `.skops` files of version 1, under any scikit-learn.

Such a file is a zip of one JSON tree and NumPy arrays. Only those are read: no class that it names is ever imported.
"""

import io
import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from ppml_hf.data.tables.schema import Column
from ppml_hf.models.tables import predictors
from ppml_hf.models.tables.classifier import FeatureScorer
from ppml_hf.models.tables.features import Features

MOST_BYTES = 8 * 2**30  # unpacked


def read_pipeline(path: Path, columns: Sequence[Column], classes: int) -> FeatureScorer:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
            raise ValueError("it unpacks to more than any model of ppml-hf does")
        pipeline = _plain(json.loads(archive.read("schema.json")), archive)
    steps = [step for _, step in pipeline.steps] if pipeline.kind == "Pipeline" else []
    if [step.kind for step in steps[:-1]] != ["SimpleImputer", "StandardScaler"]:
        raise ValueError("it is not a pipeline that ppml-hf trained")
    _, scaler, fitted = steps  # the imputer filled in the training mean, which the scaler holds too
    features = Features(columns, {}, scaler.mean_, scaler.scale_)
    return FeatureScorer(features, _predictor(fitted), fitted.classes_, classes)


def _plain(node: dict[str, Any], archive: zipfile.ZipFile) -> Any:
    """A node as lists, dictionaries and arrays. An object becomes its attributes, and its class's name."""
    content: Any = node.get("content")
    match node["__loader__"]:
        case "JsonNode":
            return json.loads(content)
        case "NdArrayNode" if node["type"] == "numpy":
            return np.load(io.BytesIO(archive.read(node["file"])), allow_pickle=False)
        case "ListNode" | "TupleNode":
            return [_plain(item, archive) for item in content]
        case "DictNode":
            return {name: _plain(item, archive) for name, item in content.items()}
        case "ObjectNode" | "TreeNode" if content:
            return SimpleNamespace(**_plain(content, archive), kind=node["__class__"])
    return None


def _predictor(fitted: Any) -> predictors.Predictor:
    match fitted.kind:
        case "DummyClassifier":
            return predictors.Constant(fitted.class_prior_)
        case "GaussianNB":
            return predictors.Gaussians.of(fitted)
        case "MLPClassifier":
            return predictors.Network.of(fitted)
        case "SVC":
            return predictors.SupportVectors.of(fitted, vars(fitted)["_n_support"], vars(fitted)["_gamma"], voting=True)
        case "KNeighborsClassifier":
            rows, labels, count = vars(fitted)["_fit_X"], vars(fitted)["_y"], np.array(fitted.n_neighbors)
            return predictors.Neighbours(rows, labels, count, np.ones(len(fitted.classes_)), np.array(0.0))
        case "RandomForestClassifier":
            fields, trees = ("left_child", "right_child", "feature", "threshold"), fitted.estimators_
            return predictors.Forest.of(
                [*(t.tree_.nodes[name] for name in fields), t.tree_.values[:, 0]] for t in trees
            )
    raise ValueError("it is not a pipeline that ppml-hf trained")
