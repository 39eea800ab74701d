"""The entries of a schema file, as people write them."""

from collections.abc import Mapping
from typing import Any

from ppml_hf.public.errors import PpmlError, listing


def check_entries(record: Any, known: tuple[str, ...], what: str) -> None:
    if not isinstance(record, Mapping):
        raise PpmlError(f"{what} needs the entries {listing(known, 12)}.")
    if unknown := [name for name in record if name not in known]:
        raise PpmlError(f"{what} has the unknown entry {listing(unknown, 3)}. Known: {listing(known, 12)}.")


def text(value: Any, what: str) -> str:
    if not isinstance(value, str | int | float):
        raise PpmlError(f"{what} needs a single value.")
    return str(value).strip()


def texts(values: Any, what: str) -> tuple[str, ...]:
    if not isinstance(values, list | tuple):
        raise PpmlError(f"{what} must be a list, like [a, b].")
    return tuple(text(value, what) for value in values)


def whole(value: Any, what: str) -> int:
    digits = text(value, what)
    if not digits.isdecimal() or len(digits) > 9:
        raise PpmlError(f"{what} needs a whole number.")
    return int(digits)


def is_marked(record: Mapping[str, Any]) -> bool:
    return text(record.get("from_data", ""), "`from_data`").lower() not in ("", "false", "no")
