"""A site's Ed25519 keys as text: a prefix, then the 32 bytes and a checksum in hexadecimal."""

import hashlib
import os
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from ppml_hf.errors import PpmlError
from ppml_hf.storage.key_files import MAX_KEY_BYTES
from ppml_hf.storage.room import NoRoomError, writing

PUBLIC_PREFIX, SECRET_PREFIX = "ppml-site-1-", "ppml-signing-key-1-"


def _text(prefix: str, key: bytes) -> str:
    return prefix + key.hex() + hashlib.sha256(prefix.encode() + key).hexdigest()[:8]


def _parsed(prefix: str, text: str) -> bytes | None:
    try:
        key = bytes.fromhex(text.removeprefix(prefix))[:32]
    except ValueError:
        return None
    return key if len(key) == 32 and _text(prefix, key) == text else None


def public_text(key: Ed25519PrivateKey) -> str:
    return _text(PUBLIC_PREFIX, key.public_key().public_bytes_raw())


def public_key(text: str, site: str) -> Ed25519PublicKey:
    if text.startswith(SECRET_PREFIX):
        raise PpmlError(
            f"The key of {site} is its secret key, which must not leave the site. It needs a new one from "
            "`ppml-hf study keygen`, and should share only the line that the command prints."
        )
    if (key := _parsed(PUBLIC_PREFIX, text)) is None:
        raise PpmlError(f"The key of {site} is mistyped. Copy the whole line that `ppml-hf study keygen` printed.")
    return Ed25519PublicKey.from_public_bytes(key)


def signing_key(path: str | Path) -> Ed25519PrivateKey:
    with Path(path).expanduser().open("rb") as file:
        text = file.read(MAX_KEY_BYTES).decode("utf-8-sig", "replace").strip()
    if (key := _parsed(SECRET_PREFIX, text)) is None:
        raise PpmlError(f"{path} is not a site's signing key. Pass the file that `ppml-hf study keygen` wrote.")
    return Ed25519PrivateKey.from_private_bytes(key)


def study_keygen(path: str | Path) -> str:
    """Write a site's signing key, which only you can read, and return its public key for the study file.

    Args:
        path: A new file. One that exists is never replaced.

    Example:
        >>> ppml_hf.study_keygen("east.key").startswith("ppml-site-")
        True
    """
    key, path = Ed25519PrivateKey.generate(), Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with (
            writing(path),
            open(path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
        ):
            file.write(_text(SECRET_PREFIX, key.private_bytes_raw()) + "\n")
    except FileExistsError:
        raise PpmlError(f"{path} already exists, and a key never replaces a file. Choose another name.") from None
    except NoRoomError:
        path.unlink(missing_ok=True)  # half a key would stand in the way of the next
        raise
    return public_text(key)
