"""A guess at a key's two permutations."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ppml_hf.data.pictures.pixels import Pixels, from_blocks, to_blocks

Order = NDArray[np.intp]


@dataclass(frozen=True)
class Guess:
    """The paper's l and u: output block or value i came from place order[i]."""

    block_order: Order
    value_order: Order

    def decrypt(self, encrypted: Pixels) -> Pixels:
        patch = round((len(self.value_order) / 3) ** 0.5)
        blocks = to_blocks(encrypted, patch)[..., np.argsort(self.block_order), :]
        return from_blocks(blocks[..., np.argsort(self.value_order)], patch)


def turns(array: np.ndarray, axes: tuple[int, int] = (0, 1)) -> list[np.ndarray]:
    """The eight flips and rotations, which pictures alone cannot tell apart."""
    return [np.rot90(side, quarter, axes) for side in (array, np.flip(array, axes[0])) for quarter in range(4)]
