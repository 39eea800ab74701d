"""The dry run of a table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

from ppml_hf.analyses.histograms.planner import plan_summary
from ppml_hf.analyses.histograms.provider.bayes import fit_bayes
from ppml_hf.analyses.histograms.provider.population import Population
from ppml_hf.analyses.histograms.provider.training import SwampedError, plan_population
from ppml_hf.analyses.histograms.questions import TableSummary, summary_schema
from ppml_hf.analyses.histograms.site import SummarySite
from ppml_hf.analyses.owner.answering import answer_at_home
from ppml_hf.analyses.regression.owner.cohort import TableSite
from ppml_hf.analyses.regression.provider.training import choose, plan_sites
from ppml_hf.analyses.rounds import Planner
from ppml_hf.data.tables.owner.batches import checked_batches
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import MAX_BOUND, MAX_VALUES, Column, Schema
from ppml_hf.data.tables.source import Reading, ReleaseReading
from ppml_hf.data.tables.values import spelling
from ppml_hf.errors import listing
from ppml_hf.models.tables.classifier import BAYES, Classifier
from ppml_hf.models.tables.model import TableModel
from ppml_hf.noised_rows.mechanism import RowNoise
from ppml_hf.noised_rows.owner.sanitize import sanitize_rows
from ppml_hf.noised_rows.provider.training import fit_model
from ppml_hf.noised_rows.release import OwnerRows
from ppml_hf.privacy.epsilon import MAX_EPSILON
from ppml_hf.privacy.owner.gaussian import DEFAULT_DELTA, Gaussian, SimulatedGaussian
from ppml_hf.reporting import say
from ppml_hf.storage.records import Integers
from ppml_hf.summaries.provider.alignment import aligned
from ppml_hf.workflows.forecast.dry_run import Answers, Trial, Way, dry_run
from ppml_hf.workflows.forecast.result import CLEAR_ONLY, NO_PRIVACY, NOISED_ROWS, STUDY, SUMMARY, Forecast

if TYPE_CHECKING:
    from datasets import Dataset, IterableDataset
    from pandas import DataFrame

OTHER_EPSILONS = (0.5, 1.0, 2.0, 4.0)
MOST_ROWS, MOST_CELLS = 30_000, 500_000
SECONDS_A_HISTOGRAM, ROWS_A_HISTOGRAM = 1 / 200, 2000  # to fit one class's, and the rows that take as long to count


def forecast_table(
    table: "DataFrame | Dataset | IterableDataset | str | Path",
    schema: Schema | Mapping[str, Any] | str | Path,
    epsilon: float,
    *,
    delta: float = DEFAULT_DELTA,
    person: str | None = None,
    per_row: bool = False,
    rows_per_person: int = 1,
    skip_unlabelled: bool = False,
    epsilons: Sequence[float] = OTHER_EPSILONS,
    repeats: int | None = None,
    **reading: Unpack[Reading],
) -> Forecast:
    """Simulate each way to release a table, and score its default classifier on held-out people. Nothing is spent.

    The result comes from plain rows, so it is private, and choosing by it is not covered by ε.

    Args:
        table: A DataFrame, one split of a dataset, or the path of a file.
        schema: A `Schema`, its dict or its file. A draft will do.
        epsilon: The ε that you have in mind.
        delta: The δ of a summary.
        person: The column that names each row's person, if the schema has none.
        per_row: Take each row for a person, though people repeat.
        rows_per_person: For noised rows: how many of each person's would be released.
        skip_unlabelled: Leave out rows with no label or no person, instead of stopping.
        epsilons: Other values of ε to compare with.
        repeats: Simulated releases for each score. By default from 2 to 5, and fewer for a larger table.
        **reading: How to read the table, as for `plan_table`.

    Returns:
        A `Forecast`, with `scores[way][epsilon]`, `baselines["no privacy"]`, `recommendation` and `show()`.

    Example:
        >>> forecast = ppml_hf.forecast_table(frame, schema, epsilon=4, epsilons=[], repeats=2)
        >>> forecast.scores["summary"][4].mean > forecast.chance
        True
    """
    schema = Schema.of(schema).with_person(person)
    schema.require_classes("A dry run")
    rows, share = sampled_rows(table, schema, per_row=per_row, skip_unlabelled=skip_unlabelled, **reading)
    trials = TableTrials(rows, schema, rows_per_person)
    return dry_run(trials, epsilon, epsilons, delta=delta, share=share, repeats=repeats)


@dataclass(frozen=True)
class TableTrials:
    rows: Rows
    schema: Schema
    rows_per_person: int = 1  # of noised rows
    model: str | None = None  # a study's
    spend: str | None = None  # of noised rows

    @property
    def classes(self) -> Sequence[str]:
        return self.schema.outcome.classes

    @property
    def labels(self) -> Integers:
        return np.asarray(self.rows.labels)

    @cached_property
    def people(self) -> Integers:
        return self.rows.person_numbers()

    @property
    def effort(self) -> float:
        return SECONDS_A_HISTOGRAM * len(self.schema.released) * (len(self.classes) + len(self.rows) / ROWS_A_HISTOGRAM)

    @cached_property
    def ways(self) -> dict[str, Way]:
        clear = listing(["label", *(column.name for column in self.schema.clear)], 4)
        ways = {STUDY: Way(self._study), SUMMARY: Way(self._summaries)}
        if self.schema.sensitive:
            ways[NOISED_ROWS] = Way(self.noised_rows, clear)
        if self.schema.clear:
            ways[CLEAR_ONLY] = Way(lambda trial: self.plain(trial, "clear_only"), clear, private=False)
        return ways | {NO_PRIVACY: Way(self.plain, "everything", private=False, otherwise=self._without_noise)}

    @cached_property
    def _ranged(self) -> Schema:
        return replace(self.schema, columns=tuple(_with_range(column, self.rows) for column in self.schema.columns))

    def _study(self, trial: Trial) -> Answers:
        count, noise = len(trial.sites), trial.noise()
        sites = [TableSite(self._ranged, self.rows.take(held), place, count) for place, held in enumerate(trial.sites)]
        try:
            model = answer_at_home(plan_classifier(self._ranged, count, noise.scale(1, 1), self.model), sites, noise)
        except SwampedError:
            return np.zeros(len(trial.test), np.int64)
        return model.classify(OwnerRows(self.rows.take(trial.test)))

    def pooled(self, trial: Trial) -> Population:
        """The population that a provider estimates from a summary of each site."""
        summaries = [_summary(self.rows.take(held), self._ranged, trial.noise(shared=False)) for held in trial.sites]
        return Population.of(aligned(summaries, summaries[0].schema))

    def _summaries(self, trial: Trial) -> Answers:
        return fit_bayes(self.pooled(trial), trial.generator).probabilities(self.rows.take(trial.test)).argmax(1)

    def _without_noise(self, trial: Trial) -> Answers:
        return self._summaries(replace(trial, sites=[trial.training], epsilon=MAX_EPSILON, size=1))

    def noised_rows(self, trial: Trial) -> Answers:
        """By the classifier that `pool` would usually choose. Its own choice needs a slow cross-validation."""
        noise = RowNoise(self.schema, trial.epsilon, self.spend, self.rows_per_person)
        released = OwnerRows(sanitize_rows(self.rows.take(trial.training), noise)[0], noise)
        name = BAYES if len(self.schema.sensitive) > len(self.schema.clear) else "logistic"
        return fit_model([released], [name]).classify(OwnerRows(self.rows.take(trial.test)))

    def plain(self, trial: Trial, name: str = "logistic") -> Answers:
        training = OwnerRows(self.rows.take(trial.training), RowNoise(self.schema, MAX_EPSILON, "split"))
        return fit_model([training], [name]).classify(OwnerRows(self.rows.take(trial.test)), name)


def plan_classifier(schema: Schema, sites: int, noise: float, wanted: str | None = None) -> Planner[TableModel]:
    """The rounds of a study of classes, and its model without a card or a report."""
    is_regression, first = yield from choose(schema, wanted, sites, noise)
    if is_regression and first:
        fit = yield from plan_sites(summary_schema(schema), list(map(str, range(sites))), noise, first)
        return TableModel.of_regression(summary_schema(schema), fit.equation, fit.rate)
    begun = (first.census, first.budget) if first else (None, 1)
    summary, population, _ = yield from plan_population(schema, sites, noise, *begun)
    bayes = Classifier(fit_bayes(population, np.random.default_rng(0)))
    return TableModel(summary.schema, {BAYES: bayes}, BAYES, population.prevalence)


def simulated_summary(
    rows: Rows, schema: Schema, epsilon: float, delta: float = DEFAULT_DELTA, seed: object = None
) -> TableSummary:
    return _summary(rows, schema, SimulatedGaussian(epsilon, delta, seed))


def _summary(rows: Rows, schema: Schema, noise: Gaussian) -> TableSummary:
    return answer_at_home(plan_summary(schema, noise.scale(1, 1)), [SummarySite.of(schema, rows)], noise)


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


def sampled_rows(table: Any, schema: Schema, **reading: Unpack[ReleaseReading]) -> tuple[Rows, float]:
    """As many rows as a dry run can take, and how many times as many the table has."""
    batches = checked_batches(table, schema, _decoded, dry_run=True, **reading)
    rows, total = _sample(batches, min(MOST_ROWS, MOST_CELLS // len(schema.released)))
    if total > len(rows):
        say(f"The dry run takes {len(rows):,} of the {total:,} rows, and scales the noise to match.")
    return rows, total / len(rows)


def _decoded(rows: Rows) -> Rows:
    plain = [pa.field(f.name, pa.string()) if pa.types.is_dictionary(f.type) else f for f in rows.features.schema]
    return replace(rows, features=rows.features.cast(pa.schema(plain)))


def _sample(batches: Iterable[Rows], most: int) -> tuple[Rows, int]:
    """At most `most` rows, of people who are picked by a hash of their name, and the number of all rows."""
    kept: list[Rows] = []
    ranks, total = np.zeros(0, np.uint64), 0
    for rows in batches:
        names = total + np.arange(len(rows)) if rows.people is None else rows.people.to_numpy(zero_copy_only=False)
        ranks, total = np.r_[ranks, hash_array(names)], total + len(rows)
        lowest = np.sort(np.argpartition(ranks, min(most, len(ranks) - 1))[:most]) if len(ranks) else ranks
        kept, ranks = [Rows.joined([*kept, rows]).take(lowest)], ranks[lowest]
    return kept[0], total
