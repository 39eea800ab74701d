"""A site's half: one person moves no answer by more than its sensitivity, whatever the planner asks."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from msgspec import structs

from ppml_hf.owner.answering import answer_at_home
from ppml_hf.owner.gaussian import SimulatedGaussian
from ppml_hf.owner.regression.cohort import TableSite
from ppml_hf.owner.regression.site import RegressionSite
from ppml_hf.provider.regression.training import choose, plan_sites
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.records import checked, encoded
from ppml_hf.public.regression.equation import Factor, Term
from ppml_hf.public.regression.questions import Derivative, Limits
from ppml_hf.public.table_summaries.totals import summary_schema
from tests.support.cohorts import SCHEMAS, hospitals

SITES = 3


@cache
def asked(kind):
    """Hospitals whose people have two rows each, and every round of questions that a study of them asks."""
    cohort, rounds, noise = hospitals(kind, 900, SITES, visits=2), [], SimulatedGaussian(8, 1e-6, 0, SITES, 1)

    def planner():
        _, first = yield from choose(cohort.schema, None, SITES, noise.scale(1, 1))
        yield from plan_sites(summary_schema(cohort.schema), list("abc"), noise.scale(1, 1), first)

    class Listening(TableSite):
        def answer(self, questions):
            rounds.extend([questions] * (self.regression.place == 0))
            return super().answer(questions)

    answer_at_home(planner(), [Listening(cohort.schema, own, n, SITES) for n, own in enumerate(cohort.parts())], noise)
    return cohort, rounds


def own_questions(kind):
    _, rounds = asked(kind)
    return [q for number in (0, 1, 2, 3, 6) for q in rounds[number] if isinstance(q, RegressionSite.questions)]


def hostile(question, generator):
    """The same question, with a model and limits that are meant to let a person count for more."""
    fit, size = question.fit, len(question.fit.coefficients)
    changes = [
        {"whitening": generator.normal(0, 1e12, (size, size)), "coefficients": generator.normal(0, 1e300, size)},
        {"scales": 0 * fit.scales, "scale": 0.0, "offsets": fit.offsets + 1e308},
        {"whitening": 0 * fit.whitening, "limits": Limits(*[1e-9] * 5, 1)},
        {"limits": Limits(1e-3, 1e-3, 10, 1e-3, 1e-9, 1)},
        {"limits": Limits(1e9, 1e9, 1e9, 1e-3, 1e-9, 1)},
        {"limits": Limits(1e-3, 1e9, 1e9, 1e9, 1e-9, 1)},
        {"limits": Limits(1e-3, 1e9, 1e-3, 1e9, 1e-9, 1)},
        {"limits": Limits(1e9, 1e-3, 1e9, 1e9, 1e-9, 1)},
        {"limits": Limits(1e9, 1e9, 1e9, 1e-3, 1e-3, 64), "cumulative_hazard": 1e200 * fit.cumulative_hazard},
    ]
    return [structs.replace(question, fit=structs.replace(fit, **own)) for own in changes]


def strangers(frame, classes):
    """People who pull as hard as they can: far out in every column, with either outcome, in one row or in forty."""
    for rows, number, event in [
        (1, 1e9, 0),
        (1, -1e9, 1),
        (40, 140, 1),
        (40, np.nan, 0),
        (2, 90, 0),
        (2, 0, 1),
        (1, 60, 20),
    ]:
        numbers = dict.fromkeys(("age", "pressure", "marker", "score"), number)
        yield pd.concat([frame[:1]] * rows).assign(
            **numbers, person=-1, y=min(event, 1) if classes else event, days=3650 * (event == 0)
        )


@pytest.mark.parametrize("kind", SCHEMAS)
def test_one_person_moves_each_answer_by_at_most_its_sensitivity_and_can_come_near_it(kind):
    cohort, generator = asked(kind)[0], np.random.default_rng(0)
    honest, frame = own_questions(kind), cohort.frame[:30]
    questions = honest + [own for q in honest if isinstance(q, Derivative) for own in hostile(q, generator)]

    def answers(rows):
        return RegressionSite(summary_schema(cohort.schema), cohort.rows(rows), 1, SITES).answer(questions)

    before, moves = answers(frame), []
    for stranger in strangers(frame, cohort.schema.outcome.classes):
        after = answers(pd.concat([frame[:7], stranger, frame[7:]]))
        assert [(own.sensitivity, own.unit) for own in after] == [(own.sensitivity, own.unit) for own in before]
        moves.append([np.linalg.norm(a.values - b.values) / a.sensitivity for a, b in zip(after, before, strict=True)])
    assert np.max(moves) <= 1
    parts = [getattr(question, "part", type(question).__name__) for question in questions]
    assert pd.Series(np.max(moves, 0)).groupby(parts).max().min() > 0.9


@pytest.mark.parametrize("kind", SCHEMAS)
def test_a_study_takes_seven_rounds_of_plain_data_and_spends_its_budget(kind):
    _, rounds = asked(kind)
    assert len(rounds) == 7 and sum(q.share for own in rounds for q in own) == pytest.approx(1)
    assert encoded(checked(encoded(rounds), list[list[TableSite.questions]], "The questions")) == encoded(rounds)


@pytest.mark.parametrize("kind", SCHEMAS)
def test_a_site_with_nobody_answers_with_zeros_of_the_same_shape(kind):
    cohort, questions = asked(kind)[0], own_questions(kind)
    schema = summary_schema(cohort.schema)
    some, none = (RegressionSite(schema, cohort.rows(cohort.frame[:n]), 0, SITES).answer(questions) for n in (9, 0))
    assert [own.values.tolist() for own in none] == [(0 * own.values).tolist() for own in some]


@pytest.mark.parametrize("rows", [0, 20])
def test_a_question_that_does_not_fit_the_schema_is_refused_whatever_the_data(rows):
    cohort = asked("survival")[0]
    site = RegressionSite(summary_schema(cohort.schema), cohort.rows(cohort.frame[:rows]), 0, SITES)
    sound = next(own for own in own_questions("survival") if isinstance(own, Derivative))
    fit = sound.fit
    changes = [
        {"offsets": np.zeros(2)},
        {"whitening": fit.whitening[1:]},
        {"times": fit.times[::-1]},
        {"terms": (Term("x", (Factor("person", "missing"),)), *fit.terms[1:])},
        {"terms": (Term("x", (Factor("stage", "value", "IV"),)), *fit.terms[1:])},
    ]
    questions = [structs.replace(sound, fit=structs.replace(fit, **own)) for own in changes]
    for question in questions:
        with pytest.raises(PpmlError, match="A question"):
            site.answer([question])


@pytest.mark.parametrize(
    ("kind", "change", "fault"),
    [
        ("classes", "y = 1 - y", "coded backwards"),
        ("classes", "pressure = pressure / 7.5", "'pressure' lies far"),
        ("number", "y = y * 24", "'y' lies far"),
        *((kind, "y = y", None) for kind in SCHEMAS),
    ],
)
def test_the_check_names_an_outcome_coded_backwards_or_other_units_and_passes_a_sound_site(kind, change, fault):
    cohort, rounds = asked(kind)
    rows = replace(cohort, frame=cohort.frame.eval(change)).parts()[0]
    answer = TableSite(cohort.schema, rows, 0, SITES).answer(rounds[4])[-1]
    raised = [said for said, votes in zip(answer.faults, answer.values / answer.unit, strict=True) if votes > 0]
    assert len(raised) == bool(fault) and all(fault in said for said in raised)
