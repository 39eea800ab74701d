"""One command at a time writes an output."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ppml_hf.public.errors import PpmlError
from ppml_hf.public.storage.layouts import LOCK


@contextmanager
def locked(folder: Path, out: Path | None = None, mode: int = 0o777) -> Iterator[None]:
    """Make the folder and keep other commands from writing it. One that was made here and stays empty is removed.

    `out` is the output to name in messages, where the folder is only its stage.
    """
    made = not folder.exists()
    try:
        folder.mkdir(mode, parents=True, exist_ok=True)
        lock = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise PpmlError(f"Another command is writing {out or folder}. Wait for it, or choose another output.") from None
    except OSError as error:
        place = f", as it is first put together in {folder.parent}" if out else ""
        raise PpmlError(
            f"{out or folder} cannot be written{place}: {error.strerror}. "
            "Choose an output inside a folder that you can write to."
        ) from None
    try:
        with lock:
            try:
                yield
            finally:
                with suppress(OSError):  # Windows keeps an open file, and filelock removes it there
                    (folder / LOCK).unlink()
    finally:
        if made or out:
            with suppress(OSError):
                folder.rmdir()
