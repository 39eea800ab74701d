"""A site's table, read for a study."""

import hashlib
from collections.abc import Callable
from typing import Any, Unpack, cast

import numpy as np

from ppml_hf.analyses.histograms.bayes import BayesFit
from ppml_hf.analyses.histograms.questions import summary_schema
from ppml_hf.analyses.owner.answering import Site
from ppml_hf.analyses.validation.site import ValidationSite
from ppml_hf.data.tables.owner.batches import checked_rows
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.data.tables.source import CohortReading, ReleaseReading
from ppml_hf.models.evaluation import Evaluation
from ppml_hf.storage.records import encoded
from ppml_hf.studies.owner.cohort import Cohort, Seat, names_by_contents
from ppml_hf.studies.study import Study


def cohort_of(
    study: Study,
    data: Any,
    seat: Seat,
    make_site: Callable[[Rows], Site],
    make_validator: Callable[[Rows], ValidationSite],
    **reading: Unpack[CohortReading],
) -> Cohort:
    """Neither who is held out nor the fingerprint depends on the order of the rows."""
    schema = study.schema.with_person(reading.pop("person", None))
    covered = *(column.name for column in summary_schema(schema).released), *schema.outcome.columns
    rows = checked_rows(data, schema, **cast(ReleaseReading, reading))
    digests = _row_digests(rows, schema)
    people = names_by_contents(digests) if rows.people is None else rows.people.to_pylist()
    held = seat.held_out(people)
    return Cohort(
        make_site(rows.take(np.flatnonzero(~held))),
        make_validator(rows.take(np.flatnonzero(held))) if study.holdout else None,
        hashlib.sha256(encoded(sorted(zip(people, digests, strict=True)))).hexdigest(),
        "person" if schema.person else "row",
        covered,
        f"{len(set(people)):,} people in {len(rows):,} rows" if schema.person else f"{len(rows):,} rows",
    )


def _row_digests(rows: Rows, schema: Schema) -> list[str]:
    """Each is made of that row's cells alone, as they were read."""
    columns = [rows.codes(c) if c.type == "category" else rows.numbers(c.name) for c in schema.released]
    outcomes = [part for part in (rows.labels, rows.measured, rows.entered) if part is not None]
    cells = np.column_stack([*columns, *outcomes]).astype("<f8")
    cells = np.where(np.isnan(cells), np.nan, cells + 0.0)  # one pattern of bits for a missing cell, and one for ±0
    return [hashlib.blake2b(row.tobytes(), digest_size=16).hexdigest() for row in cells]


def scored(fit: BayesFit, schema: Schema, rows: Rows) -> Evaluation:
    bayes, outcome = fit.bayes(summary_schema(schema)), schema.outcome
    probabilities, predictions = bayes.probabilities(rows, fit.prevalence), bayes.probabilities(rows).argmax(1)
    labels, people = np.asarray(rows.labels), rows.person_numbers()
    return Evaluation(outcome.classes, labels, probabilities, predictions, outcome.positive_number, people=people)
