"""Where a number's values lie, so that bounds that are far too wide cost little.

The values are counted in bins that double in width. Such a histogram has sensitivity 1, however many bins it has.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ppml_hf.data.tables.column import Column
from ppml_hf.storage.records import Floats

OCTAVES = 26
DOUBT = 0.4  # each halving of a number's size makes it this much less likely beforehand, as a log


def bin_edges(column: Column, cuts: Floats) -> Floats:
    low, high = column.low, column.low + column.span
    if column.type == "integer":
        low, high, cuts = low - 0.5, high + 0.5, np.floor(cuts) + 0.5
    return np.r_[low, np.unique(cuts[(cuts > low) & (cuts < high)]), high]


def octaves(column: Column) -> Floats:
    """Edges that halve towards 0. Bounds that keep far from 0, as a year's do, get five bins all the same."""
    low, high = column.low, column.low + column.span
    largest = max(-low, high)
    ratio = min(2, (largest / min(abs(low), abs(high))) ** 0.2) if low * high > 0 else 2
    sizes = largest * ratio ** -np.arange(1.0, OCTAVES)
    return bin_edges(column, np.r_[sizes, -sizes])


def occupied(counts: Floats, noise: float, evidence: float, doubt: Floats | float = 0) -> NDArray[np.bool_]:
    """The bins that hold people: the run whose sum stands out most from the noise, and its likely neighbours.

    The run needs `evidence`, in deviations. `doubt` is the log of the prior odds against one that ends in each bin.
    """
    found = counts > 4 * noise
    first, last = np.triu_indices(len(counts) + 1, 1)
    sums = np.r_[0, counts.cumsum()]
    scores = ((sums[last] - sums[first]) / (noise * np.sqrt(last - first))).clip(0)
    doubts = np.broadcast_to(doubt, counts.shape)[last - 1]
    if len(counts) and scores[best := np.argmax(scores**2 / 2 - doubts)] >= evidence:
        found[first[best] : last[best]] = True
    while True:
        padded = np.r_[False, found, False]
        beside = (padded[:-2] | padded[2:]) & ~found & (counts > 1.5 * noise)
        if not beside.any():
            return found
        found |= beside


def located(counts: Floats, noise: float, edges: Floats) -> Floats:
    """The counts with those that are only noise set to 0. Negative numbers, zeros and positive ones are found apart."""
    sizes, found = abs(edges[:-1] + edges[1:]), np.zeros(len(counts), bool)
    sides = [side for side in (edges[:-1] > 0, edges[1:] < 0) if side.any()]
    # Where the counts say little, values are taken to be large: too small a scale would make outliers of them all.
    runs = [occupied(counts[side], noise, 0, DOUBT * np.log2(sizes.max() / sizes[side])) for side in sides]
    clearness = [counts[side][run].sum() / math.sqrt(run.sum()) for side, run in zip(sides, runs, strict=True)]
    main = sides[best := int(np.argmax(clearness))]
    found[main] = runs[best]
    for other in sides[:best] + sides[best + 1 :]:  # values around 0 are about as large on one side as on the other
        found[other] = occupied(counts[other], noise, 4)
        mirrored = other & (sizes >= 0.7 * sizes[main & found].min()) & (sizes <= 1.4 * sizes[main & found].max())
        found |= mirrored & (counts[mirrored].sum() > 2 * noise * math.sqrt(mirrored.sum()))
    found |= (edges[:-1] <= 0) & (edges[1:] >= 0) & (counts > 2.5 * noise)
    return np.where(found, counts.clip(noise / 2), 0)
