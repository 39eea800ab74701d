"""A pydicom plugin for lossless and 12-bit JPEG. pydicom finds it, and these two names, by the module's path."""

from typing import Any

import imagecodecs
import numpy as np


def is_available(syntax: str) -> bool:
    return True


def decode_frame(data: bytes, runner: Any) -> bytes:
    """The stored values, with no change of colour space: pydicom makes that, as the file's tags say."""
    is_colour = runner.samples_per_pixel > 1
    shape = (runner.rows, runner.columns, 3) if is_colour else (runner.rows, runner.columns)
    space = "RGB" if is_colour else None
    runner.set_option("planar_configuration", 0)

    def decoded(bits: int) -> Any:  # into an array of the declared size, which a damaged frame cannot outgrow
        out = np.empty(shape, f"u{bits // 8}")
        return imagecodecs.jpeg8_decode(data, colorspace=space, outcolorspace=space, out=out)

    try:
        values = decoded(runner.bits_allocated)
    except ValueError:  # some files allot 16 bits to a JPEG of 8
        values = decoded(8)
    return values.astype(f"<u{runner.bits_allocated // 8}").tobytes()
