"""Where a number's values lie, so that bounds that are far too wide cost little.

A column has about 200 levels, and a small table gets three cuts among them. Neither can find ages in [−9999, 9999].
One histogram of the values' binary magnitudes can: its sensitivity is 1, however many bins it has.
"""

import math
from dataclasses import replace

import numpy as np

from ppml_hf.analyses.histograms.levels import has_exact_levels
from ppml_hf.analyses.rounds import Question, Total
from ppml_hf.data.tables.schema import Column
from ppml_hf.storage.records import Floats

Bounds = tuple[float, float]
STANDS_OUT, ADJOINS = 3.7, 1.5  # deviations of the noise, for a run of bins and for a bin beside such a run
LONGEST_RUN = 6
MARGIN, NARROWER = 1.5, 4  # the bulk times the first gives new bounds, if they are narrower by the second
SUSPECT = 999  # bounds that reach this far may well be placeholders


class Magnitudes(Question, frozen=True, kw_only=True):
    """The people between each two of a number's `magnitude_cuts`, all classes together."""

    column: str


def magnitude_cuts(column: Column) -> Floats:
    """±1.1·2ᵏ, past both bounds, so that no round value lies on a cut. The bin in the middle holds zero."""
    top = math.frexp(_reach(column))[1]
    powers = 1.1 * 2.0 ** np.arange(-1 if column.type == "integer" else min(-10, top - 20), top + 1)
    return np.r_[-powers[::-1], powers]


def _reach(column: Column) -> float:
    return max(abs(column.low), abs(column.low + column.span))


def magnitudes_share(column: Column, signal: float) -> float:
    """The part of a column's budget to spend on `Magnitudes`, where the whole gives people / noise = `signal`."""
    if column.type == "category" or has_exact_levels(column) or column.span < _reach(column) * 7 / 8:
        return 0
    needed = max((16 / signal) ** 2, 0.1)
    if _reach(column) >= SUSPECT and signal > 7:
        return min(needed, 0.45)
    return needed if needed <= 0.2 else 0


def bulk_of(column: Column, counts: Total) -> Bounds | None:
    """The span of the bins that stand out of the noise, or None if none but that of zero does."""
    ends, z = np.r_[-np.inf, magnitude_cuts(column), np.inf], counts.values / counts.noise
    possible = (ends[1:] >= column.low) & (ends[:-1] < column.low + column.span)
    zero = len(z) // 2
    left, found = np.where(possible, z, -np.inf), np.zeros(len(z), bool)
    left[zero] = -np.inf
    while _deviations(left[best := _clearest_run(left)]) > STANDS_OUT:
        found[best], left[best] = True, -np.inf
    if not found.any():
        return None
    if _deviations(np.where(possible, z, 0)[found[::-1]]) > 2 * ADJOINS:  # values on both sides of zero
        found |= found[::-1] & possible
    first, last = np.flatnonzero(found)[[0, -1]]
    while left[first - 1] > ADJOINS:
        first -= 1
    while left[last + 1] > ADJOINS:
        last += 1
    low, high = ends[first], ends[last + 1]
    if z[zero] > 2 * ADJOINS and possible[zero]:
        low, high = min(low, 0), max(high, 0)
    return float(max(low, column.low)), float(min(high, column.low + column.span))


def _clearest_run(z: Floats) -> slice:
    """The scan statistic's window: the neighbouring bins with the largest Σz / √length."""
    scans = [np.convolve(z, np.ones(length), "valid") / math.sqrt(length) for length in range(1, LONGEST_RUN + 1)]
    longer = int(np.argmax([scan.max() for scan in scans]))
    return slice(start := int(scans[longer].argmax()), start + longer + 1)


def _deviations(z: Floats) -> float:
    return float(z.sum()) / math.sqrt(len(z))


def narrowed(column: Column, bulk: Bounds | None) -> Column:
    """The column with the bounds on which its levels are laid. Values outside them count at the nearest."""
    if bulk is None:
        return column
    low, high = min(bulk[0] * MARGIN, bulk[0] / MARGIN), max(bulk[1] * MARGIN, bulk[1] / MARGIN)
    if 0 < low < high / 32:  # a skewed value, for which the levels are made
        low = 0
    low, high = max(low, column.low), min(high, column.low + column.span)
    if column.type == "integer":
        low, high = math.floor(low), math.ceil(high)
    return replace(column, bounds=(float(low), float(high))) if 0 < high - low <= column.span / NARROWER else column
