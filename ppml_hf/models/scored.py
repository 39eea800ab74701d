"""What every kind of evaluation shares: intervals drawn over people, scores by group, and the report."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ppml_hf.errors import PpmlError, argument
from ppml_hf.models.scores import percent
from ppml_hf.reporting import say, show_table
from ppml_hf.storage.layouts import Layout
from ppml_hf.storage.marks import says
from ppml_hf.storage.outputs import staged
from ppml_hf.storage.records import Floats, Integers, Record
from ppml_hf.storage.reports import COLOURS, Section, page

LAYOUT = Layout(
    "an evaluation report", ("report.html", "report.json"), mark=says('"kind": "evaluation"', "report.json")
)
FEWEST_DRAWS, MOST_DRAWS, DRAWN_EXAMPLES = 80, 400, 400_000
MOST_GROUPS = 30
SHARES = {  # shown in percent
    "balanced_accuracy": "The mean of the classes' recalls, so a rare class counts as much as a common one.",
    "accuracy": "The share of correct answers. Where one class is common, always answering it scores well here.",
    "auc": "How often someone with the outcome gets a higher probability than someone without it. Chance is 50%.",
    "concordance": "How often, of two people, the one with the earlier event had the higher risk. Chance is 50%.",
    "sensitivity": "The share of the positive class that was found.",
    "specificity": "The share of the other class that raised no false alarm.",
    "sensitivity_at_specificity": "The share that is found at the threshold that keeps the chosen specificity.",
    "calibration_error": "The mean gap between a stated probability and how often it came true. 0 is best.",
}
NUMBERS = {
    "brier": "The mean squared error of the probabilities. 0 is best.",
    "mean_absolute_error": "How far a prediction is off on average, in the outcome's unit.",
    "root_mean_squared_error": "The same, with large errors counting for more.",
    "r_squared": "The share of the outcome's variance that the model explains.",
    "calibration_slope": "1 is right. Below 1 the predictions are too extreme, and above 1 too cautious.",
    "calibration_intercept": "0 is right. Below 0 the predictions are too high on average, and above 0 too low.",
}
MEANINGS = SHARES | NUMBERS
Interval = tuple[float | None, float | None]
TAIL = 0.025  # on each side of a 95% interval


class Curves(Record, frozen=True):
    """The curves that a report draws for one class, finding or outcome."""

    name: str
    predicted: list[float]  # the points of the calibration curve
    observed: list[float]
    false_positive: list[float] = []  # noqa: RUF012 (msgspec copies it)
    true_positive: list[float] = []  # noqa: RUF012


def title(name: str, time: float | None = None) -> str:
    """`time` is the horizon of a model of survival. The concordance is up to it, and other scores are at it."""
    words = {"auc": "AUC", "brier": "Brier score", "r_squared": "R²"}.get(name, name.replace("_", " "))
    if time is None:
        return words
    return f"{words} {'up to' if name == 'concordance' else 'at'} time {time:,.10g}"


def row_weights(people: Integers, most_rows: float | None) -> Floats:
    """From each row's person number. A row weighs 1, but a person's rows together weigh at most `most_rows`."""
    if most_rows is None:
        return np.ones(len(people))
    return np.minimum(most_rows / np.bincount(people)[people], 1)


def weighing_in_words(most_rows: float) -> str:
    if most_rows == 1:
        return "each person counts once, however many rows they have"
    return f"each row counts, but a person for at most {most_rows:g} rows"


def written(name: str, score: float | None) -> str:
    if score is None or name not in NUMBERS:
        return percent(score)
    if name in ("calibration_slope", "calibration_intercept"):
        return f"{score:z,.2f}"
    return f"{score:.3g}" if abs(score) < 100 else f"{score:,.0f}"


def written_interval(name: str, interval: Interval) -> str:
    return "undetermined" if None in interval else " to ".join(written(name, end) for end in interval)


def checked_specificity(value: float) -> float:
    if not 0 < value < 1:
        raise PpmlError(f"{argument('specificity')} is a share between 0 and 1, such as 0.9.")
    return value


def group_members(cells: Sequence[object], column: str) -> dict[str, NDArray[np.bool_]]:
    """For each value of the column that scores are given by, which examples have it."""
    names, places = np.unique(["(missing)" if cell in (None, "") else str(cell) for cell in cells], return_inverse=True)
    if len(names) > MOST_GROUPS:
        raise PpmlError(f"{column!r} has {len(names):,} values, and {argument('by')} takes up to {MOST_GROUPS}.")
    return {str(name): places == place for place, name in enumerate(names)}


def defined(score: float) -> float | None:
    return float(score) if np.isfinite(score) else None


def intervals_of(draws: Sequence[Mapping[str, float]]) -> dict[str, Interval]:
    """The middle 95% of each score's draws. A draw without the score counts against both ends."""
    found = {}
    for name in draws[0]:
        scores, outside = np.array([draw[name] for draw in draws]), int(TAIL * (len(draws) + 1)) - 1
        low, high = (
            np.sort(np.nan_to_num(scores, nan=worst, neginf=-np.inf, posinf=np.inf)) for worst in (-np.inf, np.inf)
        )
        found[name] = defined(low[outside]), defined(high[-1 - outside])
    return found


def scores_section(
    heading: str,
    scores: Mapping[str, float | None],
    intervals: Mapping[str, Interval],
    text: Iterable[str],
    time: float | None = None,
) -> Section:
    rows = [
        (title(name, time), written(name, scores[name]), written_interval(name, intervals[name]), meaning)
        for name, meaning in MEANINGS.items()
        if name in scores
    ]
    return Section(heading, list(text), ("score", "estimate", "95% interval", "meaning"), rows)


def curves_section(curves: Sequence[Curves], time: float | None = None) -> list[Section]:
    from matplotlib.figure import Figure

    if not curves:
        return []
    drawn, with_roc = list(zip(curves, COLOURS, strict=False)), bool(curves[0].true_positive)
    figure = Figure(figsize=(4.5 * (1 + with_roc), 4.3), layout="constrained")
    *_, calibration = panels = figure.subplots(1, 1 + with_roc, squeeze=False)[0]
    text = [
        "The calibration curve groups the examples by their prediction. It follows the diagonal where those come true."
    ]
    for curve, colour in drawn:
        panels[0].plot(curve.false_positive, curve.true_positive, color=colour)
        calibration.plot(curve.predicted, curve.observed, "o-", color=colour)
    if with_roc:
        panels[0].set(title=title("ROC", time), xlabel="false positive rate (1 − specificity)", ylabel="sensitivity")
        text.insert(
            0, "The ROC curve shows what each threshold would find, against the false alarms that it would raise."
        )
    calibration.set(title=title("Calibration", time), xlabel="predicted", ylabel="observed")
    for axes in panels:
        middle = float(np.mean(axes.get_xlim()))
        axes.axline((middle, middle), slope=1, linestyle=":", color="grey")
        axes.grid(alpha=0.3)
    legend = [(curve.name, colour) for curve, colour in drawn if curve.name]
    return [Section("ROC and calibration" if with_roc else "Calibration", figure=figure, legend=legend, after=text)]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Scored(ABC):
    """Predictions beside the truth. Making one checks nothing: a study's site must not fail on private data."""

    notes: tuple[str, ...] = ()
    people: Integers | None = None  # each example's person, from 0
    groups: Mapping[str, "Scored"] = field(default_factory=dict)  # the same for parts of the examples, by name
    specificity: float = 0.9  # at which `sensitivity_at_specificity` is read
    most_rows: int | None = None  # a person counts for at most so many examples, as in the model's training

    HEADLINE: ClassVar[str]

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def scores_under(self, weights: Floats) -> dict[str, float]: ...

    @abstractmethod
    def curves(self) -> list[Curves]: ...

    def details(self) -> tuple[dict[str, Any], list[Section]]:
        """What a kind adds to report.json and to the page."""
        return {}, []

    @property
    def time(self) -> float | None:
        """For survival, the time at which the scores hold."""
        return None

    @cached_property
    def weights(self) -> Floats:
        """What each example counts for."""
        return row_weights(self.person_numbers, self.most_rows)

    @cached_property
    def scores(self) -> dict[str, Any]:
        """Each score by name, or None where these examples leave it undefined."""
        return {name: defined(score) for name, score in self.scores_under(self.weights).items()}

    @cached_property
    def intervals(self) -> dict[str, Interval]:
        """Each score's 95% interval, by Rubin's Bayesian bootstrap. All examples of a person get the same weight."""
        people, generator = self.person_numbers, np.random.default_rng(0)
        count = int(np.clip(DRAWN_EXAMPLES / max(len(self), 1), FEWEST_DRAWS, MOST_DRAWS))
        redrawn = (self.weights * generator.exponential(size=len(self))[people] for _ in range(count))
        return intervals_of([self.scores_under(weights) for weights in redrawn])

    @property
    def person_numbers(self) -> Integers:
        return np.arange(len(self)) if self.people is None else np.unique(self.people, return_inverse=True)[1]

    @property
    def remarks(self) -> list[str]:
        """The notes, and what limits these scores."""
        people = len(np.unique(self.person_numbers))
        remarks = list(self.notes)
        if people < len(self):
            remarks.append(f"The intervals are drawn over {people:,} people.")
        if self.most_rows and (self.weights < 1).any():
            remarks.append(f"In the scores, as in the model, {weighing_in_words(self.most_rows)}. Counts are of rows.")
        if "sensitivity_at_specificity" in self.scores:
            remarks.append(f"The chosen specificity is {self.specificity:.4g}.")
        return remarks

    def to_dict(self) -> dict[str, Any]:
        """What report.json holds."""
        groups = {
            name: {"count": len(group), **group.scores, "intervals": group.intervals}
            for name, group in self.groups.items()
        }
        record = {"version": 1, "kind": "evaluation", "count": len(self), **self.scores}
        record |= {"intervals": self.intervals, **self.details()[0], "notes": self.remarks}
        optional = {"time": self.time, "most_rows": self.most_rows, "groups": groups}
        return record | {name: value for name, value in optional.items() if value}

    def sections(self) -> list[Section]:
        """The report's tables."""
        found = [scores_section("", self.scores, self.intervals, self.remarks, self.time)]
        if self.groups:
            names = [
                name for name in dict.fromkeys((self.HEADLINE, "auc", "calibration_intercept")) if name in self.scores
            ]
            rows = [(value, len(group), *map(group.in_words, names)) for value, group in self.groups.items()]
            titles = [title(name, self.time) for name in names]
            found.append(Section("By group", header=("group", "examples", *titles), rows=rows))
        return found + self.details()[1]

    def in_words(self, name: str) -> str:
        """The score `name` with its interval."""
        score = self.scores[name]
        return written(name, score) + ("" if score is None else f" ({written_interval(name, self.intervals[name])})")

    def show(self) -> None:
        """Report the scores through the logger `ppml_hf`."""
        if not len(self):
            return say("There is nobody to score.")
        scores, *others = self.sections()
        show_table(["score", "estimate", "95% interval"], [row[:3] for row in scores.rows])
        for section in others[: 1 + bool(self.groups)]:
            show_table(list(map(str, section.header)), section.rows)
        for remark in self.remarks:
            say(remark)

    def write(self, folder: Path) -> None:
        """Write both reports into a `folder` that does not exist yet."""
        private = (
            "These are exact counts of the data that was scored. No ε covers them, so keep this report with that data."
        )
        sections = [*self.sections(), *curves_section(self.curves(), self.time), Section("", [private])]
        name = title(self.HEADLINE, self.time)
        headline = f"{name[0].upper()}{name[1:]} is {self.in_words(self.HEADLINE)} on {len(self):,} examples"
        folder.mkdir()
        (folder / "report.html").write_text(page("ppml-hf model evaluation", headline, sections), encoding="utf-8")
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
        names = [name for name in MEANINGS if name in self.scores][:3]
        return (
            f"{type(self).__name__}(count={len(self)}, {', '.join(f'{n}={written(n, self.scores[n])}' for n in names)})"
        )
