"""Whether a column identifies people instead of describing them. In doubt, it does."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppml_hf.data.tables import vocabulary
from ppml_hf.data.tables.owner.judging.contents import MOSTLY, Integers, RawColumn
from ppml_hf.data.tables.schema import MAX_BOUND, MAX_VALUES
from ppml_hf.data.tables.vocabulary import mentions, words

POSTCODE = (
    r"(?i)[a-z]{1,2}\d[a-z\d]? ?\d[a-z]{2}|[a-z]\d[a-z] ?\d[a-z]\d|\d{4} ?[a-z]{2}|\d\d-\d{3}|\d{3}-\d{4}|0\d{3,4}"
)
PART_OF_A_DATE = r"(19|20)\d\d[-/. ]\w{1,3}|\w{1,9}[-/. ](19|20)\d\d|\d\d?:\d\d(:\d\d)?( ?[AaPp][Mm])?"
SERIAL = r"(?![\[(<>≤≥]|\d{1,3}[.-]\d{1,3}$)(.*\d{4}.*|(\D*\d){5}.*)"
ADDRESS = r"\d+\w?,? \D{3,} \D+.*|\D{6,} \d+\w?(, .*)?"
NUMBER_AND_MORE = r"\d{2,3} ?/ ?\d{2,3}|[<>]?-?\d+([.,]\d+)? ?(%|°?[^\W\d]{1,4}(/\w{1,4})?)"
CONTACT = r".*(\S@\S+\.\w|https?://|www\.).*"
SEVERAL_WORDS = r"\S+\s\S+.*"
FEW = 12  # values that a category may have, whatever they look like
# Shares of a column's cells.
SOME, HALF, NEARLY_ALL = 0.3, 0.5, 0.95
FLAT = 2.35  # between the two ratios that `is_flat` gives
YEARS = (1890, 2100)
TOO_LONG = MAX_BOUND / 10  # so that a drafted bound, which is wider than the numbers, still fits
FOUR_DIGITS, SIX_DIGITS, EIGHT_DIGITS = 1e3, 1e5, 1e7  # postcodes, record numbers and telephone numbers begin here
LONG_SHARE, ROUND_SHARE = 0.85, 0.7  # of numbers: with four digits or more, and ending in 0
SLIPS = 1.05  # values for each person, in a column that has one but for mistakes
LEAST_TIE_CHANCE = 0.002  # measurements are rounded, however widely they spread
FEW_ROWS = 20  # so few numbers may all differ by chance
FEW_NUMBERS = 30  # too few to show a measurement's shape
NARROW, PINPOINT = 0.08, 0.02  # quartiles this close, as a share of the median: one region's postcodes, or coordinates
SENTENCE_WORDS, SENTENCE_BYTES = 4, 45  # a category's name is seldom longer
PROPER_SHARE, PHRASE_SHARE = 0.9, 0.6  # of the values: shaped like a name, and of three words or more
FEW_GROUPS = 10  # fewer numbers may be a scale's grades
FEW_NAMES = 3  # so few values, or one that so large a part of the people share, are a category's
MOST_NAMESAKES = 50  # people for each value, on average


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
    numbers_people = mentions(name, "person number") and column.count > FEW
    if mentions(name, "identifier") or numbers_people or numbered or title == ["index"]:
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
    return bool(most - least <= FLAT * (high - low))


def _of_numbers(column: RawColumn, people: Integers) -> Suspicion | None:
    if column.bad.any() and column.share(r"(\D?\d){9,}") > HALF and column.share(r".*[.,]\d{1,2}|\d*[.,]\d+") < HALF:
        return Suspicion("serial", "its cells look like identity or telephone numbers")
    numbers = column.numbers[column.holders(people)]
    if not len(numbers := numbers[np.isfinite(numbers)]):
        return None if column.bad.any() else Suspicion("other", "it holds no finite number")
    if abs(numbers).max() > TOO_LONG:
        return Suspicion("serial", "its numbers are too long to be measurements")
    one_each = SLIPS * len(np.unique(people[column.present]))
    constant = len(numbers) <= one_each < MOSTLY * column.present.sum()  # over a person's several rows
    if not column.whole:
        located = constant and _are_coordinates(column, numbers)
        return Suspicion("other", "its numbers look like coordinates") if located else None
    if _numbers_rows(column, numbers):
        return Suspicion("serial", "it numbers the rows or the people")
    if _numbers_groups(column, numbers):
        return Suspicion("serial", "it numbers groups of rows")
    if _may_be_codes(column, numbers, constant) and not _shaped_like_a_measurement(numbers):
        sort = "serial" if np.median(numbers) >= SIX_DIGITS else "shared"
        return Suspicion(sort, "its numbers look like identifiers or postcodes, not like measurements")
    return None


def _are_coordinates(column: RawColumn, numbers: NDArray[np.float64]) -> bool:
    low, middle, high = np.percentile(numbers, [25, 50, 75])
    return bool(column.share(r"-?\d{1,3}[.,]\d{4,7}") > MOSTLY and high - low < PINPOINT * abs(middle))


def _pairs(count: Any) -> Any:
    return count * (count - 1) / 2


def _numbers_rows(column: RawColumn, numbers: NDArray[np.float64]) -> bool:
    """All differ, and they rise, or lie so close that whole measurements would have met five times by now."""
    if not len(np.unique(numbers)) == len(numbers) > FEW_ROWS:
        return False
    return bool(_pairs(len(numbers)) > 5 * np.ptp(numbers) or (np.diff(column.finite) > 0).all())


def _numbers_groups(column: RawColumn, numbers: NDArray[np.float64]) -> bool:
    """They count on from 1, or from some hundreds, with few gaps, and each one's rows lie together."""
    distinct = np.unique(numbers)
    if column.is_age or YEARS[0] <= np.median(numbers) <= YEARS[1]:
        return False
    starts_as_a_count = distinct[0] <= 1 or distinct[0] >= 100
    has_few_gaps = len(distinct) >= max(FEW_GROUPS, MOSTLY * np.ptp(distinct))
    return bool(starts_as_a_count and has_few_gaps and column.in_blocks and is_flat(numbers))


def _may_be_codes(column: RawColumn, numbers: NDArray[np.float64], constant: bool) -> bool:
    """Long numbers that are not years, not headed like a measure, and not rounded to tens as amounts are."""
    distinct = np.unique(numbers)
    years = np.mean((numbers >= YEARS[0]) & (numbers <= YEARS[1])) > NEARLY_ALL
    if np.mean(numbers >= FOUR_DIGITS) < LONG_SHARE or years or mentions(column.name, "measure"):
        return False
    rounded = np.mean(distinct % 10 == 0) > ROUND_SHARE and np.median(numbers) < EIGHT_DIGITS
    one_length_for_each_person = constant and np.ptp(np.log10(distinct.clip(1))) < 1
    return bool(not rounded or one_length_for_each_person)


def _shaped_like_a_measurement(numbers: NDArray[np.float64]) -> bool:
    """Spread widely, thinning out toward its ends, and with no more ties than chance gives."""
    low, middle, high = np.percentile(numbers, [25, 50, 75])
    ties = _pairs(np.unique(numbers, return_counts=True)[1]).sum()
    chance_of_a_tie = max(4 / max(high - low, 1), LEAST_TIE_CHANCE)  # generously: about ten times a normal curve's
    clumped = ties > chance_of_a_tie * _pairs(len(numbers)) + 2
    too_little_to_tell = middle >= EIGHT_DIGITS or len(numbers) < FEW_NUMBERS
    return not (too_little_to_tell or clumped or high - low < NARROW * middle or is_flat(numbers))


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
    if column.share(CONTACT) > SOME:
        return Suspicion("serial", "it holds e-mail or web addresses")
    if column.share(POSTCODE) > MOSTLY:
        return Suspicion("shared", "its cells look like postcodes or identifiers")
    if column.share(PART_OF_A_DATE) > HALF:
        return Suspicion("other", "it holds times or parts of dates")
    if column.count > FEW and column.share(NUMBER_AND_MORE) > MOSTLY and column.share(r"\d{4}.*") < HALF:
        return Suspicion("other", "its numbers come with a unit or a second number. Give each number a plain column")
    if _is_free_text(column, holders, k):
        return Suspicion("other", "it is free text")
    stems = {re.sub(r"\d+", "0", cell) for cell in distinct}
    one_stem_and_a_number = len(stems) == 1 and min(stems).count("0") == 1 and "." not in min(stems)  # P1, P2, P3
    counted = one_stem_and_a_number and column.count > FEW and not mentions(column.name, "code")
    if column.share(SERIAL) > HALF or counted:
        return Suspicion("serial", "its cells look like identifiers, telephone numbers or addresses")
    if np.mean([_has_name(cell) for cell in distinct]) >= SOME:
        return Suspicion("shared", "it holds people's names")
    if column.count > MAX_VALUES or holders[holders >= k].sum() < holders.sum() / 2:
        sort = "serial" if column.share(r"(?=.*\d)[\w-]{6,}") > MOSTLY else "shared"
        return Suspicion(sort, f"most of its values belong to fewer than {k} people, as names and notes do")
    proper = np.mean([_shaped_like_a_name(cell) for cell in distinct]) > PROPER_SHARE or column.share(ADDRESS) > MOSTLY
    if not proper:
        return None
    none_dominates = holders.max() * FEW_NAMES < holders.sum()
    if column.count > FEW and none_dominates and holders.sum() < MOST_NAMESAKES * column.count:
        return Suspicion("shared", "its many values may be names of people or places")
    if column.count > FEW_NAMES and column.in_blocks and column.share(SEVERAL_WORDS) == 1:
        return Suspicion("shared", "its values may be people's names")
    return None


def _is_free_text(column: RawColumn, holders: Integers, k: int) -> bool:
    """Long cells, or a few stock phrases among many sentences that were written once."""
    distinct = set(column.sample)
    lengthy = (
        np.mean([len(cell.split()) > SENTENCE_WORDS or len(cell.encode()) > SENTENCE_BYTES for cell in distinct]) > SOME
    )
    phrases = np.mean([len(cell.split()) > 2 and not _shaped_like_a_name(cell) for cell in distinct]) > PHRASE_SHARE
    many_or_rare = column.count > FEW or holders.min() < k
    many_written_once = np.sum(holders == 1) > FEW
    return bool((lengthy and many_or_rare) or (phrases and many_written_once))


def may_tell_who(value: str) -> bool:
    """Whether a rare value of a category reads like a remark about someone."""
    return len(value.split()) > 1 or _has_name(value) or bool(re.fullmatch(f"{SERIAL}|{CONTACT}", value))
