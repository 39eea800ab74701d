"""Accuracy against ε on five UCI tables, for summaries and for noised rows.

python -m benchmarks.tables FOLDER [--repeats 30] [--tables heart Adult] [--summaries-only] [--schemas FOLDER]

Each repeat holds out a fifth of the rows, clean, and has the owners release the rest with fresh noise. Every column is
sensitive. Summaries get simulated noise of the exact sampler's scale, which is several times as fast.
`benchmarks/mst_peer.py` runs OpenDP's MST on the same tables.
"""

import argparse
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from ppml_hf import plan_table
from ppml_hf.analyses.histograms.provider.bayes import fit_bayes
from ppml_hf.analyses.histograms.provider.population import Population
from ppml_hf.data.tables.rows import Rows, typed_rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.data.tables.source import open_table
from ppml_hf.models.holdout import held_out
from ppml_hf.models.tables.classifier import PAPERS
from ppml_hf.noised_rows.provider.fitting import Fitter
from ppml_hf.noised_rows.release import OwnerRows
from ppml_hf.storage import cards
from ppml_hf.summaries.provider.synthetic import synthetic_rows
from ppml_hf.workflows.forecast.dry_run import Trial
from ppml_hf.workflows.forecast.tables import TableTrials

OUT = Path("outputs/benchmarks")
TABLES = {
    "heart": ("heart_cleveland.csv", "AHD"),
    "hepatitis": ("hepatitis.csv", "class"),
    "liver": ("ilpd.csv", "Liver_Disease"),
    "Adult": ("adult_train.csv", "target"),
    "arrhythmia": ("arrhythmia.csv", "diagnosis"),
}
EPSILONS, OWNERS = (1, 4, 16), 3
SLOW_REPEATS = 3  # for the two large tables, and for the classifiers that train on synthetic rows
Run = dict[str, Any]


def public_table(path: Path, label: str, schemas: Path | None = None) -> tuple[Rows, Schema]:
    """With the schema of its name in `schemas`, or else with the draft of `table plan`, taken as public."""
    if schemas:
        schema = Schema.load(schemas / f"{path.stem}.yaml")
    else:
        schema = plan_table(path, label, all_sensitive=True, per_row=True).as_public()
    return typed_rows(open_table(path, schema=schema), schema), schema


def split(rows: Rows, repeat: int, sites: int, epsilon: float) -> Trial:
    """The same fifth is held out for any number of sites and any ε."""
    generator, held = np.random.default_rng(repeat), held_out(np.asarray(rows.labels), 0.2, repeat)
    training = np.array_split(generator.permutation(np.flatnonzero(~held)), sites)
    return Trial(training, np.flatnonzero(held), epsilon, 1e-6, min(sites - 1, 1), generator)


def from_summaries(population: Population, test: Rows, compare: bool) -> Iterator[Run]:
    generator = np.random.default_rng(0)
    chances = fit_bayes(population, generator).probabilities(test)
    auc = roc_auc_score(test.labels, chances[:, 1]) if chances.shape[1] == 2 else np.nan
    yield {"classifier": "default", "score": balanced_accuracy_score(test.labels, chances.argmax(1)), "auc": auc}
    if compare:
        fitter = Fitter(population.schema, [OwnerRows(synthetic_rows(population, generator))], population.prevalence, 0)
        yield {
            "classifier": "default, in the runs of the five",
            "score": balanced_accuracy_score(test.labels, chances.argmax(1)),
        }
        for name in PAPERS:
            answers = fitter.fit(name).judge(OwnerRows(test), population.prevalence)[0]
            yield {"classifier": name, "score": balanced_accuracy_score(test.labels, answers)}


def runs(rows: Rows, schema: Schema, repeats: int, summaries_only: bool) -> Iterator[Run]:
    trials, small = TableTrials(rows, schema), len(rows) * len(schema.released) < 100_000
    settings = list(product([OWNERS], EPSILONS[:2]))
    settings += [] if summaries_only else [(OWNERS, EPSILONS[2]), *product((1, 10), EPSILONS[:2])]

    def scored(trial: Trial, answers: Any, release: str, classifier: str = "default") -> Run:
        score = balanced_accuracy_score(trials.labels[trial.test], answers)
        setting = {"release": release, "owners": len(trial.sites), "epsilon": trial.epsilon}
        return setting | {"classifier": classifier, "score": score}

    for repeat in range(repeats if small else min(repeats, SLOW_REPEATS)):
        for owners, epsilon in settings:
            trial = split(rows, repeat, owners, epsilon)
            compare = small and not summaries_only and (owners, epsilon) == (OWNERS, 1) and repeat < SLOW_REPEATS
            for run in from_summaries(trials.pooled(trial), rows.take(trial.test), compare):
                yield {"release": "summary", "owners": owners, "epsilon": epsilon, **run}
        if summaries_only:
            continue
        for trial in (split(rows, repeat, OWNERS, epsilon) for epsilon in EPSILONS):
            yield scored(trial, trials.noised_rows(trial), "noised rows")
        trial = split(rows, repeat, 1, np.inf)
        yield from (scored(trial, trials.plain(trial, n), "no privacy", n) for n in ("logistic", "random_forest"))


def draw(results: pd.DataFrame) -> Figure:
    figure, tables = Figure(figsize=(13, 3.6), layout="constrained"), results.table.unique()
    for axes, table in zip(figure.subplots(1, len(tables), squeeze=False)[0], tables, strict=True):
        of_table = results[results.table == table]
        for release, group in of_table[(of_table.owners == OWNERS) & (of_table.classifier == "default")].groupby(
            "release", sort=False
        ):
            curve = 100 * group.groupby("epsilon").score.agg(["mean", "std"])
            style = "o-" if release == "summary" else "s--"
            axes.errorbar(curve.index, curve["mean"], curve["std"], label=release, fmt=style, capsize=2)
        plain = of_table[of_table.release == "no privacy"].groupby("classifier").score.mean().max()
        axes.axhline(100 * plain, color="grey", linestyle=":", label="no privacy")
        axes.set(xscale="log", title=table, ylabel="balanced accuracy, %")
        axes.set_xticks(EPSILONS, [f"ε = {epsilon}" for epsilon in EPSILONS])
        axes.minorticks_off()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def report(results: pd.DataFrame) -> str:
    tables, lines = results.table.unique(), []
    for setting, group in results.groupby(["release", "owners", "epsilon", "classifier"], sort=False):
        scores = (100 * group[group.table == table].score for table in tables)
        shown = *setting[:2], f"{setting[2]:g}".replace("inf", "")
        lines.append(
            [*shown, setting[3], *(f"{found.mean():.1f} ± {found.std():.1f}" if len(found) else "" for found in scores)]
        )
        if setting[:2] == ("summary", OWNERS) and group.auc.notna().any():
            aucs = (group[group.table == table].auc.dropna() for table in tables)
            lines.append([*shown, "default, AUC", *(f"{found.mean():.3f}" if len(found) else "" for found in aucs)])
    return cards.table(["release", "owners", "ε", "classifier", *tables], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=30)
    parser.add_argument("--tables", nargs="+", choices=list(TABLES), default=list(TABLES))
    parser.add_argument("--summaries-only", action="store_true", help="Only three owners at ε = 1 and 4, and no chart.")
    parser.add_argument("--schemas", type=Path, help="A folder with a schema for each table, named as its file is.")
    args = parser.parse_args()
    results = pd.DataFrame(
        {"table": table, **run}
        for table in args.tables
        for run in runs(
            *public_table(args.folder / TABLES[table][0], TABLES[table][1], args.schemas),
            args.repeats,
            args.summaries_only,
        )
    )
    OUT.mkdir(parents=True, exist_ok=True)
    results.to_json(OUT / "tables.json", orient="records")
    if not args.summaries_only:
        draw(results).savefig(OUT / "tables.png", dpi=100)
    print(report(results))


if __name__ == "__main__":
    main()
