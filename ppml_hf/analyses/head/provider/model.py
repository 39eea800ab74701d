"""A finished head on its backbone, as an ordinary transformers model with a card."""

import json
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ppml_hf.analyses.head.pooling import HeadFit
from ppml_hf.data.pictures.options import PictureReading
from ppml_hf.data.pictures.rendering import Rendering
from ppml_hf.encrypted.cards import base_model, usage
from ppml_hf.models.pictures.backbone import Backbone
from ppml_hf.models.pictures.classifier import PREVALENCE_ENTRY
from ppml_hf.models.pictures.picture_scores import score_pictures
from ppml_hf.models.pictures.saving import carrying
from ppml_hf.reporting import say
from ppml_hf.storage import cards, layouts
from ppml_hf.summaries.picture_release import layer_in_words
from ppml_hf.summaries.provider.pooling import Pooled


@dataclass(frozen=True)
class PictureModel:
    backbone: Backbone
    rendering: Rendering
    classes: Sequence[str]
    fit: HeadFit
    config_entry: str
    made_from: str  # such as "picture summaries"
    sources: Sequence[str]  # the card's paragraphs about them
    protection: Sequence[str]
    more_config: Mapping[str, Any] = field(default_factory=dict)

    def pooled(self, test: Any = None, reading: PictureReading | None = None) -> Pooled:
        fit = self.fit
        classifier = self.backbone.with_head(fit.layer, self.classes, fit.weights, fit.biases, fit.findings)
        classifier.record(self.rendering)
        entries = {
            self.config_entry: {"version": 2, "backbone_sha256": self.backbone.id.digest, "layer": fit.layer},
            PREVALENCE_ENTRY: fit.prevalence.tolist(),
        }
        classifier.model.config.update(entries | dict(self.more_config))
        scored, results = "", {}
        if test is not None:
            scores = score_pictures(deepcopy(classifier).for_inference(), test, reading or PictureReading())
            results, named = _results(scores), "AUC" if fit.findings else "balanced accuracy"
            scored = f"On {len(scores):,} plain test example(s), the {named} is {scores.scores[scores.HEADLINE]:.1%}"
            say(scored := f"{scored}, and the calibration error {scores.scores['calibration_error']:.1%}.", True)
        metadata = base_model(self.backbone.id.name, [self.made_from.removeprefix("a ").replace(" ", "-")])
        card = [*self._card(scored), *usage(encrypted=False, stock=classifier.is_stock)]
        model = carrying(classifier.model, classifier.processor, _Reports(metadata, card, results))
        return Pooled(model, model.save_pretrained)

    def _card(self, scored: str) -> list[str]:
        kind = "finding" if self.fit.findings else "class"
        shares = zip(map(cards.text, self.classes), (f"{share:.1%}" for share in self.fit.prevalence), strict=True)
        return [
            f"# A classifier from {self.made_from}",
            f"A linear head on the frozen backbone {cards.text(self.backbone.id)}. Its features are "
            f"{layer_in_words(self.fit.layer)}. The model takes plain pictures, so run it where they may be seen.",
            "" if self.rendering.is_default else f"Pictures are read with {cards.text(self.rendering)}.",
            *self.sources,
            f"Its probabilities hold where each {kind} is as common as in training. `ppml-hf predict` names a {kind} "
            "by how far its probability lies above that share, so that a rare one is not passed over.",
            cards.table([kind, "noisy share of the pictures"], shares),
            scored,
            "## What is and is not protected",
            *dict.fromkeys(self.protection),
        ]


def _results(scores: Any) -> dict[str, float]:
    classes = scores.to_dict().get("classes", {})
    recalls = {f"recall_{name}": entry["recall"] for name, entry in classes.items() if entry["count"]}
    named = scores.scores | recalls | {"samples": len(scores)}
    return {f"eval_{name}": value for name, value in named.items() if value is not None and np.isfinite(value)}


@dataclass(frozen=True)
class _Reports:
    """Writes the card and the scores beside the model, wherever that is saved."""

    metadata: dict[str, Any]
    paragraphs: list[str]
    results: dict[str, float]

    def __call__(self, folder: Path) -> None:
        if self.results:
            (folder / layouts.EVAL_RESULTS).write_text(json.dumps(self.results, indent=2, ensure_ascii=False), "utf-8")
        cards.write_card(folder, self.metadata, *self.paragraphs)
