"""A study that trains a model, and then validates it on the people who were held out."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ppml_hf.analyses.rounds import OutOfRounds, Planner, Question
from ppml_hf.data.tables.criteria import inclusion_sentence
from ppml_hf.errors import listing
from ppml_hf.storage.layouts import VALIDATION
from ppml_hf.storage.reports import METHODS, SUMMARY, Section
from ppml_hf.studies.mailbox import Steps
from ppml_hf.studies.provider.coordinator import Coordinator
from ppml_hf.studies.provider.course import Course
from ppml_hf.studies.provider.report import MOST_NAMES, report_files
from ppml_hf.studies.provider.running import ProviderHalf, StudyResult
from ppml_hf.studies.study import Study
from ppml_hf.validation.planner import Reporting, Scale, Validation, plan_validation
from ppml_hf.validation.report import held_out_sections

NOT_VALIDATED = "The model was not validated."


@dataclass(frozen=True)
class Fitted:
    """What the planner of a model returns."""

    model: Any
    write: Callable[[Path], None]  # the model and its card, into a folder that does not exist yet
    scorer: Any = None  # plain data, from which a site works out the model's scores for its held-out people
    scale: Scale | None = None  # of those scores
    people: float = 0.0  # how many trained the model, by the noisy totals
    sections: Sequence[Section] = ()  # for the report


class ModelHalf(ProviderHalf):
    """The provider's half of an analysis that trains a model."""

    product = "model"

    @abstractmethod
    def plan(self, study: Study, noise: float) -> Planner[Fitted]: ...

    @abstractmethod
    def recount(self, study: Study) -> Question | None:
        """What to ask after a site is lost, if the planner may need `rescaled`. The coordinator sets its share."""

    @abstractmethod
    def question(self, study: Study) -> str:
        """What the report opens with, unless the planner's sections have one."""

    @abstractmethod
    def publish(self, fitted: Fitted, files: dict[str, bytes], course: Course, remarks: list[str]) -> StudyResult:
        """The model together with the study's own files."""

    def conduct(self, study: Study, coordinator: Coordinator, noise: float) -> Steps[StudyResult]:
        fitted = yield from coordinator.ask(self.plan(study, noise), recount=self.recount(study))
        validation = yield from _validated(study, fitted, coordinator, noise)
        course = Course.of(study, coordinator)
        files = dict(course.files)
        if validation:
            files[VALIDATION] = validation.to_json().encode()
        files |= _report(study, self.question(study), fitted, validation, course)
        return self.publish(fitted, files, course, [*course.remarks, _score(validation)])


def _validated(study: Study, fitted: Fitted, coordinator: Coordinator, noise: float) -> Steps[Validation | None]:
    if not (study.holdout and fitted.scale):
        return None
    people = fitted.people * study.holdout / (1 - study.holdout)
    planner = plan_validation(fitted.scorer, fitted.scale, people, noise, Reporting.of(study))
    try:
        return (yield from coordinator.ask(planner, held_out=True))
    except OutOfRounds:
        return None


def _score(validation: Validation | None) -> str:
    return validation.sentence() if validation else NOT_VALIDATED


def _report(
    study: Study, question: str, fitted: Fitted, validation: Validation | None, course: Course
) -> dict[str, bytes]:
    """Where a site was lost, the report opens with that. Else it ends with how the study went."""
    coverage = course.mishaps if course.has_lost_sites else []
    ending = [] if course.has_lost_sites else list(course.remarks)
    if not validation:
        ending.append(NOT_VALIDATED)

    found = next((section.facts for section in fitted.sections if section.title == SUMMARY), {})
    facts = {
        "Question": found.get("Question") or question,
        "People": " ".join([_people(study, fitted), *coverage]),
        "Answer": found.get("Answer", _score(validation)),
    }
    facts |= {name: sentence for name, sentence in found.items() if name not in facts}
    if validation and "Answer" in found:
        facts["How well the model predicts"] = _score(validation)

    findings = [section for section in fitted.sections if section.title not in (SUMMARY, METHODS)]
    scores = held_out_sections(validation) if validation else []
    methods = [replace(section, after=coverage) for section in fitted.sections if section.title == METHODS]
    return report_files(study, facts, [*findings, *scores, *methods], ending)


def _people(study: Study, fitted: Fitted) -> str:
    people = float(f"{max(fitted.people, 0):.2g}")  # the count is noisy
    sites = f"{len(study.names)} sites ({listing(study.names, MOST_NAMES)})"
    sentence = f"The model was fitted to about {people:,.0f} people"
    sentence += f" at {sites if len(study.names) > 1 else f'one site ({study.names[0]})'}."
    if study.table and study.table.criteria:
        sentence += f" {inclusion_sentence(study.table.criteria)}"
    if study.holdout:
        sentence += f" The sites held {study.holdout:.0%} of their people out of the fit."
    return sentence
