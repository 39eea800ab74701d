"""A trained table model, which is asked as a scikit-learn estimator is."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Unpack

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from ppml_hf.analyses.regression.equation import Equation, event_class
from ppml_hf.data.tables.outcomes import Number, Survival
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.data.tables.source import Cells, Reading, open_table
from ppml_hf.errors import PpmlError, argument
from ppml_hf.models.evaluation import Evaluation, NumberEvaluation, SurvivalEvaluation
from ppml_hf.models.scored import Scored
from ppml_hf.models.tables.card import protection_lines, write_card
from ppml_hf.models.tables.classifier import NAMES
from ppml_hf.models.tables.folder import (
    FROM_VERSION_1,
    LAYOUT,
    RECORD,
    REGRESSION,
    Lineage,
    ModelContents,
    check_name,
    read_contents,
    write_contents,
)
from ppml_hf.models.tables.predictors import Floats, Integers
from ppml_hf.models.tables.reading import open_questions, question_rows, says_nothing
from ppml_hf.noised_rows.release import OwnerRows
from ppml_hf.storage.locations import local_folder
from ppml_hf.storage.outputs import staged

if TYPE_CHECKING:
    from datasets import Dataset
    from pandas import DataFrame

__all__ = ["LAYOUT", "NAMES", "RECORD", "Table", "TableModel"]
Table: TypeAlias = "DataFrame | Dataset | str | Path | Cells"


class TableModel(ModelContents):
    """A model of a table, from a study or from `pool`: a regression, or classifiers of which `best` answers by default.

    It runs on this machine, so asking it sends nothing and spends no ε. Loading one runs no code from its files.

    Args:
        schema: The label, its classes, and the columns that the rows need.
        classifiers: Each classifier by name, such as `logistic` or `random_forest`.
        best: The name of the default classifier.
        prevalence: Each class's share among the owners, in the order of `schema.classes`.
        equation: A regression's terms and coefficients. Such a model has no classifiers.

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

    @classmethod
    def of_regression(cls, schema: Schema, equation: Equation, rate: float) -> "TableModel":
        """`rate` is the share of the rows that had the event."""
        is_event = np.arange(len(schema.outcome.classes)) == event_class(schema)
        prevalence = np.where(is_event, rate, (1 - rate) / max(len(is_event) - 1, 1))
        return cls(schema, {}, REGRESSION, prevalence, Lineage("study"), equation=equation)

    def save_pretrained(self, out: str | Path, overwrite: bool = False) -> None:
        """Write the model, its card and the scores into a folder that `from_pretrained` and `push` take.

        Args:
            out: The folder. It appears whole or not at all.
            overwrite: Whether to replace a table model that lies there.
        """
        with staged(Path(out), LAYOUT, overwrite) as folder:
            self.write(folder)

    def write(self, folder: Path) -> None:
        """Into a folder that does not exist yet, such as the one that `staged` yields."""
        folder.mkdir()
        write_contents(self, folder)
        write_card(self, folder)

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, sorted as in scikit-learn. The columns of `predict_proba` follow this order."""
        return np.sort(self.schema.outcome.typed_classes)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The columns that the model reads. Others are ignored, and their order does not matter."""
        return np.array([column.name for column in self.schema.released], object)

    @property
    def sites(self) -> tuple[str, ...]:
        """The sites that have an intercept of their own, as those of a regression do."""
        return tuple(self.equation.sites) if self.equation else ()

    @property
    def risk_of(self) -> Literal["person", "row"]:
        """Whose risks or numbers it predicts. The two differ where people with many rows are unlike the others.

        For a `person`, everyone counted once in the training. For a `row`, each row counted, up to `most_rows` of one
        person. `evaluate` weighs rows in the same way.
        """
        return "person" if self.most_rows == 1 else "row"

    @property
    def most_rows(self) -> int | None:
        """The most rows that one person counted for in the training. None where it has no record of people."""
        return self.origin.most_rows

    def predict(
        self, table: Table, classifier: str | None = None, *, site: str | None = None, **reading: Unpack[Reading]
    ) -> NDArray[Any]:
        """Predict each row. Classes are weighted, so a rare one is the answer well before its probability is 50%.

        Args:
            table: A DataFrame, a Dataset, or the path of a file.
            classifier: A classifier other than the default.
            site: One of `sites`, whose own intercept then counts. Only a study with `by_site: true` has any.
                By default, the rows are of a new site.
            reading: How to read the table, as for `plan_table`.

        Returns:
            For each row, the label whose probability is highest in proportion to its share among the owners. For a
            number it is the number, and for survival the risk of the event by the horizon.
        """
        answers = self.answers(self._read(table, reading), classifier, site)
        return answers[self.schema.outcome.main_answer]

    def predict_proba(
        self, table: Table, classifier: str | None = None, *, site: str | None = None, **reading: Unpack[Reading]
    ) -> Floats:
        """Each class's probability, for people among whom the classes are as common as among the owners.

        Args:
            table: A DataFrame, a Dataset, or the path of a file.
            classifier: A classifier other than the default.
            site: As for `predict`.
            reading: As for `predict`.

        Returns:
            An array of rows by `classes_`, in which each row sums to 1. For survival, it holds at the horizon.
        """
        probabilities = self.judge(OwnerRows(self._read(table, reading)), classifier, site)[1]
        return probabilities[:, np.argsort(self.schema.outcome.typed_classes)]

    def predict_survival(
        self, table: Table, time: float | None = None, *, site: str | None = None, **reading: Unpack[Reading]
    ) -> Floats:
        """The probability of being free of the event at a time, where the model is one of survival.

        Args:
            table: A DataFrame, a Dataset, or the path of a file.
            time: In the unit of the schema's time column, and up to its horizon, which is the default.
            site: As for `predict`.
            reading: As for `predict`.

        Returns:
            One probability for each row.
        """
        if self.schema.outcome.type != "survival":
            raise PpmlError(f"This model of {self.schema.label!r} is not one of survival. Call `predict`.")
        return self.answers(self._read(table, reading), None, site, time)["survival"]

    def score(
        self, table: Table, y: ArrayLike | None = None, classifier: str | None = None, **reading: Unpack[Reading]
    ) -> float:
        """The accuracy, or R² for a number, as in scikit-learn. For survival, the concordance. `evaluate` says more.

        Args:
            table: A DataFrame, a Dataset, or the path of a file.
            y: The true labels or numbers. By default, and for survival, the table's own outcome.
            classifier: A classifier other than the default.
            reading: As for `predict`.

        Returns:
            The score, which is 1 at best.
        """
        outcome = self.schema.outcome
        if y is None or outcome.type == "survival":
            rows = question_rows(open_table(table, schema=self.schema, **reading), self.schema, self.origin.usual, True)
        else:
            rows, given = self._read(table, reading), np.asarray(y).ravel()
            labels = outcome.read_labels(pa.array(given.astype(str)), "y", 1)
            if len(labels) != len(rows) or (labels < 0).any():
                raise PpmlError(f"y needs a label for each of the {len(rows):,} rows.")
            rows = replace(rows, labels=labels, measured=given.astype(float) if outcome.type == "number" else None)
        scored = self.scored(rows, classifier)
        if isinstance(scored, Evaluation):
            return float(np.mean(scored.predictions == scored.labels))
        if isinstance(scored, NumberEvaluation):
            return float(1 - np.mean((scored.truth - scored.predicted) ** 2) / scored.truth.var())
        return float(scored.scores["concordance"] or np.nan)

    def _read(self, table: Table, reading: Reading) -> Rows:
        return question_rows(open_questions(table, self.schema, **reading), self.schema, self.origin.usual)

    def answers(
        self, rows: Rows, name: str | None = None, site: str | None = None, time: float | None = None
    ) -> dict[str, NDArray[Any]]:
        """For rows that are typed already: the columns of `table predict`, by their names."""
        outcome = self.schema.outcome
        if time is not None and outcome.type != "survival":
            raise PpmlError(f"{argument('time')} is for a model of survival, which this is not. Leave it out.")
        if self.equation and outcome.type != "classes":
            check_name(name or REGRESSION, [REGRESSION])
            self._check_site(site)
            found = self.equation.predict(rows, self.schema, site, time)
            return {"prediction": found} if outcome.type == "number" else {"survival": 1 - found, "risk": found}
        numbers, probabilities = self.judge(OwnerRows(rows), name, site)
        return dict(zip(outcome.predictions, [np.array(outcome.typed_classes)[numbers], *probabilities.T], strict=True))

    def scored(self, rows: Rows, name: str | None = None, site: str | None = None) -> Scored:
        """The answers for labelled rows, beside the truth."""
        return replace(self._scored(rows, name, site), people=rows.person_numbers(), most_rows=self.most_rows)

    def _scored(self, rows: Rows, name: str | None, site: str | None) -> Scored:
        outcome, labels = self.schema.outcome, np.asarray(rows.labels)
        if isinstance(outcome, Number):
            return NumberEvaluation(np.asarray(rows.measured), self.answers(rows, name, site)["prediction"])
        if isinstance(outcome, Survival):
            times, events = outcome.censored(labels, np.asarray(rows.measured))
            risks = self.answers(rows, name, site)["risk"]
            return SurvivalEvaluation(times, events, risks, outcome.horizon, rows.entered)
        answers, chances = self.judge(OwnerRows(rows), name, site)
        numbers, probabilities = answers.astype(np.int64), chances.astype(np.float64)
        return Evaluation(outcome.classes, labels, probabilities, numbers, outcome.positive_number)

    def judge(self, part: OwnerRows, name: str | None = None, site: str | None = None) -> tuple[Integers, Floats]:
        """For rows that are typed already: class numbers, and probabilities in the order of `schema.classes`."""
        check_name(name := name or self.best, list(self.classifiers) or [REGRESSION])
        if len(self.prevalence) != 2 and self.equation:
            raise PpmlError(f"This model of {self.schema.label!r} has no two classes to weigh. Call `predict`.")
        self._check_site(site)
        if self.equation:
            risks = self.equation.predict(part.rows, self.schema, site)
            probabilities = np.c_[1 - risks, risks] if event_class(self.schema) else np.c_[risks, 1 - risks]
            return (probabilities / self.prevalence).argmax(1), probabilities
        answers, probabilities = self.classifiers[name].judge(part, self.prevalence)
        empty = says_nothing(part.rows)
        answers[empty], probabilities[empty] = self.prevalence.argmax(), self.prevalence
        return answers, probabilities

    def _check_site(self, site: str | None) -> None:
        if site is None or self.sites:
            return
        cause = "This model answers alike at every site."
        if self.equation:
            cause = "This model holds no site's own intercept, which a study publishes only with `by_site: true`."
        raise PpmlError(f"{cause} Leave {argument('site')} out.")

    def classify(self, part: OwnerRows, name: str | None = None) -> Integers:
        return self.judge(part, name)[0]

    def probabilities(self, part: OwnerRows, name: str | None = None) -> Floats:
        return self.judge(part, name)[1]

    @property
    def holds_rows(self) -> bool:
        """Whether released rows can be read out of its files. A model of noisy totals holds none."""
        return self.origin.trained_on == "rows"

    @property
    def is_from_version_1(self) -> bool:
        """Whether it was trained before classes were weighted and probabilities calibrated."""
        return FROM_VERSION_1 in self.origin.notes

    @property
    def protection(self) -> str:
        """What someone who gets this model learns of the owners' people."""
        return " ".join([*protection_lines(self), *self.origin.caveats])

    def __sklearn_tags__(self) -> Any:
        """Lets scikit-learn's scorers and curve displays take the model."""
        from sklearn.utils import ClassifierTags, RegressorTags, Tags, TargetTags

        if self.schema.outcome.type == "classes":
            return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags(), requires_fit=False)
        return Tags("regressor", TargetTags(required=True), regressor_tags=RegressorTags(), requires_fit=False)

    def __repr__(self) -> str:
        return f"TableModel(label={self.schema.label!r}, classes={self.classes_.tolist()}, best={self.best!r})"
