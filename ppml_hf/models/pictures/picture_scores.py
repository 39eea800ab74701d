"""Scoring a picture model on labelled pictures."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ppml_hf.data.pictures.columns import TAG
from ppml_hf.data.pictures.dataset import Pictures, open_pictures
from ppml_hf.data.pictures.files import Picture
from ppml_hf.data.pictures.labels import places_among
from ppml_hf.data.pictures.options import PictureReading
from ppml_hf.data.pictures.sources import Source
from ppml_hf.encrypted.descriptor import COLUMN
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.models.evaluation import Evaluation, FindingsEvaluation
from ppml_hf.models.pictures.classifier import PictureClassifier
from ppml_hf.models.predictions import combined
from ppml_hf.models.scored import Scored, group_members
from ppml_hf.storage.column_names import find_column, named_column
from ppml_hf.storage.records import Floats, Integers

# A picture, its name, and its row's `ppml` record if it is encrypted, to the model's input.
Prepare = Callable[[Picture, str, str | None], torch.Tensor]
_UNSPLIT = "These pictures are not a test split. If the model was trained on any of them, its scores are too high."


def score_pictures(
    classifier: PictureClassifier,
    source: Source,
    reading: PictureReading,
    *,
    prepare: Prepare | None = None,
    split: str | None = None,
    by: str | None = None,
    specificity: float = 0.9,
) -> Any:
    """On the test split, or else the validation split, or else the only one. Classes are matched by name."""
    pictures = open_pictures(source, replace(reading, multi_label=reading.multi_label or classifier.multi_label))
    pictures = pictures.only(split := _chosen(pictures, split))
    if prepare is None and COLUMN in pictures.features:
        raise PpmlError(f"{pictures.name} is encrypted, but this model takes plain pictures.")
    truth, labelled = _truth(pictures, split, classifier)
    if by is not None:
        by = find_column(TAG + by, pictures.features) or named_column(by, pictures.features, argument("by"))
    members = group_members(pictures.names(split, by), by) if by else {}
    rows, chances = _answers(pictures, labelled, classifier, prepare)

    unit = pictures.series if reading.series or not pictures.person else pictures.person
    people = pictures.people(split)
    units = people if unit == pictures.person else replace(pictures, person=unit).people(split)
    notes = [f"Scored on {len(rows):,} pictures of the {split} split." if split != "train" else _UNSPLIT]
    if not labelled.all():
        notes.append(f"{np.sum(~labelled):,} more had no label.")
    if pictures.skipped:
        notes.append(f"{len(pictures.skipped):,} more could not be read.")
    if (count := len(set(units[rows]))) < len(rows):
        title = str(unit).removeprefix(TAG)
        if classifier.multi_label or len(set(zip(units[rows], truth[rows].argmax(1), strict=True))) == count:
            notes.append(f"The pictures of each {title} got one answer, so the examples are {count:,}.")
        else:
            notes.append(f"The pictures of one {title} can differ in their label, so each is an example of its own.")
            units = np.arange(len(units))

    def scored(among: Any) -> Scored:
        chosen = rows[among]
        labels, answers, whose = (
            combined(values, units[chosen], classifier.multi_label)[1]
            for values in (truth[chosen], chances[among], people[chosen, None])
        )
        shared: dict[str, Any] = {"people": np.rint(whose[:, 0]).astype(np.int64), "specificity": specificity}
        if classifier.multi_label:
            return FindingsEvaluation(tuple(classifier.classes), labels.astype(np.int64), answers, **shared)
        return Evaluation(tuple(classifier.classes), labels.argmax(1), answers, classifier.decide(answers), **shared)

    groups = {name: scored(in_group[rows]) for name, in_group in members.items() if in_group[rows].any()}
    return replace(scored(slice(None)), notes=tuple(notes), groups=groups)


def _chosen(pictures: Pictures, asked: str | None) -> str:
    splits = pictures.splits
    usual: list[str] = [split for split in ("test", "validation") if split in splits]
    if not usual and len(splits) == 1:
        usual = list(splits)
    if not asked and usual == ["train"] and COLUMN in pictures.features:
        raise PpmlError(
            f"{pictures.name} has only a train split, and a model scores too high on what it was trained on. Encrypt "
            f"with {argument('holdout')}. If the model has not seen these pictures, pass {argument('split', 'train')}."
        )
    split = asked or next(iter(usual), None)
    if split not in splits:
        raise PpmlError(f"{pictures.name} has the splits {listing(splits)}. Name one with {argument('split')}.")
    return split


def _truth(pictures: Pictures, split: str, classifier: PictureClassifier) -> tuple[Floats, Any]:
    """For each picture, a 1 at each of the model's classes that it has; and which pictures have a label."""
    targets, what = pictures.targets(split), f"The {split} split of {pictures.name}"
    assert pictures.classes
    names, labelled = pictures.classes.names, (targets.reshape(len(targets), -1) >= 0).all(1)
    if targets.ndim > 1 and not classifier.multi_label:
        raise PpmlError(f"{what} has several findings on a picture, but this model gives each picture one class.")
    if not labelled.any():
        raise PpmlError(f"{what} has no labelled picture. Choose another source or {argument('split')}.")
    has = targets > 0 if targets.ndim > 1 else targets[:, None] == np.arange(len(names))
    truth, unknown = np.zeros((len(targets), len(classifier.classes))), []
    for name, place, having in zip(names, places_among(names, classifier.classes), has.T, strict=True):
        if place is not None:
            truth[having, place] = 1
        elif having.any():
            unknown.append(name)
    if unknown:
        raise PpmlError(
            f"{what} has classes that the model does not know: {listing(unknown)}. It knows "
            f"{listing(classifier.classes)}. To score those alone, name them with {argument('classes')}."
        )
    return truth, labelled


def _answers(
    pictures: Pictures, wanted: Any, classifier: PictureClassifier, prepare: Prepare | None
) -> tuple[Integers, Floats]:
    """The rows that could be read, and their probabilities."""

    def work(picture: Picture, record: str | None, name: str) -> torch.Tensor:
        return prepare(picture, name, record) if prepare else classifier.prepare(picture, name)

    rows, chances = [], []
    for batch in pictures.batches(work, "Scoring", wanted=wanted):
        rows += batch.rows
        for start in range(0, len(batch.rows), classifier.batch_size):
            chances += list(classifier.probabilities(batch.results[start : start + classifier.batch_size]))
    if not rows:
        raise PpmlError(f"None of the labelled pictures of {pictures.name} could be read.")
    return np.array(rows), np.array(chances, float)
