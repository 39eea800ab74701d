"""The paper's five classifiers, the noise-aware one and the two baselines."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from ppml_hf.provider.tables.pool import joined
from ppml_hf.public.tables.bayes import DebiasedBayes
from ppml_hf.public.tables.features import matrix
from ppml_hf.public.tables.models import BASELINES
from ppml_hf.public.tables.release import OwnerRows
from ppml_hf.public.tables.schema import Schema

# Past these, a classifier trains on a random sample. The SVM and the neighbours would go quadratic.
MOST_ROWS = {"svm": 10_000, "knn": 50_000} | dict.fromkeys(
    ("random_forest", "naive_bayes", "mlp", "majority", "clear_only"), 200_000
)


def _estimator(name: str, schema: Schema, labels: np.ndarray, seed: int) -> Any:
    rows = len(labels)
    if name == "majority" or (name == "clear_only" and not schema.clear) or len(np.unique(labels)) < 2:
        return DummyClassifier(strategy="most_frequent")
    # Leaves grow with the table, which keeps the forest from learning noise and its file small.
    forest = RandomForestClassifier(min_samples_leaf=min(10, 1 + rows // 10_000), n_jobs=-1, random_state=seed)
    return {
        "svm": SVC(),
        "knn": KNeighborsClassifier(min(rows, 5 if rows < 5000 else 15), algorithm="brute"),
        "random_forest": forest,
        "naive_bayes": GaussianNB(var_smoothing=1e-2),
        "mlp": MLPClassifier((64,), alpha=1e-2, max_iter=int(np.clip(300_000 / rows, 5, 200)), random_state=seed),
        "clear_only": forest,
    }[name]


def fit_classifier(name: str, schema: Schema, parts: Sequence[OwnerRows], seed: int = 0) -> Any:
    if name == "debiased_bayes":
        return DebiasedBayes.fit(schema, parts)
    rows = joined(parts, schema)
    if len(rows) > MOST_ROWS[name]:
        rows = rows.take(np.random.default_rng(seed).choice(len(rows), MOST_ROWS[name], replace=False))
    estimator = _estimator(name, schema, np.asarray(rows.labels), seed)
    pipeline = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), estimator)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the epochs are few on purpose
        pipeline.fit(matrix(rows, schema.clear if name in BASELINES else schema.released), rows.labels)
    vars(estimator).pop("_optimizer", None)  # the network's training state, which skops does not trust
    return pipeline
