"""Knowing a key when it lies where it should not."""

import re
from pathlib import Path

KEY_PREFIX = "ppml-key-"
MAX_KEY_BYTES = 4096  # a key is one short line, so larger files need not be read
_KEY = re.compile(rf"{KEY_PREFIX}\d+:\d+:|ppml-signing-key-\d+-[\w+/-]{{20}}".encode())  # of pictures, or of a site


def holds_key(content: bytes) -> bool:
    """Zero bytes are dropped first, as a Windows shell saves text in UTF-16."""
    return _KEY.search(content.replace(b"\0", b"")) is not None


def key_files(path: Path) -> list[Path]:
    """The key files at or below `path`, known by their content whatever they are called."""
    files = [file for file in (path, *path.rglob("*")) if file.is_file()]
    # A Space holds a copy of this package, with the demo's published key.
    files = [file for file in files if file.parts[-4:] != ("ppml_hf", "workflows", "space", "demo_key.py")]
    return [file for file in files if file.stat().st_size <= MAX_KEY_BYTES and holds_key(file.read_bytes())]
