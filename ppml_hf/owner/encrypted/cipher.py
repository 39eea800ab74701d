"""Block and pixel permutation, composed into one gather."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppml_hf.owner.encrypted.key import Key
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.pictures.pixels import Pixels, from_blocks, to_blocks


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
