"""What a study gives away. There is a proof, so there is no attack to run: the report states its conditions."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ppml_hf.auditing.findings import Findings, Overview, Table
from ppml_hf.errors import listing
from ppml_hf.privacy import protection
from ppml_hf.privacy.epsilon import best_guess, delta_in_words, epsilon_caveats, epsilon_in_words
from ppml_hf.storage.layouts import STUDY_RECORD
from ppml_hf.storage.records import checked

ADVICE = [
    "Compare the digest with the one that `study join` showed you. The provider wrote this folder, so it is your own "
    "study file and ledger that say what you agreed to.",
    "Check that each key in the study file came from its site. A site that the provider invented is a colluder.",
    "The protocol has had no outside review.",
]


@dataclass(frozen=True)
class _StudyRecord:
    version: Literal[1]
    name: str
    digest: str
    sites: list[str]
    epsilon: float
    delta: float
    colluders: int
    rounds: int


def audit_study(folder: Path) -> Findings:
    record = checked((folder / STUDY_RECORD).read_bytes(), _StudyRecord, folder / STUDY_RECORD)
    loss = f"ε = {record.epsilon:g} and δ = {delta_in_words(record.delta)}"
    headline = f"Only noisy sums over {len(record.sites)} site(s) left, at {loss}."
    against = f"That holds against the provider together with any {record.colluders} of the sites, and no more."
    overview = Overview(
        leaves=[
            f"The sums of {record.rounds} rounds of totals over all sites, each with noise. All in this folder "
            "follows from those alone, so publishing it costs no further ε.",
            "Noisy totals by site, such as its size and its rate of the outcome, where the study is of a table or went "
            "on without a site. The same ε covers them.",
            f"The study file: the sites' names ({listing(record.sites, 40)}), and the schema or the classes.",
        ],
        stays=["Every row, picture, label and exact count.", "Each site's exact totals."],
        guarantee=[
            *epsilon_in_words(record.epsilon, "person", record.delta),
            against,
            "Someone at two sites counts twice.",
        ],
        changes=epsilon_caveats(record.epsilon),
    )
    terms = Table(
        "The study",
        ["name", "digest", "sites", "colluders"],
        [(record.name, record.digest, len(record.sites), record.colluders)],
    )
    figures = {"kind": "study", **vars(record), "best_guess": best_guess(record.epsilon)}
    return Findings(headline, [protection.STUDY], [terms], ADVICE, figures, overview=overview)
