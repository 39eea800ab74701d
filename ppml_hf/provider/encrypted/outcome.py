"""What a run says of its data before it starts, and of its scores when it ends."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ppml_hf.provider.encrypted.data import TrainingData
from ppml_hf.public.encrypted.cards import write_model_card
from ppml_hf.public.encrypted.descriptor import Descriptor
from ppml_hf.public.errors import argument, listing
from ppml_hf.public.models.curves import History, draw_run
from ppml_hf.public.reporting import say, show_table, warn
from ppml_hf.public.storage import cards, layouts

SHOWN_CLASSES = 30
UNEVEN = 5  # the largest class over the smallest, from which class weights are worth a word
ON_CARD = (
    *("optim", "learning_rate", "lr_scheduler_type", "weight_decay", "num_train_epochs", "max_steps", "seed"),
    *("batch_size", "pictures"),
)


def describe_data(data: TrainingData, weighted: bool) -> None:
    if data.streamed:  # counting would read it all
        return
    if len(data.sites) > 1 and len(data.classes) <= SHOWN_CLASSES:
        counts = [data.counts_at(site) for site in data.sites]
        show_table(["class", *(site.name for site in data.sites)], zip(data.classes, *counts, strict=True))
    sizes = dict(zip(data.classes, data.counts(), strict=True))
    if empty := [name for name, count in sizes.items() if not count]:
        warn(f"No training picture shows {listing(empty)}, so the model learns not to answer that.")
    smallest, largest = min(filter(None, sizes.values())), max(sizes.values())
    if largest >= UNEVEN * smallest and not weighted:
        say(
            f"The classes are uneven, from {smallest:,} to {largest:,} pictures. With "
            f"{argument('class_weights', 'balanced')}, the rare ones count as much as the common ones."
        )


@dataclass(frozen=True)
class Outcome:
    results: dict[str, Any]  # eval_results.json
    classes: list[str]
    history: History
    record: dict[str, Any]
    start: str | None  # the starting model, where it is on the Hub
    descriptor: Descriptor | None
    adapted: bool

    @property
    def recalls(self) -> dict[str, float]:
        found = {name: self.results.get(f"eval_recall_{name}") for name in self.classes}
        return {name: recall for name, recall in found.items() if recall is not None}

    def limits(self) -> list[str]:
        """What the accuracy alone would hide."""
        found, splits = [], {"eval": self.results["scored_on"]}
        for prefix, split in (
            splits | {"test": "the test split"} if "test_accuracy" in self.results else splits
        ).items():
            recalls = {name: self.results.get(f"{prefix}_recall_{name}") for name in self.classes}
            if missed := [name for name, recall in recalls.items() if recall == 0]:
                found.append(f"The model recognised no picture of {listing(missed)} in {split}: the recall is 0.")
            if absent := [name for name, recall in recalls.items() if recall is None]:
                found.append(f"There is no picture of {listing(absent)} in {split}, so the scores say nothing of that.")
        if not math.isfinite(self.results["eval_loss"]):
            found.append("The loss is not a number: the training diverged, and the model is of no use.")
        return found

    def show(self, whereabouts: str) -> None:
        if len(self.classes) <= SHOWN_CLASSES:
            show_table(["class", "recall"], [(name, f"{recall:.1%}") for name, recall in self.recalls.items()])
        say(
            f"Accuracy {self.results['eval_accuracy']:.1%} on {self.results['scored_on']}, and balanced accuracy "
            f"{self.results['eval_balanced_accuracy']:.1%}. {whereabouts}".strip(),
            headline=True,
        )
        for limit in self.limits():
            warn(limit)
        if 0 in self.recalls.values() and not self.record["class_weights"]:
            say(f"More epochs or {argument('class_weights', 'balanced')} can help a class that is never recognised.")

    def __call__(self, folder: Path) -> None:
        """Write the reports and the card beside a saved model."""
        draw_run(self.history, folder / "learning_curves.png")
        text = json.dumps(self.results, indent=2, ensure_ascii=False)
        (folder / layouts.EVAL_RESULTS).write_text(text, encoding="utf-8")
        scores = {
            "accuracy": self.results["eval_accuracy"],
            "balanced accuracy": self.results["eval_balanced_accuracy"],
        }
        scores |= {f"recall of {cards.text(name)}": recall for name, recall in self.recalls.items()}
        settings = [(name, self.record[name]) for name in ON_CARD]
        settings.append(("class_weights", cards.text(self.record["class_weights"])))
        details = [
            "## Results",
            f"On {self.results['scored_on']}:",
            cards.table(["score", "value"], [(title, f"{score:.1%}") for title, score in scores.items()]),
            *(f"**{cards.text(limit)}**" for limit in self.limits()),
            "![Learning curves](learning_curves.png)",
            "## Training",
            cards.table(["setting", "value"], settings),
        ]
        write_model_card(folder, self.start, self.descriptor, self.adapted, details)
