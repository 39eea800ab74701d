"""Knowing a key file when one lies where it should not."""

from pathlib import Path

KEY_PREFIX = "ppml-key-"
MAX_KEY_BYTES = 4096


def key_files(path: Path) -> list[Path]:
    """The key files at or below `path`, known by their content whatever they are called."""
    files = [file for file in (path, *path.rglob("*")) if file.is_file()]
    return [f for f in files if f.stat().st_size <= MAX_KEY_BYTES and KEY_PREFIX.encode() in f.read_bytes()]
