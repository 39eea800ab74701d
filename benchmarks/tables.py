"""Accuracy against ε on five UCI tables.

python -m benchmarks.tables FOLDER [--repeats 10]

Each repeat holds out a fifth of the rows, clean, and has three owners sanitize the rest with fresh noise.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ppml_hf.owner.tables.plan import plan_table
from ppml_hf.owner.tables.sanitize import sanitize_rows
from ppml_hf.provider.tables.classifiers import fit_classifier
from ppml_hf.provider.tables.pool import pooled_schema
from ppml_hf.public.models.holdout import held_out
from ppml_hf.public.models.scores import classification_scores
from ppml_hf.public.storage import cards
from ppml_hf.public.tables.mechanism import Mechanism
from ppml_hf.public.tables.models import TableModel
from ppml_hf.public.tables.release import OwnerRows
from ppml_hf.public.tables.rows import typed_rows
from ppml_hf.public.tables.source import open_table

OUT = Path("outputs/benchmarks")
TABLES = {
    "heart": ("heart_cleveland.csv", "AHD"),
    "arrhythmia": ("arrhythmia.csv", "diagnosis"),
    "hepatitis": ("hepatitis.csv", "class"),
    "liver": ("ilpd.csv", "Liver_Disease"),
    "Adult": ("adult_train.csv", "target"),
}
EPSILONS, NO_NOISE = (1, 4, 16), 1e9
CLASSIFIERS: tuple[str, ...] = ("debiased_bayes", "random_forest")
SCORES = ("balanced_accuracy", "accuracy")


def runs(path: Path, label: str, repeats: int) -> Iterator[dict[str, Any]]:
    cells = open_table(path)
    everything, named = (plan_table(cells, label, all_sensitive=f, only_named=not f).schema for f in (True, False))
    rows = typed_rows(cells, everything)
    settings = [
        (f"all, {spend}", Mechanism(everything, e, spend), CLASSIFIERS) for spend in ("split", "one") for e in EPSILONS
    ]
    settings.append(("age and sex", Mechanism(named, 1), ("random_forest", "clear_only", "majority")))
    settings.append(("none", Mechanism(named, NO_NOISE), CLASSIFIERS))
    for repeat in range(repeats if len(rows) < 10_000 else max(2, repeats // 3)):
        generator = np.random.default_rng(repeat)
        held = held_out(np.asarray(rows.labels), 0.2, repeat)
        test, shares = rows.take(np.flatnonzero(held)), np.array_split(generator.permutation(np.flatnonzero(~held)), 3)
        for sensitive, mechanism, names in settings:
            parts = [OwnerRows(sanitize_rows(rows.take(share), mechanism)[0], mechanism) for share in shares]
            schema = pooled_schema(parts)
            for name in names:
                answers = TableModel(schema, {name: fit_classifier(name, schema, parts, repeat)}, name).predict(
                    OwnerRows(test)
                )
                scores = classification_scores(np.asarray(test.labels), answers, len(schema.classes))
                yield {"sensitive": sensitive, "epsilon": mechanism.epsilon, "classifier": name, **scores}


def draw(results: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(13, 6), layout="constrained")
    for panels, table in zip(figure.subplots(2, len(TABLES), sharex=True).T, TABLES, strict=True):
        own = results[results.table == table]
        for axes, score in zip(panels, SCORES, strict=True):
            for (name, sensitive), group in own[own.sensitive.str.startswith("all")].groupby(
                ["classifier", "sensitive"]
            ):
                curve, spend = (
                    100 * group.groupby("epsilon")[score].agg(["mean", "std"]),
                    sensitive.removeprefix("all, "),
                )
                style = {"color": f"C{CLASSIFIERS.index(name)}", "fmt": "o-" if spend == "one" else "s--", "capsize": 2}
                axes.errorbar(curve.index, curve["mean"], curve["std"], label=f"{name}, {spend}", **style)
            for name, title, line in (
                ("majority", "majority", ":"),
                ("clear_only", "clear_only: age and sex dropped", "-."),
            ):
                axes.axhline(100 * own[own.classifier == name][score].mean(), color="grey", linestyle=line, label=title)
            axes.set(xscale="log", title=table, ylabel=f"{score.replace('_', ' ')}, %")
            axes.set_xticks(EPSILONS, [f"ε = {epsilon}" for epsilon in EPSILONS])
            axes.minorticks_off()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=10)
    args = parser.parse_args()
    results = pd.DataFrame(
        {"table": table, **run}
        for table, (file, label) in TABLES.items()
        for run in runs(args.folder / file, label, args.repeats)
    )
    OUT.mkdir(parents=True, exist_ok=True)
    results.to_json(OUT / "tables.json", orient="records")
    draw(results).savefig(OUT / "tables.png", dpi=100)
    lines = []
    for (sensitive, epsilon, name), group in results.groupby(["sensitive", "epsilon", "classifier"], sort=False):
        scores = (100 * group[group.table == table].balanced_accuracy for table in TABLES)
        shown = "" if epsilon == NO_NOISE or name in ("majority", "clear_only") else f"{epsilon:g}"
        lines.append([sensitive, shown, name, *(f"{score.mean():.0f} ± {score.std():.0f}" for score in scores)])
    print(cards.table(["sensitive", "ε", "classifier", *TABLES], lines))


if __name__ == "__main__":
    main()
