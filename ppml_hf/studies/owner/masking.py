"""Pairwise masks on 64-bit words, which cancel only in the sum over a round's roster (Bonawitz and others, 2017).

Site i sends  yᵢ = xᵢ + Σ_{j > i} mᵢⱼ − Σ_{j < i} mⱼᵢ  modulo 2⁶⁴. A mask depends on all that the two sites were shown,
and on the noise that they say they added. So where two honest sites differ in either, their masks never cancel.
"""

import hashlib
import struct
from collections.abc import Sequence

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from ppml_hf.storage.records import Integers
from ppml_hf.studies.messages import MAGIC, Part, Roster


def exchange_key(secret: bytes) -> bytes:
    """The public half of a site's fresh key."""
    return X25519PrivateKey.from_private_bytes(secret).public_key().public_bytes_raw()


def pair_secrets(secret: bytes, keys: Sequence[bytes]) -> list[bytes]:
    """One with each site. A key of low order, whose secret everyone would know, is a ValueError."""
    private = X25519PrivateKey.from_private_bytes(secret)
    return [private.exchange(X25519PublicKey.from_public_bytes(key)) for key in keys]


def masked(
    values: Integers, place: int, secrets: Sequence[bytes], asked: str, parts: Sequence[Part], roster: Roster = ()
) -> bytes:
    """The words that the site at `place` sends. `asked` is the digest of everything up to these questions.

    There is a secret for each site on the `roster`, which unless given is all of them.
    """
    words, zeros = values.astype("<u8"), bytes(8 * values.size)
    layout = hashlib.sha256(b"".join(struct.pack("<Qdd", part.size, part.noise, part.unit) for part in parts)).digest()
    for other, secret in zip(roster or range(len(secrets)), secrets, strict=True):
        if other != place:
            # With the places in it, a site that copies another's key cannot make two masks equal.
            purpose = MAGIC + struct.pack("<II", *sorted((place, other))) + layout
            key = HKDF(SHA256(), 32, salt=bytes.fromhex(asked), info=purpose).derive(secret)
            mask = np.frombuffer(Cipher(ChaCha20(key, bytes(16)), None).encryptor().update(zeros), "<u8")
            words = words + mask if place < other else words - mask
    return words.tobytes()
