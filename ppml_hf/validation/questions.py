"""What the people who validate a model are asked. The site's half, with the bound on a person, is `site.py`.

Predictions are counted on an axis from −END to END: a probability by its logit, and a number by its distance from the
mean. Survival has one more axis, for the events' times, and a number one for the sizes of its errors.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from ppml_hf.analyses.rounds import Question
from ppml_hf.models.scores import SURE, expit, logit
from ppml_hf.storage.records import Floats, Record

Kind = Literal["classes", "findings", "number", "survival"]
MOST_TARGETS, MOST_BINS, MOST_GROUPS = 1000, 64, 1000
END = 40.0  # beyond this logit, a float cannot tell a probability from 1
NUMBER_STEP = 0.35  # the outcome's deviations to one step of the axis, so that numbers spread about as logits do
RAREST = 1e-3  # a typical probability is taken as at least this far from 0 and 1
TYPICAL_LOG_ERROR = -0.7  # about half the outcome's deviation
# Each part's share of a person's squared length. The outcomes, or the coarsest counts, take the rest.
SHARES = {"places": 0.06, "ties": 0.02, "time_ties": 0.02, "people": 0.03, "hits": 0.2, "errors": 0.4}
LOCATING_SHARES = {"sizes": 0.12, "fine": 0.4}

# `Locate` cuts an axis into cells that are equally likely under a first guess: a mix of two logistic distributions,
# of an ordinary model and of an overconfident one. Like the hands of a clock, each of LEVELS counts the cells on a dial
# of DIAL places, and turns ZOOM times as fast as the one before. So a few counts find a spread of any width.
WIDTHS, WIDTH_CHANCES = np.array([0.8, 5]), np.array([0.7, 0.3])
DIAL, ZOOM, LEVELS = 16, 4, 5
CELLS = DIAL * ZOOM ** (LEVELS - 1)
HANDS = np.arange(CELLS) // ZOOM ** np.arange(LEVELS)[::-1, None] % DIAL  # levels by cells
_reach = np.sinh(np.linspace(-1, 1, 2 * CELLS) * np.arcsinh(END))
KNOTS = np.interp(np.arange(CELLS + 1) / CELLS, expit(_reach[:, None] / WIDTHS) @ WIDTH_CHANCES, _reach)


class Scale(Record, frozen=True):
    """What the planner knows of a model's predictions, from noisy totals or from the model's files."""

    kind: Kind
    names: Annotated[list[str], Meta(max_length=MOST_TARGETS)]  # of the classes or findings
    centres: Annotated[list[float], Meta(max_length=MOST_TARGETS)]  # each one's typical probability; a number's mean
    spread: Annotated[float, Meta(gt=1e-30, lt=1e30)] = 1.0  # a number's deviation
    horizon: Annotated[float, Meta(gt=1e-30, lt=1e30)] = 1.0
    positive: int | None = None
    most_rows: Annotated[float, Meta(ge=1, le=2**20)] = 1  # each of a person's m rows weighs 1 / max(m, most_rows)
    decides: bool = True  # it names a class: the one whose probability is highest in proportion to its centre
    is_risk: bool = True  # else it is a score that only ranks, scaled to lie between 0 and 1

    def __post_init__(self) -> None:
        count = len(self.names) if self.is_named else 1
        if not 0 < count == len(self.centres) or self.positive not in (None, *range(count)):
            raise ValueError("A scale needs a centre for each class or finding")

    @property
    def is_named(self) -> bool:
        return self.kind in ("classes", "findings")

    @property
    def has_two_classes(self) -> bool:
        return self.kind == "classes" and len(self.names) == 2

    @property
    def targets(self) -> list[int]:
        """The places of those whose predictions are counted. Of two classes, one says all."""
        if self.has_two_classes:
            return [1 if self.positive is None else self.positive]
        return list(range(len(self.centres)))

    @property
    def threshold(self) -> float | None:
        """On the axis, where a model of two classes changes its answer."""
        if not (self.decides and self.has_two_classes):
            return None
        return float(logit_on_axis(np.array(self.centres))[self.targets[0]])

    @property
    def axes(self) -> int:
        """One for each target, and then that of the times or the errors."""
        return len(self.targets) if self.is_named else 2

    @property
    def origins(self) -> Floats:
        """Where each axis is guessed to have its middle. A poor guess costs precision alone."""
        if self.kind == "number":
            return np.array([0, TYPICAL_LOG_ERROR])
        typical = logit(np.array(self.centres)[self.targets].clip(RAREST, 1 - RAREST))
        return typical if self.is_named else np.r_[typical, 0]  # events at any time alike

    @property
    def ranking_axes(self) -> list[int]:
        """Those that decide the score by which models are compared."""
        return [1] if self.kind == "number" else list(range(len(self.targets)))

    def on_axis(self, predictions: Floats) -> Floats:
        if self.kind == "number":
            return bounded((predictions - self.centres[0]) / (NUMBER_STEP * self.spread))
        return logit_on_axis(predictions)

    def off_axis(self, positions: Floats) -> Floats:
        if self.kind == "number":
            return self.centres[0] + NUMBER_STEP * self.spread * positions
        return expit(positions)

    def errors_on_axis(self, errors: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return bounded(np.log(abs(errors) / self.spread))


def bounded(positions: Floats) -> Floats:
    return np.nan_to_num(positions).clip(-END, END)


def logit_on_axis(shares: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return bounded(logit(np.clip(shares, 0, 1)))


@dataclass(frozen=True)
class Part:
    """Of an answer. It has so many `lines` that each get something from every example."""

    shape: tuple[int, ...]
    share: float
    lines: int = 1

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def length(self) -> float:
        """The most that a person adds to one line."""
        return math.sqrt(self.share / self.lines)


def _require_rising(points: Floats, lines: tuple[int, ...], fewest: int) -> None:
    fits = points.ndim == len(lines) + 1 and points.shape[:-1] == lines and fewest <= points.shape[-1] <= MOST_BINS + 1
    if not fits or (np.diff(points) < 0).any():
        raise ValueError(f"It needs {fewest} to {MOST_BINS + 1} rising points for each axis")


class Locate(Question, frozen=True):
    """Where on each axis the examples lie: those without the outcome, and those with it."""

    fit: Any  # the model, as its analysis's record
    scale: Scale

    @property
    def parts(self) -> dict[str, Part]:
        axes, finer = self.scale.axes, LEVELS - 1
        return {
            "sizes": Part((axes, 2), LOCATING_SHARES["sizes"], axes),
            "coarse": Part((axes, 2, DIAL), 1 - sum(LOCATING_SHARES.values()), axes),
            "fine": Part((axes, 2, finer, DIAL), LOCATING_SHARES["fine"], axes * finer),
        }


class Validate(Question, frozen=True):
    """The outcomes in each bin of the predictions. A bin includes its upper end."""

    fit: Any
    scale: Scale
    edges: Floats  # targets by edges. What lies beyond the outer two is in the outer bins
    marks: Floats  # survival: the cuts between periods, on the times' axis. A number: the sizes that errors are put at
    by: int | None = None  # the place of one of the study's groupings
    groups: Annotated[int, Meta(ge=1, le=MOST_GROUPS)] = 1  # which has so many. The answer has its parts for each

    def __post_init__(self) -> None:
        _require_rising(self.edges, (len(self.scale.targets),), 2)
        _require_rising(self.marks, (), 0 if self.scale.is_named else 2)

    @property
    def periods(self) -> int:
        return len(self.marks) + 1

    @property
    def spans(self) -> Floats:
        """The edges between which a place runs from −1 to 1. Like the exact scores, they take no logit as surer."""
        return self.edges if self.scale.kind == "number" else self.edges.clip(logit(SURE), -logit(SURE))

    @property
    def largest_error(self) -> float:
        """Of a number. An error counts as at most this."""
        return float(self.marks[-1])

    @property
    def parts(self) -> dict[str, Part]:
        """Of one group, in the answer's order."""
        kind, targets, bins = self.scale.kind, len(self.edges), self.edges.shape[1] - 1
        parts = {"places": Part((targets, bins), SHARES["places"], targets)}  # where in its bin a prediction lies
        if kind == "number":
            parts["errors"] = Part((len(self.marks),), SHARES["errors"])
        else:  # sums of a sign that follows from the prediction's bits: they cancel, unless the predictions are equal
            parts["ties"] = Part((targets, bins), SHARES["ties"], targets)
        if kind == "classes" and not self.scale.has_two_classes:  # of two, the threshold is an edge
            parts["hits"] = Part((len(self.scale.names), 2), SHARES["hits"])  # by class: wrong, right
        if kind == "survival":
            parts["time_ties"] = Part((self.periods,), SHARES["time_ties"])
        if kind == "survival" or self.scale.most_rows > 1:  # where the outcomes do not add up to the people
            parts["people"] = Part((1,), SHARES["people"])
        # By bin: no and yes; a residual's two ends; or, for survival, those lost less those who entered in each
        # period, the events in each, and those who reach the horizon.
        outcomes = 2 * self.periods + 1 if kind == "survival" else 2
        rest = 1 - sum(part.share for part in parts.values())
        return parts | {"outcomes": Part((targets, bins, outcomes), rest, targets)}


class Influence(Record, frozen=True):
    """How far an example moves a model's score: the sum, over the ranking axes, of a value at its position there."""

    fit: Any
    scale: Scale
    knots: Floats  # ranking axes by knots
    values: Floats  # at those, as ranking axes by two by knots: without the outcome, and with it

    def __post_init__(self) -> None:
        _require_rising(self.knots, (len(self.scale.ranking_axes),), 2)
        if self.values.shape != (len(self.knots), 2, self.knots.shape[1]):
            raise ValueError("It needs two values for each knot")

    def at(self, line: int, positions: Floats, truth: Any) -> Floats:
        without, with_it = (np.interp(positions, self.knots[line], values) for values in self.values[line])
        return np.where(truth, with_it, without)


class Compare(Question, frozen=True):
    """The sum over people of the squared difference between their influences on two models. Each adds at most 1."""

    first: Influence
    second: Influence
