"""Naive Bayes that knows the noise. It estimates each class's clean distribution, and weighs classes equally."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ppml_hf.data.tables import values
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Column, Schema
from ppml_hf.models.tables.features import finite_numbers
from ppml_hf.noised_rows.mechanism import USUAL_SPREAD
from ppml_hf.noised_rows.release import OwnerRows
from ppml_hf.storage.records import Floats, Integers, checked

CLASS_SPREAD = 0.7  # the prior: a category's share in a class strays by about this factor from its pooled share
# The priors for a number. Each is a share of a variance: that which is expected before any row, or that of all classes.
LEAST_CLASS_VARIANCE = 1 / 50  # of the classes' means: they differ a little in any case
POOLED_DOUBT = 1 / 2  # the standard deviation of the pooled variance around the expected one
LEAST_POOLED = 1 / 10  # taking the noise off can leave a variance near or below zero
CLASS_DOUBT = 1 / 10  # the standard deviation of a class's variance around the pooled one
LEAST_OF_A_CLASS = 1 / 4  # a class that seemed much narrower than the others would win or lose every row
TINY = 1e-9  # keeps a class or a value with no rows from a division by zero, or a logarithm of it
CONSTANT = 1e-200  # a variance below this has a square that is zero in floating point
ALWAYS_REDRAWN = 1 - 1e-12  # such cells tell nothing, and undoing their noise would divide by zero


@dataclass(frozen=True)
class DebiasedBayes:
    """Per column: for a number the rows `mean` and `variance`, by class; for a category, classes by values."""

    schema: Schema
    tables: dict[str, Floats]

    @classmethod
    def fit(cls, schema: Schema, parts: Sequence[OwnerRows]) -> "DebiasedBayes":
        tables = {}
        for column in schema.released:
            fit_column = _fit_category if column.type == "category" else _fit_number
            tables[column.name] = fit_column(column, parts, len(schema.outcome.classes))
        return cls(schema, tables)

    def to_dict(self) -> dict[str, Any]:
        return {name: table.tolist() for name, table in self.tables.items()}

    @classmethod
    def from_dict(cls, record: Any, schema: Schema) -> "DebiasedBayes":
        tables, classes = checked(record, dict[str, Floats], "debiased_bayes"), len(schema.outcome.classes)
        for column in schema.released:
            table = tables[column.name]
            if column.type == "category":
                fits = table.shape == (classes, len(column.values)) and not (table <= 0).any()
            else:
                fits = table.shape == (2, classes) and not (table[1] <= 0).any()
            if not fits:
                raise ValueError("its tables do not fit its schema")
        return cls(schema, tables)

    def sample(self, labels: Integers, generator: np.random.Generator) -> Rows:
        """An invented row of each of these classes."""
        columns = {}
        for column in self.schema.released:
            table = self.tables[column.name]
            if column.type != "category":
                columns[column.name] = pa.array(generator.normal(table[0, labels], np.sqrt(table[1, labels])))
            else:
                places = (table.cumsum(1)[labels, :-1] < generator.random((len(labels), 1))).sum(1)
                columns[column.name] = pa.array(column.values or [None], pa.string()).take(places)
        return Rows(pa.table(columns), labels)

    def scores(self, part: OwnerRows) -> Floats:
        """Noised rows are judged by how likely their noised cells are; a null cell says nothing."""
        scores = np.zeros((len(part.rows), len(self.schema.outcome.classes)))
        for column in self.schema.released:
            table = self.tables[column.name]
            if column.type == "category":
                redraw, listed = _channel(column, part)
                shares = (1 - redraw) * table + redraw / listed.sum().clip(1)
                codes = part.rows.codes(column)
                scores[codes >= 0] += np.log(shares.T[codes[codes >= 0]])
            else:
                numbers, noise = _numbers(column, part)
                if not noise and column.bounds:
                    numbers = numbers.clip(*column.bounds)
                variance = table[1] + noise
                scores -= np.nan_to_num((numbers[:, None] - table[0]) ** 2 / variance + np.log(variance)) / 2
        return scores


def _as_noised(column: Column, part: OwnerRows) -> Column | None:
    """The column as this part's owner noised it."""
    noised = part.mechanism.schema.sensitive if part.mechanism else []
    return next((sensitive for sensitive in noised if sensitive.name == column.name), None)


def _numbers(column: Column, part: OwnerRows) -> tuple[Floats, float]:
    noised, numbers = _as_noised(column, part), finite_numbers(part.rows, column)
    return numbers, part.mechanism.deviation(noised) ** 2 if noised and part.mechanism else 0.0


def _channel(column: Column, part: OwnerRows) -> tuple[float, NDArray[np.bool_]]:
    """The chance of a redraw, and which of the pooled values this part can show."""
    noised = _as_noised(column, part)
    if noised is None or part.mechanism is None:
        return 0.0, np.ones(len(column.values), bool)
    listed = set(map(values.spelling, noised.values))
    return part.mechanism.redraw(noised), np.array([values.spelling(value) in listed for value in column.values], bool)


def _shrunk(estimates: Floats, errors: Floats, centre: Any, spread: Any) -> Floats:
    """The posterior mean under a normal prior; `errors` and `spread` are variances."""
    return centre + (estimates - centre) * spread / (spread + errors)


def _fit_number(column: Column, parts: Sequence[OwnerRows], classes: int) -> Floats:
    pairs = [_numbers(column, part) for part in parts]
    x = np.concatenate([numbers for numbers, _ in pairs])
    noise = np.concatenate([np.full(len(numbers), variance) for numbers, variance in pairs])
    labels = np.concatenate([np.asarray(part.rows.labels) for part in parts])
    x, noise, labels = (array[~np.isnan(x)] for array in (x, noise, labels))
    alike = np.array([np.zeros(classes), np.ones(classes)])  # for a column that tells no class from another
    if not len(x):
        return alike
    prior = (column.span * USUAL_SPREAD) ** 2 if column.bounds and noise.any() else x.var()
    if prior < CONSTANT:
        return alike

    def by_class(terms: Floats) -> Floats:
        return np.bincount(labels, terms, classes).astype(float)

    weights = 1 / (prior + noise)
    precision = by_class(weights) + TINY / prior
    centre, means = np.average(x, weights=weights), by_class(weights * x) / precision
    # Classes differ as far as the data show beyond the noise.
    spread = max(np.mean(((means - centre) ** 2 - 1 / precision)[by_class(weights) > 0]), prior * LEAST_CLASS_VARIANCE)
    means = _shrunk(means, 1 / precision, centre, spread)
    # Noise adds its own variance, which is taken off again. A squared Laplace value has the variance 5σ⁴.
    weights = 1 / (2 * prior**2 + 4 * prior * noise + 5 * noise**2)
    squares = (x - means[labels]) ** 2 - noise
    pooled = _shrunk(np.average(squares, weights=weights), 1 / weights.sum(), prior, (prior * POOLED_DOUBT) ** 2)
    pooled = np.maximum(pooled, prior * LEAST_POOLED)
    precision = by_class(weights) + TINY / prior**2
    variances = _shrunk(by_class(weights * squares) / precision, 1 / precision, pooled, (pooled * CLASS_DOUBT) ** 2)
    return np.array([means, np.maximum(variances, pooled * LEAST_OF_A_CLASS)])


def _fit_category(column: Column, parts: Sequence[OwnerRows], classes: int) -> Floats:
    count = len(column.values)
    sums, precision = np.zeros((classes, count)), np.full((classes, count), TINY)
    if not count:
        return sums
    for part in parts:
        redraw, listed = _channel(column, part)
        if redraw > ALWAYS_REDRAWN:
            continue
        codes = part.rows.codes(column)
        cells = (np.asarray(part.rows.labels) * count + codes)[codes >= 0]
        seen = np.bincount(cells, minlength=classes * count).reshape(classes, count)
        # A value of true share f is seen with the share (1 − r)·f + r/k.
        usual = (seen.sum(0) + 1) / (seen.sum() + count + 1)
        weights = listed * (1 - redraw) ** 2 / (usual * (1 - usual))
        rows = seen.sum(1, keepdims=True)
        sums += weights * (seen - rows * redraw / listed.sum()) / (1 - redraw)
        precision += weights * rows
    error = 1 / precision.sum(0)
    pooled = _shrunk(sums.sum(0) * error, error, 1 / count, 1 / count)
    pooled = np.maximum(pooled, np.minimum(np.sqrt(error), 1 / count)).clip(TINY, 1)
    shares = _shrunk(sums / precision, 1 / precision, pooled, CLASS_SPREAD**2 * pooled**2)
    # A share that the noise hides is not known to be zero: it is at least half its own error, or half the pooled one.
    shares = np.maximum(shares, np.minimum(pooled, np.sqrt(1 / precision)) / 2)
    return shares / shares.sum(1, keepdims=True)
