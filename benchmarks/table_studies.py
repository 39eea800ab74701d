"""Studies of tables, by simulation of the real planner: their accuracy, and how often a site is stopped as far off.

python -m benchmarks.table_studies FOLDER [accuracy] [hospitals] [checks] [--repeats 20] [--schemas FOLDER]

One site may collude, no one is held out for validation, and δ is 10⁻⁶. The people are the same in every column.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.metrics import balanced_accuracy_score

from benchmarks.tables import public_table, split
from ppml_hf import Schema
from ppml_hf.analyses.owner.answering import Answer, answer_at_home
from ppml_hf.analyses.regression.owner.cohort import TableSite
from ppml_hf.analyses.rounds import Check
from ppml_hf.data.tables.rows import Rows, typed_rows
from ppml_hf.data.tables.source import open_table
from ppml_hf.privacy.owner.gaussian import SimulatedGaussian
from ppml_hf.storage import cards
from ppml_hf.studies.owner.member import fault_of
from ppml_hf.workflows.forecast.dry_run import Trial
from ppml_hf.workflows.forecast.result import NO_PRIVACY, STUDY, SUMMARY
from ppml_hf.workflows.forecast.tables import TableTrials, plan_classifier

KIDNEY, PIMA, FRAMINGHAM = ("kidney.csv", "classification"), ("pima.csv", "Outcome"), ("framingham.csv", "TenYearCHD")
COLUMNS = ["separate summaries", "one owner", "study", "study, one class a site", "no privacy"]
HEART = {"age": (18, 100), "sex": [0, 1], "cp": [1, 2, 3, 4], "trestbps": (70, 220), "chol": (80, 650), "fbs": [0, 1]}
HEART |= {"restecg": [0, 1, 2], "thalach": (50, 220), "exang": [0, 1], "oldpeak": (-3, 7), "slope": [1, 2, 3]}
HEART |= {"ca": [0, 1, 2, 3], "thal": [3, 6, 7]}
Fault = Callable[[Rows], Rows]


def hospitals_table(folder: Path) -> tuple[Rows, Schema, np.ndarray]:
    """The four hospitals' rows, and each row's hospital."""
    frame = pd.read_csv(folder / "heart_four_sites.csv", na_values="?")
    frame = frame.assign(num=(frame.num > 0).astype(int), chol=frame.chol.where(frame.chol > 0))
    schema = Schema.declare("num", [0, 1], HEART, positive=1)
    return typed_rows(open_table(frame, schema=schema), schema), schema, pd.factorize(frame.site)[0]


def by_class(trial: Trial, labels: np.ndarray) -> Trial:
    """As many sites, each with one class, and of about the same size."""
    training = trial.training
    first, second = (training[labels[training] == label] for label in (0, 1))
    count = round(len(trial.sites) * len(first) / len(training))
    return replace(trial, sites=[*np.array_split(first, count), *np.array_split(second, len(trial.sites) - count)])


def scores(trials: TableTrials, splits: Sequence[Trial], one_class: bool = True) -> list[str]:
    def alone(trial: Trial) -> Trial:
        return replace(trial, sites=[trial.training], colluders=0)

    def score(way: str, arranged: Callable[[Trial], Trial] = lambda trial: trial) -> str:
        answers = (trials.ways[way].answer(arranged(trial)) for trial in splits)
        found = [
            balanced_accuracy_score(trials.labels[t.test], answer) for t, answer in zip(splits, answers, strict=True)
        ]
        return f"{100 * np.mean(found):.1f} ± {100 * np.std(found, ddof=1):.1f}"

    apart = score(STUDY, lambda trial: by_class(trial, trials.labels)) if one_class else ""
    return [score(SUMMARY), score(SUMMARY, alone), score(STUDY), apart, score(NO_PRIVACY)]


def accuracy(args: argparse.Namespace) -> str:
    lines = []
    for (file, label), sites in ((KIDNEY, 10), (PIMA, 10), (PIMA, 30)):
        rows, schema = public_table(args.folder / file, label, args.schemas)
        splits = [split(rows, repeat, sites, 1) for repeat in range(args.repeats)]
        lines.append([f"{Path(file).stem}, {sites} sites", 1, *scores(TableTrials(rows, schema), splits)])
    return cards.table(["data", "ε", *COLUMNS], lines)


def hospitals(args: argparse.Namespace) -> str:
    rows, schema, homes = hospitals_table(args.folder)
    lines = []
    for epsilon in (1, 4):
        splits = [split(rows, repeat, 4, epsilon) for repeat in range(args.repeats)]
        splits = [replace(t, sites=[t.training[homes[t.training] == site] for site in range(4)]) for t in splits]
        lines.append(["heart, 4 real hospitals", epsilon, *scores(TableTrials(rows, schema), splits, one_class=False)])
    return cards.table(["data", "ε", *COLUMNS], lines)


def stopped(parts: Sequence[Rows], schema: Schema, epsilon: float, seed: int) -> list[bool]:
    """For each site, whether the check stops it."""
    noise = SimulatedGaussian(epsilon, seed=seed, sites=len(parts), colluders=1)
    terms: Any = noise  # stands in for the study, of which the rule reads ε and δ
    stops: list[bool] = []

    class Watched(TableSite):
        def answer(self, questions: Sequence[Any]) -> list[Answer]:
            answered = list(zip(questions, super().answer(questions), strict=True))
            stops.extend(bool(fault_of(terms, *pair)) for pair in answered if isinstance(pair[0], Check))
            return [answer for _, answer in answered]

    sites = [Watched(schema, rows, place, len(parts)) for place, rows in enumerate(parts)]
    answer_at_home(plan_classifier(schema, len(parts), noise.scale(1, 1)), sites, noise)
    return stops


def faults(glucose: str) -> Iterator[tuple[str, Fault]]:
    def in_other_units(rows: Rows) -> Rows:
        place = rows.features.column_names.index(glucose)
        return replace(rows, features=rows.features.set_column(place, glucose, pa.array(rows.numbers(glucose) / 18)))

    yield "outcome backwards", lambda rows: replace(rows, labels=1 - np.asarray(rows.labels))
    yield "glucose in mmol/L", in_other_units
    yield "only the ill", lambda rows: rows.take(np.flatnonzero(rows.labels == 1))
    yield "only the well", lambda rows: rows.take(np.flatnonzero(rows.labels == 0))
    yield "20 people", lambda rows: rows.take(np.arange(20))


def checks(args: argparse.Namespace) -> str:
    """The first of eight sites is changed. The last column counts all sites that were not."""
    lines, repeats = [], range(args.repeats // 2)
    for (file, label), glucose in ((FRAMINGHAM, "glucose"), (PIMA, "Glucose")):
        rows, schema = public_table(args.folder / file, label, args.schemas)
        for epsilon in (1, 4):
            stops = np.zeros((len(dict(faults(glucose))), len(repeats), 8), bool)
            for of_fault, (_, changed) in zip(stops, faults(glucose), strict=True):
                for repeat in repeats:
                    order = np.random.default_rng(repeat).permutation(len(rows))
                    first, *others = map(rows.take, np.array_split(order, 8))
                    of_fault[repeat] = stopped([changed(first), *others], schema, epsilon, repeat)
            counted = [f"{stopped.sum()} of {stopped.size}" for stopped in (*stops[:, :, 0], stops[:, :, 1:])]
            lines.append([f"{Path(file).stem}, {len(rows) // 8} a site", epsilon, *counted])
    rows, schema, homes = hospitals_table(args.folder)
    parts = [rows.take(np.flatnonzero(homes == site)) for site in range(4)]
    for epsilon in (1, 4):
        stops = np.array([stopped(parts, schema, epsilon, repeat) for repeat in repeats])
        lines.append(
            ["heart, 4 real hospitals", epsilon, *[""] * len(dict(faults(""))), f"{stops.sum()} of {stops.size}"]
        )
    return cards.table(["data", "ε", *dict(faults("")), "sound sites"], lines)


def main() -> None:
    parts = {"accuracy": accuracy, "hospitals": hospitals, "checks": checks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--schemas", type=Path, help="A folder with a schema for each table, named as its file is.")
    args = parser.parse_args()
    for name in args.parts or parts:
        print(parts[name](args), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
