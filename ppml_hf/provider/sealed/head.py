"""A linear head from released vectors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.pictures.columns import class_key
from ppml_hf.public.sealed.release import Sealed

Floats = NDArray[np.float64]
ROWS_AT_ONCE = 4096
# The variance of a class's unit features along the directions in which classes differ. It sets confidences and
# no answer, and was fitted on CIFAR-10.
SPREAD = 2.5 / 128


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

    def head(self, focus: NDArray[np.floating], length: float) -> tuple[Floats, Floats]:
        """Weights and biases that pick the nearest mean. `length` is that of a typical focused feature.

        Each centred mean is shrunk by the share of it that is noise, so confidence falls as noise grows.
        """
        means, directions = self.means @ focus, float(np.trace(focus))
        centre = np.average(means, axis=0, weights=1 / (self.noise + 1 / directions))
        offsets, noise = means - centre, self.noise * directions * (1 - 1 / len(means))
        squares = (offsets**2).sum(1)
        signal = np.clip(np.average(squares - noise, weights=1 / (noise + 1) ** 2), 0.1, 1)
        kept = signal / (signal + noise)
        weights = kept[:, None] * offsets
        biases = -kept * (offsets @ centre) * _kept_of(centre, noise) - kept**2 * squares / 2
        return weights / length / SPREAD, biases / SPREAD


def _kept_of(centre: Floats, noise: Floats) -> float:
    """The share of the centre that is not noise."""
    return float(np.clip(1 - 1 / np.sum(1 / noise) / max(float(centre @ centre), 1e-12), 0, 1))
