"""What a site remembers of a study: all of it in its home, and beside its key that it has taken part."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from ppml_hf.errors import PpmlError
from ppml_hf.privacy.owner.ledger import home
from ppml_hf.storage.locations import real_path
from ppml_hf.storage.locks import locked
from ppml_hf.storage.owner.private_files import sync_folder, write_whole
from ppml_hf.storage.records import Record, checked, encoded
from ppml_hf.storage.room import writing
from ppml_hf.studies.mailbox import file_name
from ppml_hf.studies.messages import Roster, digest_of
from ppml_hf.studies.study import Study

START_AGAIN = "The sites can start again under a new `name`, which is charged anew."
MOUNTS = Path("/proc/self/mountinfo")  # Linux's list. The fifth word of each line is a mount point


class ChangedDataError(PpmlError):
    """The site's data is not that of its first answer."""


class Turn(Record, frozen=True):
    """A round that the site has taken up. It will answer no other questions under that number."""

    asked: str  # their digest. In round 0, the study's
    training: float = 0.0  # the shares of each side's budget that are spent once it is answered
    validation: float = 0.0
    fault: str = ""  # what its check found, for the operator alone
    sent: str = ""  # the digest of the answer, once that is stored


class Agreed(Record, frozen=True):
    """What the sites' hellos settle, and how many of the sites are left."""

    rho: float
    roster: Roster  # the latest
    keys: tuple[bytes, ...]  # the X25519 key of each site on it


class State(Record, frozen=True):
    version: Literal[2]
    secret: bytes  # the X25519 key of this run
    split: bytes  # decides who is held out
    account: str = ""  # these three are set by the first answer
    fingerprint: str = ""
    agreed: Agreed | None = None
    turns: tuple[Turn, ...] = ()  # by round
    ended: bool = False  # the operator has been told so, and the features are gone


class _AnyState(msgspec.Struct):
    version: int
    turns: list[msgspec.Raw]


class Journal:
    """The state and the stored answers. Each is on the disk, whole, before the call that writes it returns."""

    def __init__(self, folder: Path, study: Study) -> None:
        self.features, path = folder / "features", _state_file(folder, study)
        self._folder = path.parent
        with writing(folder):
            self.features.mkdir(mode=0o700, exist_ok=True)
            self._folder.mkdir(mode=0o700, exist_ok=True)
        if path.exists() and not _is_of_0_3(path, least_turns=0):  # a site that only greeted under 0.3 starts anew
            self.state = checked(path.read_bytes(), State, path, START_AGAIN)
        else:
            self.state = State(2, secrets.token_bytes(32), secrets.token_bytes(32))

    @classmethod
    @contextmanager
    def of(cls, study: Study, site: str) -> Iterator["Journal"]:
        """One process at a time: two could each answer a round."""
        folder = _folder(study, site)
        with writing(home()):
            home().mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.parent.mkdir(mode=0o700, exist_ok=True)
        with locked(folder, mode=0o700):
            yield cls(folder, study)

    def store(self, state: State) -> None:
        self._write("state.json", encoded(state))
        self.state = state

    def take_up(self, round: int, turn: Turn, state: State, answer: bytes = b"") -> None:
        """Store `state`, with `turn` as its last."""
        if answer:
            self._write(f"{round:02}.msg", answer)
            turn = msgspec.structs.replace(turn, sent=digest_of(answer))
        self.store(msgspec.structs.replace(state, turns=(*state.turns[:round], turn)))

    def answer(self, round: int) -> bytes:
        path = self._folder / f"{round:02}.msg"
        if not path.is_file() or digest_of(content := path.read_bytes()) != self.state.turns[round].sent:
            raise PpmlError(f"{path} is lost or damaged, and a round is never answered twice. {START_AGAIN}")
        return content

    def _write(self, name: str, content: bytes) -> None:
        write_whole(self._folder / name, content)


def answered_under_0_3(study: Study, site: str) -> bool:
    """It only reads, as 0.3 may still finish that study."""
    path = _state_file(_folder(study, site), study)
    return path.exists() and _is_of_0_3(path, least_turns=2)


def _is_of_0_3(path: Path, least_turns: int) -> bool:
    state = checked(path.read_bytes(), _AnyState, path, START_AGAIN)
    return state.version == 1 and len(state.turns) >= least_turns


def _folder(study: Study, site: str) -> Path:
    return home() / "studies" / f"{file_name(study.name)}.{file_name(site)}"


def _state_file(folder: Path, study: Study) -> Path:
    return folder / study.digest[:16] / "state.json"


class KeyRecord:
    """Beside the key, an empty file whose name gives a study and the one run in which the key has answered it.

    A home can be lost together with its ledger, as a container's is. Whoever still has the key would then answer the
    same study again, with fresh noise.
    """

    def __init__(self, key_file: str | Path, study: Study) -> None:
        self._key, self._study = real_path(Path(key_file).expanduser()), study
        self._folder = self._key.with_name(f"{self._key.name}.joined")
        self._prefix = f"{file_name(study.name)}.{study.digest[:16]}."

    def check(self, run: str) -> None:
        """Refuse, without writing, a run that `claim` would refuse."""
        runs = {entry.name.removeprefix(self._prefix) for entry in self._folder.glob(f"{self._prefix}*")}
        if runs - {run}:
            raise PpmlError(
                f"The key {self._key} has already answered the study {self._study.name}, as {self._folder} shows, but "
                f"{home()} has no record of joining it. Answering again would spend its ε a second time. Go on with "
                f"the PPML_HF_HOME of then. {START_AGAIN}"
            )
        place = self._folder if self._folder.exists() else self._key.parent
        if not runs and (not os.access(place, os.W_OK) or _is_mounted_alone(self._key)):
            raise PpmlError(
                f"The record of the studies that {self._key} has joined is kept beside it, but {place} is read-only or "
                "will not last. Keep the key in a lasting folder that you can write to. In a container, mount that "
                "whole folder."
            )

    def claim(self, run: str) -> None:
        """Of two runs that claim at once, the later one sees the other's entry, and so at most one goes on."""
        self.check(run)
        entry = self._folder / f"{self._prefix}{run}"
        if not entry.exists():
            with writing(self._folder):
                self._folder.mkdir(mode=0o700, exist_ok=True)
                entry.touch(mode=0o600)
                sync_folder(self._folder)
            self.check(run)


def _is_mounted_alone(file: Path) -> bool:
    """Such a file outlives its container, and the folder around it does not."""
    points = (line.split()[4] for line in MOUNTS.read_bytes().splitlines()) if MOUNTS.exists() else ()
    return os.fsencode(file).replace(b" ", rb"\040") in points
