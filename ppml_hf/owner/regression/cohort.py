"""A site of a study of tables. It answers the questions of a regression and of the histograms' model alike."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ppml_hf.owner.answering import Answer
from ppml_hf.owner.gate import Cost
from ppml_hf.owner.regression.counting import CountingSite
from ppml_hf.owner.regression.site import RegressionSite
from ppml_hf.owner.studies.cohort import Cohort, Seat
from ppml_hf.owner.table_summaries import cohort as histograms
from ppml_hf.owner.table_summaries.site import SummarySite, bayes_work
from ppml_hf.owner.validation import Validated, ValidationSite
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.models.scored import Scored
from ppml_hf.public.regression.design import require_model
from ppml_hf.public.regression.equation import Equation, event_class
from ppml_hf.public.regression.questions import RegressionCheck, Scorer
from ppml_hf.public.studies.study import Study
from ppml_hf.public.table_models.model import TableModel
from ppml_hf.public.table_summaries.totals import summary_schema
from ppml_hf.public.tables.outcomes import Number
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.schema import Schema


class TableSite:
    """It hands each question to the site that bounds it."""

    questions: Any = RegressionSite.questions | CountingSite.questions | SummarySite.questions | RegressionCheck

    def __init__(self, schema: Schema, rows: Rows, place: int = 0, sites: int = 1) -> None:
        self.regression = RegressionSite(summary_schema(schema), rows, place, sites)
        self.counting = CountingSite(summary_schema(schema), rows)
        if isinstance(schema.outcome, Number):  # its unit is checked as that of any other column is
            features = rows.features.append_column(schema.label, pa.array(rows.measured))
            columns = (*schema.columns, schema.outcome.measure)
            schema, rows = (
                replace(schema, label=f"the {schema.label}", columns=columns),
                replace(rows, features=features),
            )
        self.summary = SummarySite.of(schema, rows)

    def cost(self, question: Any) -> Cost:
        return self.counting.cost(question) if isinstance(question, CountingSite.questions) else Cost(0, 0)

    def answer(self, questions: Sequence[Any]) -> list[Answer]:
        own = iter(self.regression.answer([q for q in questions if isinstance(q, RegressionSite.questions)]))
        return [next(own) if isinstance(q, RegressionSite.questions) else self._other(q) for q in questions]

    def _other(self, question: Any) -> Answer:
        if isinstance(question, CountingSite.questions):
            return self.counting.answer([question])[0]
        if not isinstance(question, RegressionCheck):
            return self.summary.answer([question])[0]
        schema, classes = self.regression.schema, len(self.regression.schema.outcome.classes)
        with np.errstate(all="ignore"):
            eta = _fitting(question.equation, schema).linear_predictor(self.regression.covariates, schema)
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
    site = site if scorer.equation.sites else None
    with np.errstate(all="ignore"):
        return TableModel.of_regression(schema, _fitting(scorer.equation, schema), scorer.rate).scored(rows, site=site)


def open_cohort(study: Study, data: Any, seat: Seat, **reading: Any) -> AbstractContextManager[Cohort]:
    schema = summary_schema(study.schema)
    require_model(schema, study.table.model if study.table else None)

    def validator(rows: Rows) -> ValidationSite:
        score = partial(scored, schema=schema, rows=rows, site=study.names[seat.place])
        work = partial(scorer_work, schema=schema, site=study.names[seat.place])
        return ValidationSite(Scorer, score, work, Validated.of(schema.outcome))

    site = partial(TableSite, study.schema, place=seat.place, sites=len(study.names))
    return nullcontext(histograms.cohort_of(study, data, seat, site, validator, **reading))
