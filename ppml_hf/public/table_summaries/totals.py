"""What a summary holds. Every total is in people, has a row for each class, and comes with its noise's deviation."""

from dataclasses import dataclass

import numpy as np

from ppml_hf.public.table_summaries.levels import Floats, Levels
from ppml_hf.public.tables.schema import Schema

UNCOUNTED = -1
TOP_SCORE = 4


@dataclass(frozen=True)
class Histogram:
    """Each bin's count, less the mean count of the bins.

    The class sizes are measured once, so no histogram pays for them again. With two bins that halves the variance.
    """

    bins: Levels  # each level's bin, or UNCOUNTED
    totals: Floats  # classes by bins
    noise: float

    @property
    def weights(self) -> Floats:
        """Levels by bins: what one person adds to their class's totals."""
        return bin_weights(self.bins, self.totals.shape[1]) / self.totals.shape[1]


def bin_weights(bins: Levels, count: int) -> Levels:
    """B − 1 for a level's own bin and −1 for the others, of length √(B(B − 1)); zeros for an uncounted level."""
    return (count * (bins[:, None] == np.arange(count)) - 1) * (bins[:, None] != UNCOUNTED)


@dataclass(frozen=True)
class Products:
    """How columns vary together: sums of the products of their scores."""

    scores: dict[str, Levels]  # by column, each level's score, from −TOP_SCORE to TOP_SCORE
    totals: Floats  # classes by pairs, in the order of `pairs`
    noise: float

    @property
    def pairs(self) -> tuple[Levels, ...]:
        return np.triu_indices(len(self.scores), 1)


@dataclass(frozen=True)
class Summary:
    schema: Schema
    sizes: Floats
    size_noise: float
    histograms: dict[str, list[Histogram]]  # by column
    products: Products | None = None
