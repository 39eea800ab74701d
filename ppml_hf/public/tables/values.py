"""What a cell of text means as a number or as a category."""

import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ppml_hf.public.errors import PpmlError, argument
from ppml_hf.public.storage.column_names import folded

MISSING = ("?", "na", "n/a", "#n/a", "nan", "null", ".")
# Values that a schema may list: for a missing cell, and for any value or class that it does not list.
MISSING_VALUE, OTHER_VALUE = "(missing)", "(other)"
LIMIT = r"^([<>]=?|[≤≥]) *"  # a laboratory's <0.5 counts as 0.5
NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
# 1,234 could be either kind of number; 1,5 and 0,125 cannot.
SURE_DECIMAL_COMMA = r"^[<>=≤≥ ]*[+-]?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+)([eE][+-]?\d+)?$"


@lru_cache(maxsize=100_000)
def spelling(text: str) -> str:
    """What two ways to write one category have in common: Male and male, heart_disease and heart disease, 1 and 1.0.

    Longer numbers may be codes, whose zeros count: 250.1 is not 250.10, and 02141 is not 2141.
    """
    text = folded(re.sub(r"(?<=[^\W_])_+(?=[^\W_])|(?<=[^\W\d_])-(?=[^\W\d_])", " ", text))
    if not re.fullmatch(r"[+-]?[0-9]{1,18}[.,]([0-9]{1,2}|[0-9]{4,9})", text):
        return text
    text = text.replace(",", ".")
    return format(Decimal(text).normalize(), "f") if text.lstrip("+-")[1] == "." else text


def _whole(text: str) -> str:
    return re.sub(r"^(-?[1-9][0-9]*)\.0+$", r"\1", spelling(text))


@lru_cache(maxsize=256)
def matcher(values: tuple[str, ...]) -> Callable[[str | None], int]:
    """A cell's place among `values`, or -1. The closest spelling wins. 12.0 is 12, unless the values are codes."""
    coded = any(re.fullmatch(r"[0-9]{2,}\.[0-9]*[1-9]0*", value) for value in values)
    keys: list[Callable[[str], str]] = [folded, spelling, *([] if coded else [_whole])]
    tables = [(key, {key(value): place for place, value in enumerate(values)}) for key in keys]
    return lambda text: next((places[key(text)] for key, places in tables if text and key(text) in places), -1)


def distinct(cells: Any) -> tuple[pa.Array, NDArray[np.int64]]:
    """The distinct cells as text, null among them, and each row's place among them."""
    coded = cells if pa.types.is_dictionary(cells.type) else pc.dictionary_encode(cells)
    coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
    texts = pa.concat_arrays([coded.dictionary.cast(pa.string()), pa.nulls(1, pa.string())])
    return texts, coded.indices.cast(pa.int64()).fill_null(len(texts) - 1).to_numpy()


def per_value(cells: Any, convert: Callable[[str | None], Any], kind: pa.DataType) -> pa.Array:
    """Convert each distinct cell once."""
    texts, places = distinct(cells)
    return pa.array([convert(text) for text in texts.to_pylist()], kind).take(places)


def is_missing(text: str | None) -> bool:
    return not text or text.casefold() in MISSING


def codes(cells: Any, values: Iterable[str]) -> NDArray[np.int64]:
    """Each cell's place among `values`, or -1."""
    return per_value(cells, matcher(tuple(values)), pa.int64()).to_numpy()


def plain_numbers(cells: Any) -> NDArray[np.float64] | None:
    """The quick way, for a column in which every cell is a number with a decimal point, or null."""
    try:
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def decimal_mark(columns: Iterable[Any]) -> str | None:
    """A comma where some number shows it, and None where nothing does."""
    with_commas = (cells for cells in columns if pc.any(pc.match_substring(cells, ",")).as_py())
    return "," if any(pc.any(pc.match_substring_regex(c, SURE_DECIMAL_COMMA)).as_py() for c in with_commas) else None


def numbers(cells: Any, mark: str | None, grouped: bool) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The cells as numbers, NaN where missing, and which of them are no number.

    Thousands separators are read only where `grouped`, that is, where the user has named the decimal mark.
    """
    if mark != "," and (plain := plain_numbers(cells)) is not None:
        return plain, np.zeros(len(cells), bool)
    text, places = distinct(cells)
    text = pc.replace_substring_regex(pc.replace_substring(text, "−", "-"), LIMIT + "(.)", r"\2")
    text = pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array([*MISSING, "-", "--"])), None, text)
    if grouped:
        separator = "[. \u00a0\u202f']" if mark == "," else "[, \u00a0\u202f']"
        whole = pc.match_substring_regex(text, rf"^[+-]?\d{{1,3}}({separator}\d{{3}})+(\{mark}\d*)?$")
        text = pc.if_else(whole, pc.replace_substring_regex(text, separator, ""), text)
    if mark == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "!"), ",", ".")
    valid = pc.match_substring_regex(text, NUMBER)
    values = pc.if_else(valid, text, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values[places], ~valid.fill_null(True).to_numpy(zero_copy_only=False)[places]


def not_a_number(column: str, bad: NDArray[np.bool_], source: object, first_row: int = 1) -> PpmlError:
    return PpmlError(
        f"Row {bad.argmax() + first_row} of {source} has no plain number in {column!r} ({bad.sum():,} such rows). "
        f"Mend the cells, or translate them with {argument('renaming')}. "
        f"For separators as in 1,234, name the decimal mark with {argument('decimal')}."
    )
