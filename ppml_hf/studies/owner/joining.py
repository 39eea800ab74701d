"""A site's part in a study, from its first look at the exchange to the end."""

import shutil
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from ppml_hf.analyses.owner.gate import admit
from ppml_hf.errors import PpmlError, listing
from ppml_hf.models.scored import MEANINGS, title, written
from ppml_hf.privacy.owner.ledger import Spending
from ppml_hf.reporting import say
from ppml_hf.studies.mailbox import Mailbox, Steps, StudyStatus, other_edition
from ppml_hf.studies.messages import EDITION
from ppml_hf.studies.owner.cohort import Cohort, Seat, SiteHalf, holding_out
from ppml_hf.studies.owner.member import Member
from ppml_hf.studies.owner.state import START_AGAIN, ChangedDataError, Journal, KeyRecord, answered_under_0_3
from ppml_hf.studies.signing import public_text, signing_key
from ppml_hf.studies.study import Study

NEW_DATA = "For a result from new data, the sites start a study under a new `name`."


def join(
    study: Study,
    analysis: SiteHalf,
    data: Any,
    key_file: str | Path,
    exchange: str | Path,
    spending: Spending,
    once: bool,
    accept_outlier: bool,
    reading: Mapping[str, Any],
) -> StudyStatus:
    key = signing_key(key_file)
    site = next((name for name, listed in study.sites.items() if listed == public_text(key)), None)
    if site is None:
        raise PpmlError(
            f"{key_file} is the key of no site in the study {study.name}. Pass your site's key, or have the sites add "
            f"this one to the study file: {public_text(key)}"
        )
    mailbox = Mailbox(study, exchange, patient=not once)
    if answered_under_0_3(study, site):
        mailbox.look()
        if not (status := _ended(mailbox)):
            raise other_edition(study, 1)
        say(f"{status} {NEW_DATA}", headline=True)
        return status
    with Journal.of(study, site) as journal, ExitStack() as stack:
        seat = Seat(study.names.index(site), holding_out(study.holdout, journal.state.split), journal.features)

        def read() -> Cohort:
            return stack.enter_context(analysis.open_cohort(study, data, seat, reading))

        member = Member(study, site, key, KeyRecord(key_file, study), journal, spending, read)
        if spending.dry_run:
            return _dry_run(member, analysis, mailbox, spending)
        status = mailbox.follow(site_steps(member, analysis, mailbox, accept_outlier), once)
        if status.ended:
            spending.ledger.release(study.name, site)
            try:
                _sum_up(member, analysis, mailbox, status)
            finally:
                stack.close()
                shutil.rmtree(journal.features)
            say(repr(spending.ledger.account(spending.account)))
        return status


def _dry_run(member: Member, analysis: SiteHalf, mailbox: Mailbox, spending: Spending) -> StudyStatus:
    mailbox.look()
    _compare_copies(mailbox)
    if status := _ended(mailbox):
        raise PpmlError(f"{status} {NEW_DATA}")
    mailbox.exchange.check_writable()
    _show_terms(member, analysis)
    say(spending.preview(member.reservation.whole, instead=member.reservation), headline=True)
    return mailbox.status(0, member.study.places, [member.site])


def site_steps(member: Member, analysis: SiteHalf, mailbox: Mailbox, accept_outlier: bool) -> Steps[StudyStatus]:
    study, journal = member.study, member.journal
    while True:
        if len(journal.state.turns) < 2 or mailbox.name(1, member.site) not in mailbox.sizes:
            _compare_copies(mailbox)
        if status := _ended(mailbox) or _left_out(member, mailbox):
            return status
        if not journal.state.turns:
            _greet(member, analysis, mailbox)
        for round in count():
            if round and not _is_answered(member, mailbox, round, accept_outlier):
                break
            _send(member, mailbox, round)
        last = round - 1
        awaited = (site for site in study.named(member.roster) if mailbox.name(last, site) not in mailbox.sizes)
        yield mailbox.status(last, member.roster, awaited)


def _ended(mailbox: Mailbox) -> StudyStatus | None:
    ending = mailbox.ending(mailbox.study.digest)
    return mailbox.status(ending.rounds, mailbox.roster(ending), ended=True) if ending else None


def _left_out(member: Member, mailbox: Mailbox) -> StudyStatus | None:
    """A site that comes back too late must not answer, and pay for, the round that was abandoned over it."""
    unanswered = max(sum(bool(turn.sent) for turn in member.journal.state.turns), 1)
    can_be_left_out = member.study.min_sites < len(member.roster)
    if can_be_left_out and mailbox.name(unanswered) in mailbox.sizes and (latest := mailbox.latest()):
        round, asking, _ = latest
        if member.place not in (roster := mailbox.roster(asking)):
            return mailbox.status(round, roster, ended=True)
    return None


def _greet(member: Member, analysis: SiteHalf, mailbox: Mailbox) -> None:
    if mailbox.name(1) in mailbox.sizes:
        raise PpmlError(
            f"The study {member.study.name} has begun, but this machine has no record of joining it. Go on where "
            f"{member.site} joined, with the same study file and the same PPML_HF_HOME. {START_AGAIN}"
        )
    mailbox.exchange.check_writable()
    _show_terms(member, analysis)
    member.greet()


def _is_answered(member: Member, mailbox: Mailbox, round: int, accept_outlier: bool) -> bool:
    """Store an answer to the round, unless there is one. False where it has not been asked."""
    turns = member.journal.state.turns
    if round < len(turns) and mailbox.holds(mailbox.name(round, member.site), turns[round].sent):
        return True
    if not (found := mailbox.asking(round)):
        return False
    asking, asked = found
    if round < len(turns) and turns[round].asked != asked:
        raise PpmlError(
            f"Round {round} of the study {member.study.name} has other questions than {member.site} was first shown, "
            f"and a round is never answered twice. Tell the provider. {START_AGAIN}"
        )
    if round == len(turns) or not turns[round].sent:
        member.answer(round, asking, asked, mailbox.roster(asking), accept_outlier)
    return True


def _send(member: Member, mailbox: Mailbox, round: int) -> None:
    name = mailbox.name(round, member.site)
    if mailbox.holds(name, member.journal.state.turns[round].sent):
        return
    if name not in mailbox.sizes:
        _ = member.cohort  # an old answer must not stand for new data
        if round == 0:
            mailbox.exchange.prepare()
    mailbox.post(name, member.journal.answer(round))


def _sum_up(member: Member, analysis: SiteHalf, mailbox: Mailbox, status: StudyStatus) -> None:
    """Tell the operator how it ended. Nothing is sent from here on."""
    study, state = member.study, member.journal.state
    if member.site in status.without:
        say(f"The provider has gone on without {member.site}, so your part in {study.name} is over.", headline=True)
        return
    if not state.fingerprint or (state.ended and analysis.is_slow_to_read):
        say(f"{status} It had ended before this run, and took no data from it. {NEW_DATA}", headline=True)
        return
    member.journal.store(msgspec.structs.replace(state, ended=True))
    try:
        cohort = member.cohort
    except ChangedDataError:
        raise PpmlError(f"{status} It used the data that {member.site} had then, and not this. {NEW_DATA}") from None
    if score := _exact_score(member, cohort, mailbox):
        say(score, headline=True)
    say(f"{status} Ask the provider for the result.", headline=True)


def _exact_score(member: Member, cohort: Cohort, mailbox: Mailbox) -> str:
    """Of the provider's model, without noise. The provider may see how the process ends, so no failure may show."""
    *earlier, last = member.journal.state.turns
    found = mailbox.asking(len(earlier)) if last.validation else None
    if not (found and found[1] == last.asked and cohort.held_out):
        return ""
    try:
        with warnings.catch_warnings(action="ignore"):
            cohort.held_out.answer(admit(bytes(found[0].questions), cohort.held_out))
            if not (scored := cohort.held_out.exact):
                return ""
            scores, people = scored.scores, len(set(scored.person_numbers.tolist()))
            said = [
                f"{title(name, scored.time)} {written(name, score)}"
                for name, score in scores.items()
                if name in MEANINGS
            ]
    except Exception:
        return "The provider's model gives no score for your own held-out people."
    return f"The model's exact score on your own held-out people ({people:,}), which stays here: {', '.join(said)}."


def _compare_copies(mailbox: Mailbox) -> None:
    """A courtesy, which names a mistake early. What protects a site is the digest that the others sign."""
    terms, opening = mailbox.study.terms, mailbox.opening()
    if opening and opening.edition != EDITION and not _ended(mailbox):
        raise other_edition(mailbox.study, opening.edition)
    if opening and opening.terms != terms:
        fields = sorted(f"`{field}`" for field in terms | opening.terms if terms.get(field) != opening.terms.get(field))
        raise PpmlError(
            f"Your copy of the study {mailbox.study.name} differs from the provider's in {listing(fields)}. Compare it "
            "with the other sites', and do not take the provider's word for it. Then run the command again."
        )


def _show_terms(member: Member, analysis: SiteHalf) -> None:
    study, cohort = member.study, member.cohort
    say(f"You are {member.site}, with {cohort.described}. By joining you agree to this:", headline=True)
    for sentence in [*study.guarantee(cohort.unit), *analysis.consent(study, cohort)]:
        say(sentence)
    say(f"The study's digest is {study.digest[:16]}. Every site must see the same.")
