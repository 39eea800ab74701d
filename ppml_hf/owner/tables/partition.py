"""Splitting columns into sensitive and clear ones by k-anonymity."""

import numpy as np
import pyarrow as pa

from ppml_hf.owner.noised_rows.noise import Integers
from ppml_hf.public.noised_rows.anonymity import Hashes, column_hashes

CANDIDATES = 32  # columns weighed at each step, which keeps a wide table quick


def partition(
    shown: list[Integers], open_: dict[str, Integers], people: Integers, k: int
) -> dict[str, tuple[str, str]]:
    """Each open column's role and reason. Columns are marked until the rest expose no more rows than `shown` do."""
    every = column_hashes(map(pa.array, [*shown, *open_.values()]))
    base, hashes = np.sum(every[: len(shown)], axis=0), dict(zip(open_, every[len(shown) :], strict=True))

    def exposed(groups: Hashes) -> int:
        return _rows_at_risk(groups, people, k)

    left = sorted(hashes, key=lambda name: (-exposed(base + hashes[name]), -len(np.unique(hashes[name])), name))
    total, floor, roles = sum(hashes.values(), base), exposed(base), {}
    while left and (before := exposed(total)) > floor:
        after = {name: exposed(total - hashes[name]) for name in left[:CANDIDATES]}
        worst = min(after, key=after.__getitem__)
        why = f"with it clear, {before:,} rows risk a group of fewer than {k} people; without, {after[worst]:,}"
        roles[worst], total = ("sensitive", why), total - hashes[worst]
        left.remove(worst)
    return roles | dict.fromkeys(left, ("clear", f"it leaves no further row in a group of fewer than {k} people"))


def _rows_at_risk(groups: Hashes, people: Integers, k: int) -> int:
    """A release draws one row of each person, so a group is safe if k is three deviations below its mean size."""
    _, places, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    visits = np.bincount(people)
    if visits.max() == 1:
        return int(sizes[sizes < k].sum())
    pairs, counts = np.unique(places * len(visits) + people, return_counts=True)
    group, chance = pairs // len(visits), counts / visits[pairs % len(visits)]
    least = np.bincount(group, chance) - 3 * np.sqrt(np.bincount(group, chance * (1 - chance)))
    return int(sizes[np.maximum(least, np.bincount(group, chance == 1)) < k].sum())
