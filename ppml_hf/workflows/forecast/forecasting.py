"""Looking before spending: what each way to release a table would score."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

from ppml_hf.owner.gaussian import DEFAULT_DELTA, checked_delta
from ppml_hf.owner.table_summaries.batches import checked_batches
from ppml_hf.public.noised_rows.mechanism import Mechanism
from ppml_hf.public.privacy import MAX_EPSILON, checked_epsilon
from ppml_hf.public.reporting import progress
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.schema import MAX_BOUND, MAX_VALUES, Column, Schema
from ppml_hf.public.tables.source import Renaming
from ppml_hf.public.tables.values import spelling
from ppml_hf.workflows.forecast import simulation
from ppml_hf.workflows.forecast.result import CLEAR_ONLY, NO_PRIVACY, NOISED_ROWS, SUMMARY, Forecast, Score

if TYPE_CHECKING:
    from datasets import Dataset, IterableDataset
    from pandas import DataFrame

OTHER_EPSILONS = (0.5, 1.0, 2.0, 4.0)
MOST_ROWS, MOST_CELLS = 30_000, 500_000
FEWEST_PEOPLE, MOST_REPEATS = 10, simulation.FOLDS


def forecast_table(
    table: "DataFrame | Dataset | IterableDataset | str | Path",
    schema: Schema | Mapping[str, Any] | str | Path,
    epsilon: float,
    *,
    delta: float = DEFAULT_DELTA,
    person: str | None = None,
    rows_per_person: int = 1,
    skip_unlabelled: bool = False,
    epsilons: Sequence[float] = OTHER_EPSILONS,
    repeats: int | None = None,
    renaming: Renaming = None,
    encoding: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
) -> Forecast:
    """Simulate each way to release a table, and score its default classifier on held-out people. Nothing is spent.

    The result comes from plain rows, so it is private, and choosing by it is not covered by ε.

    Args:
        table: A DataFrame, one split of a dataset, or the path of a CSV, xlsx or Parquet file.
        schema: A `Schema`, its dict or its file.
        epsilon: The ε that you have in mind.
        delta: The δ of a summary.
        person: The column that names each row's person, if the schema has none.
        rows_per_person: For noised rows: how many of each person's would be released.
        skip_unlabelled: Leave out rows with no label or no person, instead of stopping.
        epsilons: Other values of ε to compare with.
        repeats: Simulated releases for each score. By default from 2 to 5, and fewer for a larger table.
        renaming: A map from your names of columns and values to the schema's, or its YAML file.
        encoding: A CSV file's encoding, if not UTF-8.
        header: Whether a file's first row holds the names, where there is a doubt.
        decimal: The decimal mark, where there is a doubt.

    Returns:
        A `Forecast`, with `scores[way][epsilon]`, `baselines["no privacy"]`, `recommendation` and `show()`.

    Example:
        >>> forecast = ppml_hf.forecast_table(frame, schema, epsilon=4, epsilons=[], repeats=2)
        >>> forecast.scores["summary"][4].mean > forecast.chance
        True
    """
    schema = Schema.of(schema).with_person(person)
    epsilon, delta, epsilons = checked_epsilon(epsilon), checked_delta(delta), list(map(checked_epsilon, epsilons))
    reading = {"encoding": encoding, "header": header, "renaming": renaming, "decimal": decimal}
    batches = checked_batches(table, schema, epsilon, skip_unlabelled, reading, _decoded)
    rows, total = _sample(batches, min(MOST_ROWS, MOST_CELLS // len(schema.released)))
    forecast = forecast_rows(rows, schema, epsilon, delta, epsilons, tuple(NOISED_ROWS), rows_per_person, repeats)
    if total > len(rows):
        sampled = f"Only {len(rows):,} of the {total:,} rows were used, so the whole table will lose less to the noise."
        return replace(forecast, method=f"{forecast.method} {sampled}")
    return forecast


def forecast_rows(
    rows: Rows,
    schema: Schema,
    epsilon: float,
    delta: float = DEFAULT_DELTA,
    epsilons: Sequence[float] = (),
    spends: Sequence[str] = tuple(NOISED_ROWS),
    rows_per_person: int = 1,
    repeats: int | None = None,
) -> Forecast:
    """`forecast_table`, of rows that are typed already."""
    classes = len(np.unique(np.asarray(rows.labels)))
    if rows.person_numbers().max() + 1 < FEWEST_PEOPLE or classes < 2:
        return Forecast(epsilon, {}, {}, 1 / len(schema.classes), (), "")
    ranged = replace(schema, columns=tuple(_with_range(column, rows) for column in schema.columns))
    epsilons, generator = sorted({epsilon, *epsilons}), np.random.default_rng(0)
    effort = len(schema.released) * (len(schema.classes) + len(rows) / 2000)
    repeats = repeats or int(np.clip(300 / effort, 2, MOST_REPEATS))

    def answers(train: Rows, test: Rows) -> Iterator[tuple[str, float | None, simulation.Answers]]:
        for own in dict.fromkeys([*epsilons, MAX_EPSILON]):
            summary = simulation.simulated_summary(train, ranged, own, delta, generator)
            yield SUMMARY, own, simulation.bayes_of([summary], generator).probabilities(test).argmax(1)
        for spend in spends if schema.sensitive else ():
            for own in epsilons:
                mechanism = Mechanism(schema, own, spend, rows_per_person)
                yield NOISED_ROWS[spend], own, simulation.from_noised_rows([train], test, mechanism)
        if schema.clear:
            yield CLEAR_ONLY, None, simulation.from_plain_rows(train, test, schema, "clear_only")
        yield NO_PRIVACY, None, simulation.from_plain_rows(train, test, schema, "logistic")

    runs = defaultdict(list)
    with progress("Simulating", repeats) as advance:
        for train, test in islice(simulation.splits(rows, generator), repeats):
            for way, own, given in answers(train, test):
                runs[way, own].append(simulation.balanced_accuracy(test, given))
            advance(1)
    found = {key: Score(float(np.mean(own)), float(np.std(own))) for key, own in runs.items()}
    scores = {way: {e: found[way, e] for e in epsilons} for way, own in found if own is not None}
    baselines = {way: score for (way, own), score in found.items() if own is None}
    baselines[NO_PRIVACY] = max(baselines[NO_PRIVACY], found[SUMMARY, MAX_EPSILON], key=lambda score: score.mean)
    method = (
        f"Each is the mean ± standard deviation of {repeats} simulated releases of four fifths of your "
        f"{'people' if schema.person else 'rows'}, scored on the rest. Pooling with other owners does better."
    )
    return Forecast(epsilon, scores, baselines, 1 / classes, tuple(column.name for column in schema.clear), method)


def _with_range(column: Column, rows: Rows) -> Column:
    """A clear column may have no range, which a summary needs. The simulation takes one from the rows."""
    if not column.released or column.bounds or column.values:
        return column
    if column.type == "category":
        seen = {spelling(value): value for value in pc.unique(rows.features[column.name]).drop_null().to_pylist()}
        return replace(column, values=tuple(seen.values())[:MAX_VALUES] or ("none",))
    numbers = rows.numbers(column.name)
    numbers = numbers[np.abs(numbers) < MAX_BOUND / 2]
    low, high = np.percentile(numbers, [1, 99], method="nearest") if len(numbers) else (0, 1)
    return replace(column, type="real", bounds=(float(low), float(high if high > low else low + 1)))


def _decoded(rows: Rows) -> Rows:
    plain = [pa.field(f.name, pa.string()) if pa.types.is_dictionary(f.type) else f for f in rows.features.schema]
    return replace(rows, features=rows.features.cast(pa.schema(plain)))


def _sample(batches: Iterable[Rows], most: int) -> tuple[Rows, int]:
    """At most `most` rows, of people who are picked by a hash of their name, and the number of all rows."""
    kept, ranks, total = None, np.zeros(0, np.uint64), 0
    for rows in batches:
        names = total + np.arange(len(rows)) if rows.people is None else rows.people.to_numpy(zero_copy_only=False)
        ranks, total = np.r_[ranks, hash_array(names)], total + len(rows)
        lowest = np.sort(np.argpartition(ranks, min(most, len(ranks) - 1))[:most]) if len(ranks) else ranks
        kept, ranks = (rows if kept is None else _joined(kept, rows)).take(lowest), ranks[lowest]
    assert kept is not None
    return kept, total


def _joined(first: Rows, second: Rows) -> Rows:
    people = None if first.people is None else pa.concat_arrays([first.people, second.people])
    return Rows(pa.concat_tables([first.features, second.features]), np.r_[first.labels, second.labels], people)
