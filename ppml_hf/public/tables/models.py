"""A folder of trained table classifiers. Loading one runs no code: it holds JSON, and skops files of known types."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.storage.layouts import CARD, Layout
from ppml_hf.public.storage.locations import local_folder, opening, read_record
from ppml_hf.public.tables.bayes import DebiasedBayes
from ppml_hf.public.tables.features import matrix
from ppml_hf.public.tables.release import OwnerRows
from ppml_hf.public.tables.schema import Schema

VERSION = 1
RECORD = "table_model.json"
PAPERS = ("svm", "knn", "random_forest", "naive_bayes", "mlp")
BASELINES = ("majority", "clear_only")
NAMES = (*PAPERS, "debiased_bayes", *BASELINES)
LAYOUT = Layout(
    "a table model",
    (RECORD, *(f"{name}.skops" for name in (*PAPERS, *BASELINES)), "metrics.json", "comparison.png", CARD),
)
TRUSTED = ["numpy.dtype", "sklearn.tree._tree.Tree"]
ROWS_AT_ONCE = 10_000


@dataclass(frozen=True)
class TableModel:
    """In `schema`, a column is clear where every owner left it so, and ranges are the union of the owners'."""

    schema: Schema
    classifiers: Mapping[str, Any]
    best: str

    def predict(self, part: OwnerRows, name: str | None = None) -> NDArray[np.int64]:
        name = name or self.best
        if name not in self.classifiers:
            raise PpmlError(f"There is no classifier {name!r}. Choose from {listing(NAMES)}.")
        classifier = self.classifiers[name]
        if isinstance(classifier, DebiasedBayes):
            return classifier.predict(part)
        columns = self.schema.clear if name in BASELINES else self.schema.released
        batches = np.array_split(np.arange(len(part.rows)), len(part.rows) // ROWS_AT_ONCE + 1)
        return np.concatenate([classifier.predict(matrix(part.rows.take(batch), columns)) for batch in batches])

    classify = predict

    def save(self, folder: Path, **facts: Any) -> None:
        import skops.io

        for name in (*PAPERS, *BASELINES):
            skops.io.dump(self.classifiers[name], folder / f"{name}.skops", compression=8, compresslevel=1)
        bayes = {name: table.tolist() for name, table in self.classifiers["debiased_bayes"].tables.items()}
        record = {"version": VERSION, "schema": self.schema.to_dict(), "best": self.best, **facts, "bayes": bayes}
        (folder / RECORD).write_text(json.dumps(record, ensure_ascii=False), encoding="utf-8")

    @classmethod
    def load(cls, source: str | Path, only: str | None = None, everything: bool = False) -> "TableModel":
        """With the classifier `only` (by default the best), or with all of them."""
        folder = local_folder(source, "model", LAYOUT.patterns)
        if not (folder / RECORD).is_file():
            raise PpmlError(f"{source} holds no {RECORD}. Pass a model that `pool` trained on tables.")
        record = read_record(folder / RECORD, VERSION)
        with opening(source):
            schema, best = Schema.from_dict(record["schema"]), record["best"]
            tables = {column.name: np.array(record["bayes"][column.name], float) for column in schema.released}
            wanted = [name for name in (*PAPERS, *BASELINES) if everything or name == (only or best)]
            classifiers = {name: _load_pipeline(folder / f"{name}.skops") for name in wanted}
            return cls(schema, classifiers | {"debiased_bayes": DebiasedBayes(schema, tables)}, str(best))


def _load_pipeline(path: Path) -> Any:
    import skops.io
    from sklearn.pipeline import Pipeline

    if unknown := set(skops.io.get_untrusted_types(file=path)) - set(TRUSTED):
        raise PpmlError(f"{path} holds {listing(sorted(unknown))}, which no model of ppml-hf does. It was not loaded.")
    pipeline = skops.io.load(path, TRUSTED)
    kinds = [type(step).__name__ for _, step in pipeline.steps] if type(pipeline) is Pipeline else []
    finals = ("SVC", "KNeighborsClassifier", "RandomForestClassifier", "GaussianNB", "MLPClassifier", "DummyClassifier")
    if kinds not in [["SimpleImputer", "StandardScaler", final] for final in finals] or pipeline.memory is not None:
        raise PpmlError(f"{path} is not a pipeline that ppml-hf trains. It was not loaded.")
    for member in getattr(pipeline[-1], "estimators_", ()):
        # scikit-learn follows a tree's indices unchecked.
        tree = member.tree_
        inner = np.flatnonzero(tree.children_left != -1)
        children, features = np.array([tree.children_left[inner], tree.children_right[inner]]), tree.feature[inner]
        inside = (children > inner) & (children < tree.node_count) & (features >= 0)
        if not 0 < tree.node_count <= tree.capacity or not np.all(inside & (features < pipeline[-1].n_features_in_)):
            raise PpmlError(f"{path} holds a damaged tree. It was not loaded.")
    return pipeline
