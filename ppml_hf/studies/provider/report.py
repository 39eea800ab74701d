"""A study's report. It opens with what was asked, of whom, the answer, and the promise to patients."""

import math
from collections.abc import Mapping, Sequence

from ppml_hf.privacy.epsilon import best_guess, delta_in_words, epsilon_caveats
from ppml_hf.storage.layouts import REPORT
from ppml_hf.storage.reports import SUMMARY, Section, attachments, page
from ppml_hf.studies.study import Study

MOST_NAMES = 12  # of columns, classes or sites in a sentence of the summary
TERMS = "The study"


def report_files(
    study: Study, facts: Mapping[str, str], findings: Sequence[Section], course: Sequence[str]
) -> dict[str, bytes]:
    """The page, with each figure and table as a file.

    `facts` open it, such as "Question", "People" and "Answer". `course` says how the study went.
    """
    sections = [
        Section(SUMMARY, facts={**facts, "Promise to patients": _promise(study)}),
        *findings,
        Section(TERMS, [*study.guarantee(), *course], after=[f"The study's digest is {study.digest}."]),
    ]
    return {REPORT: page("ppml-hf study", study.name, sections).encode(), **attachments(sections)}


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
