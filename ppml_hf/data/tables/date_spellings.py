"""The day that a cell stands for, in the spellings that people export."""

import re
import unicodedata
from contextlib import suppress
from datetime import date
from functools import lru_cache

ORDERS = ("dmy", "mdy", "ymd")
# English, German, Dutch, Nordic, French, Spanish, Portuguese, Italian, Polish, Turkish and Russian, without accents.
MONTHS = (
    "january januar januari janner janvier enero janeiro gennaio stycznia styczen ocak январь января",
    "february februar februari fevrier febrero fevereiro febbraio lutego luty subat февраль февраля",
    "march marz maerz mrz maart mrt mars marts marzo marco marca marzec mart март марта",
    "april avril abril aprile kwietnia kwiecien nisan апрель апреля",
    "may mai mei maj mayo maio maggio maja mayıs маи мая",
    "june juni juin junio junho giugno czerwca czerwiec haziran июнь июня",
    "july juli juillet julio julho luglio lipca lipiec temmuz июль июля",
    "august augustus augusti aout agosto sierpnia sierpien agustos август августа",
    "september septembre septiembre setembro settembre wrzesnia wrzesien eylul сентябрь сентября",
    "october oktober octobre octubre outubro ottobre pazdziernika pazdziernik ekim октябрь октября",
    "november novembre noviembre novembro listopada listopad kasım ноябрь ноября",
    "december dezember desember decembre diciembre dezembro dicembre grudnia grudzien aralık декабрь декабря",
)
WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ")
FILLERS = {"de", "del", "of", "st", "nd", "rd", "th", "er", "r", "г", "年", "月", "日", "년", "월", "일"}
# The time of day and its zone. The day counts as it is written.
TIME = r"(?i)(,? +|T|:)\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]\.?m\.?)? ?(Z|UTC|GMT)?([+-]\d\d:?(\d\d)?)?$"
YEARS = range(1800, 2201)  # outside them, 12-11-4567 is some other number
PLACEHOLDER_DAYS = ("0101", "0909", "1231")  # the month and day that go with a year such as 9999
LONGEST = 40  # characters of a date
ANY_CENTURY = 1950  # a first year, for where it only matters whether a cell is a date


@lru_cache(maxsize=4096)
def _month(word: str) -> int | None:
    found = [number for number, names in enumerate(MONTHS, 1) if len(word) > 2 and f" {word}" in f" {names}"]
    return found[0] if len(found) == 1 else None


@lru_cache(maxsize=200_000)
def _readings(text: str) -> tuple[tuple[str, str, str, str], ...]:
    """Each order under which the cell could be read, with its year, month and day. "" is any order."""
    letters = unicodedata.normalize("NFD", unicodedata.normalize("NFKC", text).casefold())
    plain = unicodedata.normalize("NFC", "".join(c for c in letters if not unicodedata.combining(c)))
    if len(plain) > LONGEST or not re.fullmatch(r"\w[\w ./,-]*", plain):
        return ()
    parts = [part for part in re.findall(r"\d+|[^\W\d]+", WEEKDAY.sub("", plain)) if part not in FILLERS]
    digits = [part for part in parts if part.isdecimal()]
    if len(parts) == len(digits) == 1 and len(plain) == 8 and plain.isdecimal():
        starts_with_the_year = plain[:2] in ("19", "20") and plain[4:6] <= "12"
        is_placeholder = _is_far(plain[:4]) and plain[4:] in PLACEHOLDER_DAYS
        if starts_with_the_year or is_placeholder:
            return (("", plain[:4], plain[4:6], plain[6:]),)
        return ("dmy", plain[4:], plain[2:4], plain[:2]), ("mdy", plain[4:], plain[:2], plain[2:4])
    if len(parts) != 3 or len(digits) < 2:
        return ()
    if len(digits) == 2:
        month = _month(next(part for part in parts if not part.isdecimal()))
        day, year = sorted(digits, key=lambda part: len(part) == 4)
        return (("", year, str(month), day),) if month else ()
    a, b, c = digits
    return (("", a, b, c),) if len(a) == 4 else (("dmy", c, b, a), ("mdy", c, a, b), ("ymd", a, b, c))


def _is_far(year: str) -> bool:
    """Whether it is a year of the kind that stands for never or for unknown."""
    return year in ("0001", "1111", "1753", "3000", "4000", "4712", "8888") or year.endswith("999")


def has_short_year(text: str) -> bool:
    return bool(readings := _readings(text)) and len(readings[0][1]) == 2


def read_day(text: str, order: str, first_year: int) -> date | None:
    """A year of two digits is the one among the hundred from `first_year` on."""
    for needed, year, month, day in _readings(text):
        if needed in ("", order) and len(year) in (2, 4) and len(month) <= 2 and len(day) <= 2:
            with suppress(ValueError):
                full = int(year) if len(year) == 4 else first_year + (int(year) - first_year) % 100
                if not needed or full in YEARS or _is_far(year):
                    return date(full, int(month), int(day))
    return None
