"""Whether a column identifies people instead of describing them. In doubt, it does."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ppml_hf.owner.tables.judging.contents import Integers, RawColumn
from ppml_hf.public.tables import vocabulary
from ppml_hf.public.tables.schema import MAX_BOUND, MAX_VALUES
from ppml_hf.public.tables.vocabulary import mentions, words

POSTCODE = (
    r"(?i)[a-z]{1,2}\d[a-z\d]? ?\d[a-z]{2}|[a-z]\d[a-z] ?\d[a-z]\d|\d{4} ?[a-z]{2}|\d\d-\d{3}|\d{3}-\d{4}|0\d{3,4}"
)
PART_OF_A_DATE = r"(19|20)\d\d[-/. ]\w{1,3}|\w{1,9}[-/. ](19|20)\d\d|\d\d?:\d\d(:\d\d)?( ?[AaPp][Mm])?"
SERIAL = r"(?![\[(<>≤≥]|\d{1,3}[.-]\d{1,3}$)(.*\d{4}.*|(\D*\d){5}.*)"
ADDRESS = r"\d+\w?,? \D{3,} \D+.*|\D{6,} \d+\w?(, .*)?"
NUMBER_AND_MORE = r"\d{2,3} ?/ ?\d{2,3}|[<>]?-?\d+([.,]\d+)? ?(%|°?[^\W\d]{1,4}(/\w{1,4})?)"
CONTACT = r".*(\S@\S+\.\w|https?://|www\.).*"
FEW = 12  # values that a category may have, whatever they look like


@dataclass(frozen=True)
class Suspicion:
    """`sort` is "serial" for what may stand for one person, "shared" for what several may have, and "other"."""

    sort: str
    reason: str


def suspicion(column: RawColumn, people: Integers, k: int) -> Suspicion | None:
    """`people` holds each row's person, or its number where people are not known yet."""
    if column.kind == "empty":
        return Suspicion("other", "it is empty")
    if column.kind == "date":
        return None
    by_contents = _of_numbers(column, people) if column.kind == "number" else _of_text(column, people, k)
    by_header = _of_header(column)
    if by_header and by_contents and (by_header.sort, by_contents.sort) == ("shared", "serial"):
        return by_contents
    return by_header or by_contents


def _of_header(column: RawColumn) -> Suspicion | None:
    """A header does not outvote cells that are plainly measured: one electrocardiogram table has a column "ID"."""
    name, title = column.name, words(column.name)
    if mentions(name, "place") and column.count > 2:
        return Suspicion("other", "its header suggests an address or a postcode")
    if column.kind == "number" and not (column.whole and (column.finite >= 0).all()):
        return None
    numbered = len(title) == 2 and mentions(title[0], "numbered thing") and mentions(title[1], "numbering")
    if vocabulary.names_the_person(name) and column.count > 2:
        return Suspicion("serial", "its header suggests an identifier")
    if (
        mentions(name, "identifier")
        or (mentions(name, "person number") and column.count > FEW)
        or numbered
        or title == ["index"]
    ):
        return Suspicion("serial" if column.count > FEW else "shared", "its header suggests an identifier")
    if column.kind == "text" and mentions(name, "name") and not mentions(name, "named thing"):
        return Suspicion("shared", "its header suggests people's names")
    if column.kind == "text" and mentions(name, "remark") and column.share(r".{0,3}") < 1:
        return Suspicion("other", "its header suggests free text")
    return None


def is_flat(numbers: NDArray[np.float64]) -> bool:
    """Measurements thin out toward their ends, and numbers that were handed out do not.

    The middle 95% are 1.9 times as wide as the middle half in a uniform distribution, and 2.9 times in a normal one.
    """
    least, low, high, most = np.percentile(numbers, [2.5, 25, 75, 97.5])
    return bool(most - least <= 2.35 * (high - low))


def _of_numbers(column: RawColumn, people: Integers) -> Suspicion | None:
    if column.bad.any() and column.share(r"(\D?\d){9,}") > 0.5 and column.share(r".*[.,]\d{1,2}|\d*[.,]\d+") < 0.5:
        return Suspicion("serial", "its cells look like identity or telephone numbers")
    numbers = column.numbers[column.holders(people)]
    if not len(numbers := numbers[np.isfinite(numbers)]):
        return None if column.bad.any() else Suspicion("other", "it holds no finite number")
    if abs(numbers).max() > MAX_BOUND / 10:
        return Suspicion("serial", "its numbers are too long to be measurements")
    distinct, counts = np.unique(numbers, return_counts=True)
    low, middle, high = np.percentile(numbers, [25, 50, 75])
    constant = len(numbers) <= 1.05 * len(np.unique(people[column.present])) < 0.8 * column.present.sum()
    if not column.whole:
        precise = column.share(r"-?\d{1,3}[.,]\d{4,7}") > 0.8 and high - low < 0.02 * abs(middle)
        return Suspicion("other", "its numbers look like coordinates") if precise and constant else None
    pairs = len(numbers) * (len(numbers) - 1) / 2
    # Whole measurements this close together would have met by now.
    if len(distinct) == len(numbers) > 20 and (pairs > 5 * np.ptp(numbers) or (np.diff(column.finite) > 0).all()):
        return Suspicion("serial", "it numbers the rows or the people")
    from_one = (distinct[0] <= 1 or distinct[0] >= 100) and len(distinct) >= max(10, 0.8 * np.ptp(distinct))
    if from_one and column.in_blocks and is_flat(numbers) and not 1890 <= middle <= 2100 and not column.is_age:
        return Suspicion("serial", "it numbers groups of rows")
    years = np.mean((numbers >= 1890) & (numbers <= 2100)) > 0.95
    if np.mean(numbers >= 1000) < 0.85 or years or mentions(column.name, "measure"):
        return None
    if np.mean(distinct % 10 == 0) > 0.7 and middle < 1e7 and not (constant and np.ptp(np.log10(distinct.clip(1))) < 1):
        return None
    clumped = (counts * (counts - 1) / 2).sum() > max(4 / max(high - low, 1), 0.002) * pairs + 2
    if middle >= 1e7 or clumped or len(numbers) < 30 or high - low < 0.08 * middle or is_flat(numbers):
        sort = "serial" if middle >= 1e5 else "shared"
        return Suspicion(sort, "its numbers look like identifiers or postcodes, not like measurements")
    return None


def _has_name(cell: str) -> bool:
    parts = words(cell)
    titled = len(parts) > 1 and parts[0] in vocabulary.known("titles")
    names = vocabulary.known("personal names")
    joined = re.fullmatch(r"[\u4e00-\u9fff]{2,4}|[\uac00-\ud7af]{3}", cell)  # the family name first, with no space
    return titled or bool(names & {*parts, *((cell[:1], cell[:2]) if joined else ())})


def _shaped_like_a_name(cell: str) -> bool:
    """Up to four words of letters, of which the first and the last do not begin in lower case."""
    parts = re.findall(r"[^\s,^-]+", cell)
    letters = 0 < len(parts) <= 4 and not re.search(r"[\d_/()+<>=]", cell)
    return letters and not parts[0][0].islower() and not parts[-1][0].islower()


def _of_text(column: RawColumn, people: Integers, k: int) -> Suspicion | None:
    holders, sample = column.people_per_value(people), column.sample
    distinct = set(sample)
    if column.share(CONTACT) > 0.3:
        return Suspicion("serial", "it holds e-mail or web addresses")
    if column.share(POSTCODE) > 0.8:
        return Suspicion("shared", "its cells look like postcodes or identifiers")
    if column.share(PART_OF_A_DATE) > 0.5:
        return Suspicion("other", "it holds times or parts of dates")
    if column.count > FEW and column.share(NUMBER_AND_MORE) > 0.8 and column.share(r"\d{4}.*") < 0.5:
        return Suspicion("other", "its numbers come with a unit or a second number. Give each number a plain column")
    if _is_free_text(column, holders, k):
        return Suspicion("other", "it is free text")
    stems = {re.sub(r"\d+", "0", cell) for cell in distinct}
    counted = column.count > FEW and len(stems) == 1 and not mentions(column.name, "code") and "." not in min(stems)
    if column.share(SERIAL) > 0.5 or (counted and min(stems).count("0") == 1):
        return Suspicion("serial", "its cells look like identifiers, telephone numbers or addresses")
    if np.mean([_has_name(cell) for cell in distinct]) >= 0.3:
        return Suspicion("shared", "it holds people's names")
    if column.count > MAX_VALUES or holders[holders >= k].sum() < holders.sum() / 2:
        sort = "serial" if column.share(r"(?=.*\d)[\w-]{6,}") > 0.8 else "shared"
        return Suspicion(sort, f"most of its values belong to fewer than {k} people, as names and notes do")
    proper = np.mean([_shaped_like_a_name(cell) for cell in distinct]) > 0.9 or column.share(ADDRESS) > 0.8
    if proper and column.count > FEW and 3 * holders.max() < holders.sum() < 50 * column.count:
        return Suspicion("shared", "its many values may be names of people or places")
    if proper and column.count > 3 and column.in_blocks and column.share(r"\S+\s\S+.*") == 1:
        return Suspicion("shared", "its values may be people's names")
    return None


def _is_free_text(column: RawColumn, holders: Integers, k: int) -> bool:
    """Long cells, or a few stock phrases among many sentences that were written once."""
    distinct = set(column.sample)
    lengthy = np.mean([len(cell.split()) > 4 or len(cell.encode()) > 45 for cell in distinct]) > 0.3
    phrases = np.mean([len(cell.split()) > 2 and not _shaped_like_a_name(cell) for cell in distinct]) > 0.6
    return bool((lengthy and (column.count > FEW or holders.min() < k)) or (phrases and np.sum(holders == 1) > FEW))


def may_tell_who(value: str) -> bool:
    """Whether a rare value of a category reads like a remark about someone."""
    return len(value.split()) > 1 or _has_name(value) or bool(re.fullmatch(f"{SERIAL}|{CONTACT}", value))
