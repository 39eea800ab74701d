"""Totals over fewer people, for the planners that divide every total by the sizes of round 1.

Those are the planners of the histogram model and of pictures. A lost site's people would look to them like missing
values, or like a weaker signal. So each later total is scaled up by (people in round 1) / (people who are left), class
by class where it has a row for each.

A regression reads `Total.roster` instead, and nothing is scaled for it or for the validation.
"""

from dataclasses import replace

import numpy as np

from ppml_hf.analyses.head.questions import Directions
from ppml_hf.analyses.histograms.questions import BinCounts, ScoreProducts
from ppml_hf.analyses.rounds import Built, OutOfRounds, Planner, Question, Total
from ppml_hf.analyses.sizes import Repeats, Sizes
from ppml_hf.storage.records import Floats

LEAST_DOUBT = 0.02  # about the share of a class that was lost
MOST_LOST = 0.8  # of a class. Scaling up fewer people than remain then would mostly scale up noise


def rescaled(planner: Planner[Built], first: Total | None = None) -> Planner[Built]:
    """`first` is the answer to `Sizes` in round 1, unless this planner asks that itself."""
    try:
        questions = next(planner)
        while True:
            try:
                totals = yield questions
            except OutOfRounds as cut:
                questions = planner.throw(cut)
                continue
            answered = list(zip(questions, totals, strict=True))
            first = first or next((total for question, total in answered if isinstance(question, Sizes)), None)
            questions = planner.send([_scaled_up(question, total, first) for question, total in answered])
    except StopIteration as end:
        return end.value


def _scaled_up(question: Question, total: Total, first: Total | None) -> Total:
    if not (first and total.loss):
        return total
    expected = total.loss.sites
    gone, noise = first.values - total.loss.people.values, float(np.hypot(first.noise, total.loss.people.noise))
    overall = _lost_share(gone.sum(keepdims=True), first.values.sum(keepdims=True), noise * len(gone) ** 0.5, expected)
    is_by_class = isinstance(question, Sizes | Repeats | BinCounts | ScoreProducts) or (
        isinstance(question, Directions) and question.by_class
    )
    factors = 1 / (1 - (_lost_share(gone, first.values, noise, overall.item()) if is_by_class else overall))
    values = (total.values.T * factors).T if is_by_class else total.values * factors.item()
    return replace(total, values=values, noise=total.noise * float(factors.max()))


def _lost_share(gone: Floats, people: Floats, noise: float, expected: float) -> Floats:
    """The posterior mean of gone / people, under a prior of expected ± expected."""
    people = people.clip(noise)
    trust = 1 / (1 + (noise / (people * max(expected, LEAST_DOUBT))) ** 2)
    return (trust * gone / people + (1 - trust) * expected).clip(0, MOST_LOST)
