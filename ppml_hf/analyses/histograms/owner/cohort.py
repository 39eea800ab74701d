"""A site's table, read for a study."""

import hashlib
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, Unpack, cast

import numpy as np

from ppml_hf.analyses.histograms.bayes import BayesFit
from ppml_hf.analyses.histograms.questions import summary_schema
from ppml_hf.analyses.owner.answering import Site
from ppml_hf.data.tables.criteria import meets
from ppml_hf.data.tables.owner.batches import checked_rows
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.data.tables.source import CohortReading, ReleaseReading
from ppml_hf.errors import PpmlError, argument
from ppml_hf.models.evaluation import Evaluation
from ppml_hf.storage.records import encoded
from ppml_hf.studies.owner.cohort import Cohort, Seat, names_by_contents
from ppml_hf.studies.study import Study
from ppml_hf.validation.site import ValidationSite


def cohort_of(
    study: Study,
    data: Any,
    seat: Seat,
    make_site: Callable[[Rows], Site],
    make_validator: Callable[[Rows], ValidationSite],
    **reading: Unpack[CohortReading],
) -> Cohort:
    """Of the rows that meet the study's `include`."""
    assert study.table

    def site_of(tables: Sequence[Rows]) -> Site:
        return make_site(included(study, tables[0]))

    return cohort_of_tables(study, [study.table.reading_schema], data, seat, site_of, make_validator, **reading)


def included(study: Study, rows: Rows) -> Rows:
    assert study.table
    return rows.take(np.flatnonzero(meets(rows, study.table.criteria)))


def cohort_of_tables(
    study: Study,
    schemas: Sequence[Schema],
    data: Any,
    seat: Seat,
    make_site: Callable[[Sequence[Rows]], Site],
    make_validator: Callable[[Rows], ValidationSite] | None,
    **reading: Unpack[CohortReading],
) -> Cohort:
    """The data is read by each schema, of which the first is the study's. `make_site` gets the rows of each.

    Neither who is held out nor the fingerprint depends on the order of the rows.
    """
    person = reading.pop("person", None)
    schemas = [schema.with_person(person) for schema in schemas]
    covered = [name for schema in schemas for name in _covered(schema)]
    has_ids, is_split_alike = bool(schemas[0].person), len(schemas) > 1 and study.holdout
    if is_split_alike and not has_ids and reading.get("skip_unlabelled"):
        raise PpmlError(
            "Each of this study's schemas would leave out other rows, and nothing says which are one person's. Name "
            f"the column that does with {argument('person')}, so that whoever is held out is so in every analysis."
        )
    tables = [checked_rows(data, schema, **cast(ReleaseReading, reading)) for schema in schemas]
    digests = list(map(_row_digests, tables, schemas))
    if is_split_alike and not has_ids:  # no row was left out, so the tables' rows are the same, line by line
        digests = [list(map("".join, zip(*digests, strict=True)))] * len(tables)
    names = [
        names_by_contents(contents) if rows.people is None else rows.people.to_pylist()
        for rows, contents in zip(tables, digests, strict=True)
    ]
    held = list(map(seat.held_out, names))
    validating = included(study, tables[0].take(np.flatnonzero(held[0])))
    named_rows = sorted(zip(chain(*names), chain(*digests), strict=True))
    return Cohort(
        make_site([rows.take(np.flatnonzero(~is_held)) for rows, is_held in zip(tables, held, strict=True)]),
        make_validator(validating) if study.holdout and make_validator else None,
        hashlib.sha256(encoded(named_rows)).hexdigest(),
        "person" if has_ids else "row",
        tuple(dict.fromkeys(covered)),
        _in_words(tables[0], included(study, tables[0])),
    )


def _covered(schema: Schema) -> list[str]:
    return [*(column.name for column in summary_schema(schema).released), *schema.outcome.columns]


def _in_words(rows: Rows, kept: Rows) -> str:
    said = f"{len(rows):,} rows"
    if rows.people is not None:
        said = f"{len(set(rows.people.to_pylist())):,} people in {said}"
    return said if len(kept) == len(rows) else f"{said}, of which {len(kept):,} meet the study's `include`"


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
