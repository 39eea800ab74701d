"""Refusing a source that leaves a doubt about who is who, or whose classes are its patients."""

import re
from collections import Counter, defaultdict
from typing import TYPE_CHECKING

import numpy as np
from datasets import Value

from ppml_hf.data.people import person_numbers
from ppml_hf.data.pictures import labels
from ppml_hf.data.pictures.columns import FILE, TAG, is_level, person_columns, title_of
from ppml_hf.data.pictures.labels import class_key, label_text
from ppml_hf.data.pictures.unpacking import IDS
from ppml_hf.data.tables import vocabulary
from ppml_hf.errors import PpmlError, argument
from ppml_hf.storage.column_names import find_column

if TYPE_CHECKING:
    from ppml_hf.data.pictures.dataset import Pictures

# Labels are taken for people if so many have one person each, and those are this share of all labels.
FEWEST_FOLDERS, FEWEST_LABELS, MOSTLY_ALONE = 3, 5, 0.8


def require_people(pictures: "Pictures") -> None:
    remedy = f"Name each picture's person with {argument('person')}, or pass {argument('per_row', True)}."
    if pictures.person in (None, FILE):
        if doubt := next((column for column in pictures.features if _may_name_people(pictures, column)), None):
            raise PpmlError(
                f"Several pictures share a value of {title_of(doubt)}, so they may be one person's. If it names "
                f"people, pass {argument('person', title_of(doubt))}. If not, name the column that does, or pass "
                f"{argument('per_row', True)}."
            )
        return
    numbers, title = np.concatenate(list(pictures.person_numbers.values())), title_of(pictures.person or "")
    if (numbers < 0).any():
        raise PpmlError(
            f"{(numbers < 0).sum():,} pictures name nobody in {title!r}, the first in row "
            f"{np.argmax(numbers < 0)}. They could all be one person's, so fill it in or remove them. {remedy}"
        )
    if pictures.reading.person is not None:
        return
    if len(numbers) > 1 and not numbers.any():
        raise PpmlError(f"Every picture has the same {title}, as after a careless anonymisation. {remedy}")
    for other in person_columns(pictures.features):
        theirs = person_numbers(pictures.cells(other), other, "different")
        pairs = np.unique(np.stack([theirs, numbers])[:, theirs >= 0], axis=1)
        if len(np.unique(pairs[0])) < pairs.shape[1]:
            raise PpmlError(f"{title} and {title_of(other)} disagree on which pictures are one person's. {remedy}")


def _may_name_people(pictures: "Pictures", column: str) -> bool:
    """Whether a value recurs on several files, in a column that names folders, scans or other numbered things."""
    title, is_id = title_of(column), column == pictures.series or (column.startswith(TAG) and title_of(column) in IDS)
    hints = is_level(column) or column == find_column((pictures.reading.on or "").partition("=")[0], pictures.features)
    hints = hints or any(vocabulary.mentions(title, topic) for topic in ("identifier", "name", "numbered thing"))
    is_spare = column not in (pictures.label, pictures.image, FILE) and isinstance(pictures.features[column], Value)
    if not is_spare or not (is_id or hints):
        return False
    cells = pictures.cells(column)
    files = pictures.cells(FILE) if FILE in pictures.features else range(len(cells))
    counts = Counter(cell for cell, _ in set(zip(cells, files, strict=True)) if cell is not None)
    few = (
        0 if is_id else max(2, len(pictures.classes.names) if pictures.classes else 0)
    )  # as many may be sites or classes
    return len(counts) > few and max(counts.values()) > 1


def refuse_people_as_classes(pictures: "Pictures", label: str) -> None:
    """Where a class is named after its one patient, or there are several classes and hardly any has a second."""
    feature, named = pictures.features[label], person_columns(pictures.features)
    if label in named:
        raise labels.people_as_classes(label)
    known = [column for column in pictures.features if column in (*named, pictures.person, TAG + "PatientName")]
    if hasattr(feature, "feature") or known in ([], [FILE]):
        return
    spelled = dict(enumerate(getattr(feature, "names", ())))
    names = [class_key(label_text(spelled.get(cell, cell))) for cell in pictures.cells(label)]
    for column in known:
        held = defaultdict(set)
        for name, person in zip(names, map(label_text, pictures.cells(column)), strict=True):
            if name and person:
                held[name].add(person.casefold().partition("^")[0])  # of DICOM's Family^Given
        alone = {name: person for name, people in held.items() if len(people) == 1 for person in people}
        is_named = any(
            len(who) > 2 and re.search(rf"(?<![a-z]){re.escape(who)}(?![a-z])", name) for name, who in alone.items()
        )
        fewest = FEWEST_FOLDERS if pictures.label_is_folder else FEWEST_LABELS
        many = len(set(alone.values())) >= fewest and len(alone) >= MOSTLY_ALONE * len(held)
        if is_named or (many and not spelled and pictures.reading.classes is None):
            raise labels.people_as_classes(label)
