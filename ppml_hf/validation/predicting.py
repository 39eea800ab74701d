"""Running the models that a study validates. No example can move another's answer, not even by rounding."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ppml_hf.analyses.histograms.questions import summary_schema
from ppml_hf.data.tables.outcomes import Number, Survival
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.errors import PpmlError, first_line
from ppml_hf.noised_rows.release import OwnerRows
from ppml_hf.storage.records import Floats
from ppml_hf.storage.room import NoRoomError
from ppml_hf.studies.study import Study
from ppml_hf.validation.candidates import Candidate
from ppml_hf.validation.questions import Scale

if TYPE_CHECKING:
    from ppml_hf.studies.terms import PictureTerms

BLOCK = 128  # rows. Kernels round differently at different sizes, so a model is always given so many
MOST_LINES = 4000  # models × classes × groups, which keeps a round's answers well within the gate's limit


def scale_of(candidate: Candidate, study: Study) -> Scale:
    if pictures := study.pictures:
        centres = candidate.centres(pictures.findings).tolist()
        return Scale("findings" if pictures.findings else "classes", list(pictures.classes), centres)
    outcome, is_risk = study.schema.outcome, candidate.is_risk
    if isinstance(outcome, Number):
        low, high = outcome.bounds
        return Scale("number", [], [(low + high) / 2], max((high - low) / 4, 1e-29))
    if isinstance(outcome, Survival):
        return Scale("survival", [], [1 / 2], horizon=outcome.horizon, is_risk=is_risk)
    names, positive = list(outcome.classes), outcome.positive_number
    if candidate.column:
        return Scale("classes", names, [1 / 2, 1 / 2], positive=positive, decides=False, is_risk=is_risk)
    return Scale("classes", names, candidate.centres().tolist(), positive=positive)


def table_predictions(candidate: Candidate, schema: Schema, rows: Rows) -> Floats:
    """For each row its number, its risk by the horizon, or its probability of each class."""
    outcome = schema.outcome
    if not (column := candidate.column):
        blocks = (
            np.resize(np.arange(start, min(start + BLOCK, len(rows))), BLOCK) for start in range(0, len(rows), BLOCK)
        )
        nobody = np.zeros((0, len(outcome.classes)) if outcome.type == "classes" else 0)
        return np.concatenate([nobody, *(_answers(candidate, schema, rows.take(block)) for block in blocks)])[
            : len(rows)
        ]
    scores = rows.numbers(column.name).clip(column.low, column.high)
    if outcome.type == "number":
        return scores
    risks = scores if candidate.is_risk else (scores - column.low) / column.span
    risks = 1 - risks if candidate.entry.reverse else risks
    if outcome.type == "survival":
        return risks
    return np.c_[1 - risks, risks] if outcome.positive_number else np.c_[risks, 1 - risks]


def _answers(candidate: Candidate, schema: Schema, rows: Rows) -> Floats:
    model, outcome = candidate.table_model, schema.outcome
    assert model
    rows = replace(rows, features=rows.features.select([column.name for column in model.schema.released]))
    with np.errstate(all="ignore"):
        if isinstance(outcome, Survival):
            return model.answers(rows, time=outcome.horizon)["risk"]
        if isinstance(outcome, Number):
            return model.answers(rows)["prediction"]
        return candidate.translated(model.probabilities(OwnerRows(rows)).astype(np.float64))


class PictureRunner:
    """One picture model, with its own processor, and with pictures read as in its training if ppml-hf trained it."""

    def __init__(self, candidate: Candidate, terms: "PictureTerms") -> None:
        from ppml_hf.data.pictures.options import PictureReading
        from ppml_hf.models.pictures.classifier import PictureClassifier

        assert candidate.folder
        self.candidate = candidate
        self.classifier = PictureClassifier.load(candidate.folder).for_inference()
        trained, agreed = self.classifier.rendering, PictureReading(**terms.reading).rendering
        if trained.window and agreed.window and trained.window != agreed.window:
            raise PpmlError(
                f"The model {candidate.name} was trained with the window {trained.window}, but the study has "
                f"{agreed.window}. Give the study the same `window`, or none."
            )
        self.rendering = trained.for_query(agreed)

    def probabilities(self, inputs: Sequence[Any]) -> NDArray[np.float32]:
        """Of at most one batch of prepared pictures of one shape. A short batch is filled up."""
        import torch

        filling = [inputs[0]] * (self.classifier.batch_size - len(inputs))
        return self.classifier.scores(torch.stack([*inputs, *filling]))[: len(inputs)]


def rehearsed_runners(study: Study) -> list[PictureRunner]:
    """Each has answered for a public photograph."""
    from ppml_hf.data.pictures.pixels import sample_photographs

    assert study.pictures
    photograph, runners = next(iter(sample_photographs().values())), []
    for candidate in study.pictures.candidates:
        with _on_trial(candidate):
            runners.append(runner := PictureRunner(candidate, study.pictures))
            answers = runner.classifier.scores(runner.classifier.inputs(photograph)[None])
            _require_finite(candidate.translated(answers.astype(np.float64), study.pictures.findings))
    return runners


def rehearse_tables(study: Study) -> None:
    """On invented rows: at either end of each range, and with no value at all."""
    require_room(study)
    schema = study.schema
    cells = {
        column.name: [*(column.bounds or (column.values[0], column.values[-1])), None]
        for column in summary_schema(schema).released
    }
    for candidate in study.subject.candidates:
        if candidate.table_model:
            with _on_trial(candidate):
                _require_finite(table_predictions(candidate, schema, Rows(pa.table(cells), None)))


def require_room(study: Study) -> None:
    names = len(study.pictures.classes if study.pictures else study.schema.classes)
    groups = 1 + sum(len(grouping.names) for grouping in study.groupings)
    if (lines := max(len(study.subject.entries), 1) * max(names, 1) * groups) > MOST_LINES:
        raise PpmlError(
            f"Models × classes × groups come to {lines:,} in this study, and the limit is {MOST_LINES:,}. Validate "
            "fewer models, or in fewer groups."
        )


def _require_finite(answers: Floats) -> None:
    if not np.isfinite(answers).all():
        raise ArithmeticError("its answers are not numbers")


@contextmanager
def _on_trial(candidate: Candidate) -> Iterator[None]:
    try:
        yield
    except (MemoryError, NoRoomError):
        raise
    except Exception as error:  # whatever an architecture raises
        reason = str(error) if isinstance(error, PpmlError) else first_line(error)
        raise PpmlError(
            f"The model {candidate.name} cannot be validated. In a trial on invented data, this went wrong: "
            f"{reason.rstrip('.')}. No ε was spent."
        ) from None
