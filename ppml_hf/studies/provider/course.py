"""How a study went: its rounds, and the sites that it lost."""

import json
from dataclasses import dataclass
from typing import Self

from ppml_hf.errors import listing
from ppml_hf.storage.layouts import STUDY_RECORD
from ppml_hf.studies.provider.coordinator import Coordinator
from ppml_hf.studies.study import Study


@dataclass(frozen=True)
class Course:
    rounds: int
    mishaps: list[str]  # in sentences
    has_lost_sites: bool  # then the mishaps say whose people the figures cover
    files: dict[str, bytes]  # its record, which belongs in the output of every study

    @classmethod
    def of(cls, study: Study, coordinator: Coordinator) -> Self:
        """After the last round."""
        is_complete = not (coordinator.left or coordinator.ran_out)
        record = {"version": 1, **study.record(), "rounds": coordinator.rounds, "complete": is_complete}
        if lost := _lost(study, coordinator):
            record["without"] = lost
        record["transcript"] = coordinator.asked
        files = {STUDY_RECORD: json.dumps(record, indent=2, ensure_ascii=False).encode()}
        return cls(coordinator.rounds, _mishaps(study, coordinator), bool(lost), files)

    @property
    def remarks(self) -> list[str]:
        return self.mishaps or [f"The study took {self.rounds} rounds."]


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
