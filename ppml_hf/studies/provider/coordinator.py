"""Asking a study's rounds through the exchange, and summing the masked answers.

The provider keeps no state. A planner asks the same again when it is given the same totals, so a restart replays the
rounds that the exchange holds. Those also say which sites were left out, and which rounds were abandoned.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np

from ppml_hf.analyses.enough_people import is_in_doubt
from ppml_hf.analyses.rounds import Built, OutOfRounds, Planner, Question, Total
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.reporting import say
from ppml_hf.storage.records import encoded
from ppml_hf.studies import messages
from ppml_hf.studies.mailbox import Mailbox, Steps, other_edition
from ppml_hf.studies.messages import Asking, Ending, Hello, Opening, Part, Roster, UnusableError, digest_of
from ppml_hf.studies.provider.pacing import Pacing
from ppml_hf.studies.study import Study, composed

LARGEST_TOTAL = 2**61  # three of four words pass it where masks have not cancelled


class Coordinator:
    """With `finish`, it asks nothing new, and does without the rounds that are not complete."""

    def __init__(self, mailbox: Mailbox, finish: bool, without: Iterable[str] = ()) -> None:
        self._mailbox, self._study, self._finish = mailbox, mailbox.study, finish
        self._without = _places(mailbox.study, without)
        self._roster = mailbox.study.places  # of the last round that was asked
        self._hellos: tuple[bytes, ...] = ()
        self._noise = 0.0  # as `open` returns it
        self._found: dict[int, tuple[Asking, str] | None] = {}  # the questions that an earlier run has posted
        self._open: dict[str, bytes] = {}  # the questions since the last complete round, which sites may still need
        self._abandons = False  # whether the last round was abandoned
        self.ending: Ending | None = None  # of an earlier run
        self.rounds, self.asked = 0, mailbox.study.digest  # how many are over, and the digest of them all
        self.summed: dict[int, tuple[Roster, bool]] = {}  # each complete round's roster, and whether it was held out
        self.left: list[str] = []  # the sites whose missing answers cut the study short
        self.ran_out = False  # whether an abandoned round left too little ε for a planner's last questions

    def open(self) -> Steps[float]:
        """Round 0. It returns the deviation that a count would get from the whole budget."""
        mailbox, study = self._mailbox, self._study
        first = self._earlier(1) if mailbox.answered(1) else None
        if first:
            self._require_ours(first[0])
        if mailbox.name(0) not in mailbox.sizes:
            mailbox.exchange.prepare()
        mailbox.post(mailbox.name(0), messages.sealed(Opening(study.terms, messages.EDITION)))
        self.ending = mailbox.ending(study.digest)
        self._finish |= self.ending is not None  # the sites have stopped listening
        self._roster = self.next_roster()
        self._hellos = first[0].hellos if first else (yield from self._greetings())
        try:
            listed = zip(self._hellos, study.named(self._roster), strict=True)
            rho = min(mailbox.signed(content, Hello, site, study.digest)[0].rho for content, site in listed)
        except (UnusableError, ValueError):
            raise self._not_ours(1) from None
        self._noise = math.sqrt(len(self._roster) / (len(self._roster) - study.colluders) / (2 * rho))
        return self._noise

    def _require_ours(self, first: Asking) -> None:
        """Of a study whose first round has been answered."""
        if first.roster is msgspec.UNSET:  # which only 0.3 leaves out
            raise other_edition(self._study, 1)
        if (opening := self._mailbox.opening()) and opening.edition > messages.EDITION:
            raise other_edition(self._study, opening.edition)
        if first.after != self._study.digest:
            raise PpmlError(
                f"{self._mailbox.exchange.name} holds a study called {self._study.name} that began under other terms. "
                "Use the study file that it began with, or give this one a new `name`."
            )

    def _greetings(self) -> Steps[tuple[bytes, ...]]:
        awaited = names = self._study.named(self._roster)
        while True:
            awaited = [site for site in awaited if not self._mailbox.hello(site, self._study.digest)]
            if not awaited:  # all are read afresh, as a site may have joined again since, with a new key
                hellos = {site: self._mailbox.hello(site, self._study.digest) for site in names}
                if not (awaited := [site for site, hello in hellos.items() if not hello]):
                    return tuple(filter(None, hellos.values()))
            if self._finish:
                self.left = awaited
                raise OutOfRounds
            yield self._mailbox.status(0, self._roster, awaited)

    def ask(self, planner: Planner[Built], held_out: bool = False, recount: Question | None = None) -> Steps[Built]:
        """Run a planner to its end. OutOfRounds comes through where it can build nothing."""
        doubts = partial(is_in_doubt, noise=self._noise, holdout=self._study.holdout)
        pacing = Pacing(self, self._study.min_sites, held_out, recount, doubts)
        try:
            return (yield from pacing.run(planner))
        except PpmlError:
            if pacing.is_hopeless:  # these totals will never give a model, so no site should wait for one
                self.end()
            raise
        finally:
            self.ran_out |= pacing.ran_out

    def end(self) -> None:
        ending = self.ending or Ending(self._study.digest, self.rounds, self.next_roster(), self._abandons)
        self._mailbox.post(self._mailbox.name(None), messages.sealed(ending))

    def next_roster(self) -> Roster:
        """That of an earlier run, where it has asked the round. So a site stays out once it has been left out."""
        if following := self._following(self.rounds, self.asked):
            return self._mailbox.roster(following)
        return self._remaining()

    def _remaining(self) -> Roster:
        remaining = tuple(place for place in self._roster if place not in self._without)
        if len(remaining) < self._study.min_sites:
            raise _too_few(self._study, len(remaining))
        return remaining

    def _following(self, round: int, asked: str) -> Asking | Ending | None:
        """What an earlier run wrote after that round."""
        following: Asking | Ending | None = None
        if (found := self._earlier(round + 1)) and found[0].after == asked:
            following = found[0]
        elif self.ending and self.ending.rounds == round:
            following = self.ending
        return following if following and self._study.accepts(self._mailbox.roster(following), self._roster) else None

    def _earlier(self, round: int) -> tuple[Asking, str] | None:
        if not self._found.get(round):
            self._found[round] = self._mailbox.asking(round)
        return self._found[round]

    def one_round(self, questions: Sequence[Question], roster: Roster, held_out: bool) -> Steps[list[Total] | None]:
        """None where the round is abandoned, because a site that is to be left out has given no answer that adds up."""
        mailbox, round, awaited = self._mailbox, self.rounds + 1, self._study.named(roster)
        is_past_the_end = self.ending is not None and round > self.ending.rounds
        is_new = mailbox.name(round) not in mailbox.sizes and not mailbox.answered(round)
        if self.left or is_past_the_end or (self._finish and is_new):
            self.left = self.left or [s for s in awaited if mailbox.name(round, s) not in mailbox.sizes] or awaited
            raise OutOfRounds
        asking = Asking(self.asked, msgspec.Raw(encoded(questions)), self._hellos, held_out, roster, self._abandons)
        asked, self._roster = self._pose(round, asking), roster
        following = self._following(round, asked)
        if following and following.abandons is True:
            return self._close(asked, None)
        # A round that was followed by another was complete, and a missing answer has only been mislaid.
        leaving = set() if following else set(self._study.named(self._without)).intersection(awaited)

        sums: dict[tuple[Part, ...], Any] = defaultdict(int)
        senders = defaultdict(list)
        while True:
            for site in list(awaited):
                if found := mailbox.reply(round, site, asked):
                    sums[found[0].parts] += np.frombuffer(found[1], "<u8")
                    senders[found[0].parts].append(site)
                    awaited.remove(site)
            if not awaited:
                break
            if self._finish:
                self.left = awaited
                raise OutOfRounds
            if leaving.intersection(awaited):
                return self._abandon(asked)
            for name, content in self._open.items():
                mailbox.post(name, content)
            yield mailbox.status(round, roster, awaited)

        parts = max(senders, key=lambda sent: (len(sent) == len(questions), len(senders[sent])))
        odd = [s for sent, sites in senders.items() if sent != parts or len(sent) != len(questions) for s in sites]
        words = sums[parts].view("<i8")
        if odd or (np.abs(words.astype(float)) > LARGEST_TOTAL).any():
            if self._finish:
                self.left = odd or self._study.named(roster)
                raise OutOfRounds
            if leaving:
                return self._abandon(asked)
            raise PpmlError(
                f"The answers of round {round} do not add up: {listing(odd) if odd else 'a site'} did not follow the "
                f"protocol. All need the same version of ppml-hf. You can leave it out with {argument('without')}, "
                "finish from the earlier rounds, or start again under a new `name`."
            )
        self.summed[round] = roster, held_out
        pieces = np.split(words, np.cumsum([part.size for part in parts])[:-1])
        covered = None if roster == self._study.places else roster
        totals = [
            Total(piece.reshape(part.shape) / part.unit, part.noise / part.unit, covered)
            for part, piece in zip(parts, pieces, strict=True)
        ]
        return self._close(asked, totals)

    def _abandon(self, asked: str) -> list[Total] | None:
        self._remaining()  # refuses too few, before anything is given up
        say(f"Round {self.rounds + 1} is abandoned, and stays paid for.")
        return self._close(asked, None)

    def _close(self, asked: str, totals: list[Total] | None) -> list[Total] | None:
        self.rounds, self.asked, self._hellos, self._abandons = self.rounds + 1, asked, (), totals is None
        if totals is not None:
            self._open.clear()
        return totals

    def _pose(self, round: int, asking: Asking) -> str:
        """Post the questions, unless they are there from an earlier run, and return their digest."""
        content, name, found = messages.sealed(asking), self._mailbox.name(round), self._earlier(round)
        if found and found[1] != digest_of(content):
            if _alike(msgspec.json.decode(encoded(found[0])), msgspec.json.decode(encoded(asking))):
                content = self._mailbox.content(name)
            elif self._mailbox.answered(round):
                raise self._not_ours(round)
        if not found or found[1] != digest_of(content):
            self._mailbox.post(name, content)
        self._open[name] = content
        return digest_of(content)

    def _not_ours(self, round: int) -> PpmlError:
        return PpmlError(
            f"Sites have answered {self._mailbox.name(round)}, which is not what this program would ask. Go on with "
            "the version of ppml-hf that began the study. If someone else wrote that file, start again under a new "
            "`name`, in an exchange that they cannot write to."
        )


def _places(study: Study, without: Iterable[str]) -> set[int]:
    names = {composed(name) for name in ([without] if isinstance(without, str) else without)}
    if unknown := sorted(names - study.sites.keys()):
        raise PpmlError(f"The study {study.name} has no site {listing(unknown)}. It has {listing(study.names, 40)}.")
    if len(study.sites) - len(names) < study.min_sites:
        raise _too_few(study, len(study.sites) - len(names))
    return {study.names.index(name) for name in names}


def _too_few(study: Study, count: int) -> PpmlError:
    return PpmlError(
        f"That would leave {count} of the sites, and they have agreed to answer only among at least {study.min_sites} "
        f"(`min_sites`). Wait for the others, or end the study with {argument('finish', True)}."
    )


def _alike(first: Any, second: Any) -> bool:
    """Equal but for rounding, which differs between machines and numbers of threads."""
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=1e-4, abs_tol=1e-6)
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_alike(first[key], second[key]) for key in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_alike, first, second))
    return first == second
