"""The site's half of a validation (`questions.py`).

The bound for `Locate` and `Validate`: to each line of each part, an example adds a vector of length at most its weight
times the part's `length`, and the squares of those lengths sum to 1 over all lines and parts. It adds to the parts of
one group at most. A person's weights sum to at most 1, and rounding toward zero only shortens a vector, so a person
moves an answer by at most PERSON. With late entry an example also takes itself out of one cell of the outcomes, which
at most doubles that part's square: the bound is then √2·PERSON. For `Compare`, a person adds one number from 0 to
PERSON. An example's predictions, group and cells depend on its own person's data and on the question alone.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppml_hf.analyses.owner.answering import Answer
from ppml_hf.analyses.owner.gate import Cost
from ppml_hf.data.tables.outcomes import Outcome, Survival
from ppml_hf.errors import PpmlError
from ppml_hf.models.evaluation import Evaluation, FindingsEvaluation, NumberEvaluation, SurvivalEvaluation
from ppml_hf.models.scored import Scored
from ppml_hf.storage.records import Floats, Integers, checked, encoded
from ppml_hf.validation.questions import (
    DIAL,
    HANDS,
    KNOTS,
    LEVELS,
    Compare,
    Influence,
    Locate,
    Scale,
    Validate,
    logit_on_axis,
)

PERSON = 2**24
SHORTENED = 1 - 1e-9  # so that the rounding of floats cannot lengthen a person's vector
WORK_PER_AXIS = 32  # a search among the bins, and an addition to each part
MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, by which each bit moves the highest
Entries = tuple[str, Integers, Any]  # a part, each example's cell in it, and what it adds there, from −1 to 1


@dataclass(frozen=True)
class Validated:
    """The outcome, as far as it is public."""

    kind: str
    names: int = 0  # how many classes or findings
    late_entry: bool = False

    @classmethod
    def of(cls, outcome: Outcome) -> "Validated":
        late_entry = isinstance(outcome, Survival) and outcome.entry is not None
        return cls(outcome.type, len(outcome.classes), late_entry)


@dataclass(frozen=True)
class Membership:
    """In one of the study's groupings."""

    groups: int  # which is public
    places: Integers  # each example's group, or −1


class ValidationSite:
    """A model comes as a record of `fit_type`, and `scored` runs it. Every model scores the same examples.

    `work` reads no row. It refuses a model that does not fit, and else gives its operations for each example.
    """

    questions = Locate | Validate | Compare

    def __init__(
        self,
        fit_type: Any,
        scored: Callable[[Any], Scored],
        work: Callable[[Any], int],
        outcome: Validated,
        memberships: Sequence[Membership] = (),
    ) -> None:
        self._fit_type, self._scored, self._work, self._outcome = fit_type, scored, work, outcome
        self._memberships = memberships
        self._last_fit = b""
        self.exact: Scored | None = None  # the last model's exact scores, which stay at home

    def cost(self, question: Locate | Validate | Compare) -> Cost:
        if isinstance(question, Compare):
            return Cost(values=1, work=self._work_for(question.first) + self._work_for(question.second))
        values = sum(part.size for part in question.parts.values())
        if isinstance(question, Validate):
            known = {None: 1} | {place: found.groups for place, found in enumerate(self._memberships)}
            if known.get(question.by) != question.groups:
                raise PpmlError("A question asks for scores in groups that the study does not have.")
            values *= question.groups
        return Cost(values=values, work=self._work_for(question))

    def _work_for(self, model: Locate | Validate | Influence) -> int:
        scale = model.scale
        if scale.kind != self._outcome.kind or (scale.is_named and len(scale.names) != self._outcome.names):
            raise PpmlError("The question that validates the model does not fit the study's outcome.")
        return self._work(self._fit(model)) + WORK_PER_AXIS * scale.axes

    def answer(self, questions: Sequence[Locate | Validate | Compare]) -> list[Answer]:
        with np.errstate(all="ignore"):
            return [
                self._compared(question) if isinstance(question, Compare) else self._counted(question)
                for question in questions
            ]

    def _fit(self, model: Locate | Validate | Influence) -> Any:
        return checked(model.fit, self._fit_type, "The model to validate", "No row was read.")

    def _predictions(self, model: Locate | Validate | Influence) -> Scored:
        """The rounds of one validation run the model once."""
        fit = encoded(model.fit)
        if self.exact is None or fit != self._last_fit:
            self.exact, self._last_fit = self._scored(self._fit(model)), fit
        return self.exact

    def _counted(self, question: Locate | Validate) -> Answer:
        scored, parts = self._predictions(question), question.parts
        rows = np.bincount(scored.person_numbers)[scored.person_numbers]
        weights = 1 / np.maximum(rows, question.scale.most_rows)
        members = Membership(1, np.zeros(len(rows), np.int64))
        if isinstance(question, Validate) and question.by is not None:
            members = self._memberships[question.by]
        totals = {name: np.zeros((members.groups, part.size), np.int64) for name, part in parts.items()}

        def add(name: str, cells: Integers, values: Floats) -> None:
            added = np.trunc(PERSON * SHORTENED * parts[name].length * values) * (members.places >= 0)
            np.add.at(totals[name], (members.places, cells), added.astype(np.int64))

        late_entry = self._outcome.late_entry and isinstance(question, Validate)
        entries = _located(question, scored) if isinstance(question, Locate) else _binned(question, scored, late_entry)
        for name, cells, values in entries:
            add(name, cells, weights * np.nan_to_num(values).clip(-1, 1))
        if "people" in parts:
            add("people", np.zeros(len(rows), np.int64), 1 / rows)
        sensitivity = PERSON * math.sqrt(2) if late_entry else PERSON
        return Answer(np.concatenate(list(totals.values()), 1).ravel(), sensitivity, PERSON)

    def _compared(self, question: Compare) -> Answer:
        first, second = (_influences(model, self._predictions(model)) for model in (question.first, question.second))
        squares = np.nan_to_num((second - first) ** 2).clip(0, 1)
        return Answer(np.trunc(PERSON * SHORTENED * squares).astype(np.int64).sum(keepdims=True), PERSON, PERSON)


def _targets(scale: Scale, scored: Scored) -> Iterator[tuple[Floats, Any]]:
    """For each target, the predictions and the truth."""
    match scored:
        case Evaluation():
            yield from ((scored.probabilities[:, target], scored.labels == target) for target in scale.targets)
        case FindingsEvaluation():
            yield from zip(scored.probabilities.T, scored.truth.T > 0, strict=True)
        case NumberEvaluation():
            yield scored.predicted, scored.truth
        case SurvivalEvaluation():
            yield scored.risks, scored.events & (scored.times <= scored.horizon)


def _axes(scale: Scale, scored: Scored) -> Iterator[tuple[Floats, Any]]:
    """For each axis, the examples' positions, and which of them have the outcome. No number has one."""
    for predicted, truth in _targets(scale, scored):
        if isinstance(scored, NumberEvaluation):
            yield scale.on_axis(predicted), False
            yield scale.errors_on_axis(truth - predicted), False
            continue
        yield scale.on_axis(predicted), truth
        if isinstance(scored, SurvivalEvaluation):
            yield logit_on_axis(scored.times / scored.horizon), truth


def _influences(model: Influence, scored: Scored) -> Floats:
    """Each person's: the mean of their examples'."""
    people, lines = scored.person_numbers, {axis: line for line, axis in enumerate(model.scale.ranking_axes)}
    found = np.zeros(len(people))
    for axis, (positions, truth) in enumerate(_axes(model.scale, scored)):
        if axis in lines:
            found += model.at(lines[axis], positions, truth)
    return np.bincount(people, found) / np.bincount(people)


def _located(question: Locate, scored: Scored) -> Iterator[Entries]:
    origins = question.scale.origins
    for axis, (positions, truth) in enumerate(_axes(question.scale, scored)):
        cells = np.searchsorted(KNOTS[1:-1], positions - origins[axis])
        sides = np.full(len(cells), 2 * axis) + truth
        yield "sizes", sides, 1.0
        yield "coarse", sides * DIAL + HANDS[0, cells], 1.0
        for level, hand in enumerate(HANDS[1:]):
            yield "fine", (sides * (LEVELS - 1) + level) * DIAL + hand[cells], 1.0


def _binned(question: Validate, scored: Scored, late_entry: bool) -> Iterator[Entries]:
    scale, spans = question.scale, question.spans
    for line, (predicted, truth) in enumerate(_targets(scale, scored)):
        positions = scale.on_axis(predicted)
        bins = np.searchsorted(question.edges[line, 1:-1], positions)
        cells = line * (spans.shape[1] - 1) + bins
        places = 2 * (positions - spans[line, bins]) / np.diff(spans[line])[bins] - 1
        if isinstance(scored, SurvivalEvaluation):
            yield from _followed(question, scored, truth, bins, places, late_entry)
            continue
        yield "places", cells, places
        if isinstance(scored, NumberEvaluation):
            residuals = truth - predicted
            for end, part in _split((residuals / question.largest_error + 1) / 2, 2):
                yield "outcomes", 2 * cells + end, part
            sizes = np.interp(abs(residuals), question.marks, range(len(question.marks)))
            yield from (("errors", size, part) for size, part in _split(sizes, len(question.marks)))
        else:
            yield "ties", cells, _signs(predicted)
            yield "outcomes", 2 * cells + truth, 1.0
    if isinstance(scored, Evaluation) and "hits" in question.parts:
        yield "hits", 2 * scored.labels + (scored.labels == scored.predictions), 1.0


def _followed(
    question: Validate, scored: SurvivalEvaluation, events: Any, bins: Integers, places: Floats, late_entry: bool
) -> Iterator[Entries]:
    """A period includes its end, so an event at the horizon counts, and so does an entry only after its own time."""
    count, horizon = question.periods, scored.horizon
    first, inside = bins * (2 * count + 1), scored.entries < horizon
    periods = np.searchsorted(question.marks, logit_on_axis(scored.times / horizon))
    lost = ~events & (scored.times < horizon)
    yield "outcomes", first + np.select([events, lost], [count + periods, periods], 2 * count), np.where(inside, 1, 0)
    if late_entry:
        entered = np.searchsorted(question.marks, logit_on_axis(scored.entries / horizon))
        yield "outcomes", first + entered, np.where(inside & (scored.entries > 0), -1, 0)
    yield "places", bins, np.where(inside & ~lost, places, 0)
    yield "ties", bins, np.where(inside & ~lost, _signs(scored.risks), 0)
    yield "time_ties", periods, np.where(inside & events, _signs(scored.times), 0)


def _signs(values: Floats) -> Floats:
    """−1 or 1, by a hash of each value's bits."""
    bits = np.array(values, np.float64).view(np.uint64)
    for _ in range(2):
        bits = (bits ^ bits >> np.uint64(32)) * MIXER
    return np.where(bits >> np.uint64(63), 1.0, -1.0)


def _split(places: Floats, count: int) -> list[tuple[Integers, Floats]]:
    """A place between two of `count` cells goes to both, in two parts that sum to 1."""
    places = np.nan_to_num(places).clip(0, count - 1)
    below = np.minimum(places, count - 2).astype(np.int64)
    return [(below, 1 - (places - below)), (below + 1, places - below)]
