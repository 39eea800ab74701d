"""A site's pictures, read for a study."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ppml_hf.owner.picture_summaries.features import features_of
from ppml_hf.owner.picture_summaries.site import PictureSite
from ppml_hf.owner.pictures.labelled import TrainingPictures
from ppml_hf.owner.studies.cohort import Cohort, Seat
from ppml_hf.owner.validation import ValidationSite
from ppml_hf.public.errors import PpmlError, argument
from ppml_hf.public.models.evaluation import Evaluation, FindingsEvaluation
from ppml_hf.public.models.scored import Scored
from ppml_hf.public.picture_summaries.pooling import HeadFit
from ppml_hf.public.picture_summaries.questions import Task
from ppml_hf.public.pictures.options import PictureReading
from ppml_hf.public.records import encoded
from ppml_hf.public.studies.study import Study


def study_pictures(study: Study, data: Any, reading: dict[str, Any]) -> TrainingPictures:
    assert study.pictures
    agreed = study.pictures.reading
    if given := [name for name in agreed if name in reading]:
        raise PpmlError(f"The study file settles {argument(given[0])} for all sites. Leave it out here.")
    pictures = TrainingPictures.of(data, PictureReading(**agreed, **reading))
    if pictures.multi_label and not study.pictures.findings:
        raise PpmlError("These pictures have several findings each. The study file needs `findings: true` for that.")
    return pictures


@contextmanager
def open_cohort(study: Study, data: Any, seat: Seat, **reading: Any) -> Iterator[Cohort]:
    pictures, task = study_pictures(study, data, reading), Task.of(study)
    people, column = pictures.people, pictures.pictures.person
    # One spelling stands for each person, so that all of their pictures fall on one side.
    spelled = dict(zip(people.tolist(), pictures.pictures.names("train", column), strict=True)) if column else {}
    ids = [spelled.get(person, person) for person in people.tolist()]
    with features_of(pictures, study.backbone, task.layers, seat.folder is not None, seat.folder) as features:
        examples = features.read(pictures.labelled)
        used = examples.used
        held = used[seat.held_out(ids)[used]]
        validating = PictureSite(task, examples, held)

        def scored(fit: HeadFit) -> Scored:
            probabilities, names, truth = validating.probabilities(fit), tuple(task.classes), examples.labels[held]
            if task.findings:
                return FindingsEvaluation(names, truth, probabilities, people=people[held])
            return Evaluation(names, truth, probabilities, fit.decide(probabilities), people=people[held])

        read = [ids, examples.labels, examples.eight_bit, list(features.digests.values())]
        yield Cohort(
            PictureSite(task, examples, np.setdiff1d(used, held)),
            ValidationSite(HeadFit, scored) if study.holdout else None,
            hashlib.sha256(encoded(read)).hexdigest(),
            pictures.unit,
            (pictures.label,),
            f"{len(np.unique(people[used])):,} people in " * (pictures.unit == "person") + f"{len(used):,} pictures",
        )
