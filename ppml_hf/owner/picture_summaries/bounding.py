"""The one place where a person's contribution to a picture summary is bounded, and then noised.

Every total is Σ aᵢ ⊗ bᵢ over the pictures, for two vectors that depend only on picture i, its label and earlier noisy
totals. Both are whole numbers, with |aᵢ|·|bᵢ| ≤ BOUND / m for a person with m pictures. As |a ⊗ b| = |a|·|b|, the
triangle inequality bounds all of a person's pictures together by BOUND, whatever their features and labels.
"""

from collections.abc import Iterable

import numpy as np

from ppml_hf.owner.gaussian import Gaussian, Integers
from ppml_hf.public.models.heads import Floats

GRID = 2**10  # steps of b to one unit
BOUND = 2**30
MOST_ROWS = 2**20  # of one block, so that its sum stays below 2⁵³, where floats hold whole numbers exactly
Block = tuple[Floats, Floats, Floats]  # a, b, and each picture's share of its person's weight


def on_grid(values: Floats) -> Floats:
    return np.rint(values * GRID) / GRID


def lengths(rows: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))


def bounded_sum(blocks: Iterable[Block]) -> Integers:
    """Σ share·a ⊗ b in units of 1/BOUND, each product cut to a length of 1. One that is not finite counts as 0."""
    total: Integers = np.zeros((), np.int64)
    for left, right, shares in blocks:
        if len(left) > MOST_ROWS:
            raise ValueError("A block this long cannot be summed exactly.")
        with np.errstate(all="ignore"):
            right = np.rint(right * GRID)
            size = lengths(left) * lengths(right) / GRID
            # Rounding toward zero only shortens a; the margin covers the rounding of the lengths themselves.
            left = np.trunc(left * (shares * (BOUND / GRID * (1 - 1e-9)) / np.maximum(size, 1))[:, None])
        if not (usable := np.isfinite(size) & (size > 0)).all():
            left, right = left[usable], right[usable]
        total = total + (left.T @ right).astype(np.int64)
    return total


def noisy_sum(blocks: Iterable[Block], noise: Gaussian, share: float) -> Floats:
    """`bounded_sum` in units of one person, for that share of the budget. Its noise is `noise.scale(1, share)`."""
    return noise.add(bounded_sum(blocks), BOUND, share) / BOUND
