"""The classifiers' scores side by side: as a table, a verdict and a chart."""

from pathlib import Path

import numpy as np

from ppml_hf.public.models.scores import percent
from ppml_hf.public.table_models.classifier import BASELINES
from ppml_hf.public.table_models.folder import Contents

CLEAR_GAIN = 0.01


def _title(model: Contents, name: str) -> str:
    return name + (" (baseline)" if name in BASELINES else " (default)" if name == model.best else "")


def score_table(model: Contents) -> tuple[list[str], list[list[str]]]:
    metrics = model.origin.metrics
    scores = list(next(iter(metrics.values())))
    lines = [[_title(model, name), *(percent(own.get(score)) for score in scores)] for name, own in metrics.items()]
    return ["classifier", *scores], lines


def verdict(model: Contents) -> str:
    """Whether the noised columns were worth releasing."""
    balanced = {name: own.get("balanced_accuracy") or 0 for name, own in model.origin.metrics.items()}
    if model.origin.trained_on != "rows" or not model.schema.sensitive or {model.best, "clear_only"} - balanced.keys():
        return ""
    gain = balanced[model.best] - balanced["clear_only"]
    baseline = "drops the sensitive columns" if model.schema.clear else "has no clear column, and so only guesses"
    figure = f"Against clear_only, which {baseline}, {model.best} scores {100 * gain:+.1f} points of balanced accuracy."
    if gain >= CLEAR_GAIN:
        return figure
    worse = ", and clear_only did better" if gain < 0 and model.schema.clear else ""
    return (
        f"{figure} At this noise the sensitive columns add nothing on these rows{worse}. Owners who hold many rows "
        "get far more for the same ε from `ppml-hf table summarize`."
    )


def draw(model: Contents, path: Path) -> None:
    from matplotlib.figure import Figure

    metrics = model.origin.metrics
    figure = Figure(figsize=(8, 5.2), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(metrics))
    for shift, score in ((-0.28, "balanced_accuracy"), (0, "auc"), (0.28, "accuracy")):
        scores = [own.get(score) for own in metrics.values()]
        bars = axes.barh(places + shift, [value or 0 for value in scores], 0.28, label=score)
        axes.bar_label(bars, list(map(percent, scores)), padding=3, fontsize=7)
    axes.set_yticks(places, [_title(model, name) for name in metrics])
    axes.set_title(f"On {model.origin.scored_on}", parse_math=False)
    axes.set_xlim(0, 1.08)
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=110)
