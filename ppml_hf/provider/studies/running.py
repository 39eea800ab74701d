"""The provider's part in a study: asking, summing, and writing the model."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from ppml_hf.provider.pooling import LAYOUTS
from ppml_hf.provider.studies.coordinator import Coordinator
from ppml_hf.provider.studies.fitted import Fitted
from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.reporting import say
from ppml_hf.public.reports import Section, page
from ppml_hf.public.rounds import OutOfRounds, Planner
from ppml_hf.public.storage import cards
from ppml_hf.public.storage.layouts import CARD, REPORT, STUDY_RECORD, VALIDATION
from ppml_hf.public.storage.locations import read_json
from ppml_hf.public.storage.outputs import check_free, staged
from ppml_hf.public.studies.mailbox import Mailbox, Steps, StudyLike, StudyStatus
from ppml_hf.public.studies.study import Study
from ppml_hf.public.validation import Validation, plan_validation

PLANNERS = {"tables": "regression.training:plan", "pictures": "picture_summaries.training:plan"}


def plan(study: Study, noise: float) -> Planner[Fitted]:
    return resolve_name(f"ppml_hf.provider.{PLANNERS[study.data]}")(study, noise)


def run_study(
    study: StudyLike,
    exchange: str | Path,
    out: str | Path,
    *,
    once: bool = False,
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
        finish: A site has left for good: end the study, and build the model from the rounds that are complete.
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
    coordinator = Coordinator(mailbox, finish)
    ended = mailbox.follow(_steps(study, coordinator), once)
    if isinstance(ended, StudyStatus):
        return None
    model, write = ended.published(study, coordinator)
    if overwrite or earlier.get("transcript") != coordinator.asked:  # a scheduled job may come here again
        with staged(out, layout, overwrite, inputs) as folder:
            write(folder)
    coordinator.end()
    say(" ".join(ended.remarks(coordinator)))
    say(f"The model is in {out}. Read {out / REPORT}, and share it with `ppml-hf push`.", headline=True)
    return model


def _steps(study: Study, coordinator: Coordinator) -> Steps["StudyResult"]:
    try:
        noise = yield from coordinator.open()
        fitted = yield from coordinator.ask(plan(study, noise))
    except OutOfRounds:
        raise PpmlError(
            f"The {coordinator.rounds} complete round(s) of the study {study.name} give no model yet. Wait for "
            f"{listing(coordinator.left)}, or have the sites agree on a study without them, under a new `name`."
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

    def remarks(self, coordinator: Coordinator) -> list[str]:
        course = f"The study took {coordinator.rounds} rounds."
        if coordinator.left:
            course = f"The study was cut short after round {coordinator.rounds}, awaiting {listing(coordinator.left)}."
        return [course, self.validation.sentence() if self.validation else "The model was not validated."]

    def published(self, study: Study, coordinator: Coordinator) -> tuple[Any, Callable[[Path], None]]:
        """The model, and what writes it together with the study's own files."""
        remarks = self.remarks(coordinator)
        record = {"version": 1, **study.record(), "rounds": coordinator.rounds, "complete": not coordinator.left}
        digest = f"The study's digest is {study.digest}."
        sections = [
            *(self.validation.sections() if self.validation else ()),
            *self.fitted.sections,
            Section("The study", [*study.guarantee(), *remarks[: 1 if self.validation else 2]], after=[digest]),
        ]
        texts = {
            STUDY_RECORD: json.dumps(record | {"transcript": coordinator.asked}, indent=2, ensure_ascii=False),
            REPORT: page("ppml-hf study", study.name, sections),
        } | ({VALIDATION: self.validation.to_json()} if self.validation else {})
        files, model = {name: text.encode() for name, text in texts.items()}, self.fitted.model
        if study.table:  # a table model holds its files, and makes its card from them
            notes = [*model.origin.notes, *(remarks[:1] if coordinator.left else ())]
            model = replace(model, files={**model.files, **files}, origin=replace(model.origin, notes=notes))
            return model, model.write

        def write(folder: Path) -> None:
            self.fitted.write(folder)
            for name, content in files.items():
                (folder / name).write_bytes(content)
            with (folder / CARD).open("a", encoding="utf-8") as card:
                card.write(f"\n## Validation\n\n{cards.text(' '.join(remarks))} See `{REPORT}`.\n")

        return model, write
