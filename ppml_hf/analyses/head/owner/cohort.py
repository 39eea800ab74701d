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
from ppml_hf.analyses.validation.site import Validated, ValidationSite
from ppml_hf.data.pictures.options import PictureOptions, PictureReading
from ppml_hf.data.pictures.owner.labelled import TrainingPictures
from ppml_hf.errors import PpmlError, argument
from ppml_hf.models.evaluation import Evaluation, FindingsEvaluation
from ppml_hf.models.pictures.rehearsal import rehearse
from ppml_hf.models.scored import Scored
from ppml_hf.storage.records import Integers, encoded
from ppml_hf.studies.owner.cohort import Cohort, Seat, names_by_contents
from ppml_hf.studies.study import Study


def study_pictures(study: Study, data: Any, reading: PictureOptions) -> TrainingPictures:
    assert study.pictures
    agreed = study.pictures.reading
    if given := [name for name in agreed if name in reading]:
        raise PpmlError(f"The study file settles {argument(given[0])} for all sites. Leave it out here.")
    pictures = TrainingPictures.of(data, PictureReading(**agreed, **reading))
    if pictures.multi_label and not study.pictures.findings:
        raise PpmlError("These pictures have several findings each. The study file needs `findings: true` for that.")
    return pictures


def _names_of_people(pictures: TrainingPictures, used: Integers, digests: list[str]) -> list[str]:
    """Each used picture's person, by a name that depends neither on the pictures' order nor on anyone else."""
    people, column = pictures.people[used].tolist(), pictures.pictures.person
    if column:
        spellings = list(pictures.pictures.names("train", column))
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


def _described(pictures: TrainingPictures, used: Integers) -> str:
    if pictures.unit == "person":
        return f"{len(np.unique(pictures.people[used])):,} people in {len(used):,} pictures"
    return f"{len(used):,} pictures"


@contextmanager
def open_cohort(study: Study, data: Any, seat: Seat, **reading: Unpack[PictureOptions]) -> Iterator[Cohort]:
    pictures, task = study_pictures(study, data, reading), Task.of(study)
    rehearse(study.backbone, task.layers)
    people = pictures.people
    with features_of(pictures, study.backbone, task.layers, seat.folder is not None, seat.folder) as features:
        examples = features.read(pictures.labelled, guessing=False)
        used = examples.used
        digests = [
            hashlib.sha256(encoded([features.digests[row], examples.labels[row], examples.eight_bit[row]])).hexdigest()
            for row in used.tolist()
        ]
        names = _names_of_people(pictures, used, digests)
        held = used[seat.held_out(names)]
        validating = PictureSite(task, examples, held)

        def scored(fit: HeadFit) -> Scored:
            probabilities, names, truth = validating.probabilities(fit), tuple(task.classes), examples.labels[held]
            if task.findings:
                return FindingsEvaluation(names, truth, probabilities, people=people[held])
            return Evaluation(names, truth, probabilities, fit.decide(probabilities), people=people[held])

        outcome = Validated("findings" if task.findings else "classes", len(task.classes))
        yield Cohort(
            PictureSite(task, examples, np.setdiff1d(used, held)),
            ValidationSite(HeadFit, scored, partial(head_work, task=task), outcome) if study.holdout else None,
            hashlib.sha256(encoded(sorted(zip(names, digests, strict=True)))).hexdigest(),
            pictures.unit,
            (pictures.label,),
            _described(pictures, used),
        )
