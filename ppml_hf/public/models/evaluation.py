"""How well a model did on labelled data, of tables or of pictures."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ppml_hf.public.errors import PpmlError
from ppml_hf.public.models.scores import area_under_curve, classification_scores, percent
from ppml_hf.public.reporting import say, show_table
from ppml_hf.public.storage.layouts import Layout
from ppml_hf.public.storage.marks import says
from ppml_hf.public.storage.outputs import staged

LAYOUT = Layout(
    "an evaluation report", ("report.html", "report.json"), mark=says('"kind": "evaluation"', "report.json")
)
FEW = 20  # examples of a class, below which its recall is little more than a hint


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """A model's scores on labelled data, as `evaluate` returns them. Each score lies between 0 and 1.

    Args:
        classes: The names of the classes.
        labels: Each example's true class, as a place in `classes`.
        probabilities: For each example, the model's probability of each class.
        predictions: Each example's predicted class, as a place in `classes`.
        positive: The place of the class to detect, such as a disease, if one was named.
        notes: Sentences for the report, such as which classifier answered.

    Example:
        >>> result = ppml_hf.Evaluation.of(["No", "Yes"], [0, 0, 1], [[0.9, 0.1], [0.4, 0.6], [0.2, 0.8]])
        >>> result.balanced_accuracy, result.auc, result.confusion
        (0.75, 1.0, [[1, 1], [0, 1]])
        >>> result.save("scores")  # report.html and report.json
    """

    classes: tuple[str, ...]
    labels: NDArray[np.int64]
    probabilities: NDArray[np.float64]
    predictions: NDArray[np.int64]
    positive: int | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        count, numbers = len(self.labels), np.concatenate([self.labels, self.predictions])
        if not count or self.probabilities.shape != (count, len(self.classes)) or len(self.predictions) != count:
            raise PpmlError("An evaluation needs labelled examples, each with one probability for every class.")
        if numbers.min() < 0 or numbers.max() >= len(self.classes) or not np.isfinite(self.probabilities).all():
            raise PpmlError("Each label must be the number of a class, and each probability a finite number.")

    @classmethod
    def of(
        cls,
        classes: Iterable[object],
        labels: ArrayLike,
        probabilities: ArrayLike,
        predictions: ArrayLike | None = None,
        positive: int | None = None,
        notes: Iterable[str] = (),
    ) -> "Evaluation":
        """From lists or arrays. Without `predictions`, the likeliest class counts as the prediction."""
        chances = np.asarray(probabilities, np.float64)
        answers = np.asarray(chances.argmax(-1) if predictions is None and chances.size else predictions)
        names, true = tuple(map(str, classes)), np.asarray(labels, np.int64)
        return cls(names, true, chances, answers.astype(np.int64) if chances.size else true, positive, tuple(notes))

    @property
    def detected(self) -> int | None:
        """Of two classes, the one that sensitivity refers to: `positive`, or else the second."""
        return None if len(self.classes) != 2 else 1 if self.positive is None else self.positive

    @cached_property
    def scores(self) -> dict[str, Any]:
        """Accuracy, balanced accuracy, precision, recall, F1 and AUC; for two classes, sensitivity and specificity."""
        scores = classification_scores(self.labels, self.predictions, len(self.classes), self.positive)
        recalls = scores.pop("recall_per_class")
        scores["auc"] = area_under_curve(self.labels, self.probabilities)
        if self.detected is not None:
            scores |= {"sensitivity": recalls[self.detected], "specificity": recalls[1 - self.detected]}
        return scores

    @property
    def accuracy(self) -> float:
        """The share of examples that were classified correctly."""
        return self.scores["accuracy"]

    @property
    def balanced_accuracy(self) -> float:
        """The mean of the classes' recalls, in which a rare class counts as much as a common one."""
        return self.scores["balanced_accuracy"]

    @property
    def auc(self) -> float | None:
        """The area under the ROC curve, averaged over the classes. None where only one class occurs."""
        return self.scores["auc"]

    @cached_property
    def confusion(self) -> list[list[int]]:
        """Counts, with a row for each true class and a column for each predicted one."""
        count = len(self.classes)
        return np.bincount(self.labels * count + self.predictions, minlength=count**2).reshape(count, count).tolist()

    @cached_property
    def per_class(self) -> dict[str, dict[str, Any]]:
        """Each class's `count`, `precision` and `recall`. A share of no examples is None."""
        confusion = np.array(self.confusion)
        hits, counts, answers = (part.tolist() for part in (confusion.diagonal(), confusion.sum(1), confusion.sum(0)))
        return {
            name: {
                "count": count,
                "precision": hit / given if given else None,
                "recall": hit / count if count else None,
            }
            for name, hit, count, given in zip(self.classes, hits, counts, answers, strict=True)
        }

    @property
    def remarks(self) -> list[str]:
        """The notes, and what limits these scores."""
        remarks = list(self.notes)
        if self.detected is not None:
            found, other = self.classes[self.detected], self.classes[1 - self.detected]
            remarks.append(f"Sensitivity is the recall of {found!r}, and specificity the recall of {other!r}.")
        if few := sum(own["count"] < FEW for own in self.per_class.values()):
            remarks.append(
                f"{few} of the {len(self.classes)} classes had fewer than {FEW} examples here, so their scores and "
                "the balanced accuracy are rough."
            )
        return remarks

    def to_dict(self) -> dict[str, Any]:
        """What report.json holds."""
        head = {"version": 1, "kind": "evaluation", "count": len(self.labels)}
        positive = self.detected if self.positive is None else self.positive
        rest = {"confusion": self.confusion, "classes": self.per_class, "notes": self.remarks}
        return head | self.scores | {"positive": None if positive is None else self.classes[positive]} | rest

    def show(self) -> None:
        """Report the scores through the logger `ppml_hf`."""
        show_table(list(self.scores), [[percent(score) for score in self.scores.values()]])
        lines = [
            (name, c["count"], percent(c["precision"]), percent(c["recall"])) for name, c in self.per_class.items()
        ]
        show_table(["class", "count", "precision", "recall"], lines)
        for remark in self.remarks:
            say(remark)

    def write(self, folder: Path) -> None:
        """Write both reports into a folder that does not exist yet, such as the one that `staged` yields."""
        from ppml_hf.public.models.evaluation_page import page

        folder.mkdir()
        (folder / "report.html").write_text(page(self), encoding="utf-8")
        (folder / "report.json").write_text(json.dumps(self.to_dict(), indent=2, ensure_ascii=False), encoding="utf-8")

    def save(self, out: str | Path, overwrite: bool = False, inputs: Sequence[Any] = ()) -> None:
        """Write report.html and report.json into a folder.

        Args:
            out: The folder. It appears whole or not at all.
            overwrite: Whether to replace an earlier evaluation that lies there.
            inputs: Paths that must not be replaced, such as the data that was scored.
        """
        with staged(Path(out), LAYOUT, overwrite, inputs) as folder:
            self.write(folder)

    def __repr__(self) -> str:
        scores = ", ".join(f"{name}={percent(self.scores[name])}" for name in ("accuracy", "balanced_accuracy", "auc"))
        return f"Evaluation(count={len(self.labels)}, {scores})"
