"""The paper's three exhibits, and accuracy against leakage."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ppml_hf.audit.pictures import sample
from ppml_hf.public import cards
from ppml_hf.public.curves import line
from ppml_hf.public.locations import read_json
from ppml_hf.workflows.table1.rows import Run

HEADER = ("N_bs, N_ps of 196, 768", "accuracy, %", "the paper's, %", "SSIM as encrypted", "SSIM rebuilt")
Results = Sequence[dict[str, Any]]


def table_rows(results: Results) -> list[list[str]]:
    def accuracy(values: list[float]) -> str:
        spread = f" ± {100 * np.std(values, ddof=1):.1f}" if len(values) > 1 else ""
        return f"{100 * np.mean(values):.1f}{spread}"

    return [
        [
            result["setting"],
            accuracy(result["accuracies"]),
            f"{100 * result['paper_accuracy']:.2f}" if result["paper_accuracy"] else "",
            *(f"{result[name]:.2f}" for name in ("ssim_encrypted", "ssim_rebuilt")),
        ]
        for result in results
    ]


def draw_all(runs: Sequence[Run], results: Results, root: Path) -> None:
    (root / "table.md").write_text(cards.table(HEADER, table_rows(results)) + "\n", encoding="utf-8")
    _examples([run for run in runs if not run.row.adapted]).savefig(root / "examples.png", dpi=110)
    _curves(runs).savefig(root / "learning_curves.png", dpi=110)
    _leakage(results).savefig(root / "accuracy_vs_leakage.png", dpi=110)


def _examples(runs: Sequence[Run]) -> Figure:
    figure = Figure(figsize=(10, 3.7), layout="constrained")
    for column, run in zip(figure.subplots(2, len(runs)).T, runs, strict=True):
        column[0].set_title(run.row.title)
        for axes, pixels in zip(column, sample(str(run.data))[0], strict=False):
            axes.imshow(pixels, interpolation="nearest")
            axes.set_axis_off()
    return figure


def _curves(runs: Sequence[Run]) -> Figure:
    figure = Figure(figsize=(10, 6.5), layout="constrained")
    histories = {run.row.title: read_json(run.model / "trainer_state.json")["log_history"] for run in runs}
    names = ("loss", "eval_loss", "accuracy", "eval_accuracy")
    for axes, name in zip(figure.subplots(2, 2, sharex=True, sharey="row").flat, names, strict=True):
        for title, history in histories.items():
            axes.plot(*line(history, name), "o-" if "eval" in name else "-", label=title)
        axes.set(xlabel="epoch", title=name.replace("eval_", "validation ") if "eval" in name else f"training {name}")
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(runs))
    return figure


def _leakage(results: Results) -> Figure:
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    titles = {"ssim_encrypted": "What a glance sees", "ssim_rebuilt": "What a provider rebuilds without the key"}
    for axes, (name, title) in zip(figure.subplots(1, 2, sharey=True), titles.items(), strict=True):
        for result, marker in zip(results, "os^vDPX", strict=True):
            axes.plot(result[name], 100 * result["accuracy"], marker, markersize=9, alpha=0.85, label=result["setting"])
        axes.set(xlim=(0, 1.05), xlabel="SSIM to the plain pictures", ylabel="accuracy, %", title=title)
        axes.label_outer()
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(results))
    return figure
