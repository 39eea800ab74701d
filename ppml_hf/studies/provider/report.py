"""A study's report. It opens with what was asked, of whom, the answer, and the promise to patients."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ppml_hf.analyses.validation.planner import Validation
from ppml_hf.errors import listing
from ppml_hf.privacy.epsilon import best_guess, delta_in_words, epsilon_caveats
from ppml_hf.storage.layouts import REPORT
from ppml_hf.storage.reports import METHODS, SUMMARY, Section, attachments, page
from ppml_hf.studies.provider.fitted import Fitted
from ppml_hf.studies.study import Study

MOST_NAMES = 12  # of columns, classes or sites in a sentence of the summary
TERMS = "The study"


def report_files(
    study: Study, fitted: Fitted, validation: Validation | None, coverage: Sequence[str], course: Sequence[str]
) -> dict[str, bytes]:
    """The page, with each figure and table as a file.

    `coverage` says whose people the figures cover, where a site was lost. `course` says how the study went.
    """
    found = next((section.facts for section in fitted.sections if section.title == SUMMARY), {})
    score = validation.sentence() if validation else "The model was not validated."
    facts = {
        "Question": found.get("Question") or _question(study),
        "People": " ".join([_people(study, fitted), *coverage]),
        "Answer": found.get("Answer", score),
    }
    if validation and "Answer" in found:
        facts["How well it predicts"] = score
    facts["Promise to patients"] = _promise(study)

    findings = [section for section in fitted.sections if section.title not in (SUMMARY, METHODS)]
    methods = [replace(section, after=coverage) for section in fitted.sections if section.title == METHODS]
    sections = [
        Section(SUMMARY, facts=facts),
        *findings,
        *(validation.sections() if validation else ()),
        *methods,
        Section(TERMS, [*study.guarantee(), *course], after=[f"The study's digest is {study.digest}."]),
    ]
    return {REPORT: page("ppml-hf study", study.name, sections).encode(), **attachments(sections)}


def _question(study: Study) -> str:
    """That of a study which builds a predictor, and reports no effects."""
    if study.pictures:
        names = listing(study.pictures.classes, MOST_NAMES)
        if study.pictures.findings:
            return f"How well can a model find {names} in a picture?"
        return f"How well can a model tell the class of a picture ({names})?"
    outcome, columns = study.schema.outcome, [column.shown_name for column in study.schema.released]
    classes = f" ({listing(map(outcome.shown_value, outcome.classes), MOST_NAMES)})" if outcome.classes else ""
    return f"How well can a model predict {outcome.shown_name}{classes} from {listing(columns, MOST_NAMES)}?"


def _people(study: Study, fitted: Fitted) -> str:
    people = float(f"{max(fitted.people, 0):.2g}")  # the count is noisy
    sites = f"{len(study.names)} sites ({listing(study.names, MOST_NAMES)})"
    sentence = f"The model was fitted to about {people:,.0f} people"
    sentence += f" at {sites if len(study.names) > 1 else f'one site ({study.names[0]})'}."
    if study.holdout:
        sentence += f" The sites held {study.holdout:.0%} of their people out of the fit."
    return sentence


def _promise(study: Study) -> str:
    percent = math.ceil(1000 * best_guess(study.epsilon)) / 10
    often = "nearly every time" if percent == 100 else f"at most {percent:g}% of the time"
    sentences = [
        "No patient's record left their site: only sums with random noise did.",
        f"Those sums have differential privacy at ε = {study.epsilon:g} and δ = {delta_in_words(study.delta)}.",
        "Someone who knows all other records, and starts from even odds, can tell whether a patient took part "
        f"{often}, where a coin is right half of the time.",
        *epsilon_caveats(study.epsilon),
        f"The last section, “{TERMS}”, says against whom this holds, and who counts as one person.",
    ]
    return " ".join(sentences)
