"""How a picture's values became the pixels that a model sees. Datasets, releases and models record it."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from ppml_hf.errors import PpmlError, argument
from ppml_hf.storage.records import Record, checked, plain

# Edition 1 scales every 16-bit file from 0:65535, and shows CT by its header's window. Stored models keep it.
# Edition 0 marks ordinary 8-bit pictures, which every edition reads alike.
ANY_EDITION, FIRST_EDITION, EDITION = 0, 1, 2
AUTO, HEADER = "auto", "header"
CT_WINDOWS = {"lung": "-1350:150", "soft-tissue": "-160:240", "brain": "0:80", "bone": "-500:1300"}
MAX_BOXES = 8

Range = tuple[float, float]
Box = tuple[float, float, float, float]  # left, top, right and bottom, in percent of the upright picture
WindowLike = str | Sequence[float] | None
MaskLike = str | Sequence[float] | Sequence[str | Sequence[float]] | None


class Rendering(Record, frozen=True):
    window: str | None = None  # `auto`, `header` or `LOW:HIGH`
    mask: tuple[Box, ...] | None = None  # no boxes: the owner says that burned-in text names nobody
    edition: int = EDITION

    def __post_init__(self) -> None:
        if not ANY_EDITION <= self.edition <= EDITION:
            raise ValueError("Its pictures were read by rules that this version of ppml-hf does not know")
        if self.window != as_window(self.window) or (self.mask and self.mask != as_mask(self.mask)):
            raise ValueError("Its window or mask is not spelled as ppml-hf writes it")

    @classmethod
    def of(cls, window: WindowLike = None, mask: MaskLike = None) -> "Rendering":
        return cls(as_window(window), as_mask(mask))

    @classmethod
    def read(cls, value: Any) -> "Rendering":
        """What `stored` gave. A window's text alone, or nothing, is what the first edition recorded."""
        record = {"window": value, "edition": FIRST_EDITION} if value is None or isinstance(value, str) else value
        return checked(record, cls, "The record of how pictures were read", "Restore it, or upgrade ppml-hf.")

    @property
    def stored(self) -> dict[str, Any]:
        mask = {"mask": [list(box) for box in self.mask]} if self.mask else {}
        return {name: value for name, value in plain(self).items() if name != "mask" and value is not None} | mask

    @property
    def is_default(self) -> bool:
        return not (self.window or self.mask)

    def for_query(self, given: "Rendering") -> "Rendering":
        """How a model's queries are read: as its training pictures were, and with any further boxes masked."""
        if given.window and self.window and given.window != self.window:
            raise PpmlError(
                f"The model was trained with the window {self.window}, and its queries get the same. "
                f"Leave out {argument('window')}."
            )
        mask = as_mask([*self.mask, *(given.mask or ())]) if self.mask else given.mask
        return Rendering(given.window or self.window, mask, self.edition)

    def for_training(self, given: "Rendering") -> "Rendering":
        """The same for pictures that the model goes on to learn from, which settle its edition."""
        return replace(self.for_query(given), edition=self.edition or EDITION)

    def __str__(self) -> str:
        boxes = " and ".join(",".join(f"{edge:g}" for edge in box) for box in self.mask or ())
        window = f"the window {self.window}" if self.window else "no window"
        return f"{window} and the mask {boxes}" if boxes else window


def common(renderings: Iterable[Rendering], what: str) -> Rendering:
    """The one rendering of pictures that are used together. `what` reads like "The model and the dataset"."""
    first, *others = found = list(renderings)
    for other in others:
        if (first.window, first.mask or None) != (other.window, other.mask or None):
            raise PpmlError(
                f"{what} were made with {first} and with {other}, so one scan would look different in each. "
                f"Use the same {argument('window' if first.window != other.window else 'mask')} for both."
            )
    editions = {rendering.edition for rendering in found}
    if {FIRST_EDITION, EDITION} <= editions and not first.window:  # a window leaves the editions nothing to choose
        raise PpmlError(
            f"{what} were made by ppml-hf 0.2 and by a later version, which reads CT and 12-bit scans differently. "
            "Make the older one again with this version."
        )
    return replace(first, mask=first.mask or None, edition=max(editions))


def as_window(window: WindowLike) -> str | None:
    """The checked window, in the one spelling that records hold."""
    if window is None:
        return None
    if isinstance(window, str) and (word := window.strip().casefold()) in (AUTO, HEADER, *CT_WINDOWS):
        return CT_WINDOWS.get(word, word)
    return ":".join(repr(end + 0.0).removesuffix(".0") for end in window_ends(window))


def window_ends(window: str | Sequence[float]) -> Range:
    try:
        low, high = map(float, re.split("[:,]", window) if isinstance(window, str) else window)
    except (TypeError, ValueError):
        low = high = math.nan
    if not 0 < high - low < math.inf:
        raise PpmlError(
            f"{argument('window')} takes the values for black and white as LOW:HIGH, such as 0:4095, or one of "
            f"{', '.join([AUTO, HEADER, *CT_WINDOWS])}."
        )
    return low, high


def as_mask(mask: MaskLike) -> tuple[Box, ...] | None:
    """The checked boxes, each once and in order."""
    if mask is None:
        return None
    several = isinstance(mask, list | tuple) and not any(isinstance(edge, int | float) for edge in mask)
    parts: Any = mask if several else [mask]
    boxes = sorted({_box(part) for part in parts if part != "none"})
    if len(boxes) > MAX_BOXES:
        raise PpmlError(f"{argument('mask')} takes at most {MAX_BOXES} boxes.")
    return tuple(boxes) if parts else None


def _box(box: str | Sequence[float]) -> Box:
    try:
        if isinstance(box, str) and (strip := re.fullmatch(r"(top|bottom|left|right):(.+?)%?", box.strip().casefold())):
            size = float(strip[2])
            sides = {"top": (0, 0, 100, size), "bottom": (0, 100 - size, 100, 100)}
            box = (sides | {"left": (0, 0, size, 100), "right": (100 - size, 0, 100, 100)})[strip[1]]
        left, top, right, bottom = (round(float(edge), 2) for edge in (box.split(",") if isinstance(box, str) else box))
    except (TypeError, ValueError):
        left = top = right = bottom = math.nan
    is_inside = 0 <= left < right <= 100 and 0 <= top < bottom <= 100
    looks_like_fractions = right <= 1 or bottom <= 1  # as percent, such a box would hide nothing
    if not is_inside or looks_like_fractions:
        raise PpmlError(
            f"{argument('mask')} takes a strip, such as top:12, or a box as LEFT,TOP,RIGHT,BOTTOM, such as 0,0,40,15. "
            "Both are in percent of the picture, from 2 to 100."
        )
    return left, top, right, bottom


DEFAULT, ORDINARY = Rendering(), Rendering(edition=ANY_EDITION)
