"""A trained table model, which is asked as a scikit-learn classifier is."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.noised_rows.release import OwnerRows
from ppml_hf.public.storage.locations import local_folder
from ppml_hf.public.storage.outputs import staged
from ppml_hf.public.table_models.classifier import NAMES
from ppml_hf.public.table_models.folder import (
    FROM_VERSION_1,
    LAYOUT,
    RECORD,
    Contents,
    check_name,
    read_contents,
    write_contents,
)
from ppml_hf.public.table_models.predictors import Floats, Integers
from ppml_hf.public.table_models.questions import open_questions, question_rows, says_nothing
from ppml_hf.public.tables import values
from ppml_hf.public.tables.source import Cells, open_table

if TYPE_CHECKING:
    from datasets import Dataset
    from pandas import DataFrame

__all__ = ["LAYOUT", "NAMES", "RECORD", "Table", "TableModel"]
Table: TypeAlias = "DataFrame | Dataset | str | Path | Cells"


class TableModel(Contents):
    """The classifiers that `pool` trains on table releases or summaries. One of them, `best`, answers by default.

    It runs on this machine, so asking it sends nothing and spends no ε. Loading one runs no code from its files.

    Args:
        schema: The label, its classes, and the columns that the rows need.
        classifiers: Each classifier by name, such as `logistic` or `random_forest`.
        best: The name of the default classifier.
        prevalence: Each class's share among the owners, in the order of `schema.classes`.

    Example:
        >>> model = ppml_hf.pool([ppml_hf.sanitize_dataset(frame, schema, epsilon=8)])
        >>> model.save_pretrained("m")
        >>> model = ppml_hf.TableModel.from_pretrained("m")
        >>> model.classes_.tolist(), model.predict_proba(frame).shape, model.score(frame) > 0.7
        (['No', 'Yes'], (120, 2), True)
    """

    @classmethod
    def from_pretrained(
        cls, source: str | Path, *, classifier: str | None = None, revision: str | None = None, token: str | None = None
    ) -> "TableModel":
        """Open a model, of this version of ppml-hf or an earlier one.

        Args:
            source: A folder, or a model's id on the Hub.
            classifier: The classifier that is to answer, in place of the model's default.
            revision: On the Hub, a branch, tag or commit.
            token: For a private repository. By default, that of `hf auth login`.

        Returns:
            The model, with all its classifiers.
        """
        model = cls.load(source, classifier, True, revision, token)
        return replace(model, best=classifier or model.best)

    @classmethod
    def load(
        cls,
        source: str | Path,
        only: str | None = None,
        everything: bool = False,
        revision: str | None = None,
        token: str | None = None,
    ) -> "TableModel":
        """With the classifier `only` (by default `best`), which is quicker, or with all of them."""
        folder = local_folder(source, "model", LAYOUT.patterns, revision, token)
        return cls(**vars(read_contents(folder, source, only, everything)))

    def save_pretrained(self, out: str | Path, overwrite: bool = False) -> None:
        """Write the classifiers, the card and the scores into a folder that `from_pretrained` and `push` take.

        Args:
            out: The folder. It appears whole or not at all.
            overwrite: Whether to replace a table model that lies there.
        """
        with staged(Path(out), LAYOUT, overwrite) as folder:
            self.write(folder)

    def write(self, folder: Path) -> None:
        """Into a folder that does not exist yet, such as the one that `staged` yields."""
        from ppml_hf.public.table_models.card import write_card

        folder.mkdir()
        write_contents(self, folder)
        write_card(self, folder)

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, sorted as in scikit-learn. The columns of `predict_proba` follow this order."""
        return np.sort(self.schema.typed_classes)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The columns that the model reads. Others are ignored, and their order does not matter."""
        return np.array([column.name for column in self.schema.released], object)

    def predict(self, table: Table, classifier: str | None = None, **reading: Any) -> NDArray[Any]:
        """Classify each row. Classes are weighted, so a rare one is the answer well before its probability is 50%.

        Args:
            table: A DataFrame, a Dataset, or the path of a CSV, xlsx or Parquet file.
            classifier: A classifier other than the default.
            reading: For a file, `encoding`, `header` and `decimal`. `renaming` translates columns and values.

        Returns:
            For each row, the label whose probability is highest in proportion to its share among the owners.
        """
        return np.array(self.schema.typed_classes)[self.classify(self._read(table, reading), classifier)]

    def predict_proba(self, table: Table, classifier: str | None = None, **reading: Any) -> Floats:
        """Each class's probability, for people among whom the classes are as common as among the owners.

        Args:
            table: A DataFrame, a Dataset, or the path of a CSV, xlsx or Parquet file.
            classifier: A classifier other than the default.
            reading: As for `predict`.

        Returns:
            An array of rows by `classes_`, in which each row sums to 1.
        """
        return self.probabilities(self._read(table, reading), classifier)[:, np.argsort(self.schema.typed_classes)]

    def score(self, table: Table, y: ArrayLike | None = None, classifier: str | None = None, **reading: Any) -> float:
        """The accuracy, as in scikit-learn. Where a class is rare, `evaluate` gives scores that say more.

        Args:
            table: A DataFrame, a Dataset, or the path of a CSV, xlsx or Parquet file.
            y: The true labels. By default, the table's own label column.
            classifier: A classifier other than the default.
            reading: As for `predict`.

        Returns:
            The share of rows that were classified correctly.
        """
        if y is None:
            part = OwnerRows(question_rows(open_table(table, schema=self.schema, **reading), self.schema, True))
            return float(np.mean(self.classify(part, classifier) == part.rows.labels))
        part, texts = self._read(table, reading), pa.array(np.asarray(y).ravel().astype(str))
        labels = values.codes(texts, self.schema.classes)
        if len(labels) != len(part.rows) or (labels < 0).any():
            raise PpmlError(f"y needs one of {listing(self.schema.classes)} for each of the {len(part.rows):,} rows.")
        return float(np.mean(self.classify(part, classifier) == labels))

    def _read(self, table: Table, reading: dict[str, Any]) -> OwnerRows:
        return OwnerRows(question_rows(open_questions(table, self.schema, **reading), self.schema))

    def judge(self, part: OwnerRows, name: str | None = None) -> tuple[Integers, Floats]:
        """For rows that are typed already: class numbers, and probabilities in the order of `schema.classes`."""
        check_name(name := name or self.best, list(self.classifiers))
        answers, probabilities = self.classifiers[name].judge(part, self.prevalence)
        empty = says_nothing(part.rows)
        answers[empty], probabilities[empty] = self.prevalence.argmax(), self.prevalence
        return answers, probabilities

    def classify(self, part: OwnerRows, name: str | None = None) -> Integers:
        return self.judge(part, name)[0]

    def probabilities(self, part: OwnerRows, name: str | None = None) -> Floats:
        return self.judge(part, name)[1]

    @property
    def holds_rows(self) -> bool:
        """Whether released rows can be read out of its files. A model of summaries holds none."""
        return self.origin.trained_on == "rows"

    @property
    def is_from_version_1(self) -> bool:
        """Whether it was trained before classes were weighted and probabilities calibrated."""
        return FROM_VERSION_1 in self.origin.notes

    @property
    def protection(self) -> str:
        """What someone who gets this model learns of the owners' people."""
        from ppml_hf.public.table_models.card import protection_lines

        return " ".join([*protection_lines(self), *self.origin.caveats])

    def __sklearn_tags__(self) -> Any:
        """Lets scikit-learn's scorers and curve displays take the model."""
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags(), requires_fit=False)

    def __repr__(self) -> str:
        return f"TableModel(label={self.schema.label!r}, classes={self.classes_.tolist()}, best={self.best!r})"
