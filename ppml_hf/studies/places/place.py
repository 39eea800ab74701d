"""What an exchange needs of a place."""

import secrets
from abc import ABC, abstractmethod

PROBE = b"ppml-hf tried whether it can write here. This file may be deleted.\n"


def draft_name() -> str:
    """No message has such a name, and no two parties draw the same."""
    return f".{secrets.token_hex(8)}.part"


class Place(ABC):
    """One flat folder. A method tries once, and raises its library's error, or a `PpmlError` that no retry can mend."""

    def pauses(self, parties: int) -> tuple[float, float]:
        """The shortest and the longest time between two looks, in seconds."""
        return 1, 60

    @abstractmethod
    def reconnect(self) -> None:
        """Called after a fault, as a connection that has dropped stays dead."""

    @abstractmethod
    def prepare(self) -> None:
        """Make the folder where it is missing."""

    @abstractmethod
    def check_writable(self) -> None:
        """Fail as `prepare` and `write` would, and leave nothing behind."""

    @abstractmethod
    def sizes(self) -> dict[str, int]:
        """The files that are there now. A folder that is yet to be made has none."""

    @abstractmethod
    def read(self, name: str, size: int) -> bytes:
        """At most `size` bytes, or a `FileNotFoundError`."""

    @abstractmethod
    def write(self, name: str, content: bytes) -> None: ...
