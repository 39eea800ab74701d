"""Folders and Hub repositories, which every command takes alike."""

import errno
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ppml_hf.errors import PpmlError, first_line
from ppml_hf.storage.room import NoRoomError, lack_of_room

STOCK_MODEL = "google/vit-base-patch16-224"
LONGEST_REASON = 400  # characters: a proxy may answer with a whole page


def real_path(path: str | os.PathLike[str]) -> Path:
    """The path with its links followed. It need not exist."""
    try:
        Path(path).stat()
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise PpmlError(f"{path} is a link that leads back to itself. Remove it, or choose another path.") from None
    return Path(path).resolve()


def is_hub_id(source: str | os.PathLike[str]) -> bool:
    """A broken link is local too: its name is not sent to the Hub."""
    return not os.path.lexists(source) and re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", str(source)) is not None


def hub_reason(error: BaseException) -> str:
    """The Hub's own words where it gave any. Its client puts them after a request id and general advice."""
    said = getattr(error, "server_message", None) or getattr(error.__cause__, "server_message", None)
    return " ".join(said.split())[:LONGEST_REASON] if said else first_line(error)


@contextmanager
def opening(source: str | os.PathLike[str]) -> Iterator[None]:
    """Name the source in whatever a loader raises."""
    if not real_path(source).exists() and not is_hub_id(source):
        raise PpmlError(f"{source} does not exist.")
    try:
        yield
    except (PpmlError, MemoryError):
        raise
    except Exception as error:  # file systems, Arrow and the Hub's client each have their own
        if reason := lack_of_room(error):
            from huggingface_hub.constants import HF_HOME

            raise NoRoomError.at(f"a copy of {source} to the Hugging Face cache in {HF_HOME}", reason) from None
        if "page integrity" in f"{error} {error.__cause__}":
            raise PpmlError(f"A shard of {source} is damaged: some of its bytes have changed. Get it again.") from None
        if is_hub_id(source):
            raise PpmlError(
                f"{source} is no local folder, and the Hub did not give it: {hub_reason(error)}\n"
                "Check the name and the network. A private repository needs `hf auth login`."
            ) from None
        raise PpmlError(f"{source} cannot be read: {first_line(error.__cause__ or error)}") from None


def local_folder(
    source: str | os.PathLike[str],
    repo_type: str,
    patterns: list[str],
    revision: str | None = None,
    token: str | None = None,
) -> Path:
    """The folder itself, or a download of the repository's files that match. A folder has no revisions."""
    with opening(source):
        if not is_hub_id(source):
            return Path(source)
        from huggingface_hub import snapshot_download

        return Path(
            snapshot_download(str(source), repo_type=repo_type, allow_patterns=patterns, revision=revision, token=token)
        )


def read_json(path: Path) -> dict[str, Any]:
    try:
        return {**json.loads(path.read_bytes())}
    except (ValueError, TypeError, RecursionError):
        raise PpmlError(f"{path} is damaged. Restore it from a copy.") from None
