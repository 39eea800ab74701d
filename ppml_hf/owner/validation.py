"""The held-out people's half of a study's validation (`public/validation.py`).

The bound: in each row of each part, an example adds a vector of length at most `part_length`, and the squares of those
lengths sum to 1 over all rows and parts. So an example adds a vector of length at most its weight, a person's weights
sum to at most 1, and rounding toward zero only shortens it. An example's cell depends on that example and the question.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ppml_hf.owner.answering import Answer
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.models.evaluation import Evaluation, FindingsEvaluation, NumberEvaluation, SurvivalEvaluation
from ppml_hf.public.models.scored import Scored
from ppml_hf.public.records import Floats, Integers, checked
from ppml_hf.public.validation import ERRORS, LARGEST_RESIDUAL, PERIODS, Scale, Validate, part_length

PERSON = 2**24
Entries = tuple[str, Integers, Floats | float]  # a part, and each example's cell in it and what it adds there


class ValidationSite:
    """`scored` runs a model, given as a record of `fit_type`, on the held-out people."""

    questions = Validate

    def __init__(self, fit_type: Any, scored: Callable[[Any], Scored]) -> None:
        self._fit_type, self._scored = fit_type, scored
        self.own: Scored | None = None  # the exact scores, which stay at home

    def answer(self, questions: Sequence[Validate]) -> list[Answer]:
        return list(map(self._histograms, questions))

    def _histograms(self, question: Validate) -> Answer:
        own = self.own = self._scored(
            checked(question.fit, self._fit_type, "The model to validate", "Tell the provider.")
        )
        people = own.person_numbers
        weights = PERSON * (1 - 1e-9) / np.maximum(np.bincount(people), question.scale.most_rows)[people]
        totals = {name: np.zeros(math.prod(shape), np.int64) for name, (shape, _) in question.parts.items()}
        with np.errstate(all="ignore"):
            for name, cells, values in _entries(question, own):
                length = part_length(question, name, question.parts[name][1])
                added = np.trunc(weights * length * np.nan_to_num(values).clip(-1, 1)).astype(np.int64)
                np.add.at(totals[name], cells, added)
        return Answer(np.concatenate(list(totals.values())), PERSON, PERSON)


def _entries(question: Validate, own: Scored) -> Iterator[Entries]:
    scale, outcomes = question.scale, question.parts["outcomes"][0][2]
    for row, (target, (predicted, outcome)) in enumerate(zip(scale.targets, _targets(scale, own), strict=True)):
        edges = question.edges(target)
        bins = np.searchsorted(edges[1:-1], predicted, "right")
        cells = row * question.bins + bins
        yield "places", cells, 2 * (predicted - edges[bins]) / np.diff(edges)[bins] - 1
        yield from (("outcomes", cells * outcomes + cell, value) for cell, value in _split(outcome, outcomes))
    if isinstance(own, Evaluation):
        yield "hits", 2 * own.labels + (own.labels == own.predictions), 1.0
    if isinstance(own, NumberEvaluation):
        places = np.interp(np.abs(own.truth - own.predicted) / scale.spread, ERRORS, range(len(ERRORS)))
        yield from (("errors", cell, value) for cell, value in _split(places, len(ERRORS)))


def _targets(scale: Scale, own: Scored) -> list[tuple[Floats, Any]]:
    """For each target, the predictions and the outcomes as places among a bin's cells."""
    if isinstance(own, Evaluation) and scale.kind == "classes" and len(own.classes) == len(scale.names):
        return [(own.probabilities[:, target], own.labels == target) for target in scale.targets]
    if isinstance(own, FindingsEvaluation) and scale.kind == "findings" and len(own.findings) == len(scale.names):
        return list(zip(own.probabilities.T, own.truth.T, strict=True))
    if isinstance(own, NumberEvaluation) and scale.kind == "number":
        return [(own.predicted, ((own.truth - own.predicted) / (scale.spread * LARGEST_RESIDUAL) + 1) / 2)]
    if isinstance(own, SurvivalEvaluation) and scale.kind == "survival":
        periods = np.floor(own.times / own.horizon * PERIODS).clip(0, PERIODS - 1)
        events = own.events & (own.times <= own.horizon)
        return [
            (own.risks, np.where(events, PERIODS + periods, np.where(own.times < own.horizon, periods, 2 * PERIODS)))
        ]
    raise PpmlError("The question that validates the model does not fit the study's outcome. Tell the provider.")


def _split(places: Any, count: int) -> list[tuple[Integers, Floats]]:
    """A place between two of `count` cells goes to both, in two parts that sum to 1."""
    places = np.nan_to_num(np.asarray(places, float)).clip(0, count - 1)
    below = np.minimum(places, count - 2).astype(np.int64)
    return [(below, 1 - (places - below)), (below + 1, places - below)]
