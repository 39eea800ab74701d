"""The comparison of classifiers: on the terminal, as a chart and in the card."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ppml_hf.public import protection
from ppml_hf.public.reporting import say, show_table
from ppml_hf.public.storage import cards
from ppml_hf.public.tables.models import BASELINES, TableModel
from ppml_hf.public.tables.release import OwnerRows

SCORES = ("accuracy", "balanced_accuracy", "precision", "recall", "f1")
Metrics = Mapping[str, Mapping[str, float]]
WORTH_HAVING = 0.01


def _rows(metrics: Metrics) -> list[list[str]]:
    return [
        [name + " (baseline)" * (name in BASELINES), *(f"{scores[score]:.1%}" for score in SCORES)]
        for name, scores in metrics.items()
    ]


def _verdict(model: TableModel, metrics: Metrics) -> str:
    best = f"{model.best} has the best balanced accuracy, and answers by default."
    if not model.schema.sensitive:
        return f"{best} No column was sensitive."

    def gain(score: str) -> float:
        return max(s[score] for name, s in metrics.items() if name not in BASELINES) - metrics["clear_only"][score]

    gains = f"{100 * gain('accuracy'):+.1f} points of accuracy and {100 * gain('balanced_accuracy'):+.1f} of balanced"
    little = " For accuracy, the sensitive columns add next to nothing." if gain("accuracy") < WORTH_HAVING else ""
    return (
        f"{best} Against dropping the sensitive columns, the best classifiers gain {gains} accuracy.{little} "
        "debiased_bayes weighs classes equally, which by itself raises balanced accuracy."
    )


def show(model: TableModel, metrics: Metrics, scored_on: str) -> None:
    say(f"On {scored_on}:")
    show_table(["classifier", *SCORES], _rows(metrics))
    say(_verdict(model, metrics))


def draw_comparison(metrics: Metrics, scored_on: str, path: Path) -> None:
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(metrics))
    for shift, score in ((-0.2, "accuracy"), (0.2, "balanced_accuracy")):
        bars = axes.barh(places + shift, [scores[score] for scores in metrics.values()], 0.4, label=score)
        axes.bar_label(bars, fmt="{:.1%}", padding=3, fontsize=8)
    axes.set_yticks(places, [row[0] for row in _rows(metrics)])
    axes.set(xlim=(0, 1.08), title=f"On {scored_on}")
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=2)
    figure.savefig(path, dpi=110)


def write_card(
    folder: Path, model: TableModel, parts: Sequence[OwnerRows], metrics: Metrics, scored_on: str, notes: list[str]
) -> None:
    owners = [
        (number, len(part.rows), f"{mechanism.epsilon:g}", mechanism.spend, len(mechanism.schema.sensitive))
        for number, part in enumerate(parts, 1)
        if (mechanism := part.mechanism)
    ]
    cards.write_card(
        folder,
        {"library_name": "sklearn", "pipeline_tag": "tabular-classification", "tags": ["ppml-hf", "skops"]},
        f"# Classifiers of {cards.text(model.schema.label)}",
        cards.table(["release", "rows", "ε", "spend", "sensitive columns"], owners),
        "## What is and is not protected",
        protection.TABLES if model.schema.sensitive else "The training rows were PLAIN: no column was sensitive.",
        "**`knn` and `svm` embed released rows**, clear columns and labels included, and the forests' leaves can give "
        "rows away too. Share this folder only with those who may see the releases.",
        "## Results",
        f"On {scored_on}:",
        cards.table(["classifier", *SCORES], _rows(metrics)),
        _verdict(model, metrics),
        *notes,
        "![Comparison](comparison.png)",
        "## Use",
        f"```sh\nppml-hf table predict rows.csv --model {cards.THIS_REPO}\n```",
    )
