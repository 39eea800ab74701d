"""From a picture as people store it to RGB pixels, and from pixels to lossless bytes."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, PngImagePlugin

from ppml_hf.public.encrypted.descriptor import COLUMN, Descriptor
from ppml_hf.public.errors import BadPictureError, PpmlError, first_line

Pixels = NDArray[np.uint8]
# A PIL picture, a file, its bytes, or the {"bytes", "path"} cell of an undecoded `datasets.Image` column.
Picture = Image.Image | Path | bytes | dict[str, Any] | None

MAX_PIXELS = 170_000_000
# Pillow knows more, but hands some (EPS) to outside programs.
FORMATS = ("BMP", "PNG", "JPEG", "WEBP", "TIFF", "GIF", "AVIF", "JPEG2000", "PPM")


class Encoding(StrEnum):
    """Both stay lossless when `datasets` saves a decoded picture again; lossless WebP would not."""

    BMP = "bmp"
    PNG = "png"


def name_of(picture: Picture, otherwise: str = "The picture") -> str:
    if isinstance(picture, dict):
        return picture.get("path") or otherwise
    return str(picture) if isinstance(picture, Path) else otherwise


@contextmanager
def _opened(picture: Picture, name: str) -> Iterator[Image.Image]:
    """Open a picture, and turn whatever its decoder raises inside the block into an error with its name."""
    try:
        if isinstance(picture, Image.Image):
            yield picture
            return
        with Image.open(_file(picture), formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except PpmlError:
        raise
    except Image.DecompressionBombError:
        raise BadPictureError(f"{name} has more than the limit of {MAX_PIXELS:,} pixels. Scale it down.") from None
    except Image.UnidentifiedImageError:
        raise BadPictureError(f"{name} is corrupt, or is none of {', '.join(FORMATS)}.") from None
    except Exception as error:  # decoders raise nearly anything on damaged data
        raise BadPictureError(f"{name} cannot be read as a picture: {first_line(error)}.") from None


def _file(picture: Picture) -> Path | io.BytesIO:
    if isinstance(picture, dict):
        path = picture.get("path")
        if picture.get("bytes") is None and path and "://" in path:  # a Hub dataset of loose files
            from datasets.utils.file_utils import xopen

            with xopen(path, "rb") as remote:
                return io.BytesIO(remote.read())
        picture = picture.get("bytes") or (Path(path) if path else None)
    if isinstance(picture, bytes):
        return io.BytesIO(picture)
    if isinstance(picture, Path):
        return picture
    raise ValueError("there is none")


def _rgb(image: Image.Image) -> Image.Image:
    if image.getexif().get(Image.ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode == "F" or image.mode.startswith("I"):
        grey = np.asarray(image)
        if image.mode == "F" or grey.min() < 0 or grey.max() > 65535:
            raise ValueError("its values have no fixed range; save it with 8 or 16 bits")
        image = Image.fromarray(((grey.astype(np.uint32) + 128) // 257).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def plain_pixels(picture: Picture, size: int, name: str = "The picture") -> Pixels:
    """Upright RGB pixels, resized as ViT's own processor does it."""
    name = name_of(picture, name)
    with _opened(picture, name) as image:
        if COLUMN in image.info:
            under = Descriptor.from_json(image.info[COLUMN]).key_id
            raise PpmlError(f"{name} is already encrypted, under key {under}. Use the plain picture.")
        return np.asarray(_rgb(image).resize((size, size), Image.Resampling.BILINEAR))


def encrypted_pixels(picture: Picture, size: int, name: str = "The picture") -> Pixels:
    """The stored values of an encrypted picture, which nothing may resize or convert."""
    if isinstance(picture, dict):
        picture = picture.get("bytes")  # another party wrote the row, so its path is never followed
    name = name_of(picture, name)
    with _opened(picture, name) as image:
        if image.size != (size, size) or image.mode != "RGB" or image.format == "JPEG":
            raise PpmlError(
                f"{name} is a {image.width}×{image.height} {image.mode} {image.format or 'picture'}, but was "
                f"encrypted as lossless {size}×{size} RGB. Something converted it since; encrypt the original again."
            )
        return np.asarray(image)


def embedded_descriptor(picture: Picture) -> Descriptor | None:
    """The descriptor in an encrypted PNG's text chunk."""
    with _opened(picture, name_of(picture)) as image:
        return Descriptor.from_json(image.info[COLUMN]) if COLUMN in image.info else None


def has_metadata(picture: Picture) -> bool:
    with _opened(picture, name_of(picture)) as image:
        image.load()
        return image.format not in ("BMP", "PNG") or bool(image.info.keys() - {COLUMN, "dpi", "compression"})


def encode(pixels: Pixels, encoding: Encoding = Encoding.BMP, descriptor: Descriptor | None = None) -> bytes:
    """New bytes that hold the pixels and, in a PNG, the descriptor. No metadata of the source can reach them."""
    chunks = PngImagePlugin.PngInfo()
    if descriptor:
        chunks.add_text(COLUMN, descriptor.to_json())
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, encoding.name, pnginfo=chunks)
    return buffer.getvalue()


def sample_photographs() -> dict[str, Image.Image]:
    """The two public photographs that scikit-learn ships, cut square."""
    from sklearn.datasets import load_sample_images

    temple, flower = load_sample_images().images
    return {"a temple": Image.fromarray(temple[:, :427]), "a flower": Image.fromarray(flower[:, 107:534])}


def data_url(picture: Pixels | bytes) -> str:
    """Pixels, or a PNG's bytes, for a self-contained page."""
    png = picture if isinstance(picture, bytes) else encode(picture, Encoding.PNG)
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def to_blocks(pixels: NDArray[Any], patch_size: int) -> NDArray[Any]:
    """(..., S, S, 3) to (..., N, L): blocks row by row, and their values by row, column and channel."""
    *lead, size, _, _ = pixels.shape
    side = size // patch_size
    grid = pixels.reshape(*lead, side, patch_size, side, patch_size * 3)
    return grid.swapaxes(-3, -2).reshape(*lead, side * side, -1)


def from_blocks(blocks: NDArray[Any], patch_size: int) -> NDArray[Any]:
    *lead, count, _ = blocks.shape
    side = round(count**0.5)
    grid = blocks.reshape(*lead, side, side, patch_size, patch_size * 3)
    return grid.swapaxes(-3, -2).reshape(*lead, side * patch_size, side * patch_size, 3)
