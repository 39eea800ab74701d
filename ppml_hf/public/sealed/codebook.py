"""The random ±1 vectors that a seed expands to (docs/formats.md). They never depend on a picture."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ppml_hf.public.errors import PpmlError
from ppml_hf.public.privacy import checked_epsilon, redraw_chance

PREFIX = b"ppml-hf:sealed:1:"
SEED_BYTES = 16
MAX_EPSILON = 12
MAX_SIZE, MAX_DIMENSION = 250_000, 8192


def codebook_size(epsilon: float) -> int:
    if checked_epsilon(epsilon) > MAX_EPSILON:
        raise PpmlError(
            f"The codebook grows as e^ε, so sealing has a limit of ε = {MAX_EPSILON}. Beyond 8 there is little to gain."
        )
    return max(2, round(1.5 * math.exp(epsilon)))


@dataclass(frozen=True)
class Codebook:
    epsilon: float
    size: int  # M
    dimension: int

    def __post_init__(self) -> None:
        codebook_size(self.epsilon)
        whole = type(self.size) is int and type(self.dimension) is int
        if not (whole and 2 <= self.size <= MAX_SIZE and 1 <= self.dimension <= MAX_DIMENSION):
            raise PpmlError(f"A codebook has 2 to {MAX_SIZE:,} vectors of 1 to {MAX_DIMENSION:,} values.")

    def vectors(self, names: Iterable[tuple[bytes, int]]) -> NDArray[np.int8]:
        """One vector for each seed and index."""
        length = math.ceil(self.dimension / 8)
        data = b"".join(hashlib.shake_256(PREFIX + seed + index.to_bytes(4)).digest(length) for seed, index in names)
        bits = np.unpackbits(np.frombuffer(data, np.uint8).reshape(-1, length), axis=1, count=self.dimension)
        return bits.view(np.int8) * np.int8(2) - np.int8(1)

    def closest(self, seed: bytes, feature: NDArray[np.floating]) -> int:
        """The lowest index on a tie."""
        parts = (range(start, min(start + 1024, self.size)) for start in range(0, self.size, 1024))
        # einsum, because BLAS would wake threads that then compete with the backbone's.
        scores = [np.einsum("ij,j->i", self.vectors((seed, j) for j in part), feature) for part in parts]
        return int(np.concatenate(scores).argmax())

    @property
    def gain(self) -> float:
        """c, where a released vector has the expectation c·f/|f|.

        A ±1 vector's component along f is nearly standard normal. The closest of M has the mean of their maximum,
        and a redrawn one has the mean 0.
        """
        from scipy.special import log_ndtr

        x = np.linspace(-9, 9, 3601)
        highest = np.diff(np.exp(self.size * log_ndtr(x))) @ (x[1:] + x[:-1]) / 2
        return float((1 - redraw_chance(self.size, self.epsilon)) * highest)
