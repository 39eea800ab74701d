"""The classes of a label, and the one that counts as a finding."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ppml_hf.owner.tables.judging import vocabulary
from ppml_hf.owner.tables.judging.contents import Contents, Integers
from ppml_hf.public.errors import PpmlError, argument
from ppml_hf.public.tables.schema import MAX_VALUES
from ppml_hf.public.tables.values import OTHER_VALUE


@dataclass(frozen=True)
class Label:
    classes: tuple[str, ...]
    positive: str | None
    numbers: Integers  # each row's class, or -1
    merged: int  # classes of fewer than k people that became (other)


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(names, key=lambda n: (int(n), "") if re.fullmatch("-?[0-9]+", n) else (math.inf, n.casefold())))


def judge_label(column: Contents, people: Integers, k: int) -> Label:
    names, codes = column.categories
    holders = np.bincount(codes[codes >= 0][np.unique((people * len(names) + codes)[codes >= 0], True)[1]])
    _require_classes(column, names, holders, k)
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
    return Label(classes, _positive(classes, numbers) if len(classes) == 2 else None, numbers, len(hidden))


def _says_nothing(name: str) -> bool:
    """A class's number, or a yes or no, is nobody's own value."""
    plain = any(vocabulary.all_among([name], topic) for topic in ("finding", "no finding"))
    return plain or bool(re.fullmatch(r"-?\d{1,2}|\w", name))


def _require_classes(column: Contents, names: list[str], holders: Integers, k: int) -> None:
    if column.kind == "number" and len(names) > (20 if column.whole else 10):
        numbered = column.whole and column.finite.min() in (0, 1) and np.ptp(column.finite) < len(names)
        if not numbered or np.median(holders) < k:
            raise PpmlError(
                f"{column.name!r} is a measurement with {len(names):,} different values, but a label needs classes. "
                "Add a column that says which side of a threshold it is on, such as high or normal, and use that."
            )
    if column.kind == "date":
        raise PpmlError(f"{column.name!r} holds dates, but a label needs classes. Choose another column.")
    if not 2 <= len(names) <= MAX_VALUES:
        raise PpmlError(f"A label needs from 2 to {MAX_VALUES:,} classes, but {column.name!r} has {len(names):,}.")


def _positive(classes: tuple[str, ...], numbers: Integers) -> str:
    """By its wording, or else the rarer one."""
    for topic, places in (("finding", (0, 1)), ("no finding", (1, 0))):
        worded = [not name.startswith("-") and vocabulary.all_among([name], topic) for name in classes]
        if sum(worded) == 1:
            return classes[places[worded.index(True)]]
    return classes[int(np.sum(numbers == 1) <= np.sum(numbers == 0))]
