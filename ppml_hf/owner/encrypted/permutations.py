"""Restricted permutations from a secret, by a construction that any HMAC-SHA-256 can repeat (docs/formats.md)."""

import hmac
import itertools
import struct
from collections.abc import Iterator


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
