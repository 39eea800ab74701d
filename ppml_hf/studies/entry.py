"""A study from Python. These functions choose the analysis, and hand each side its half."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from ppml_hf.analyses.choice import analysis_of
from ppml_hf.data.options import DataOptions
from ppml_hf.privacy.owner.ledger import SHARED_ACCOUNT, Spending
from ppml_hf.studies.mailbox import StudyLike, StudyStatus
from ppml_hf.studies.owner.joining import join
from ppml_hf.studies.provider.running import run
from ppml_hf.studies.study import Study


def join_study(
    study: StudyLike,
    data: Any,
    key: str | Path,
    exchange: str | Path,
    *,
    once: bool = False,
    accept_outlier: bool = False,
    account: str = SHARED_ACCOUNT,
    budget: float | None = None,
    dry_run: bool = False,
    **reading: Unpack[DataOptions],
) -> StudyStatus:
    """Answer each round of a study, with totals that are noised and masked. No row or picture leaves.

    The study's whole ε is reserved in the ledger, and each round is charged before it is answered. Stop at any moment
    and call it again: it goes on where it was, and charges nothing twice.

    Args:
        study: Your own copy of the study file, as the sites agreed on it, or a dictionary of its fields.
        data: Your table or pictures, as `summarize_table` or `summarize_pictures` take them.
        key: The file that `study_keygen` wrote. The record of the studies that it has joined is kept beside it.
        exchange: The folder or fsspec URL where the messages lie.
        once: Do what can be done now, and return instead of waiting.
        accept_outlier: Go on although your data lies far from the other sites'.
        account: The ledger account that is charged.
        budget: The most ε that the account may spend in all.
        dry_run: Check the data, the budget, the exchange and the study, and show the terms. Nothing is sent or spent.
        **reading: How to read the data, as for `summarize_table` or `summarize_pictures`.

    Example:
        >>> sites = {"vale": ppml_hf.study_keygen("vale.key")}
        >>> study = {"version": 1, "name": "one", "epsilon": 1, "sites": sites, "table": {"schema": schema}}
        >>> print(ppml_hf.join_study(study, frame, "vale.key", "exchange", once=True))
        The study one is in round 0, and waits for the provider.
    """
    agreed, spending = Study.of(study), Spending(account, budget, dry_run)
    return join(agreed, analysis_of(agreed), data, key, exchange, spending, once, accept_outlier, reading)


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
        A `TableModel` or a transformers model. A study with `validate` returns its scores, with `ranking`, `models` and
        `differences`. With `once`, None until the last round is complete.

    Example:
        >>> sites = {"lake": ppml_hf.study_keygen("lake.key")}
        >>> study = {"version": 1, "name": "two", "epsilon": 4, "sites": sites, "table": {"schema": schema}}
        >>> while (model := ppml_hf.run_study(study, "exchange", "two", once=True)) is None:
        ...     status = ppml_hf.join_study(study, frame, "lake.key", "exchange", once=True, account="lake")
        >>> model.predict_proba(frame).shape
        (120, 2)
    """
    agreed = Study.of(study)
    return run(agreed, analysis_of(agreed), exchange, Path(out), [study], once, without, finish, overwrite)
