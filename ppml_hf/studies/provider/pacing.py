"""Fitting a planner's questions into what is left of ε, where a site may be lost.

A round that is abandoned stays paid for. Its questions are asked again, and from then on every share is scaled by

    factor = (the budget that is really left) / (the budget that the planner takes to be left)

So a planner needs to know nothing of it, but to read each total's noise. A second count of a small study's people is
paid for in the same way.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

import msgspec
import numpy as np

from ppml_hf.analyses.enough_people import SECOND_COUNT
from ppml_hf.analyses.rounds import LEAST_SHARE, Built, Check, Loss, OutOfRounds, Planner, Question, Total
from ppml_hf.analyses.sizes import Sizes
from ppml_hf.errors import PpmlError
from ppml_hf.studies.mailbox import Steps
from ppml_hf.studies.messages import Roster

# Questions that take more are asked twice, at half their shares, and averaged. That adds no noise, and at most two
# rounds, and a lost site then costs only half of them.
LARGEST_STAKE = 1 / 3
LEAST_FACTOR = 0.1  # below it, answers have over three times the planned noise, and a planner does better without them
RECOUNT = 0.04  # of what is left, for counting the people who remain


class Rounds(Protocol):
    def next_roster(self) -> Roster: ...

    def one_round(self, questions: Sequence[Question], roster: Roster, held_out: bool) -> Steps[list[Total] | None]:
        """None where the round was abandoned."""


class Pacing:
    """The budget of one side: the training people's, or the held-out people's.

    `recount` is asked after each loss. The first round's `Sizes` are asked again where `is_in_doubt` of them.
    """

    def __init__(
        self,
        rounds: Rounds,
        min_sites: int,
        held_out: bool,
        recount: Question | None = None,
        is_in_doubt: Callable[[Total], bool] = lambda sizes: False,
    ) -> None:
        self._rounds, self._min_sites, self._held_out, self._recount = rounds, min_sites, held_out, recount
        self._is_in_doubt = is_in_doubt
        self._planned, self._paid = 0.0, 0.0
        self._rosters: list[Roster] = []  # of the complete rounds
        self._loss: Loss | None = None
        self.is_hopeless = False  # the planner has refused its totals
        self.ran_out = False

    def run(self, planner: Planner[Built]) -> Steps[Built]:
        try:
            questions = next(planner)
            while True:
                try:
                    go_on = partial(planner.send, (yield from self._totals(questions)))
                except OutOfRounds as cut:
                    go_on = partial(planner.throw, cut)
                try:
                    questions = go_on()
                except PpmlError:
                    self.is_hopeless = True
                    raise
        except StopIteration as end:
            return end.value

    def _totals(self, questions: Sequence[Question]) -> Steps[list[Total]]:
        stake = _sum_of_shares([question for question in questions if not isinstance(question, Check)])
        roster = self._rounds.next_roster()
        is_halved = stake > LARGEST_STAKE and len(roster) > self._min_sites
        asked = [_scaled(q, 1 / 2) if is_halved and not isinstance(q, Check) else q for q in questions]
        measuring = [question for question in asked if not isinstance(question, Check)]

        # A site makes its checks even in a round that is abandoned, so they are asked only once.
        totals = yield from self._round(asked, roster)
        self._planned += _sum_of_shares([question for question in asked if isinstance(question, Check)])
        while totals is None:
            roster = self._rounds.next_roster()
            totals = (yield from self._round(measuring, roster)) if measuring else []
        self._planned += _sum_of_shares(measuring)
        if is_halved:
            totals = yield from self._with_repeat(measuring, roster, totals)
            self._planned += _sum_of_shares(measuring)
        if len(self._rosters) == 1:
            totals = yield from self._with_second_count(measuring, roster, totals)

        found = iter(replace(total, loss=self._loss) for total in totals)
        return [Total(np.zeros(0), 1.0) if isinstance(question, Check) else next(found) for question in questions]

    def _with_second_count(self, questions: list[Question], roster: Roster, totals: list[Total]) -> Steps[list[Total]]:
        for place, question in enumerate(questions):
            if isinstance(question, Sizes) and self._is_in_doubt(totals[place]):
                (totals[place],) = yield from self._with_repeat([Sizes(share=SECOND_COUNT)], roster, [totals[place]])
        return totals

    def _with_repeat(self, questions: list[Question], roster: Roster, first: list[Total]) -> Steps[list[Total]]:
        """Only totals over the same people can be averaged. Otherwise the first ones stand alone."""
        try:
            second = (yield from self._round(questions, roster)) if self._rounds.next_roster() == roster else None
        except OutOfRounds:
            return first
        return first if second is None else list(map(_averaged, first, second))

    def _round(self, questions: Sequence[Question], roster: Roster) -> Steps[list[Total] | None]:
        """The totals of the questions that are no checks."""
        recounts = []
        if self._recount and self._rosters and self._rosters[-1] != roster:
            recounts.append(msgspec.structs.replace(self._recount, share=max(RECOUNT * (1 - self._paid), LEAST_SHARE)))
        left = 1 - self._paid - _sum_of_shares(recounts)
        factor = left / max(1 - self._planned, _sum_of_shares(questions))
        if math.isclose(factor, 1, rel_tol=1e-10):  # nothing has been lost, and the difference is rounding
            factor = 1.0
        if factor < LEAST_FACTOR:
            self.ran_out = True
            raise OutOfRounds
        asked = [*(_scaled(question, factor) for question in questions), *recounts]
        totals = yield from self._rounds.one_round(asked, roster, self._held_out)
        self._paid += _sum_of_shares(asked)
        if totals is None:
            return None
        self._rosters.append(roster)
        if recounts:
            self._loss = Loss(1 - len(roster) / len(self._rosters[0]), totals[-1])
        return [total for question, total in zip(questions, totals, strict=False) if not isinstance(question, Check)]


def _sum_of_shares(questions: Sequence[Question]) -> float:
    return math.fsum(question.share for question in questions)


def _scaled(question: Question, factor: float) -> Question:
    return msgspec.structs.replace(question, share=min(max(question.share * factor, LEAST_SHARE), 1.0))


def _averaged(first: Total, second: Total) -> Total:
    """Each weighs by its precision, and precisions add as shares do."""
    weights = first.noise**-2, second.noise**-2
    values = (weights[0] * first.values + weights[1] * second.values) / sum(weights)
    return replace(first, values=values, noise=sum(weights) ** -0.5)
