"""A site's half: one person moves no answer by more than its sensitivity, whatever the planner asks."""

from dataclasses import replace
from functools import cache
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from msgspec import structs

from ppml_hf.analyses.histograms.questions import summary_schema
from ppml_hf.analyses.owner.answering import answer_at_home
from ppml_hf.analyses.regression.equation import Factor, Term
from ppml_hf.analyses.regression.owner.cohort import TableSite
from ppml_hf.analyses.regression.provider.training import choose, plan_sites
from ppml_hf.analyses.regression.questions import Bounds, Derivative, Part
from ppml_hf.analyses.regression.site import RegressionSite
from ppml_hf.errors import PpmlError
from ppml_hf.privacy.owner.gaussian import SimulatedGaussian
from ppml_hf.storage.records import checked, encoded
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

    answer_at_home(
        planner(), [Listening(cohort.schema, each, n, SITES) for n, each in enumerate(cohort.parts())], noise
    )
    return cohort, rounds


def every_part(kind):
    """Each sum that a site answers, at the last fit, with and without its own intercept."""
    last = next(question for question in asked(kind)[1][-1] if isinstance(question, Derivative))
    return [
        Derivative(share=0.01, part=part, strata=strata, fit=structs.replace(last.fit, own_intercept=own_intercept))
        for own_intercept in (False, True)
        for part in get_args(Part)
        for strata in ("sites", "periods")
        if strata == "sites" or (kind == "survival" and part.startswith("strata"))
    ]


def hostile(question, generator):
    """The same question, with a model and bounds that are meant to let a person count for more."""
    fit, size = question.fit, len(question.fit.coefficients)
    loose = dict.fromkeys(Bounds.__struct_fields__, 1e9) | {"residual": 1.0, "cap": 1}
    changes = [
        {"whitening": generator.normal(0, 1e12, (size, size)), "coefficients": generator.normal(0, 1e30, size)},
        {"scales": 0 * fit.scales, "offsets": fit.offsets + 1e30},
        {"whitening": 0 * fit.whitening, "bounds": Bounds(*[1e-9] * 7, 1)},
        *({"bounds": Bounds(**loose | {name: 1e-3})} for name in Bounds.__struct_fields__[:-1]),
    ]
    return [structs.replace(question, fit=structs.replace(fit, **change)) for change in changes]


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
    honest, frame = every_part(kind), cohort.frame[:30]
    questions = [*honest, *(changed for question in honest for changed in hostile(question, generator))]

    def answers(rows):
        return RegressionSite(summary_schema(cohort.schema), cohort.rows(rows), 1, SITES).answer(questions)

    before, moves = answers(frame), []
    for stranger in strangers(frame, cohort.schema.outcome.classes):
        after = answers(pd.concat([frame[:7], stranger, frame[7:]]))
        assert [(each.sensitivity, each.unit) for each in after] == [(each.sensitivity, each.unit) for each in before]
        moves.append([np.linalg.norm(a.values - b.values) / a.sensitivity for a, b in zip(after, before, strict=True)])
    assert np.max(moves) <= 1
    nearest = pd.Series(np.max(moves, 0)).groupby([question.part for question in questions]).max()
    assert nearest.drop(["own_information", "strata_means"]).min() > 0.9  # which the weights keep clear of it


@pytest.mark.parametrize("kind", SCHEMAS)
def test_at_its_own_intercept_a_site_is_moved_twice_as_far_by_someone_unlike_all_its_people_and_no_further(kind):
    cohort, question = asked(kind)[0], every_part(kind)[1]
    size, bounds = len(question.fit.coefficients), Bounds(1, 1, *[1e9] * 5, 1)
    fit = structs.replace(question.fit, coefficients=np.zeros(size), own_intercept=True, bounds=bounds)
    alike = cohort.frame[:200].assign(person=range(200), pressure=-1e9, y=0, days=3000)
    alike.loc[:1, "y"] = 1
    stranger = alike[:1].assign(person=-1, pressure=1e9, y=1 if cohort.schema.outcome.classes else 1000, days=1)
    whitening = np.diag([0, 0, 100.0, *[0] * (size - 3)])  # the pressure alone
    question = Derivative(share=0.1, part="score", fit=structs.replace(fit, whitening=whitening))
    before, after = (
        RegressionSite(summary_schema(cohort.schema), cohort.rows(frame), 0, SITES).answer([question])[0]
        for frame in (alike, pd.concat([alike, stranger]))
    )
    assert 0.9 < np.linalg.norm(after.values - before.values) / after.sensitivity <= 1


@pytest.mark.parametrize("kind", SCHEMAS)
def test_the_answers_do_not_depend_on_how_many_rows_are_worked_on_at_once(kind, monkeypatch):
    cohort, questions = asked(kind)[0], every_part(kind)

    def answers():
        site = RegressionSite(summary_schema(cohort.schema), cohort.rows(cohort.frame[:45][::-1]), 0, SITES)
        return [answer.values.tolist() for answer in site.answer(questions)]

    whole = answers()
    monkeypatch.setattr("ppml_hf.analyses.owner.gate.BLOCK_VALUES", 150)
    assert answers() == whole


@pytest.mark.parametrize("kind", SCHEMAS)
def test_a_study_takes_seven_rounds_of_plain_data_and_spends_its_budget(kind):
    _, rounds = asked(kind)
    assert len(rounds) == 7 and sum(q.share for each in rounds for q in each) == pytest.approx(1)
    assert encoded(checked(encoded(rounds), list[list[TableSite.questions]], "The questions")) == encoded(rounds)


@pytest.mark.parametrize("kind", SCHEMAS)
def test_a_site_with_nobody_answers_with_zeros_of_the_same_shape(kind):
    cohort, questions = asked(kind)[0], every_part(kind)
    schema = summary_schema(cohort.schema)
    some, none = (RegressionSite(schema, cohort.rows(cohort.frame[:n]), 0, SITES).answer(questions) for n in (9, 0))
    assert [each.values.tolist() for each in none] == [(0 * each.values).tolist() for each in some]


@pytest.mark.parametrize("rows", [0, 20])
def test_a_question_that_does_not_fit_the_schema_is_refused_whatever_the_data(rows):
    cohort = asked("survival")[0]
    site = RegressionSite(summary_schema(cohort.schema), cohort.rows(cohort.frame[:rows]), 0, SITES)
    sound = next(each for each in every_part("survival") if isinstance(each, Derivative))
    fit = sound.fit
    changes = [
        {"offsets": np.zeros(2)},
        {"whitening": fit.whitening[1:]},
        {"outcome": structs.replace(fit.outcome, times=fit.outcome.times[::-1])},
        {"periods": ()},
        {"terms": (Term("x", (Factor("person", "missing"),)), *fit.terms[1:])},
        {"terms": (Term("x", (Factor("stage", "value", "IV"),)), *fit.terms[1:])},
    ]
    questions = [structs.replace(sound, fit=structs.replace(fit, **each)) for each in changes]
    for question in questions:
        with pytest.raises(PpmlError, match="A question"):
            site.cost(question)


@pytest.mark.parametrize(
    ("kind", "change", "fault"),
    [
        ("classes", "y = 1 - y", "coded backwards"),
        ("classes", "pressure = pressure / 7.5", "'pressure' lies far"),
        ("number", "y = y * 24", "'y' lies far"),
        ("survival", "days = days / 30", "'days' lies far"),
        *((kind, "y = y", None) for kind in SCHEMAS),
    ],
)
def test_the_check_names_an_outcome_coded_backwards_or_other_units_and_passes_a_sound_site(kind, change, fault):
    cohort, rounds = asked(kind)
    rows = replace(cohort, frame=cohort.frame.eval(change)).parts()[0]
    answer = TableSite(cohort.schema, rows, 0, SITES).answer(rounds[4])[-1]
    raised = [said for said, votes in zip(answer.faults, answer.values / answer.unit, strict=True) if votes > 0]
    assert len(raised) == bool(fault) and all(fault in said for said in raised)
