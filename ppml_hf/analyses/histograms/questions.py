"""What a site is asked of its columns, and what a summary keeps of the answers.

Every total is in people, has a row for each class, and comes with the deviation of its noise.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ppml_hf.analyses.histograms.levels import Levels, narrowed
from ppml_hf.analyses.ranges import OCTAVES, Bounds, octaves
from ppml_hf.analyses.rounds import Question
from ppml_hf.analyses.sizes import Cap, Census
from ppml_hf.data.tables.schema import Column, Schema
from ppml_hf.errors import PpmlError, listing
from ppml_hf.storage.records import Floats, Integers, Record

UNCOUNTED = -1
TOP_SCORE = 4
MOST_PAIRED, MOST_PRODUCTS = 100, 100_000
FINEST_OCTAVE = -10  # as a power of 2: values down to a thousandth are found, however wide the bounds


class Coding(Record, frozen=True):
    """A whole number for each level of a column. A number's levels are laid on `bounds`."""

    column: str
    bounds: Bounds | None
    marks: Integers


class Magnitudes(Question, frozen=True, kw_only=True):
    """The people between each two of a number's `magnitude_edges`, all classes together."""

    column: str


def magnitude_edges(column: Column) -> Floats:
    largest_octave = math.frexp(reach(column))[1]
    return octaves(column, max(OCTAVES, largest_octave - FINEST_OCTAVE))


def reach(column: Column) -> float:
    """How far from 0 a number's bounds go."""
    return max(abs(column.low), abs(column.low + column.span))


class BinCounts(Question, frozen=True, kw_only=True):
    """Gives a `Histogram`. The marks are each level's bin, or UNCOUNTED."""

    bins: Coding
    cap: Cap


class ScoreProducts(Question, frozen=True, kw_only=True):
    """Gives `Products`. The marks are each level's score, from −TOP_SCORE to TOP_SCORE."""

    scores: list[Coding]
    cap: Cap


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
    """How columns vary together: sums of the products of their scores, each taken from −1 to 1."""

    scores: dict[str, Levels]  # by column, each level's score, from −TOP_SCORE to TOP_SCORE
    totals: Floats  # classes by pairs, in the order of `pairs`
    noise: float

    @property
    def pairs(self) -> tuple[Levels, ...]:
        return np.triu_indices(len(self.scores), 1)


@dataclass(frozen=True)
class TableSummary:
    schema: Schema
    census: Census
    histograms: dict[str, list[Histogram]]  # by column
    products: Products | None = None
    cap: int = 1  # under which the histograms and products weigh a person's rows
    bulks: dict[str, Bounds] = field(default_factory=dict)  # where most of a number's values were found

    @cached_property
    def columns(self) -> list[Column]:
        """The released columns, with the bounds on which the bins and scores are laid."""
        return [narrowed(column, self.bulks.get(column.name)) for column in self.schema.released]


def summary_schema(schema: Schema) -> Schema:
    """What a summary says of its columns. ε covers all that are not dropped, so each needs a public range."""
    if unbounded := [column.name for column in schema.released if not (column.bounds or column.values)]:
        raise PpmlError(
            f"A summary counts every column that is not dropped, so the schema needs a range for {listing(unbounded)}: "
            "`bounds: [low, high]` for a number, or `values: [...]` for a category. Add it, or drop the column."
        )
    covered = {column.name for column in schema.released}
    columns = tuple(replace(c, role="sensitive") if c.name in covered else c for c in schema.columns)
    return replace(schema, columns=columns).published()
