"""A full disk, named by the place that was being written."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from ppml_hf.errors import PpmlError

# safetensors and Arrow give no error number, only its text, and torch reports a short write in words of its own.
SIGNS = {os.strerror(code): os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)}
SIGNS["enforce fail at inline_container"] = os.strerror(errno.ENOSPC)


class NoRoomError(PpmlError, OSError):
    """A disk or a quota is full. The first sentence of the message names the place, and the second is the remedy."""

    REMEDY = "Free some space and run the command again."

    @classmethod
    def at(cls, place: object, reason: str) -> "NoRoomError":
        return cls(f"There is no room to write {place} ({reason}). {cls.REMEDY}")


def lack_of_room(error: BaseException | None) -> str | None:
    """The system's words for a full disk, where that is what lies behind the error."""
    if error is None:
        return None
    for sign, reason in SIGNS.items():
        if sign in str(error):
            return reason
    return lack_of_room(error.__context__)


def no_room_behind(error: BaseException | None) -> NoRoomError | None:
    """The refusal that an error replaced. A file that could not be written fails once more when it is closed."""
    if error is None or isinstance(error, NoRoomError):
        return error
    return no_room_behind(error.__context__)


@contextmanager
def writing(place: object) -> Iterator[None]:
    """Name `place` if the disk fills, as a failed write does not say what it wrote. The innermost place is named."""
    try:
        yield
    except PpmlError:
        raise
    except Exception as error:
        if reason := lack_of_room(error):
            raise NoRoomError.at(place, reason) from None
        raise
