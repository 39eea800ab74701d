"""The Tables tab's demo: one public table as noised rows and as a summary. No ledger is charged."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.datasets import load_breast_cancer

from ppml_hf.owner.gaussian import DEFAULT_DELTA
from ppml_hf.owner.noised_rows.sanitize import sanitize_rows
from ppml_hf.public.noised_rows.mechanism import RowNoise
from ppml_hf.public.privacy import epsilon_caveats, epsilon_in_words
from ppml_hf.public.table_summaries import levels
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.schema import Column, Schema
from ppml_hf.workflows.forecast.forecasting import forecast_rows
from ppml_hf.workflows.forecast.result import CLEAR_ONLY, NO_PRIVACY, NOISED_ROWS, SUMMARY, Score
from ppml_hf.workflows.forecast.simulation import simulated_summary

SCHEMA = Schema(
    "diagnosis",
    ("malignant", "benign"),
    (
        Column("worst radius", "sensitive", "real", (5, 40)),
        Column("worst concave points", "sensitive", "real", (0, 0.3)),
        Column("worst texture", "sensitive", "real", (10, 50)),
        Column("mean texture", "clear", "real", (5, 40)),
    ),
)
SHOWN_ROWS = np.arange(17, 23)  # of both classes
REPEATS = 5


@dataclass(frozen=True)
class Bin:
    """A range of one column, and how many patients of each class are in it."""

    title: str
    noisy: list[float]
    exact: list[int]


@dataclass(frozen=True)
class Comparison:
    mechanism: RowNoise
    row_count: int
    plain: list[dict[str, Any]]
    noised: list[dict[str, Any]]
    counted: str
    bins: list[Bin]
    scores: Mapping[str, Score]

    @property
    def largest_count(self) -> float:
        return max(1, *(count for own in self.bins for count in own.noisy))

    @property
    def meaning_for_rows(self) -> str:
        return self._meaning(condition="with the same clear cells and label")

    @property
    def meaning_for_summary(self) -> str:
        return self._meaning(delta=DEFAULT_DELTA)

    def _meaning(self, **terms: Any) -> str:
        epsilon = self.mechanism.epsilon
        return " ".join([epsilon_in_words(epsilon, "patient", **terms)[0], *epsilon_caveats(epsilon)])


def compare(epsilon: float, spend: str) -> Comparison:
    rows, mechanism, counted = _table(), RowNoise(SCHEMA, epsilon, spend), SCHEMA.released[0]
    shown = rows.take(SHOWN_ROWS)
    noised, order = sanitize_rows(shown, mechanism)
    cells = _cells(shown), _cells(noised.take(np.argsort(order)))
    return Comparison(mechanism, len(rows), *cells, counted.name, _bins(counted, epsilon), _scores(epsilon, spend))


@cache
def _table() -> Rows:
    data = load_breast_cancer()
    names = list(data.feature_names)
    return Rows(pa.table({c.name: data.data[:, names.index(c.name)] for c in SCHEMA.released}), data.target)


def _cells(rows: Rows) -> list[dict[str, Any]]:
    labels = pa.array([SCHEMA.classes[number] for number in np.asarray(rows.labels)])
    return rows.features.append_column(SCHEMA.label, labels).to_pylist()


def _bins(column: Column, epsilon: float) -> list[Bin]:
    """The finest of a summary's histograms of the column. It holds each count less the mean count of its class."""
    rows = _table()
    summary = simulated_summary(rows, SCHEMA, epsilon)
    histogram = summary.histograms[column.name][-1]
    noisy = histogram.totals + summary.sizes[:, None] / histogram.totals.shape[1]
    bin_of_row = histogram.bins[levels.levels_of(column, rows)]
    ends = column.low + column.span * np.r_[0, levels.edges(column), 1]
    bins = []
    for number, counts in enumerate(noisy.T):
        own = np.flatnonzero(histogram.bins[:-1] == number)  # the last level is that of missing values
        title = f"{ends[own[0]]:.1f} to {ends[own[-1] + 1]:.1f}" if len(own) else "missing"
        exact = np.bincount(np.asarray(rows.labels)[bin_of_row == number], minlength=len(SCHEMA.classes))
        bins.append(Bin(title, counts.tolist(), exact.tolist()))
    return bins


@lru_cache(maxsize=512)
def _scores(epsilon: float, spend: str) -> dict[str, Score]:
    forecast = forecast_rows(_table(), SCHEMA, epsilon, spends=[spend], repeats=REPEATS)
    return {
        "No privacy": forecast.baselines[NO_PRIVACY],
        "A summary": forecast.scores[SUMMARY][epsilon],
        "Noised rows": forecast.scores[NOISED_ROWS[spend]][epsilon],
        "The clear column alone": forecast.baselines[CLEAR_ONLY],
    }
