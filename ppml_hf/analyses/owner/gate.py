"""The one gate that every round of questions passes before a site reads a row: in a study, a summary or a dry run.

    questions = admit(content, site)    # may refuse, from public values alone
    answers = site.answer(questions)    # reads the rows, and never refuses

A round is admitted if

1. each question is of a kind that the site answers, and each field has its declared type and range;
2. every number lies within ±LARGEST, and no list is longer than MOST_ITEMS;
3. each question fits the public terms, such as the schema, which `cost` checks;
4. the costs sum to at most MAX_WORDS values in the answers, and MOST_WORK operations for each row.

Past the gate a site owes the rest: it raises nothing, and the shape, sensitivity and unit of an answer follow from the
question and the public terms. An array of rows by a size that a question picks is made for one of `row_blocks` at a
time. tests/studies/test_hostile_questions.py holds every kind of question to all of this.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec
import numpy as np

from ppml_hf.analyses.rounds import Question
from ppml_hf.errors import PpmlError
from ppml_hf.storage.records import checked
from ppml_hf.studies.messages import MAX_BYTES, MAX_WORDS

LARGEST = 1e36  # a product of eight such numbers is still finite, and one of two cells at a schema's bounds fits
LARGEST_WHOLE = 2**53  # up to here a whole number is exact as a float
MOST_ITEMS = 2**14  # three for each column of the widest schema
MOST_WORK = 2**25  # three passes of a head of 1,000 classes over features of 3,072 values, and room to spare
BLOCK_VALUES = 2**21  # 16 MB as floats


@dataclass(frozen=True)
class Cost:
    """What a question takes."""

    values: int  # in its answer, at most
    work: int  # operations for each row or picture, to within a small factor: look-ups, comparisons and products


class Terms(Protocol):
    """The public side of a site. Nothing here may read a row, or count them."""

    @property
    def questions(self) -> Any:
        """The union of the kinds of question that the site answers."""

    def cost(self, question: Any) -> Cost:
        """A question that does not fit the public terms, such as the schema, is a PpmlError."""


def admit(content: bytes, site: Terms) -> list[Any]:
    """The questions in `content`, a JSON list. A refusal is a PpmlError, and the same at any site with these terms."""
    if len(content) > MAX_BYTES:
        raise PpmlError(f"The questions take more than the limit of {MAX_BYTES:,} bytes.")
    kinds = list[site.questions]  # type: ignore[name-defined]
    questions: list[Question] = checked(content, kinds, "The list of questions", "No row was read.")
    if not questions:
        raise PpmlError("There are none.")
    _require_range(questions)
    values = work = 0
    for question in questions:
        cost = site.cost(question)
        values, work = values + cost.values, work + cost.work
        if values > MAX_WORDS:
            raise PpmlError(f"The answers would be too large: the limit is {MAX_WORDS:,} values in a round.")
        if work > MOST_WORK:
            raise PpmlError(f"The answers would take too long: the limit is {MOST_WORK:,} operations for each row.")
    return questions


def row_blocks(rows: int, width: int) -> Iterator[slice]:
    """The rows in blocks so short that an array of `width` values for each row stays small. No rows are one block."""
    length = max(BLOCK_VALUES // max(width, 1), 1)
    for start in range(0, max(rows, 1), length):
        yield slice(start, start + length)


def _require_range(value: object) -> None:
    """Of a record or any part of one. A field's own type may set a narrower range."""
    match value:
        case msgspec.Struct():
            _require_range(msgspec.structs.astuple(value))
        case dict():
            _require_range(list(value.values()))
        case list() | tuple():
            if len(value) > MOST_ITEMS:
                raise PpmlError(f"A list in the questions is longer than the limit of {MOST_ITEMS:,} items.")
            for item in value:
                _require_range(item)
        case np.ndarray() if value.size:
            _require_range([value.min().item(), value.max().item()])
        case float() if not abs(value) <= LARGEST:
            raise PpmlError(f"A number in a question lies outside ±{LARGEST:g}.")
        case int() if abs(value) > LARGEST_WHOLE:
            raise PpmlError(f"A whole number in a question lies outside ±{LARGEST_WHOLE:,}.")
