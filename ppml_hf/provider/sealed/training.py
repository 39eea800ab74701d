"""Pooling sealed releases into an ordinary ViT classifier."""

import json
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Image

from ppml_hf.provider.pooled import Pooled, PoolOptions
from ppml_hf.provider.sealed.head import ClassMeans
from ppml_hf.public import protection
from ppml_hf.public.encrypted.cards import base_model, usage
from ppml_hf.public.encrypted.descriptor import COLUMN
from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.models.backbone import Backbone
from ppml_hf.public.models.metrics import named_scores
from ppml_hf.public.models.vit import Vit
from ppml_hf.public.pictures import columns
from ppml_hf.public.pictures.pixels import plain_pixels, sample_photographs
from ppml_hf.public.pictures.sources import open_splits, row_count
from ppml_hf.public.releases.release import Release
from ppml_hf.public.reporting import progress, say
from ppml_hf.public.sealed.release import CONFIG_ENTRY, Sealed, from_release
from ppml_hf.public.storage import cards, layouts


def typical_length(backbone: Backbone) -> float:
    """Releases hold directions alone. A feature's length hardly varies, so public photographs give it."""
    pictures = [plain_pixels(picture, backbone.vit.image_size) for picture in sample_photographs().values()]
    return float(np.linalg.norm(backbone.vit.features(pictures) @ backbone.focus, axis=1).mean())


def train_sealed(opened: Sequence[Release], options: PoolOptions) -> Pooled:
    releases = [from_release(release) for release in opened]
    backbone = _shared_backbone(releases, [release.name for release in opened], options.model)
    means, vit = ClassMeans.of(releases), backbone.vit
    weights, biases = means.head(backbone.focus, typical_length(backbone))
    vit.set_classes(means.classes)
    vit.model.classifier.load_state_dict({"weight": torch.tensor(weights), "bias": torch.tensor(biases)})
    setattr(vit.model.config, CONFIG_ENTRY, {"version": 1, "backbone_sha256": backbone.digest})
    results = _score(deepcopy(vit).for_inference(), options.test) if options.test else None
    pictures = sum(len(release.seeds) for release in releases)
    say(f"Pooled {pictures:,} pictures of {len(means.classes)} classes from {len(releases)} release(s).")
    if results:
        say(f"Accuracy {results['eval_accuracy']:.1%} on plain test pictures.", headline=True)

    def write(folder: Path) -> None:
        vit.save(folder)
        if results:
            (folder / layouts.EVAL_RESULTS).write_text(json.dumps(results, indent=2, ensure_ascii=False), "utf-8")
        _write_card(folder, backbone.name, releases, results)

    return Pooled(vit.model, write)


def _shared_backbone(releases: Sequence[Sealed], sources: Sequence[str], model: str | None) -> Backbone:
    backbone = Backbone.load(model or releases[0].backbone, releases[0].directions)
    expected = backbone.digest, backbone.directions, len(backbone.focus)
    for release, source in zip(releases, sources, strict=True):
        if (release.digest, release.directions, release.codebook.dimension) != expected:
            raise PpmlError(
                f"{source} was sealed with another backbone: {release.backbone} ({release.digest[:12]}), not "
                f"{backbone.name} ({backbone.digest[:12]}). All owners must seal with the same model."
            )
    return backbone


def _score(vit: Vit, source: str) -> dict[str, Any]:
    splits = open_splits(source)
    name = next((name for name in ("test", "validation") if name in splits), next(iter(splits)))
    features = columns.features_of(splits[name])
    image, label = columns.image_column(features), columns.label_column(features)
    if label is None or COLUMN in features:
        raise PpmlError(f"{source} must hold plain pictures, with a `label` column.")
    classes = columns.Classes.of([splits[name]], label)
    known = {columns.class_key(own): number for number, own in enumerate(vit.classes)}
    used = set(classes.encode(columns.column_values(splits[name], label))) - {columns.UNLABELLED}
    unknown = [classes.names[number] for number in used if columns.class_key(classes.names[number]) not in known]
    if unknown or not used:
        raise PpmlError(f"{source} needs labels among the releases' classes. Unknown ones: {listing(unknown)}.")
    references, predictions = [], []
    with progress("Scoring", row_count({name: splits[name]})) as advance:
        for batch in splits[name].cast_column(image, Image(decode=False)).iter(16):
            rows = [row for row in zip(batch[image], classes.encode(batch[label]), strict=True) if row[1] in used]
            rankings = vit.classify([plain_pixels(cell, vit.image_size) for cell, _ in rows], 1) if rows else []
            predictions += [known[columns.class_key(best["label"])] for (best,) in rankings]
            references += [known[columns.class_key(classes.names[number])] for _, number in rows]
            advance(len(batch[image]))
    scores = named_scores(references, predictions, vit.classes)
    return {f"eval_{score}": value for score, value in scores.items()} | {"eval_samples": len(references)}


def _write_card(folder: Path, backbone: str, releases: Sequence[Sealed], results: dict[str, Any] | None) -> None:
    owners = [(number, len(r.seeds), f"{r.codebook.epsilon:g}") for number, r in enumerate(releases, 1)]
    cards.write_card(
        folder,
        base_model(backbone, ["sealed-pictures"]),
        "# ViT with a head from sealed pictures",
        "The backbone is frozen. The model takes plain pictures, so run it where they may be seen.",
        cards.table(["release", "pictures", "ε"], owners),
        f"Accuracy on {results['eval_samples']:,} plain test pictures: {results['eval_accuracy']:.1%}."
        if results
        else "",
        "## What is and is not protected",
        protection.SEALED,
        *usage(encrypted=False),
    )
