"""Where a number's values lie, so that bounds that are far too wide cost little.

A few cuts cannot find ages in [−9999, 9999]. One histogram whose bins double in width can: its sensitivity is 1,
however many bins it has. The regression and the histogram model both start from it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ppml_hf.data.tables.column import Column
from ppml_hf.storage.records import Floats

Bounds = tuple[float, float]
Chosen = NDArray[np.bool_]  # of the bins

OCTAVES = 26  # on each side of 0, so values are found within bounds that are 30 million times as large
FEWEST_BINS = 5  # for bounds that keep far from 0, as a year's do
DOUBT = 0.4  # each halving of a number's size makes it this much less likely beforehand, as a log
# The evidence that bins hold people, in deviations of the noise. The fewer bins are looked at, the less is needed.
ANYWHERE = 4
AT_ZERO = 2.5
MIRRORED = 2  # for the sizes that were found on the other side of 0
ADJOINING = 1.5  # for a bin beside one that holds people
SAME_SIZE = 0.7, 1.4  # half an octave either way


def bin_edges(column: Column, cuts: Floats) -> Floats:
    """The column's bounds, and the cuts between them. A whole number lies between two halves."""
    low, high = column.low, column.low + column.span
    if column.type == "integer":
        low, high, cuts = low - 0.5, high + 0.5, np.floor(cuts) + 0.5
    return np.r_[low, np.unique(cuts[(cuts > low) & (cuts < high)]), high]


def octaves(column: Column, count: int = OCTAVES) -> Floats:
    """Edges that halve towards 0. Where the bounds leave no room for that, they shrink by a smaller ratio."""
    low, high = column.low, column.low + column.span
    largest = max(-low, high)
    ratio = min(2, (largest / min(abs(low), abs(high))) ** (1 / FEWEST_BINS)) if low * high > 0 else 2
    sizes = largest * ratio ** -np.arange(1.0, count)
    return bin_edges(column, np.r_[sizes, -sizes])


def occupied(counts: Floats, noise: float, evidence: float, doubt: Floats | float = 0) -> Chosen:
    """The bins that hold people: the run whose sum stands out most from the noise, and its likely neighbours.

    The run needs `evidence`, in deviations. `doubt` is the log of the prior odds against one that ends in each bin.
    """
    found = counts > ANYWHERE * noise
    first, last = np.triu_indices(len(counts) + 1, 1)
    sums = np.r_[0, counts.cumsum()]
    scores = ((sums[last] - sums[first]) / (noise * np.sqrt(last - first))).clip(0)
    doubts = np.broadcast_to(doubt, counts.shape)[last - 1]
    if len(counts) and scores[best := np.argmax(scores**2 / 2 - doubts)] >= evidence:
        found[first[best] : last[best]] = True
    while True:
        padded = np.r_[False, found, False]
        beside = (padded[:-2] | padded[2:]) & ~found & (counts > ADJOINING * noise)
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
    smallest, largest = SAME_SIZE[0] * sizes[found].min(), SAME_SIZE[1] * sizes[found].max()
    for other in sides[:best] + sides[best + 1 :]:  # values around 0 are about as large on one side as on the other
        found[other] = occupied(counts[other], noise, ANYWHERE)
        mirrored = other & (sizes >= smallest) & (sizes <= largest)
        if _stand_out(counts[mirrored], noise, MIRRORED):
            found |= mirrored
    found |= _holds_zero(edges) & (counts > AT_ZERO * noise)
    return np.where(found, counts.clip(noise / 2), 0)


def bulk(counts: Floats, noise: float, edges: Floats) -> Bounds | None:
    """The span of the `located` bins. None where that is only a guess, or where no value but 0 was found."""
    found = located(counts, noise, edges) > 0
    if not _stand_out(counts[found & ~_holds_zero(edges)], noise, ANYWHERE):
        return None
    first, last = np.flatnonzero(found)[[0, -1]]
    return float(edges[first]), float(edges[last + 1])


def _stand_out(counts: Floats, noise: float, evidence: float) -> bool:
    return bool(counts.sum() > evidence * noise * math.sqrt(len(counts)))


def _holds_zero(edges: Floats) -> Chosen:
    return (edges[:-1] <= 0) & (edges[1:] >= 0)
