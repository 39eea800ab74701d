"""What a run says of its data before it starts, and of its scores when it ends."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ppml_hf.encrypted.cards import write_model_card
from ppml_hf.encrypted.descriptor import Descriptor
from ppml_hf.encrypted.provider.data import TrainingData
from ppml_hf.errors import argument, listing
from ppml_hf.reporting import say, show_table, warn
from ppml_hf.storage import cards, layouts

History = Sequence[Mapping[str, Any]]
SHOWN_CLASSES = 30  # a longer table would not fit on a screen
UNEVEN = 5  # the largest class over the smallest, from which class weights are worth a word
ON_CARD = (
    *("optim", "learning_rate", "lr_scheduler_type", "weight_decay", "num_train_epochs", "max_steps", "seed"),
    *("batch_size", "pictures"),
)


def describe_data(data: TrainingData, weighted: bool) -> None:
    if data.streamed:  # counting would read it all
        return
    if len(data.sites) > 1 and len(data.classes) <= SHOWN_CLASSES:
        counts = [data.counts(site) for site in data.sites]
        show_table(["class", *(site.name for site in data.sites)], zip(data.classes, *counts, strict=True))
    sizes = dict(zip(data.classes, data.counts(), strict=True))
    if empty := [name for name, count in sizes.items() if not count]:
        warn(f"No training picture shows {listing(empty)}, so the model learns not to answer that.")
    smallest, largest = min(filter(None, sizes.values()), default=1), max(sizes.values())
    if largest >= UNEVEN * smallest and not weighted and not data.findings:
        say(
            f"The classes are uneven, from {smallest:,} to {largest:,} pictures. With "
            f"{argument('class_weights', 'balanced')}, the rare ones count as much as the common ones."
        )


@dataclass(frozen=True)
class RunReport:
    results: dict[str, Any]  # eval_results.json
    classes: list[str]
    history: History
    record: dict[str, Any]
    start: str | None  # the starting model, where it is on the Hub
    descriptor: Descriptor | None
    adapted: bool
    findings: bool

    @property
    def measure(self) -> str:
        """What each class or finding is scored by."""
        return "AUC" if self.findings else "recall"

    @property
    def _scored_on(self) -> str:
        count = self.results["eval_samples"]
        return f"{self.results['scored_on']} ({count:,} {'picture' if count == 1 else 'pictures'})"

    def _each(self, prefix: str = "eval") -> dict[str, float | None]:
        return {name: self.results.get(f"{prefix}_{self.measure.lower()}_{name}") for name in self.classes}

    def _written(self, score: float | None) -> str:
        if score is None:
            return "n/a"
        return f"{score:.3f}" if self.findings else f"{score:.1%}"

    def _overall(self) -> dict[str, str]:
        names = (
            {"mean AUC": "auc"} if self.findings else {"accuracy": "accuracy", "balanced accuracy": "balanced_accuracy"}
        )
        return {title: self._written(self.results.get(f"eval_{name}")) for title, name in names.items()}

    def limits(self) -> list[str]:
        """What the overall scores would hide."""
        found, splits = [], {"eval": self.results["scored_on"]}
        if "test_accuracy" in self.results:
            splits["test"] = "the test split"
        for prefix, split in splits.items():
            scores = self._each(prefix)
            if not self.findings and (missed := [name for name, recall in scores.items() if recall == 0]):
                found.append(f"The model recognised no picture of {listing(missed)} in {split}: the recall is 0.")
            if None in scores.values():
                absent = listing(name for name, score in scores.items() if score is None)
                if self.findings:
                    lack = f"are no pictures both with and without {absent}"
                else:
                    lack = f"is no picture of {absent}"
                found.append(f"There {lack} in {split}, so the scores say nothing of that.")
        return found

    def show(self, whereabouts: str) -> None:
        if len(self.classes) <= SHOWN_CLASSES:
            rows = [(name, self._written(score)) for name, score in self._each().items()]
            show_table(["finding" if self.findings else "class", self.measure], rows)
        for limit in self.limits():
            warn(limit)
        if not self.findings and 0 in self._each().values() and not self.record["class_weights"]:
            say(f"More epochs or {argument('class_weights', 'balanced')} can help a class that is never recognised.")
        overall = " and ".join(f"{title} {score}" for title, score in self._overall().items())
        say(f"{overall[0].upper()}{overall[1:]}, on {self._scored_on}. {whereabouts}".strip(), headline=True)

    def __call__(self, folder: Path) -> None:
        """Write the reports and the card beside a saved model."""
        _draw_curves(self.history, folder / "learning_curves.png")
        text = json.dumps(self.results, indent=2, ensure_ascii=False)
        (folder / layouts.EVAL_RESULTS).write_text(text, encoding="utf-8")
        scores = self._overall()
        scores |= {
            f"{self.measure} of {cards.text(name)}": self._written(score) for name, score in self._each().items()
        }
        settings = [(name, self.record[name]) for name in ON_CARD]
        settings.append(("class_weights", cards.text(self.record["class_weights"])))
        details = [
            "## Results",
            f"On {self._scored_on}:",
            cards.table(["score", "value"], scores.items()),
            *(f"**{cards.text(limit)}**" for limit in self.limits()),
            "Class weights make the probabilities overstate the rare classes." if self.record["class_weights"] else "",
            "![Learning curves](learning_curves.png)",
            "## Training",
            cards.table(["setting", "value"], settings),
        ]
        write_model_card(folder, self.start, self.descriptor, self.adapted, details)


def line(history: History, name: str) -> tuple[list[float], list[float]]:
    entries = [entry for entry in history if name in entry]
    return [entry["epoch"] for entry in entries], [entry[name] for entry in entries]


def _draw_curves(history: History, path: Path) -> None:
    """Loss and accuracy, with training beside validation."""
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    for axes, name in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        axes.plot(*line(history, name), ".-", label="training")
        axes.plot(*line(history, f"eval_{name}"), "o-", label="validation")
        axes.set(xlabel="epoch", ylabel=name)
        axes.grid(alpha=0.3)
        axes.legend()
    figure.savefig(path, dpi=110)
