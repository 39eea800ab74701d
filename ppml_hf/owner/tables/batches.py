"""The one way to an owner's rows for a release. It refuses, before any ε is spent, what ε would not cover."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar, Unpack

import pyarrow as pa
import pyarrow.compute as pc

from ppml_hf.owner.tables.judging.second_look import Attendance, listed_identifiers
from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.people import require_distinct
from ppml_hf.public.reporting import progress, say
from ppml_hf.public.tables.fit import Fit, Fits, fits, require_fits
from ppml_hf.public.tables.rows import Rows, typed_rows
from ppml_hf.public.tables.schema import Schema
from ppml_hf.public.tables.source import Cells, Reading, open_table, table_batches

Result = TypeVar("Result")
MOST_THREADS = 4  # each holds a batch in memory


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

    def work(cells: Cells) -> tuple[Result, int, Fits, pa.Array | None]:
        rows = typed_rows(cells, schema, labelled, skip_unlabelled=skip_unlabelled, coded=True)
        ids = None if rows.people is None else pc.unique(rows.people)
        return convert(rows), len(rows), fits(rows, schema, cells), ids

    source = Cells(pa.table({}), "")  # the name and options of what was read, and the count of its rows

    def batches() -> Iterator[Cells]:
        nonlocal source
        # A person's rows may lie anywhere, so those that combine are read at once.
        whole = open_table(table, schema=schema, **reading) if schema.combine else table
        for cells in table_batches(whole, schema=schema, **reading):
            source = replace(cells, table=pa.table({}), rows_before=cells.rows_before + cells.table.num_rows)
            if not per_row:
                attendance.add(cells)
            advance(cells.table.num_rows)
            yield cells

    attendance, kept, found, people = Attendance(schema), 0, Fits(), []
    with progress("Reading rows", None) as advance:
        for result, count, own, ids in _in_threads(work, batches()):
            kept += count
            people += [] if ids is None else [ids]
            found = {column: found.get(column, Fit()) + fit for column, fit in own.items()}
            yield result
    if not kept:
        raise PpmlError(f"No row of {source.name} has a label{' and a person' * bool(people)}.")
    attendance.require_no_repeats(people, kept)
    if people:
        near_ids = source.reading.get("near_ids")
        require_distinct(pa.chunked_array(people), f"{schema.person!r} of {source.name}", near_ids)
    require_fits(found, source)
    _report(schema, source.rows_before, kept, found)


def checked_rows(
    table: Any,
    schema: Schema,
    *,
    dry_run: bool = False,
    per_row: bool = False,
    skip_unlabelled: bool = False,
    labelled: bool = True,
    **reading: Unpack[Reading],
) -> Rows:
    """The whole table, with categories as text."""

    def as_text(rows: Rows) -> Rows:
        columns = (own.cast(pa.string()) if pa.types.is_dictionary(own.type) else own for own in rows.features.columns)
        return replace(rows, features=pa.table(list(columns), rows.features.column_names))

    checks = {"dry_run": dry_run, "per_row": per_row, "skip_unlabelled": skip_unlabelled, "labelled": labelled}
    return Rows.joined(list(checked_batches(table, schema, as_text, **checks, **reading)))


def _report(schema: Schema, read: int, kept: int, found: Fits) -> None:
    if schema.combine:
        say(f"Read {read:,} rows, and combined them into {kept:,}.")
    else:
        say(
            f"Read {read:,} rows" + (f", and left out {read - kept:,} with no label or person." if kept < read else ".")
        )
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
