"""From a picture's feature to its seed and noised index."""

import secrets

import numpy as np
from numpy.typing import NDArray

from ppml_hf.owner.noised_rows import noise
from ppml_hf.owner.noised_rows.noise import Integers
from ppml_hf.public.sealed.codebook import SEED_BYTES, Codebook


def new_seeds(count: int) -> list[bytes]:
    return [secrets.token_bytes(SEED_BYTES) for _ in range(count)]


def noised_indices(features: NDArray[np.floating], seeds: list[bytes], codebook: Codebook) -> Integers:
    """ε-differentially private for any seeds that were chosen without the pictures.

    Whatever the feature, the closest index is one of M, and randomized response gives each output with chances
    within e^ε for any two of them.
    """
    closest = [codebook.closest(seed, feature) for seed, feature in zip(seeds, features, strict=True)]
    return noise.randomized_response(np.array(closest, np.int64), codebook.size, codebook.epsilon)
