"""A site of a study of tables. It answers the questions of a regression and of the histogram model alike."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from ppml_hf.analyses.histograms.owner import cohort as histograms
from ppml_hf.analyses.histograms.questions import summary_schema
from ppml_hf.analyses.histograms.site import SummarySite, bayes_work
from ppml_hf.analyses.owner.answering import Answer
from ppml_hf.analyses.owner.gate import Cost
from ppml_hf.analyses.regression.design import require_model
from ppml_hf.analyses.regression.equation import Equation, event_class
from ppml_hf.analyses.regression.owner.counting import CountingSite
from ppml_hf.analyses.regression.questions import Derivative, RegressionCheck, Scorer
from ppml_hf.analyses.regression.site import RegressionSite
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.data.tables.source import CohortReading
from ppml_hf.errors import PpmlError
from ppml_hf.models.scored import Scored
from ppml_hf.models.tables.model import TableModel
from ppml_hf.studies.owner.cohort import Cohort, Seat
from ppml_hf.studies.study import Study
from ppml_hf.validation.owner.tables import table_memberships
from ppml_hf.validation.site import Validated, ValidationSite

TERM_WORK = 16  # operations that a term of an equation takes for one row


class TableSite:
    """It hands each question to the site that bounds it."""

    questions: Any = RegressionSite.questions | CountingSite.questions | SummarySite.questions | RegressionCheck

    def __init__(self, schema: Schema, rows: Rows, place: int = 0, sites: int = 1) -> None:
        self.regression = RegressionSite(summary_schema(schema), rows, place, sites)
        self.counting = CountingSite(summary_schema(schema), rows)
        self.summary = SummarySite.of(schema, rows)

    def cost(self, question: Any) -> Cost:
        if not isinstance(question, RegressionCheck):
            return self._site_for(question).cost(question)
        votes = self.summary.votes_cost(question.medians)
        return replace(
            votes, work=votes.work + TERM_WORK * len(_fitting(question.equation, self.regression.schema).terms)
        )

    def answer(self, questions: Sequence[Any]) -> list[Answer]:
        # The regression's go together, as they share the work on one fit.
        sums = iter(self.regression.answer([question for question in questions if isinstance(question, Derivative)]))
        return [next(sums) if isinstance(question, Derivative) else self._other(question) for question in questions]

    def _site_for(self, question: Any) -> RegressionSite | CountingSite | SummarySite:
        if isinstance(question, Derivative):
            return self.regression
        return self.counting if isinstance(question, CountingSite.questions) else self.summary

    def _other(self, question: Any) -> Answer:
        if not isinstance(question, RegressionCheck):
            return self._site_for(question).answer([question])[0]
        schema, classes = self.regression.schema, len(self.regression.schema.outcome.classes)
        with np.errstate(all="ignore"):
            eta = question.equation.linear_predictor(self.regression.covariates, schema)
            is_event = np.arange(classes or 1) == event_class(schema)
            evidence = np.nan_to_num(np.outer(eta - question.typical, is_event))
            return self.summary.votes(question.medians, evidence, np.where(is_event, question.rate, 1 - question.rate))


def _fitting(equation: Equation, schema: Schema) -> Equation:
    if not equation.fits(schema):
        raise PpmlError("A question holds a model that does not fit the study's schema.")
    return equation


def scorer_work(scorer: Scorer, schema: Schema, site: str) -> int:
    """The operations that score one row. A model that `scored` could not run is refused."""
    if scorer.bayes:
        return bayes_work(scorer.bayes, schema)
    if not scorer.equation or not 0 < scorer.rate <= 1:
        raise PpmlError("The question that validates the model holds none.")
    if scorer.equation.sites and site not in scorer.equation.sites:
        raise PpmlError("The model to validate has no intercept for this site.")
    return sum(len(term.factors) for term in _fitting(scorer.equation, schema).terms)


def scored(scorer: Scorer, schema: Schema, rows: Rows, site: str | None) -> Scored:
    if scorer.bayes:
        return histograms.scored(scorer.bayes, schema, rows)
    assert scorer.equation  # `scorer_work` has refused any other
    site = site if site in scorer.equation.sites else None
    with np.errstate(all="ignore"):
        return TableModel.of_regression(schema, _fitting(scorer.equation, schema), scorer.rate).scored(rows, site=site)


def model_halves(study: Study, seat: Seat) -> tuple[Callable[[Rows], TableSite], Callable[[Rows], ValidationSite]]:
    """What makes the site that trains the study's model, and the one that validates it."""
    schema = summary_schema(study.schema)
    require_model(schema, study.table.wanted_model if study.table else None)

    def validator(rows: Rows) -> ValidationSite:
        score = partial(scored, schema=schema, rows=rows, site=study.names[seat.place])
        work = partial(scorer_work, schema=schema, site=study.names[seat.place])
        members = table_memberships(study, rows, seat.place)
        return ValidationSite(Scorer, score, work, Validated.of(schema.outcome), members)

    return partial(TableSite, study.schema, place=seat.place, sites=len(study.names)), validator


def open_cohort(
    study: Study, data: Any, seat: Seat, **reading: Unpack[CohortReading]
) -> AbstractContextManager[Cohort]:
    return nullcontext(histograms.cohort_of(study, data, seat, *model_halves(study, seat), **reading))
