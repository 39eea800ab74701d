"""The owner's key, its file, and the permutations that any HMAC-SHA-256 can derive from it (docs/formats.md)."""

import hashlib
import hmac
import itertools
import os
import re
import secrets
import struct
import tempfile
from collections.abc import Iterator
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppml_hf.encrypted.geometry import Geometry
from ppml_hf.errors import PpmlError
from ppml_hf.reporting import warn
from ppml_hf.storage.key_files import KEY_PREFIX, MAX_KEY_BYTES
from ppml_hf.storage.room import writing

if TYPE_CHECKING:
    from ppml_hf.encrypted.descriptor import Descriptor

VERSION = 1
_LINE = re.compile(rf"({KEY_PREFIX}{VERSION}((?::[0-9]{{1,6}}){{4}}):([0-9a-f]{{64}})):([0-9a-f]{{8}})")


def _words(subkey: bytes) -> Iterator[int]:
    for counter in itertools.count():
        yield from struct.unpack(">8I", hmac.digest(subkey, struct.pack(">I", counter), "sha256"))


def _shuffled(items: list[int], words: Iterator[int]) -> list[int]:
    """Fisher-Yates. Words past the last whole multiple of the range are passed over, so no place is favoured."""
    items = items.copy()
    for i in range(len(items) - 1, 0, -1):
        limit = 2**32 - 2**32 % (i + 1)
        j = next(word for word in words if word < limit) % (i + 1)
        items[i], items[j] = items[j], items[i]
    return items


def restricted_permutation(subkey: bytes, size: int, fixed: int) -> list[int]:
    """Uniform among the permutations of `size` positions that leave exactly `fixed` in place."""
    if fixed == size - 1:
        raise ValueError("one position cannot move alone")
    words = _words(subkey)
    moving = sorted(_shuffled(list(range(size)), words)[fixed:])
    while True:  # about e tries
        sources = _shuffled(moving, words)
        if all(source != place for source, place in zip(sources, moving, strict=True)):
            moved = dict(zip(moving, sources, strict=True))
            return [moved.get(place, place) for place in range(size)]


def _checksum(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()[:8]


def _rename_unless_taken(draft: Path, path: Path) -> None:
    try:
        os.link(draft, path)
    except OSError:  # a USB stick has no hard links, so the name is reserved first. A taken one fails again
        path.touch(0o600, exist_ok=False)
        draft.replace(path)


@dataclass(frozen=True, repr=False)
class Key:
    """The secret that says how pictures are permuted. Permuted pictures are obfuscated, not confidential.

    Make one with `Key.generate` or `Key.load`. Keep it from the provider, and back it up: a model that was trained
    under it is useless without it.

    Args:
        secret: 32 random bytes.
        geometry: How pictures are cut, and how many positions stay in place. It is public.

    Example:
        >>> key = ppml_hf.Key.generate()
        >>> key.save("scans.key")
        >>> ppml_hf.Key.load("scans.key").id == key.id
        True
    """

    secret: bytes = field(repr=False)
    geometry: Geometry

    def __post_init__(self) -> None:
        if not isinstance(self.secret, bytes) or len(self.secret) != 32:
            raise PpmlError("A key's secret is 32 bytes. Use Key.generate() or Key.load(path).")

    @classmethod
    def generate(
        cls,
        fixed_blocks: int | None = None,
        fixed_pixels: int | None = None,
        image_size: int = 224,
        patch_size: int = 16,
    ) -> "Key":
        """Draw a new key from the operating system. The fewer positions stay fixed, the less a picture shows.

        Args:
            fixed_blocks: How many of a picture's blocks stay in place. By default 120 of 196, or the same share.
            fixed_pixels: How many colour values of a block stay in place. By default 500 of 768, or the same share.
            image_size: The width and height that pictures are brought to.
            patch_size: The width and height of a block. It must be the model's patch size.

        Returns:
            The key, which exists only in memory until it is saved.
        """
        given = {"fixed_blocks": fixed_blocks, "fixed_pixels": fixed_pixels}
        counts = {name: count for name, count in given.items() if count is not None}
        return cls(secrets.token_bytes(32), replace(Geometry.scaled(image_size, patch_size), **counts))

    @classmethod
    def parse(cls, text: str, name: str = "The text") -> "Key":
        text = text.strip()
        version = re.match(rf"{KEY_PREFIX}([0-9]{{1,4}}):", text)
        if not version:
            raise PpmlError(f"{name} is not a ppml-hf key in UTF-8. Pass a file that `ppml-hf keygen` wrote.")
        if int(version[1]) != VERSION:
            raise PpmlError(f"{name} is a key of version {version[1]}, or damaged. This ppml-hf reads {VERSION}.")
        line = _LINE.fullmatch(text)
        if not line or _checksum(line[1]) != line[4]:
            raise PpmlError(f"{name} is a damaged key: its checksum does not match. Restore it from a backup.")
        return cls(bytes.fromhex(line[3]), Geometry(*map(int, line[2].split(":")[1:])))

    @classmethod
    def load(cls, path: str | Path) -> "Key":
        """Read a key. A damaged file is refused, and its content is never shown.

        Args:
            path: A file that `Key.save` or `ppml-hf keygen` wrote.

        Returns:
            The key.
        """
        try:
            with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
                return cls.parse(file.read(MAX_KEY_BYTES), str(path))
        except OSError as error:
            name = "The text given in place of a file" if KEY_PREFIX in str(path) else f"The key {path}"
            raise PpmlError(f"{name} cannot be read: {error.strerror}. Pass the path of a key file.") from None

    def to_text(self) -> str:
        """The key file's line. It is the secret."""
        body = f"{KEY_PREFIX}{VERSION}:{self._parameters}:{self.secret.hex()}"
        return f"{body}:{_checksum(body)}"

    def save(self, path: str | Path) -> None:
        """Write the key to a file that only you can read.

        Args:
            path: The new file. An existing one is never replaced.
        """
        path = Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        with writing(path), tempfile.TemporaryDirectory(dir=path.parent, prefix=".key-") as folder:
            draft = Path(folder, "key")
            draft.touch(0o600)
            with draft.open("w", encoding="utf-8") as file:
                file.write(self.to_text() + "\n")
                file.flush()
                os.fsync(file.fileno())
            try:
                _rename_unless_taken(draft, path)
            except FileExistsError:
                raise PpmlError(f"{path} already exists, and a key never replaces a file. Choose a new name.") from None
        if os.name == "posix" and path.stat().st_mode & 0o077:
            warn(f"This file system keeps no permissions, so anyone who can reach {path} can read the key.")

    @property
    def _parameters(self) -> str:
        return ":".join(map(str, astuple(self.geometry)))

    def _derive(self, purpose: str) -> bytes:
        return hmac.digest(self.secret, f"ppml-hf:{VERSION}:{purpose}:{self._parameters}".encode(), "sha256")

    @cached_property
    def id(self) -> str:
        """A public name of 16 hexadecimal digits. It tells keys apart, and reveals nothing of the permutations."""
        return self._derive("id")[:8].hex()

    @cached_property
    def descriptor(self) -> "Descriptor":
        from ppml_hf.encrypted.descriptor import Descriptor  # which loads numpy

        return Descriptor(self.geometry, self.id)

    def block_order(self) -> list[int]:
        """The paper's l: block i of the output is block l[i] of the input."""
        return restricted_permutation(self._derive("blocks"), self.geometry.blocks, self.geometry.fixed_blocks)

    def value_order(self) -> list[int]:
        """The paper's u: value i of an output block is value u[i] of the input block."""
        return restricted_permutation(self._derive("pixels"), self.geometry.values, self.geometry.fixed_pixels)

    def require(self, descriptor: "Descriptor", what: str) -> None:
        """Refuse what belongs to another key. `what` reads like "The model was trained"."""
        if descriptor != self.descriptor:
            raise PpmlError(f"{what} under {descriptor}, but this is {self.descriptor}. Pass the right key.")

    def __reduce__(self) -> tuple[Any, ...]:
        return Key, (self.secret, self.geometry)

    def __repr__(self) -> str:
        return f"Key(id={self.id}, {self.geometry})"
