"""The provider's part in a study: asking, summing, and writing the model."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from ppml_hf.analyses.rounds import OutOfRounds, Planner
from ppml_hf.analyses.validation.planner import Validation, plan_validation
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.reporting import say
from ppml_hf.storage import cards
from ppml_hf.storage.layouts import CARD, REPORT, STUDY_RECORD, VALIDATION
from ppml_hf.storage.locations import read_json
from ppml_hf.storage.outputs import check_free, staged
from ppml_hf.studies.mailbox import Mailbox, Steps, StudyLike, StudyStatus
from ppml_hf.studies.provider.coordinator import Coordinator
from ppml_hf.studies.provider.fitted import Fitted
from ppml_hf.studies.provider.report import report_files
from ppml_hf.studies.provider.rescaling import recount_of, rescaled
from ppml_hf.studies.study import Study
from ppml_hf.summaries.provider.pooling import LAYOUTS

PLANNERS = {"tables": "regression.provider.training:plan", "pictures": "head.provider.training:plan"}


def plan(study: Study, noise: float) -> Planner[Fitted]:
    planner = resolve_name(f"ppml_hf.analyses.{PLANNERS[study.data]}")(study, noise)
    return rescaled(planner) if study.pictures else planner


def run_study(
    study: StudyLike,
    exchange: str | Path,
    out: str | Path,
    *,
    once: bool = False,
    without: Sequence[str] = (),
    finish: bool = False,
    overwrite: bool = False,
) -> Any:
    """Put a study's questions to its sites, sum their answers, and write the model. This is the provider's step.

    Stop at any moment and call it again: it goes on from what the exchange holds.

    Args:
        study: The study file, or a dictionary of its fields.
        exchange: The folder or fsspec URL where the messages lie.
        out: A folder for the model, its card, `validation.json` and `report.html`.
        once: Do what can be done now, and return instead of waiting.
        without: Sites that have left for good. The study goes on with the others, if at least `min_sites` remain.
        finish: Too few sites are left: end the study, and build the model from the rounds that are complete.
        overwrite: Replace another model in `out`.

    Returns:
        A `TableModel` or a transformers model. With `once`, None until the last round is complete.

    Example:
        >>> sites = {"lake": ppml_hf.study_keygen("lake.key")}
        >>> study = {"version": 1, "name": "two", "epsilon": 4, "sites": sites, "table": {"schema": schema}}
        >>> while (model := ppml_hf.run_study(study, "exchange", "two", once=True)) is None:
        ...     status = ppml_hf.join_study(study, frame, "lake.key", "exchange", once=True, account="lake")
        >>> model.predict_proba(frame).shape
        (120, 2)
    """
    inputs, study, out = [study], Study.of(study), Path(out)
    if study.table:
        study.schema.require_public()
        inputs.append(study.table.schema)
    layout = LAYOUTS[study.data]
    earlier = read_json(out / STUDY_RECORD) if (out / STUDY_RECORD).is_file() else {}
    if earlier.get("digest") != study.digest:
        check_free(out, layout, overwrite, inputs)
    mailbox = Mailbox(study, exchange, patient=not once)
    coordinator = Coordinator(mailbox, finish, without)
    ended = mailbox.follow(_steps(study, coordinator), once)
    if isinstance(ended, StudyStatus):
        return None
    model, write = ended.published(study, coordinator)
    if overwrite or earlier.get("transcript") != coordinator.asked:  # a scheduled job may come here again
        with staged(out, layout, overwrite, inputs) as folder:
            write(folder)
    coordinator.end()
    say(" ".join(ended.remarks(study, coordinator)))
    if coordinator.ending:
        say(
            f"The study {study.name} had ended before this run, so this is the model of the sites' data as it was "
            "then. For a model of new data, they start a study under a new `name`.",
            headline=True,
        )
    say(f"The model is in {out}. Read {out / REPORT}, and share it with `ppml-hf push`.", headline=True)
    return model


def _steps(study: Study, coordinator: Coordinator) -> Steps["StudyResult"]:
    try:
        noise = yield from coordinator.open()
        fitted = yield from coordinator.ask(plan(study, noise), recount=recount_of(study))
    except OutOfRounds:
        if coordinator.ran_out or coordinator.ending:
            coordinator.end()
            raise PpmlError(
                f"The study {study.name} has ended without a model, as too few of its rounds were complete. The sites "
                "keep the ε that they have not spent, and can start again under a new `name`."
            ) from None
        raise PpmlError(
            f"The {len(coordinator.summed)} complete round(s) of the study {study.name} give no model yet. Wait for "
            f"{listing(coordinator.left)}, leave sites out with {argument('without')}, or have the others agree on a "
            "study under a new `name`."
        ) from None
    if not (study.holdout and fitted.scale):
        return StudyResult(fitted, None)
    people = fitted.people * study.holdout / (1 - study.holdout)
    try:
        validating = plan_validation(fitted.scorer, fitted.scale, people, noise)
        return StudyResult(fitted, (yield from coordinator.ask(validating, held_out=True)))
    except OutOfRounds:
        return StudyResult(fitted, None)


@dataclass(frozen=True)
class StudyResult:
    fitted: Fitted
    validation: Validation | None

    def remarks(self, study: Study, coordinator: Coordinator) -> list[str]:
        score = self.validation.sentence() if self.validation else "The model was not validated."
        return [*(_mishaps(study, coordinator) or [f"The study took {coordinator.rounds} rounds."]), score]

    def published(self, study: Study, coordinator: Coordinator) -> tuple[Any, Callable[[Path], None]]:
        """The model, and what writes it together with the study's own files."""
        remarks, mishaps = self.remarks(study, coordinator), _mishaps(study, coordinator)
        is_complete = not (coordinator.left or coordinator.ran_out)
        record = {"version": 1, **study.record(), "rounds": coordinator.rounds, "complete": is_complete}
        if lost := _lost(study, coordinator):
            record["without"] = lost
        course = [] if lost else remarks[:-1]  # where a site was lost, the report opens with that
        if not self.validation:
            course.append(remarks[-1])
        texts = {
            STUDY_RECORD: json.dumps(record | {"transcript": coordinator.asked}, indent=2, ensure_ascii=False),
        } | ({VALIDATION: self.validation.to_json()} if self.validation else {})
        files, model = {name: text.encode() for name, text in texts.items()}, self.fitted.model
        files |= report_files(study, self.fitted, self.validation, mishaps if lost else [], course)
        if study.table:  # a table model holds its files, and makes its card from them
            notes = [*model.origin.notes, *mishaps]
            model = replace(model, files={**model.files, **files}, origin=replace(model.origin, notes=notes))
            return model, model.write

        def write(folder: Path) -> None:
            self.fitted.write(folder)
            for name, content in files.items():
                (folder / name).parent.mkdir(exist_ok=True)
                (folder / name).write_bytes(content)
            with (folder / CARD).open("a", encoding="utf-8") as card:
                card.write(f"\n## Validation\n\n{cards.text(' '.join(remarks))} See `{REPORT}`.\n")

        return model, write


def _lost(study: Study, coordinator: Coordinator) -> dict[str, int]:
    """Each site that some totals do not cover, with the last round that does. 0 is none."""
    last = dict.fromkeys(study.names, 0)
    for round, (roster, _) in coordinator.summed.items():
        last.update(dict.fromkeys(study.named(roster), round))
    return {site: round for site, round in last.items() if round < max(coordinator.summed, default=0)}


def _mishaps(study: Study, coordinator: Coordinator) -> list[str]:
    """How the study differs from one in which every site answered every round."""
    sentences = []
    training = [round for round, (_, held_out) in coordinator.summed.items() if not held_out]
    lost = _lost(study, coordinator)
    for site, last in lost.items():
        if last == 0:
            covered = "No figure covers its people."
        elif last >= max(training):
            covered = "The model and its figures cover its people, and the validation's scores do not."
        else:
            covered = (
                f"Its people are in the totals up to round {last}, which give the cohort's size and the first "
                "estimates. The model's last rounds, and any validation, cover only the other sites' people."
            )
        sentences.append(f"The study went on without {site}. {covered}")
    if lost:
        remaining = [site for site in study.names if site not in lost]
        sentences.append(f"Every figure covers the people of {listing(remaining, len(remaining))}.")
    if abandoned := [round for round in range(1, coordinator.rounds + 1) if round not in coordinator.summed]:
        outcome = "left too little ε for the last questions" if coordinator.ran_out else "added noise"
        sentences.append(f"Abandoning round {listing(abandoned)} of {coordinator.rounds} {outcome}.")
    if coordinator.left:
        sentences.append(
            f"The study was cut short after round {coordinator.rounds}, awaiting {listing(coordinator.left)}."
        )
    return sentences
