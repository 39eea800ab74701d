"""Scoring a picture model on labelled pictures."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from datasets import Image

from ppml_hf.public.encrypted.descriptor import COLUMN
from ppml_hf.public.errors import BadPictureError, PpmlError, argument, listing
from ppml_hf.public.models.class_matching import places_among
from ppml_hf.public.models.classifier import PictureClassifier
from ppml_hf.public.models.evaluation import Evaluation
from ppml_hf.public.pictures import columns
from ppml_hf.public.pictures.files import Picture
from ppml_hf.public.pictures.notices import warning_once
from ppml_hf.public.pictures.skipping import skip_or_raise
from ppml_hf.public.pictures.sources import Source, Splits, open_splits, row_count, source_name
from ppml_hf.public.reporting import progress

# A picture, its name, and its row's `ppml` record if it is encrypted, to the model's input.
Prepare = Callable[[Picture, str, str | None], torch.Tensor]
_UNSPLIT = "These pictures are not a test split. If the model was trained on any of them, its scores are too high."


def score_pictures(
    classifier: PictureClassifier,
    source: Source,
    *,
    prepare: Prepare | None = None,
    split: str | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
    skip_bad: bool = False,
    token: str | None = None,
) -> Evaluation:
    """On the test split, or else the validation split, or else the only one. Classes are matched by name."""
    if classifier.multi_label:
        raise PpmlError("This model gives several labels to a picture, and these scores need exactly one.")
    splits, name = open_splits(source, token=token), source_name(source)
    split = _chosen(splits, split, name)
    rows, features = splits[split], columns.features_of(splits[split])
    image, label = columns.image_column(features, image_column), columns.label_column(features, label_column)
    if label is None:
        raise PpmlError(f"{name} has no label column among {listing(features)}. Pass {argument('label_column')}.")
    if prepare is None and COLUMN in features:
        raise PpmlError(f"{name} is encrypted, but this model takes plain pictures.")
    numbers = _class_numbers(rows, label, classifier.classes, f"The {split} split of {name}")
    prepare = prepare or (lambda picture, title, _: classifier.prepare(picture, title))
    labels, scores, skipped, seen = [], [], 0, 0
    with progress("Scoring", row_count({split: rows})) as advance, warning_once():
        for batch in rows.cast_column(image, Image(decode=False)).iter(classifier.batch_size):
            inputs, records = [], batch.get(COLUMN) or [None] * len(batch[label])
            for cell, value, record in zip(batch[image], batch[label], records, strict=True):
                seen += 1
                try:
                    if value in numbers:
                        inputs.append(prepare(cell, f"Row {seen} of the {split} split", record))
                        labels.append(numbers[value])
                except BadPictureError as error:
                    skip_or_raise(error, skip_bad)
                    skipped += 1
            scores += list(classifier.probabilities(inputs)) if inputs else []
            advance(len(records))
    notes = [f"Scored on {len(labels):,} pictures of the {split} split." if split != "train" else _UNSPLIT]
    notes += [f"{count:,} more had no label." for count in [seen - len(labels) - skipped] if count]
    notes += [f"{skipped:,} more could not be read."] * bool(skipped)
    return Evaluation.of(classifier.classes, labels, np.array(scores), notes=notes)


def _chosen(splits: Splits, asked: str | None, name: str) -> str:
    usual = [split for split in ("test", "validation") if split in splits] or list(splits) * (len(splits) == 1)
    split = asked or next(iter(usual), None)
    if split not in splits:
        raise PpmlError(f"{name} has the splits {listing(splits)}. Name one of them with {argument('split')}.")
    return split


def _class_numbers(rows: Any, label: str, known: list[str], what: str) -> dict[Any, int]:
    """The model's number for each value of the label column."""
    classes = columns.Classes.of([rows], label)
    places = places_among(classes.names, known)
    used = {value: classes.numbers[value] for value in set(columns.column_values(rows, label)) & classes.numbers.keys()}
    if not used:
        raise PpmlError(f"{what} has no labelled picture. Choose another source or {argument('split')}.")
    if unknown := sorted({classes.names[own] for own in used.values() if places[own] is None}):
        raise PpmlError(
            f"{what} has classes that the model does not know: {listing(unknown)}. It knows {listing(known)}."
        )
    return {value: place for value, own in used.items() if (place := places[own]) is not None}
