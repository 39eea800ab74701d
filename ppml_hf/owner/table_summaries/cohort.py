"""A site's table, read for a study."""

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from ppml_hf.owner.answering import Site
from ppml_hf.owner.studies.cohort import Cohort, Seat
from ppml_hf.owner.table_summaries.site import SummarySite
from ppml_hf.owner.tables.batches import checked_rows
from ppml_hf.owner.validation import ValidationSite
from ppml_hf.public.models.evaluation import Evaluation
from ppml_hf.public.records import encoded
from ppml_hf.public.studies.study import Study
from ppml_hf.public.table_summaries.bayes import BayesFit
from ppml_hf.public.table_summaries.totals import summary_schema
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.schema import Schema


def open_cohort(study: Study, data: Any, seat: Seat, **reading: Any) -> AbstractContextManager[Cohort]:
    def validator(rows: Rows) -> ValidationSite:
        return ValidationSite(BayesFit, partial(scored, schema=study.schema, rows=rows))

    return nullcontext(cohort_of(study, data, seat, partial(SummarySite.of, study.schema), validator, **reading))


def cohort_of(
    study: Study,
    data: Any,
    seat: Seat,
    make_site: Callable[[Rows], Site],
    make_validator: Callable[[Rows], ValidationSite],
    person: str | None = None,
    **reading: Any,
) -> Cohort:
    """`reading` holds the options of `checked_rows`."""
    schema = study.schema.with_person(person)
    covered = *(column.name for column in summary_schema(schema).released), *schema.outcome.columns
    rows = checked_rows(data, schema, **reading)
    ids = range(len(rows)) if rows.people is None else rows.people.to_pylist()
    held = seat.held_out(ids)
    digest = hashlib.sha256(encoded([list(ids), rows.labels, rows.measured]))
    if rows.entered is not None:
        digest.update(rows.entered.tobytes())
    for column in schema.released:
        digest.update((rows.codes(column) if column.type == "category" else rows.numbers(column.name)).tobytes())
    return Cohort(
        make_site(rows.take(np.flatnonzero(~held))),
        make_validator(rows.take(np.flatnonzero(held))) if study.holdout else None,
        digest.hexdigest(),
        "person" if schema.person else "row",
        covered,
        f"{len(set(ids)):,} people in " * bool(schema.person) + f"{len(rows):,} rows",
    )


def scored(fit: BayesFit, schema: Schema, rows: Rows) -> Evaluation:
    bayes, outcome = fit.bayes(summary_schema(schema)), schema.outcome
    probabilities, predictions = bayes.probabilities(rows, fit.prevalence), bayes.probabilities(rows).argmax(1)
    labels, people = np.asarray(rows.labels), rows.person_numbers()
    return Evaluation(outcome.classes, labels, probabilities, predictions, outcome.positive_number, people=people)
