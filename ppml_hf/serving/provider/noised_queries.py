"""Answering rows that arrive with noise or with withheld cells, by any classifier.

A classifier takes plain rows x, and a query brings noised ones z. So plain rows are imputed several times from
p(x | z) = Σ_c P(c | z) Π_j p(x_j | c, z_j), where p(x_j | c) comes from invented rows of each class c, and the
classifier's answers vote. Without noise that is its answer at home. A withheld cell is imputed like any other, so it
never counts as a missing one, which may well be a sign of health.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import softmax
from scipy.stats import laplace

from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Column
from ppml_hf.errors import PpmlError
from ppml_hf.models.tables.classifier import BAYES
from ppml_hf.models.tables.model import TableModel
from ppml_hf.noised_rows.bayes import DebiasedBayes
from ppml_hf.noised_rows.mechanism import RowNoise
from ppml_hf.noised_rows.release import OwnerRows, stored_rows
from ppml_hf.serving.wire import Outlook
from ppml_hf.storage.records import Floats, Integers

MOST_IMPUTATIONS, MOST_IMPUTED_CELLS = 31, 1_000_000
QUANTILES = np.linspace(0, 1, 17)
UNSEEN = 0.02  # the share of each class that is spread evenly, so that no cell rules a class out
INVENTED_ROWS, TRIED_ROWS = 10_000, 600


@dataclass(frozen=True)
class Bins:
    """One noised column, cut into bins. The last is that of a missing cell."""

    of_examples: Integers
    likelihoods: Floats  # queries by bins: p(z | x in the bin)
    guesses: Floats  # queries by bins: x, or a category's place among its values. NaN stands for missing


class NoisedQueries:
    def __init__(self, model: TableModel) -> None:
        self.model, self.examples = model, _invented_rows(model)
        self.labels = np.asarray(self.examples.labels)
        self.sizes = np.bincount(self.labels, minlength=len(model.schema.outcome.classes))

    def classify(self, rows: Rows, noise: RowNoise, name: str | None = None) -> Integers:
        if self.model.holds_rows and (name or self.model.best) == BAYES:  # it knows the noise itself
            return self.model.classify(OwnerRows(rows, noise), name).astype(np.int64)
        count = int(np.clip(MOST_IMPUTED_CELLS // (len(rows) * rows.features.num_columns), 1, MOST_IMPUTATIONS))
        answers = self.model.classify(OwnerRows(self._imputed(rows, noise, count)), name).reshape(count, -1)
        return np.array([np.bincount(votes).argmax() for votes in answers.T])

    def outlook(self, noise: RowNoise, name: str | None = None) -> Outlook:
        """What the noise costs on invented rows. No cell of the owner's is needed, so asking is free."""
        generator, chances = np.random.default_rng(0), 1 / self.sizes[self.labels]
        rows = self.examples.take(generator.choice(len(chances), TRIED_ROWS, p=chances / chances.sum()))
        plain = self.model.classify(OwnerRows(rows), name)
        noised = self.classify(_simulated(rows, noise, generator), noise, name)
        chance = 1 / int(np.count_nonzero(self.sizes))
        return Outlook(float(np.mean(noised == rows.labels)), float(np.mean(plain == rows.labels)), chance)

    @cached_property
    def _bayes(self) -> DebiasedBayes:
        return DebiasedBayes.fit(self.model.schema, [OwnerRows(self.examples)])

    def _imputed(self, rows: Rows, noise: RowNoise, count: int) -> Rows:
        """`count` plain versions of the rows, one after another. Classes weigh the same, as in the classifiers."""
        generator, noised = np.random.default_rng(0), noise.schema.sensitive
        clear = _with_columns(rows, {c.name: pa.nulls(len(rows), rows.features[c.name].type) for c in noised})
        evidence, columns = np.where(self.sizes > 0, self._bayes.scores(OwnerRows(clear)), -np.inf), []
        for column in noised:
            bins = (_category_bins if column.type == "category" else _number_bins)(column, rows, self.examples, noise)
            shares = np.zeros((len(self.sizes), bins.guesses.shape[1]))
            np.add.at(shares, (self.labels, bins.of_examples), (1 - UNSEEN) / self.sizes[self.labels])
            shares += UNSEEN / shares.shape[1]
            evidence += np.log(bins.likelihoods @ shares.T)
            columns.append((column, bins, shares))
        classes = [_drawn(softmax(evidence, axis=1), (number + 0.5) / count) for number in range(count)]
        imputed = {}
        for column, bins, shares in columns:
            drawn = [_drawn(bins.likelihoods * shares[guess], generator.random((len(rows), 1))) for guess in classes]
            imputed[column.name] = _cells(column, bins.guesses[np.arange(len(rows)), drawn].ravel())
        return _with_columns(rows.take(np.tile(np.arange(len(rows)), count)), imputed)


def _invented_rows(model: TableModel) -> Rows:
    """Labelled rows like those that the model learned from."""
    bayes, schema = model.classifiers.get(BAYES), model.schema
    if bayes and isinstance(bayes.scorer, DebiasedBayes):
        labels = np.resize(np.flatnonzero(model.prevalence), INVENTED_ROWS)
        return bayes.scorer.sample(labels, np.random.default_rng(0))
    shards = [pa.BufferReader(content) for name, content in model.files.items() if name.endswith(".parquet")]
    if not shards:
        raise PpmlError("This model takes no noised rows. Fetch it and run it at home, which costs no ε.")
    return stored_rows(pa.concat_tables(map(pq.read_table, shards)), schema)


def _drawn(weights: Floats, uniform: Floats | float) -> Integers:
    """A place in each row, by inverting its distribution function."""
    sums = weights.cumsum(1)
    return (sums[:, :-1] < uniform * sums[:, -1:]).sum(1)


def _category_bins(column: Column, rows: Rows, examples: Rows, noise: RowNoise) -> Bins:
    """p(z | x) = (1 − r)·[z = x] + r/k. A missing cell that the schema does not list became a uniform draw."""
    count, redraw = len(column.values), max(noise.redraw(column), 1e-12)
    likelihoods = (1 - redraw) * (rows.codes(column)[:, None] == np.arange(count + 1)) + redraw / count
    likelihoods[:, -1] = 1 / count
    likelihoods[np.asarray(rows.features[column.name].is_null())] = 1
    guesses = np.broadcast_to(np.r_[np.arange(count), np.nan], likelihoods.shape)
    return Bins(examples.codes(column) % (count + 1), likelihoods, guesses)


def _number_bins(column: Column, rows: Rows, examples: Rows, noise: RowNoise) -> Bins:
    """In steps of the noise's grid. p(z | bin) is the Laplace density's mean over the bin."""
    step, scale = column.span / column.steps, column.steps / noise.column_epsilon
    x, z = (((table.numbers(column.name) - column.low) / step).clip(0, column.steps) for table in (examples, rows))
    x, z, known = np.rint(x), z[:, None], ~np.isnan(x)
    # Each quantile has a bin to itself, since many people may share one value, such as a 0 that means "none".
    marks = np.quantile(np.r_[0, x[known], column.steps], QUANTILES, method="nearest")
    edges, middle = np.unique([marks - 0.5, marks + 0.5]), round(column.steps / 2)  # a missing number left as that
    lows, highs = np.r_[edges[:-1], middle - 0.5], np.r_[edges[1:], middle + 0.5]
    places, widths = np.where(known, np.searchsorted(edges, x) - 1, len(lows) - 1), highs - lows
    likelihoods = (laplace.cdf(z - lows, scale=scale) - laplace.cdf(z - highs, scale=scale)) / widths
    sums, sizes = (np.bincount(places[known], weights, len(lows)) for weights in (x[known], None))
    means = np.where(sizes > 0, sums / sizes.clip(1), (lows + highs) / 2)
    # Within a bin of width w, z counts by w²/12 against the noise's variance 2b².
    guesses = means + np.nan_to_num(z.clip(lows + 0.5, highs - 0.5) - means) * widths**2 / (widths**2 + 24 * scale**2)
    guesses[:, -1] = np.nan
    return Bins(places, np.nan_to_num(likelihoods, nan=1).clip(1e-200), column.low + step * guesses)


def _simulated(rows: Rows, noise: RowNoise, generator: np.random.Generator) -> Rows:
    """The rows as an owner would send them. This noise is seeded, and protects nothing."""
    noised, sent = noise.schema.sensitive, {}
    chosen = generator.integers(max(1, len(noised)), size=len(rows))
    for place, column in enumerate(noised):
        if column.type == "category":
            codes = rows.codes(column)
            redrawn = (codes < 0) | (generator.random(len(rows)) < noise.redraw(column))
            cells = np.where(redrawn, generator.integers(len(column.values), size=len(rows)), codes)
        else:
            shares = np.nan_to_num((rows.numbers(column.name) - column.low) / column.span, nan=0.5).clip(0, 1)
            cells = column.low + column.span * generator.laplace(shares, 1 / noise.column_epsilon)
        sent[column.name] = _cells(column, np.where((chosen == place) | (noise.spend == "split"), cells, np.nan))
    return _with_columns(rows, sent)


def _cells(column: Column, numbers: Floats) -> pa.Array:
    cells = pa.array(numbers, from_pandas=True)
    return pa.array(column.values).take(cells.cast(pa.int64())) if column.type == "category" else cells


def _with_columns(rows: Rows, columns: dict[str, pa.Array]) -> Rows:
    return Rows(pa.table({name: columns.get(name, rows.features[name]) for name in rows.features.column_names}), None)
