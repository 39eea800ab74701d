"""One study's messages in an exchange: what they are called, which can be used, and who is awaited."""

import re
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from msgspec import UnsetType

from ppml_hf.errors import PpmlError, listing
from ppml_hf.reporting import say
from ppml_hf.storage.records import encoded
from ppml_hf.studies import messages
from ppml_hf.studies.exchange import Exchange
from ppml_hf.studies.messages import (
    Asking,
    Ending,
    Hello,
    Kind,
    Opening,
    Reply,
    Roster,
    UnusableError,
    digest_of,
)
from ppml_hf.studies.signing import public_key
from ppml_hf.studies.study import MAX_SITES, Study

Result = TypeVar("Result")
StudyLike = Study | Mapping[str, Any] | str | Path


@dataclass(frozen=True)
class StudyStatus:
    """Where a study stands.

    Args:
        name: The study's.
        round: The round under way, or the last complete one once it has ended. Sites join in round 0.
        awaited: The sites that have not answered it. With none, it is the provider's turn.
        ended: Whether the provider has ended it. From `join_study`, also whether it goes on without that site.
        without: The sites that the provider has left out.

    Example:
        >>> print(ppml_hf.StudyStatus("lungs", 2, ("north", "west")))
        The study lungs is in round 2, and waits for north, west.
    """

    name: str
    round: int
    awaited: tuple[str, ...] = ()
    ended: bool = False
    without: tuple[str, ...] = ()

    def __str__(self) -> str:
        without = f" It went on without {listing(self.without, MAX_SITES)}." if self.without else ""
        if self.ended:
            return f"The study {self.name} has ended, after round {self.round}.{without}"
        awaited = listing(self.awaited, MAX_SITES) if self.awaited else "the provider"
        return f"The study {self.name} is in round {self.round}, and waits for {awaited}.{without}"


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
        self._seen: dict[str, tuple[int, str]] = {}  # the size and digest of each file that was written or read back

    def look(self) -> None:
        """A file can be damaged at its own size. So each look forgets the oldest, which `holds` then reads again."""
        self.sizes = self.exchange.sizes()
        self._seen.pop(next(iter(self._seen), ""), None)

    def name(self, round: int | None, site: str | None = None) -> str:
        """Of a site's message, or else the provider's. The ending belongs to no round."""
        sender = "asked" if site is None else f"from-{file_name(site)}"
        return f"{file_name(self.study.name)}.{'ended' if round is None else f'{round:02}-{sender}'}.msg"

    def content(self, name: str) -> bytes:
        return self.exchange.read(name, min(self.sizes.get(name, 0), messages.MAX_BYTES))

    def post(self, name: str, content: bytes) -> None:
        """Unless it lies there already."""
        if self.sizes.get(name) != len(content) or not self.holds(name, digest_of(content)):
            self.exchange.write(name, content)
            self.sizes[name] = len(content)
            self._seen[name] = len(content), digest_of(content)

    def holds(self, name: str, digest: str) -> bool:
        if name not in self.sizes:
            return False
        if self._seen.get(name) != (self.sizes[name], digest):
            self._seen[name] = self.sizes[name], digest_of(self.content(name))
        return self._seen[name][1] == digest

    def opening(self) -> Opening | None:
        return self._usable(self.name(0), lambda content: messages.opened(content, Opening)[0])

    def asking(self, round: int) -> tuple[Asking, str] | None:
        """With its digest, which through `after` is that of everything up to these questions."""
        return self._usable(self.name(round), lambda content: (messages.opened(content, Asking)[0], digest_of(content)))

    def latest(self) -> tuple[int, Asking, str] | None:
        """The last round that has been asked, with its questions and their digest."""
        for round in range(messages.MAX_ROUNDS, 0, -1):
            if found := self.asking(round):
                return round, *found
        return None

    def roster(self, message: Asking | Ending) -> Roster:
        return self.study.places if isinstance(message.roster, UnsetType) else message.roster

    def ending(self, study: str | None) -> Ending | None:
        return self._usable(self.name(None), lambda content: _following(study, messages.opened(content, Ending))[0])

    def hello(self, site: str, study: str | None) -> bytes | None:
        """Whole, for the provider to hand on."""
        return self._usable(self.name(0, site), lambda content: self.signed(content, Hello, site, study) and content)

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

    def status(self, round: int, roster: Roster, awaited: Iterable[str] = (), ended: bool = False) -> StudyStatus:
        without = sorted(set(self.study.names) - set(self.study.named(roster)))
        return StudyStatus(self.study.name, round, tuple(sorted(awaited)), ended, tuple(without))

    def answered(self, round: int) -> bool:
        """Whether any site has."""
        return any(self.name(round, site) in self.sizes for site in self.study.sites)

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


def other_edition(study: Study, edition: int) -> PpmlError:
    """For a study that was begun by a release with other planners."""
    release = "ppml-hf 0.3" if edition == 1 else "a later release of ppml-hf"
    return PpmlError(
        f"The study {study.name} was begun under {release}, which asks other questions than this one. Nothing was "
        f"changed, and {release} can still finish it. Or all parties use this release, and start again under "
        "a new `name`, which is charged anew."
    )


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
    study, opening = mailbox.study, mailbox.opening()
    digest = digest_of(encoded(opening.terms)) if opening else None  # one's own would need the backbone
    if ending := mailbox.ending(digest):
        return mailbox.status(ending.rounds, mailbox.roster(ending), ended=True)
    if latest := mailbox.latest():
        round, asking, asked = latest
        roster = mailbox.roster(asking)
        return mailbox.status(round, roster, (s for s in study.named(roster) if not mailbox.reply(round, s, asked)))
    return mailbox.status(0, study.places, (site for site in study.names if not mailbox.hello(site, digest)))
