"""A site's answers about the selections of a plan.

The guarantee. The plan follows from the study file alone. Whether a row is in a selection, and what it is in a period
of follow-up, follows from that row's own cells. So adding a person adds only that person's rows, to some selections,
and changes nobody else's.

- `OfSelection` and `CheckOfSelection` are answered by a regression's site that holds those rows. It bounds a person
  whatever rows they have, and its sensitivity stands.
- `Flow` counts each person in at most one bin, which their own rows decide. A person moves it by at most 1.

Every question is charged its own share, so nothing rests on two selections being apart.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from ppml_hf.analyses.effects.periods import Period, period_rows, period_schema
from ppml_hf.analyses.effects.plan import EVERYONE, SITE, Plan, Selection
from ppml_hf.analyses.effects.questions import CheckOfSelection, Flow, OfSelection
from ppml_hf.analyses.histograms.site import PERSON
from ppml_hf.analyses.owner.answering import Answer
from ppml_hf.analyses.owner.gate import Cost
from ppml_hf.analyses.regression.families import has_event
from ppml_hf.analyses.regression.owner.cohort import TableSite
from ppml_hf.analyses.regression.questions import Derivative
from ppml_hf.analyses.regression.site import RegressionSite
from ppml_hf.data.tables.criteria import Criterion, meets
from ppml_hf.data.tables.outcomes import Survival
from ppml_hf.data.tables.rows import Rows
from ppml_hf.errors import PpmlError
from ppml_hf.storage.records import Integers

PlanQuestion = OfSelection | CheckOfSelection | Flow


class PlanSite:
    """`sources` has the rows of each of the plan's sources. `model` answers for a model that the study trains too."""

    def __init__(
        self, plan: Plan, sources: Sequence[Rows], place: int, names: Sequence[str], model: TableSite | None = None
    ) -> None:
        self.questions: Any = PlanQuestion | model.questions if model else PlanQuestion
        self._model, self._sites, self._flows = model, [], []
        for number, selection in enumerate(plan.selections):
            rows, criteria = sources[selection.source], plan.sources[selection.source].criteria
            selected = selected_rows(plan, selection, rows, names[place])
            self._sites.append(TableSite(selection.schema, selected, place, len(names)))
            if number == EVERYONE:
                steps = [[criterion] for criterion in criteria]
            else:
                rows = rows.take(np.flatnonzero(meets(rows, criteria)))
                steps = [list(selection.criteria), list(selection.known)]
            self._flows.append(_flow(rows, steps, has_event(rows, selection.schema)))

    def cost(self, question: Any) -> Cost:
        """It reads no row, and refuses a question that does not fit the plan."""
        if self._model and not isinstance(question, PlanQuestion):
            return self._model.cost(question)
        if question.selection >= len(self._sites):
            raise PpmlError("A question names a selection that the study's plan lacks.")
        if isinstance(question, Flow):
            return Cost(values=len(self._flows[question.selection]), work=1)
        site = self._sites[question.selection]
        if period := _period(question):
            outcome = site.regression.schema.outcome
            is_of_follow_up = isinstance(outcome, Survival) and 0 <= period[0] < period[1] <= outcome.horizon
            if not (is_of_follow_up and isinstance(question.asked, Derivative)):
                raise PpmlError("A question names a period that is no part of a regression's follow-up.")
        return site.cost(question.asked)

    def answer(self, questions: Sequence[Any]) -> list[Answer]:
        answers: list[Answer] = []
        for (selection, period), run in groupby(questions, _addressee):  # those of one fit share their work
            asked = list(run)
            if selection is not None:
                answers += self._answering(selection, period).answer([question.asked for question in asked])
            else:
                answers += map(self._other, asked)
        return answers

    def _answering(self, selection: int, period: Period | None) -> TableSite | RegressionSite:
        if not period:
            return self._sites[selection]
        whole = self._sites[selection].regression
        schema, rows = period_schema(whole.schema, period), period_rows(whole.rows, period)
        return RegressionSite(schema, rows, whole.place, whole.sites)

    def _other(self, question: Any) -> Answer:
        if isinstance(question, Flow):
            return Answer(self._flows[question.selection] * PERSON, PERSON, PERSON)
        assert self._model
        return self._model.answer([question])[0]


def _period(question: Any) -> Period | None:
    return question.period if isinstance(question, OfSelection) else None


def _addressee(question: Any) -> tuple[int | None, Period | None]:
    is_passed_on = isinstance(question, OfSelection | CheckOfSelection)
    return question.selection if is_passed_on else None, _period(question)


def selected_rows(plan: Plan, selection: Selection, rows: Rows, site: str) -> Rows:
    """Of the rows of the selection's source at that site."""
    criteria = *plan.sources[selection.source].criteria, *selection.criteria, *selection.known
    rows = rows.take(np.flatnonzero(meets(rows, criteria)))
    cells = dict(zip(rows.features.column_names, rows.features.columns, strict=True))
    if selection.has_site_column:
        cells[SITE] = pa.array([site] * len(rows), pa.string())
    return replace(rows, features=pa.table({column.name: cells[column.name] for column in selection.schema.released}))


def _flow(rows: Rows, steps: Sequence[Sequence[Criterion]], events: np.ndarray) -> Integers:
    """A person gets as far as the best of their rows, and has the event if a row that stays has it."""
    reached, stays = np.zeros(len(rows), np.int64), np.ones(len(rows), bool)
    for criteria in steps:
        stays &= meets(rows, criteria)
        reached += stays
    people = rows.person_numbers()
    farthest = np.zeros(people.max(initial=-1) + 1, np.int64)
    np.maximum.at(farthest, people, reached + (stays & events))
    return np.bincount(farthest, minlength=len(steps) + 2).astype(np.int64)
