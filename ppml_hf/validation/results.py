"""What a validation finds, as it is stored: `validation.json` for each model, and `comparison.json` for several."""

import json
from typing import Any, Literal

import msgspec

from ppml_hf.models.scored import MEANINGS, NUMBERS, Curves, title, written, written_interval
from ppml_hf.storage.layouts import VALIDATION
from ppml_hf.storage.records import Record, checked, plain

HEADLINES = ("concordance", "auc", "mean_absolute_error")  # models are compared by the first of these that they have


class Estimate(Record, frozen=True):
    """With its 95% interval. None stands where the noise leaves a figure undetermined."""

    estimate: float | None
    low: float | None
    high: float | None

    def is_known(self, name: str) -> bool:
        """Whether the interval of the score `name` rules anything out."""
        is_share = name == "brier" or name not in NUMBERS
        return self.estimate is not None and not (is_share and (self.low, self.high) == (0, 1))

    def in_words(self, name: str) -> tuple[str, str]:
        """The estimate and the interval, as the score `name` is written."""
        return written(name, self.estimate), written_interval(name, (self.low, self.high))

    def cell(self, name: str) -> str:
        return "{} ({})".format(*self.in_words(name)) if self.is_known(name) else "undetermined"


class NetBenefit(Record, frozen=True):
    """Of treating all whose risk of one class, finding or outcome lies above a threshold."""

    name: str
    prevalence: float
    thresholds: list[float]
    benefits: list[Estimate]


class Group(Record, frozen=True):
    people: Estimate
    scores: dict[str, Estimate]


class Validation(Record, frozen=True, omit_defaults=True):
    """A model's scores on the people of all sites who did not train it."""

    scores: dict[str, Estimate]
    people: Estimate
    curves: list[Curves]
    time: float | None = None  # at which the scores of survival hold
    most_rows: float | None = None  # that one person counts for
    largest_error: float | None = None  # that an error of a number counts as
    chosen_specificity: float | None = None  # of `sensitivity_at_specificity`
    net_benefit: list[NetBenefit] = msgspec.field(default_factory=list)
    groups: dict[str, dict[str, Group]] = msgspec.field(default_factory=dict)  # by the column, and by its value

    @property
    def headline(self) -> str:
        return next(name for name in HEADLINES if name in self.scores)

    def title(self, name: str) -> str:
        if name == "sensitivity_at_specificity" and self.chosen_specificity:
            return title(f"sensitivity at {100 * self.chosen_specificity:.4g}% specificity", self.time)
        return title(name, self.time)

    def sentence(self, who: str = "held-out people") -> str:
        said = []
        for name in MEANINGS:
            if name in self.scores and self.scores[name].estimate is not None:
                estimate, interval = self.scores[name].in_words(name)
                said.append(f"{self.title(name)}{':' if self.time else ''} {estimate} ({interval})")
        people = f"about {self.people.estimate or 0:,.0f} {who}"
        if not said:
            return f"The noise hides the model's score on {people}."
        return f"On {people}, with 95% intervals that include the noise: {', and '.join(said[:2])}."

    def to_json(self) -> str:
        """What validation.json holds."""
        record = plain(self)
        return json.dumps({"version": 1, **record.pop("scores"), **record}, indent=2, ensure_ascii=False)

    @staticmethod
    def from_json(text: bytes, name: object = VALIDATION) -> "Validation":
        record = checked(text, dict[str, Any], name)
        checked(record.pop("version", None), Literal[1], name, "Restore it, or upgrade ppml-hf.")  # type: ignore[arg-type]
        details = {key: record.pop(key) for key in Validation.__struct_fields__ if key in record}
        return checked({**details, "scores": record}, Validation, name)


class Comparison(Record, frozen=True):
    """Models that were validated on the same people, in the study file's order."""

    models: dict[str, Validation]
    differences: dict[str, Estimate]  # each later model's `score` less the first one's
    roster: tuple[int, ...] | None = None  # the places of the sites whose people they are. None is all

    @property
    def first(self) -> Validation:
        return next(iter(self.models.values()))

    @property
    def score(self) -> str:
        """The name of the score that ranks them."""
        return self.first.headline

    @property
    def ranking(self) -> list[str]:
        """From the best estimate down. One that the noise hides comes last."""
        sign = 1 if self.score in NUMBERS else -1

        def order(name: str) -> tuple[bool, float]:
            found = self.models[name].scores[self.score]
            return not found.is_known(self.score), sign * (found.estimate or 0)

        return sorted(self.models, key=order)

    def to_json(self) -> str:
        """What comparison.json holds."""
        scores = {name: model.scores[self.score] for name, model in self.models.items()}
        record = {"version": 1, "score": self.score, "ranking": self.ranking, "first": next(iter(self.models))}
        record |= plain({"scores": scores, "differences": self.differences})
        return json.dumps(record, indent=2, ensure_ascii=False)
