"""The errors that a user can act on."""

from collections.abc import Iterable


class PpmlError(ValueError):
    """A mistake in the input. The message names the cause and the remedy, and holds no secret or cell value."""


class BadPictureError(PpmlError):
    """One picture cannot be read; the others may be fine."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, cut off before they fill the screen."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return (", ".join(texts[:most]) or "none") + more


def first_line(error: BaseException) -> str:
    """A library's reason, without the pages of advice that tend to follow it."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300]
