"""From the cells of a label column to classes or findings.

Under a public list, a cell's meaning follows from that cell and the list. Other cells can only cause a refusal.
"""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from datasets import ClassLabel, List, Value
from numpy.typing import NDArray

from ppml_hf.data.pictures.columns import column_values, features_of
from ppml_hf.data.tables import vocabulary
from ppml_hf.encrypted.descriptor import COLUMN
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.reporting import say

UNLABELLED = -1
MAX_CLASSES = 100_000
ALIKE = 0.88  # difflib's ratio from which a label looks like a slip of a class: one wrong letter in nine
MOST_COMPARED = 1000
NO_FINDING = ("no finding", "no findings", "no_finding", "none")
WRITTEN_LIST = re.compile(r"\[.*\]")
PERSON_ID = re.compile(
    r"(?<![a-z])((patient|pat|subject|subj|sub|participant|person|case|mrn|pid)[\W_]*\d|pt?[\W_]*\d\d)"
)


def class_key(name: str) -> str:
    """What two spellings of one class have in common."""
    return unicodedata.normalize("NFC", name.strip()).casefold()


def places_among(names: Sequence[str], known: Sequence[str]) -> list[int | None]:
    """Where each name stands in `known`, whatever its case and spacing. None where it does not."""
    exact = {name: place for place, name in reversed(list(enumerate(known)))}
    alike = {class_key(name): place for name, place in exact.items()}
    return [exact.get(name, alike.get(class_key(name))) for name in names]


def label_text(cell: Any) -> str:
    """One blank cell makes floats of a column's whole numbers, so 1.0 is 1."""
    text = "" if cell is None or cell != cell else unicodedata.normalize("NFC", str(cell).strip())
    return text[:-2] if re.fullmatch(r"-?\d+\.0", text) else text


@dataclass(frozen=True)
class PictureClasses:
    """The names of the classes or findings, and what each value of a label column stands for."""

    names: list[str]
    numbers: dict[Any, Any]  # a class's number, or a list of findings' numbers
    multi_label: bool = False

    @classmethod
    def of(
        cls,
        splits: Iterable[Any],
        column: str,
        listed: Sequence[str] | None = None,
        multi_label: bool = False,
        skip_unlisted: bool = False,
        translations: Mapping[str, str] | None = None,
    ) -> "PictureClasses":
        """The listed classes, or else the declared ones, or else the column's distinct values.

        `translations` has the shared name of some labels, by their `class_key`.
        """
        translations = translations or {}
        splits = list(splits)
        features = features_of(splits[0])
        is_list, is_plain = hasattr(features[column], "feature"), COLUMN not in features
        declared = _declared(splits, column)
        cells = [Counter(map(_hashable, column_values(split, column))) for split in splits]
        counts: Counter[Any] = sum(cells, Counter())
        multi_label |= is_list
        if declared is not None:
            held = _declared_names(counts, declared, column, is_list)
        elif multi_label:
            held = _findings(counts, column, listed, is_list, translations)
        else:
            blank = ("", "-1") if listed is None and _minus_one_is_no_label(cells, column, is_plain) else ("",)
            held = {cell: [text] for cell in counts if (text := label_text(cell)) not in blank}
        if translations:
            held = _translated(held, translations, multi_label)
            declared = declared and list(dict.fromkeys(filter(None, (_shared(n, translations) for n in declared))))
        found = Counter[str]()
        for cell, texts in held.items():
            found.update(dict.fromkeys(texts, counts[cell]))
        if declared is None and not multi_label:
            _refuse_several([text for text in found if places_among([text], listed or ()) == [None]], found, column)
        if listed is not None:
            _check_list(listed, found, column, skip_unlisted, multi_label)
        names = list(listed or declared or _in_order(found, column))
        if listed is None and is_plain:
            refuse_people(names, column)
            if declared is None:
                _refuse_lookalikes(names, column)
        places = dict(zip(found, places_among(list(found), names), strict=True))
        numbers = {cell: sorted({places[text] for text in texts} - {None}) for cell, texts in held.items()}  # type: ignore[type-var]
        return cls(
            names,
            numbers if multi_label else {cell: listed_at[0] for cell, listed_at in numbers.items() if listed_at},
            multi_label,
        )

    @property
    def feature(self) -> Any:
        return List(ClassLabel(names=self.names)) if self.multi_label else ClassLabel(names=self.names)

    def encode(self, cells: Iterable[Any]) -> list[Any]:
        """The cells of a column of `feature`."""
        return [self.numbers.get(_hashable(cell), None if self.multi_label else UNLABELLED) for cell in cells]

    def targets(self, cells: Iterable[Any]) -> NDArray[np.int64]:
        """Class numbers, or a row of 0s and 1s for each picture's findings. A picture without a label has −1."""
        encoded = self.encode(cells)
        if not self.multi_label:
            return np.array(encoded, np.int64)
        rows = np.zeros((len(encoded), len(self.names)), np.int64)
        for row, numbers in zip(rows, encoded, strict=True):
            row[slice(None) if numbers is None else numbers] = UNLABELLED if numbers is None else 1
        return rows


def _shared(label: str, translations: Mapping[str, str]) -> str:
    return translations.get(class_key(label), label)


def _translated(held: dict[Any, list[str]], translations: Mapping[str, str], multi_label: bool) -> dict[Any, list[str]]:
    """A label that is translated to nothing is no finding, or leaves its picture without a class."""
    shared = {cell: [name for text in texts if (name := _shared(text, translations))] for cell, texts in held.items()}
    return {cell: names for cell, names in shared.items() if names or multi_label}


def _hashable(cell: Any) -> Any:
    if isinstance(cell, list):
        return tuple(cell)
    return None if cell != cell else cell  # NaN differs from itself


def _declared(splits: list[Any], column: str) -> list[str] | None:
    first, *others = (getattr(kind, "feature", kind) for kind in (features_of(split)[column] for split in splits))
    if any(isinstance(kind, ClassLabel) for kind in (first, *others)):
        if any(kind != first for kind in others):
            raise PpmlError(f"The splits declare different classes for {column!r}. Give them the same ClassLabel.")
        return first.names
    if not isinstance(first, Value):
        raise PpmlError(f"The column {column!r} holds no classes or findings. Pass another {argument('label_column')}.")
    return None


def _declared_names(cells: Iterable[Any], names: list[str], column: str, is_list: bool) -> dict[Any, list[str]]:
    held: dict[Any, Any] = {cell: cell if is_list else (cell,) for cell in cells if cell is not None}
    if any((number or 0) >= len(names) for numbers in held.values() for number in numbers):
        raise PpmlError(f"{column!r} holds numbers beyond its {len(names)} declared classes.")
    sound = {cell: numbers for cell, numbers in held.items() if all(n is not None and n >= 0 for n in numbers)}
    return {cell: [names[number] for number in numbers] for cell, numbers in sound.items()}


def _findings(
    cells: Iterable[Any], column: str, listed: Sequence[str] | None, is_list: bool, translated: Iterable[str]
) -> dict[Any, list[str]]:
    """An empty text has no finding, as has an empty list. A missing list has no label."""
    public = {*map(class_key, listed or ()), *translated}

    def parts(cell: Any) -> list[str]:
        if is_list:
            return list(map(label_text, cell))
        if class_key(text := label_text(cell)) in public:
            return [text]
        if WRITTEN_LIST.fullmatch(text):
            return [label_text(part.strip(" '\"")) for part in re.findall(r"""\s*'.*?'|\s*".*?"|[^,]+""", text[1:-1])]
        return list(map(label_text, re.split("[|;]" if re.search("[|;]", text) else ",", text)))

    def named(texts: list[str]) -> list[str]:
        if len(texts) > 1 and set(texts) <= {"0", "1"} and not public & {"0", "1"}:  # one flag for each finding
            if listed is None or len(listed) != len(texts):
                raise PpmlError(
                    f"{column!r} holds rows of {len(texts)} 0s and 1s. Name the findings that they stand for, in "
                    f"their order, with {argument('classes')}."
                )
            return [name for name, text in zip(listed, texts, strict=True) if text == "1"]
        return [text for text in texts if text and (class_key(text) in public or class_key(text) not in NO_FINDING)]

    texts = {cell: parts(cell) for cell in cells if cell is not None or not is_list}
    if [""] in texts.values() and any(class_key(part) in NO_FINDING for found in texts.values() for part in found):
        raise PpmlError(
            f"Some cells of {column!r} say that there is no finding, and others are empty, so these may not have been "
            "read at all. Fill them in, or remove their rows."
        )
    return {cell: named(found) for cell, found in texts.items()}


def findings_of_columns(cells: dict[str, list[Any]], skip_unlisted: bool) -> list[list[str] | None]:
    """Each row's findings, from a column for each. With `skip_unlisted`, a cell that says neither unlabels its row."""
    meanings = dict.fromkeys(vocabulary.known("no finding"), False) | dict.fromkeys(vocabulary.known("finding"), True)
    meanings |= {"x": True} | ({} if skip_unlisted else {"": False})
    marks = []
    for column, values in cells.items():
        texts = [class_key(label_text(cell)) for cell in values]
        marks.append([meanings.get(text) for text in texts])
        blanks_and_noes = "" in texts and any(meanings.get(text) is False for text in set(texts) - {""})
        if not skip_unlisted and (None in marks[-1] or blanks_and_noes):
            raise PpmlError(
                f"Some cells of the finding {column!r} are neither 1 nor 0, or are empty while others say 0. Fill "
                f"them in, or leave their pictures out with {argument('skip_unlisted', True)}."
            )
    rows = zip(*marks, strict=True)
    return [None if None in row else [name for name, mark in zip(cells, row, strict=True) if mark] for row in rows]


def _minus_one_is_no_label(splits: list[Counter[Any]], column: str, is_plain: bool) -> bool:
    """On the Hub, −1 means no label. It is a class in the pair −1 and 1, and on a scale that goes lower."""
    texts = [set(map(label_text, split)) - {""} for split in splits]
    others = set().union(*texts) - {"-1"}
    if not any("-1" in split and len(split) > 1 for split in texts):
        return True
    if others <= {"1", "+1"} or any(re.fullmatch(r"-\d+", text) for text in others):
        return False
    if not is_plain:  # ppml-hf 0.2 stored such labels as they came, and read them so
        return True
    raise PpmlError(
        f"In {column!r}, -1 could be a class or could mean that a picture has no label. List the classes with "
        f"{argument('classes')}, with -1 among them if it is one."
    )


def _in_order(texts: Iterable[str], column: str) -> list[str]:
    """Each class in its first spelling: numbers by their size, and then names."""
    spelling = {class_key(text): text for text in reversed(list(texts))}
    if len(spelling) > MAX_CLASSES:
        raise PpmlError(f"{column!r} has more than {MAX_CLASSES:,} classes. Pass another {argument('label_column')}.")
    order = sorted(spelling, key=lambda key: (0, int(key), "") if re.fullmatch(r"-?\d{1,18}", key) else (1, 0, key))
    return [spelling[key] for key in order]


def _bare(name: str) -> str:
    """`cat` and `cat.` are likely a slip, but `B` and `B+` are not."""
    return re.sub(r"(?<=[^\W\d])[\s_-]+(?=\w)", "", unicodedata.normalize("NFKC", name).casefold().strip(".,;:'\"\0"))


def _check_list(listed: Sequence[str], found: Counter[str], column: str, skip: bool, multi_label: bool) -> None:
    """A site may lack a listed class, or hold one that is not listed. Both at once look like a misspelling."""
    places = dict(zip(found, places_among(list(found), listed), strict=True))
    unlisted = [text for text, place in places.items() if place is None]
    if not unlisted:
        return
    absent = [name for place, name in enumerate(listed) if place not in places.values()]
    bare = list(map(_bare, listed))
    near = [text for text in unlisted[:MOST_COMPARED] if difflib.get_close_matches(_bare(text), bare, 1, ALIKE)]
    if (absent or near) and not skip:
        lacks = f"No picture has {listing(absent)}, which is listed. " if absent else ""
        raise PpmlError(
            f"The classes may be misspelt. {lacks}The column {column!r} holds {listing(near or unlisted)}, which the "
            f"list of classes lacks. Translate your labels with {argument('renaming', 'map.yaml')}, a file of lines "
            f"such as `{(near or unlisted)[0]}: CLASS`, or pass {argument('skip_unlisted', True)} to leave those out."
        )
    what = "findings" if multi_label else "pictures"
    say(f"{sum(found[text] for text in unlisted):,} {what} are left out, as they are of {listing(unlisted)}.")


def _refuse_several(texts: list[str], found: Iterable[str], column: str) -> None:
    """A comma is common inside one name, so it parts labels only where these also occur alone or in another order."""
    by_comma = {text: frozenset(map(class_key, text.split(","))) for text in texts if "," in text}
    alone, orders = set(map(class_key, found)), Counter({class_key(t): parts for t, parts in by_comma.items()}.values())
    if any(
        (WRITTEN_LIST.fullmatch(text) and "," in text) or re.search(r"\S\s*[|;]\s*\S", text) for text in texts
    ) or any(parts <= alone or orders[parts] > 1 for parts in by_comma.values()):
        raise PpmlError(
            f"The column {column!r} gives some pictures several labels, in one cell or on several rows. If these are "
            f"findings, pass {argument('multi_label', True)}. Otherwise keep one label for each picture."
        )


def _refuse_lookalikes(names: list[str], column: str) -> None:
    counts = Counter(map(_bare, names))
    if alike := [repr(name) for name in names if counts[_bare(name)] > 1]:
        raise PpmlError(
            f"These classes of {column!r} look alike: {listing(alike)}. Spell them the same or, if they do differ, "
            f"list all classes with {argument('classes')}."
        )


def refuse_people(names: Sequence[str], column: str, pattern: re.Pattern[str] = PERSON_ID) -> None:
    """Class names leave in the clear, so they must not be people's ids."""
    if 2 * sum(bool(pattern.search(name.casefold())) for name in names) >= max(len(names), 1):
        raise people_as_classes(column)


def people_as_classes(column: str) -> PpmlError:
    return PpmlError(
        f"The labels ({column}) seem to be patients, and their names would leave as classes. Join a table of labels "
        f"with {argument('labels')} and {argument('on')}, or name another {argument('label_column')}. "
        f"If they are classes, list them with {argument('classes')}."
    )
