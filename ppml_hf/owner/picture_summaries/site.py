"""A site's answers about its pictures, with all clipping and the sensitivity (docs/picture-summaries.md).

Every total is Σ wᵢ·aᵢ ⊗ bᵢ over the pictures. The vectors aᵢ and bᵢ depend only on picture i, its label and the
question, and the weights wᵢ of one person's pictures sum to at most 1. `bounded_sum` clips each |aᵢ|·|bᵢ| = |aᵢ ⊗ bᵢ|
to 1. By the triangle inequality one person then moves a total by at most 1, whatever the question and the pictures.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ppml_hf.owner.answering import Answer
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.picture_summaries import questions as ask
from ppml_hf.public.picture_summaries.pooling import HeadFit
from ppml_hf.public.picture_summaries.questions import BIAS_INPUT, LOGIT_BOUND, SHARPNESS, Task, View, Weights
from ppml_hf.public.records import Floats, Integers, encoded
from ppml_hf.public.table_summaries.sizes import CAPS, Repeats, Sizes

PERSON = 2**30  # the bound on a person, in the units of an answer
GRID = 2**10  # steps of b to one unit
BLOCK = 512  # pictures at once, so that the features need not fit in memory
MOST_CACHED = 2**24  # values of a head's inputs that are kept from one round to the next
LONGEST = 4.0  # of x in a head's input, in radii
FULL_RESIDUAL = 0.15  # a gradient this long is scaled up to the bound, so that pictures near the border count fully
FAR = 1.5  # radii from the centre
Terms = tuple[Floats, Floats]  # a and b, with a row for each picture of a block


@dataclass(frozen=True)
class Examples:
    """One row for each picture of a source."""

    features: Callable[[int], NDArray[np.floating]]  # of a layer
    labels: Integers  # a class's number, or a 0 or 1 for each finding. Negative for a picture that is left out
    people: Integers
    monochrome: NDArray[np.bool_]
    eight_bit: NDArray[np.bool_]

    @property
    def used(self) -> Integers:
        return np.flatnonzero((self.labels if self.labels.ndim == 1 else self.labels[:, 0]) >= 0)


def bounded_sum(blocks: Iterable[tuple[Terms, Floats]]) -> Integers:
    """Σ w·a ⊗ b in units of 1/PERSON, each a ⊗ b clipped to a length of 1. One that is not finite counts as 0.

    a and b become whole numbers, and a block's sum stays below 2⁵³, so the sum is exact.
    """
    total: Integers = np.zeros((), np.int64)
    for (left, right), weights in blocks:
        right = np.rint(right * GRID)
        size = _lengths(left) * _lengths(right) / GRID
        # Rounding toward zero only shortens a; the margin covers the rounding of the lengths themselves.
        left = np.trunc(left * (weights * (PERSON / GRID * (1 - 1e-9)) / np.maximum(size, 1))[:, None])
        if not (usable := np.isfinite(size) & (size > 0)).all():
            left, right = left[usable], right[usable]
        total = total + (left.T @ right).astype(np.int64)
    return total


def rounded(rows: NDArray[np.floating]) -> Floats:
    """Each row to 19 bits of its largest value.

    The product of two such matrices is exact, so no picture's result depends on its neighbours or its place in a block.
    """
    steps = np.ldexp(1.0, np.frexp(np.abs(rows).max(1, keepdims=True))[1].clip(-400, 400) - 19)
    return np.rint(rows / steps) * steps


class PictureSite:
    """Answers for the pictures at `places`, by default all that have a label."""

    def __init__(self, task: Task, examples: Examples, places: Integers | None = None) -> None:
        self.task, self._examples, self._places = task, examples, examples.used if places is None else places
        people = examples.people[self._places]
        self._pictures = np.bincount(people)[people]  # of each picture's person
        self._blocks = [slice(start, start + BLOCK) for start in range(0, max(len(people), 1), BLOCK)]
        self._cached: tuple[bytes, list[Floats]] = b"", []

    @property
    def questions(self) -> Any:
        shared = Sizes | Repeats | ask.Monochrome | ask.EightBit | ask.LogRadius | ask.Directions | ask.Gradient
        return shared | ask.Agreement | (ask.Prevalences | ask.LogitMoments if self.task.findings else ask.Confidence)

    def answer(self, questions: Sequence[Any]) -> list[Answer]:
        with np.errstate(all="ignore"):
            return list(map(self._answer, questions))

    def probabilities(self, fit: HeadFit) -> Floats:
        count = len(self.task.classes)
        self._require(fit.layer in self.task.layers and fit.findings == self.task.findings)
        self._require(fit.weights.shape == (count, self.task.space(fit.layer).width))
        self._require(fit.biases.shape == fit.prevalence.shape == (count,))
        with np.errstate(all="ignore"):
            blocks = [rounded(self._features(fit.layer, block)) @ rounded(fit.weights).T for block in self._blocks]
            return fit.probabilities(np.concatenate(blocks))

    def _answer(self, question: Any) -> Answer:
        self._require(isinstance(question, self.questions))
        count, cap = len(self.task.classes), getattr(question, "cap", 1)

        def total(terms: Iterable[Terms], length: float = 1.0, shape: tuple[int, ...] = (-1,)) -> Answer:
            """Each a ⊗ b is clipped to `length`."""
            weights = (1 / np.maximum(self._pictures[block], cap) for block in self._blocks)
            scaled = ((left / length, right) for left, right in terms)
            return Answer(bounded_sum(zip(scaled, weights, strict=True)).reshape(shape), PERSON, PERSON / length)

        def each(values: Iterable[Floats]) -> Iterator[Terms]:
            return ((rows, np.ones((len(rows), 1))) for rows in values)

        def votes(marks: NDArray[np.bool_]) -> Answer:
            return total(each(2.0 * marks[self._places[block], None] - 1 for block in self._blocks))

        groups = 1 if self.task.findings else count
        match question:
            case Sizes():
                return total(each(map(self._groups, self._blocks)))
            case Repeats():
                return total(((self._groups(b), _among_caps(self._pictures[b])) for b in self._blocks), 1, (groups, -1))
            case ask.Monochrome():
                return votes(self._examples.monochrome)
            case ask.EightBit():
                return votes(self._examples.eight_bit)
            case ask.Prevalences():
                halves = (np.pad(self._labels(b), ((0, 0), (1, 0)), constant_values=1) - 0.5 for b in self._blocks)
                return total(each(halves), math.sqrt(count + 1) / 2)
            case ask.LogRadius(view=view):
                return total(each(np.log(_lengths(x) + 1e-9)[:, None] for x in self._viewed(view)))
            case ask.Directions(view=view, by_class=by_class):
                rows = (self._groups(b) if by_class else np.ones((len(self._places[b]), 1)) for b in self._blocks)
                units = (x / _lengths(x)[:, None] for x in self._viewed(view))
                return total(zip(rows, units, strict=True), 1, (-1, view.directions))
            case ask.Gradient(head=head):
                terms = ((self._residuals(y, x, z, head), x) for y, x, z in self._scored(head))
                return total(terms, 1, head.matrix.shape)
            case ask.Confidence():
                rows = (_confidences(y, z, question.head.offsets) - 0.5 for y, z in self._left_out(question))
                return total(each(rows), math.sqrt(1 + len(SHARPNESS)) / 2)
            case ask.LogitMoments():
                pairs = ((y, (z / LOGIT_BOUND).clip(-1, 1)) for y, z in self._left_out(question))
                if question.positives:  # few pictures have many findings at once
                    return total(each(y * u for y, u in pairs), min(count, 3) ** 0.5 / 2)
                return total(each(np.hstack([u, u**2]) for _, u in pairs), math.sqrt(count + 2) / 2, (2, count))
        return self._agreement(question.head)

    def _agreement(self, head: Weights) -> Answer:
        """Votes within ±1 that this site's data is at fault. Each value alone is bounded, and so is their maximum."""
        count, names = len(self.task.classes), self.task.classes
        against, strange = np.zeros((count, count), np.int64), 0
        for block, (y, x, z) in zip(self._blocks, self._scored(head), strict=True):
            whole = (PERSON // self._pictures[block])[:, None]
            far = _lengths(x) > FAR
            if self.task.findings:
                votes, odd = (y * (-z).clip(-1, 1) - 0.15).clip(-1, 1), np.where(far, 0.5, -1)
                against += np.diag(np.trunc(whole * np.nan_to_num(votes)).astype(np.int64).sum(0))
            else:
                votes = (z - (y * z).sum(1, keepdims=True)).clip(-0.75, 1) - 0.2
                odd = np.where(far, np.where(z.argmax(1) == y.argmax(1), -0.3, 1), -1)
                against += (y.T @ np.trunc(whole * np.nan_to_num(votes))).astype(np.int64)
                against -= (whole // 41).sum()  # so that a pair of classes which the site lacks has votes too
            strange += int(np.trunc(whole[:, 0] * odd).astype(np.int64).sum())
        if self.task.findings:
            first = second = int(np.diag(against).argmax())
            fault = f"its pictures with {names[first]!r} look like other sites' without it, as if coded backwards"
        else:
            against = np.where(np.eye(count), np.iinfo(np.int64).min, against + against.T)
            first, second = divmod(int(against.argmax()), count)
            fault = f"its labels {names[first]!r} and {names[second]!r} look swapped, beside the other sites' pictures"
        faults = fault, "its pictures look unlike the other sites', as if of another kind, inverted or windowed"
        return Answer(np.array([against[first, second], strange]), PERSON, PERSON, faults)

    def _residuals(self, y: Floats, x: Floats, z: Floats, head: Weights) -> Floats:
        """y − p, scaled so that its product with x has the length 1, unless that is below FULL_RESIDUAL.

        Rare classes count as much as common ones: the logits are offset by the log of the class sizes while the head
        learns (Menon and others, 2021), and a common class pushes on a rarer one by the fourth root of their ratio.
        """
        if self.task.findings:
            plain = y - expit(z + head.offsets)
            damped = plain * np.exp(np.minimum(0, head.offsets * (1 - 2 * y)) / 4)
        else:
            wrong = _softmax(z + head.offsets) * (1 - y)
            pushes = wrong * np.exp(np.minimum(0, head.offsets - (y * head.offsets).sum(1, keepdims=True)) / 4)
            plain, damped = (y * own.sum(1, keepdims=True) - own for own in (wrong, pushes))
        return damped / np.maximum(_lengths(plain) * _lengths(x), FULL_RESIDUAL)[:, None]

    def _left_out(self, question: ask.Assessment) -> Iterator[Terms]:
        """The labels, and about the logits that each picture would get had its person not been in training."""
        self._require(question.own.shape == question.influence.shape == (len(self.task.classes),))
        for y, x, z in self._scored(question.head):
            influence = question.influence if self.task.findings else (y * question.influence).sum(1, keepdims=True)
            typical = self._residuals(y, x, z / 2, question.head)  # halfway through the descent
            yield y, z - question.own * y - influence * _lengths(x)[:, None] ** 2 * typical

    def _scored(self, head: Weights) -> Iterator[tuple[Floats, Floats, Floats]]:
        """For each block: the labels, the head's inputs, and its logits."""
        count, view = len(self.task.classes), head.view
        self._require(head.matrix.shape == (count, view.directions + 1) and head.offsets.shape == (count,))
        inputs: Iterable[Floats] = map(_head_inputs, self._viewed(view))
        if len(self._places) * view.directions <= MOST_CACHED:
            if self._cached[0] != (key := encoded(view)):
                self._cached = key, list(inputs)
            inputs = self._cached[1]
        matrix = rounded(head.matrix).T
        return ((self._labels(block), x, x @ matrix) for block, x in zip(self._blocks, inputs, strict=True))

    def _viewed(self, view: View) -> Iterator[Floats]:
        self._require(view.layer in self.task.layers and view.directions > 0)
        space = self.task.space(view.layer)
        focus = None if view.directions == space.width else rounded(space.focus(view.directions)).T
        self._require(view.centre.shape == (view.directions,) == (space.width if focus is None else focus.shape[1],))
        blocks = (self._features(view.layer, block) for block in self._blocks)
        return (((f if focus is None else rounded(f) @ focus) - view.centre) / view.radius for f in blocks)

    def _features(self, layer: int, block: slice) -> Floats:
        return self._examples.features(layer)[self._places[block]].astype(np.float64)

    def _labels(self, block: slice) -> Floats:
        labels = self._examples.labels[self._places[block]]
        return (labels if self.task.findings else labels[:, None] == np.arange(len(self.task.classes))).astype(float)

    def _groups(self, block: slice) -> Floats:
        return np.ones((len(self._places[block]), 1)) if self.task.findings else self._labels(block)

    @staticmethod
    def _require(fits: bool) -> None:
        if not fits:
            raise PpmlError("A question does not fit the agreed classes, backbone or features. Tell the provider.")


def _lengths(rows: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))


def _softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


def _head_inputs(x: Floats) -> Floats:
    clipped = x / np.maximum(_lengths(x) / LONGEST, 1)[:, None]
    return np.rint(np.pad(clipped, ((0, 0), (0, 1)), constant_values=BIAS_INPUT) * GRID) / GRID


def _among_caps(pictures: Integers) -> Floats:
    """Each number of pictures, split between the two CAPS around it. The first is left out."""
    return np.column_stack([np.interp(pictures, CAPS, own) for own in np.eye(len(CAPS))[1:]])


def _confidences(y: Floats, z: Floats, offsets: Floats) -> Floats:
    chosen = np.arange(len(z)), z.argmax(1)
    return np.column_stack([y[chosen], *(_softmax(factor * z + offsets)[chosen] for factor in SHARPNESS)])
