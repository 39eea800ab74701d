"""The held-out people's half of a study's validation (`analyses/validation/questions.py`).

The bound: to each line of each part, an example adds a vector of length at most its weight times the part's `length`,
and the squares of those lengths sum to 1 over all lines and parts. A person's weights sum to at most 1, and rounding
toward zero only shortens a vector, so a person moves an answer by at most PERSON. With late entry an example also takes
itself out of one cell of the outcomes, which at most doubles that part's square: the bound is then √2·PERSON. An
example's cells depend on that example and the question alone.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppml_hf.analyses.owner.answering import Answer
from ppml_hf.analyses.owner.gate import Cost
from ppml_hf.analyses.validation.questions import Locate, Scale, Validate, bounded, logit_on_axis
from ppml_hf.analyses.validation.scores import largest_residual
from ppml_hf.data.tables.outcomes import Outcome, Survival
from ppml_hf.errors import PpmlError
from ppml_hf.models.evaluation import Evaluation, FindingsEvaluation, NumberEvaluation, SurvivalEvaluation
from ppml_hf.models.scored import Scored
from ppml_hf.storage.records import Floats, Integers, checked, encoded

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


class ValidationSite:
    """A model comes as a record of `fit_type`, and `scored` runs it on the held-out people.

    `work` reads no row. It refuses a model that does not fit, and else gives its operations for each example.
    """

    questions = Locate | Validate

    def __init__(
        self, fit_type: Any, scored: Callable[[Any], Scored], work: Callable[[Any], int], outcome: Validated
    ) -> None:
        self._fit_type, self._scored, self._work, self._outcome = fit_type, scored, work, outcome
        self._last_fit = b""
        self.exact: Scored | None = None  # the last model's exact scores, which stay at home

    def cost(self, question: Locate | Validate) -> Cost:
        scale = question.scale
        if scale.kind != self._outcome.kind or (scale.is_named and len(scale.names) != self._outcome.names):
            raise PpmlError("The question that validates the model does not fit the study's outcome.")
        work = self._work(self._fit(question)) + WORK_PER_AXIS * scale.axes
        return Cost(values=sum(part.size for part in question.parts.values()), work=work)

    def answer(self, questions: Sequence[Locate | Validate]) -> list[Answer]:
        with np.errstate(all="ignore"):
            return [self._counted(question, self._predictions(question)) for question in questions]

    def _fit(self, question: Locate | Validate) -> Any:
        return checked(question.fit, self._fit_type, "The model to validate", "No row was read.")

    def _predictions(self, question: Locate | Validate) -> Scored:
        """The rounds of one validation run the model once."""
        fit = encoded(question.fit)
        if self.exact is None or fit != self._last_fit:
            self.exact, self._last_fit = self._scored(self._fit(question)), fit
        return self.exact

    def _counted(self, question: Locate | Validate, scored: Scored) -> Answer:
        rows = np.bincount(scored.person_numbers)[scored.person_numbers]
        weights, parts = 1 / np.maximum(rows, question.scale.most_rows), question.parts
        totals = {name: np.zeros(part.size, np.int64) for name, part in parts.items()}

        def add(name: str, cells: Integers, values: Floats) -> None:
            added = np.trunc(PERSON * SHORTENED * parts[name].length * values)
            np.add.at(totals[name], cells, added.astype(np.int64))

        late_entry = self._outcome.late_entry and isinstance(question, Validate)
        entries = _located(question, scored) if isinstance(question, Locate) else _binned(question, scored, late_entry)
        for name, cells, values in entries:
            add(name, cells, weights * np.nan_to_num(values).clip(-1, 1))
        if "people" in parts:
            add("people", np.zeros(len(rows), np.int64), 1 / rows)
        sensitivity = PERSON * math.sqrt(2) if late_entry else PERSON
        return Answer(np.concatenate(list(totals.values())), sensitivity, PERSON)


def _targets(scale: Scale, scored: Scored) -> Iterator[tuple[Floats, Any]]:
    """For each target, the predictions and the truth."""
    match scored:
        case Evaluation():
            yield from ((scored.probabilities[:, target], scored.labels == target) for target in scale.targets)
        case FindingsEvaluation():
            yield from zip(scored.probabilities.T, scored.truth.T, strict=True)
        case NumberEvaluation():
            yield scored.predicted, scored.truth
        case SurvivalEvaluation():
            yield scored.risks, scored.events & (scored.times <= scored.horizon)


def _located(question: Locate, scored: Scored) -> Iterator[Entries]:
    scale, cuts = question.scale, question.cuts

    def cells(axis: int, positions: Floats) -> Integers:
        return axis * (cuts.shape[1] + 1) + np.searchsorted(cuts[axis], positions)

    for axis, (predicted, truth) in enumerate(_targets(scale, scored)):
        yield "counts", cells(axis, scale.on_axis(predicted)), 1.0
        if isinstance(scored, NumberEvaluation):
            yield "counts", cells(1, bounded(np.log(abs(truth - predicted) / scale.spread))), 1.0
        if isinstance(scored, SurvivalEvaluation):
            yield "counts", cells(1, logit_on_axis(scored.times / scored.horizon)), truth.astype(float)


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
            for end, part in _split((residuals / largest_residual(question) + 1) / 2, 2):
                yield "outcomes", 2 * cells + end, part
            sizes = np.interp(abs(residuals), question.marks, range(len(question.marks)))
            yield from (("errors", size, part) for size, part in _split(sizes, len(question.marks)))
        else:
            yield "ties", cells, _signs(predicted)
            yield "outcomes", 2 * cells + (truth > 0), 1.0
    if isinstance(scored, Evaluation):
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
