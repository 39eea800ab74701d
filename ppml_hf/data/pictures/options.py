"""The options of everything that reads plain pictures."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypedDict

from ppml_hf.data.pictures.rendering import MaskLike, Rendering, WindowLike
from ppml_hf.errors import PpmlError, argument
from ppml_hf.storage.column_names import folded


class RenderingOptions(TypedDict, total=False):
    window: WindowLike
    mask: MaskLike


class _Selection(RenderingOptions, total=False):
    """A function cannot name an argument that its `**reading` has too, so the options come in several sets."""

    multi_label: bool
    renaming: Mapping[str, Any] | str | Path | None
    skip_unlisted: bool
    label_column: str | None
    image_column: str | None
    labels: str | Path | None
    on: str | None
    sheet: str | int | None
    split_by: str | None
    person: str | None
    per_row: bool
    near_ids: Literal["same", "different"] | None
    series: str | None
    frames: str | int | None
    skip_bad: bool
    num_proc: int


class PictureOptionsButHub(_Selection, total=False):
    classes: Sequence[str] | None


class PictureOptionsButClasses(_Selection, total=False):
    revision: str | None
    token: str | None


class PictureOptions(PictureOptionsButClasses, total=False):
    """The fields of `PictureReading`, as the keywords of a function. A test holds that the two agree."""

    classes: Sequence[str] | None


@dataclass(frozen=True, kw_only=True)
class PictureReading:
    """How to read pictures. Each function that takes pictures takes these options as keywords.

    Args:
        classes: The public list of classes, or of findings.
        multi_label: A picture has any number of findings, as in `Atelectasis|Mass`. A column of lists implies it, and
            so does a column for each of `classes`.
        renaming: A map from your labels to the shared classes, or its YAML file: `{"No_findings": "normal"}`. As for a
            table, the pairs may stand under `values` and the label's column.
        skip_unlisted: Leave out the pictures that `classes` or `labels` do not list, even where that looks like a slip.
        label_column: The column that holds the labels, "none", or one column for each finding as "A,B".
        image_column: The column that holds the pictures, if several could.
        labels: A table of labels, such as an xlsx or CSV file, to join to the pictures.
        on: The column of `labels` that names a DICOM tag's value, a folder or a file. "MRN=PatientID" says which.
        sheet: The sheet of `labels`, where its workbook has several.
        split_by: A column or DICOM tag that holds train, validation or test. With "InstitutionName=North", the
            pictures that have this value are the test split.
        person: The column, folder level or DICOM tag that names each picture's person. A column such as `patient_id`,
            or DICOM's PatientID, is found unasked.
        per_row: Treat each picture as a person of its own. A person with m pictures is then protected by m·ε only.
        near_ids: Whether ids that nearly match, such as P001 and P1, are the "same" or "different".
        series: The column, folder level or DICOM tag that names each picture's series.
        frames: Which frames of a loop or stack to take: "all", "first", "middle", "last", a count of evenly spaced
            ones, or a range such as "10-20".
        window: For scans of more than 8 bits, the values that become black and white: a range such as `(0, 4095)`,
            "auto" for each picture's own, "header" for a DICOM file's own, or for CT "lung", "soft-tissue", "brain" or
            "bone".
        mask: What to black out, such as burned-in text: "top:12", a box `(left, top, right, bottom)`, both in percent,
            or a list of these. "none" says that burned-in text names nobody.
        skip_bad: Leave out and list unreadable pictures, instead of stopping at the first.
        num_proc: How many pictures to work on at once.
        revision: For a dataset on the Hub, its branch, tag or commit.
        token: For a private dataset on the Hub, if you are not logged in.

    Example:
        >>> print(ppml_hf.PictureReading(window="lung", mask="top:12").rendering)
        the window -1350:150 and the mask 0,0,100,12
    """

    classes: Sequence[str] | None = None
    multi_label: bool = False
    renaming: Mapping[str, Any] | str | Path | None = None
    skip_unlisted: bool = False
    label_column: str | None = None
    image_column: str | None = None
    labels: str | Path | None = None
    on: str | None = None
    sheet: str | int | None = None
    split_by: str | None = None
    person: str | None = None
    per_row: bool = False
    near_ids: Literal["same", "different"] | None = None
    series: str | None = None
    frames: str | int | None = None
    window: WindowLike = None
    mask: MaskLike = None
    skip_bad: bool = False
    num_proc: int = 1
    revision: str | None = None
    token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        Rendering.of(self.window, self.mask)
        self.frames_of(1)
        if self.person is not None and self.per_row:
            raise PpmlError(f"Pass {argument('person')} or {argument('per_row', True)}, and not both.")
        if self.labels is None and (self.on is not None or self.sheet is not None):
            raise PpmlError(f"{argument('on')} and {argument('sheet')} belong to a table. Pass {argument('labels')}.")
        if self.classes is not None:
            given = self.classes.split(",") if isinstance(self.classes, str) else self.classes
            names = tuple(str(name).strip() for name in given)
            if len(set(map(folded, names))) < max(len(names), 2) or "" in names:
                raise PpmlError(f"{argument('classes')} takes two or more names that differ, such as benign,malignant.")
            object.__setattr__(self, "classes", names)

    @property
    def rendering(self) -> Rendering:
        return Rendering.of(self.window, self.mask)

    def frames_of(self, count: int) -> Sequence[int]:
        """Which of a file's frames are taken, counted from 1. A file of one frame is always taken."""
        choice = "all" if self.frames is None else str(self.frames).strip().casefold()
        named = {"all": range(1, count + 1), "first": [1], "middle": [count // 2 + 1], "last": [count]}
        if choice in named:
            return named[choice]
        if re.fullmatch(r"[1-9]\d{0,8}", choice):
            taken = min(int(choice), count)
            return [(2 * part + 1) * count // (2 * taken) + 1 for part in range(taken)]
        if (ends := re.fullmatch(r"([1-9]\d{0,8})-(\d{1,9})", choice)) and int(ends[1]) <= int(ends[2]):
            return range(int(ends[1]), min(int(ends[2]), count) + 1) if count > 1 else [1]
        raise PpmlError(f"{argument('frames')} takes all, first, middle, last, a count, or a range such as 10-20.")
