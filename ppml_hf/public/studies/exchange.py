"""The place where a study's messages lie: any fsspec URL. Nothing here trusts it."""

import errno
import os
import re
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import fsspec

from ppml_hf.public.errors import PpmlError, first_line
from ppml_hf.public.reporting import say
from ppml_hf.public.storage.locations import hub_reason

Result = TypeVar("Result")
TRIES = 4
LONGEST_PAUSE = 300  # seconds: the Hub counts calls in windows of five minutes
# A party makes at most 5 calls between two pauses. So even on one login, all stay below 1,000 in five minutes.
HUB_PAUSE_PER_PARTY = 2.0
PASSING_STATUSES = (408, 409, 412, 425, 429)  # and those from 500 on
LASTING_ERRORS = (PermissionError, FileNotFoundError, NotADirectoryError, IsADirectoryError, NotImplementedError)


class Exchange:
    """One flat folder. A `patient` party, once it has reached it, outlasts any fault that may pass."""

    def __init__(self, url: str | Path, parties: int, patient: bool) -> None:
        self.name = re.sub(r"(?<=://)[^/]*@", "", str(url))  # without a password
        self._connect = partial(fsspec.url_to_fs, str(url), skip_instance_cache=True)
        try:
            self._files, self._root = self._connect()
        except Exception as error:  # each file system has its own, and some connect at once
            raise self._refusal(error) from None
        self._local, self._hub = "file" in self._files.protocol, self._files.protocol == "hf"
        self._patient, self._reached = patient, False
        shortest = HUB_PAUSE_PER_PARTY * parties if self._hub else 0.1 if self._local else 1
        self._pauses, self._pause = (shortest, max(shortest, 5 if self._local else 60)), shortest

    def prepare(self) -> None:
        """Make the folder where it is missing. On the Hub that is a private repository, and a public one is refused."""
        if self._hub:
            self._retried(self._prepare_hub)
        else:
            self._retried(lambda: self._files.makedirs(self._root, exist_ok=True))

    def _prepare_hub(self) -> None:
        from huggingface_hub import HfApi, errors, parse_hf_uri

        place, api = parse_hf_uri(f"hf://{self._root}"), HfApi()
        kind: dict[str, Any] = {} if place.is_bucket else {"repo_type": place.type}
        look, create = (api.bucket_info, api.create_bucket) if place.is_bucket else (api.repo_info, api.create_repo)
        try:
            found = look(place.id, **kind)
        except (errors.RepositoryNotFoundError, errors.BucketNotFoundError):
            create(place.id, private=True, exist_ok=True, **kind)
            found = look(place.id, **kind)
            self._files.invalidate_cache()
        if not found.private:
            raise PpmlError(f"{place.id} is public on the Hub. Choose a private or a new one; nothing was sent.")

    def sizes(self) -> dict[str, int]:
        """The files that are there now, by one call."""

        def listed() -> dict[str, int]:
            self._files.invalidate_cache(self._root)
            self._files.dircache.clear()
            try:
                if self._local:  # ten times as fast as fsspec's listing
                    with os.scandir(self._root) as found:
                        return {own.name: own.stat().st_size for own in found if own.name[0] != "." and own.is_file()}
                entries = self._files.ls(self._root, detail=True)
            except FileNotFoundError:  # an object store has no empty folders
                return {}
            return {own["name"].rpartition("/")[2]: own["size"] for own in entries if own["type"] == "file"}

        sizes, self._reached = self._retried(listed), True
        return sizes

    def read(self, name: str, size: int) -> bytes:
        """At most `size` bytes. A file that has gone is empty."""

        def content() -> bytes:
            with suppress(FileNotFoundError):
                return self._files.cat_file(f"{self._root}/{name}", start=0, end=size)
            return b""

        return self._retried(content) if size else b""

    def write(self, name: str, content: bytes) -> None:
        def put() -> None:
            if not self._local:
                return self._files.pipe_file(f"{self._root}/{name}", content)
            draft = Path(self._root, f".{secrets.token_hex(8)}.part")  # renaming follows no link that lies at `name`
            try:
                draft.write_bytes(content)
                draft.replace(Path(self._root, name))
            finally:
                draft.unlink(missing_ok=True)

        self._retried(put)
        self._pause = self._pauses[0]

    def wait(self) -> None:
        """A little longer each time, until this party writes again."""
        time.sleep(self._pause)
        self._pause = min(self._pause * 1.4, self._pauses[1])

    def _retried(self, call: Callable[[], Result]) -> Result:
        for attempt in count(1):
            try:
                if attempt > 1:  # a connection that has dropped, as SFTP's can, stays dead
                    self._files, _ = self._connect()
                return call()
            except PpmlError:
                raise
            except Exception as error:
                if not _may_pass(error) or (attempt >= TRIES and not (self._patient and self._reached)):
                    raise self._refusal(error) from None
                asked = getattr(getattr(error, "response", None), "headers", {}).get("Retry-After", "")
                seconds = min(int(asked) if asked.isdecimal() else 2 ** (attempt - 1), LONGEST_PAUSE)
                say(f"{self.name} did not answer ({hub_reason(error).rstrip('.')}). Trying again in {seconds} s.")
            time.sleep(seconds)
        raise AssertionError

    def _refusal(self, error: Exception) -> PpmlError:
        if isinstance(error, ImportError):
            return PpmlError(f"The exchange {self.name} needs a package that is missing: {first_line(error)}")
        return PpmlError(
            f"The exchange {self.name} cannot be used: {hub_reason(error).rstrip('.')}. Check its address, your login "
            "and the network, and run the command again. It goes on where it stopped."
        )


def _may_pass(error: Exception) -> bool:
    if status := getattr(getattr(error, "response", None), "status_code", 0):
        return status in PASSING_STATUSES or status >= 500
    full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EEXIST)
    return not (full or isinstance(error, (*LASTING_ERRORS, ValueError)))
