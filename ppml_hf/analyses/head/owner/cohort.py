"""A site's pictures, read for a study."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Unpack

import numpy as np

from ppml_hf.analyses.head.owner.features import features_of
from ppml_hf.analyses.head.pooling import HeadFit
from ppml_hf.analyses.head.questions import Task
from ppml_hf.analyses.head.site import PictureSite, head_work
from ppml_hf.data.pictures.columns import TAG
from ppml_hf.data.pictures.dataset import open_pictures
from ppml_hf.data.pictures.options import PictureOptions, PictureReading
from ppml_hf.data.pictures.owner.labelled import TrainingPictures
from ppml_hf.data.tables.values import matcher
from ppml_hf.encrypted.descriptor import COLUMN
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.models.evaluation import Evaluation, FindingsEvaluation
from ppml_hf.models.pictures.rehearsal import rehearse
from ppml_hf.models.scored import Scored
from ppml_hf.reporting import say
from ppml_hf.storage.column_names import find_column, named_column
from ppml_hf.storage.records import Integers, encoded
from ppml_hf.studies.owner.cohort import Cohort, Seat, names_by_contents
from ppml_hf.studies.study import Study
from ppml_hf.validation.owner.examples import memberships
from ppml_hf.validation.predicting import require_room
from ppml_hf.validation.site import Validated, ValidationSite


def study_pictures(study: Study, data: Any, reading: PictureOptions) -> TrainingPictures:
    assert study.pictures
    agreed = study.pictures.reading
    if given := [name for name in agreed if name in reading]:
        raise PpmlError(f"The study file settles {argument(given[0])} for all sites. Leave it out here.")
    opened = TrainingPictures.of if study.pictures.trains else _to_validate
    pictures = opened(data, PictureReading(**agreed, **reading))
    if pictures.multi_label and not study.pictures.findings:
        raise PpmlError("These pictures have several findings each. The study file needs `findings: true` for that.")
    return pictures


def _to_validate(source: Any, reading: PictureReading) -> TrainingPictures:
    """The split that `evaluate` would score, as the others may have trained a model."""
    pictures = open_pictures(source, reading)
    if COLUMN in pictures.features:
        raise PpmlError(f"{pictures.name} is encrypted. Pass the plain pictures.")
    splits = pictures.splits
    usual: list[str] = [name for name in ("test", "validation") if name in splits]
    split, *others = usual[:1] or list(splits)
    if others:
        raise PpmlError(f"{pictures.name} has the splits {listing(splits)}. Pass the one that validates the models.")
    if len(splits) > 1:
        say(f"Only the {split} split is used. Left out: {listing(name for name in splits if name != split)}.")
    pictures = pictures.only(split)
    labels, classes = pictures.targets(split), list(reading.classes or ())
    pictures.require_people()
    found = TrainingPictures(pictures, pictures.label or "", classes, labels, pictures.people(split))
    if not found.labelled.any():
        raise PpmlError(f"No picture of {pictures.name} has one of the classes {listing(classes)}.")
    found.describe()
    return found


def _cells(pictures: TrainingPictures, column: str) -> list[str]:
    return pictures.pictures.names(next(iter(pictures.pictures.splits)), column)


def picture_groups(study: Study, pictures: TrainingPictures) -> Integers:
    """Each picture's place among the values of `by`, or −1. Their counts are for the owner's eyes."""
    require_room(study)
    if not (grouping := study.subject.grouping):
        return np.full(len(pictures.labels), -1)
    features, by = pictures.pictures.features, grouping.title
    column = find_column(TAG + by, features) or named_column(by, features, "the study's `by`")
    groups = np.array(list(map(matcher(grouping.names), _cells(pictures, column))))
    outside, *counts = np.bincount(groups[pictures.labelled] + 1, minlength=len(grouping.names) + 1)
    if not any(counts):
        raise PpmlError(
            f"No picture of {pictures.pictures.name} has one of the study's values of {by!r} "
            f"({listing(grouping.names)}). Write them as the study does."
        )
    each = (f"{name} {count:,}" for name, count in zip(grouping.names, counts, strict=True))
    say(f"The pictures by {by}: {listing(each, len(counts))}, and {outside:,} in no group.")
    return groups


def names_of_people(pictures: TrainingPictures, used: Integers, digests: list[str]) -> list[str]:
    """Each used picture's person, by a name that depends neither on the pictures' order nor on anyone else."""
    people, column = pictures.people[used].tolist(), pictures.pictures.person
    if column:
        spellings = _cells(pictures, column)
        marks = [spellings[row] for row in used.tolist()]
    else:
        marks = digests
    by_person = defaultdict(list)
    for person, mark in zip(people, marks, strict=True):
        by_person[person].append(mark)
    if column:  # one spelling stands for each person, so that all of their pictures fall on one side
        names = [min(marks) for marks in by_person.values()]
    else:
        names = names_by_contents("".join(sorted(marks)) for marks in by_person.values())
    named = dict(zip(by_person, names, strict=True))
    return [named[person] for person in people]


def described(pictures: TrainingPictures, used: Integers) -> str:
    if pictures.unit == "person":
        return f"{len(np.unique(pictures.people[used])):,} people in {len(used):,} pictures"
    return f"{len(used):,} pictures"


@contextmanager
def open_cohort(study: Study, data: Any, seat: Seat, **reading: Unpack[PictureOptions]) -> Iterator[Cohort]:
    pictures, task = study_pictures(study, data, reading), Task.of(study)
    rehearse(study.backbone, task.layers)
    people, groups = pictures.people, picture_groups(study, pictures)
    with features_of(pictures, study.backbone, task.layers, seat.folder is not None, seat.folder) as features:
        examples = features.read(pictures.labelled, guessing=False)
        used = examples.used
        digests = [
            hashlib.sha256(encoded([features.digests[row], examples.labels[row], examples.eight_bit[row]])).hexdigest()
            for row in used.tolist()
        ]
        names = names_of_people(pictures, used, digests)
        held = used[seat.held_out(names)]
        validating = PictureSite(task, examples, held)

        def scored(fit: HeadFit) -> Scored:
            probabilities, names, truth = validating.probabilities(fit), tuple(task.classes), examples.labels[held]
            if task.findings:
                return FindingsEvaluation(names, truth, probabilities, people=people[held])
            return Evaluation(names, truth, probabilities, fit.decide(probabilities), people=people[held])

        work, members = partial(head_work, task=task), memberships(study, groups[held], seat.place)
        outcome = Validated("findings" if task.findings else "classes", len(task.classes))
        yield Cohort(
            PictureSite(task, examples, np.setdiff1d(used, held)),
            ValidationSite(HeadFit, scored, work, outcome, members) if study.holdout else None,
            hashlib.sha256(encoded(sorted(zip(names, digests, groups[used].tolist(), strict=True)))).hexdigest(),
            pictures.unit,
            (pictures.label,),
            described(pictures, used),
        )
