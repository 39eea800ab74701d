"""How well a model did on labelled data, for each kind of outcome: a class, findings, a number, or time to an event."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ppml_hf.errors import PpmlError
from ppml_hf.models import scores
from ppml_hf.models.scored import Curves, Interval, Scored, defined, written_interval
from ppml_hf.models.scores import Ranked, Truth, defined_mean, mean, percent
from ppml_hf.storage.records import Floats, Integers
from ppml_hf.storage.reports import COLOURS, Section

FEW = 20  # examples of a class, below which its recall is little more than a hint
MOST_IN_CONFUSION = 30


def _curves(names: Sequence[str], ranked: Sequence[Ranked], weights: Floats) -> list[Curves]:
    """The curves of the commonest classes or findings, as many as there are colours."""
    common = sorted(zip(names, ranked, strict=True), key=lambda pair: -pair[1].truth.sum())
    curves: list[Curves] = []
    for name, target in common:
        if weights[target.truth].any() and weights[~target.truth].any() and len(curves) < len(COLOURS):
            lines = (*target.groups(weights), *target.roc(weights))
            curves.append(Curves(name, *(line.tolist() for line in lines)))
    return curves


def _means(ranked: Sequence[Ranked], specificity: float, weights: Floats) -> dict[str, float]:
    """The scores of the chances of one thing, or their means over several."""
    found = {
        "auc": defined_mean([target.auc(weights) for target in ranked]),
        "sensitivity_at_specificity": defined_mean([target.sensitivity_at(specificity, weights) for target in ranked]),
        "brier": defined_mean([target.brier(weights) for target in ranked]),
    }
    return found | (ranked[0].calibration(weights) if len(ranked) == 1 else {})


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Scored):
    """A model's scores on labelled data, as `evaluate` returns them.

    For several findings, a number or survival, `evaluate` returns a sibling with the same `scores`, `intervals`, `show`
    and `save`.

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
    labels: Integers
    probabilities: Floats
    predictions: Integers
    positive: int | None = None

    HEADLINE = "balanced_accuracy"

    @classmethod
    def of(
        cls,
        classes: Iterable[object],
        labels: ArrayLike,
        probabilities: ArrayLike,
        predictions: ArrayLike | None = None,
        positive: int | None = None,
        notes: Iterable[str] = (),
        people: Integers | None = None,
    ) -> "Evaluation":
        """From lists or arrays. Without `predictions`, the likeliest class counts. `people` numbers each person."""
        names, true, chances = tuple(map(str, classes)), np.asarray(labels, np.int64), np.asarray(probabilities, float)
        if not len(true) or chances.shape != (len(true), len(names)):
            raise PpmlError("An evaluation needs labelled examples, each with one probability for every class.")
        answers = np.asarray(chances.argmax(1) if predictions is None else predictions, np.int64)
        known = np.isin([true, answers], range(len(names))).all() if true.shape == answers.shape else False
        if not known or not np.isfinite(chances).all():
            raise PpmlError("Each label must be the number of a class, and each probability a finite number.")
        return cls(names, true, chances, answers, positive, notes=tuple(notes), people=people)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def detected(self) -> int | None:
        """Of two classes, the one that sensitivity refers to: `positive`, or else the second."""
        if len(self.classes) != 2:
            return None
        return 1 if self.positive is None else self.positive

    @cached_property
    def _ranked(self) -> dict[str, Ranked]:
        places = np.unique(self.labels) if self.detected is None else [self.detected]
        return {self.classes[place]: Ranked(self.labels == place, self.probabilities[:, place]) for place in places}

    def scores_under(self, weights: Floats) -> dict[str, float]:
        found, recalls = scores.classification_scores(
            self.labels, self.predictions, len(self.classes), weights, self.positive
        )
        found |= _means(list(self._ranked.values()), self.specificity, weights)
        found["calibration_error"] = scores.calibration_error(self.probabilities, self.labels, weights)
        if self.detected is not None:
            found |= {"sensitivity": recalls[self.detected], "specificity": recalls[1 - self.detected]}
        return found

    @cached_property
    def intervals(self) -> dict[str, Interval]:
        """Each score's 95% interval, by a bootstrap over people."""
        # A bootstrap knows no error that it has not seen, so a few people who were all right would prove 100%.
        found, recalls = dict(super().intervals), [ends for ends in self._recall_intervals if ends]
        bounds = {"accuracy": self._wilson(self.labels >= 0), "balanced_accuracy": tuple(np.mean(recalls, 0))}
        if self.detected is not None:
            by_class = self._recall_intervals
            bounds |= {"sensitivity": by_class[self.detected], "specificity": by_class[1 - self.detected]}
        fewest = min(len(set(self.person_numbers[self.labels == place])) for place in np.unique(self.labels))
        for name in (
            "accuracy",
            "balanced_accuracy",
            "sensitivity",
            "specificity",
            "auc",
            "sensitivity_at_specificity",
        ):
            low, high = found.get(name, (None, None))
            if low is not None and high is not None and high - low < 1e-9:
                found[name] = bounds.get(name) or scores.wilson(low, fewest)
        return found

    def _wilson(self, among: Truth) -> tuple[float, float] | None:
        """Wilson's interval for the share of right answers, with each person counted once."""
        right, people = (self.labels == self.predictions)[among], np.unique(self.person_numbers[among])
        return scores.wilson(mean(right, self.weights[among]), len(people)) if len(people) else None

    @cached_property
    def _recall_intervals(self) -> list[tuple[float, float] | None]:
        return [self._wilson(self.labels == place) for place in range(len(self.classes))]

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
        classes, counts = len(self.classes), np.sum(self.confusion, 1)
        hits = np.bincount(self.labels, self.weights * (self.labels == self.predictions), classes)
        precisions = scores.ratio(hits, np.bincount(self.predictions, self.weights, classes))
        recalls = scores.ratio(hits, np.bincount(self.labels, self.weights, classes))
        return {
            name: {"count": int(count), "precision": defined(precision), "recall": defined(recall)}
            for name, count, precision, recall in zip(self.classes, counts, precisions, recalls, strict=True)
        }

    @property
    def remarks(self) -> list[str]:
        """The notes, and what limits these scores."""
        remarks = super().remarks
        if self.detected is not None:
            found, other = self.classes[self.detected], self.classes[1 - self.detected]
            remarks.append(f"Sensitivity is the recall of {found!r}, and specificity the recall of {other!r}.")
        if few := sum(entry["count"] < FEW for entry in self.per_class.values()):
            remarks.append(
                f"{few} of the {len(self.classes)} classes had fewer than {FEW} examples here, so their scores and "
                "the balanced accuracy are rough."
            )
        return remarks

    def curves(self) -> list[Curves]:
        return _curves(list(self._ranked), list(self._ranked.values()), self.weights)

    def details(self) -> tuple[dict[str, Any], list[Section]]:
        rows = [
            (
                name,
                entry["count"],
                percent(entry["precision"]),
                percent(entry["recall"]),
                written_interval("recall", ends) if ends else "",
            )
            for (name, entry), ends in zip(self.per_class.items(), self._recall_intervals, strict=True)
        ]
        text = "Precision is the share of the answers for a class that were right. Recall is the share that was found."
        sections = [Section("Each class", [text], ("class", "count", "precision", "recall", "95% interval"), rows)]
        if len(self.classes) <= MOST_IN_CONFUSION:
            counts = [(name, *line) for name, line in zip(self.classes, self.confusion, strict=True)]
            sections.append(Section("Confusion matrix", (), ("true class ↓, predicted →", *self.classes), counts))
        positive = self.detected if self.positive is None else self.positive
        named = {"positive": None if positive is None else self.classes[positive]}
        return named | {"confusion": self.confusion, "classes": self.per_class}, sections


@dataclass(frozen=True, eq=False, repr=False)
class FindingsEvaluation(Scored):
    """An example has any number of findings. `auc` is their mean, and `auc_<finding>` each one's."""

    findings: tuple[str, ...]
    truth: Integers  # examples by findings, 0 or 1
    probabilities: Floats

    HEADLINE = "auc"

    def __len__(self) -> int:
        return len(self.truth)

    @cached_property
    def _ranked(self) -> list[Ranked]:
        return [Ranked(truth, chances) for truth, chances in zip(self.truth.T, self.probabilities.T, strict=True)]

    def scores_under(self, weights: Floats) -> dict[str, float]:
        gaps = [scores.expected_gap(finding.chances, finding.truth, weights) for finding in self._ranked]
        each = {f"auc_{name}": ranked.auc(weights) for name, ranked in zip(self.findings, self._ranked, strict=True)}
        return _means(self._ranked, self.specificity, weights) | {"calibration_error": defined_mean(gaps)} | each

    def curves(self) -> list[Curves]:
        return _curves(self.findings, self._ranked, self.weights)

    def details(self) -> tuple[dict[str, Any], list[Section]]:
        found = {
            name: {
                "count": int(ranked.truth.sum()),
                "auc": self.scores[f"auc_{name}"],
                "sensitivity_at_specificity": defined(ranked.sensitivity_at(self.specificity, self.weights)),
            }
            for name, ranked in zip(self.findings, self._ranked, strict=True)
        }
        rows = [
            (name, entry["count"], self.in_words(f"auc_{name}"), percent(entry["sensitivity_at_specificity"]))
            for name, entry in found.items()
        ]
        header = "finding", "count", "AUC (95% interval)", "sensitivity at specificity"
        return {"findings": found}, [Section("Each finding", (), header, rows)]


@dataclass(frozen=True, eq=False, repr=False)
class NumberEvaluation(Scored):
    truth: Floats
    predicted: Floats

    HEADLINE = "mean_absolute_error"

    def __len__(self) -> int:
        return len(self.truth)

    def scores_under(self, weights: Floats) -> dict[str, float]:
        errors, apart = self.truth - self.predicted, self.truth - mean(self.truth, weights)
        return {
            "mean_absolute_error": mean(np.abs(errors), weights),
            "root_mean_squared_error": mean(errors**2, weights) ** 0.5,
            "r_squared": 1 - float(scores.ratio(weights @ errors**2, weights @ apart**2)),
            "calibration_slope": scores.slope(self.predicted, self.truth, weights),
            "calibration_intercept": mean(errors, weights),
        }

    def curves(self) -> list[Curves]:
        given, seen = scores.calibration_groups(self.predicted, self.truth, self.weights)
        return [Curves("", given.tolist(), seen.tolist())]


@dataclass(frozen=True, eq=False, repr=False)
class SurvivalEvaluation(Scored):
    """Follow-up ends at the horizon. All but the concordance score the risk of an event by then."""

    times: Floats
    events: Truth
    risks: Floats  # 1 − S(horizon)
    horizon: float
    entered: Floats | None = None  # a row is at risk after this time, and up to its own

    HEADLINE = "concordance"

    def __len__(self) -> int:
        return len(self.times)

    @property
    def time(self) -> float:
        return self.horizon

    @property
    def entries(self) -> Floats:
        return np.zeros(len(self)) if self.entered is None else self.entered

    @cached_property
    def _ranked(self) -> Ranked:
        return Ranked(self.events & (self.times <= self.horizon), self.risks)

    def _followed(self, weights: Floats) -> tuple[Floats, Truth, Floats, Floats]:
        """Times, events, risks and weights, as if all were followed from the start.

        A late entry is then taken back by a copy of negative weight, which is censored at the entry. So the two
        together are at risk in (entered, time] alone. The copies come last.
        """
        weights = weights * (self.entries < self.horizon)
        late = (self.entries > 0) & (self.entries < self.horizon)
        return (
            np.r_[np.minimum(self.times, self.horizon), self.entries[late]],
            np.r_[self._ranked.truth, np.zeros(late.sum(), bool)],
            np.r_[self.risks, self.risks[late]],
            np.r_[weights, -weights[late]],
        )

    def known(self, weights: Floats) -> Floats:
        """The weights of those whose outcome at the horizon is known, who also stand for the others."""
        times, events, _, followed = self._followed(weights)
        return scores.censoring_weights(times, events, self.horizon, followed)[: len(self)]

    def scores_under(self, weights: Floats) -> dict[str, float]:
        ranking = scores.concordance(*self._followed(weights))
        return {"concordance": ranking} | _means([self._ranked], self.specificity, self.known(weights))

    def curves(self) -> list[Curves]:
        return _curves([""], [self._ranked], self.known(self.weights))
