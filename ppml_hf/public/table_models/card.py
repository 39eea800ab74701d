"""A table model's card: who may have it, what it learned from, and how it scored."""

from pathlib import Path

from ppml_hf.public import protection
from ppml_hf.public.storage import cards
from ppml_hf.public.table_models import comparison
from ppml_hf.public.table_models.folder import CHART, Contents

PUBLISHABLE = (
    "This model was trained on summaries alone, and holds no one's row. It may be published, and run at home on plain "
    "rows as often as you like, with no query to a provider and no further ε."
)
EMBEDS_ROWS = (
    "The knn and svm classifiers embed released rows, clear columns and labels included, and the forests' leaves can "
    "give rows away too. Share this model only with those who may see the releases."
)
PLAIN = "The training rows were PLAIN: no column was sensitive."
UNSCORED = (
    "The model has not been scored on real rows. Scores on its synthetic rows would only show how well it learned the "
    "summaries, so none are given. Score it at home with `ppml-hf evaluate`."
)


def protection_lines(model: Contents) -> list[str]:
    if model.origin.trained_on == "summaries":
        return [PUBLISHABLE, protection.SUMMARY]
    return [protection.TABLES if model.schema.sensitive else PLAIN, EMBEDS_ROWS]


def write_card(model: Contents, folder: Path) -> None:
    """With its chart, where there are scores."""
    origin, schema = model.origin, model.schema
    owners = [[cards.text(cell) for cell in line] for line in origin.owners]
    shares = [(cards.text(name), f"{share:.1%}") for name, share in zip(schema.classes, model.prevalence, strict=True)]
    results = [UNSCORED if origin.trained_on == "summaries" else "The model has not been scored."]
    if origin.metrics:
        comparison.draw(model, folder / CHART)
        scores = cards.table(*comparison.score_table(model))
        results = [f"On {cards.text(origin.scored_on)}:", scores, comparison.verdict(model), f"![Comparison]({CHART})"]
    cards.write_card(
        folder,
        {"library_name": "ppml-hf", "pipeline_tag": "tabular-classification", "tags": ["ppml-hf", "safetensors"]},
        f"# Classifiers of {cards.text(schema.label)}",
        f"Several classifiers, trained on these releases. `{model.best}` answers by default.",
        cards.table(owners[0], owners[1:]) if owners else "",
        "## What is and is not protected",
        *protection_lines(model),
        *map(cards.text, origin.caveats),
        "## Results",
        *results,
        *map(cards.text, origin.notes),
        "## Use",
        f"```sh\nppml-hf table predict rows.csv --model {cards.THIS_REPO} --out predictions.csv\n"
        f"ppml-hf evaluate {cards.THIS_REPO} labelled.csv --out scores\n```",
        f'```python\nfrom ppml_hf import TableModel\n\nmodel = TableModel.from_pretrained("{cards.THIS_REPO}")\n'
        'model.predict_proba("rows.csv")\n```',
        f"The rows need these columns: {', '.join(cards.text(column.name) for column in schema.released)}.",
        "The probabilities assume that each class is as common as it was among the owners:",
        cards.table(["class", "share"], shares),
    )
