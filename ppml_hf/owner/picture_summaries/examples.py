"""An owner's labelled features, a block at a time, so that they need not fit in memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ppml_hf.owner.picture_summaries.bounding import Block
from ppml_hf.public.models.heads import Floats

ROWS_AT_ONCE = 512


class Rows(Protocol):
    """An array, or a file that is read a slice at a time."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> NDArray[np.floating]: ...


@dataclass(frozen=True)
class Examples:
    """An owner's labelled features. `people` numbers each picture's person. A negative label leaves a picture out."""

    features: Rows
    labels: NDArray[np.int64]
    people: NDArray[np.int64]
    classes: list[str]

    def blocks(self, centre: Floats | float = 0.0, radius: float = 1.0) -> Iterator[Block]:
        """One-hot labels, (feature − centre) / radius, and each picture's share of its person's weight."""
        used = self.labels >= 0
        shares = used / np.maximum(np.bincount(self.people, used), 1)[self.people]
        for start in range(0, max(len(used), 1), ROWS_AT_ONCE):  # no pictures give one empty block
            rows = slice(start, start + ROWS_AT_ONCE)
            labels = (self.labels[rows, None] == np.arange(len(self.classes))).astype(np.float64)
            features = np.subtract(self.features[rows], centre, dtype=np.float64)
            features *= 1 / radius
            yield labels, features, shares[rows]

    def along(self, focus: Floats) -> "Examples":
        """The features' components along the rows of `focus`, in memory."""
        with np.errstate(invalid="ignore"):
            return replace(self, features=np.concatenate([rows @ focus.T for _, rows, _ in self.blocks()]))


def ones(rows: Floats) -> Floats:
    return np.ones((len(rows), 1))
