"""Finding the column that a user means."""

import unicodedata
from collections.abc import Iterable

from ppml_hf.errors import PpmlError, listing

SHOWN_COLUMNS = 20  # enough for the user to find the one that was meant


def folded(text: str) -> str:
    """What texts that differ in case, spacing or the encoding of accents have in common."""
    return unicodedata.normalize("NFC", " ".join(text.split())).casefold()


def find_column(name: str, columns: Iterable[str]) -> str | None:
    """The column itself, or the only one that differs in case or spacing alone."""
    columns = list(columns)
    if name in columns:
        return name
    alike = [column for column in columns if folded(column) == folded(name)]
    return alike[0] if len(alike) == 1 else None


def is_named(column: str, named: str | Iterable[str] | None) -> bool:
    """Whether the column is named by an argument that takes one column or several."""
    return find_column(column, [named] if isinstance(named, str) else named or ()) is not None


def named_column(name: str, columns: Iterable[str], purpose: str) -> str:
    columns = list(columns)
    if (found := find_column(name, columns)) is None:
        raise PpmlError(
            f"There is no column {name!r} for {purpose}. The columns are: {listing(columns, SHOWN_COLUMNS)}."
        )
    return found
