"""Bringing a picture of more than 8 bits to 256 levels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppml_hf.data.pictures.rendering import AUTO, FIRST_EDITION, HEADER, Range, Rendering, window_ends
from ppml_hf.errors import BadPictureError, argument

# A picture is faint if it spans no more grey levels than this. 14 bits in a 16-bit file span 64, as do 10 read as 12.
FAINT_BY_DEFAULT, FAINT_IN_A_WINDOW = 64, 16
ALL_16_BITS = "0:65535"
TWELVE_BITS, SIXTEEN_BITS = 2**12 - 1, 2**16 - 1
STUCK = 0.001  # the share of pixels at either end that may be stuck, and does not count


def own_range(values: NDArray[Any]) -> Range:
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    return (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)


def scaled(values: NDArray[Any], ends: Range) -> NDArray[np.uint8]:
    """From 0 at the low end to 255 at the high one, rounded. A missing value (NaN) is black."""
    low, high = ends
    levels = np.subtract(values, low, dtype=np.float64)
    levels *= 255 / ((high - low) or 1)
    levels += 0.5
    return np.fmin(np.fmax(levels, 0, out=levels), 255, out=levels).astype(np.uint8)


def given_range(rendering: Rendering, values: NDArray[Any]) -> Range | None:
    if rendering.window in (None, HEADER):
        return None
    return own_range(values) if rendering.window == AUTO else window_ends(rendering.window or "")


def to_levels(values: NDArray[Any], rendering: Rendering, name: str) -> NDArray[np.uint8]:
    """8-bit levels of a deeper picture, whose file does not say which values are black and white."""
    given = given_range(rendering, values)
    levels = scaled(values, given or _default_range(values, rendering, name))
    if rendering.window != AUTO:
        check_contrast(values, levels, FAINT_IN_A_WINDOW if given else FAINT_BY_DEFAULT, rendering, name)
    return levels


def _default_range(values: NDArray[Any], rendering: Rendering, name: str) -> Range:
    """Floats run from 0 to 1. Whole numbers have 12 bits if they fit in them, and otherwise 16."""
    low, high = own_range(values)
    if values.dtype.kind == "f":
        full = 1
    elif high <= TWELVE_BITS and rendering.edition != FIRST_EDITION:
        full = TWELVE_BITS
    else:
        full = SIXTEEN_BITS
    if low < 0 or high > full:
        raise BadPictureError(
            f"{name} holds signed, 32-bit or floating-point values, which have no fixed range. Say which are black and "
            f"white with {argument('window', 'LOW:HIGH')}, or use each picture's own with {argument('window', AUTO)}."
        )
    return 0, full


def check_contrast(
    values: NDArray[Any], levels: NDArray[np.uint8], faint: int, rendering: Rendering, name: str
) -> None:
    """Refuse a picture that falls nearly whole into a few levels, and held much more than they can show."""
    shares = np.bincount(levels.ravel(), minlength=256).cumsum() / levels.size
    darkest, brightest = np.searchsorted(shares, [STUCK, 1 - STUCK])
    if brightest - darkest > faint:
        return
    body = (levels >= darkest) & (levels <= brightest)
    if len(np.unique(values[body])) < 2 * len(np.unique(levels[body])):
        return
    remedy = (
        f"Give the range that the device fills, such as {argument('window', '0:1023')} for 10 bits, or stretch each "
        f"picture with {argument('window', AUTO)}."
    )
    if rendering.edition == FIRST_EDITION:  # its record does not say whether the training pictures were crushed too
        if rendering.window == ALL_16_BITS:
            return
        if not rendering.window:
            remedy = (
                f"The model is from ppml-hf 0.2. If it was trained on such files, keep its reading with "
                f"{argument('window', ALL_16_BITS)}. If it was trained on 8-bit ones, give the range that the device "
                f"fills, such as {argument('window', '0:4095')}."
            )
    low, high = own_range(values[body])
    raise BadPictureError(
        f"{name} would lose most of its contrast: with {rendering}, its values from {low:g} to {high:g} become the "
        f"levels {darkest} to {brightest} of 255. {remedy}"
    )
