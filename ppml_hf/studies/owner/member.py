"""How a site answers one round of a study, whoever wrote the questions. docs/protocol.md has the proof.

In this order: check the roster, the questions and the budget, charge the ledger, draw the noise, mask, sign, and store.
Only a stored answer is ever sent. Whether a round is refused depends on public values alone, but for the noised
`fault_of`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import msgspec
import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ppml_hf.analyses.owner.answering import Answer, Site
from ppml_hf.analyses.owner.gate import admit
from ppml_hf.analyses.rounds import Check, Question
from ppml_hf.errors import PpmlError, argument
from ppml_hf.privacy.owner.accounts import Charge, Reservation
from ppml_hf.privacy.owner.gaussian import SLACK, ExactGaussian, SharedGaussian, epsilon_of, rho_of
from ppml_hf.privacy.owner.ledger import Spending
from ppml_hf.studies import messages
from ppml_hf.studies.messages import Asking, Hello, Part, Reply, Roster, UnusableError, digest_of
from ppml_hf.studies.owner.cohort import Cohort
from ppml_hf.studies.owner.masking import exchange_key, masked, pair_secrets
from ppml_hf.studies.owner.state import START_AGAIN, Agreed, ChangedDataError, Journal, KeyRecord, Turn
from ppml_hf.studies.signing import public_key
from ppml_hf.studies.study import Study

MAX_SCALE = 2.0**52  # far enough below 2⁶³ that no draw is cut off
RHO_TOLERANCE = 1e-4  # between two sites' conversions of (ε, δ). Six digits of ρ are well within it
# A site stops where the noisy votes for a fault pass this many deviations, of the noise and of chance in a small site.
DEVIATIONS, CHANCE = 3.5, 4.0


class Member:
    """`read` gives the site's people. It is called once, and only when they are needed."""

    def __init__(
        self,
        study: Study,
        site: str,
        key: Ed25519PrivateKey,
        key_record: KeyRecord,
        journal: Journal,
        spending: Spending,
        read: Callable[[], Cohort],
    ) -> None:
        self.study, self.site, self.place, self.journal = study, site, study.names.index(site), journal
        self._key, self._key_record, self._spending, self._read = key, key_record, spending, read
        self._rho, self._public = rho_of(study.epsilon, study.delta), exchange_key(journal.state.secret)
        self._run = digest_of(self._public)[:32]  # a restart has the same, and a lost state has another

    @cached_property
    def cohort(self) -> Cohort:
        state = self.journal.state
        if state.account.casefold() not in ("", self._spending.account.casefold()):
            raise PpmlError(f"This study is charged to another account. Pass {argument('account', state.account)}.")
        if not state.fingerprint:  # before the long work
            self._key_record.check(self._run)
            self._spending.check(self._unread.whole, instead=self._unread)
        cohort = self._read()
        if state.fingerprint not in ("", cohort.fingerprint):
            raise ChangedDataError(
                f"The data, or how it is read, has changed since {self.site} first answered in the study "
                f"{self.study.name}. Nothing more was sent. Go on with the same data and flags as then. {START_AGAIN}"
            )
        return cohort

    @property
    def _unread(self) -> Reservation:
        """The reservation, as far as it is known before the data is read."""
        study, agreed = self.study, self.journal.state.agreed
        whole = Charge(study.epsilon, f"the study {study.name}", study.delta, "person", "study", self._run)
        return Reservation(study.name, self.site, replace(whole, rho=agreed.rho if agreed else self._rho))

    @property
    def reservation(self) -> Reservation:
        """What all rounds together can cost."""
        whole = replace(self._unread.whole, unit=self.cohort.unit, covered=self.cohort.covered)
        return replace(self._unread, whole=whole)

    @property
    def roster(self) -> Roster:
        """Of the last round that the site has taken up."""
        agreed = self.journal.state.agreed
        return agreed.roster if agreed else self.study.places

    def reserve(self) -> None:
        """It has lapsed where the operator gave the study up, and has now joined again."""
        if not self._spending.ledger.account(self._spending.account).has_reserved(self._run):
            self._spending.ledger.reserve(self.reservation, self._spending.account)

    def greet(self) -> None:
        self.reserve()
        hello = Hello(self.study.digest, self.site, self._public, self._rho)
        self.journal.take_up(0, Turn(self.study.digest), self.journal.state, messages.sealed(hello, self._key))

    def answer(self, round: int, asking: Asking, asked: str, roster: Roster, accept_outlier: bool) -> None:
        """Store the answer to the questions whose digest is `asked`."""
        turns = self.journal.state.turns
        before, agreed = turns[round - 1], self._agreed(round, roster, asking.hellos)
        if asking.after != before.asked:
            raise _refusal(round, "they do not follow what this site was shown before")
        site = self._side(round, asking, before)
        try:
            questions = admit(bytes(asking.questions), site)
        except PpmlError as error:
            reason = str(error).rstrip(".")
            raise _refusal(round, reason[:1].lower() + reason[1:]) from None
        turn = _spent(round, before, asked, math.fsum(question.share for question in questions), asking.held_out)

        # Past the gate. The shape, sensitivity and unit of each answer are public, and so are the parts.
        answers = list(zip(questions, site.answer(questions), strict=True))
        noise = SharedGaussian(self.study.epsilon, self.study.delta, len(roster), self.study.colluders, agreed.rho)
        parts = tuple(_part(question, answer, noise) for question, answer in answers)
        if not all(part.noise < MAX_SCALE for part in parts):
            raise _refusal(round, "their answers would be too large")

        self.reserve()
        self._key_record.claim(self._run)
        state = msgspec.structs.replace(
            self.journal.state, agreed=agreed, account=self._spending.account, fingerprint=self.cohort.fingerprint
        )
        checks = [(question, answer) for question, answer in answers if isinstance(question, Check)]
        if round < len(turns):
            turn = turns[round]
        elif checks:  # the verdict is stored, so that a restart does not draw another
            self._pay(agreed, before.training + math.fsum(question.share for question, _ in checks))
            faults = [fault_of(self.study, question, answer, agreed.rho) for question, answer in checks]
            turn = msgspec.structs.replace(turn, fault="; ".join(filter(None, faults)))
            self.journal.take_up(round, turn, state)
        if turn.fault and not accept_outlier:
            raise PpmlError(
                f"{self.site} stops here, because {turn.fault}. The others see only that this site is awaited. If the "
                f"data is right, go on with {argument('accept_outlier', True)}. If not, mend it and tell them. "
                f"{START_AGAIN}"
            )

        self._pay(agreed, max(turn.training, turn.validation))
        noisy = [
            noise.add(answer.values, _bound(answer), question.share).ravel()
            for question, answer in answers
            if not isinstance(question, Check)
        ]
        values = np.concatenate([np.zeros(0, np.int64), *noisy])
        words = masked(values, self.place, pair_secrets(state.secret, agreed.keys), asked, parts, roster)
        self.journal.take_up(round, turn, state, messages.sealed(Reply(asked, self.site, parts), self._key, words))

    def _side(self, round: int, asking: Asking, before: Turn) -> Site:
        """The people who are asked. Those who are held out come last."""
        site = self.cohort.held_out if asking.held_out else self.cohort.training
        is_over = before.validation >= 1 or (before.validation > 0 and not asking.held_out)
        if site is None or is_over or round > messages.MAX_ROUNDS:
            raise _refusal(round, "the study has no such round")
        return site

    def _agreed(self, round: int, roster: Roster, hellos: Sequence[bytes]) -> Agreed:
        """With the keys of this round's roster alone."""
        if self.place not in roster or not self.study.accepts(roster, self.roster):
            raise _refusal(
                round,
                f"their roster must hold this site, and at least {self.study.min_sites} sites of the earlier roster",
            )
        if earlier := self.journal.state.agreed:
            keys = dict(zip(earlier.roster, earlier.keys, strict=True))
            return Agreed(earlier.rho, roster, tuple(keys[place] for place in roster))
        if len(hellos) != len(roster):
            raise _refusal(round, f"they come with the keys of {len(hellos)} sites, not {len(roster)}")
        signed = list(map(self._hello, roster, hellos))
        rho = min(hello.rho for hello in signed)
        if rho > self._rho and epsilon_of(rho, self.study.delta) > self.study.epsilon:
            raise _refusal(round, "the sites' ρ would pass the study's ε")
        return Agreed(rho, roster, tuple(hello.key for hello in signed))

    def _hello(self, place: int, content: bytes) -> Hello:
        """A site's fresh key, signed for this site's own copy of the study, by the key which that copy lists."""
        site = self.study.names[place]
        try:
            hello, _ = messages.opened(content, Hello, public_key(self.study.sites[site], site))
            pair_secrets(self.journal.state.secret, [hello.key])
        except (UnusableError, ValueError):
            raise _refusal(1, f"the key that they give for {site} is not one that it signed") from None
        if (hello.after, hello.site) != (self.study.digest, site):
            raise _refusal(1, f"{site} has a different copy of the study")
        if not math.isclose(hello.rho, self._rho, rel_tol=RHO_TOLERANCE):
            raise _refusal(1, f"{site} converts the study's ε differently")
        if site == self.site and hello.key != self._public:
            raise _refusal(1, "they give an earlier key for this site")
        return hello

    def _pay(self, agreed: Agreed, share: float) -> None:
        self._spending.charge(replace(self.reservation.whole, rho=agreed.rho * min(share, 1.0)))


def _spent(round: int, before: Turn, asked: str, shares: float, held_out: bool) -> Turn:
    """Nobody is on both sides, so each side has the whole budget. A draw costs at most 1 − SLACK/2 of its share."""
    if held_out:
        turn = Turn(asked, before.training, before.validation + shares)
    else:
        turn = Turn(asked, before.training + shares)
    if max(turn.training, turn.validation) > 1 + SLACK / 4:
        raise _refusal(round, "they would pass the study's ε")
    return turn


def fault_of(study: Study, check: Question, answer: Answer, rho: float | None = None) -> str:
    """The provider chooses the totals and sees a site stop, so the largest vote gets all of the noise, at home."""
    if not answer.values.size:
        return ""
    noise = ExactGaussian(study.epsilon, study.delta)
    noise.rho = rho or noise.rho  # the one that the sites agreed on, which is what the ledger is charged
    votes = noise.add(answer.values.max(keepdims=True), answer.sensitivity, check.share).item()
    limit = DEVIATIONS * math.hypot(noise.scale(answer.sensitivity, check.share), CHANCE * answer.unit)
    return answer.faults[int(answer.values.argmax())] if votes > limit else ""


_ASK_PROVIDER = "Nothing was spent on them. Tell the provider, and check that all use one version of ppml-hf."


def _refusal(round: int, reason: str) -> PpmlError:
    return PpmlError(f"The questions of round {round} are refused: {reason}. {_ASK_PROVIDER}")


def _bound(answer: Answer) -> float:
    """The sensitivity, rounded up so coarsely that sites agree on it even where their arithmetic differs."""
    return float(np.nextafter(np.float32(answer.sensitivity), np.float32(np.inf)))


def _part(question: Question, answer: Answer, noise: SharedGaussian) -> Part:
    shape = (0,) if isinstance(question, Check) else answer.values.shape
    return Part(shape, noise.scale(_bound(answer), question.share), float(answer.unit))
