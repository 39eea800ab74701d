"""The paper's three exhibits, and accuracy against leakage."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Image
from matplotlib.figure import Figure

from ppml_hf.data.pictures.dataset import Pictures
from ppml_hf.data.pictures.pixels import plain_pixels
from ppml_hf.encrypted.owner.cipher import encrypt_pixels
from ppml_hf.encrypted.provider.outcome import line
from ppml_hf.storage import cards
from ppml_hf.workflows.table1.rows import CURVES, ROWS

FILES = ("table.md", "examples.png", "learning_curves.png", "accuracy_vs_leakage.png")
HEADER = ("N_bs, N_ps of 196, 768", "accuracy, %", "Horio et al. on CIFAR-10, %", "SSIM as encrypted", "SSIM rebuilt")
DPI = 110  # a chart of ten inches is then 1,100 pixels wide, and fits a screen
# A setting looks the same in every chart, whichever rows are finished.
STYLES: dict[str, dict[str, Any]] = {
    row.title: {"label": row.title, "color": f"C{index}", "marker": marker}
    for index, (row, marker) in enumerate(zip(ROWS, "os^vDPX", strict=True))
}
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


def draw_all(results: Results, pictures: Pictures, root: Path) -> None:
    (root / "table.md").write_text(cards.table(HEADER, table_rows(results)) + "\n", encoding="utf-8")
    _examples(pictures, results[0]["image_size"], results[0]["patch_size"]).savefig(root / "examples.png", dpi=DPI)
    _curves(results).savefig(root / "learning_curves.png", dpi=DPI)
    _leakage(results).savefig(root / "accuracy_vs_leakage.png", dpi=DPI)


def _examples(pictures: Pictures, size: int, patch: int) -> Figure:
    rows, column = [row for row in ROWS if not row.adapted], pictures.image
    shown = next(iter(pictures.splits.values())).cast_column(column, Image(decode=False)).take(2)
    plain = [plain_pixels(cells[column], size, rendering=pictures.reading.rendering) for cells in shown]
    figure = Figure(figsize=(10, 3.7), layout="constrained")
    for panels, row in zip(figure.subplots(2, len(rows)).T, rows, strict=True):
        panels[0].set_title(row.title)
        key = row.key(size, patch)
        for axes, pixels in zip(panels, plain, strict=False):
            axes.imshow(encrypt_pixels(pixels, key), interpolation="nearest")
            axes.set_axis_off()
    return figure


def _curves(results: Results) -> Figure:
    figure = Figure(figsize=(10, 6.5), layout="constrained")
    for axes, name in zip(figure.subplots(2, 2, sharex=True, sharey="row").flat, CURVES, strict=True):
        if name.startswith("eval_"):
            title, marker_size = name.replace("eval_", "validation "), 6
        else:  # logged too often for markers
            title, marker_size = f"training {name}", 0
        for result in results:
            axes.plot(*line(result["history"], name), markersize=marker_size, **STYLES[result["setting"]])
        axes.set(xlabel="epoch", title=title)
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(results))
    return figure


def _leakage(results: Results) -> Figure:
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    titles = {"ssim_encrypted": "What a glance sees", "ssim_rebuilt": "What a provider rebuilds without the key"}
    for axes, (name, title) in zip(figure.subplots(1, 2, sharey=True), titles.items(), strict=True):
        for result in results:
            axes.plot(
                result[name],
                100 * result["accuracy"],
                linestyle="",
                markersize=9,
                alpha=0.85,
                **STYLES[result["setting"]],
            )
        axes.set(xlim=(0, 1.05), xlabel="SSIM to the plain pictures", ylabel="accuracy, %", title=title)
        axes.label_outer()
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(results))
    return figure
