"""A site's answers about its pictures, with all clipping and the sensitivity (docs/picture-summaries.md).

Every total is Σ wᵢ·aᵢ ⊗ bᵢ over the pictures. The vectors aᵢ and bᵢ depend only on picture i, its label and the
question, and the weights wᵢ of one person's pictures sum to at most 1. `bounded_sum` clips each |aᵢ|·|bᵢ| = |aᵢ ⊗ bᵢ|
to 1. By the triangle inequality one person then moves a total by at most 1, whatever the question and the pictures.

That needs picture i's terms to be the same to the last bit beside any other pictures, which `rounded` sees to. Only
`cost` and `head_work` refuse, and they read the task alone. The pictures are read a block at a time.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ppml_hf.analyses.head import questions as ask
from ppml_hf.analyses.head.pooling import HeadFit
from ppml_hf.analyses.head.questions import BIAS_INPUT, LOGIT_BOUND, SHARPNESS, Task, View, Weights
from ppml_hf.analyses.owner.answering import Answer
from ppml_hf.analyses.owner.gate import Cost
from ppml_hf.analyses.rounds import Question
from ppml_hf.analyses.sizes import CAPS, Repeats, Sizes
from ppml_hf.errors import PpmlError
from ppml_hf.storage.records import Floats, Integers, encoded

PERSON = 2**30  # the bound on a person, in the units of an answer
GRID = 2**10  # steps of b to one unit
MARGIN = 1 - 1e-9  # covers the rounding of a length that is computed in floats
BLOCK = 512  # pictures at once, so that the features need not fit in memory
MOST_CACHED = 2**24  # values of a head's inputs that are kept from one round to the next
KEPT_BITS = 19  # two such factors and 2¹⁵ terms make a sum of 53 bits
MOST_EXPONENT = 400  # the product of two such powers of 2, and of their last bits, is an ordinary float
LONGEST = 4.0  # of x in a head's input, in radii
SHORTEST = 1e-9  # stands in for a length of 0 under a logarithm
FULL_RESIDUAL = 0.15  # a gradient this long is scaled up to the bound, so that pictures near the border count fully
DAMPING = 1 / 4  # the power of the ratio of two classes' sizes by which the common one pushes on the rarer
USUAL_FINDINGS = 3  # few pictures have more at once

# The votes of a check. Each leans against a fault, so that a head which has learned nothing stops no site.
FAR = 1.5  # radii from the centre
FAR_VOTE = 0.5  # of a far picture with findings
FAR_BUT_RIGHT_VOTE = -0.3  # of a far picture whose class the head still recognises
FINDING_LEAN, CLASS_LEAN = 0.15, 0.2
MOST_AGREEMENT = 0.75  # the lead of a picture's label over another class that counts in full
ABSENT_PAIR = 41  # each picture casts 2/41 against every pair of classes, so a pair that the site lacks has votes too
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
        left = np.trunc(left * (weights * (PERSON / GRID * MARGIN) / np.maximum(size, 1))[:, None])
        if not (usable := np.isfinite(size) & (size > 0)).all():
            left, right = left[usable], right[usable]
        total = total + (left.T @ right).astype(np.int64)
    return total


def rounded(rows: NDArray[np.floating]) -> Floats:
    """Each row to KEPT_BITS of its largest value, which is first clipped to ±2^MOST_EXPONENT.

    The product of two such matrices is exact, so no picture's result depends on its neighbours or its place in a block.
    """
    clipped = rows.clip(-(2.0**MOST_EXPONENT), 2.0**MOST_EXPONENT, dtype=np.float64)
    _, exponents = np.frexp(np.abs(clipped).max(1, keepdims=True))
    steps = np.ldexp(1.0, np.maximum(exponents, -MOST_EXPONENT) - KEPT_BITS)
    return np.rint(clipped / steps) * steps


def head_work(fit: HeadFit, task: Task) -> int:
    """The operations that give one picture's logits. A head that does not fit the task is refused."""
    count = len(task.classes)
    _require(fit.layer in task.layers and fit.findings == task.findings)
    _require(fit.weights.shape == (count, task.space(fit.layer).width))
    _require(fit.biases.shape == fit.prevalence.shape == (count,))
    return fit.weights.size


class PictureSite:
    """Answers for the pictures at `places`, by default all that have a label."""

    def __init__(self, task: Task, examples: Examples, places: Integers | None = None) -> None:
        self.task = task
        self._classes = len(task.classes)
        self._group_count = 1 if task.findings else self._classes
        self._examples = examples
        self._places = examples.used if places is None else places
        people = examples.people[self._places]
        self._pictures = np.bincount(people)[people]  # of each picture's person
        self._blocks = [slice(start, start + BLOCK) for start in range(0, max(len(people), 1), BLOCK)]
        self._cached_view = b""
        self._cached_inputs: list[Floats] = []

    @property
    def questions(self) -> Any:
        shared = Sizes | Repeats | ask.Monochrome | ask.EightBit | ask.LogRadius | ask.Directions | ask.Gradient
        return shared | ask.Agreement | (ask.Prevalences | ask.LogitMoments if self.task.findings else ask.Confidence)

    def cost(self, question: Question) -> Cost:
        """A picture adds to each value of an answer, beside the work of viewing and scoring it."""
        values, work = self._values(question), 0
        if isinstance(question, ask.Assessment):
            _require(question.memorised.shape == question.influence.shape == (self._classes,))
        if isinstance(question, ask.Gradient | ask.Assessment | ask.Agreement):
            head = question.head
            _require(head.matrix.shape == (self._classes, head.view.directions + 1))
            _require(head.offsets.shape == (self._classes,))
            work = self._view_work(head.view) + head.matrix.size
        if isinstance(question, ask.LogRadius | ask.Directions):
            work = self._view_work(question.view)
        if isinstance(question, ask.Agreement):
            work += self._classes**2
        return Cost(values, work + values)

    def _values(self, question: Question) -> int:
        match question:
            case Sizes() | Repeats():
                return self._group_count * len(CAPS)
            case ask.Directions():
                return (self._group_count if question.by_class else 1) * question.view.directions
            case ask.Gradient():
                return question.head.matrix.size
            case ask.Prevalences() | ask.LogitMoments():
                return 2 * self._classes
            case _:  # no other kind has more values than Confidence
                return 1 + len(SHARPNESS)

    def _view_work(self, view: View) -> int:
        _require(view.layer in self.task.layers and view.centre.shape == (view.directions,))
        space = self.task.space(view.layer)
        if view.directions == space.width:
            return space.width
        _require(view.directions > 0 and len(space.focus(view.directions)) == view.directions)
        return space.width * view.directions

    def answer(self, questions: Sequence[Question]) -> list[Answer]:
        with np.errstate(all="ignore"):
            return [self._answer(question) for question in questions]

    def probabilities(self, fit: HeadFit) -> Floats:
        """Of a head that `head_work` has accepted."""
        with np.errstate(all="ignore"):
            weights = rounded(fit.weights).T
            blocks = [rounded(self._features(fit.layer, block)) @ weights for block in self._blocks]
            return fit.probabilities(np.concatenate(blocks))

    def _answer(self, question: Question) -> Answer:
        match question:
            case Sizes():
                return self._sum(map(self._groups, self._blocks))
            case Repeats():
                terms = ((self._groups(block), _among_caps(self._pictures[block])) for block in self._blocks)
                return self._outer_sum(terms, shape=(self._group_count, -1))
            case ask.Monochrome():
                return self._majority(self._examples.monochrome)
            case ask.EightBit():
                return self._majority(self._examples.eight_bit)
            case ask.Prevalences():
                padded = (np.pad(self._labels(block), ((0, 0), (1, 0)), constant_values=1) for block in self._blocks)
                return self._sum((rows - 0.5 for rows in padded), math.sqrt(self._classes + 1) / 2, question.cap)
            case ask.LogRadius():
                return self._sum(np.log(_lengths(x) + SHORTEST)[:, None] for x in self._viewed(question.view))
            case ask.Directions():
                return self._directions(question)
            case ask.Gradient(head=head):
                gradients = ((self._residuals(y, x, z, head), x) for y, x, z in self._scored(head))
                return self._outer_sum(gradients, shape=head.matrix.shape)
            case ask.Confidence():
                centred = (_confidences(y, z, question.head.offsets) - 0.5 for y, z in self._left_out(question))
                return self._sum(centred, math.sqrt(1 + len(SHARPNESS)) / 2, question.cap)
            case ask.LogitMoments():
                return self._logit_moments(question)
        assert isinstance(question, ask.Agreement)
        return self._agreement(question.head)

    def _outer_sum(
        self, terms: Iterable[Terms], length: float = 1.0, cap: int = 1, shape: tuple[int, ...] = (-1,)
    ) -> Answer:
        """Each a ⊗ b is clipped to `length`."""
        weights = (1 / np.maximum(self._pictures[block], cap) for block in self._blocks)
        scaled = ((left / length, right) for left, right in terms)
        return Answer(bounded_sum(zip(scaled, weights, strict=True)).reshape(shape), PERSON, PERSON / length)

    def _sum(
        self, blocks: Iterable[Floats], length: float = 1.0, cap: int = 1, shape: tuple[int, ...] = (-1,)
    ) -> Answer:
        """Of one vector for each picture, which is clipped to `length`."""
        return self._outer_sum(((rows, np.ones((len(rows), 1))) for rows in blocks), length, cap, shape)

    def _majority(self, marks: NDArray[np.bool_]) -> Answer:
        return self._sum(np.where(marks[self._places[block], None], 1.0, -1.0) for block in self._blocks)

    def _directions(self, question: ask.Directions) -> Answer:
        groups = map(self._groups if question.by_class else self._one_group, self._blocks)
        units = (x / _lengths(x)[:, None] for x in self._viewed(question.view))
        return self._outer_sum(zip(groups, units, strict=True), shape=(-1, question.view.directions))

    def _logit_moments(self, question: ask.LogitMoments) -> Answer:
        pairs = ((y, (z / LOGIT_BOUND).clip(-1, 1)) for y, z in self._left_out(question))
        if question.positives:
            length = math.sqrt(min(self._classes, USUAL_FINDINGS)) / 2
            return self._sum((y * u for y, u in pairs), length, question.cap)
        moments = (np.hstack([u, u**2]) for _, u in pairs)
        return self._sum(moments, math.sqrt(self._classes + 2) / 2, question.cap, (2, self._classes))

    def _agreement(self, head: Weights) -> Answer:
        """Votes within ±1 that this site's data is at fault. Each value alone is bounded, and so is their maximum."""
        against = np.zeros((self._classes, self._classes), np.int64)  # a label, by the class that it may really be
        strange = 0
        for block, (y, x, z) in zip(self._blocks, self._scored(head), strict=True):
            weights = (PERSON // self._pictures[block])[:, None]
            far = _lengths(x) > FAR
            if self.task.findings:
                votes = (y * (-z).clip(-1, 1) - FINDING_LEAN).clip(-1, 1)
                against += np.diag(np.trunc(weights * np.nan_to_num(votes)).astype(np.int64).sum(0))
                far_votes = np.full(len(far), FAR_VOTE)
            else:
                votes = (z - (y * z).sum(1, keepdims=True)).clip(-MOST_AGREEMENT, 1) - CLASS_LEAN
                against += (y.T @ np.trunc(weights * np.nan_to_num(votes))).astype(np.int64)
                against -= (weights // ABSENT_PAIR).sum()
                far_votes = np.where(z.argmax(1) == y.argmax(1), FAR_BUT_RIGHT_VOTE, 1)
            strange += int(np.trunc(weights[:, 0] * np.where(far, far_votes, -1)).astype(np.int64).sum())
        mislabelled, fault = self._worst_label(against)
        faults = fault, "its pictures look unlike the other sites', as if of another kind, inverted or windowed"
        return Answer(np.array([mislabelled, strange]), PERSON, PERSON, faults)

    def _worst_label(self, against: Integers) -> tuple[int, str]:
        """The most votes against one finding or one pair of classes, and what they say."""
        names = self.task.classes
        if self.task.findings:
            worst = int(np.diag(against).argmax())
            fault = f"its pictures with {names[worst]!r} look like other sites' without it, as if coded backwards"
            return int(against[worst, worst]), fault
        swapped = np.where(np.eye(self._classes), np.iinfo(np.int64).min, against + against.T)
        first, second = divmod(int(swapped.argmax()), self._classes)
        fault = f"its labels {names[first]!r} and {names[second]!r} look swapped, beside the other sites' pictures"
        return int(swapped[first, second]), fault

    def _residuals(self, y: Floats, x: Floats, z: Floats, head: Weights) -> Floats:
        """y − p, scaled so that its product with x has the length 1, unless that is below FULL_RESIDUAL.

        Rare classes count as much as common ones: the logits are offset by the log of the class sizes while the head
        learns (Menon and others, 2021), and a common class pushes on a rarer one by the fourth root of their ratio.
        """
        if self.task.findings:
            plain = y - expit(z + head.offsets)
            damped = plain * np.exp(np.minimum(0, head.offsets * (1 - 2 * y)) * DAMPING)
        else:
            wrong = _softmax(z + head.offsets) * (1 - y)
            log_ratios = head.offsets - (y * head.offsets).sum(1, keepdims=True)
            pushes = wrong * np.exp(np.minimum(0, log_ratios) * DAMPING)
            plain = y * wrong.sum(1, keepdims=True) - wrong
            damped = y * pushes.sum(1, keepdims=True) - pushes
        return damped / np.maximum(_lengths(plain) * _lengths(x), FULL_RESIDUAL)[:, None]

    def _left_out(self, question: ask.Assessment) -> Iterator[Terms]:
        """The labels, and about the logits that each picture would get had its person not been in training."""
        for y, x, z in self._scored(question.head):
            influence = question.influence if self.task.findings else (y * question.influence).sum(1, keepdims=True)
            typical = self._residuals(y, x, z / 2, question.head)  # halfway through the descent
            yield y, z - question.memorised * y - influence * _lengths(x)[:, None] ** 2 * typical

    def _scored(self, head: Weights) -> Iterator[tuple[Floats, Floats, Floats]]:
        """For each block: the labels, the head's inputs, and its logits."""
        inputs: Iterable[Floats] = map(_head_inputs, self._viewed(head.view))
        if len(self._places) * head.view.directions <= MOST_CACHED:
            if self._cached_view != (view := encoded(head.view)):
                self._cached_view, self._cached_inputs = view, list(inputs)
            inputs = self._cached_inputs
        matrix = rounded(head.matrix).T
        return ((self._labels(block), x, x @ matrix) for block, x in zip(self._blocks, inputs, strict=True))

    def _viewed(self, view: View) -> Iterator[Floats]:
        space = self.task.space(view.layer)
        blocks: Iterable[Floats] = (self._features(view.layer, block) for block in self._blocks)
        if view.directions < space.width:
            focus = rounded(space.focus(view.directions)).T
            blocks = (rounded(features) @ focus for features in blocks)
        return ((features - view.centre) / view.radius for features in blocks)

    def _features(self, layer: int, block: slice) -> Floats:
        return self._examples.features(layer)[self._places[block]].astype(np.float64)

    def _labels(self, block: slice) -> Floats:
        labels = self._examples.labels[self._places[block]]
        return (labels if self.task.findings else labels[:, None] == np.arange(self._classes)).astype(float)

    def _groups(self, block: slice) -> Floats:
        return self._one_group(block) if self.task.findings else self._labels(block)

    def _one_group(self, block: slice) -> Floats:
        return np.ones((len(self._places[block]), 1))


def _require(fits: bool) -> None:
    if not fits:
        raise PpmlError("A question does not fit the agreed classes, backbone or features.")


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
    return np.column_stack([np.interp(pictures, CAPS, peak) for peak in np.eye(len(CAPS))[1:]])


def _confidences(y: Floats, z: Floats, offsets: Floats) -> Floats:
    chosen = np.arange(len(z)), z.argmax(1)
    return np.column_stack([y[chosen], *(_softmax(factor * z + offsets)[chosen] for factor in SHARPNESS)])
