"""The cipher and the BMP encoder as one gather, from Pillow's memory straight into the file's bytes."""

from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from ppml_hf.owner.encrypted.cipher import encrypt_pixels
from ppml_hf.owner.encrypted.key import Key
from ppml_hf.public.pictures.pixels import encode


def has_plain_rows(key: Key) -> bool:
    """Whether BMP stores rows of the key's size with no padding, which a gather cannot supply."""
    return key.geometry.image_size % 4 == 0


@lru_cache(maxsize=8)
def _plan(key: Key) -> tuple[bytes, pa.Array]:
    """The file's header, and the source of each byte after it. Pillow has four bytes a pixel; BMP is bottom-up BGR."""
    size = key.geometry.image_size
    positions = np.arange(size * size * 4, dtype=np.uint32).reshape(size, size, 4)[..., :3]
    sources = encrypt_pixels(positions, key)[::-1, :, ::-1].ravel()
    return encode(np.zeros((size, size, 3), np.uint8))[: -len(sources)], pa.array(sources)


def encrypted_bmp(image: Image.Image, key: Key) -> bytes:
    """The very bytes of `encode(encrypt_pixels(np.asarray(image), key))`, for an RGB picture of the key's size."""
    header, sources = _plan(key)
    values = pa.array(image).values
    assert image.mode == "RGB" and len(values) * 3 == len(sources) * 4  # so the gather need check no index
    gathered = pc.take(values, sources, boundscheck=False)
    return b"".join((header, gathered.buffers()[1][: len(sources)]))
