"""The place where a study's messages lie: a folder or a URL. Nothing here trusts it."""

import errno
import re
import time
from collections.abc import Callable
from http import HTTPStatus
from itertools import count
from pathlib import Path
from typing import TypeVar

from fsspec.utils import get_protocol

from ppml_hf.errors import PpmlError, first_line
from ppml_hf.reporting import say
from ppml_hf.storage.hub.limits import asked_wait, is_rate_limit, status_of
from ppml_hf.storage.locations import hub_reason
from ppml_hf.storage.room import NoRoomError, lack_of_room
from ppml_hf.studies.places.folder import Folder
from ppml_hf.studies.places.place import Place
from ppml_hf.studies.places.remote import Bucket, Remote

Result = TypeVar("Result")
TRIES = 4
LONGEST_PAUSE = 301  # seconds: just past the window of five minutes in which the Hub counts calls
PAUSE_GROWTH = 1.4  # from one look to the next: the pause doubles in two looks
OBJECT_STORES = ("s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "oss")
CHAINED_URL = re.compile(r"\w+(://[^\[]*)?::")  # such as simplecache::s3://…, but not the [::1] of an address
PASSING_STATUSES = (
    HTTPStatus.REQUEST_TIMEOUT,
    HTTPStatus.CONFLICT,
    HTTPStatus.PRECONDITION_FAILED,
    HTTPStatus.TOO_EARLY,
    HTTPStatus.TOO_MANY_REQUESTS,
)
LASTING_ERRORS = (
    PermissionError,
    FileExistsError,
    FileNotFoundError,
    NotADirectoryError,
    IsADirectoryError,
    NotImplementedError,
    ValueError,
)


class Exchange:
    """One flat folder. A `patient` party, once it has reached it, outlasts any fault that may pass."""

    def __init__(self, url: str | Path, parties: int, patient: bool) -> None:
        self.name = re.sub(r"(?<=://)[^/]*@", "", str(url))  # without a password
        if CHAINED_URL.match(str(url)):
            raise PpmlError(
                f"The exchange {self.name} is reached through a cache or another layer, which can show old messages "
                "in place of new ones. Pass the address alone, without what stands before `::`."
            )
        try:
            self._place = _place_at(str(url))
        except PpmlError:
            raise
        except Exception as error:  # each library has its own, and some connect at once
            raise self._refusal(error) from None
        self._patient, self._reached = patient, False
        self._shortest_pause, self._longest_pause = self._place.pauses(parties)
        self._pause = self._shortest_pause

    def prepare(self) -> None:
        """Make the folder where it is missing. On the Hub that is a private repository. A bucket is never made."""
        self._retried(self._place.prepare)

    def check_writable(self) -> None:
        """Refuse an exchange that this party could not write to. It makes nothing, and leaves nothing behind."""
        self._retried(self._place.check_writable)

    def sizes(self) -> dict[str, int]:
        """The files that are there now."""
        sizes = self._retried(self._place.sizes)
        self._reached = True
        return sizes

    def read(self, name: str, size: int) -> bytes:
        """At most `size` bytes. A file that has gone is empty."""

        def content() -> bytes:
            try:
                return self._place.read(name, size)
            except FileNotFoundError:
                return b""

        return self._retried(content) if size else b""

    def write(self, name: str, content: bytes) -> None:
        self._retried(lambda: self._place.write(name, content))
        self._pause = self._shortest_pause

    def wait(self) -> None:
        """A little longer each time, until this party writes again."""
        time.sleep(self._pause)
        self._pause = min(self._pause * PAUSE_GROWTH, self._longest_pause)

    def _retried(self, call: Callable[[], Result]) -> Result:
        for attempt in count(1):
            try:
                if attempt > 1:
                    self._place.reconnect()
                return call()
            except PpmlError:
                raise
            except Exception as error:
                seconds = max(asked_wait(error) or 0, min(2 ** (attempt - 1), LONGEST_PAUSE))
                if not self._tries_again(error, attempt, seconds):
                    raise self._refusal(error) from None
                trouble = "limits how often it is called" if is_rate_limit(error) else "did not answer"
                say(f"{self.name} {trouble} ({_reason(error)}). Trying again in {seconds} s.")
            time.sleep(seconds)
        raise AssertionError

    def _tries_again(self, error: Exception, attempt: int, seconds: int) -> bool:
        if not _may_pass(error):
            return False
        address_is_right = self._reached or is_rate_limit(error)
        if self._patient and address_is_right:
            return True
        return attempt < TRIES and seconds <= LONGEST_PAUSE

    def _refusal(self, error: Exception) -> PpmlError:
        if isinstance(error, ImportError):
            return PpmlError(f"The exchange {self.name} needs a package that is missing: {first_line(error)}")
        if reason := lack_of_room(error):
            return NoRoomError.at(f"to the exchange {self.name}", reason)
        if is_rate_limit(error):
            trouble, remedy = "limits how often it is called", "Wait, for an hour at most"
        else:
            trouble, remedy = "cannot be used", "Check its address, the network and that your login may write there"
        return PpmlError(
            f"The exchange {self.name} {trouble}: {_reason(error)}. {remedy}, and run the command again. "
            "It goes on where it stopped."
        )


def _place_at(url: str) -> Place:
    protocol = get_protocol(url)
    if protocol in ("file", "local"):
        return Folder(url)
    if protocol == "hf":
        from ppml_hf.studies.places.hub import OnTheHub

        return OnTheHub(url)
    if protocol in ("sftp", "ssh"):
        from ppml_hf.studies.places.sftp import Sftp  # which needs paramiko

        return Sftp(url)
    return Bucket(url) if protocol in OBJECT_STORES else Remote(url)


def _reason(error: Exception) -> str:
    """Without the name of a draft, which means nothing to the user."""
    return (getattr(error, "strerror", None) or hub_reason(error)).rstrip(".")


def _may_pass(error: Exception) -> bool:
    if status := status_of(error):
        return status in PASSING_STATUSES or status >= HTTPStatus.INTERNAL_SERVER_ERROR
    read_only = getattr(error, "errno", None) == errno.EROFS
    return not (read_only or lack_of_room(error) or isinstance(error, LASTING_ERRORS))
