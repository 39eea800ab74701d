"""Each class's mean direction, from the vectors that sealed releases name."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.models.heads import Floats
from ppml_hf.public.pictures.columns import class_key
from ppml_hf.public.sealed.release import Sealed

ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class ClassMeans:
    """Each class's mean direction Σcv/Σc², and the variance of each of its values, 1/Σc²."""

    classes: list[str]
    means: Floats
    noise: Floats

    @classmethod
    def of(cls, releases: Sequence[Sealed]) -> "ClassMeans":
        """Classes match by name. One with no picture is left out."""
        names: dict[str, str] = {}
        for release in releases:
            for number in np.unique(release.labels):
                names.setdefault(class_key(release.classes[number]), release.classes[number])
        if len(names) < 2:
            raise PpmlError(f"Training needs pictures of two classes or more, not only {listing(names.values())}.")
        places = {key: place for place, key in enumerate(names)}
        sums, weights = np.zeros((len(names), releases[0].codebook.dimension)), np.zeros(len(names))
        for release in releases:
            gain = release.codebook.gain
            labels = np.array([places.get(class_key(name), -1) for name in release.classes])[release.labels]
            weights += gain**2 * np.bincount(labels, minlength=len(names))
            for start in range(0, len(labels), ROWS_AT_ONCE):
                rows = slice(start, start + ROWS_AT_ONCE)
                vectors = release.codebook.vectors(
                    zip(release.seeds[rows], release.indices[rows].tolist(), strict=True)
                )
                np.add.at(sums, labels[rows], gain * vectors)
        return cls(list(names.values()), sums / weights[:, None], 1 / weights)
