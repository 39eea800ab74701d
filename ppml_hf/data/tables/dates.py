"""A column of dates as a whole number: a year, an age or a count of days. No date itself ever leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ppml_hf.data.tables import values
from ppml_hf.data.tables.date_spellings import ANY_CENTURY, ORDERS, TIME, has_short_year, read_day
from ppml_hf.data.tables.placeholders import Days, placeholder_days
from ppml_hf.errors import PpmlError, argument, listing

UNITS = ("year", "age", "days")
ENTRIES = ("as", "since", "until", "order", "first_year")
FIRST_YEARS = range(1800, 2101)
LONG_MONTH = 31  # days


@dataclass(frozen=True)
class DateRule:
    """`since` and `until` name another column of dates, or a fixed day such as 2026-01-01."""

    unit: str = "year"
    since: str | None = None
    until: str | None = None
    order: str | None = None  # of day, month and year, where the cells leave a doubt
    first_year: int | None = None  # the earliest that two digits stand for

    def problem(self) -> str | None:
        if self.unit not in UNITS:
            return f"is a date, and needs `as:` with one of {listing(UNITS)}"
        if bool(self.since) + bool(self.until) != (self.unit != "year"):
            return (
                "needs `as: age` or `as: days` together with either `since:` or `until:`, and `as: year` with neither"
            )
        if self.order not in (None, *ORDERS):
            return f"needs an `order:` among {listing(ORDERS)}"
        return None if self.first_year is None or self.first_year in FIRST_YEARS else "needs a `first_year` like 1930"

    @property
    def fixed_day(self) -> date | None:
        try:
            return date.fromisoformat(self.since or self.until or "")
        except ValueError:
            return None

    @property
    def other_column(self) -> str | None:
        return None if self.fixed_day else self.since or self.until

    def __str__(self) -> str:
        if self.unit == "year":
            return "the year"
        against = f"since {self.since}" if self.since else f"until {self.until}"
        return f"{'whole years' if self.unit == 'age' else 'days'} {against}"

    def to_dict(self) -> dict[str, Any]:
        stated = (self.unit, self.since, self.until, self.order, self.first_year)
        return {name: value for name, value in zip(ENTRIES, stated, strict=True) if value}

    def numbers(self, days: Days, other: Days | None) -> NDArray[np.float64]:
        """NaN where either date is missing. `other` holds the days of `other_column`."""
        if self.unit == "year":
            return np.where(np.isnat(days), np.nan, days.astype("M8[Y]").astype(np.int64) + 1970.0)
        other = np.full(len(days), self.fixed_day, "M8[D]") if other is None else other
        start, end = (other, days) if self.since else (days, other)
        if self.unit == "days":
            count = (end - start).astype(np.int64)
        else:
            count = (_stamp(end) - _stamp(start)) // (12 * LONG_MONTH)
        return np.where(np.isnat(start) | np.isnat(end), np.nan, count)


def _stamp(days: Days) -> NDArray[np.int64]:
    """In a calendar of twelve months of 31 days, so that a year is full on the birthday itself."""
    months = days.astype("M8[M]")
    return LONG_MONTH * months.astype(np.int64) + (days - months).astype(np.int64)


def spelled_days(cells: Any) -> tuple[list[str | None], NDArray[np.int64]]:
    """The distinct cells without their time of day, None for a missing one, and each row's place among them."""
    stamps, places = values.distinct(cells)
    texts, inner = values.distinct(pc.replace_substring_regex(stamps, TIME, ""))
    return [None if values.is_missing(text) else text for text in texts.to_pylist()], inner[places]


def fitting_orders(texts: list[str | None]) -> list[str]:
    """The orders that read most cells. Several remain only where they disagree on some date."""
    readings = {order: [text and read_day(text, order, ANY_CENTURY) for text in texts] for order in reversed(ORDERS)}
    most = max(sum(map(bool, days)) for days in readings.values())
    return list({tuple(days): order for order, days in readings.items() if sum(map(bool, days)) == most}.values())


def read_days(
    cells: Any, rule: DateRule, name: str, source: str, first_row: int = 1, missing: Sequence[str] = ()
) -> Days:
    """Without `order`, a cell is read only where it leaves no doubt on its own.

    A code among `missing` is matched as it is written. One like 9999-12-31 also takes that day's other spellings.
    """
    if missing:
        cells = pc.if_else(values.codes(cells, missing) >= 0, None, cells)
    texts, places = spelled_days(cells)
    code = values.matcher(tuple(missing))
    texts = [None if code(text) >= 0 else text for text in texts]
    orders, first_year = [rule.order] if rule.order else ORDERS, rule.first_year or ANY_CENTURY
    readings = [{read_day(text, order, first_year) for order in orders} - {None} if text else {None} for text in texts]
    counts = np.array(list(map(len, readings)))[places]
    if (bad := counts == 0).any():
        raise PpmlError(
            f"Row {bad.argmax() + first_row} of {source} has no date in {name!r} ({bad.sum():,} such rows)"
            f"{f', read in the order {rule.order}' if rule.order else ''}. Mend the cells, check `order:` in the "
            "schema, or list a code such as 0000-00-00 under `missing`. Dates such as 2026-03-31, 31.03.2026, "
            "3/31/2026 and 31 Mar 2026 are understood."
        )
    if (counts > 1).any():
        raise PpmlError(
            f"Day and month are ambiguous in {name!r} of {source}: 01/02/2026 may be in January or February. Give "
            f"the column `order: dmy` or `order: mdy` in the schema, or pass {argument('date_order')}."
        )
    if rule.first_year is None and any(text and has_short_year(text) for text in texts):
        raise PpmlError(
            f"{name!r} of {source} has years of two digits, whose century is ambiguous. Write all four, or give the "
            "column the earliest year that they can mean in the schema, such as `first_year: 1930`."
        )
    missing_days = {read_day(text, "", first_year) for text in missing}
    days = [next(iter(possible - missing_days), None) for possible in readings]
    return pa.array(days, pa.date32()).to_numpy(zero_copy_only=False)[places]


def require_real_days(days: Days, name: str, source: str) -> None:
    if placeholders := placeholder_days(days):
        written, count = listing(placeholders), np.isin(days, np.array(placeholders, "M8[D]")).sum()
        raise PpmlError(
            f"{name!r} of {source} seems to use {written} in place of a date ({count:,} rows). Fill in the true dates, "
            f"or give the column `missing: [{written}]` in the schema. If they are true dates, pass "
            f"{argument('as_is', name)}."
        )
