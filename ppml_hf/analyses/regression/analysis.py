"""A study that trains a model of a table."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ppml_hf.analyses.analysis import ModelAnalysis, Simulation
from ppml_hf.analyses.rounds import Planner, Question
from ppml_hf.analyses.sizes import Sizes
from ppml_hf.data.tables.criteria import inclusion_sentence
from ppml_hf.errors import listing
from ppml_hf.models.tables.folder import LAYOUT
from ppml_hf.studies.owner.cohort import Cohort, Seat
from ppml_hf.studies.provider.course import Course
from ppml_hf.studies.provider.fitted import Fitted
from ppml_hf.studies.provider.report import MOST_NAMES
from ppml_hf.studies.provider.running import StudyResult
from ppml_hf.studies.study import Study

if TYPE_CHECKING:
    from ppml_hf.workflows.forecast.result import Forecast

MOST_COLUMNS = 40  # that `join` names


def inclusion(study: Study) -> list[str]:
    """A sentence on the study's `include`, where it has one."""
    return [inclusion_sentence(study.table.criteria)] if study.table and study.table.criteria else []


class TableModelling(ModelAnalysis):
    """A regression. Without `model: regression` it gives way to the histograms, where those will predict better."""

    layout = LAYOUT

    def consent(self, study: Study, cohort: Cohort) -> list[str]:
        return [self.only_totals_leave(study, listing(cohort.covered, MOST_COLUMNS)), *inclusion(study)]

    def open_cohort(
        self, study: Study, data: Any, seat: Seat, reading: Mapping[str, Any]
    ) -> AbstractContextManager[Cohort]:
        from ppml_hf.analyses.regression.owner.cohort import open_cohort

        return open_cohort(study, data, seat, **reading)

    def simulate(self, study: Study, data: Any, simulation: Simulation) -> Forecast:
        from ppml_hf.workflows.forecast.studies import simulate_table_model

        return simulate_table_model(study, data, simulation)

    def check(self, study: Study) -> None:
        assert study.table
        study.table.reading_schema.require_public()

    def plan(self, study: Study, noise: float) -> Planner[Fitted]:
        from ppml_hf.analyses.regression.provider.training import plan

        fitted = yield from plan(study, noise)
        origin = replace(fitted.model.origin, notes=[*inclusion(study), *fitted.model.origin.notes])
        return replace(fitted, model=replace(fitted.model, origin=origin))

    def recount(self, study: Study) -> Question | None:
        """Only the histograms need one. A regression reads the roster of each total."""
        assert study.table
        may_be_histograms = study.table.wanted_model != "regression" and study.schema.outcome.type == "classes"
        return Sizes(share=1) if may_be_histograms else None

    def question(self, study: Study) -> str:
        outcome, columns = study.schema.outcome, [column.shown_name for column in study.schema.released]
        classes = f" ({listing(map(outcome.shown_value, outcome.classes), MOST_NAMES)})" if outcome.classes else ""
        return f"How well can a model predict {outcome.shown_name}{classes} from {listing(columns, MOST_NAMES)}?"

    def publish(self, fitted: Fitted, files: dict[str, bytes], course: Course, remarks: list[str]) -> StudyResult:
        """A table model holds its files, and makes its card from them."""
        origin = replace(fitted.model.origin, notes=[*fitted.model.origin.notes, *course.mishaps])
        model = replace(fitted.model, files={**fitted.model.files, **files}, origin=origin)
        return StudyResult(model, model.write, remarks)
