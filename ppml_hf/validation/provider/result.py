"""The provider's part in a study that validates models: its rounds, its report and its cards."""

from functools import partial
from pathlib import Path

from ppml_hf.analyses.rounds import Planner
from ppml_hf.data.tables.criteria import inclusion_sentence
from ppml_hf.data.tables.outcomes import Survival
from ppml_hf.errors import listing
from ppml_hf.privacy import protection
from ppml_hf.storage import cards
from ppml_hf.storage.layouts import COMPARISON, REPORT, STUDY_RESULT_TAG, VALIDATION
from ppml_hf.storage.reports import METHODS, Section
from ppml_hf.studies.mailbox import Steps
from ppml_hf.studies.provider.coordinator import Coordinator
from ppml_hf.studies.provider.course import Course
from ppml_hf.studies.provider.report import MOST_NAMES, report_files
from ppml_hf.studies.provider.running import StudyResult, write_files
from ppml_hf.studies.study import Study
from ppml_hf.validation import report
from ppml_hf.validation.candidates import Candidate
from ppml_hf.validation.metadata import PICTURES, model_index, table_task
from ppml_hf.validation.planner import Reporting, plan_comparison
from ppml_hf.validation.predicting import scale_of
from ppml_hf.validation.results import Comparison, Validation

UNSEEN = (
    "A model scores too high on people whom it was trained on, and a study cannot tell who those are. ε covers this "
    "study's totals, and not what a model has learned elsewhere."
)


def plan(study: Study, noise: float) -> Planner[Comparison]:
    models = {model.name: (model.name, scale_of(model, study)) for model in study.subject.candidates}
    return plan_comparison(models, None, noise, Reporting.of(study))


def conduct(study: Study, coordinator: Coordinator, noise: float) -> Steps[StudyResult]:
    comparison = yield from coordinator.ask(plan(study, noise))
    course = Course.of(study, coordinator)
    ending = [] if course.has_lost_sites else course.remarks
    facts = {"Question": _question(study), "People": _people(study, comparison), "Answer": report.answer(comparison)}
    write = partial(_write, study, comparison, facts, course.files, ending)
    return StudyResult(comparison, write, [*ending, facts["People"], facts["Answer"]])


def _question(study: Study) -> str:
    names = list(study.subject.entries)
    asked = f"How well {'does the model' if len(names) == 1 else 'do the models'} {listing(names)}"
    if pictures := study.pictures:
        classes = listing(pictures.classes, MOST_NAMES)
        if pictures.findings:
            return f"{asked} find {classes} in a picture?"
        return f"{asked} tell the class of a picture ({classes})?"
    outcome = study.schema.outcome
    if isinstance(outcome, Survival):
        return f"{asked} predict {outcome.shown_name} up to time {outcome.horizon:,.10g}?"
    classes = f" ({listing(map(outcome.shown_value, outcome.classes), MOST_NAMES)})" if outcome.classes else ""
    return f"{asked} predict {outcome.shown_name}{classes}?"


def _people(study: Study, comparison: Comparison) -> str:
    counts = [model.people.estimate or 0 for model in comparison.models.values()]
    people = float(f"{sum(counts) / len(counts):.2g}")  # the counts are noisy
    sites = study.named(study.places if comparison.roster is None else comparison.roster)
    where = f"{len(sites)} sites" if len(sites) > 1 else "one site"
    sentences = [f"The scores cover about {people:,.0f} people at {where} ({listing(sites, MOST_NAMES)})."]
    if study.table and study.table.criteria:
        sentences.append(inclusion_sentence(study.table.criteria))
    if lost := [site for site in study.names if site not in sites]:
        sentences.append(f"The study went on without {listing(lost, len(lost))}, whose people no score covers.")
    return " ".join(sentences)


def _methods(study: Study) -> Section:
    candidates = study.subject.candidates
    sentences = [f"Nothing was trained. The study validated {', '.join(map(str, candidates))}."]
    if study.pictures:
        rule = "the highest of their probabilities" if study.pictures.findings else "the mean of their probabilities"
        sentences.append(
            f"Each model's own processor prepared its pictures. A person's pictures got one answer, by {rule}."
        )
    if any(candidate.column for candidate in candidates):
        sentences.append("A row without a score in a validated column was left out for every model.")
    if study.table and isinstance(outcome := study.schema.outcome, Survival) and outcome.entry:
        sentences.append("A person with several stretches of follow-up was scored by the first.")
    if any(candidate.table_model and candidate.table_model.sites for candidate in candidates):
        sentences.append("A regression predicted as for a new site.")
    return Section(METHODS, [" ".join(sentences), UNSEEN])


def _write(
    study: Study,
    comparison: Comparison,
    facts: dict[str, str],
    files: dict[str, bytes],
    ending: list[str],
    folder: Path,
) -> None:
    files = files | report_files(study, facts, [*report.comparison_sections(comparison), _methods(study)], ending)
    files |= {f"models/{name}/{VALIDATION}": model.to_json().encode() for name, model in comparison.models.items()}
    write_files(files | {COMPARISON: comparison.to_json().encode()}, folder)
    for candidate in study.subject.candidates:
        _write_scores(study, candidate, comparison.models[candidate.name], folder / "models" / candidate.name)
    header, rows = report.ranking_table(comparison)
    cards.write_card(
        folder,
        {"tags": ["ppml-hf", STUDY_RESULT_TAG]},
        f"# The study {cards.text(study.name)}",
        *map(cards.text, facts.values()),
        cards.table([*map(cards.text, header)], ([*map(cards.text, row)] for row in rows)) if len(rows) > 1 else "",
        f"This folder holds scores, and no model. `{REPORT}` has all of them, and `models/` has each model's as data.",
        UNSEEN,
        "## What is and is not protected",
        *map(cards.text, study.guarantee()),
        protection.STUDY,
    )


def _write_scores(study: Study, candidate: Candidate, validation: Validation, folder: Path) -> None:
    """A card whose metadata the model's own card can take over."""
    task = PICTURES if study.pictures else table_task(study.schema.outcome.type)
    cards.write_card(
        folder,
        model_index(validation, candidate.hub_id or candidate.name, task, study.record()),
        f"# {cards.text(candidate.name)} in the study {cards.text(study.name)}",
        cards.text(f"The study validated {candidate}. {validation.sentence('people')}"),
    )
