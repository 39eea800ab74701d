"""What a site remembers of a study, in a folder that only its owner can open."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import msgspec

from ppml_hf.owner.ledger import home
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.records import Record, checked, encoded
from ppml_hf.public.storage.locks import locked
from ppml_hf.public.studies.mailbox import file_name
from ppml_hf.public.studies.messages import digest_of
from ppml_hf.public.studies.study import Study

START_AGAIN = "The sites can start again under a new `name`, which is charged anew."


class Turn(Record, frozen=True):
    """A round that the site has taken up. It will answer no other questions under that number."""

    asked: str  # their digest. In round 0, the study's
    training: float = 0.0  # the shares of each side's budget that are spent once it is answered
    validation: float = 0.0
    fault: str = ""  # what its check found, for the operator alone
    sent: str = ""  # the digest of the answer, once that is stored


class State(Record, frozen=True):
    version: Literal[1]
    secret: bytes  # the X25519 key of this run
    split: bytes  # decides who is held out
    account: str = ""  # these two are fixed by the first answer
    fingerprint: str = ""
    keys: tuple[bytes, ...] = ()  # every site's X25519 key
    turns: tuple[Turn, ...] = ()  # by round


class Journal:
    """The state and the stored answers. Each is on the disk, whole, before the call that writes it returns."""

    def __init__(self, folder: Path, study: Study) -> None:
        self.features, self._folder = folder / "features", folder / study.digest[:16]
        for own in (self.features, self._folder):
            own.mkdir(mode=0o700, exist_ok=True)
        if (path := self._folder / "state.json").exists():
            self.state = checked(path.read_bytes(), State, path, START_AGAIN)
        else:
            self.state = State(1, secrets.token_bytes(32), secrets.token_bytes(32))

    @classmethod
    @contextmanager
    def of(cls, study: Study, site: str) -> Iterator["Journal"]:
        """One process at a time: two could each answer a round."""
        folder = home() / "studies" / f"{file_name(study.name)}.{file_name(site)}"
        for parent in (home(), folder.parent):
            parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(folder, mode=0o700):
            yield cls(folder, study)

    def take_up(self, round: int, turn: Turn, answer: bytes = b"", **fixed: Any) -> None:
        if answer:
            self._write(f"{round:02}.msg", answer)
            turn = msgspec.structs.replace(turn, sent=digest_of(answer))
        state = msgspec.structs.replace(self.state, turns=(*self.state.turns[:round], turn), **fixed)
        self._write("state.json", encoded(state))
        self.state = state

    def answer(self, round: int) -> bytes:
        path = self._folder / f"{round:02}.msg"
        if not path.is_file() or digest_of(content := path.read_bytes()) != self.state.turns[round].sent:
            raise PpmlError(f"{path} is lost or damaged, and a round is never answered twice. {START_AGAIN}")
        return content

    def _write(self, name: str, content: bytes) -> None:
        draft = self._folder / "draft"
        with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._folder / name)
        if os.name == "posix":  # or a power cut could bring back the earlier state
            folder = os.open(self._folder, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
