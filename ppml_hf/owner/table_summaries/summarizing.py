"""From a table to a summary: read once, checked, noised and charged."""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppml_hf.owner.accounts import Charge
from ppml_hf.owner.gaussian import DEFAULT_DELTA, ExactGaussian, release_terms
from ppml_hf.owner.ledger import SHARED_ACCOUNT, Spending
from ppml_hf.owner.saving import hand_out
from ppml_hf.owner.table_summaries.mechanism import noisy_totals
from ppml_hf.owner.table_summaries.tally import Coded, Tally
from ppml_hf.owner.tables.judging.second_look import listed_identifiers, unmarked_person
from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.releases.release import Release
from ppml_hf.public.reporting import progress, say, warn
from ppml_hf.public.storage import layouts
from ppml_hf.public.storage.outputs import check_free
from ppml_hf.public.table_summaries.release import KIND, summary_schema, to_release
from ppml_hf.public.tables.rows import Rows, typed_rows
from ppml_hf.public.tables.schema import Column, Schema
from ppml_hf.public.tables.source import Cells, Renaming, table_batches

if TYPE_CHECKING:
    from datasets import Dataset, IterableDataset
    from pandas import DataFrame

Result = TypeVar("Result")
MOST_THREADS = 4  # each holds a batch in memory
MANY_STRAYS = 0.1  # of a column's cells


def summarize_table(
    table: "DataFrame | Dataset | IterableDataset | str | Path",
    schema: Schema | Mapping[str, Any] | str | Path,
    epsilon: float,
    *,
    delta: float = DEFAULT_DELTA,
    person: str | None = None,
    skip_unlabelled: bool = False,
    account: str = SHARED_ACCOUNT,
    budget: float | None = None,
    renaming: Renaming = None,
    encoding: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
) -> "Dataset":
    """Charge the ledger, and return a table's noisy totals, from which `pool` trains classifiers.

    Each person is protected as a whole by (ε, δ)-differential privacy: their values, their label, and whether they
    took part. The schema counts as public. The table is read once, in batches, so it may be a stream of any length.
    `forecast_table` shows what score to expect before any ε is spent.

    Args:
        table: A DataFrame, one split of a dataset, or the path of a CSV, xlsx or Parquet file.
        schema: A `Schema`, its dict or its file. Every column that is not dropped needs `bounds` or `values`.
        epsilon: The privacy loss ε, such as 1 or 4. Smaller protects more.
        delta: The small chance that the bound of ε fails.
        person: The column that names each row's person, if the schema has none. Without one, ε is per row.
        skip_unlabelled: Leave out rows with no label or no person, instead of stopping.
        account: The ledger account that is charged.
        budget: Refuse to take the account past this total ε. It is remembered.
        renaming: A map from your names of columns and values to the schema's, or its YAML file.
        encoding: A CSV file's encoding, if not UTF-8.
        header: Whether a file's first row holds the names, where there is a doubt.
        decimal: The decimal mark, where there is a doubt.

    Returns:
        A `Dataset` with a line for each total and none for a person, for `pool`, `save_release` or `push`.

    Example:
        >>> planned = ppml_hf.plan_table(frame, "ill")
        >>> summary = ppml_hf.summarize_table(frame, planned, epsilon=1)
        >>> summary[0]["statistic"], len(summary[0]["totals"])
        ('size', 2)
    """
    spending = Spending(account, budget)
    reading = {"renaming": renaming, "encoding": encoding, "header": header, "decimal": decimal}
    schema = Schema.of(schema).with_person(person)
    return summarize(table, schema, epsilon, delta, spending, skip_unlabelled, reading).to_dataset()


def summarize(
    table: Any,
    schema: Schema,
    epsilon: float,
    delta: float,
    spending: Spending,
    skip_unlabelled: bool,
    reading: Mapping[str, Any],
    out: Path | None = None,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> Release:
    """`reading` holds the options of `table_batches`."""
    noise = ExactGaussian(epsilon, delta)
    charge = charge_for(schema, noise.epsilon, noise.delta)
    paths = [table, reading.get("renaming"), spending.ledger.path, *inputs]
    if out is not None:
        check_free(out, layouts.release_of(KIND.name), overwrite, paths)
    spending.check(charge)
    published = summary_schema(schema)
    for caveat in (*published.caveats(), *listed_identifiers(published)):
        warn(caveat)

    def make() -> tuple[Release, Charge]:
        with Tally(published) as tally:
            for part in checked_batches(
                table, schema, epsilon, skip_unlabelled, reading, partial(Coded.of, schema=schema)
            ):
                tally.add(part)
            return to_release(noisy_totals(tally, noise), release_terms(noise), charge.unit), charge

    return hand_out(make, spending, out, overwrite, paths)


def charge_for(schema: Schema, epsilon: float, delta: float) -> Charge:
    covered = (*(column.name for column in summary_schema(schema).released), schema.label)
    return Charge(epsilon, "a table summary", delta, "person" if schema.person else "row", covered=covered)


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
    cells = rows.features[column.name]
    listed = pc.sum(pc.is_in(cells, pa.array(column.values))).as_py() if column.values else len(cells)
    return max(len(cells) - cells.null_count - (listed or 0), 0)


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
