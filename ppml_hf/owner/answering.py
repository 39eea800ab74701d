"""The site's half of every mechanism on totals. The planner's is `public/rounds.py`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ppml_hf.owner.gaussian import Gaussian
from ppml_hf.public.records import Integers
from ppml_hf.public.rounds import Built, Check, Planner, Total


@dataclass(frozen=True)
class Answer:
    """Exact totals, which must not leave without noise. Only the values, not their shape, depend on private data."""

    values: Integers
    sensitivity: float  # adding or removing one person moves the values by at most this length
    unit: float  # the planner is given values / unit
    faults: Sequence[str] = ()  # of a Check, what each value votes for: "its age …". The sensitivity bounds each


class Site(Protocol):
    """One owner's private data. Its bound on a person holds whatever it is asked."""

    @property
    def questions(self) -> Any:
        """The union of the kinds of question that it answers, against which those of a stranger are checked."""

    def answer(self, questions: Sequence[Any]) -> list[Answer]:
        """One round. A question that does not fit the public terms, such as the schema, is a PpmlError."""


def answer_at_home(planner: Planner[Built], sites: Sequence[Site], noise: Gaussian) -> Built:
    """Run both halves in this process: one site for a summary, and any number for a simulated study."""
    totals: Any = None
    while True:
        try:
            questions = planner.send(totals)
        except StopIteration as end:
            return end.value
        totals = []
        for question, *answers in zip(questions, *(site.answer(questions) for site in sites), strict=True):
            sensitivity, unit = answers[0].sensitivity, answers[0].unit
            exact = np.sum([own.values for own in answers], axis=0)
            noisy = noise.add(exact[:0] if isinstance(question, Check) else exact, sensitivity, question.share)
            totals.append(Total(noisy / unit, noise.scale(sensitivity, question.share) / unit))
