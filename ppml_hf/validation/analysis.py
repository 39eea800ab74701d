"""A study that validates models which exist. Nothing is trained, and nobody is held out."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from ppml_hf.analyses.analysis import Analysis, Simulation
from ppml_hf.analyses.regression.analysis import inclusion
from ppml_hf.storage.layouts import STUDY_RESULT
from ppml_hf.studies.mailbox import Steps
from ppml_hf.studies.owner.cohort import Cohort, Seat
from ppml_hf.studies.provider.coordinator import Coordinator
from ppml_hf.studies.provider.running import StudyResult
from ppml_hf.studies.study import Study

if TYPE_CHECKING:
    from ppml_hf.workflows.forecast.result import Forecast


class Validating(Analysis):
    layout = STUDY_RESULT
    is_slow_to_read = True  # it runs the models

    def consent(self, study: Study, cohort: Cohort) -> list[str]:
        groups = "".join(f", and again by {grouping.title}" for grouping in study.groupings)
        return [
            f"Nothing is trained. This machine scores your {study.subject.record}s with "
            f"{', '.join(map(str, study.subject.candidates))}. No model runs code of its own.",
            "Only noised and masked totals leave: how many of your people had which outcome in each range of a score, "
            f"over all of them{groups}. No prediction leaves.",
            *inclusion(study),
        ]

    def open_cohort(
        self, study: Study, data: Any, seat: Seat, reading: Mapping[str, Any]
    ) -> AbstractContextManager[Cohort]:
        if study.pictures:
            from ppml_hf.validation.owner import pictures

            return nullcontext(pictures.open_cohort(study, data, seat, **reading))
        from ppml_hf.validation.owner import tables

        return nullcontext(tables.open_cohort(study, data, seat, **reading))

    def simulate(self, study: Study, data: Any, simulation: Simulation) -> Forecast:
        from ppml_hf.workflows.forecast.validation import simulate_validation

        return simulate_validation(study, data, simulation)

    def check(self, study: Study) -> None:
        """Picture models are rehearsed by each site before it joins, as only the sites run them."""
        from ppml_hf.validation.predicting import rehearse_tables, require_room

        if study.table:
            study.table.reading_schema.require_public()
            rehearse_tables(study)
        require_room(study)

    def conduct(self, study: Study, coordinator: Coordinator, noise: float) -> Steps[StudyResult]:
        from ppml_hf.validation.provider.result import conduct

        return conduct(study, coordinator, noise)
