"""Several planners in the same rounds."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import structs

from ppml_hf.analyses.rounds import LEAST_SHARE, Built, OutOfRounds, Planner, Question, Total


def together(planners: Sequence[Planner[Any]]) -> Planner[list[Any]]:
    """What each builds. A round has the next questions of all that have not ended, so the longest sets their number."""
    built: dict[int, Any] = {}
    replies: dict[int, Sequence[Total] | OutOfRounds | None] = dict.fromkeys(range(len(planners)))
    while True:
        asked: dict[int, Sequence[Question]] = {}
        for place, reply in replies.items():
            planner: Any = planners[place]
            try:
                asked[place] = planner.throw(reply) if isinstance(reply, OutOfRounds) else planner.send(reply)
            except StopIteration as end:
                built[place] = end.value
        if not asked:
            return [built[place] for place in range(len(planners))]
        try:
            totals = iter((yield [question for questions in asked.values() for question in questions]))
            replies = {place: [next(totals) for _ in questions] for place, questions in asked.items()}
        except OutOfRounds as cut:
            replies = dict.fromkeys(asked, cut)


def reworded(planner: Planner[Built], reword: Callable[[Question], Question]) -> Planner[Built]:
    """The same planner, each of whose questions is asked in another form."""
    try:
        questions = next(planner)
        while True:
            try:
                totals = yield list(map(reword, questions))
            except OutOfRounds as cut:
                questions = planner.throw(cut)
            else:
                questions = planner.send(totals)
    except StopIteration as end:
        return end.value


def within(part: float, planner: Planner[Built]) -> Planner[Built]:
    """For a planner that takes this `part` of the budget for the whole. Its `noise` must be larger by 1 / √part."""
    return reworded(planner, lambda asked: structs.replace(asked, share=max(asked.share * part, LEAST_SHARE)))


def asking(questions: Sequence[Question]) -> Planner[Sequence[Total]]:
    """One round of questions, or none where there are none."""
    return (yield questions) if questions else []
