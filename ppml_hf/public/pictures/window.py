"""The window: which values of a picture with more than 8 bits become black and white.

A window is held as text, `auto` or `LOW:HIGH`, so that any record can store it. None is the default rule.
"""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppml_hf.public.errors import BadPictureError, PpmlError, argument
from ppml_hf.public.pictures.notices import notice

AUTO = "auto"
WindowLike = str | Sequence[float] | None
Range = tuple[float, float]

# A picture is faint if it spans no more grey levels than this. 14 bits in a 16-bit file span 64.
FAINT_BY_DEFAULT, FAINT_IN_A_WINDOW = 64, 16


def as_window(window: WindowLike) -> str | None:
    """The checked window, in the one spelling that records hold."""
    if window is None:
        return None
    if isinstance(window, str) and window.strip().casefold() == AUTO:
        return AUTO
    return ":".join(repr(end + 0.0).removesuffix(".0") for end in _ends(window))


def _ends(window: str | Sequence[float]) -> Range:
    try:
        low, high = map(float, re.split("[:,]", window) if isinstance(window, str) else window)
    except (TypeError, ValueError):
        low = high = math.nan
    if not 0 < high - low < math.inf:
        raise PpmlError(
            f"{argument('window')} takes `{AUTO}`, or the values for black and white as LOW:HIGH, such as 0:4095."
        )
    return low, high


def in_words(window: str | None) -> str:
    return f"the window {window}" if window else "no window"


def require_same_window(first: str | None, second: str | None, what: str) -> None:
    """`what` reads like "The model and the dataset"."""
    if first != second:
        raise PpmlError(
            f"{what} were made with {in_words(first)} and with {in_words(second)}, so one scan would look different "
            f"in each. Use the same {argument('window')} for both; it leaves 8-bit pictures as they are."
        )


def window_for(given: WindowLike, recorded: str | None) -> str | None:
    """The window of a query: the one that the model was trained with, if it has one."""
    given = as_window(given)
    if given and recorded and given != recorded:
        raise PpmlError(
            f"The model was trained with {in_words(recorded)}, and its queries get the same. "
            f"Leave out {argument('window')}."
        )
    return given or recorded


def own_range(values: NDArray[Any]) -> Range:
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)


def _default_range(values: NDArray[Any], name: str) -> Range:
    low, high = own_range(values)
    full = 1 if values.dtype.kind == "f" else 65535
    if low < 0 or high > full:
        raise BadPictureError(
            f"{name} holds signed, 32-bit or floating-point values, which have no fixed range. Say which are black and "
            f"white with {argument('window', 'LOW:HIGH')}, or use each picture's own with {argument('window', AUTO)}."
        )
    return 0, full


def scaled(values: NDArray[Any], ends: Range) -> NDArray[np.uint8]:
    """From 0 at the low end to 255 at the high one, rounded. A missing value (NaN) is black."""
    low, high = ends
    levels = np.subtract(values, low, dtype=np.float64)
    levels *= 255 / ((high - low) or 1)
    levels += 0.5
    return np.nan_to_num(levels.clip(0, 255, out=levels), copy=False).astype(np.uint8)


def to_levels(values: NDArray[Any], window: str | None, name: str) -> NDArray[np.uint8]:
    """8-bit levels of a deeper picture. Without a window, whole numbers run from 0 to 65,535 and others from 0 to 1."""
    ends = _default_range(values, name) if window is None else own_range(values) if window == AUTO else _ends(window)
    levels = scaled(values, ends)
    check_contrast(values, levels, FAINT_IN_A_WINDOW if window else FAINT_BY_DEFAULT, name)
    return levels


def check_contrast(values: NDArray[Any], levels: NDArray[np.uint8], faint: int, name: str) -> None:
    """Warn where nearly all of a picture falls into a few levels, and held much more than they can show."""
    shares = np.bincount(levels.ravel(), minlength=256).cumsum() / levels.size
    darkest, brightest = np.searchsorted(shares, [0.001, 0.999])  # so that a few stuck pixels do not count
    if brightest - darkest > faint:
        return
    body = (levels >= darkest) & (levels <= brightest)
    if len(np.unique(values[body])) >= 2 * len(np.unique(levels[body])):
        low, high = own_range(values[body])
        notice(
            name,
            "has lost most of its contrast",
            f"Its values, from {low:g} to {high:g}, became the levels {darkest} to {brightest} of 255. Give the range "
            f"that the device fills, such as {argument('window', '0:4095')} for 12 bits, or stretch each picture with "
            f"{argument('window', AUTO)}. Queries must be read as the model's training pictures were.",
        )
