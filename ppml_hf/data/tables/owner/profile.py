"""One column's entry in a suggested schema. It lists nothing that belongs to fewer than k people."""

import math
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
from numpy.typing import NDArray

from ppml_hf.data.tables import dates, values
from ppml_hf.data.tables.date_spellings import ANY_CENTURY, has_short_year, read_day
from ppml_hf.data.tables.fit import Extremes, zero_is_a_code
from ppml_hf.data.tables.owner.judging.contents import Integers, RawColumn
from ppml_hf.data.tables.owner.judging.identifiers import TOO_LONG, may_tell_who
from ppml_hf.data.tables.owner.judging.label import in_order
from ppml_hf.data.tables.placeholders import placeholder_days
from ppml_hf.data.tables.renaming import ColumnMap
from ppml_hf.data.tables.schema import MAX_VALUES, Column
from ppml_hf.data.tables.values import MISSING_VALUE, OTHER_VALUE
from ppml_hf.errors import PpmlError, argument

AGES = (0.0, 120.0)
OLDEST = (50, 200)  # where an age's drafted upper bound lies between these, it is in years
SMALL_SCALE, WIDE_SCALE = 10, 5  # the widest span of a grade or a count, and the one past which it gets a spare step
ROUND_STEPS = (1, 2, 5)
JUST_ABOVE = 1.001  # so that a largest value of 100 does not become the bound


@dataclass(frozen=True)
class Profile:
    column: Column  # as a clear one
    codes: Integers  # equal where the released cells would be
    rare: bool  # some value belongs to fewer than k people
    telling: bool = False  # and reads like a remark about someone


@dataclass(frozen=True)
class Profiler:
    people: Integers
    k: int
    source: str
    date_order: str | None
    renaming: ColumnMap

    def profile(self, column: RawColumn) -> Profile:
        codes = self._missing_codes(column) if column.kind == "number" and len(column.finite) else []
        column = column.without(np.isin(column.numbers, codes)) if codes else column
        if (numbers := self.renaming.converted(column.name, column.numbers)) is not column.numbers:
            column = replace(column, numbers=numbers)
        profile = self._profile(column)
        if not codes:
            return profile
        return replace(profile, column=replace(profile.column, missing=tuple(f"{code:g}" for code in codes)))

    def _missing_codes(self, column: RawColumn) -> list[float]:
        """Numbers such as 999 that stand apart from the others, and the 0 of a measure that is never 0."""
        codes: set[float] = set()
        extremes = Extremes.of(column.numbers)
        if extremes.codes and extremes.low < extremes.high:
            others = column.without(np.isin(column.numbers, list(extremes.codes)))
            codes |= {*extremes.likely_codes(), *extremes.likely_codes(self.bounds(others.numbers, others.whole))}
        numbers = column.finite[~np.isin(column.finite, list(codes))]
        if zero_is_a_code(column.name, (numbers.min(), numbers.max()), int(np.sum(numbers == 0)), len(numbers)):
            codes.add(0)
        return sorted(codes)

    def _profile(self, column: RawColumn) -> Profile:
        if column.kind == "date":
            return self._year(column)
        if column.kind != "number":
            return self.category(column)
        if column.bad.any():
            raise values.not_a_number(column.name, column.text, column.bad, self.source)
        if not len(column.finite) or abs(column.finite).max() > TOO_LONG:
            return self.category(column)
        if column.whole and column.count == 2 and np.ptp(column.finite) == 1:
            binary = self.category(column)
            if not binary.rare:
                return binary
        bounds = self.bounds(column.numbers, column.whole)
        if column.is_age and bounds[0] >= 0 and OLDEST[0] < bounds[1] <= OLDEST[1]:
            bounds = AGES
        entry = Column(column.name, "clear", "integer" if column.whole else "real", bounds, from_data=True)
        return Profile(entry, column.codes, bool(column.people_per_value(self.people).min() < self.k))

    def category(self, column: RawColumn) -> Profile:
        names, codes = column.categories
        firsts = np.unique(self.people * (len(names) + 1) + codes, return_index=True)[1]
        missing, *holders = np.bincount(codes[firsts] + 1, minlength=len(names) + 1)
        common = [name for name, count in zip(names, holders, strict=True) if count >= self.k][: MAX_VALUES - 2]
        rare = set(names) - set(common)
        others = sum(count for count in holders if count < self.k)
        extras = {OTHER_VALUE: others, MISSING_VALUE: missing}
        extra = [value for value, count in extras.items() if count >= self.k and common]
        listed = tuple(dict.fromkeys([*in_order(common), *extra]))
        entry = Column(column.name, "clear", "category", values=listed, from_data=bool(listed))
        return Profile(entry, codes, bool(rare), any(map(may_tell_who, rare)))

    def _year(self, column: RawColumn) -> Profile:
        texts = [text for text in dates.spelled_days(column.text)[0] if text]
        orders = dates.fitting_orders([*texts])
        if len(orders) > 1 and self.date_order not in orders:
            raise PpmlError(
                f"Day and month are ambiguous in {column.name!r}. Pass {argument('date_order', 'dmy')} or "
                f"{argument('date_order', 'mdy')}."
            )
        order = self.date_order if self.date_order in orders else orders[0]
        first_year = date.today().year - 99 if any(map(has_short_year, texts)) else None
        plain = all(read_day(text, "", ANY_CENTURY) for text in texts)
        rule = dates.DateRule(order=None if plain else order, first_year=first_year)
        days = dates.read_days(column.text, rule, column.name, self.source)
        placeholders = placeholder_days(days)
        years = np.where(np.isin(days, np.array(placeholders, "M8[D]")), np.nan, rule.numbers(days, None))
        if np.isnan(years).all():
            raise PpmlError(f"{column.name!r} holds only placeholders, such as {placeholders[0]}.")
        bounds, missing = self.bounds(years, True), tuple(map(str, placeholders))
        entry = Column(column.name, "clear", "integer", bounds, from_data=True, date=rule, missing=missing)
        return Profile(entry, np.nan_to_num(years, nan=-1).astype(np.int64), True)

    def bounds(self, numbers: NDArray[np.float64], whole: bool, margin: float = 0.5) -> tuple[float, float]:
        """From the 1st to the 99th percentile, or further in until k people lie beyond each, widened and rounded."""
        people, numbers = self.people[np.isfinite(numbers)], numbers[np.isfinite(numbers)]
        order = np.argsort(numbers)
        lowest, highest = (np.sort(np.unique(people[ranked], return_index=True)[1]) for ranked in (order, order[::-1]))
        if len(lowest) < 2 * self.k:  # too few to hide among, so only the order of magnitude shows
            top = 10.0 ** math.ceil(math.log10(abs(numbers).max() * JUST_ABOVE or 1))
            return (-top if numbers.min() < 0 else 0.0), top
        low, high = np.percentile(numbers, [1, 99])
        inner = numbers[order[lowest[self.k - 1]]], numbers[order[::-1][highest[self.k - 1]]]
        low, high = sorted((max(low, inner[0]), min(high, inner[1])))
        if whole and high - low <= SMALL_SCALE:  # a grade or a count
            low = 0 if 0 < low <= 2 else math.floor(low)
            spare = 1 if high - low > WIDE_SCALE else 0
            return float(low), float(max(math.ceil(high), low + 1) + spare)
        span = high - low or abs(high) or 1
        power = 10.0 ** math.floor(math.log10(span / 2))
        step = max(factor * power for factor in ROUND_STEPS if factor * power <= span / 1.99)  # half, with some slack
        wide = math.floor((low - margin * span) / step) * step, math.ceil((high + margin * span) / step) * step
        start = 0 if 0 <= low < span else wide[0]
        return float(f"{start:.12g}"), float(f"{max(wide[1], start + step):.12g}")
