"""An evaluation as one web page, with its ROC and calibration curves."""

import base64
import io
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from ppml_hf.public.models.scores import percent, share_interval

if TYPE_CHECKING:
    from ppml_hf.public.models.evaluation import Evaluation

COLOURS = ("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#17becf")
MOST_IN_CONFUSION = 30
MEANINGS = {
    "accuracy": "The share of correct answers. Where one class is common, always answering it scores well here.",
    "balanced_accuracy": "The mean of the classes' recalls, so a rare class counts as much as a common one.",
    "auc": "How often an example of a class gets a higher probability for it than another example. Chance is 50%.",
    "sensitivity": "The share of the positive class that was found.",
    "specificity": "The share of the other class that raised no false alarm.",
}


def page(result: "Evaluation") -> str:
    counts = np.array(result.confusion).sum(1)
    common = [int(number) for number in np.argsort(-counts, kind="stable") if 0 < counts[number] < counts.sum()]
    drawn = [result.detected] if result.detected in common else sorted(common[: len(COLOURS)])
    template = Environment(autoescape=True).from_string((files(__package__) / "evaluation.html").read_text("utf-8"))
    return template.render(
        result=result,
        meanings=MEANINGS,
        percent=percent,
        interval=share_interval,
        curves=_curves(result, drawn) if drawn else None,
        legend=[(result.classes[number], colour) for number, colour in zip(drawn, COLOURS, strict=False)],
        with_confusion=len(result.classes) <= MOST_IN_CONFUSION,
    )


def _curves(result: "Evaluation", drawn: list[Any]) -> str:
    """The legend is left to the page, whose fonts have every script and read no name as a formula."""
    figure = Figure(figsize=(9, 4.3), layout="constrained")
    roc, calibration = figure.subplots(1, 2)
    for number, colour in zip(drawn, COLOURS, strict=False):
        truth, chances = result.labels == number, result.probabilities[:, number]
        roc.plot(*roc_curve(truth, chances)[:2], color=colour)
        answered = result.predictions == number
        roc.plot(answered[~truth].mean(), answered[truth].mean(), "o", color=colour)
        edges = np.quantile(chances, np.linspace(0, 1, np.clip(len(truth) // 20, 2, 10) + 1)[1:-1])
        groups = np.unique(np.searchsorted(edges, chances), return_inverse=True)[1]
        given, seen = (np.bincount(groups, part) / np.bincount(groups) for part in (chances, truth))
        calibration.plot(given, seen, "o-", color=colour)
    roc.set(title="ROC", xlabel="false positive rate (1 − specificity)", ylabel="true positive rate (sensitivity)")
    calibration.set(title="Calibration", xlabel="predicted probability", ylabel="observed share")
    for axes in (roc, calibration):
        axes.plot([0, 1], [0, 1], ":", color="grey")
        axes.grid(alpha=0.3)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
