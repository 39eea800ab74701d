"""Learning curves from Trainer's log."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

History = Sequence[Mapping[str, Any]]


def line(history: History, name: str) -> tuple[list[float], list[float]]:
    entries = [entry for entry in history if name in entry]
    return [entry["epoch"] for entry in entries], [entry[name] for entry in entries]


def draw_run(history: History, path: Path) -> None:
    """Loss and accuracy, with training beside validation."""
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    for axes, name in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        axes.plot(*line(history, name), ".-", label="training")
        axes.plot(*line(history, f"eval_{name}"), "o-", label="validation")
        axes.set(xlabel="epoch", ylabel=name)
        axes.grid(alpha=0.3)
        axes.legend()
    figure.savefig(path, dpi=110)
