"""Where a picture's bytes lie, what it is called in a message, its limits, and how a decoder's failure reads."""

import errno
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote_from_bytes, unquote_to_bytes

import numpy as np
from PIL import Image

from ppml_hf.errors import BadPictureError, PpmlError, argument, first_line

# A PIL picture, an array, a file, its bytes, or the {"bytes", "path"} cell of an undecoded `datasets.Image` column.
Picture = Image.Image | np.ndarray | Path | bytes | dict[str, Any] | None

# Pillow knows more, but hands some (EPS) to outside programs.
FORMATS = ("BMP", "PNG", "JPEG", "WEBP", "TIFF", "GIF", "AVIF", "JPEG2000", "PPM")
MAX_PIXELS, MAX_FRAMES = 170_000_000, 50_000
_QUOTED = "file://"


def readable(path: str | Path) -> str:
    """A name with any bytes that are not UTF-8 spelled out, so that it can be stored and shown."""
    return os.fsencode(path).decode(errors="backslashreplace")


def path_as_cell(path: Path, frame: int | None = None) -> str:
    """Arrow holds only UTF-8, so any other name goes in as a URL. So does one frame of a file, counted from 1."""
    if frame is None and readable(path) == str(path):
        return str(path)
    return _QUOTED + quote_from_bytes(os.fsencode(path)) + (f"#{frame}" if frame else "")


def _path_of_cell(text: str) -> str:
    quoted = text.startswith(_QUOTED)
    return os.fsdecode(unquote_to_bytes(text.removeprefix(_QUOTED).partition("#")[0])) if quoted else text


def path_of(picture: Picture) -> Path | None:
    """The file on this machine that holds the picture, if one does."""
    if isinstance(picture, dict) and picture.get("bytes") is None and picture.get("path"):
        path = _path_of_cell(picture["path"])
        return None if "://" in path else Path(path)
    return picture if isinstance(picture, Path) else None


def frame_of(picture: Picture) -> int | None:
    text = (picture.get("path") or "") if isinstance(picture, dict) else ""
    number = text.partition("#")[2] if text.startswith(_QUOTED) else ""
    return int(number) if number.isdecimal() else None


def name_of(picture: Picture, otherwise: str = "The picture") -> str:
    if isinstance(picture, dict) and picture.get("path"):
        return readable(_path_of_cell(picture["path"])) + (f"#{frame}" if (frame := frame_of(picture)) else "")
    return readable(picture) if isinstance(picture, Path) else otherwise


def open_file(picture: Picture) -> IO[bytes]:
    if isinstance(picture, dict):
        path = _path_of_cell(picture.get("path") or "")
        if picture.get("bytes") is None and "://" in path:  # a Hub dataset of loose files
            from datasets.utils.file_utils import xopen

            with xopen(path, "rb") as remote:
                return io.BytesIO(remote.read())
        picture = picture.get("bytes") or (Path(path) if path else None)
    if isinstance(picture, bytes):
        return io.BytesIO(picture)
    if not isinstance(picture, Path):
        raise ValueError("there is none")
    if not stat.S_ISREG(picture.stat().st_mode):  # opening a named pipe would wait for ever
        raise ValueError("it is a folder, pipe or device, and not a regular file")
    return picture.open("rb")


def too_large(name: str) -> BadPictureError:
    return BadPictureError(f"{name} has more than the limit of {MAX_PIXELS:,} pixels. Scale it down.")


def check_size(width: int, height: int, name: str) -> None:
    if width * height > MAX_PIXELS:
        raise too_large(name)


def frame_index(frame: int | None, count: int, name: str) -> int:
    """The frame's place from 0. A file of several frames is no picture until one is chosen."""
    if count > MAX_FRAMES:
        raise BadPictureError(f"{name} has more than the limit of {MAX_FRAMES:,} frames.")
    if frame is None and count > 1:
        raise BadPictureError(
            f"{name} holds {count:,} pages or frames, and one picture is expected here. "
            f"Read it as part of a folder or dataset, with {argument('frames', 'all')}."
        )
    return (frame or 1) - 1


@contextmanager
def extra(called: str, name: str, kind: str) -> Iterator[None]:
    """Around the import of a decoder that is installed only on request. The picture may be sound, so is not skipped."""
    try:
        yield
    except ImportError:
        raise PpmlError(
            f"{name} is {kind}, which needs the `{called}` extra: pip install 'ppml-hf[{called}]'."
        ) from None


def is_out_of_memory(error: Exception) -> bool:
    """Pillow's decoders and libheif report it in words."""
    text = str(error).casefold()
    return (
        isinstance(error, MemoryError)
        or getattr(error, "errno", None) == errno.ENOMEM
        or any(sign in text for sign in ("out of memory", "memory allocation"))
    )


@contextmanager
def naming_failures(name: str) -> Iterator[None]:
    """Turn whatever a decoder raises inside the block into an error with the picture's name."""
    try:
        yield
    except PpmlError:
        raise
    except Image.DecompressionBombError:
        raise too_large(name) from None
    except Image.UnidentifiedImageError:
        raise BadPictureError(f"{name} is corrupt, or is none of {', '.join(FORMATS)}, HEIC, DICOM.") from None
    except Exception as error:  # decoders raise nearly anything on damaged data
        if is_out_of_memory(error):  # the picture may be sound, so it is never skipped
            raise PpmlError(
                f"There is not enough memory to read {name}. Free some, or work on fewer pictures at once."
            ) from None
        reason = getattr(error, "strerror", None) or first_line(error)
        raise BadPictureError(f"{name} cannot be read as a picture: {reason.rstrip('.')}.") from None


@contextmanager
def opened(picture: Picture, name: str) -> Iterator[Image.Image]:
    """A picture as Pillow opens it, with nothing converted."""
    with naming_failures(name):
        if isinstance(picture, Image.Image | np.ndarray):
            yield picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
            return
        with open_file(picture) as file:
            image = Image.open(file, formats=FORMATS)
            check_size(*image.size, name)
            yield image
