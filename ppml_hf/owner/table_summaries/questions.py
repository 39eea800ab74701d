"""What to count next. These functions see the schema and noisy totals, and never a row, so choosing costs no ε."""

import math

import numpy as np

from ppml_hf.public.table_summaries.levels import Floats, Levels, named_levels
from ppml_hf.public.table_summaries.shapes import Evidence, class_order, ranks, shape
from ppml_hf.public.table_summaries.totals import TOP_SCORE, UNCOUNTED
from ppml_hf.public.tables.schema import Column
from ppml_hf.public.tables.values import MISSING_VALUE

MOST_BINS = 24
CLEAR_SIGNAL = 24  # from here on, a bin for missing values is worth its noise even where none is expected
PRODUCT_SHARE = 0.3
PRODUCT_NOISE = 0.16  # the most noise on a mean product, of scores from −1 to 1, that still helps a classifier
FEWEST_PAIRED, MOST_PAIRED, MOST_PRODUCTS = 6, 100, 100_000


def size_share(columns: int) -> float:
    """The class sizes count about as much as one more column."""
    return min(max(1 / (columns + 1), 0.03), 0.15)


def paired_columns(columns: int, sizes: Floats, noise: float) -> int:
    """How many columns can have their products measured, where `noise` is that of one count at PRODUCT_SHARE."""
    # Where a class is rare, the histograms need the budget more. So the people count for less.
    classes = len(sizes)
    people = math.sqrt(sizes.sum() * min(sizes.sum(), classes * np.sort(sizes)[-2]))
    affordable = PRODUCT_NOISE * people / (noise * math.sqrt(2 * classes))
    count = int(min(columns, affordable, MOST_PAIRED, math.sqrt(2 * MOST_PRODUCTS / classes)))
    return count if count >= max(2, min(columns, FEWEST_PAIRED)) else 0


def next_bins(column: Column, known: Evidence, signal: float) -> Levels:
    """`signal` is the number of people over the noise of a count. Where it is small, a number is cut at its median."""
    if column.type == "category":
        return _category_bins(column, signal)
    shares = shape(column, known)
    if (count := round(min(math.sqrt(signal) / 2, MOST_BINS))) <= 2:
        bins = np.arange(len(shares) - 1) > np.abs(np.cumsum(shares[:-2]) - shares[:-1].sum() / 2).argmin()
    else:  # between equal shares and equal widths, so that a thin tail gets bins too
        bins = np.minimum(ranks(shares[:-1] ** (1 / 2 + 1 / count)) * count, count - 1).astype(int)
    bins = np.unique(bins, return_inverse=True)[1]
    counts_missing = signal > (CLEAR_SIGNAL / 4 if shares[-1] > 0.1 else CLEAR_SIGNAL)
    return np.r_[bins, bins[-1] + 1 if counts_missing else UNCOUNTED]


def _category_bins(column: Column, signal: float) -> Levels:
    """Beside two or three values, one more bin adds much noise to the others. Beside many it is nearly free."""
    counted = named_levels(column)
    if counted.sum() not in (2, 3) or signal > CLEAR_SIGNAL:
        counted[:-1], counted[-1] = True, MISSING_VALUE not in column.values or len(counted) == 2
    return np.where(counted, np.cumsum(counted) - 1, UNCOUNTED)


def strength(known: Evidence) -> float:
    """By how many deviations the classes' totals differ beyond their noise."""
    prevalence = known.people / known.people.sum(0)
    excess = (known.totals - prevalence * known.totals.sum(0)) / known.noise
    expected = 1 - 2 * prevalence + len(prevalence) * prevalence**2
    return float((excess**2 - expected).sum() / np.sqrt(2 * (expected**2).sum()))


def scores(column: Column, known: Evidence) -> Levels:
    """They rise with a level's rank, and are flat in the outer quarters: most people then add a full-sized product."""
    shares = shape(column, known)
    order = _category_order(known, shares) if column.type == "category" else np.arange(len(shares) - 1)
    ramp = (ranks(shares[order]) - 1 / 2).clip(-1 / 4, 1 / 4)
    found = np.zeros(len(shares), np.int8)
    found[order] = np.rint(TOP_SCORE * (2 * (ramp - ramp[0]) / np.ptp(ramp) - 1))
    return found


def _category_order(known: Evidence, shares: Floats) -> Levels:
    sizes = known.people[:, 0]
    prevalence = sizes / sizes.sum()
    excess = (known.totals - prevalence[:, None] * known.totals.sum(0)) @ known.weights.T / sizes[:, None]
    expected = (sizes[:, None] * shares) ** 2
    return class_order(shares + excess * expected / (expected + 4 * known.noise[0] ** 2), prevalence)
