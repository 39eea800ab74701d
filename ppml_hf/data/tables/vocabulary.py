"""Words that hint at what a column holds, in the languages that we could list. They only ever add to its contents."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

import yaml


def words(text: str) -> list[str]:
    """In lower case and without accents. PatientID and patient_id give the same two."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d_])(?=\d)", " ", text)
    letters = "".join(c for c in unicodedata.normalize("NFKD", spaced.casefold()) if not unicodedata.combining(c))
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFC", letters))


@cache
def _lists() -> dict[str, str]:
    return yaml.load((files(__package__) / "vocabulary.yaml").read_text("utf-8"), yaml.BaseLoader)


@cache
def known(topic: str) -> frozenset[str]:
    return frozenset(words(_lists()[topic]))


@cache
def _pattern(topic: str) -> re.Pattern[str]:
    """In the lists, * stands for the rest of a compound word."""
    entries = (r"\w*".join("".join(words(part)) for part in entry.split("*")) for entry in _lists()[topic].split())
    return re.compile("|".join(entries))


def mentions(header: str, topic: str) -> bool:
    return any(_pattern(topic).fullmatch(word) for word in words(header))


def all_among(texts: Iterable[str], topic: str) -> bool:
    return all("".join(words(text)) in known(topic) for text in texts)


def names_the_person(header: str) -> bool:
    """Patient, PatientenNr, id_paciente or MRN, but neither patient_age nor PT, a clotting time."""
    person, short, number, record = (
        _pattern(topic).pattern for topic in ("person", "person in short", "numbering", "person number")
    )
    title = "".join(word for word in words(header) if word not in ("de", "del", "do", "du", "of", "s"))
    shapes = f"({number})?({person}|{record})({record})?({number})*", f"({short})(id|no|nr|num|number)"
    return any(re.fullmatch(shape, title) for shape in shapes)


def names_a_follow_up(header: str, of_an_event: bool) -> bool:
    """Such as dtime, os_months or days_to_death. A bare `days` is one only where the label is headed like an event."""
    unit, follow = (f"({_pattern(topic).pattern})" for topic in ("duration", "follow-up"))
    shapes = [
        r"\w?time|followup|lenfol|tte",
        f"(overall|total)?{follow}+(in)?{unit}+",
        f"{unit}+(to|until|of|in)?(last)?{follow}+",
    ]
    if of_an_event:
        shapes += [rf"\w?{unit}+|(overall)?survival|t|s?los|lengthofstay|aval", _moment("exit", unit)]
    return any(re.fullmatch(shape, "".join(words(header))) for shape in shapes)


def _moment(topic: str, unit: str) -> str:
    """The pattern of headers such as start, tstart, entry_day and time_at_entry."""
    return f"(t|{unit})?(at|of|to)?(study)?({_pattern(topic).pattern})(t|day|{unit})*"


def names_an_entry(header: str, time: str) -> bool:
    """Whether it is headed like the start of a follow-up whose end is headed `time`. An age goes only with an age."""
    if mentions(header, "age") or mentions(time, "age"):
        start, end = (" ".join(word for word in words(name) if not mentions(word, "age")) for name in (header, time))
        at_first = not start or mentions(start, "entry") or start in ("baseline", "at baseline", "in", "0")
        return mentions(header, "age") and mentions(time, "age") and at_first and start != end
    unit, title = f"({_pattern('duration').pattern})", "".join(words(header))
    numbered = title.endswith("1") and "".join(words(time)) == f"{title[:-1]}2"
    return numbered or bool(re.fullmatch(f"{_moment('entry', unit)}|(t|{unit})0", title))


def names_a_vital_measure(header: str) -> bool:
    """Whether it names what is never 0 in the living: chol or systolic_bp_mmHg, but not weight_loss or bp_meds."""
    beside = (mentions(word, "vital measure") or mentions(word, "beside a measure") for word in words(header))
    return mentions(header, "vital measure") and all(beside)


def may_name_the_person(header: str) -> bool:
    """A bare id too, and REDCap's record_id. Either stands for the person wherever it repeats."""
    bare = re.fullmatch("(record|study|case|unique|pseudo)?id|pseudonym", "".join(words(header)))
    return bool(bare) or names_the_person(header)
