"""The provider's part in a study of analyses: its rounds, and the folder that it writes."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ppml_hf.analyses.effects import report
from ppml_hf.analyses.effects.planner import plan_paper
from ppml_hf.analyses.lockstep import together, within
from ppml_hf.analyses.rounds import OutOfRounds, Planner
from ppml_hf.privacy import protection
from ppml_hf.privacy.epsilon import epsilon_caveats
from ppml_hf.storage import cards
from ppml_hf.storage.layouts import REPORT, STUDY_RESULT_TAG
from ppml_hf.storage.reports import METHODS, SUMMARY, Section
from ppml_hf.studies.mailbox import Steps
from ppml_hf.studies.provider.coordinator import Coordinator
from ppml_hf.studies.provider.course import Course
from ppml_hf.studies.provider.fitted import Fitted
from ppml_hf.studies.provider.report import report_files
from ppml_hf.studies.provider.running import StudyResult, write_files
from ppml_hf.studies.study import Study


def conduct(study: Study, coordinator: Coordinator, noise: float) -> Steps[StudyResult]:
    paper = yield from coordinator.ask(plan_paper(study.plan, study.names, noise))
    if (coordinator.left or coordinator.ran_out) and not any(estimate.fit.roster for estimate in paper.estimates):
        raise OutOfRounds
    course = Course.of(study, coordinator)
    coverage = course.mishaps if course.has_lost_sites else []
    facts, (sections, files) = report.summary(paper, study, coverage), report.written(paper, study)
    sections = [replace(section, after=coverage) if section.title == METHODS else section for section in sections]
    files |= course.files | report_files(study, facts, sections, [] if coverage else course.remarks)

    def write(folder: Path) -> None:
        write_files(files, folder)
        _write_card(study, facts, folder)

    effects = {estimate.estimand.name: report.effect_entries(estimate) for estimate in paper.estimates}
    return StudyResult(effects, write, [*course.remarks, facts["Answer"]])


def _write_card(study: Study, facts: dict[str, str], folder: Path) -> None:
    cards.write_card(
        folder,
        {"library_name": "ppml-hf", "tags": ["ppml-hf", STUDY_RESULT_TAG]},
        f"# The study {cards.text(study.name)}",
        *(f"**{name}.** {cards.text(sentence)}" for name, sentence in facts.items()),
        f"`{REPORT}` has the tables, the figures and the methods. `analyses/NAME/effects.json` has each effect.",
        "## What is and is not protected",
        *map(cards.text, [*study.guarantee(), *epsilon_caveats(study.epsilon)]),
        protection.STUDY,
    )


def plan_beside_model(
    study: Study, noise: float, plan_model: Callable[[Study, float], Planner[Fitted]]
) -> Planner[Fitted]:
    """The model, whose folder and report then begin with the analyses."""
    part = study.plan.model_part
    paper, fitted = yield from together(
        [
            within(1 - part, plan_paper(study.plan, study.names, noise / math.sqrt(1 - part))),
            within(part, plan_model(study, noise / math.sqrt(part))),
        ]
    )
    sections, files = report.written(paper, study)
    sections.insert(0, Section(SUMMARY, facts=report.summary(paper, study, [])))
    for section in fitted.sections:
        if section.title != SUMMARY:
            sections.append(replace(section, title=f"The model that predicts: {section.title.lower()}"))
    return replace(fitted, model=replace(fitted.model, files={**fitted.model.files, **files}), sections=sections)
