"""The one way to an owner's rows for a release. It refuses, before any ε is spent, what ε would not cover."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, Generic, TypeVar, Unpack

import pyarrow as pa
import pyarrow.compute as pc

from ppml_hf.data.people import require_distinct
from ppml_hf.data.tables.attrition import Attrition
from ppml_hf.data.tables.fit import Fit, Fits, fits, require_fits, require_true_zeros
from ppml_hf.data.tables.outcomes import Survival
from ppml_hf.data.tables.owner.judging.events import require_event_as_positive
from ppml_hf.data.tables.owner.judging.second_look import Attendance, listed_identifiers
from ppml_hf.data.tables.owner.judging.stretches import require_true_stretches
from ppml_hf.data.tables.rows import Rows, attrition_of, combined_rows, complete_rows, every_row, require_even_losses
from ppml_hf.data.tables.schema import Schema
from ppml_hf.data.tables.source import Cells, Reading, ReleaseReading, open_table, table_batches
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.reporting import progress, say

Result = TypeVar("Result")
MOST_THREADS = 4  # each holds a batch in memory


@dataclass(frozen=True)
class Batch(Generic[Result]):
    """Some rows as their caller wants them, and what the checks of the whole table need of them."""

    converted: Result
    kept: int
    fits: Fits
    people: pa.Array | None  # each id once
    attrition: Attrition | None


def checked_batches(
    table: Any,
    schema: Schema,
    convert: Callable[[Rows], Result],
    *,
    dry_run: bool = False,
    per_row: bool = False,
    skip_unlabelled: bool = False,
    labelled: bool = True,
    **reading: Unpack[Reading],
) -> Iterator[Result]:
    """Each batch, typed and converted in a thread. Read to the end before charging, as some refusals come there."""
    if schema.combine and not schema.person:
        raise PpmlError(f"`combine` needs a column in the role `person`. Add it, or name it with {argument('person')}.")
    if not dry_run:
        schema.require_public()
        if listed := listed_identifiers(schema):
            raise PpmlError(listed[0])

    def work(cells: Cells) -> Batch[Result]:
        rows = every_row(cells, schema, labelled, coded=True)
        if labelled and isinstance(schema.outcome, Survival):
            require_event_as_positive(schema.outcome, cells)
            require_true_stretches(rows, schema, schema.outcome, cells)
        rows = combined_rows(rows, schema, cells, skip_unlabelled)
        require_even_losses(rows, schema, cells)
        attrition = attrition_of(rows, schema) if labelled else None
        if attrition and not skip_unlabelled:  # before a refusal that would advise leaving the blanks out
            attrition.require_no_blank_class(cells.name)
        rows = complete_rows(rows, schema, cells, skip_unlabelled)
        people = None if rows.people is None else pc.unique(rows.people)
        return Batch(convert(rows), len(rows), fits(rows, schema, cells), people, attrition)

    source = Cells(pa.table({}), "")  # the name and options of what was read, and the count of its rows

    def batches() -> Iterator[Cells]:
        nonlocal source
        # A person's rows may lie anywhere, so those that combine or follow each other in time are read at once.
        at_once = schema.combine or isinstance(schema.outcome, Survival)
        whole = open_table(table, schema=schema, **reading) if at_once else table
        for cells in table_batches(whole, schema=schema, **reading):
            source = replace(cells, table=pa.table({}), rows_before=cells.rows_before + cells.table.num_rows)
            if not per_row:
                attendance.add(cells)
            advance(cells.table.num_rows)
            yield cells

    attendance, kept, found = Attendance(schema), 0, Fits()
    people: list[pa.Array] = []
    attritions: list[Attrition] = []
    with progress("Reading rows", None) as advance:
        for batch in _in_threads(work, batches()):
            kept += batch.kept
            found = {column: found.get(column, Fit()) + fit for column, fit in batch.fits.items()}
            if batch.people is not None:
                people.append(batch.people)
            if batch.attrition:
                attritions.append(batch.attrition)
            yield batch.converted
    if not kept:
        raise PpmlError(f"No row of {source.name} has a label{' and a person' if people else ''}.")
    attendance.require_no_repeats(people, kept)
    if people:
        near_ids = source.reading.get("near_ids")
        require_distinct(pa.chunked_array(people), f"{schema.person!r} of {source.name}", near_ids)
    if labelled:
        attrition = reduce(add, attritions)
        attrition.require_even(source.name)
        attrition.require_no_blank_class(source.name)
        require_true_zeros(found, source)
    require_fits(found, source)
    _report(schema, source.rows_before, kept, found)


def checked_rows(
    table: Any, schema: Schema, *, dry_run: bool = False, labelled: bool = True, **reading: Unpack[ReleaseReading]
) -> Rows:
    """The whole table, with categories as text."""
    return Rows.joined(list(checked_batches(table, schema, _as_text, dry_run=dry_run, labelled=labelled, **reading)))


def _as_text(rows: Rows) -> Rows:
    columns = [
        cells.cast(pa.string()) if pa.types.is_dictionary(cells.type) else cells for cells in rows.features.columns
    ]
    return replace(rows, features=pa.table(columns, rows.features.column_names))


def _report(schema: Schema, read: int, kept: int, found: Fits) -> None:
    if schema.combine:
        say(f"Read {read:,} rows, and combined them into {kept:,}.")
    elif kept < read:
        say(f"Read {read:,} rows, and left out {read - kept:,} with no label or person.")
    else:
        say(f"Read {read:,} rows.")
    if strays := sorted(((fit.strays, column.name) for column, fit in found.items() if fit.strays), reverse=True):
        counts = listing((f"{name} {count:,}" for count, name in strays), 12)
        say(f"Cells outside the schema's ranges, which count at the nearest bound or as unlisted: {counts}.")


def _in_threads(work: Callable[[Cells], Result], batches: Iterable[Cells]) -> Iterator[Result]:
    """In order, and with only a few batches ahead. `Executor.map` would read the whole table first."""
    threads, running = min(os.cpu_count() or 1, MOST_THREADS), deque[Future[Result]]()
    with ThreadPoolExecutor(threads) as pool:
        for cells in batches:
            running.append(pool.submit(work, cells))
            if len(running) > threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)
