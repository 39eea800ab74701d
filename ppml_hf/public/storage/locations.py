"""Folders and Hub repositories, which every command takes alike."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ppml_hf.public.errors import PpmlError, first_line

STOCK_MODEL = "google/vit-base-patch16-224"


def is_hub_id(source: str | Path) -> bool:
    return not Path(source).exists() and re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", str(source)) is not None


@contextmanager
def opening(source: str | Path) -> Iterator[None]:
    """Name the source in whatever a loader raises."""
    if not Path(source).exists() and not is_hub_id(source):
        raise PpmlError(f"{source} does not exist.")
    try:
        yield
    except PpmlError:
        raise
    except Exception as error:  # file systems, Arrow and the Hub's client each have their own
        if is_hub_id(source):
            raise PpmlError(
                f"{source} is no local folder, and the Hub did not give it: {first_line(error)}\n"
                "Check the name and the network. A private repository needs `hf auth login`."
            ) from None
        raise PpmlError(f"{source} cannot be read: {first_line(error.__cause__ or error)}") from None


def local_folder(source: str | Path, repo_type: str, patterns: list[str]) -> Path:
    """The folder itself, or a download of the repository's files that match."""
    with opening(source):
        if not is_hub_id(source):
            return Path(source)
        from huggingface_hub import snapshot_download

        return Path(snapshot_download(str(source), repo_type=repo_type, allow_patterns=patterns))


def read_json(path: Path) -> dict[str, Any]:
    try:
        return {**json.loads(path.read_bytes())}
    except (ValueError, TypeError, RecursionError):
        raise PpmlError(f"{path} is damaged. Restore it from a copy.") from None


def read_record(path: Path, version: int) -> dict[str, Any]:
    """One of the project's versioned JSON files."""
    record = read_json(path)
    if record.get("version") != version:
        raise PpmlError(f"{path} is damaged, or not of format version {version}. Restore it, or upgrade ppml-hf.")
    return record
