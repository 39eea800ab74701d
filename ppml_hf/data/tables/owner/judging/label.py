"""What a label is: classes, a number or an event, and which other columns give it away."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ppml_hf.data.tables import vocabulary
from ppml_hf.data.tables.owner.judging.contents import Integers, RawColumn
from ppml_hf.data.tables.schema import MAX_VALUES
from ppml_hf.data.tables.values import OTHER_VALUE
from ppml_hf.errors import PpmlError, argument

# The most different numbers that are taken for classes: under a header like "days", and under any other.
MOST_GRADES, MOST_WHOLE_CLASSES, MOST_FRACTIONAL_CLASSES = 5, 20, 10


@dataclass(frozen=True)
class Label:
    classes: tuple[str, ...]
    positive: str | None
    numbers: Integers  # each row's class, or -1
    merged: int  # classes of fewer than k people that became (other)


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(names, key=lambda n: (int(n), "") if re.fullmatch("-?[0-9]+", n) else (math.inf, n.casefold())))


def judge_label(column: RawColumn, people: Integers, k: int) -> Label:
    names, codes = column.categories
    holders = np.bincount(codes[codes >= 0][np.unique((people * len(names) + codes)[codes >= 0], True)[1]])
    _require_classes(column, names)
    hidden = {name for name, count in zip(names, holders, strict=True) if count < k and not _says_nothing(name)}
    if len(hidden) == len(names):
        if len(names) > 2:
            raise PpmlError(
                f"Each class of {column.name!r} belongs to fewer than {k} people, so the list of classes could "
                f"identify them. Choose another label, or merge its values with {argument('renaming')}."
            )
        hidden = set()
    shown = [OTHER_VALUE if name in hidden else name for name in names]
    classes = in_order(set(shown))
    numbers = np.array([*map(classes.index, shown), -1])[codes]
    return Label(classes, proposed_positive(classes, numbers) if len(classes) == 2 else None, numbers, len(hidden))


def _says_nothing(name: str) -> bool:
    """A class's number, or a yes or no, is nobody's own value."""
    plain = any(vocabulary.all_among([name], topic) for topic in ("finding", "no finding"))
    return plain or bool(re.fullmatch(r"-?\d{1,2}|\w", name))


def is_measured(column: RawColumn, people: Integers, k: int) -> bool:
    """Many numbers are a measurement, unless they count classes up from 0 or 1 that each have their people."""
    if column.kind != "number":
        return False
    if column.count > MOST_GRADES and vocabulary.mentions(column.name, "quantity"):
        return True
    numbered = column.whole and column.finite.min() in (0, 1) and np.ptp(column.finite) < column.count
    many = column.count > (MOST_WHOLE_CLASSES if column.whole else MOST_FRACTIONAL_CLASSES)
    return bool(many and not (numbered and np.median(column.people_per_value(people)) >= k))


def follow_up_times(label: str, numbers: Iterable[str]) -> list[str]:
    """Of the columns of numbers, those headed like a time of follow-up. The label's own comes first: death's dtime."""
    letters, event = "".join(vocabulary.words(label)), vocabulary.mentions(label, "event")

    def distance(name: str) -> tuple[bool, ...]:
        title = vocabulary.words(name)
        shared = any(word in letters for word in title if len(word) > 1)
        other_initial = title[0][:1] != letters[:1]
        of_another_outcome = other_initial and bool(re.fullmatch(r"\wtime", "".join(title)))  # ptime, beside futime
        return not shared, other_initial, of_another_outcome, not vocabulary.names_a_follow_up(name, False)

    return sorted(
        (name for name in numbers if name != label and vocabulary.names_a_follow_up(name, event)), key=distance
    )


def later_columns(names: Iterable[str], times: Sequence[str], dated: Sequence[str]) -> dict[str, str]:
    """The columns that are known only once the outcome is, each with its reason. They must not predict it."""

    def is_outcome(name: str) -> bool:
        return all(vocabulary.mentions(word, "event") for word in vocabulary.words(name) or ["?"])

    later = {name: "it seems to be another outcome" for name in names if times and is_outcome(name)}
    later |= {name: "it seems to date the end of follow-up" for name in dated if vocabulary.mentions(name, "follow-up")}
    return later | dict.fromkeys(times, "a time of follow-up would give the outcome away")


def is_filled_for_one_class(column: RawColumn, labels: Integers, k: int) -> bool:
    """Whether only one class has the column filled, as only those who died have a cause of death."""
    with_cell = np.unique(labels[column.present & (labels >= 0)])
    if len(with_cell) != 1 or np.sum((labels >= 0) & (labels != with_cell[0])) < 2 * k:
        return False
    in_class = column.present[labels == with_cell[0]]
    return bool(in_class.sum() >= k and in_class.mean() > 0.5)


def _require_classes(column: RawColumn, names: list[str]) -> None:
    if column.kind == "date":
        raise PpmlError(f"{column.name!r} holds dates, but a label needs classes. Choose another column.")
    if not 2 <= len(names) <= MAX_VALUES:
        raise PpmlError(f"A label needs from 2 to {MAX_VALUES:,} classes, but {column.name!r} has {len(names):,}.")


def proposed_positive(classes: tuple[str, ...], numbers: Integers) -> str:
    """The class whose wording says that it is the positive one, or else the rarer one."""
    plain = ["".join(vocabulary.words(name)) for name in classes]
    for stated, negated in ((0, 1), (1, 0)):
        if plain[stated] and re.fullmatch(f"(not?|non|kein){re.escape(plain[stated])}", plain[negated]):
            return classes[stated]
    for topic, places in (("finding", (0, 1)), ("no finding", (1, 0))):
        worded = [not name.startswith("-") and vocabulary.all_among([name], topic) for name in classes]
        if sum(worded) == 1:
            return classes[places[worded.index(True)]]
    return classes[int(np.sum(numbers == 1) <= np.sum(numbers == 0))]
