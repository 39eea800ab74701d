"""A folder on this machine, or on a shared drive."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

import fsspec

from ppml_hf.studies.places.place import PROBE, Place, draft_name


class Folder(Place):
    def __init__(self, url: str) -> None:
        self._folder = Path(fsspec.url_to_fs(url)[1])

    def pauses(self, parties: int) -> tuple[float, float]:
        return 0.1, 5

    def reconnect(self) -> None:
        """The system does that for a shared drive."""

    def prepare(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)

    def check_writable(self) -> None:
        nearest = next(folder for folder in (self._folder, *self._folder.parents) if os.path.lexists(folder))
        with tempfile.TemporaryFile(dir=nearest, prefix=".") as probe:
            probe.write(PROBE)

    def sizes(self) -> dict[str, int]:
        try:
            entries = list(os.scandir(self._folder))  # ten times as fast as fsspec's listing
        except FileNotFoundError:
            return {}
        sizes = {}
        for entry in entries:
            with suppress(FileNotFoundError):  # this file has gone since, which says nothing of the others
                if not entry.name.startswith(".") and entry.is_file():
                    sizes[entry.name] = entry.stat().st_size
        return sizes

    def read(self, name: str, size: int) -> bytes:
        with (self._folder / name).open("rb") as file:
            return file.read(size)

    def write(self, name: str, content: bytes) -> None:
        draft = self._folder / draft_name()
        try:
            draft.write_bytes(content)
            draft.replace(self._folder / name)  # renaming follows no link that lies at `name`
        finally:
            draft.unlink(missing_ok=True)
