"""A study's pooled validation: one question to the held-out people, and the scores that its noisy histograms give.

Each person falls into cells by what the model predicted and what was true. A cell is then taken as one example with its
count as its weight, so the scores are those of `evaluate`. Intervals come from redrawing the counts with their sampling
variance and their noise together. The site's half, with the bound on a person, is `owner/validation.py`.
"""

import json
import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from ppml_hf.public.models import scores
from ppml_hf.public.models.scored import (
    MEANINGS,
    Curves,
    curves_section,
    defined,
    intervals_of,
    scores_section,
    title,
    written,
    written_interval,
)
from ppml_hf.public.models.scores import Ranked, defined_mean, expit, logit, mean, ratio
from ppml_hf.public.records import Floats, Record, checked, plain
from ppml_hf.public.reports import COLOURS, Section
from ppml_hf.public.rounds import Planner, Question
from ppml_hf.public.storage.layouts import VALIDATION

FEWEST_BINS, MOST_BINS, MOST_TARGETS = 4, 24, 1000
PERIODS = 4  # into which the time up to the horizon is cut
ERRORS = np.array([0, 0.4, 0.8, 1.3, 2, 3, 5])  # the sizes at which a number's errors are counted, in its deviations
LARGEST_RESIDUAL = 2.5  # deviations
POINT = 20  # the people behind a point of the calibration curve, in deviations of the noise
DRAWS = 240
Counts = dict[str, Floats]


class Scale(Record, frozen=True):
    """What the planner knows of a model's predictions, from noisy totals."""

    kind: Literal["classes", "findings", "number", "survival"]
    names: Annotated[list[str], Meta(max_length=MOST_TARGETS)]  # of the classes or findings
    centres: Annotated[list[float], Meta(max_length=MOST_TARGETS)]  # each one's typical probability; a number's mean
    spread: Annotated[float, Meta(gt=1e-30, lt=1e30)] = 1.0  # a number's deviation
    horizon: Annotated[float, Meta(gt=1e-30, lt=1e30)] = 1.0
    positive: int | None = None
    most_rows: Annotated[float, Meta(ge=1, le=2**20)] = 1  # each of a person's m rows weighs 1 / max(m, most_rows)

    def __post_init__(self) -> None:
        count = len(self.names) if self.kind in ("classes", "findings") else 1
        if not 0 < count == len(self.centres) or self.positive not in (None, *range(count)):
            raise ValueError("A scale needs a centre for each class or finding")

    @property
    def targets(self) -> list[int]:
        """The places of those whose predictions are counted. Of two classes, one says all."""
        if self.kind == "classes" and len(self.names) == 2:
            return [1 if self.positive is None else self.positive]
        return list(range(len(self.centres)))


class Validate(Question, frozen=True):
    fit: Any  # the model, as its mode's record
    scale: Scale
    bins: Annotated[int, Meta(ge=FEWEST_BINS, le=MOST_BINS)]

    @property
    def parts(self) -> dict[str, tuple[tuple[int, ...], float]]:
        """The answer's parts, in order: each one's shape, and its share of a person's squared length."""
        kind, bins = self.scale.kind, (len(self.scale.targets), self.bins)
        found: dict[str, tuple[tuple[int, ...], float]] = {"places": (bins, 0.12)}  # where in its bin a prediction lies
        if kind == "classes":
            found["hits"] = (len(self.scale.names), 2), 0.3  # by class: wrong, right
        if kind == "number":
            found["errors"] = (len(ERRORS),), 0.4
        # By bin: no and yes; a residual's two ends; or lost in each period, an event in each, and none by the horizon.
        outcomes = 2 * PERIODS + 1 if kind == "survival" else 2
        return found | {"outcomes": ((*bins, outcomes), 1 - sum(share for _, share in found.values()))}

    def edges(self, target: int) -> Floats:
        """Of the bins, ends included. They are narrowest around the typical prediction, which is one of them."""
        centre, steps = self.scale.centres[target], logit(np.arange(1, self.bins) / self.bins)
        if self.scale.kind == "number":
            return centre + self.scale.spread * np.r_[-2, 0.35 * steps, 2]
        return np.r_[0, expit(logit(np.clip(centre, 1e-3, 1 - 1e-3)) + steps), 1]


class Estimate(Record, frozen=True):
    """With its 95% interval. None stands where the noise leaves a figure undetermined."""

    estimate: float | None
    low: float | None
    high: float | None


class Validation(Record, frozen=True):
    """A model's scores on people who were held out at all sites."""

    scores: dict[str, Estimate]
    people: Estimate
    curves: list[Curves]

    def sentence(self) -> str:
        names = [name for name in MEANINGS if name in self.scores and self.scores[name].estimate is not None][:2]
        said = [
            f"{title(name)} {written(name, own.estimate)} ({written_interval(name, (own.low, own.high))})"
            for name, own in ((name, self.scores[name]) for name in names)
        ]
        people = f"about {self.people.estimate or 0:,.0f} held-out people"
        if not said:
            return f"The noise hides the model's score on {people}."
        return f"On {people}, with 95% intervals that include the noise: {', and '.join(said)}."

    def sections(self) -> list[Section]:
        text = (
            f"The sites held about {self.people.estimate or 0:,.0f} people out of the training, and pooled noisy "
            "histograms of the model's answers for them. The intervals cover both the sampling and the noise. Answers "
            "in one bin count as tied, which makes the AUC a point or two too low where the people are few."
        )
        estimates = {name: own.estimate for name, own in self.scores.items()}
        intervals = {name: (own.low, own.high) for name, own in self.scores.items()}
        found = [scores_section("Validation", estimates, intervals, [text])]
        if each := [name for name in self.scores if name.startswith("auc_")]:
            rows = [
                (name[4:], written(name, estimates[name]), written_interval(name, intervals[name])) for name in each
            ]
            found.append(Section("Each finding", (), ("finding", "AUC", "95% interval"), rows))
        return found + curves_section(self.curves)

    def to_json(self) -> str:
        """What validation.json holds."""
        record = plain(self)
        return json.dumps({"version": 1, **record.pop("scores"), **record}, indent=2, ensure_ascii=False)

    @staticmethod
    def from_json(text: bytes, name: object = VALIDATION) -> "Validation":
        record = checked(text, dict[str, Any], name)
        checked(record.pop("version", None), Literal[1], name, "Restore it, or upgrade ppml-hf.")  # type: ignore[arg-type]
        rest = {key: record.pop(key, None) for key in ("people", "curves")}
        return checked({"scores": record, **rest}, Validation, name)


def plan_validation(fit: object, scale: Scale, people: float, noise: float) -> Planner[Validation]:
    """One round, which takes the held-out people's whole budget. `people` is about how many they are."""
    signal = max(people, 0) / (noise * math.sqrt(len(scale.targets) * (PERIODS if scale.kind == "survival" else 1)))
    # Ties in a bin cost the AUC about 1/bins², and its noise grows with √bins / signal.
    bins = 2 * round(np.clip(signal**0.4, FEWEST_BINS, MOST_BINS) / 2)
    question = Validate(plain(fit), scale, bins, share=1)
    (total,) = yield [question]

    counts, deviations, start = {}, {}, 0
    for name, (shape, share) in question.parts.items():
        length = part_length(question, name, share)
        counts[name] = total.values[start : (start := start + math.prod(shape))].reshape(shape) / length
        deviations[name] = total.noise / length
    return _estimated(question, counts, deviations)


def part_length(question: Validate, name: str, share: float) -> float:
    """What a person adds to one row of a part. A part with a row for each target has its share divided among them."""
    return math.sqrt(share / (len(question.scale.targets) if name in ("places", "outcomes") else 1))


def _estimated(question: Validate, counts: Counts, deviations: dict[str, float]) -> Validation:
    generator, cells = np.random.default_rng(0), counts["outcomes"]
    predicted = _bin_means(question, counts["places"], cells.sum(2), deviations["places"])
    score, curves = _scoring(question, predicted)

    def redrawn(name: str) -> Floats:
        # A count's sampling variance is the count, and at least that of half a person.
        return generator.normal(counts[name], np.sqrt(deviations[name] ** 2 + counts[name].clip(0.5)))

    estimates = score(counts)
    count = DRAWS if len(cells) <= 20 else DRAWS // 3
    intervals = intervals_of([score({name: redrawn(name) for name in counts}) for _ in range(count)])
    found = {}
    for name, value in estimates.items():
        low, high = intervals[name]
        found[name] = Estimate(defined(value), low, high)
        if None in (low, high):  # a share still lies between 0 and 1
            found[name] = (
                Estimate(None, None, None)
                if name.startswith("calibration") or question.scale.kind == "number"
                else Estimate(defined(value), low or 0.0, 1.0 if high is None else high)
            )
    people, margin = cells.sum() / len(cells), 1.96 * deviations["outcomes"] * math.sqrt(cells.size) / len(cells)
    size = Estimate(*(float(max(round(own), 0)) for own in (people, people - margin, people + margin)))
    return Validation(found, size, curves(counts, deviations["outcomes"] * math.sqrt(cells.shape[2])))


def _bin_means(question: Validate, places: Floats, sizes: Floats, noise: float) -> Floats:
    """Targets by bins. A place runs from −1 to 1 within its bin; its mean has a prior of 0 ± 0.4."""
    edges, sizes = np.array([question.edges(target) for target in question.scale.targets]), sizes.clip(0)
    within = (places * sizes / (sizes**2 + (noise / 0.4) ** 2)).clip(-0.98, 0.98)
    return edges[:, :-1] + np.diff(edges) * (within + 1) / 2


def _scoring(
    question: Validate, predicted: Floats
) -> tuple[Callable[[Counts], dict[str, float]], Callable[[Counts, float], list[Curves]]]:
    scale = question.scale
    ranked = [Ranked(np.tile([False, True], question.bins), own.repeat(2)) for own in predicted]

    def yes_and_no(counts: Counts) -> Floats:
        """Targets by bins by two. For survival, those lost before the horizon are made up for."""
        if scale.kind != "survival":
            return counts["outcomes"]
        times, events, _, weights = _followed(counts["outcomes"][0], predicted[0])
        known = scores.censoring_weights(times, events, PERIODS, weights).reshape(question.bins, -1)
        return np.stack([known @ ~events[: known.shape[1]], known @ events[: known.shape[1]]], 1)[None]

    def score(counts: Counts) -> dict[str, float]:
        if scale.kind == "number":
            return _number_scores(counts, predicted[0], scale.spread)
        weights, found = yes_and_no(counts).reshape(len(ranked), -1), {}
        if scale.kind == "classes":
            recalls = ratio(counts["hits"][:, 1], counts["hits"].sum(1))
            # With many classes, one that the noise hides must not take the others' score with it.
            found["balanced_accuracy"] = float(
                np.clip(recalls.mean() if len(recalls) == 2 else defined_mean(recalls.clip(-0.5, 1.5)), 0, 1)
            )
        if scale.kind == "survival":
            found["concordance"] = scores.concordance(*_followed(counts["outcomes"][0], predicted[0]))
        areas = [own.auc(cells) for own, cells in zip(ranked, weights, strict=True)]
        found |= {"auc": defined_mean(areas), "brier": defined_mean(list(map(Ranked.brier, ranked, weights)))}
        found |= ranked[0].calibration(weights[0]) if len(ranked) == 1 else {}
        return found | {
            f"auc_{name}": own for name, own in zip(scale.names, areas, strict=False) if scale.kind == "findings"
        }

    def curves(counts: Counts, noise: float) -> list[Curves]:
        """`noise` is that on a bin's size. Bins are joined until a point of the calibration curve stands out of it."""
        found, cells = [], yes_and_no(counts)
        for place in sorted(np.argsort(-cells[:, :, 1].sum(1))[: len(COLOURS)]):
            sizes = counts["outcomes"][place].sum(1).clip(1e-9)
            points = np.clip(sizes.sum() // (POINT * max(noise, 2)), 2, scores.CALIBRATION_BINS)
            groups = ((sizes.cumsum() - sizes / 2) / sizes.sum() * points).astype(int)
            size, risk, yes, known = (
                np.bincount(groups, own)
                for own in (sizes, sizes * predicted[place], cells[place, :, 1], cells[place].sum(1))
            )
            shown = (size > 2 * noise) & (known > 0)
            given, seen = risk[shown] / size[shown], (yes[shown] / known[shown]).clip(0, 1)
            rates = np.maximum.accumulate(np.array(ranked[place].roc(cells[place].ravel())).clip(0, 1), 1)
            if scale.kind == "number":
                seen, rates = given + scale.spread * LARGEST_RESIDUAL * (2 * seen - 1), np.zeros((2, 0))
            if np.isfinite(rates).all():
                name = scale.names[scale.targets[place]] if scale.kind in ("classes", "findings") else ""
                found.append(Curves(name, *(line.tolist() for line in (given, seen, *rates))))
        return found

    return score, curves


def _followed(cells: Floats, risks: Floats) -> tuple[Floats, Any, Floats, Floats]:
    """A survival histogram as weighted examples: times in periods, events, risks and weights.

    The order within a period is unknown, so half of its events and of its losses lie on either side of its middle.
    """
    middles = np.arange(PERIODS) + 0.5
    times = np.r_[middles - 0.3, middles - 0.1, middles + 0.3, middles + 0.1, PERIODS]
    events = np.r_[np.tile([False, True], 2).repeat(PERIODS), False]
    weights = np.c_[cells[:, :-1] / 2, cells[:, :-1] / 2, cells[:, -1]]
    return np.tile(times, len(cells)), np.tile(events, len(cells)), risks.repeat(len(times)), weights.ravel()


def _number_scores(counts: Counts, predicted: Floats, spread: float) -> dict[str, float]:
    low, high = counts["outcomes"][0].T
    sizes, residuals = low + high, spread * LARGEST_RESIDUAL * (high - low)
    apart = predicted - mean(predicted, sizes)
    # An error between two sizes is split between them. That keeps its mean, and adds gap²/6 to its square on average.
    squares = ERRORS**2 - np.gradient(ERRORS) ** 2 / 6
    return {
        "mean_absolute_error": spread * float(np.maximum(mean(ERRORS, counts["errors"]), 0)),
        "root_mean_squared_error": spread * float(np.sqrt(np.maximum(mean(squares, counts["errors"]), 0))),
        "calibration_slope": 1 + float(ratio(apart @ residuals, sizes @ apart**2)),
        "calibration_intercept": float(ratio(residuals.sum(), sizes.sum())),
    }
