"""The demos of the Predict, Study and Tables tabs, on simulated patients and a public table. No ledger is charged."""

import os
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sklearn.datasets import load_breast_cancer

from ppml_hf.analyses.histograms import levels
from ppml_hf.analyses.owner.answering import answer_at_home
from ppml_hf.analyses.regression.owner.cohort import TableSite
from ppml_hf.analyses.regression.provider.training import plan
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Column, Schema
from ppml_hf.models import holdout
from ppml_hf.models.tables.model import TableModel
from ppml_hf.noised_rows.mechanism import SPENDS, RowNoise
from ppml_hf.noised_rows.owner.sanitize import sanitize_rows
from ppml_hf.privacy.epsilon import epsilon_caveats, epsilon_in_words
from ppml_hf.privacy.owner.gaussian import DEFAULT_DELTA, SharedGaussian, SimulatedGaussian
from ppml_hf.studies.messages import Part
from ppml_hf.studies.owner.masking import exchange_key, masked, pair_secrets
from ppml_hf.studies.signing import public_text
from ppml_hf.studies.study import Study
from ppml_hf.workflows.forecast.dry_run import FOLDS, Trial, class_recalls
from ppml_hf.workflows.forecast.result import CLEAR_ONLY, NO_PRIVACY, NOISED_ROWS, STUDY, SUMMARY
from ppml_hf.workflows.forecast.tables import TableTrials, simulated_summary
from ppml_hf.workflows.space.runs import Simulation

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
TABLE_WAYS = {
    "No privacy": NO_PRIVACY,
    "A summary": SUMMARY,
    "Noised rows": NOISED_ROWS,
    "The clear column alone": CLEAR_ONLY,
}
STUDY_WAYS = {"No privacy": NO_PRIVACY, "A study": STUDY, "Separate summaries": SUMMARY}
COLLUDERS = 1  # as in a study file that does not say
TESTED_PEOPLE = 2000  # enough that a score's spread is the training's, and not the test's
DEMO_PEOPLE = 1000  # at each site of the demo model's study
HEALTHY_LOG_ODDS = -3.2  # with the effects above, about one in six is ill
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

    @property
    def largest_count(self) -> float:
        return max(1, *(count for counts in self.bins for count in counts.noisy))

    @property
    def ways_to_spend(self) -> list[RowNoise]:
        return [replace(self.mechanism, spend=spend) for spend in SPENDS]

    @property
    def default_spend(self) -> str | None:
        return replace(self.mechanism, spend=None).spend

    @property
    def meaning_for_rows(self) -> str:
        return self._meaning(condition="with the same clear cells and label")

    @property
    def meaning_for_summary(self) -> str:
        return self._meaning(delta=DEFAULT_DELTA)

    def _meaning(self, delta: float = 0.0, condition: str = "") -> str:
        epsilon = self.mechanism.epsilon
        return " ".join(
            [epsilon_in_words(epsilon, "patient", delta=delta, condition=condition)[0], *epsilon_caveats(epsilon)]
        )


def compare_tables(epsilon: float, spend: str) -> Simulation:
    example = {"comparison": compare(epsilon, spend), "schema": SCHEMA}
    return Simulation("comparison", example, partial(_table_run, epsilon, spend))


def compare(epsilon: float, spend: str) -> Comparison:
    rows, mechanism, counted = _table(), RowNoise(SCHEMA, epsilon, spend), SCHEMA.released[0]
    shown = rows.take(SHOWN_ROWS)
    noised, order = sanitize_rows(shown, mechanism)
    cells = _cells(shown), _cells(noised.take(np.argsort(order)))
    return Comparison(mechanism, len(rows), *cells, counted.name, _bins(epsilon))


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
        steps = np.flatnonzero(histogram.bins[:-1] == number)  # the last level is that of missing values
        title = f"{ends[steps[0]]:.1f} to {ends[steps[-1] + 1]:.1f}" if len(steps) else "missing"
        exact = np.bincount(np.asarray(rows.labels)[bin_of_row == number], minlength=len(SCHEMA.outcome.classes))
        bins.append(Bin(title, counts.tolist(), exact.tolist()))
    return bins


def _table_run(epsilon: float, spend: str, generator: np.random.Generator) -> dict[str, float]:
    trials = TableTrials(_table(), SCHEMA, spend=spend)
    is_tested = holdout.folds(trials.labels, FOLDS, generator, trials.people) == 0
    trial = Trial([np.flatnonzero(~is_tested)], np.flatnonzero(is_tested), epsilon, DEFAULT_DELTA, 0, generator)
    return _balanced_accuracies(trials, trial, TABLE_WAYS)


def _balanced_accuracies(trials: TableTrials, trial: Trial, ways: dict[str, str]) -> dict[str, float]:
    truth, classes = trials.labels[trial.test], len(trials.classes)
    answers = {title: trials.ways[way].answer(trial) for title, way in ways.items()}
    return {title: float(class_recalls(truth, answered, classes).mean()) for title, answered in answers.items()}


@dataclass(frozen=True)
class CountingRound:
    """People by class: at the first site, in its message, and over all sites."""

    exact: list[int]
    noised: list[float]
    words: list[str]
    total: list[float]
    truth: list[int]


def simulate_study(sites: int, people: int, epsilon: float) -> Simulation:
    settings = {"sites": sites, "people": people, "epsilon": epsilon, "tested": TESTED_PEOPLE}
    example = settings | {"message": counting_round(sites, people, epsilon), "classes": STUDY_SCHEMA.outcome.classes}
    return Simulation("study_result", example, partial(_study_run, sites, people, epsilon))


def _study_run(sites: int, people: int, epsilon: float, generator: np.random.Generator) -> dict[str, float]:
    """With new patients and new noise. All the sites' people train, and further ones are the test."""
    members = sites * people
    trials = TableTrials(_patients(members + TESTED_PEOPLE, generator), STUDY_SCHEMA)
    training, test = list(np.arange(members).reshape(sites, people)), members + np.arange(TESTED_PEOPLE)
    return _balanced_accuracies(trials, Trial(training, test, epsilon, DEFAULT_DELTA, COLLUDERS, generator), STUDY_WAYS)


def _patients(count: int, generator: np.random.Generator) -> Rows:
    columns, logits = {}, np.full(count, HEALTHY_LOG_ODDS)
    for name, (_, bounds, mean, deviation, effect) in NUMBERS.items():
        columns[name] = generator.normal(mean, deviation, count).round().clip(*bounds)
        logits += effect * (columns[name] - mean) / deviation
    for name, (values, effect) in CATEGORIES.items():
        columns[name] = np.take(values, codes := generator.integers(2, size=count))
        logits += effect * codes
    return Rows(pa.table(columns), (generator.logistic(size=count) < logits).astype(np.int64))


def counting_round(sites: int, people: int, epsilon: float) -> CountingRound:
    """One round of a study, with its own noise and masks."""
    labels = np.asarray(_patients(sites * people, np.random.default_rng(0)).labels).reshape(sites, people)
    counts = np.array([np.bincount(site_labels, minlength=2) for site_labels in labels])
    noises = [SharedGaussian(epsilon, DEFAULT_DELTA, sites, COLLUDERS) for _ in counts]
    noised = [noises[site].add(COUNTING_UNIT * counts[site], COUNTING_UNIT, COUNTING_SHARE) for site in range(sites)]
    secrets, asked = [os.urandom(32) for _ in counts], os.urandom(32).hex()
    keys = list(map(exchange_key, secrets))
    parts = [Part((2,), noises[0].scale(COUNTING_UNIT, COUNTING_SHARE), COUNTING_UNIT)]
    sent = [masked(noised[site], site, pair_secrets(secrets[site], keys), asked, parts) for site in range(sites)]
    words = np.frombuffer(b"".join(sent), "<u8").reshape(sites, 2)
    return CountingRound(
        exact=counts[0].tolist(),
        noised=(noised[0] / COUNTING_UNIT).round(1).tolist(),
        words=[f"{word:016x}" for word in words[0]],
        total=(words.sum(0).astype(np.int64) / COUNTING_UNIT).round(1).tolist(),
        truth=counts.sum(0).tolist(),
    )


def demo_table_model() -> TableModel:
    """The model of a simulated study, with a score on further patients."""
    keys = {name: public_text(Ed25519PrivateKey.generate()) for name in ("north", "south", "west")}
    with TemporaryDirectory() as scratch:
        STUDY_SCHEMA.save(schema := Path(scratch, "schema.yaml"))
        table = {"schema": schema, "model": "regression"}
        study = Study.of({"version": 1, "name": "demo", "epsilon": 2, "holdout": 0, "sites": keys, "table": table})
        *cohorts, test = (_patients(DEMO_PEOPLE, np.random.default_rng(seed)) for seed in range(len(keys) + 1))
        sites = [TableSite(study.schema, rows, place, len(cohorts)) for place, rows in enumerate(cohorts)]
    noise = SimulatedGaussian(study.epsilon, study.delta, 0, len(keys), study.colluders)
    model = answer_at_home(plan(study, noise.scale(1, 1)), sites, noise).model
    scores = {"metrics": {model.best: model.scored(test).scores}, "scored_on": f"{len(test):,} simulated patients"}
    return replace(model, origin=replace(model.origin, **scores))
