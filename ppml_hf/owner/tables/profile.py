"""What one column of a private table seems to be: its type and range, or a reason to drop it."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppml_hf.public.tables import values
from ppml_hf.public.tables.schema import MAX_BOUND, MAX_VALUES, Column
from ppml_hf.public.tables.source import Cells

IDENTIFIERS = {"id", "uuid", "guid", "ssn", "mrn", "email", "phone", "telephone", "address", "surname", "passport"}
NUMBERED = re.compile(r"(patient|record|case|subject|account|customer|row|serial) ?(no|nr|num|number|id)|index")
NAMED = re.compile(r"((first|last|full|given|family|patient|customer|user) ?)?name")
PERSONAL = {"age", "sex", "gender", "male", "female", "birth", "dob"}
MOSTLY = 0.8  # a column with this share of numbers is one of numbers, and the rest are mistakes


@dataclass(frozen=True)
class Profile:
    column: Column | None  # as a clear one; None where it cannot be released at all
    typed: Any  # the cells as they compare
    why_drop: str | None = None


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def category_counts(text: Any) -> Counter[str]:
    """Each category under its commonest spelling."""
    seen = Counter({entry["values"]: entry["counts"] for entry in pc.value_counts(text).to_pylist()})
    spelled: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for cell, count in sorted(seen.items(), key=lambda item: (-item[1], item[0] or "")):
        if not values.is_missing(cell):
            key = values.spelling(cell)
            counts[spelled.setdefault(key, key if re.fullmatch(r"-?[\d.]+", key) else cell)] += count
    return counts


def in_order(names: Any) -> tuple[str, ...]:
    return tuple(sorted(names, key=lambda n: (int(n), "") if re.fullmatch("-?[0-9]+", n) else (math.inf, n.casefold())))


def profile(name: str, cells: Cells, mark: str | None, k: int) -> Profile:
    text = cells.table[name]
    numbers, bad = values.numbers(text, mark, grouped=cells.decimal is not None)
    present = int((~np.isnan(numbers) | bad).sum())
    if not present:
        return Profile(None, text, "it is empty")
    title = " ".join(words(name))
    named = IDENTIFIERS & set(words(name)) or NUMBERED.fullmatch(title) or NAMED.fullmatch(title)
    why_drop = "its name suggests an identifier" if named else None
    if bad.any():
        number_like = pc.sum(pc.match_substring_regex(text, r"^[+−-]?\d[\d.,'\p{Zs}]*$")).as_py()
        numeric = number_like >= MOSTLY * present and len(pc.unique(text)) > 10
        if numeric and not named:
            raise values.not_a_number(name, bad, cells.name)
        return _category(name, text, k, why_drop)
    finite = numbers[np.isfinite(numbers)]
    distinct, whole = np.unique(finite), bool((finite == np.round(finite)).all())
    if not len(finite) or abs(finite).max() > MAX_BOUND / 10:
        return Profile(None, text, "its numbers are too long to be measurements")
    if whole and len(distinct) == 2 and distinct[1] - distinct[0] == 1:
        return _category(name, text, k, why_drop)
    if whole and len(distinct) == present > 20 and (np.ptp(finite) < 2 * present or (np.diff(finite) > 0).all()):
        why_drop = "it numbers the rows"
    column = Column(name, "clear", "integer" if whole else "real", _bounds(finite, whole), from_data=True)
    return Profile(column, pa.array(numbers, from_pandas=True), why_drop)


def _category(name: str, text: Any, k: int, why_drop: str | None) -> Profile:
    if (distinct := len(pc.unique(text))) > MAX_VALUES:
        return Profile(None, text, why_drop or "it is free text, a date or an identifier")
    counts = category_counts(text)
    if distinct > 10 and len(counts) > counts.total() / 2:
        why_drop = why_drop or "it is free text, a date or an identifier"
    common = in_order(value for value, count in counts.items() if count >= k)
    if not common:
        return Profile(None, text, why_drop or f"none of its values occurs {k} times")
    column = Column(name, "clear", "category", values=common, from_data=True)
    return Profile(column, pa.array(values.codes(text, counts)), why_drop)


def _bounds(numbers: np.ndarray, whole: bool) -> tuple[float, float]:
    """The 1st and 99th percentiles, rounded outward, so that they are nobody's own value."""
    low, high = np.percentile(numbers, [1, 99])
    unit = 10.0 ** math.floor(math.log10(max((high - low) / 2 or abs(high) / 2 or 1, 1 if whole else 1e-12)))
    low, high = math.floor(low / unit) * unit, math.ceil(high / unit) * unit
    return float(f"{low:.15g}"), float(f"{max(high, low + unit):.15g}")
