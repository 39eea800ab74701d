"""The site's half of every mechanism on totals. The planner's is `analyses/rounds.py`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ppml_hf.analyses.owner.gate import Terms, admit
from ppml_hf.analyses.rounds import Built, Check, Planner, Question, Total
from ppml_hf.errors import PpmlError
from ppml_hf.privacy.owner.gaussian import Gaussian
from ppml_hf.storage.records import Integers, encoded


@dataclass(frozen=True)
class Answer:
    """Exact totals, which must not leave without noise. Only the values, not their shape, depend on private data."""

    values: Integers
    sensitivity: float  # adding or removing one person moves the values by at most this length
    unit: float  # the planner is given values / unit
    faults: Sequence[str] = ()  # of a Check, what each value votes for: "its age …". The sensitivity bounds each


class Site(Terms, Protocol):
    """One owner's private data. Its bound on a person holds for every question that the gate admits."""

    def answer(self, questions: Sequence[Any]) -> list[Answer]:
        """One round that has passed the gate. It raises nothing, whatever the rows hold."""


def answer_at_home(planner: Planner[Built], sites: Sequence[Site], noise: Gaussian) -> Built:
    """Run both halves in this process: one site for a summary, and any number for a simulated study.

    The sites share their public terms. They get the questions as a study would bring them: as JSON, through the gate.
    """
    totals: Any = None
    while True:
        try:
            asked = planner.send(totals)
        except StopIteration as end:
            return end.value
        questions = _admitted(asked, sites[0])
        by_site = [site.answer(questions) for site in sites]
        totals = [_total(question, answers, noise) for question, *answers in zip(questions, *by_site, strict=True)]


def _admitted(questions: Sequence[Question], site: Site) -> list[Question]:
    try:
        return admit(encoded(questions), site)
    except PpmlError as error:
        raise PpmlError(
            f"This analysis asks what no site answers. {error} Use fewer columns, classes or categories, and bounds "
            "of an ordinary size."
        ) from None


def _total(question: Question, answers: Sequence[Answer], noise: Gaussian) -> Total:
    sensitivity, unit = answers[0].sensitivity, answers[0].unit
    exact = np.sum([answer.values for answer in answers], axis=0)
    if isinstance(question, Check):  # its share is spent, and its votes stay at the sites
        exact = exact[:0]
    noisy = noise.add(exact, sensitivity, question.share)
    return Total(noisy / unit, noise.scale(sensitivity, question.share) / unit)
