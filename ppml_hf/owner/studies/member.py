"""How a site answers one round of a study, whoever wrote the questions. docs/protocol.md has the proof.

In this order: check the questions and the budget, charge the ledger, draw the noise, mask, sign, and store. Only a
stored answer is ever sent. Whether a round is refused depends on public values alone, but for the noised `fault_of`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ppml_hf.owner.accounts import Charge
from ppml_hf.owner.answering import Answer
from ppml_hf.owner.gaussian import SLACK, ExactGaussian, SharedGaussian, rho_of
from ppml_hf.owner.ledger import Spending
from ppml_hf.owner.studies.cohort import Cohort
from ppml_hf.owner.studies.masking import exchange_key, masked, pair_secrets
from ppml_hf.owner.studies.state import START_AGAIN, Journal, Turn
from ppml_hf.public.errors import PpmlError, argument
from ppml_hf.public.models.scored import Scored
from ppml_hf.public.records import checked
from ppml_hf.public.rounds import Check, Question
from ppml_hf.public.studies import messages
from ppml_hf.public.studies.messages import Asking, Hello, Part, Reply, UnusableError, digest_of
from ppml_hf.public.studies.signing import public_key
from ppml_hf.public.studies.study import Study

MAX_SCALE = 2.0**52  # far enough below 2⁶³ that no draw is cut off
# A site stops where the noisy votes for a fault pass this many deviations, of the noise and of chance in a small site.
DEVIATIONS, CHANCE = 3.5, 4.0


class Member:
    """`read` gives the site's people. It is called once, and only when they are needed."""

    def __init__(
        self,
        study: Study,
        site: str,
        key: Ed25519PrivateKey,
        journal: Journal,
        spending: Spending,
        read: Callable[[], Cohort],
    ) -> None:
        self.study, self.site, self.journal = study, site, journal
        self._key, self._spending, self._read = key, spending, read
        self._rho, self._public = rho_of(study.epsilon, study.delta), exchange_key(journal.state.secret)
        self.own_score: Scored | None = None  # of the held-out people, once they have answered

    @cached_property
    def cohort(self) -> Cohort:
        state = self.journal.state
        if state.account.casefold() not in ("", self._spending.account.casefold()):
            raise PpmlError(f"This study is charged to another account. Pass {argument('account', state.account)}.")
        if not state.fingerprint:
            self._spending.check(self._whole)  # before the long work
        cohort = self._read()
        if state.fingerprint not in ("", cohort.fingerprint):
            raise PpmlError(
                f"The data, or how it is read, has changed since {self.site} first answered in the study "
                f"{self.study.name}. Nothing more was sent. Go on with the same data and flags as then. {START_AGAIN}"
            )
        return cohort

    @property
    def _whole(self) -> Charge:
        """Its id comes from the fresh key, so a restart raises the same charge, and a lost state pays again."""
        what, run = f"the study {self.study.name}", digest_of(self._public)[:32]
        return Charge(self.study.epsilon, what, self.study.delta, "person", "study", run)

    @property
    def charge(self) -> Charge:
        """What all rounds together can cost."""
        return replace(self._whole, unit=self.cohort.unit, covered=self.cohort.covered)

    def greet(self) -> None:
        self._spending.check(self.charge)
        hello = Hello(self.study.digest, self.site, self._public, self._rho)
        self.journal.take_up(0, Turn(self.study.digest), messages.sealed(hello, self._key))

    def answer(self, round: int, asking: Asking, asked: str, accept_outlier: bool) -> None:
        """Store the answer to the questions whose digest is `asked`."""
        turns = self.journal.state.turns
        before, keys = turns[round - 1], self._roster(asking.hellos) if round == 1 else self.journal.state.keys
        if asking.after != before.asked:
            raise _refusal(round, "they do not follow what this site was shown before")
        site = self.cohort.held_out if asking.held_out else self.cohort.training
        is_over = before.validation >= 1 or (before.validation > 0 and not asking.held_out)
        if site is None or is_over or round > messages.MAX_ROUNDS:
            raise _refusal(round, "the study has no such round")
        kinds = list[site.questions]  # type: ignore[name-defined]
        questions = checked(bytes(asking.questions), kinds, f"The list of questions in round {round}", _ASK_PROVIDER)
        shares = math.fsum(question.share for question in questions)
        # Nobody is on both sides, so each side has the whole budget. A draw costs at most 1 − SLACK/2 of its share.
        training, validation = (
            (before.training, before.validation + shares) if asking.held_out else (before.training + shares, 0.0)
        )
        if not questions or max(training, validation) > 1 + SLACK / 4:
            raise _refusal(round, "they would pass the study's ε" if questions else "there are none")
        answers = list(zip(questions, site.answer(questions), strict=True))
        noise = SharedGaussian(self.study.epsilon, self.study.delta, len(keys), self.study.colluders)
        parts = tuple(_part(question, answer, noise) for question, answer in answers)
        if sum(part.size for part in parts) > messages.MAX_WORDS or not all(p.noise < MAX_SCALE for p in parts):
            raise _refusal(round, "their answers would be too large")

        account, fingerprint = self._spending.account, self.cohort.fingerprint
        take_up = partial(self.journal.take_up, round, keys=keys, account=account, fingerprint=fingerprint)
        turn = turns[round] if round < len(turns) else Turn(asked, training, validation)
        checks = [(question, answer) for question, answer in answers if isinstance(question, Check)]
        if checks and round == len(turns):  # the verdict is stored, so that a restart does not draw another
            self._pay(before.training + math.fsum(question.share for question, _ in checks))
            faults = [fault_of(self.study, question, answer) for question, answer in checks]
            turn = Turn(asked, training, validation, "; ".join(filter(None, faults)))
            take_up(turn)
        if turn.fault and not accept_outlier:
            raise PpmlError(
                f"{self.site} stops here, because {turn.fault}. The others see only that this site is awaited. If the "
                f"data is right, go on with {argument('accept_outlier', True)}. If not, mend it and tell them. "
                f"{START_AGAIN}"
            )

        self._pay(max(training, validation))
        noisy = [
            noise.add(answer.values, _bound(answer), question.share).ravel()
            for question, answer in answers
            if not isinstance(question, Check)
        ]
        values, secrets = np.concatenate([np.zeros(0, np.int64), *noisy]), pair_secrets(self.journal.state.secret, keys)
        words = masked(values, self.study.names.index(self.site), secrets, asked, parts)
        take_up(turn, messages.sealed(Reply(asked, self.site, parts), self._key, words))
        self.own_score = self.cohort.held_out.own if asking.held_out and self.cohort.held_out else None

    def _roster(self, hellos: Sequence[bytes]) -> tuple[bytes, ...]:
        """Every site's fresh key, signed for this site's own copy of the study, by the key which that copy lists."""
        if len(hellos) != len(self.study.sites):
            raise _refusal(1, f"they come with the keys of {len(hellos)} sites, not {len(self.study.sites)}")
        keys = []
        for site, content in zip(self.study.names, hellos, strict=True):
            try:
                hello, _ = messages.opened(content, Hello, public_key(self.study.sites[site], site))
                pair_secrets(self.journal.state.secret, [hello.key])
            except (UnusableError, ValueError):
                raise _refusal(1, f"the key that they give for {site} is not one that it signed") from None
            if (hello.after, hello.site, hello.rho) != (self.study.digest, site, self._rho):
                raise _refusal(1, f"{site} has a different copy of the study, or converts its ε differently")
            if site == self.site and hello.key != self._public:
                raise _refusal(1, "they give an earlier key for this site")
            keys.append(hello.key)
        return tuple(keys)

    def _pay(self, share: float) -> None:
        self._spending.charge(replace(self.charge, rho=self._rho * min(share, 1.0)))


def fault_of(study: Study, check: Question, answer: Answer) -> str:
    """The provider chooses the totals and sees a site stop, so the largest vote gets all of the noise, at home."""
    if not answer.values.size:
        return ""
    noise = ExactGaussian(study.epsilon, study.delta)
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
