"""One command at a time writes an output."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ppml_hf.errors import PpmlError
from ppml_hf.storage.layouts import LOCK
from ppml_hf.storage.room import NoRoomError, lack_of_room, writing


@contextmanager
def locked(folder: Path, out: Path | None = None, mode: int = 0o777) -> Iterator[None]:
    """Make the folder and keep other commands from writing it. One that was made here and stays empty is removed.

    `out` is the output to name in messages, where the folder is only its stage. A full disk is named by it too.

    The lock's file is deleted while it is held. A command that opened it just before must not then lock the deleted
    file beside a third that locks a new one. filelock checks for that in the versions that pyproject.toml allows.
    """
    made = not folder.exists()
    try:
        folder.mkdir(mode, parents=True, exist_ok=True)
        lock = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise PpmlError(f"Another command is writing {out or folder}. Wait for it, or choose another output.") from None
    except OSError as error:
        if reason := lack_of_room(error):
            raise NoRoomError.at(out or folder, reason) from None
        place = f", as it is first put together in {folder.parent}" if out else ""
        raise PpmlError(
            f"{out or folder} cannot be written{place}: {error.strerror}. "
            "Choose an output inside a folder that you can write to."
        ) from None
    try:
        with lock, writing(out or folder):
            try:
                yield
            finally:
                with suppress(OSError):  # Windows keeps an open file, and filelock removes it there
                    (folder / LOCK).unlink()
    finally:
        if made or out:
            with suppress(OSError):
                folder.rmdir()
