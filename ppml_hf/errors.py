"""The errors that a user can act on."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

Naming = Callable[[str, object], str]


class PpmlError(ValueError):
    """A mistake in the input. The message names the cause and the remedy, and holds no secret or cell value.

    Example:
        >>> try:
        ...     ppml_hf.summarize_table(frame, schema, epsilon=0)
        ... except ppml_hf.PpmlError as error:
        ...     print(error)
        ε must be a positive number, such as 1 or 4 (1e-06 to 1e+09).
    """


class BadPictureError(PpmlError):
    """One picture cannot be read; the others may be fine."""


class PpmlWarning(UserWarning):
    """Something that the user should know before relying on a result, such as a limit of its protection.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings(record=True, action="always", category=ppml_hf.PpmlWarning) as caught:
        ...     release = ppml_hf.summarize_table(frame, schema, epsilon=50, budget=50)
        >>> any("promises nothing" in str(warning.message) for warning in caught)
        True
    """


def _keyword(name: str, value: object) -> str:
    return f"{name}=" if value is None else f"{name}={value!r}"


_namings: list[Naming] = [_keyword]


def argument(name: str, value: object = None) -> str:
    """An argument as its caller writes it: `overwrite=True` in Python, and a flag on the command line."""
    return _namings[-1](name, value)


@contextmanager
def naming_arguments(naming: Naming) -> Iterator[None]:
    _namings.append(naming)
    try:
        yield
    finally:
        _namings.pop()


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, cut off before they fill the screen."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return (", ".join(texts[:most]) or "none") + more


def first_line(error: BaseException) -> str:
    """A library's reason, without the pages of advice that tend to follow it."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300]
