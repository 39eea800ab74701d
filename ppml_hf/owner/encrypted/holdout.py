"""Choosing the test rows. Only the owner can keep a patient on one side, as that column stays at home."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppml_hf.public.errors import PpmlError

# A split is no secret, and a fixed one lets runs under different keys be compared.
SEED = 0


def by_group(groups: Sequence[Any], share: float) -> NDArray[np.bool_]:
    """Whole groups, taken in random order while they bring the test side closer to `share` of the rows."""
    names = ["" if group is None else str(group).strip().casefold() for group in groups]
    if "" in names:
        raise PpmlError(f"Row {names.index('') + 1} has no value in the --group column. Fill it in.")
    _, member_of, sizes = np.unique(names, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise PpmlError("All pictures are in one group, so none can be held out. Choose another --group.")
    wanted, taken = share * len(names), 0
    chosen: list[int] = []
    for group in np.random.default_rng(SEED).permutation(len(sizes)):
        if len(chosen) < len(sizes) - 1 and abs(taken + sizes[group] - wanted) < abs(taken - wanted):
            chosen.append(group)
            taken += sizes[group]
    return np.isin(member_of, chosen or [sizes.argmin()])


def by_class(labels: Sequence[Any], share: float) -> NDArray[np.bool_]:
    """`share` of the rows, spread evenly over the classes."""
    count = len(labels)
    if count < 2:
        raise PpmlError("--holdout needs at least two pictures.")
    order = np.random.default_rng(SEED).permutation(count)
    order = order[np.argsort(np.array([str(label) for label in labels])[order], kind="stable")]
    held = min(count - 1, max(1, round(share * count)))
    return np.isin(np.arange(count), order[((np.arange(held) + 0.5) * count / held).astype(int)])
