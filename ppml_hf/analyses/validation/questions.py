"""What the held-out people are asked. The site's half, with the bound on a person, is `analyses/validation/site.py`.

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
MOST_TARGETS, MOST_BINS = 1000, 64
END = 40.0  # beyond this logit, a float cannot tell a probability from 1
NUMBER_STEP = 0.35  # the outcome's deviations to one step of the axis, so that numbers spread about as logits do
# Each part's share of a person's squared length. The outcomes take the rest.
SHARES = {"places": 0.07, "ties": 0.02, "time_ties": 0.02, "people": 0.03, "hits": 0.2, "errors": 0.4}


class Scale(Record, frozen=True):
    """What the planner knows of a model's predictions, from noisy totals. A poor guess costs precision alone."""

    kind: Kind
    names: Annotated[list[str], Meta(max_length=MOST_TARGETS)]  # of the classes or findings
    centres: Annotated[list[float], Meta(max_length=MOST_TARGETS)]  # each one's typical probability; a number's mean
    spread: Annotated[float, Meta(gt=1e-30, lt=1e30)] = 1.0  # a number's deviation
    horizon: Annotated[float, Meta(gt=1e-30, lt=1e30)] = 1.0
    positive: int | None = None
    most_rows: Annotated[float, Meta(ge=1, le=2**20)] = 1  # each of a person's m rows weighs 1 / max(m, most_rows)

    def __post_init__(self) -> None:
        count = len(self.names) if self.is_named else 1
        if not 0 < count == len(self.centres) or self.positive not in (None, *range(count)):
            raise ValueError("A scale needs a centre for each class or finding")

    @property
    def is_named(self) -> bool:
        return self.kind in ("classes", "findings")

    @property
    def targets(self) -> list[int]:
        """The places of those whose predictions are counted. Of two classes, one says all."""
        if self.kind == "classes" and len(self.names) == 2:
            return [1 if self.positive is None else self.positive]
        return list(range(len(self.centres)))

    @property
    def axes(self) -> int:
        """One for each target, and then that of the times or the errors."""
        return len(self.targets) if self.is_named else 2

    def on_axis(self, predictions: Floats) -> Floats:
        if self.kind == "number":
            return bounded((predictions - self.centres[0]) / (NUMBER_STEP * self.spread))
        return logit_on_axis(predictions)

    def off_axis(self, positions: Floats) -> Floats:
        if self.kind == "number":
            return self.centres[0] + NUMBER_STEP * self.spread * positions
        return expit(positions)


def bounded(positions: Floats) -> Floats:
    return np.nan_to_num(positions).clip(-END, END)


def logit_on_axis(shares: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return bounded(logit(np.clip(shares, 0, 1)))


@dataclass(frozen=True)
class Part:
    """Of an answer. Its first dimension has `lines` that each get something from every example, or else one line."""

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
    """How many examples lie between the cuts of each axis. A bin includes its upper end."""

    fit: Any  # the model, as its mode's record
    scale: Scale
    cuts: Floats  # axes by cuts

    def __post_init__(self) -> None:
        _require_rising(self.cuts, (self.scale.axes,), 1)

    @property
    def parts(self) -> dict[str, Part]:
        axes, cuts = self.cuts.shape
        return {"counts": Part((axes, cuts + 1), 1, axes)}


class Validate(Question, frozen=True):
    """The outcomes in each bin of the predictions."""

    fit: Any
    scale: Scale
    edges: Floats  # targets by edges. What lies beyond the outer two is in the outer bins
    marks: Floats  # survival: the cuts between periods, on the times' axis. A number: the sizes that errors are put at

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
    def parts(self) -> dict[str, Part]:
        """In the answer's order."""
        kind, targets, bins = self.scale.kind, len(self.edges), self.edges.shape[1] - 1
        parts = {"places": Part((targets, bins), SHARES["places"], targets)}  # where in its bin a prediction lies
        if kind == "number":
            parts["errors"] = Part((len(self.marks),), SHARES["errors"])
        else:  # sums of a sign that follows from the prediction's bits: they cancel, unless the predictions are equal
            parts["ties"] = Part((targets, bins), SHARES["ties"], targets)
        if kind == "classes":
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
