"""A site's table, scored by the models and columns that a study validates."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from ppml_hf.analyses.histograms.owner.cohort import cohort_of
from ppml_hf.data.tables.outcomes import Number, Survival
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.data.tables.source import Cells, CohortReading
from ppml_hf.errors import PpmlError
from ppml_hf.models.evaluation import Evaluation, NumberEvaluation, SurvivalEvaluation
from ppml_hf.models.scored import Scored
from ppml_hf.models.tables.reading import require_same_units
from ppml_hf.reporting import say
from ppml_hf.storage.records import Integers
from ppml_hf.studies.owner.cohort import Cohort, Seat
from ppml_hf.studies.study import Study
from ppml_hf.validation.candidates import Candidate
from ppml_hf.validation.owner.examples import ScoredExamples, memberships
from ppml_hf.validation.predicting import rehearse_tables, require_room, table_predictions
from ppml_hf.validation.site import Membership, Validated, ValidationSite


def open_cohort(study: Study, data: Any, seat: Seat, **reading: Unpack[CohortReading]) -> Cohort:
    rehearse_tables(study)

    def site(rows: Rows) -> ValidationSite:
        return scored_rows(study, rows, reading.get("as_is")).site(study, seat.place)

    return cohort_of(study, data, seat, site, site, **reading)


def scored_rows(study: Study, rows: Rows, as_is: Any = None) -> ScoredExamples:
    schema, candidates = study.schema, study.subject.candidates
    for model in filter(None, (candidate.table_model for candidate in candidates)):
        require_same_units(rows, model.origin.usual, Cells(pa.table({}), "the table", {"as_is": as_is}))
    places = np.flatnonzero(_have_every_score(candidates, rows))
    rows = rows.take(places)
    if isinstance(schema.outcome, Survival) and rows.entered is not None:
        first, rows = _from_first_entry(rows, schema.outcome)
        places = places[first]
    scored = {candidate.name: _scored(candidate, schema, rows) for candidate in candidates}
    return ScoredExamples(scored, Validated.of(schema.outcome), _groups(study, rows), places)


def table_memberships(study: Study, rows: Rows, place: int) -> list[Membership]:
    """For the validation of a model that the study trains."""
    require_room(study)
    return memberships(study, _groups(study, rows), place)


def _groups(study: Study, rows: Rows) -> Integers:
    if not (column := study.subject.grouping and study.subject.grouping.column):
        return np.full(len(rows), -1)
    return column.groups(rows.numbers(column.name)) if column.cuts else rows.codes(column)


def _have_every_score(candidates: list[Candidate], rows: Rows) -> Any:
    """All models must see the same people."""
    complete = np.ones(len(rows), bool)
    for column in filter(None, (candidate.column for candidate in candidates)):
        missing = np.isnan(rows.numbers(column.name))
        if missing.all() and len(rows):
            raise PpmlError(f"No row has a score in {column.name!r}, which the study validates. Check the export.")
        if missing.any():
            say(f"{missing.sum():,} row(s) have no score in {column.name!r}, and are left out for every model.")
        complete &= ~missing
    return complete


def _from_first_entry(rows: Rows, outcome: Survival) -> tuple[Integers, Rows]:
    """A person's stretches become one: from their first row, which gives the prediction, to their first event or exit.

    To weigh a person's rows by 1/m would count those for less who were followed longest, and so overstate the risk.
    """
    assert rows.entered is not None and rows.measured is not None and rows.labels is not None
    people, is_event = rows.person_numbers(), rows.labels == outcome.positive_number

    def of_each_person(*keys: Any) -> Integers:
        order = np.lexsort((*keys, people))
        return order[np.unique(people[order], return_index=True)[1]]

    first = of_each_person(rows.measured, rows.entered)
    last = of_each_person(np.where(is_event, rows.measured, -rows.measured), ~is_event)
    return first, replace(rows.take(first), labels=rows.labels[last], measured=rows.measured[last])


def _scored(candidate: Candidate, schema: Schema, rows: Rows) -> Scored:
    outcome, predicted, labels = schema.outcome, table_predictions(candidate, schema, rows), np.asarray(rows.labels)
    shared: dict[str, Any] = {"people": rows.person_numbers(), "most_rows": 1}
    if isinstance(outcome, Number):
        return NumberEvaluation(outcome.clipped(np.asarray(rows.measured)), predicted, **shared)
    if isinstance(outcome, Survival):
        times, events = outcome.censored(labels, np.asarray(rows.measured))
        return SurvivalEvaluation(times, events, predicted, outcome.horizon, rows.entered, **shared)
    answers = (predicted if candidate.column else predicted / candidate.centres()).argmax(1)
    return Evaluation(outcome.classes, labels, predicted, answers, outcome.positive_number, **shared)
