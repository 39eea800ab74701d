"""Block and pixel permutation, composed into one gather."""

from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from PIL import Image

from ppml_hf.data.pictures.pixels import Pixels, encode, from_blocks, to_blocks
from ppml_hf.encrypted.owner.key import Key
from ppml_hf.errors import PpmlError


@lru_cache(maxsize=8)
def _index(key: Key, inverse: bool) -> NDArray[np.intp]:
    """Where each output value comes from: the cipher applied to a picture of its own positions."""
    size, patch = key.geometry.image_size, key.geometry.patch_size
    positions = to_blocks(np.arange(size * size * 3).reshape(size, size, 3), patch)
    index = from_blocks(positions[np.ix_(key.block_order(), key.value_order())], patch).ravel()
    return np.argsort(index) if inverse else index


def _gather(pixels: NDArray[Any], key: Key, inverse: bool) -> NDArray[Any]:
    size = key.geometry.image_size
    if pixels.shape[-3:] != (size, size, 3):
        raise PpmlError(f"The key takes pictures of shape {(size, size, 3)}, not {pixels.shape}.")
    flat = pixels.reshape(*pixels.shape[:-3], size * size * 3)
    return flat.take(_index(key, inverse), axis=-1, mode="wrap").reshape(pixels.shape)


def encrypt_pixels(pixels: NDArray[Any], key: Key) -> NDArray[Any]:
    """One (S, S, 3) picture, or a stack of them."""
    return _gather(pixels, key, inverse=False)


def decrypt_pixels(pixels: Pixels, key: Key) -> Pixels:
    return _gather(pixels, key, inverse=True)


def has_plain_rows(key: Key) -> bool:
    """Whether BMP stores rows of the key's size with no padding, which a gather cannot supply."""
    return key.geometry.image_size % 4 == 0


@lru_cache(maxsize=8)
def _bmp_plan(key: Key) -> tuple[bytes, pa.Array]:
    """The file's header, and the source of each byte after it. Pillow has four bytes a pixel; BMP is bottom-up BGR."""
    size = key.geometry.image_size
    positions = np.arange(size * size * 4, dtype=np.uint32).reshape(size, size, 4)[..., :3]
    sources = encrypt_pixels(positions, key)[::-1, :, ::-1].ravel()
    return encode(np.zeros((size, size, 3), np.uint8))[: -len(sources)], pa.array(sources)


def encrypted_bmp(image: Image.Image, key: Key) -> bytes:
    """The bytes of `encode(encrypt_pixels(np.asarray(image), key))`, by one gather from Pillow's own memory."""
    header, sources = _bmp_plan(key)
    values = pa.array(image).values
    assert image.mode == "RGB" and len(values) * 3 == len(sources) * 4  # so the gather need check no index
    gathered = pc.take(values, sources, boundscheck=False)
    return b"".join((header, gathered.buffers()[1][: len(sources)]))
