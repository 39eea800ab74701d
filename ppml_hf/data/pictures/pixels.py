"""From a picture as people store it to RGB pixels, and from pixels to lossless bytes."""

import base64
import io
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from ppml_hf.data.pictures.decoding import is_for_pillow, plain_image
from ppml_hf.data.pictures.files import Picture, name_of, naming_failures, opened
from ppml_hf.data.pictures.rendering import DEFAULT, Rendering
from ppml_hf.encrypted.descriptor import COLUMN, Descriptor
from ppml_hf.errors import PpmlError

Pixels = NDArray[np.uint8]


class Encoding(StrEnum):
    """Both stay lossless when `datasets` saves a decoded picture again; lossless WebP would not."""

    BMP = "bmp"
    PNG = "png"


def resized_image(
    picture: Picture, size: int, name: str = "The picture", rendering: Rendering = DEFAULT
) -> Image.Image:
    """The upright RGB picture, resized as ViT's own processor does it."""
    image = plain_image(picture, name, rendering)
    with naming_failures(name_of(picture, name)):
        return image.resize((size, size), Image.Resampling.BILINEAR)


def plain_pixels(picture: Picture, size: int, name: str = "The picture", rendering: Rendering = DEFAULT) -> Pixels:
    return np.asarray(resized_image(picture, size, name, rendering))


def encrypted_pixels(picture: Picture, size: int, name: str = "The picture") -> Pixels:
    """The stored values of an encrypted picture, which nothing may resize or convert."""
    if isinstance(picture, dict):
        picture = picture.get("bytes")  # another party wrote the row, so its path is never followed
    name = name_of(picture, name)
    with opened(picture, name) as image:
        if image.size != (size, size) or image.mode != "RGB" or image.format == "JPEG":
            raise PpmlError(
                f"{name} is a {image.width}×{image.height} {image.mode} {image.format or 'picture'}, but was "
                f"encrypted as lossless {size}×{size} RGB. Something converted it since; encrypt the original again."
            )
        return np.asarray(image)


def embedded_descriptor(picture: Picture) -> Descriptor | None:
    """The descriptor in an encrypted PNG's text chunk."""
    if not is_for_pillow(picture):
        return None
    with opened(picture, name_of(picture)) as image:
        return Descriptor.from_json(image.info[COLUMN]) if COLUMN in image.info else None


def has_metadata(picture: Picture) -> bool:
    with opened(picture, name_of(picture)) as image:
        image.load()
        return image.format not in ("BMP", "PNG") or bool(image.info.keys() - {COLUMN, "dpi", "compression"})


def record_chunk(record: str | None) -> PngImagePlugin.PngInfo:
    """The `pnginfo` with which a PNG carries a descriptor's text, or nothing."""
    chunks = PngImagePlugin.PngInfo()
    if record:
        chunks.add_text(COLUMN, record)
    return chunks


def encode(pixels: Pixels, encoding: Encoding = Encoding.BMP, descriptor: Descriptor | None = None) -> bytes:
    """New bytes that hold the pixels and, in a PNG, the descriptor. No metadata of the source can reach them."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(
        buffer, encoding.name, pnginfo=record_chunk(descriptor.to_json() if descriptor else None)
    )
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
