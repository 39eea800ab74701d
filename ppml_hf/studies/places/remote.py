"""Whatever fsspec reaches: a server with folders, or a bucket of an object store."""

import posixpath
from contextlib import suppress

import fsspec

from ppml_hf.errors import PpmlError
from ppml_hf.reporting import say
from ppml_hf.studies.places.place import PROBE, Place, draft_name


class Remote(Place):
    def __init__(self, url: str) -> None:
        self._url = url
        self.reconnect()

    def reconnect(self) -> None:
        self._files, self._root = fsspec.url_to_fs(self._url, skip_instance_cache=True)

    def prepare(self) -> None:
        self._files.makedirs(self._root, exist_ok=True)

    def check_writable(self) -> None:
        nearest = self._root
        while not self._files.exists(nearest) and posixpath.dirname(nearest) != nearest:
            nearest = posixpath.dirname(nearest)
        self._probe(nearest)

    def _probe(self, folder: str) -> None:
        probe = posixpath.join(folder, draft_name())
        self._files.pipe_file(probe, PROBE)
        try:
            self._files.rm_file(probe)
        except PermissionError:  # a study itself never deletes
            say(f"Your login can write to the exchange but not delete, so the trial file {probe} stays there.")

    def sizes(self) -> dict[str, int]:
        self._forget_listings()
        try:
            entries = self._files.ls(self._root, detail=True)
        except FileNotFoundError:
            self._confirm_empty()
            return {}
        return {posixpath.basename(entry["name"]): entry["size"] for entry in entries if entry["type"] == "file"}

    def _forget_listings(self) -> None:
        self._files.invalidate_cache()
        self._files.dircache.clear()

    def _confirm_empty(self) -> None:
        """A listing fails alike for a folder that is missing, and for one file that vanished from it."""
        with suppress(FileNotFoundError):
            self._files.info(self._root)
            raise OSError("a file vanished while the folder was listed")

    def read(self, name: str, size: int) -> bytes:
        return self._files.cat_file(f"{self._root}/{name}", start=0, end=size)

    def write(self, name: str, content: bytes) -> None:
        self._files.pipe_file(f"{self._root}/{name}", content)


class Bucket(Remote):
    """An object store has no folders to make. Asked to make one, s3fs would create a bucket of a mistyped name."""

    def prepare(self) -> None:
        self.sizes()

    def check_writable(self) -> None:
        self.sizes()
        self._probe(self._root)

    def _confirm_empty(self) -> None:
        bucket = self._root.partition("/")[0]
        try:
            with suppress(PermissionError):  # it exists, and this login is held to its own folder
                self._files.ls(bucket)
        except FileNotFoundError:
            raise PpmlError(f"There is no bucket called {bucket}. Check its spelling, or create it first.") from None
