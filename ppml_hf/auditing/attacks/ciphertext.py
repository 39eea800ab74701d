"""The key from encrypted pictures alone."""

from itertools import permutations

import numpy as np

from ppml_hf.auditing.attacks.guess import Guess, turns
from ppml_hf.auditing.attacks.jigsaw import arrange_blocks
from ppml_hf.auditing.attacks.values import arrange_values
from ppml_hf.data.pictures.pixels import Pixels, to_blocks
from ppml_hf.encrypted.geometry import Geometry

TURN_SAMPLE = 16  # pictures: enough to see under which turn of the blocks their edges meet


def guess_from_ciphertext(encrypted: Pixels, geometry: Geometry) -> Guess:
    """`encrypted` is a stack of pictures, and `geometry` is public."""
    blocks = to_blocks(encrypted, geometry.patch_size)
    if geometry.fixed_pixels == geometry.values:
        values = np.arange(geometry.values).reshape(geometry.patch_size, geometry.patch_size, 3)
    else:
        values = arrange_values(blocks.reshape(-1, geometry.values), geometry.patch_size)
    # Fixed positions, where the key has any, tell which way is up and which channel is which.
    if geometry.fixed_pixels:
        channels = [list(order) for order in permutations(range(3))]
        values = max((turn[..., order] for turn in turns(values) for order in channels), key=_in_place)
    if geometry.fixed_blocks == geometry.blocks:
        board = np.arange(geometry.blocks)
        values = min(turns(values), key=lambda turn: roughness(_guess(board, turn).decrypt(encrypted[:TURN_SAMPLE])))
    else:
        board = arrange_blocks(blocks[..., values])
        if geometry.fixed_blocks and not geometry.fixed_pixels:
            board, values = max(zip(turns(board), turns(values), strict=True), key=lambda pair: _in_place(pair[0]))
    return _guess(board, values)


def _guess(board: np.ndarray, values: np.ndarray) -> Guess:
    return Guess(np.argsort(board, axis=None), np.argsort(values, axis=None))


def _in_place(places: np.ndarray) -> int:
    return int((places.ravel() == np.arange(places.size)).sum())


def roughness(pictures: Pixels) -> float:
    """The mean step between neighbouring pixels, as a share of that between far ones: about 1 for noise."""
    wide = pictures.astype(np.int16)
    near = np.mean([np.abs(np.diff(wide, axis=axis)).mean() for axis in (1, 2)])
    third = wide.shape[1] // 3
    far = np.abs(wide - np.roll(wide, (third, third), (1, 2))).mean()
    return float(near / far) if far else 1.0
