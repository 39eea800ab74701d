"""Reading an owner's table batch by batch, and telling the owner what does not fit the schema."""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppml_hf.owner.tables.judging.second_look import unmarked_person
from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.reporting import progress, say, warn
from ppml_hf.public.tables.rows import Rows, typed_rows
from ppml_hf.public.tables.schema import Column, Schema
from ppml_hf.public.tables.source import Cells, table_batches

Result = TypeVar("Result")
MOST_THREADS = 4  # each holds a batch in memory
MANY_STRAYS = 0.1  # of a column's cells


def checked_batches(
    table: Any,
    schema: Schema,
    epsilon: float,
    skip_unlabelled: bool,
    reading: Mapping[str, Any],
    convert: Callable[[Rows], Result],
) -> Iterator[Result]:
    """Each batch, typed and converted in a thread. What the owner should know of the cells is told at the end."""

    def work(cells: Cells) -> tuple[Result, int, int, dict[str, int]]:
        rows = typed_rows(cells, schema, skip_unlabelled=skip_unlabelled, coded=True)
        strays = {column.name: _strays(rows, column) for column in schema.released}
        return convert(rows), cells.table.num_rows, len(rows), strays

    def batches() -> Iterator[Cells]:
        for cells in table_batches(table, schema=schema, **reading):
            if not cells.rows_before and (repeats := unmarked_person(cells, schema)):
                warn(repeats.caveat(epsilon))
            yield cells

    read, kept, strays = 0, 0, Counter[str]()
    with progress("Reading rows", None) as advance:
        for result, own_read, own_kept, own_strays in _in_threads(work, batches()):
            read, kept = read + own_read, kept + own_kept
            strays.update(own_strays)
            advance(own_read)
            yield result
    if not kept:
        raise PpmlError(f"None of the table's {read:,} rows has both a label and a person.")
    _report(schema, read, kept, +strays)


def _strays(rows: Rows, column: Column) -> int:
    """Cells that hold something outside the column's public range."""
    if column.bounds:
        numbers = rows.numbers(column.name)
        return int(np.count_nonzero(numbers < column.bounds[0]) + np.count_nonzero(numbers > column.bounds[1]))
    if not column.values:  # a dry run takes clear columns, which need no range
        return 0
    cells = rows.features[column.name].combine_chunks()
    unlisted = pc.invert(pc.is_in(cells.dictionary, pa.array(column.values)))
    return unlisted.take(cells.indices).true_count if unlisted.true_count else 0


def _report(schema: Schema, read: int, kept: int, strays: Counter[str]) -> None:
    say(f"Read {read:,} rows" + (f", and left out {read - kept:,} with no label or person." if kept < read else "."))
    if strays:
        counts = listing((f"{name} {count:,}" for name, count in strays.most_common()), 12)
        say(f"Cells outside the schema's ranges, which count at the nearest bound or as unlisted: {counts}.")
    if many := [name for name, count in strays.items() if count > MANY_STRAYS * kept]:
        warn(
            f"Over {MANY_STRAYS:.0%} of the cells of {listing(many)} are outside the schema's range. Check their units "
            f"and spellings, and translate values with {argument('renaming')}."
        )


def _in_threads(work: Callable[[Cells], Result], batches: Iterable[Cells]) -> Iterator[Result]:
    """In order, and with only a few batches ahead. `Executor.map` would read the whole table first."""
    threads, running = min(os.cpu_count() or 1, MOST_THREADS), deque[Future[Result]]()
    with ThreadPoolExecutor(threads) as pool:
        for cells in batches:
            running.append(pool.submit(work, cells))
            if len(running) > threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)
