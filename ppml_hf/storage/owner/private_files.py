"""Writing the owner's records, so that no crash, power cut or full disk leaves half of one."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from ppml_hf.storage.room import writing


def write_whole(path: Path, content: bytes, new_mode: int = 0o600) -> None:
    """Replace a file, which keeps its mode. It is on the disk when this returns. The caller holds a lock on it."""
    draft = path.with_suffix(".draft")
    with writing(path):
        try:
            with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, new_mode)) as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)
        finally:
            with suppress(OSError):
                draft.unlink()
        sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Or a power cut could bring back the folder's earlier entries."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
