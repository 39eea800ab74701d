"""One column of a private table, read without a schema."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from ppml_hf.data.tables import values, vocabulary
from ppml_hf.data.tables.date_spellings import ANY_CENTURY, ORDERS, TIME, read_day
from ppml_hf.data.tables.source import Cells

Integers = NDArray[np.int64]
MOSTLY = 0.8  # a column with this share of numbers or dates is one of those, and the rest are mistakes
NEARLY_ALL = 0.95
FEW_CODES = 10  # so few numbers with a word among them are a category's codes
MOST_SEXES = 8  # values of a column of sexes, with their odd spellings
SAMPLE = 400  # cells whose wording is looked at
MANY = 20_000  # values past which a column is no category, and their spellings are not compared
GROUPED = r"[+−-]?\d{1,3}([.,'\s]\d{3})+([.,]\d+)?|[+−-]?\d*[.,]\d+"
DIAGNOSIS = r"\d{2,3}(\.\d{1,2})?|[A-Za-z]\d{2,3}(\.?\w{1,4})?"


@dataclass(frozen=True, eq=False)
class RawColumn:
    name: str
    text: Any
    numbers: NDArray[np.float64]  # NaN where a cell is missing or no number
    bad: NDArray[np.bool_]  # cells that are no number

    def without(self, cells: NDArray[np.bool_]) -> "RawColumn":
        """The same column with these cells missing."""
        return RawColumn(self.name, pc.if_else(cells, None, self.text), np.where(cells, np.nan, self.numbers), self.bad)

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.numbers) | self.bad

    @cached_property
    def sample(self) -> list[str]:
        places = np.flatnonzero(self.present)
        return self.text.take(np.random.default_rng(0).permutation(places)[:SAMPLE]).to_pylist()

    def share(self, pattern: str) -> float:
        """The share of the sampled cells that match."""
        return sum(bool(re.fullmatch(pattern, cell)) for cell in self.sample) / max(1, len(self.sample))

    @cached_property
    def kind(self) -> str:
        """One of empty, date, number and text. Codes are text, although they may look like numbers."""
        if not self.present.any():
            return "empty"
        if self.bad.any() or self.share(r"\d{8}") > MOSTLY:
            days = (re.sub(TIME, "", cell) for cell in self.sample)
            if np.mean([any(read_day(day, order, ANY_CENTURY) for order in ORDERS) for day in days]) >= MOSTLY:
                return "date"
        if self._coded():
            return "text"
        if not self.bad.any():
            return "number"
        numeric = 1 - self.bad.sum() / self.present.sum() * (1 - self._grouped_share())
        return "number" if numeric >= MOSTLY and len(pc.unique(self.text)) > FEW_CODES else "text"

    def _grouped_share(self) -> float:
        unread = self.text.take(np.flatnonzero(self.bad)[:SAMPLE]).to_pylist()
        return float(np.mean([bool(re.fullmatch(GROUPED, cell)) for cell in unread]))

    def _has(self, pattern: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(self.text, pattern)).as_py())

    def _coded(self) -> bool:
        """Zeros that a number would not keep, as in 02141, or 250.10 beside 250.1; or V45 among such numbers."""
        if self.share(r"\d+") > MOSTLY and self._has(r"^0\d+$"):
            return True
        if self.share(DIAGNOSIS) < NEARLY_ALL:
            return False
        named = vocabulary.mentions(self.name, "code") and self.share(r"\d{3}(\.\d\d?)?") > 0.5
        keeps_a_last_zero = self._has(r"\.\d0$") and self._has(r"\.\d$")
        return named or keeps_a_last_zero or self._has(r"^[A-Za-z]\d\d")

    @cached_property
    def finite(self) -> NDArray[np.float64]:
        return self.numbers[np.isfinite(self.numbers)]

    @cached_property
    def whole(self) -> bool:
        return self.kind == "number" and bool((self.finite == np.round(self.finite)).all())

    @cached_property
    def categories(self) -> tuple[list[str], Integers]:
        """Each category under its commonest spelling, and each row's place among them, or -1."""
        texts, places = values.distinct(self.text)
        cells, counts = texts.to_pylist(), np.bincount(places, minlength=len(texts))
        whole = self.whole or all(re.fullmatch(r"-?\d+\.0", cell) for cell in cells if not values.is_missing(cell))
        found: dict[str, tuple[int, str]] = {}
        numbers = np.full(len(cells), -1)
        for place in np.argsort(-counts, kind="stable"):
            if not values.is_missing(cell := cells[place]):
                key = re.sub(r"\.0+$", "", values.spelling(cell)) if whole else values.spelling(cell)
                numbers[place] = found.setdefault(key, (len(found), key if re.fullmatch(r"-?[\d.]+", key) else cell))[0]
        return [name for _, name in found.values()], numbers[places]

    @cached_property
    def codes(self) -> Integers:
        """Equal for equal cells, and -1 for a missing one. Those of numbers are in their order."""
        keys: Any = self.numbers
        if self.kind != "number" or self.bad.any():
            texts, keys = values.distinct(self.text)
            if len(texts) <= MANY:
                return self.categories[1]
        codes = np.full(len(keys), -1)
        codes[self.present] = np.unique(keys[self.present], return_inverse=True)[1]
        return codes

    @cached_property
    def count(self) -> int:
        """The number of distinct values."""
        return int(self.codes.max()) + 1

    def holders(self, people: Integers) -> Integers:
        """One row for each person and value, so that a patient's many visits count once."""
        rows = np.flatnonzero(self.codes >= 0)
        return rows[np.unique(people[rows] * self.count + self.codes[rows], return_index=True)[1]]

    def people_per_value(self, people: Integers) -> Integers:
        return np.bincount(self.codes[self.holders(people)], minlength=self.count)

    @cached_property
    def in_blocks(self) -> bool:
        """Whether the rows of each value lie together, as a patient's visits do in most exports."""
        return bool(np.count_nonzero(np.diff(self.codes[self.codes >= 0])) < self.count < self.present.sum())

    @cached_property
    def is_sex(self) -> bool:
        if vocabulary.mentions(self.name, "sex"):
            return True
        common = [cell for cell, count in Counter(self.sample).items() if count > (1 - NEARLY_ALL) * len(self.sample)]
        return (
            self.kind == "text"
            and len(common) > 1
            and self.count <= MOST_SEXES
            and vocabulary.all_among(common, "sexes")
        )

    @property
    def is_age(self) -> bool:
        return vocabulary.mentions(self.name, "age")


def read_contents(cells: Cells, names: Iterable[str]) -> dict[str, RawColumn]:
    mark = cells.reading.get("decimal")
    return {name: RawColumn(name, cells.table[name], *values.numbers(cells.table[name], mark)) for name in names}
