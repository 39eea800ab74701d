"""A study of `analyses`, with or without a model that predicts."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from ppml_hf.analyses.analysis import Analysis, ModelAnalysis, Simulation
from ppml_hf.analyses.effects.wording import plan_in_words
from ppml_hf.analyses.regression.analysis import MOST_COLUMNS, TableModelling
from ppml_hf.analyses.rounds import Planner
from ppml_hf.errors import listing
from ppml_hf.storage.layouts import STUDY_RESULT
from ppml_hf.studies.mailbox import Steps
from ppml_hf.studies.owner.cohort import Cohort, Seat
from ppml_hf.studies.provider.coordinator import Coordinator
from ppml_hf.studies.provider.fitted import Fitted
from ppml_hf.studies.provider.running import StudyResult
from ppml_hf.studies.study import Study

if TYPE_CHECKING:
    from ppml_hf.workflows.forecast.result import Forecast


class _OfAPlan(Analysis):
    def consent(self, study: Study, cohort: Cohort) -> list[str]:
        leaving = ModelAnalysis.only_totals_leave(study, listing(cohort.covered, MOST_COLUMNS))
        return [leaving, *plan_in_words(study.plan, len(study.names), study.subject.trains)]

    def open_cohort(
        self, study: Study, data: Any, seat: Seat, reading: Mapping[str, Any]
    ) -> AbstractContextManager[Cohort]:
        from ppml_hf.analyses.effects.owner.cohort import read_cohort

        return nullcontext(read_cohort(study, data, seat, **reading))

    def simulate(self, study: Study, data: Any, simulation: Simulation) -> Forecast:
        from ppml_hf.workflows.forecast.effects import simulate_analyses

        return simulate_analyses(study, data, simulation)

    def check(self, study: Study) -> None:
        for source in range(len(study.plan.sources)):
            study.plan.reading_schema(source).require_public()


class Analyses(_OfAPlan):
    layout = STUDY_RESULT

    def conduct(self, study: Study, coordinator: Coordinator, noise: float) -> Steps[StudyResult]:
        from ppml_hf.analyses.effects.provider.conduct import conduct

        return conduct(study, coordinator, noise)


class AnalysesAndModel(_OfAPlan, TableModelling):
    """The analyses share the model's rounds and its people, so they too leave out those who validate it."""

    def plan(self, study: Study, noise: float) -> Planner[Fitted]:
        from ppml_hf.analyses.effects.provider.conduct import plan_beside_model

        return plan_beside_model(study, noise, super().plan)
