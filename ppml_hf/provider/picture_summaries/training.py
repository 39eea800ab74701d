"""Pooling picture summaries into an ordinary picture classifier."""

from collections.abc import Sequence

import numpy as np

from ppml_hf.provider.frozen import FrozenModel, shared_backbone
from ppml_hf.provider.pooled import Pooled, PoolOptions
from ppml_hf.public import protection
from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.picture_summaries.pooling import pooled_counts, pooled_head
from ppml_hf.public.picture_summaries.release import CLASSES_FROM_DATA, CONFIG_ENTRY, from_release
from ppml_hf.public.pictures.columns import class_key
from ppml_hf.public.privacy import epsilon_caveats
from ppml_hf.public.releases.release import Release
from ppml_hf.public.reporting import say, warn
from ppml_hf.public.storage import cards


def train_picture_summaries(releases: Sequence[Release], options: PoolOptions) -> Pooled:
    owners = [from_release(release) for release in releases]
    names: dict[str, str] = {}
    for release, own in zip(releases, owners, strict=True):
        spellings = {class_key(name): name for name in own.totals.classes}
        if len(spellings) < len(own.totals.classes):
            raise PpmlError(f"{release.name} lists one class under two spellings. Summarize again with one.")
        names |= {key: name for key, name in spellings.items() if key not in names}
    classes, places = list(names.values()), {key: place for place, key in enumerate(names)}
    if len(classes) < 2:
        raise PpmlError(f"Training needs two classes or more, not only {listing(classes)}.")
    backbone = shared_backbone(
        releases, [own.origin for own in owners], [len(own.totals.centre) for own in owners], options
    )
    placed = [(own.totals, np.array([places[class_key(name)] for name in own.totals.classes])) for own in owners]

    counts, noise = pooled_counts(placed, len(classes))
    say(f"Pooled {len(owners)} release(s) of {len(classes)} classes. Their noisy size is {max(counts.sum(), 0):,.0f}.")
    doubts = []
    if faint := [name for name, count, own in zip(classes, counts, noise, strict=True) if count < own]:
        doubts.append(
            f"The noise is larger than the count of {listing(faint)}, so answers that name them may be guesses."
        )
        warn(f"{doubts[0]} More owners, or a larger ε, would help.")
    rows = [
        (number, f"{max(own.totals.counts.sum(), 0):,.0f}", f"{own.epsilon:g} per {own.origin.unit}", f"{own.delta:g}")
        for number, own in enumerate(owners, 1)
    ]
    marks = [CLASSES_FROM_DATA for own in owners if own.classes_from_data]
    return FrozenModel(
        backbone,
        owners[0].origin.window,
        classes,
        pooled_head(placed, len(classes), backbone.directions),
        CONFIG_ENTRY,
        "picture-summaries",
        "A classifier from picture summaries",
        "\n\n".join([cards.table(["summary", "noisy size", "ε", "δ"], rows), *map(cards.text, doubts)]),
        [protection.SUMMARY, *marks, *epsilon_caveats(max(own.epsilon for own in owners))],
    ).pooled(options)
