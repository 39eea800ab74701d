"""Asking a planner's questions through the exchange, and summing the masked answers.

The provider keeps no state. A planner asks the same again when it is given the same totals, so a restart replays the
rounds that the exchange holds.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np

from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.records import encoded
from ppml_hf.public.rounds import Built, OutOfRounds, Planner, Question, Total
from ppml_hf.public.studies import messages
from ppml_hf.public.studies.mailbox import Mailbox, Steps
from ppml_hf.public.studies.messages import Asking, Ending, Hello, Opening, Part, UnusableError, digest_of

LARGEST_TOTAL = 2**61  # three of four words pass it where masks have not cancelled


class Coordinator:
    """With `finish`, it asks nothing new, and does without the rounds that are not complete."""

    def __init__(self, mailbox: Mailbox, finish: bool) -> None:
        self._mailbox, self._study, self._finish = mailbox, mailbox.study, finish
        self._hellos: tuple[bytes, ...] = ()
        self.rounds, self.asked = 0, mailbox.study.digest  # how many are complete, and the digest of them all
        self.left: list[str] = []  # the sites whose missing answers cut the study short

    def open(self) -> Steps[float]:
        """Round 0. It returns the deviation that a count would get from the whole budget."""
        mailbox, study = self._mailbox, self._study
        first = mailbox.asking(1)
        if first and first[0].after != study.digest and self._answered(1):
            raise PpmlError(
                f"{mailbox.exchange.name} holds a study called {study.name} that began under other terms. Use the "
                "study file that it began with, or give this one a new `name`."
            )
        if mailbox.name(0) not in mailbox.sizes:
            mailbox.exchange.prepare()
        mailbox.post(mailbox.name(0), messages.sealed(Opening(study.terms)))
        self._finish |= mailbox.ending(study.digest) is not None  # the sites have stopped listening
        if first and self._answered(1):
            self._hellos = first[0].hellos
        else:
            self._hellos = yield from self._greetings()
        try:
            listed = zip(self._hellos, study.names, strict=True)
            rho = min(mailbox.signed(content, Hello, site, study.digest)[0].rho for content, site in listed)
        except (UnusableError, ValueError):
            raise self._not_ours(1) from None
        return math.sqrt(len(study.sites) / (len(study.sites) - study.colluders) / (2 * rho))

    def _greetings(self) -> Steps[tuple[bytes, ...]]:
        awaited = self._study.names
        while True:
            awaited = [site for site in awaited if not self._mailbox.hello(site, self._study.digest)]
            if not awaited:  # all are read afresh, as a site may have joined again since, with a new key
                hellos = {site: self._mailbox.hello(site, self._study.digest) for site in self._study.names}
                if not (awaited := [site for site, hello in hellos.items() if not hello]):
                    return tuple(filter(None, hellos.values()))
            if self._finish:
                self.left = awaited
                raise OutOfRounds
            yield self._mailbox.status(0, awaited)

    def ask(self, planner: Planner[Built], held_out: bool = False) -> Steps[Built]:
        """Run a planner to its end. OutOfRounds comes through where it can build nothing."""
        try:
            questions = next(planner)
            while True:
                try:
                    go_on = partial(planner.send, (yield from self._round(questions, held_out)))
                except OutOfRounds as cut:
                    go_on = partial(planner.throw, cut)
                try:
                    questions = go_on()
                except PpmlError:  # these totals will never give a model, so no site should wait for one
                    self.end()
                    raise
        except StopIteration as end:
            return end.value

    def end(self) -> None:
        self._mailbox.post(self._mailbox.name(None), messages.sealed(Ending(self._study.digest, self.rounds)))

    def _round(self, questions: Sequence[Question], held_out: bool) -> Steps[list[Total]]:
        mailbox, round, awaited = self._mailbox, self.rounds + 1, self._study.names
        if self.left or (self._finish and not self._answered(round)):
            self.left = self.left or awaited
            raise OutOfRounds
        asked = self._pose(round, Asking(self.asked, msgspec.Raw(encoded(questions)), self._hellos, held_out))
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
            yield mailbox.status(round, awaited)
        parts = max(senders, key=lambda own: (len(own) == len(questions), len(senders[own])))
        odd = [site for own, sites in senders.items() if own != parts or len(own) != len(questions) for site in sites]
        words = sums[parts].view("<i8")
        if odd or (np.abs(words.astype(float)) > LARGEST_TOTAL).any():
            if self._finish:
                self.left = odd or self._study.names
                raise OutOfRounds
            raise PpmlError(
                f"The answers of round {round} do not add up: {listing(odd) if odd else 'a site'} did not follow the "
                "protocol. All need the same version of ppml-hf. You can finish from the earlier rounds, or start "
                "again under a new `name`."
            )
        self.rounds, self.asked, self._hellos = round, asked, ()
        pieces = np.split(words, np.cumsum([part.size for part in parts])[:-1])
        return [Total(own.reshape(p.shape) / p.unit, p.noise / p.unit) for p, own in zip(parts, pieces, strict=True)]

    def _pose(self, round: int, asking: Asking) -> str:
        """Post the questions, unless they are there from an earlier run, and return their digest."""
        content = messages.sealed(asking)
        if (found := self._mailbox.asking(round)) and found[1] != digest_of(content):
            if _alike(*(msgspec.json.decode(encoded(own)) for own in (found[0], asking))):
                return found[1]
            if self._answered(round):
                raise self._not_ours(round)
        if not found or found[1] != digest_of(content):
            self._mailbox.post(self._mailbox.name(round), content)
        return digest_of(content)

    def _answered(self, round: int) -> bool:
        return any(self._mailbox.name(round, site) in self._mailbox.sizes for site in self._study.sites)

    def _not_ours(self, round: int) -> PpmlError:
        return PpmlError(
            f"Sites have answered {self._mailbox.name(round)}, which is not what this program would ask. Go on with "
            "the version of ppml-hf that began the study. If someone else wrote that file, start again under a new "
            "`name`, in an exchange that they cannot write to."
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
