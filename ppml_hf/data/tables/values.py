"""What a cell means as text, as a number or as a category. No other cell has a say in it."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ppml_hf.errors import PpmlError, argument
from ppml_hf.storage.column_names import folded

MISSING = ("?", "na", "n/a", "#n/a", "nan", "null", ".")
# Values that a schema may list: for a missing cell, and for any value or class that it does not list.
MISSING_VALUE, OTHER_VALUE = "(missing)", "(other)"
LIMIT = r"^([<>]=?|[≤≥]) *"  # a laboratory's <0.5 counts as 0.5
NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
# 1,234 and 1.234 could each be a fraction or over a thousand; 1,5 and 0,125 cannot. {} stands for the mark.
DOUBTFUL = r"^[<>=≤≥ ]*[+−-]?[1-9]\d{{0,2}}[{}]\d{{3}}$"
FRACTION = r"^[<>=≤≥ ]*[+−-]?\d*[{}]\d+([eE][+-]?\d+)?$"
PLAIN_FRACTION = re.compile(r"-?(0\.[0-9]+|[0-9]+\.([0-9]{1,2}|[0-9]{4,}))")
GLANCE = 8  # cells
EXACT = 2**53  # a float holds every whole number up to here
PLAINLY_WRITTEN = 1e9  # pyarrow writes smaller floats without an exponent
HALF_A_THOUSANDTH = 0.05  # in hundredths: a number that is further from a whole one has a third decimal


def as_text(cells: Any) -> pa.Array:
    """An Arrow column or any Python values as trimmed text, with null for an empty cell.

    A whole float is written as an integer, since one blank cell makes floats of a whole column of codes.
    """
    if not isinstance(cells, pa.Array | pa.ChunkedArray):
        cells = pa.array(list(map(cell_text, cells)), pa.string())
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) and cells.num_chunks != 1 else cells
    cells = cells.chunk(0) if isinstance(cells, pa.ChunkedArray) else cells
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    text = cells.cast(pa.string())
    if pa.types.is_floating(cells.type):
        return _float_text(cells, text)
    if pa.types.is_decimal(cells.type) and cells.type.scale == 3:
        return pc.binary_join_element_wise(text, "0", "")
    # Most columns hold no space, which their bytes show far sooner than trimming would. Signed, non-ASCII is negative.
    if np.frombuffer(text.buffers()[2] or b"", np.int8).min(initial=127) <= ord(" "):
        text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.equal(text, ""), None, text) if pc.min(pc.binary_length(text)).as_py() == 0 else text


def _float_text(cells: pa.Array, text: pa.Array) -> pa.Array:
    """A stored number has no thousands separator, so 1.234 is written 1.2340, which no decimal mark reads otherwise."""
    numbers = cells.to_numpy(zero_copy_only=False)
    small = abs(numbers) < PLAINLY_WRITTEN
    if not small.all() and (long := ~small & (abs(numbers) <= EXACT) & (numbers == np.rint(numbers))).any():
        text = pc.if_else(long, pa.array(np.where(long, numbers, 0).astype(np.int64)).cast(pa.string()), text)
    hundredths = np.where(small, numbers, 0) * 100
    if (abs(hundredths - np.rint(hundredths)) > HALF_A_THOUSANDTH).any():  # spares most columns the search
        point = pc.find_substring(text, ".")
        doubtful = pc.and_(pc.greater(point, 0), pc.equal(pc.subtract(pc.binary_length(text), point), 4))
        text = pc.if_else(doubtful, pc.binary_join_element_wise(text, "0", ""), text)
    return pc.if_else(np.isnan(numbers), None, text) if pc.is_nan(cells).true_count else text


def cell_text(cell: object) -> str:
    """One Python value, as `as_text` writes it."""
    if isinstance(cell, float | np.floating | Decimal):
        if cell != cell:
            return ""
        if abs(float(cell)) <= EXACT and cell == int(cell):
            return str(int(cell))
        return re.sub(r"\.\d{3}$", r"\g<0>0", str(cell))
    return "" if cell is None or type(cell).__name__ in ("NAType", "NaTType") else str(cell)


def has_byte(cells: Any, character: str) -> bool:
    """Whether some cell of text may hold this character. It is far quicker than a search of each."""
    chunks = cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]
    return any((np.frombuffer(c.buffers()[2] or b"", np.uint8) == ord(character)).any() for c in chunks)


@lru_cache(maxsize=100_000)
def spelling(text: str) -> str:
    """What two ways to write one category have in common: Male and male, heart_disease and heart disease, 1 and 1.0.

    Longer numbers may be codes, whose zeros count: 250.1 is not 250.10, and 02141 is not 2141.
    """
    text = folded(re.sub(r"(?<=[^\W_])_+(?=[^\W_])|(?<=[^\W\d_])-(?=[^\W\d_])", " ", text))
    if not re.fullmatch(r"[+-]?[0-9]{1,18}(\.[0-9]{1,9}|,[0-9]{1,2}|,[0-9]{4,9})", text):
        return text
    text = re.sub(r"(\.[0-9]{3})0$", r"\1", text.replace(",", "."))
    return format(Decimal(text).normalize(), "f") if text.lstrip("+-")[1] == "." else text


def _whole(text: str) -> str:
    return re.sub(r"^(-?[1-9][0-9]*)\.0+$", r"\1", spelling(text))


@lru_cache(maxsize=256)
def matcher(values: tuple[str, ...]) -> Callable[[str | None], int]:
    """A cell's place among `values`, or -1. The closest spelling wins, so 12.0 is 12 unless both are listed."""
    keys: list[Callable[[str], str]] = [folded, spelling, _whole]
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


def numbers(cells: Any, mark: str | None = None) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The cells as numbers, NaN where missing, and which of them are no number.

    3.7 and 64,7 are read as written. Only a named decimal `mark` makes the other one a thousands separator.
    """
    if mark != "," or not pa.types.is_string(cells.type):
        with suppress(pa.ArrowInvalid):  # the quick way, for plain numbers
            return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), np.zeros(len(cells), bool)
    text, places = distinct(cells)
    text = pc.replace_substring_regex(pc.replace_substring(text, "−", "-"), LIMIT + "(.)", r"\2")
    text = pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array([*MISSING, "-", "--"])), None, text)
    if mark:
        separator = "[. \u00a0\u202f']" if mark == "," else "[, \u00a0\u202f']"
        grouped = pc.match_substring_regex(text, rf"^[+-]?[1-9]\d{{0,2}}({separator}\d{{3}})+(\{mark}\d*)?$")
        text = pc.if_else(grouped, pc.replace_substring_regex(text, separator, ""), text)
    else:
        text = pc.if_else(pc.match_substring_regex(text, DOUBTFUL.format(",")), "doubtful", text)
    text = pc.replace_substring(text, ",", ".")
    valid = pc.match_substring_regex(text, NUMBER)
    values = pc.if_else(valid, text, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values[places], ~valid.fill_null(True).to_numpy(zero_copy_only=False)[places]


def doubtful(cells: Any, mark: str) -> NDArray[np.bool_]:
    """The cells in which `mark` could part either the decimals or the thousands."""
    return _matching(cells, DOUBTFUL, mark)


def shows_decimal(cells: Any, mark: str) -> bool:
    """Whether `mark` is the decimal mark of some cell, beyond doubt."""
    return bool((_matching(cells, FRACTION, mark) & ~doubtful(cells, mark)).any())


def begins_with_a_fraction(cells: Any) -> bool:
    """A quick case of `shows_decimal`: one of the first cells is like 3.25 or 0.125."""
    return any(isinstance(cell, str) and PLAIN_FRACTION.fullmatch(cell) for cell in cells[:GLANCE].to_pylist())


def _matching(cells: Any, pattern: str, mark: str) -> NDArray[np.bool_]:
    if not pa.types.is_string(cells.type) or not has_byte(cells, mark):
        return np.zeros(len(cells), bool)
    return pc.match_substring_regex(cells, pattern.format(mark)).fill_null(False).to_numpy(zero_copy_only=False)


def not_a_number(column: str, cells: Any, bad: NDArray[np.bool_], source: object, first_row: int = 1) -> PpmlError:
    where, count = f"Row {bad.argmax() + first_row} of {source}", f"in {column!r} ({bad.sum():,} such rows)"
    if re.fullmatch(r"[<>=≤≥ ]*[+−-]?\d{1,3}([.,'\s]\d{3})+([.,]\d+)?", cells[int(bad.argmax())].as_py()):
        return PpmlError(
            f"{where} has a number whose marks can be read in two ways {count}: 1,234 and 1.234 may each be a "
            f"fraction, or over a thousand. Name the decimal mark with {argument('decimal')}, or give the column "
            '`decimal: ","` or `decimal: "."` in the schema.'
        )
    return PpmlError(
        f"{where} has no plain number {count}. Mend the cells, or translate them with {argument('renaming')}."
    )
