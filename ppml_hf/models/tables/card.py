"""A table model's card: who may have it, what it learned from, and how it scored."""

from pathlib import Path

import numpy as np

from ppml_hf.data.tables.outcomes import Survival
from ppml_hf.models.scored import weighing_in_words
from ppml_hf.models.scores import percent
from ppml_hf.models.tables.classifier import BASELINES
from ppml_hf.models.tables.folder import CHART, EFFECTS, ModelContents
from ppml_hf.privacy import protection
from ppml_hf.storage import cards
from ppml_hf.storage.layouts import REPORT
from ppml_hf.validation.metadata import model_index, table_task

PUBLISHABLE = (
    "This model was trained on noisy totals alone, and holds no one's row. It may be published, and run at home on "
    "plain rows as often as you like, with no query to a provider and no further ε."
)
EMBEDS_ROWS = (
    "The knn and svm classifiers embed released rows, clear columns and labels included, and the forests' leaves can "
    "give rows away too. Share this model only with those who may see the releases."
)
PLAIN = "The training rows were PLAIN: no column was sensitive."
UNSCORED = "The model has not been scored on real rows. Score it at home with `ppml-hf evaluate`."
COMPARED = ("accuracy", "balanced_accuracy", "precision", "recall", "f1", "auc")  # metrics.json has all scores
CLEAR_GAIN = 0.01
BAR = 0.28  # its height: three of them and a gap fill a classifier's line


def protection_lines(model: ModelContents) -> list[str]:
    if model.origin.trained_on == "rows":
        return [protection.TABLES if model.schema.sensitive else PLAIN, EMBEDS_ROWS]
    return [PUBLISHABLE, protection.STUDY if model.origin.trained_on == "study" else protection.SUMMARY]


def prediction_lines(model: ModelContents, time: float | None = None) -> list[str]:
    """Whose risks the model gives, and for survival at what time."""
    outcome, most_rows, lines = model.schema.outcome, model.origin.most_rows, []
    if isinstance(outcome, Survival):
        lines.append(f"Survival and risk are at time {outcome.horizon if time is None else time:,.10g}.")
    what = outcome.answers_in_words
    if most_rows is None:
        return [*lines, f"The model's {what} are taken as a row's: it has no record of people with several rows."]
    whose = "person" if most_rows == 1 else "row"
    return [*lines, f"The model's {what} are a {whose}'s: {weighing_in_words(most_rows)}."]


def write_card(model: ModelContents, folder: Path) -> None:
    """Write the model's card, and its chart where there are scores."""
    origin, tags, opening = model.origin, ["ppml-hf"], []
    title = f"{model.equation.family.replace('_', '-').capitalize()} regression" if model.equation else "Classifier"
    if len(model.classifiers) > 1:
        title = "Classifiers"
        tags.append("safetensors")
        opening.append(f"Of its classifiers, `{model.best}` answers by default.")
    if origin.owners:
        header, *lines = ([cards.text(cell) for cell in line] for line in origin.owners)
        opening += ["It was trained on these releases:", cards.table(header, lines)]
    results = _results(model, folder)
    if EFFECTS in model.files:
        results.append(f"`{EFFECTS}` has each term's effect with its interval. `{REPORT}` shows them beside a Table 1.")
    task = table_task(model.schema.outcome.type)
    evaluations = model_index(model.validation, (origin.study or {}).get("name", ""), task, origin.study)
    cards.write_card(
        folder,
        {"library_name": "ppml-hf", "pipeline_tag": task, "tags": tags} | evaluations,
        f"# {title} of {cards.text(model.schema.label)}",
        *opening,
        "## What is and is not protected",
        *map(cards.text, origin.guarantee),
        *protection_lines(model),
        *map(cards.text, origin.caveats),
        "## Results",
        *results,
        *map(cards.text, origin.notes),
        "## Use",
        *_use(model),
    )


def _use(model: ModelContents) -> list[str]:
    outcome = model.schema.outcome
    lines = [
        f"```sh\nppml-hf table predict rows.csv --model {cards.THIS_REPO} --out predictions.csv\n"
        f"ppml-hf evaluate {cards.THIS_REPO} labelled.csv --out scores\n```",
        f'```python\nfrom ppml_hf import TableModel\n\nmodel = TableModel.from_pretrained("{cards.THIS_REPO}")\n'
        f'model.{outcome.usual_method}("rows.csv")\n```',
        f"The rows need these columns: {', '.join(cards.text(column.name) for column in model.schema.released)}.",
        *prediction_lines(model),
    ]
    if model.equation and len(model.equation.sites) > 1:
        lines.append("A site of the study gets its own intercept with `--site NAME`, or `site=`.")
    if outcome.type == "classes":
        shares = zip(map(cards.text, outcome.classes), map(percent, model.prevalence), strict=True)
        lines.append("The probabilities assume that each class is as common as it was among the owners:")
        lines.append(cards.table(["class", "share"], list(shares)))
    return lines


def _results(model: ModelContents, folder: Path) -> list[str]:
    if validation := model.validation:
        return [cards.text(validation.sentence())]
    if not model.origin.metrics:
        return [UNSCORED]
    _draw(model, folder / CHART)
    scores = cards.table(*score_table(model))
    return [f"On {cards.text(model.origin.scored_on)}:", scores, verdict(model), f"![Comparison]({CHART})"]


def _title(model: ModelContents, name: str) -> str:
    if name in BASELINES:
        return f"{name} (baseline)"
    return f"{name} (default)" if name == model.best else name


def score_table(model: ModelContents) -> tuple[list[str], list[list[str]]]:
    metrics = model.origin.metrics
    scores = [score for score in COMPARED if score in next(iter(metrics.values()))]
    lines = [[_title(model, name), *(percent(metrics[name].get(score)) for score in scores)] for name in metrics]
    return ["classifier", *scores], lines


def verdict(model: ModelContents) -> str:
    """Whether the noised columns were worth releasing."""
    balanced = {name: scores.get("balanced_accuracy") or 0 for name, scores in model.origin.metrics.items()}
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


def _draw(model: ModelContents, path: Path) -> None:
    from matplotlib.figure import Figure

    metrics = model.origin.metrics
    figure = Figure(figsize=(8, 5.2), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(metrics))
    for shift, score in ((-BAR, "balanced_accuracy"), (0, "auc"), (BAR, "accuracy")):
        scores = [metrics[name].get(score) for name in metrics]
        bars = axes.barh(places + shift, [value or 0 for value in scores], BAR, label=score)
        axes.bar_label(bars, list(map(percent, scores)), padding=3, fontsize=7)
    axes.set_yticks(places, [_title(model, name) for name in metrics])
    axes.set_title(f"On {model.origin.scored_on}", parse_math=False)
    axes.set_xlim(0, 1.08)
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=110)
