"""What pooling sealed pictures and picture summaries share: a new head on the owners' frozen backbone."""

import json
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

from ppml_hf.provider.pooled import Pooled, PoolOptions
from ppml_hf.public.encrypted.cards import base_model, usage
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.models.backbone import Backbone
from ppml_hf.public.models.classifier import WINDOW_ENTRY
from ppml_hf.public.models.evaluation import Evaluation
from ppml_hf.public.models.heads import Head
from ppml_hf.public.models.picture_scores import score_pictures
from ppml_hf.public.models.provenance import Origin
from ppml_hf.public.models.saving import carrying
from ppml_hf.public.pictures.window import in_words, require_same_window
from ppml_hf.public.releases.release import Release
from ppml_hf.public.reporting import say
from ppml_hf.public.storage import cards, layouts


def shared_backbone(
    releases: Sequence[Release], origins: Sequence[Origin], widths: Sequence[int], options: PoolOptions
) -> Backbone:
    """The one backbone that all releases were made with. `widths` are the lengths of their features."""
    for release, origin in zip(releases, origins, strict=True):
        require_same_window(origins[0].window, origin.window, f"{releases[0].name} and {release.name}")
    backbone = Backbone.shared(
        [(r.name, o.backbone) for r, o in zip(releases, origins, strict=True)], options.model, options.token
    )
    for release, width in zip(releases, widths, strict=True):
        if width != backbone.width:
            raise PpmlError(f"{release.name} is damaged: its features are not as long as its backbone's.")
    return backbone


@dataclass(frozen=True)
class FrozenModel:
    """A head for a backbone, and what the model's config and card say of it."""

    backbone: Backbone
    window: str | None
    classes: list[str]
    head: Head
    config_entry: str
    tag: str
    title: str
    releases: str  # a table of them
    protection: list[str]

    def pooled(self, options: PoolOptions) -> Pooled:
        classifier = self.backbone.classifier
        classifier.set_head(self.classes, self.head.weights, self.head.biases)
        setattr(classifier.model.config, self.config_entry, {"version": 1, "backbone_sha256": self.backbone.id.digest})
        if self.window:
            setattr(classifier.model.config, WINDOW_ENTRY, self.window)
        scores = None
        if options.test is not None:
            scores = score_pictures(deepcopy(classifier).for_inference(), options.test, token=options.token)
            say(_in_words(scores), headline=True)
        model = carrying(
            classifier.model,
            classifier.processor,
            _Reports(self.backbone.id.name, self.tag, self._card(scores), _results(scores)),
        )
        return Pooled(model, model.save_pretrained)

    def _card(self, scores: Evaluation | None) -> list[str]:
        return [
            f"# {self.title}",
            f"A linear head on the frozen features of {cards.text(self.backbone.id)}. The model takes plain pictures, "
            "so run it where they may be seen.",
            f"Scans of more than 8 bits need {in_words(self.window)}." if self.window else "",
            self.releases,
            _in_words(scores) if scores else "",
            "## What is and is not protected",
            *dict.fromkeys(self.protection),
            *usage(encrypted=False),
        ]


def _in_words(scores: Evaluation) -> str:
    return f"Accuracy {scores.accuracy:.1%} on plain test pictures, and {scores.balanced_accuracy:.1%} balanced."


def _results(scores: Evaluation | None) -> dict[str, float]:
    if scores is None:
        return {}
    classes = scores.to_dict()["classes"]
    recalls = {f"recall_{name}": own["recall"] for name, own in classes.items() if own["count"]}
    named = scores.scores | recalls | {"samples": sum(own["count"] for own in classes.values())}
    return {f"eval_{name}": value for name, value in named.items()}


@dataclass(frozen=True)
class _Reports:
    """Writes the card and the scores beside the model, wherever that is saved."""

    backbone: str | None
    tag: str
    paragraphs: list[str]
    results: dict[str, float]

    def __call__(self, folder: Path) -> None:
        if self.results:
            (folder / layouts.EVAL_RESULTS).write_text(json.dumps(self.results, indent=2, ensure_ascii=False), "utf-8")
        cards.write_card(folder, base_model(self.backbone, [self.tag]), *self.paragraphs)
