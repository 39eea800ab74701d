"""What a cell of text means as a number or as a category."""

import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ppml_hf.public.errors import PpmlError, argument
from ppml_hf.public.storage.column_names import folded

MISSING = ("?", "na", "n/a", "#n/a", "nan", "null")
NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
# 1,234 could be either kind of number; 1,5 and 0,125 cannot.
SURE_DECIMAL_COMMA = r"^[+-]?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+)([eE][+-]?\d+)?$"


def spelling(text: str) -> str:
    """What two ways to write one category have in common: Male and male, 1 and 1.0."""
    text = folded(text)
    if re.fullmatch(r"[+-]?[0-9]{1,18}[.,]([0-9]{1,2}|[0-9]{4,9})", text):
        return format(Decimal(text.replace(",", ".")).normalize(), "f")
    return text


def per_value(cells: Any, convert: Callable[[str | None], Any], kind: pa.DataType) -> pa.Array:
    """Convert each distinct cell once."""
    distinct = pc.unique(cells)
    converted = pa.array([convert(text) for text in distinct.to_pylist()], kind).take(pc.index_in(cells, distinct))
    return converted.combine_chunks() if isinstance(converted, pa.ChunkedArray) else converted


def is_missing(text: str | None) -> bool:
    return text is None or text.casefold() in MISSING


def codes(cells: Any, values: Iterable[str]) -> NDArray[np.int64]:
    """Each cell's place among `values`, or -1."""
    places = {spelling(value): place for place, value in enumerate(values)}
    return per_value(cells, lambda text: -1 if text is None else places.get(spelling(text), -1), pa.int64()).to_numpy()


def decimal_mark(columns: Iterable[Any]) -> str | None:
    """A comma where some number shows it, and None where nothing does."""
    with_commas = (cells for cells in columns if pc.any(pc.match_substring(cells, ",")).as_py())
    return "," if any(pc.any(pc.match_substring_regex(c, SURE_DECIMAL_COMMA)).as_py() for c in with_commas) else None


def numbers(cells: Any, mark: str | None, grouped: bool) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The cells as numbers, NaN where missing, and which of them are no number.

    Thousands separators are read only where `grouped`, that is, where the user has named the decimal mark.
    """
    if mark != ",":
        try:
            return cells.cast(pa.float64()).to_numpy(zero_copy_only=False), np.zeros(len(cells), bool)
        except pa.ArrowInvalid:
            pass
    text = pc.replace_substring(cells, "−", "-")
    text = pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(MISSING)), None, text)
    if grouped:
        separator = "[. \u00a0\u202f']" if mark == "," else "[, \u00a0\u202f']"
        whole = pc.match_substring_regex(text, rf"^[+-]?\d{{1,3}}({separator}\d{{3}})+(\{mark}\d*)?$")
        text = pc.if_else(whole, pc.replace_substring_regex(text, separator, ""), text)
    if mark == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "!"), ",", ".")
    valid = pc.match_substring_regex(text, NUMBER)
    values = pc.if_else(valid, text, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values, ~valid.fill_null(True).to_numpy(zero_copy_only=False)


def not_a_number(column: str, bad: NDArray[np.bool_], source: object) -> PpmlError:
    return PpmlError(
        f"Row {bad.argmax() + 1} of {source} has no plain number in {column!r} ({bad.sum():,} such rows). Mend the "
        f"cells, or translate them with {argument('renaming')}. "
        f"For separators as in 1,234, name the decimal mark with {argument('decimal')}."
    )
