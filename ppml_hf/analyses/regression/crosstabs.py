"""The counts that a study asks of its sites. `owner/counting.py` answers, and bounds each person's part."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from ppml_hf.analyses.rounds import Question
from ppml_hf.storage.records import Floats, Record

MOST_AXES = 3
Cap = Annotated[int, Meta(ge=1, le=2**16)]


class Axis(Record, frozen=True):
    """Sorts rows into bins. All but `event` have a last bin for missing cells.

    column    a category has a bin for each value. A number's bins end at the `cuts`, which belong to the bin below
    measured  the outcome's number or time, likewise
    event     rows without and with the event
    tick      the largest of the `cuts` that divides the time, after a first bin for times that none divides. A time of
              0 or at the horizon counts as missing
    """

    of: Literal["column", "measured", "event", "tick"]
    column: str = ""
    cuts: tuple[float, ...] = ()


class Crosstabs(Question, frozen=True, kw_only=True):
    """The rows in each cell of each table, one table after another. Someone with m rows counts as min(m, cap) rows."""

    tables: Annotated[tuple[tuple[Axis, ...], ...], Meta(min_length=1)]
    cap: Cap = 1


class Overlap(Question, frozen=True, kw_only=True):
    """A site's people of whichever class it has fewer of. The total is 0 where each site holds one class."""


class LifeTables(Question, frozen=True, kw_only=True):
    """The people who leave, and the events, at each of the `times`: a `LifeTable` for each group of each grouping.

    A grouping with no axis is everyone. A person weighs 1: their rows share that weight, unless the outcome has an
    `entry`. Then each row is a stretch of one follow-up, and someone with more separate `stretches` is weighed down.
    """

    times: Annotated[tuple[float, ...], Meta(min_length=2)]  # rising from 0 to the horizon
    groupings: Annotated[tuple[tuple[Axis, ...], ...], Meta(min_length=1)]
    stretches: Cap = 1


def unpacked(values: Floats, shapes: Sequence[tuple[int, ...]]) -> list[Floats]:
    """The total of `Crosstabs` or `LifeTables`, as its tables."""
    parts = np.split(values, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
