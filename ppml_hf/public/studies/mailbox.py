"""One study's messages in an exchange: what they are called, which can be used, and who is awaited."""

import re
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from ppml_hf.public.errors import listing
from ppml_hf.public.records import encoded
from ppml_hf.public.reporting import say
from ppml_hf.public.studies import messages
from ppml_hf.public.studies.exchange import Exchange
from ppml_hf.public.studies.messages import Asking, Ending, Hello, Kind, Opening, Reply, UnusableError, digest_of
from ppml_hf.public.studies.signing import public_key
from ppml_hf.public.studies.study import MAX_SITES, Study

Result = TypeVar("Result")
StudyLike = Study | Mapping[str, Any] | str | Path


@dataclass(frozen=True)
class StudyStatus:
    """Where a study stands.

    Args:
        name: The study's.
        round: The round under way, or the last complete one once it has ended. Sites join in round 0.
        awaited: The sites that have not answered it. With none, it is the provider's turn.
        ended: Whether the provider has ended it.

    Example:
        >>> print(ppml_hf.StudyStatus("lungs", 2, ("north", "west")))
        The study lungs is in round 2, and waits for north, west.
    """

    name: str
    round: int
    awaited: tuple[str, ...] = ()
    ended: bool = False

    def __str__(self) -> str:
        if self.ended:
            return f"The study {self.name} has ended, after round {self.round}."
        awaited = listing(self.awaited, MAX_SITES) if self.awaited else "the provider"
        return f"The study {self.name} is in round {self.round}, and waits for {awaited}."


# A party's work: it yields where it has to wait, and goes on after a fresh look at the exchange.
Steps = Generator[StudyStatus, None, Result]


@cache
def file_name(name: str) -> str:
    """A name that every file system takes, and that no other name gives."""
    safe = re.sub(r"[^A-Za-z0-9-]", "_", name)
    return name if safe == name else f"{safe}_{digest_of(name.encode())[:8]}"


class Mailbox:
    def __init__(self, study: Study, url: str | Path, patient: bool = False) -> None:
        self.study, self.exchange = study, Exchange(url, len(study.sites) + 1, patient)
        self.sizes: dict[str, int] = {}
        self._told: set[str] = set()

    def look(self) -> None:
        self.sizes = self.exchange.sizes()

    def name(self, round: int | None, site: str | None = None) -> str:
        """Of a site's message, or else the provider's. The ending belongs to no round."""
        sender = "asked" if site is None else f"from-{file_name(site)}"
        return f"{file_name(self.study.name)}.{'ended' if round is None else f'{round:02}-{sender}'}.msg"

    def content(self, name: str) -> bytes:
        return self.exchange.read(name, min(self.sizes.get(name, 0), messages.MAX_BYTES))

    def post(self, name: str, content: bytes) -> None:
        """Unless it lies there already."""
        if self.sizes.get(name) != len(content) or self.content(name) != content:
            self.exchange.write(name, content)
            self.sizes[name] = len(content)

    def opening(self) -> Opening | None:
        return self._usable(self.name(0), lambda content: messages.opened(content, Opening)[0])

    def asking(self, round: int) -> tuple[Asking, str] | None:
        """With its digest, which through `after` is that of everything up to these questions."""
        return self._usable(self.name(round), lambda own: (messages.opened(own, Asking)[0], digest_of(own)))

    def ending(self, study: str | None) -> Ending | None:
        return self._usable(self.name(None), lambda content: _following(study, messages.opened(content, Ending))[0])

    def hello(self, site: str, study: str | None) -> bytes | None:
        """Whole, for the provider to hand on."""
        return self._usable(self.name(0, site), lambda own: self.signed(own, Hello, site, study) and own)

    def reply(self, round: int, site: str, asked: str) -> tuple[Reply, bytes] | None:
        return self._usable(self.name(round, site), lambda content: self.signed(content, Reply, site, asked))

    def signed(self, content: bytes, kind: type[Kind], site: str, after: str | None) -> tuple[Kind, bytes]:
        return _following(after, messages.opened(content, kind, public_key(self.study.sites[site], site)))

    def _usable(self, name: str, read: Callable[[bytes], Result]) -> Result | None:
        """None where the file is missing or of no use. Its sender is then still awaited, and may replace it."""
        if name not in self.sizes:
            return None
        try:
            if self.sizes[name] > messages.MAX_BYTES:
                raise UnusableError(f"is past the limit of {messages.MAX_BYTES:,} bytes")
            return read(self.content(name))
        except UnusableError as problem:
            if (note := f"Passed over {name}: it {problem}.") not in self._told:
                self._told.add(note)
                say(note)
            return None

    def status(self, round: int, awaited: Iterable[str]) -> StudyStatus:
        return StudyStatus(self.study.name, round, tuple(sorted(awaited)))

    def follow(self, steps: Steps[Result], once: bool) -> Result | StudyStatus:
        """Do a party's work to its end, or with `once` until it would have to wait."""
        shown = None
        while True:
            self.look()
            try:
                status = next(steps)
            except StopIteration as end:
                return end.value
            if status != shown:
                say(str(shown := status))
            if once:
                return status
            self.exchange.wait()


def _following(after: str | None, found: tuple[Any, bytes]) -> tuple[Any, bytes]:
    if after not in (None, found[0].after):
        other = "answers other questions" if isinstance(found[0], Reply) else "is for a different copy of the study"
        raise UnusableError(other)
    return found


def study_status(study: StudyLike, exchange: str | Path) -> StudyStatus:
    """The round that a study is in, and who is awaited. Anyone who can read the exchange can ask.

    Args:
        study: The study file, or a dictionary of its fields.
        exchange: The folder or fsspec URL where the messages lie.

    Example:
        >>> sites = {"hill": ppml_hf.study_keygen("hill.key")}
        >>> study = {"version": 1, "name": "new", "epsilon": 1, "sites": sites, "table": {"schema": schema}}
        >>> ppml_hf.study_status(study, "exchange").awaited
        ('hill',)
    """
    mailbox = Mailbox(Study.of(study), exchange)
    mailbox.look()
    names, opening = mailbox.study.names, mailbox.opening()
    digest = digest_of(encoded(opening.terms)) if opening else None  # one's own would need the backbone
    if ending := mailbox.ending(digest):
        return StudyStatus(mailbox.study.name, ending.rounds, ended=True)
    for round in range(messages.MAX_ROUNDS, 0, -1):
        if asking := mailbox.asking(round):
            return mailbox.status(round, (site for site in names if not mailbox.reply(round, site, asking[1])))
    return mailbox.status(0, (site for site in names if not mailbox.hello(site, digest)))
