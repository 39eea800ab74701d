"""A head on a frozen picture model, from summaries or from a study."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppml_hf.analyses.analysis import ModelAnalysis, ReleaseMethod, Simulation
from ppml_hf.analyses.rounds import Planner, Question
from ppml_hf.analyses.sizes import Sizes
from ppml_hf.errors import listing
from ppml_hf.storage import cards
from ppml_hf.storage.layouts import CARD, PICTURE_MODEL, REPORT, STUDY_RECORD, VALIDATION
from ppml_hf.studies.owner.cohort import Cohort, Seat
from ppml_hf.studies.provider.course import Course
from ppml_hf.studies.provider.fitted import Fitted
from ppml_hf.studies.provider.report import MOST_NAMES
from ppml_hf.studies.provider.running import StudyResult, write_files
from ppml_hf.studies.study import Study
from ppml_hf.summaries.provider.pooling import Pooled, PoolOptions
from ppml_hf.summaries.release import Release
from ppml_hf.validation.metadata import PICTURES, model_index
from ppml_hf.validation.results import Validation

if TYPE_CHECKING:
    from ppml_hf.auditing.findings import Findings
    from ppml_hf.data.tables.source import Cells
    from ppml_hf.workflows.forecast.result import Forecast


class Head(ModelAnalysis, ReleaseMethod):
    layout = PICTURE_MODEL
    is_slow_to_read = True  # it runs the backbone

    def consent(self, study: Study, cohort: Cohort) -> list[str]:
        return [self.only_totals_leave(study, "your pictures and their labels")]

    def open_cohort(
        self, study: Study, data: Any, seat: Seat, reading: Mapping[str, Any]
    ) -> AbstractContextManager[Cohort]:
        from ppml_hf.analyses.head.owner.cohort import open_cohort

        return open_cohort(study, data, seat, **reading)

    def simulate(self, study: Study, data: Any, simulation: Simulation) -> Forecast:
        from ppml_hf.workflows.forecast.studies import simulate_picture_model

        return simulate_picture_model(study, data, simulation)

    def plan(self, study: Study, noise: float) -> Planner[Fitted]:
        from ppml_hf.analyses.head.provider.training import plan
        from ppml_hf.studies.provider.rescaling import rescaled

        return rescaled(plan(study, noise))

    def recount(self, study: Study) -> Question:
        return Sizes(share=1)

    def question(self, study: Study) -> str:
        assert study.pictures
        names = listing(study.pictures.classes, MOST_NAMES)
        if study.pictures.findings:
            return f"How well can a model find {names} in a picture?"
        return f"How well can a model tell the class of a picture ({names})?"

    def publish(self, fitted: Fitted, files: dict[str, bytes], course: Course, remarks: list[str]) -> StudyResult:
        from huggingface_hub import metadata_load, metadata_save

        def write(folder: Path) -> None:
            fitted.write(folder)
            write_files(files, folder)
            with (folder / CARD).open("a", encoding="utf-8") as card:
                card.write(f"\n## Validation\n\n{cards.text(' '.join(remarks))} See `{REPORT}`.\n")
            if VALIDATION in files:
                study = json.loads(files[STUDY_RECORD])
                scores = model_index(Validation.from_json(files[VALIDATION]), study["name"], PICTURES, study)
                metadata_save(folder / CARD, (metadata_load(folder / CARD) or {}) | scores)

        return StudyResult(fitted.model, write, remarks)

    def train(self, releases: Sequence[Release], options: PoolOptions) -> Pooled:
        from ppml_hf.analyses.head.provider.training import train_picture_summaries

        return train_picture_summaries(releases, options)

    def audit(self, release: Release, plain: Cells | None) -> Findings:
        from ppml_hf.auditing.picture_summaries import audit_picture_summary

        return audit_picture_summary(release)


class Sealed(ReleaseMethod):
    """The sealed releases of version 0.2, which still pool."""

    layout = PICTURE_MODEL

    def train(self, releases: Sequence[Release], options: PoolOptions) -> Pooled:
        from ppml_hf.analyses.head.provider.training import train_sealed

        return train_sealed(releases, options)

    def audit(self, release: Release, plain: Cells | None) -> Findings:
        from ppml_hf.auditing.picture_summaries import audit_sealed

        return audit_sealed(release)
