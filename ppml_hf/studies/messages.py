"""What travels in a study: a line of magic, a line of JSON, any masked words, and a seal (docs/protocol.md).

A site's seal is its signature. The provider is not trusted and has no key, so its seal is a checksum, which only shows
that the file is whole.
"""

import hashlib
import math
from typing import Annotated, Any, TypeVar

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import UNSET, Meta, UnsetType

from ppml_hf.storage.records import Record, encoded

MAGIC = b"ppml-hf study 1\n"
EDITION = 2  # of the planners and their questions. A study runs under one edition, and 0.3 names none
MAX_ROUNDS = 99
MAX_WORDS = 2**22  # of one answer
MAX_BYTES = 2**26  # of one message
Positive = Annotated[float, Meta(gt=0)]
Roster = tuple[int, ...]  # places in the order of the sites' names, rising


class UnusableError(Exception):
    """A file is not the message that its name promises. The text completes "it …"."""


class Message(Record, frozen=True, tag=str.lower, tag_field="message"):
    """Each message but the first names, by its SHA-256, the study or the questions that it comes `after`."""


class Opening(Message, frozen=True):
    """The provider's copy of the study. A site only compares it with its own."""

    terms: dict[str, Any]
    edition: int = 1


class Hello(Message, frozen=True):
    """Round 0: a site's fresh X25519 key."""

    after: str
    site: str
    key: Annotated[bytes, Meta(min_length=32, max_length=32)]
    rho: Positive  # the study's ε and δ as this site converts them


class Asking(Message, frozen=True):
    after: str
    questions: msgspec.Raw  # a list, which each site checks against the kinds that it answers
    hellos: tuple[bytes, ...] = ()  # in round 1: those of the roster, whole and in its order
    held_out: bool = False  # for the people who validate the model
    roster: Roster | UnsetType = UNSET  # the sites that are asked. Unless given, all
    abandons: bool | UnsetType = UNSET  # the round before, which will not be summed


class Part(Record, frozen=True):
    """What is public of the answer to one question, and equal at all sites."""

    shape: Annotated[tuple[Annotated[int, Meta(ge=0, le=MAX_WORDS)], ...], Meta(max_length=16)]
    noise: Positive  # the deviation on each word of the sum over the roster
    unit: Positive

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Reply(Message, frozen=True):
    """The masked words follow it."""

    after: str
    site: str
    parts: tuple[Part, ...]


class Ending(Message, frozen=True):
    after: str  # the study
    rounds: int  # that are complete, or were abandoned
    roster: Roster | UnsetType = UNSET  # as in a round that would follow
    abandons: bool | UnsetType = UNSET


Kind = TypeVar("Kind", bound=Message)


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def sealed(message: Message, key: Ed25519PrivateKey | None = None, words: bytes = b"") -> bytes:
    body = b"".join((MAGIC, encoded(message), b"\n", words))
    return body + (key.sign(body) if key else hashlib.sha256(body).digest())


def opened(content: bytes, kind: type[Kind], key: Ed25519PublicKey | None = None) -> tuple[Kind, bytes]:
    """The message and its words. With `key`, nothing is parsed before the signature holds."""
    length = 64 if key else 32
    body, seal = content[:-length], content[-length:]
    try:
        if key:
            key.verify(seal, body)
        elif seal != hashlib.sha256(body).digest():
            raise UnusableError("is half-written or damaged")
    except InvalidSignature:
        raise UnusableError("is half-written, or not signed with that site's key") from None
    if not body.startswith(MAGIC):
        raise UnusableError("is of another version of the protocol")
    line, _, words = body.removeprefix(MAGIC).partition(b"\n")
    try:
        message = msgspec.json.decode(line, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise UnusableError("is not the kind of message that belongs there") from None
    if len(words) != (8 * sum(part.size for part in message.parts) if isinstance(message, Reply) else 0):
        raise UnusableError("has another length than it declares")
    return message, words
