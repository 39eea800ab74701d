"""The demos of the Predict, Study and Tables tabs, on simulated patients and a public table. No ledger is charged."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sklearn.datasets import load_breast_cancer

from ppml_hf.owner.answering import answer_at_home
from ppml_hf.owner.gaussian import DEFAULT_DELTA, SharedGaussian, SimulatedGaussian
from ppml_hf.owner.noised_rows.sanitize import sanitize_rows
from ppml_hf.owner.regression.cohort import TableSite
from ppml_hf.owner.studies.masking import exchange_key, masked, pair_secrets
from ppml_hf.provider.regression.training import plan
from ppml_hf.public.noised_rows.mechanism import RowNoise
from ppml_hf.public.privacy import epsilon_caveats, epsilon_in_words
from ppml_hf.public.studies.messages import Part
from ppml_hf.public.studies.signing import public_text
from ppml_hf.public.studies.study import Study
from ppml_hf.public.table_models.model import TableModel
from ppml_hf.public.table_summaries import levels
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.schema import Column, Schema
from ppml_hf.workflows.forecast.result import CLEAR_ONLY, NO_PRIVACY, NOISED_ROWS, STUDY, SUMMARY, Score
from ppml_hf.workflows.forecast.tables import forecast_rows, simulated_summary
from ppml_hf.workflows.space.assets import render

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
# Of simulated patients. A number has its unit, bounds, mean and deviation; each column, its effect on the log-odds.
NUMBERS = {
    "age": ("years", (18, 100), 58, 13, 1.0),
    "systolic pressure": ("mmHg", (70, 250), 135, 19, 0.5),
    "cholesterol": ("mg/dL", (80, 450), 215, 40, 0.3),
    "glucose": ("mg/dL", (40, 300), 105, 20, 0.7),
    "BMI": ("kg/m²", (12, 60), 27, 4, 0.0),
    "heart rate": ("a minute", (30, 180), 74, 11, 0.0),
}
CATEGORIES = {"sex": (("female", "male"), 0.6), "smoker": (("no", "yes"), 1.2)}
STUDY_SCHEMA = Schema(
    "simulated illness",
    ("no", "yes"),
    (
        *(Column(name, "sensitive", "integer", bounds, unit=unit) for name, (unit, bounds, *_) in NUMBERS.items()),
        *(Column(name, "sensitive", "category", values=values) for name, (values, _) in CATEGORIES.items()),
    ),
    positive="yes",
)
SHOWN_ROWS = np.arange(17, 23)  # of both classes
REPEATS = 3
COUNTING_SHARE, COUNTING_UNIT = 0.1, 1000  # of ρ, and the whole number that a person counts for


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


def compare_tables(epsilon: float) -> str:
    return render("comparison", comparison=compare(epsilon), schema=SCHEMA, repeats=REPEATS)


def compare(epsilon: float) -> Comparison:
    rows, mechanism, counted = _table(), RowNoise(SCHEMA, epsilon), SCHEMA.released[0]
    shown = rows.take(SHOWN_ROWS)
    noised, order = sanitize_rows(shown, mechanism)
    cells = _cells(shown), _cells(noised.take(np.argsort(order)))
    return Comparison(mechanism, len(rows), *cells, counted.name, _bins(epsilon), _scores(epsilon))


@cache
def _table() -> Rows:
    data = load_breast_cancer()
    names = list(data.feature_names)
    return Rows(pa.table({c.name: data.data[:, names.index(c.name)] for c in SCHEMA.released}), data.target)


def _cells(rows: Rows) -> list[dict[str, Any]]:
    labels = pa.array([SCHEMA.outcome.classes[number] for number in np.asarray(rows.labels)])
    return rows.features.append_column(SCHEMA.label, labels).to_pylist()


def _bins(epsilon: float) -> list[Bin]:
    """A summary's finest histogram of the first column. It holds each count less the mean count of its class."""
    rows = _table()
    summary = simulated_summary(rows, SCHEMA, epsilon)
    column, histogram = summary.columns[0], summary.histograms[summary.columns[0].name][-1]
    noisy = histogram.totals + summary.census.people[:, None] / histogram.totals.shape[1]
    bin_of_row = histogram.bins[levels.levels_of(column, rows)]
    ends = column.low + column.span * np.r_[0, levels.edges(column), 1]
    bins = []
    for number, counts in enumerate(noisy.T):
        own = np.flatnonzero(histogram.bins[:-1] == number)  # the last level is that of missing values
        title = f"{ends[own[0]]:.1f} to {ends[own[-1] + 1]:.1f}" if len(own) else "missing"
        exact = np.bincount(np.asarray(rows.labels)[bin_of_row == number], minlength=len(SCHEMA.outcome.classes))
        bins.append(Bin(title, counts.tolist(), exact.tolist()))
    return bins


@lru_cache(maxsize=512)
def _scores(epsilon: float) -> dict[str, Score]:
    forecast = forecast_rows(_table(), SCHEMA, epsilon, repeats=REPEATS)
    return {
        "No privacy": forecast.baselines[NO_PRIVACY],
        "A summary": forecast.scores[SUMMARY][epsilon],
        "Noised rows": forecast.scores[NOISED_ROWS][epsilon],
        "The clear column alone": forecast.baselines[CLEAR_ONLY],
    }


@dataclass(frozen=True)
class CountingRound:
    """People by class: at the first site, in its message, and over all sites."""

    colluders: int
    exact: list[int]
    noised: list[float]
    words: list[str]
    total: list[float]
    truth: list[int]


def simulate_study(sites: int, people: int, epsilon: float) -> str:
    settings = {"sites": sites, "people": people, "epsilon": epsilon}
    found, message = _study_scores(sites, people, epsilon), counting_round(sites, people, epsilon)
    classes = STUDY_SCHEMA.outcome.classes
    return render("study_result", found=found, message=message, classes=classes, repeats=REPEATS, **settings)


def _colluders(sites: int) -> int:
    return int(sites > 2)


@lru_cache(maxsize=512)
def _study_scores(sites: int, people: int, epsilon: float) -> dict[str, Score]:
    rows, ways = _patients(sites * people * 5 // 4), [STUDY, SUMMARY, NO_PRIVACY]  # a fifth is held out
    terms: dict[str, Any] = {"sites": sites, "colluders": _colluders(sites), "repeats": REPEATS, "ways": ways}
    forecast = forecast_rows(rows, STUDY_SCHEMA, epsilon, **terms)
    return {
        "No privacy": forecast.baselines[NO_PRIVACY],
        "A study": forecast.scores[STUDY][epsilon],
        "Separate summaries": forecast.scores[SUMMARY][epsilon],
    }


def _patients(count: int) -> Rows:
    """About one in six is ill."""
    generator, columns, logits = np.random.default_rng(0), {}, np.full(count, -3.2)
    for name, (_, bounds, mean, deviation, effect) in NUMBERS.items():
        columns[name] = generator.normal(mean, deviation, count).round().clip(*bounds)
        logits += effect * (columns[name] - mean) / deviation
    for name, (values, effect) in CATEGORIES.items():
        columns[name] = np.take(values, codes := generator.integers(2, size=count))
        logits += effect * codes
    return Rows(pa.table(columns), (generator.logistic(size=count) < logits).astype(np.int64))


def counting_round(sites: int, people: int, epsilon: float) -> CountingRound:
    """One round of a study, with its own noise and masks."""
    labels = np.asarray(_patients(sites * people).labels).reshape(sites, people)
    counts = np.array([np.bincount(own, minlength=2) for own in labels])
    noises = [SharedGaussian(epsilon, DEFAULT_DELTA, sites, _colluders(sites)) for _ in counts]
    noised = [
        noise.add(COUNTING_UNIT * own, COUNTING_UNIT, COUNTING_SHARE) for noise, own in zip(noises, counts, strict=True)
    ]
    secrets, asked = [os.urandom(32) for _ in counts], os.urandom(32).hex()
    keys, parts = (
        list(map(exchange_key, secrets)),
        [Part((2,), noises[0].scale(COUNTING_UNIT, COUNTING_SHARE), COUNTING_UNIT)],
    )
    sent = [masked(own, place, pair_secrets(secrets[place], keys), asked, parts) for place, own in enumerate(noised)]
    words = np.frombuffer(b"".join(sent), "<u8").reshape(sites, 2)
    first, total = ((own / COUNTING_UNIT).round(1).tolist() for own in (noised[0], words.sum(0).astype(np.int64)))
    shown = [f"{word:016x}" for word in words[0]]
    return CountingRound(_colluders(sites), counts[0].tolist(), first, shown, total, counts.sum(0).tolist())


def demo_table_model() -> TableModel:
    """Of a simulated study, with a score on further patients."""
    keys = {name: public_text(Ed25519PrivateKey.generate()) for name in ("north", "south", "west")}
    with TemporaryDirectory() as scratch:
        STUDY_SCHEMA.save(schema := Path(scratch, "schema.yaml"))
        table = {"schema": schema, "model": "regression"}
        study = Study.of({"version": 1, "name": "demo", "epsilon": 2, "holdout": 0, "sites": keys, "table": table})
        *own, test = map(_patients(4000).take, np.arange(4000).reshape(len(keys) + 1, -1))
        sites = [TableSite(study.schema, rows, place, len(own)) for place, rows in enumerate(own)]
    noise = SimulatedGaussian(study.epsilon, study.delta, 0, len(keys), study.colluders)
    model = answer_at_home(plan(study, noise.scale(1, 1)), sites, noise).model
    scores = {"metrics": {model.best: model.scored(test).scores}, "scored_on": f"{len(test):,} simulated patients"}
    return replace(model, origin=replace(model.origin, **scores))
