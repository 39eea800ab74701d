"""Accuracy against ε on five UCI tables, for summaries and for noised rows.

python -m benchmarks.tables FOLDER [--repeats 30] [--tables heart Adult] [--summaries-only]

Each repeat holds out a fifth of the rows, clean, and has the owners release the rest with fresh noise. Every column is
sensitive. Summaries get simulated noise of the exact sampler's scale, which is several times as fast.
`benchmarks/mst_peer.py` runs OpenDP's MST on the same tables.
"""

import argparse
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

from ppml_hf.owner.tables.plan import Wishes, suggest
from ppml_hf.provider.table_models.fitting import Fitter
from ppml_hf.provider.table_summaries.bayes import fit_bayes
from ppml_hf.provider.table_summaries.population import Population
from ppml_hf.provider.table_summaries.synthetic import synthetic_rows
from ppml_hf.public.models.holdout import held_out
from ppml_hf.public.noised_rows.mechanism import SPENDS, Mechanism
from ppml_hf.public.noised_rows.release import OwnerRows
from ppml_hf.public.storage import cards
from ppml_hf.public.table_models.model import TableModel
from ppml_hf.public.tables.rows import Rows, typed_rows
from ppml_hf.public.tables.schema import Schema
from ppml_hf.public.tables.source import open_table
from ppml_hf.workflows.forecast.simulation import (
    balanced_accuracy,
    from_noised_rows,
    from_plain_rows,
    simulated_summary,
)

OUT = Path("outputs/benchmarks")
TABLES = {
    "heart": ("heart_cleveland.csv", "AHD"),
    "hepatitis": ("hepatitis.csv", "class"),
    "liver": ("ilpd.csv", "Liver_Disease"),
    "Adult": ("adult_train.csv", "target"),
    "arrhythmia": ("arrhythmia.csv", "diagnosis"),
}
EPSILONS, OWNERS = (1, 4, 16), 3
ON_SYNTHETIC = ("logistic", "svm", "knn", "random_forest", "naive_bayes", "mlp")
SLOW_REPEATS = 3  # for the two large tables, and for the classifiers that train on synthetic rows
Run = dict[str, Any]


def from_summaries(owners: Sequence[Rows], test: Rows, schema: Schema, epsilon: float, every: bool) -> Iterator[Run]:
    summaries, generator = [simulated_summary(rows, schema, epsilon) for rows in owners], np.random.default_rng()
    population = Population.of(summaries[0].schema, summaries)
    chances = fit_bayes(population, generator).probabilities(test)
    auc = roc_auc_score(test.labels, chances[:, 1]) if len(schema.classes) == 2 else np.nan
    yield {"classifier": "default", "score": balanced_accuracy(test, chances.argmax(1)), "auc": auc}
    if every:
        fitter = Fitter(population.schema, [OwnerRows(synthetic_rows(population, generator))], population.prevalence, 0)
        for name in ON_SYNTHETIC:
            model = TableModel(population.schema, {name: fitter.fit(name)}, name, population.prevalence)
            yield {"classifier": name, "score": balanced_accuracy(test, model.classify(OwnerRows(test)))}


def runs(path: Path, label: str, repeats: int, summaries_only: bool) -> Iterator[Run]:
    cells = open_table(path)
    schema = suggest(cells, Wishes(label, all_sensitive=True)).schema
    rows = typed_rows(cells, schema)
    for repeat in range(repeats if len(rows) * len(schema.released) < 100_000 else min(repeats, SLOW_REPEATS)):
        generator = np.random.default_rng(repeat)
        held = held_out(np.asarray(rows.labels), 0.2, repeat)
        train, test = rows.take(generator.permutation(np.flatnonzero(~held))), rows.take(np.flatnonzero(held))
        shares = {n: [train.take(own) for own in np.array_split(np.arange(len(train)), n)] for n in (OWNERS, 1, 10)}
        for count, epsilon in [*product(shares, EPSILONS[:2]), *([] if summaries_only else [(OWNERS, EPSILONS[2])])]:
            every = (
                (count, epsilon) == (OWNERS, 1) and repeat < SLOW_REPEATS and (len(rows) > 10_000 or not summaries_only)
            )
            for run in from_summaries(shares[count], test, schema, epsilon, every):
                yield {"release": "summary", "owners": count, "epsilon": epsilon, **run}
        if summaries_only:
            continue
        for spend, epsilon in product(SPENDS, EPSILONS):
            score = balanced_accuracy(test, from_noised_rows(shares[OWNERS], test, Mechanism(schema, epsilon, spend)))
            yield {
                "release": f"rows, {spend}",
                "owners": OWNERS,
                "epsilon": epsilon,
                "classifier": "default",
                "score": score,
            }
        for name in ("logistic", "random_forest"):
            score = balanced_accuracy(test, from_plain_rows(train, test, schema, name))
            yield {"release": "no privacy", "owners": 1, "epsilon": np.inf, "classifier": name, "score": score}


def draw(results: pd.DataFrame) -> Figure:
    figure, tables = Figure(figsize=(13, 3.6), layout="constrained"), results.table.unique()
    for axes, table in zip(figure.subplots(1, len(tables), squeeze=False)[0], tables, strict=True):
        own = results[results.table == table]
        for release, group in own[(own.owners == OWNERS) & (own.classifier == "default")].groupby(
            "release", sort=False
        ):
            curve = 100 * group.groupby("epsilon").score.agg(["mean", "std"])
            style = "o-" if release == "summary" else "s--"
            axes.errorbar(curve.index, curve["mean"], curve["std"], label=release, fmt=style, capsize=2)
        plain = own[own.release == "no privacy"].groupby("classifier").score.mean().max()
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
            [*shown, setting[3], *(f"{own.mean():.1f} ± {own.std():.1f}" if len(own) else "" for own in scores)]
        )
        if setting[:2] == ("summary", OWNERS) and group.auc.notna().any():
            aucs = (group[group.table == table].auc.dropna() for table in tables)
            lines.append([*shown, "default, AUC", *(f"{own.mean():.3f}" if len(own) else "" for own in aucs)])
    return cards.table(["release", "owners", "ε", "classifier", *tables], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=30)
    parser.add_argument("--tables", nargs="+", choices=list(TABLES), default=list(TABLES))
    parser.add_argument("--summaries-only", action="store_true", help="Skip the other ways, and draw no chart.")
    args = parser.parse_args()
    results = pd.DataFrame(
        {"table": table, **run}
        for table in args.tables
        for run in runs(args.folder / TABLES[table][0], TABLES[table][1], args.repeats, args.summaries_only)
    )
    OUT.mkdir(parents=True, exist_ok=True)
    results.to_json(OUT / "tables.json", orient="records")
    if not args.summaries_only:
        draw(results).savefig(OUT / "tables.png", dpi=100)
    print(report(results))


if __name__ == "__main__":
    main()
