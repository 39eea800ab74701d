"""Where a picture's bytes lie, what it is called in a message, and how a decoder's failure reads."""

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

from ppml_hf.public.errors import BadPictureError, PpmlError, first_line
from ppml_hf.public.pictures import limits

# A PIL picture, an array, a file, its bytes, or the {"bytes", "path"} cell of an undecoded `datasets.Image` column.
Picture = Image.Image | np.ndarray | Path | bytes | dict[str, Any] | None

# Pillow knows more, but hands some (EPS) to outside programs.
FORMATS = ("BMP", "PNG", "JPEG", "WEBP", "TIFF", "GIF", "AVIF", "JPEG2000", "PPM")
_QUOTED = "file://"


def readable(path: str | Path) -> str:
    """A name with any bytes that are not UTF-8 spelled out, so that it can be stored and shown."""
    return os.fsencode(path).decode(errors="backslashreplace")


def path_as_cell(path: Path) -> str:
    """Arrow holds only UTF-8, so any other name goes in as a URL."""
    return str(path) if readable(path) == str(path) else _QUOTED + quote_from_bytes(os.fsencode(path))


def _path_of_cell(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text.removeprefix(_QUOTED))) if text.startswith(_QUOTED) else text


def name_of(picture: Picture, otherwise: str = "The picture") -> str:
    if isinstance(picture, dict) and picture.get("path"):
        return readable(_path_of_cell(picture["path"]))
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
        raise limits.too_large(name) from None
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
            limits.check_size(*image.size, name)
            yield image
