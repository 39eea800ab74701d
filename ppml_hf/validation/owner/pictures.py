"""A site's pictures, scored by the models that a study validates. Each person gets one answer from each model."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ppml_hf.analyses.head.owner.cohort import described, names_of_people, picture_groups, study_pictures
from ppml_hf.analyses.head.owner.features import FeatureCache
from ppml_hf.data.pictures.decoding import plain_image
from ppml_hf.data.pictures.options import PictureOptions
from ppml_hf.data.pictures.owner.labelled import TrainingPictures
from ppml_hf.errors import PpmlError
from ppml_hf.models.evaluation import Evaluation, FindingsEvaluation
from ppml_hf.models.pictures.heads import FINAL
from ppml_hf.models.predictions import combined
from ppml_hf.models.scored import Scored
from ppml_hf.storage.records import Floats, Integers, encoded
from ppml_hf.studies.owner.cohort import Cohort, Seat
from ppml_hf.studies.study import Study
from ppml_hf.validation.owner.examples import ScoredExamples
from ppml_hf.validation.predicting import PictureRunner, rehearsed_runners
from ppml_hf.validation.site import Validated

Prepared = tuple[Any, bytes]  # a model's input, and the digest of that with the model


@dataclass(frozen=True)
class AnsweredPictures:
    source: TrainingPictures
    rows: Integers  # of the pictures that have a label and could be read. All below is for these alone
    groups: Integers
    probabilities: Mapping[str, Floats]  # by model, of the study's classes
    digests: list[str]

    @classmethod
    def of(cls, study: Study, data: Any, reading: Any, folder: Path | None) -> "AnsweredPictures":
        """With a `folder`, the answers are kept there, so that a site which is started again runs no model twice."""
        source = study_pictures(study, data, reading)
        groups, runners = picture_groups(study, source), rehearsed_runners(study)
        with FeatureCache.opened(folder is not None, folder) as kept:
            queues, inputs = [_Queue(runner, kept) for runner in runners], {}
            for batch in source.pictures.batches(partial(_prepared, runners), "Scoring", wanted=source.labelled):
                for row, prepared in zip(batch.rows, batch.results, strict=True):
                    inputs[row] = [digest for _, digest in prepared]
                    for queue, entry in zip(queues, prepared, strict=True):
                        queue.add(row, entry)
            if not inputs:
                raise PpmlError(f"{source.pictures.name} holds no labelled picture that can be read.")
            answers = {queue.candidate.name: queue.answers(list(inputs), source.multi_label) for queue in queues}
        digests = [
            hashlib.sha256(encoded([seen, source.labels[row], groups[row]])).hexdigest() for row, seen in inputs.items()
        ]
        return cls(source, np.array(list(inputs)), groups[list(inputs)], answers, digests)

    def examples(self, study: Study, taken: Any) -> ScoredExamples:
        """As in `evaluate`, a person's pictures are combined. Those of another class are another of their examples.

        An example is in a group if all of its pictures are.
        """
        source, rows, findings = self.source, self.rows[taken], self.source.multi_label
        people, labels, classes = source.people[rows], source.labels[rows], tuple(source.classes)
        units = people if findings else people * len(classes) + labels
        first = np.sort(np.unique(units, return_index=True)[1])
        highest, lowest = (sign * combined(sign * self.groups[taken, None], units, True)[1][:, 0] for sign in (1, -1))
        shared: dict[str, Any] = {"people": people[first], "most_rows": 1}
        scored: dict[str, Scored] = {}
        for candidate in study.subject.candidates:
            chances = combined(self.probabilities[candidate.name][taken], units, findings)[1]
            if findings:
                truth = combined(labels, units, findings)[1].astype(np.int64)
                scored[candidate.name] = FindingsEvaluation(classes, truth, chances, **shared)
            else:
                answers = (chances / candidate.centres()).argmax(1)
                scored[candidate.name] = Evaluation(classes, labels[first], chances, answers, **shared)
        outcome = Validated("findings" if findings else "classes", len(classes))
        return ScoredExamples(scored, outcome, np.where(highest == lowest, highest, -1).astype(np.int64), rows[first])


def open_cohort(study: Study, data: Any, seat: Seat, **reading: Unpack[PictureOptions]) -> Cohort:
    answered = AnsweredPictures.of(study, data, reading, seat.folder)
    source, names = answered.source, names_of_people(answered.source, answered.rows, answered.digests)
    return Cohort(
        answered.examples(study, ~seat.held_out(names)).site(study, seat.place),
        None,
        hashlib.sha256(encoded(sorted(zip(names, answered.digests, strict=True)))).hexdigest(),
        source.unit,
        (source.label, *(grouping.title for grouping in study.groupings if grouping.column)),
        described(source, answered.rows),
    )


def _prepared(runners: list[PictureRunner], picture: Any, _: object, name: str) -> list[Prepared]:
    """A picture is decoded once for all models that read it alike."""
    images = {way: plain_image(picture, name, way) for way in {runner.rendering for runner in runners}}
    inputs = [runner.classifier.inputs(images[runner.rendering]) for runner in runners]
    marks = (
        f"{runner.candidate.digest} {tensor.shape}".encode() for runner, tensor in zip(runners, inputs, strict=True)
    )
    return [
        (tensor, hashlib.sha256(mark + tensor.numpy().tobytes()).digest())
        for tensor, mark in zip(inputs, marks, strict=True)
    ]


class _Queue:
    """Gathers one model's inputs into whole batches."""

    def __init__(self, runner: PictureRunner, kept: FeatureCache) -> None:
        self.candidate, self._runner, self._kept = runner.candidate, runner, kept
        self._waiting: dict[Any, dict[int, Prepared]] = defaultdict(dict)  # by the input's shape, and by its row
        self._answers: dict[int, Any] = {}

    def add(self, row: int, prepared: Prepared) -> None:
        if (answer := self._kept.find(prepared[1], FINAL)) is not None:
            self._answers[row] = answer
            return
        shape = prepared[0].shape
        self._waiting[shape][row] = prepared
        if len(self._waiting[shape]) == self._runner.classifier.batch_size:
            self._run(shape)

    def _run(self, shape: Any) -> None:
        waiting = self._waiting.pop(shape)
        answers = self._runner.probabilities([inputs for inputs, _ in waiting.values()])
        for (row, (_, digest)), answer in zip(waiting.items(), answers, strict=True):
            self._answers[row] = answer
            self._kept.keep(digest, FINAL, answer)

    def answers(self, rows: list[int], findings: bool) -> Floats:
        for shape in list(self._waiting):
            self._run(shape)
        return self.candidate.translated(np.array([self._answers[row] for row in rows], np.float64), findings)
