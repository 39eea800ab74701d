"""A study's pooled validation: up to three rounds of questions to the held-out people, and the scores that they give.

Two small rounds find where the predictions lie (`validation_bins.py`). The last counts the outcomes in bins that are
laid there (`validation_questions.py`), and the scores follow from those counts (`validation_scores.py`).
"""

import json
import math
from typing import Any, Literal

import numpy as np

from ppml_hf.analyses.rounds import Planner, Total
from ppml_hf.analyses.validation.bins import plan_bins
from ppml_hf.analyses.validation.questions import Scale, Validate
from ppml_hf.analyses.validation.scores import Histograms
from ppml_hf.models.scored import (
    MEANINGS,
    NUMBERS,
    Curves,
    Interval,
    curves_section,
    defined,
    intervals_of,
    scores_section,
    title,
    weighing_in_words,
    written,
    written_interval,
)
from ppml_hf.models.scores import Z_95
from ppml_hf.storage.layouts import VALIDATION
from ppml_hf.storage.records import Record, checked, plain
from ppml_hf.storage.reports import Section

__all__ = ["Estimate", "Scale", "Validation", "plan_validation"]
DRAWS = 240
DETAILS = ("people", "curves", "time", "most_rows", "largest_error")  # what stands beside the scores in the file


class Estimate(Record, frozen=True):
    """With its 95% interval. None stands where the noise leaves a figure undetermined."""

    estimate: float | None
    low: float | None
    high: float | None

    def in_words(self, name: str) -> tuple[str, str]:
        """The estimate and the interval, as the score `name` is written."""
        return written(name, self.estimate), written_interval(name, (self.low, self.high))


class Validation(Record, frozen=True, omit_defaults=True):
    """A model's scores on people who were held out at all sites."""

    scores: dict[str, Estimate]
    people: Estimate
    curves: list[Curves]
    time: float | None = None  # at which the scores of survival hold
    most_rows: float | None = None  # that one person counts for
    largest_error: float | None = None  # that an error of a number counts as

    def sentence(self) -> str:
        said = []
        for name in MEANINGS:
            if name in self.scores and self.scores[name].estimate is not None:
                estimate, interval = self.scores[name].in_words(name)
                said.append(f"{title(name, self.time)}{':' if self.time else ''} {estimate} ({interval})")
        people = f"about {self.people.estimate or 0:,.0f} held-out people"
        if not said:
            return f"The noise hides the model's score on {people}."
        return f"On {people}, with 95% intervals that include the noise: {', and '.join(said[:2])}."

    def sections(self) -> list[Section]:
        text = [
            f"The sites held about {self.people.estimate or 0:,.0f} people out of the training, and pooled noisy "
            "histograms of the model's answers for them. The intervals cover the sampling, the noise, and what the "
            "histograms' bins hide."
        ]
        if self.most_rows:
            text.append(f"In the scores, {weighing_in_words(self.most_rows)}.")
        if self.largest_error:
            text.append(f"An error counts as at most {self.largest_error:,.3g}.")
        estimates = {name: score.estimate for name, score in self.scores.items()}
        intervals = {name: (score.low, score.high) for name, score in self.scores.items()}
        sections = [scores_section("Validation", estimates, intervals, [" ".join(text)], self.time)]
        if findings := [name for name in self.scores if name.startswith("auc_")]:
            rows = [(name.removeprefix("auc_"), *self.scores[name].in_words(name)) for name in findings]
            sections.append(Section("Each finding", (), ("finding", "AUC", "95% interval"), rows))
        return sections + curves_section(self.curves, self.time)

    def to_json(self) -> str:
        """What validation.json holds."""
        record = plain(self)
        return json.dumps({"version": 1, **record.pop("scores"), **record}, indent=2, ensure_ascii=False)

    @staticmethod
    def from_json(text: bytes, name: object = VALIDATION) -> "Validation":
        record = checked(text, dict[str, Any], name)
        checked(record.pop("version", None), Literal[1], name, "Restore it, or upgrade ppml-hf.")  # type: ignore[arg-type]
        details = {key: record.pop(key, None) for key in DETAILS}
        return checked({"scores": record, **details}, Validation, name)


def plan_validation(fit: object, scale: Scale, people: float, noise: float) -> Planner[Validation]:
    """It takes the held-out people's whole budget. `people` is about how many they are."""
    question = yield from plan_bins(plain(fit), scale, people, noise)
    (total,) = yield [question]
    histograms, generator = _histograms(question, total), np.random.default_rng(0)
    intervals = intervals_of([histograms.redrawn(generator).scores() for _ in range(DRAWS)])
    return Validation(
        {name: _estimate(name, score, intervals[name]) for name, score in histograms.estimate().scores().items()},
        _people(histograms),
        histograms.curves(),
        time=scale.horizon if scale.kind == "survival" else None,
        most_rows=scale.most_rows,
        largest_error=float(question.marks[-1]) if scale.kind == "number" else None,
    )


def _histograms(question: Validate, total: Total) -> Histograms:
    counts, noise, start = {}, {}, 0
    for name, part in question.parts.items():
        counts[name] = total.values[start : start + part.size].reshape(part.shape) / part.length
        noise[name] = total.noise / part.length
        start += part.size
    return Histograms(question, counts, noise)


def _estimate(name: str, score: float, interval: Interval) -> Estimate:
    """A score whose interval has no end is undetermined, and its estimate would be the noise's."""
    low, high = interval
    if low is not None and high is not None:
        return Estimate(defined(float(np.clip(score, low, high))), low, high)
    is_share = name == "brier" or name not in NUMBERS
    return Estimate(defined(score), 0.0, 1.0) if is_share else Estimate(None, None, None)


def _people(histograms: Histograms) -> Estimate:
    name = "people" if "people" in histograms.counts else "outcomes"
    cells = histograms.counts[name]
    people, margin = cells.sum() / len(cells), Z_95 * histograms.noise[name] * math.sqrt(cells.size) / len(cells)
    return Estimate(*(float(max(round(count), 0)) for count in (people, people - margin, people + margin)))
