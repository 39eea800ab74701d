"""A site's counts: one person moves none by more than its sensitivity, and the gate refuses what does not fit."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ppml_hf.analyses.owner.gate import admit
from ppml_hf.analyses.regression.crosstabs import Axis, Crosstabs, LifeTables, Overlap
from ppml_hf.analyses.regression.owner.counting import CountingSite
from ppml_hf.errors import PpmlError
from ppml_hf.storage.records import encoded
from tests.support.cohorts import hospitals

AGE, STAGE, EVENT = Axis("column", "age", (50.0, 70.0)), Axis("column", "stage"), Axis("event")
TIMES = (0.0, 100.0, 500.0, 1000.0, 2000.0, 3650.0)
QUESTIONS = [
    Crosstabs(share=0.1, tables=((EVENT, AGE), (STAGE,), (Axis("measured", cuts=(9.0,)),)), cap=2),
    Crosstabs(share=0.1, tables=((Axis("tick", cuts=(-1.0, 0.0, 1.0, 100.0)),),)),
    LifeTables(share=0.1, times=TIMES, groupings=((), (STAGE,), (AGE, STAGE))),
    LifeTables(share=0.1, times=TIMES, groupings=((STAGE,),), stretches=2),
    LifeTables(share=0.1, times=(0.0, 1e-300), groupings=((),)),
    Overlap(share=0.1),
]
COHORT = hospitals("survival", 40, 1, visits=2)


def site(frame, entry):
    schema = replace(COHORT.schema, outcome=replace(COHORT.schema.outcome, entry="start" if entry else None))
    return CountingSite(schema, replace(COHORT.rows(frame), entered=frame.start.to_numpy(float) if entry else None))


def strangers(frame):
    """One event; forty alike; two stretches in two groups; and many stretches with gaps."""
    person = frame[:1].assign(person=-1, y=1, start=100, days=500)
    yield person
    yield pd.concat([person] * 40)
    yield pd.concat([person.assign(y=0, stage="I"), person.assign(start=500, days=1000, stage="II")])
    yield pd.concat([person.assign(y=0, start=start, days=end) for start, end in [(100, 500), (1000, 2000)] * 3])


@pytest.mark.parametrize("entry", [False, True])
def test_one_person_moves_each_count_by_at_most_its_sensitivity_and_can_come_near_it(entry):
    frame = COHORT.frame.assign(start=COHORT.frame.days // 3)
    before, moves = site(frame, entry).answer(QUESTIONS), []
    for stranger in strangers(frame):
        after = site(pd.concat([frame[:7], stranger, frame[7:]]), entry).answer(QUESTIONS)
        assert [(a.sensitivity, a.unit) for a in after] == [(b.sensitivity, b.unit) for b in before]
        moves.append([np.linalg.norm(a.values - b.values) / a.sensitivity for a, b in zip(after, before, strict=True)])
    assert np.max(moves) <= 1
    assert np.max(moves, 0).min() > 0.99


@pytest.mark.parametrize("entry", [False, True])
def test_a_site_with_nobody_answers_with_as_many_zeros_as_the_cost_says(entry):
    empty = site(COHORT.frame[:0].assign(start=0), entry)
    for question, answer in zip(QUESTIONS, empty.answer(QUESTIONS), strict=True):
        assert answer.values.tolist() == [0] * empty.cost(question).values


MANY = Axis("column", "age", tuple(map(float, range(400))))
UNFIT = [(Axis("column", "age", (70.0, 50.0)),), (Axis("column", "person"),), (), (MANY,) * 3, (EVENT,) * 4]


@pytest.mark.parametrize(
    "question",
    [
        *(Crosstabs(share=0.1, tables=(table,)) for table in UNFIT),
        Crosstabs(share=0.1, tables=((Axis("tick", cuts=MANY.cuts),),)),
        LifeTables(share=0.1, times=(0.0, 9.0, 9.0), groupings=((),)),
        LifeTables(share=0.1, times=(1.0, 9.0), groupings=((),)),
        LifeTables(share=0.1, times=TIMES, groupings=((MANY,) * 3,)),
    ],
)
def test_a_question_that_does_not_fit_the_schema_is_refused_at_the_gate(question):
    with pytest.raises(PpmlError):
        admit(encoded([question]), site(COHORT.frame[:0], entry=False))
