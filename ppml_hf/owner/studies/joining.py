"""A site's part in a study, from its first look at the exchange to the end."""

import shutil
from contextlib import AbstractContextManager, ExitStack
from itertools import count
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from ppml_hf.owner.ledger import SHARED_ACCOUNT, Spending
from ppml_hf.owner.studies.cohort import Cohort, Seat, holding_out
from ppml_hf.owner.studies.member import Member
from ppml_hf.owner.studies.state import START_AGAIN, Journal
from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.models.scored import MEANINGS, title, written
from ppml_hf.public.reporting import say
from ppml_hf.public.studies.mailbox import Mailbox, Steps, StudyLike, StudyStatus
from ppml_hf.public.studies.signing import public_text, signing_key
from ppml_hf.public.studies.study import Study

COHORTS = {"tables": "regression.cohort:open_cohort", "pictures": "picture_summaries.cohort:open_cohort"}


def open_cohort(study: Study, data: Any, seat: Seat, **reading: Any) -> AbstractContextManager[Cohort]:
    return resolve_name(f"ppml_hf.owner.{COHORTS[study.data]}")(study, data, seat, **reading)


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
    **reading: Any,
) -> StudyStatus:
    """Answer each round of a study, with totals that are noised and masked. No row or picture leaves.

    Each round is charged to the ledger before it is answered. Stop at any moment and call it again: it goes on where
    it was, and charges nothing twice.

    Args:
        study: Your own copy of the study file, as the sites agreed on it, or a dictionary of its fields.
        data: Your table or pictures, as `summarize_table` or `summarize_pictures` take them.
        key: The file that `study_keygen` wrote.
        exchange: The folder or fsspec URL where the messages lie.
        once: Do what can be done now, and return instead of waiting.
        accept_outlier: Go on although your data lies far from the other sites'.
        account: The ledger account that is charged.
        budget: The most ε that the account may spend in all.
        dry_run: Check the data, the budget and your copy of the study, and show the terms. Nothing is sent or spent.
        **reading: How to read the data, as for `summarize_table` or `summarize_pictures`.

    Example:
        >>> sites = {"vale": ppml_hf.study_keygen("vale.key")}
        >>> study = {"version": 1, "name": "one", "epsilon": 1, "sites": sites, "table": {"schema": schema}}
        >>> print(ppml_hf.join_study(study, frame, "vale.key", "exchange", once=True))
        The study one is in round 0, and waits for the provider.
    """
    return join(Study.of(study), data, key, exchange, Spending(account, budget, dry_run), once, accept_outlier, reading)


def join(
    study: Study,
    data: Any,
    key_file: str | Path,
    exchange: str | Path,
    spending: Spending,
    once: bool,
    accept_outlier: bool,
    reading: dict[str, Any],
) -> StudyStatus:
    key = signing_key(key_file)
    site = next((name for name, listed in study.sites.items() if listed == public_text(key)), None)
    if site is None:
        raise PpmlError(
            f"{key_file} is the key of no site in the study {study.name}. Pass your site's key, or have the sites add "
            f"this one to the study file: {public_text(key)}"
        )
    mailbox = Mailbox(study, exchange, patient=not once)
    with Journal.of(study, site) as journal, ExitStack() as stack:
        seat = Seat(study.names.index(site), holding_out(study.holdout, journal.state.split), journal.features)
        member = Member(
            study, site, key, journal, spending, lambda: stack.enter_context(open_cohort(study, data, seat, **reading))
        )
        if spending.dry_run:
            mailbox.look()
            _compare_copies(mailbox)
            _show_terms(member)
            say(spending.preview(member.charge), headline=True)
            return mailbox.status(0, [site])
        status = mailbox.follow(site_steps(member, mailbox, accept_outlier), once)
        if status.ended:
            stack.close()
            shutil.rmtree(journal.features)
            say(f"{status} Ask the provider for the result. {spending.ledger.account(spending.account)}", headline=True)
        return status


def site_steps(member: Member, mailbox: Mailbox, accept_outlier: bool) -> Steps[StudyStatus]:
    study, journal, site = member.study, member.journal, member.site
    sizes: list[int] = []  # of the answers that this process has seen in the exchange, by round
    while True:
        if len(sizes) < 2:
            _compare_copies(mailbox)
        if ending := mailbox.ending(study.digest):
            return StudyStatus(study.name, ending.rounds, ended=True)
        if not sizes:  # of earlier answers, the last is read back, and the others are known by their size
            sizes = [len(journal.answer(round)) for round in range(len(journal.state.turns) - 1)]
        intact = (mailbox.sizes.get(mailbox.name(round, site)) == size for round, size in enumerate(sizes))
        del sizes[[*intact, False].index(False) :]
        for round in count(len(sizes)):
            if not (answer := _answer(member, mailbox, round, accept_outlier)):
                break
            mailbox.post(mailbox.name(round, site), answer)
            sizes.append(len(answer))
        if member.own_score:  # after the answer has left, so that nothing about it can hold the answer back
            scores = [(name, own) for name, own in member.own_score.scores.items() if name in MEANINGS]
            said = listing((f"{title(name)} {written(name, own)}" for name, own in scores), len(scores))
            say(f"The model's exact score on your own held-out people, which stays here: {said}.", headline=True)
            member.own_score = None
        last = len(sizes) - 1
        yield mailbox.status(last, (name for name in study.names if mailbox.name(last, name) not in mailbox.sizes))


def _answer(member: Member, mailbox: Mailbox, round: int, accept_outlier: bool) -> bytes | None:
    """The stored answer to a round, which is made first if there is none. None where nothing is asked yet."""
    turns, name = member.journal.state.turns, member.study.name
    if round == 0 and not turns:
        if mailbox.name(1) in mailbox.sizes:
            raise PpmlError(
                f"The study {name} has begun, but this machine has no record of joining it. Go on where {member.site} "
                f"joined, with the same study file and the same PPML_HF_HOME. {START_AGAIN}"
            )
        _show_terms(member)
        member.greet()
    elif round:
        if not (found := mailbox.asking(round)):
            return None
        if round < len(turns) and turns[round].asked != found[1]:
            raise PpmlError(
                f"Round {round} of the study {name} has other questions than {member.site} was first shown, and a "
                f"round is never answered twice. Tell the provider. {START_AGAIN}"
            )
        if round == len(turns) or not turns[round].sent:
            member.answer(round, *found, accept_outlier)
    if mailbox.name(round, member.site) not in mailbox.sizes:
        _ = member.cohort  # an old answer must not stand for new data
        if round == 0:
            mailbox.exchange.prepare()
    return member.journal.answer(round)


def _compare_copies(mailbox: Mailbox) -> None:
    """A courtesy, which names a mistake early. What protects a site is the digest that the others sign."""
    own, opening = mailbox.study.terms, mailbox.opening()
    if opening and opening.terms != own:
        fields = sorted(f"`{field}`" for field in own | opening.terms if own.get(field) != opening.terms.get(field))
        raise PpmlError(
            f"Your copy of the study {mailbox.study.name} differs from the provider's in {listing(fields)}. Compare it "
            "with the other sites', and do not take the provider's word for it. Then run the command again."
        )


def _show_terms(member: Member) -> None:
    study, cohort = member.study, member.cohort
    say(f"You are {member.site}, with {cohort.described}. By joining you agree to this:", headline=True)
    for sentence in study.guarantee(cohort.unit):
        say(sentence)
    held_out = f" About {study.holdout:.0%} of your people only validate the model." if study.holdout else ""
    covered = listing(cohort.covered, 40) if study.table else "your pictures and their labels"
    say(f"Only noised and masked totals leave, over {covered}.{held_out}")
    say(f"The study's digest is {study.digest[:16]}. Every site must see the same.")
