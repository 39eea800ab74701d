"""Choosing the rows that are held out for scoring."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def held_out(labels: ArrayLike, share: float, seed: int = 0) -> NDArray[np.bool_]:
    """A mask of `share` of the rows, spread evenly over the classes.

    Each class keeps one to train on, so the mask is empty where there are too few.
    """
    labels = np.asarray(labels)
    order = np.random.default_rng(seed).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    spare = order[1:][labels[order][1:] == labels[order][:-1]]
    count = min(len(spare), max(1, round(share * len(labels))))
    return np.isin(np.arange(len(labels)), spare[((np.arange(count) + 0.5) * len(spare) / count).astype(int)])


def folds(
    labels: ArrayLike, count: int, generator: np.random.Generator, people: NDArray[np.int64] | None = None
) -> NDArray[np.int64]:
    """Each row's fold, for cross-validation. A person stays in one, and each class's people are dealt out in turn."""
    labels = np.asarray(labels)
    people = np.arange(len(labels)) if people is None else people
    classes = np.full(people.max() + 1, -1)
    np.maximum.at(classes, people, labels)
    return (np.argsort(np.lexsort((generator.random(len(classes)), classes))) % count)[people]
