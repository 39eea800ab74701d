"""Choosing the rows that are held out for scoring."""

import zlib

import numpy as np
from numpy.typing import ArrayLike, NDArray


def held_out(labels: ArrayLike, share: float, seed: int = 0, groups: ArrayLike | None = None) -> NDArray[np.bool_]:
    """A mask of `share` of the rows, or of whole `groups`, spread evenly over the classes.

    Each class keeps one to train on, so the mask is empty where there are too few.
    """
    labels = np.asarray(labels)
    _, first, member_of = np.unique(np.arange(len(labels)) if groups is None else groups, True, True)
    order = np.random.default_rng(seed).permutation(len(first))
    order = order[np.argsort(labels[first][order], kind="stable")]
    classes = labels[first][order]
    spare = order[1:][classes[1:] == classes[:-1]]
    count = min(len(spare), max(1, round(share * len(first))))
    return np.isin(member_of, spare[((np.arange(count) + 0.5) * len(spare) / count).astype(int)])


def is_held_out(content: bytes, share: float) -> bool:
    """One row's side where the other rows are unknown, as in a stream."""
    return zlib.crc32(content) < share * 2**32
