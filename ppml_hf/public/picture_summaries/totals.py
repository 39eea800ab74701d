"""What a picture summary holds. Every value in it is noised, or computed from noised values alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppml_hf.public.models.heads import Floats, Head

SHARPNESS = (0.25, 1.0, 4.0)  # the factors on a head's logits at which its owner measures its confidence
UNEVEN = 0.03  # about how much classes differ in the product of their mean unit vector with that of all


@dataclass(frozen=True)
class Descent:
    """A head that the owner fitted by noisy gradient descent, and how it did on the owner's pictures."""

    head: Head
    noise: float  # the deviation that one measurement with all of the descent's budget would have
    accuracy: float
    confidences: tuple[float, ...]  # the mean top probability at each SHARPNESS


@dataclass(frozen=True)
class Totals:
    """One owner's summary. A person counts once, however many pictures they have."""

    classes: list[str]
    counts: Floats
    count_noise: float
    directions: int  # how many of the backbone's leading directions were measured
    centre: Floats
    radius: float  # the typical length of feature − centre
    sums: Floats  # for each class, of the unit vectors along feature − centre
    sum_noise: float
    descent: Descent | None  # none where the noise is too large for it to gain anything

    @cached_property
    def recounted(self) -> tuple[Floats, float]:
        """Better counts, and their noise.

        Where the centre is not known, all unit vectors lean one way, and the length of a class's sum along that
        direction counts its people too, often with far less noise.
        """
        people, total = max(float(self.counts.sum()), self.count_noise), self.sums.sum(0)
        own_noise = self.directions * self.sum_noise**2
        lean = float(total @ total) - len(self.sums) * own_noise
        if lean <= 0:
            return self.counts, self.count_noise
        counts = people * (self.sums @ total - own_noise) / lean
        doubt = (people / lean) ** 2 * (
            self.sum_noise**2 * float(total @ total) + (UNEVEN * people**2 / len(counts)) ** 2
        )
        trust = self.count_noise**2 / (self.count_noise**2 + doubt)
        return trust * counts + (1 - trust) * self.counts, self.count_noise * float(np.sqrt(1 - trust))

    @property
    def sizes(self) -> Floats:
        return class_sizes(*self.recounted)


def class_sizes(counts: Floats, noise: float) -> Floats:
    """Positive sizes from noisy counts, drawn toward their mean by the share of their spread that is noise."""
    spread = counts - counts.mean()
    chance = (len(counts) - 1 + np.sqrt(2 * len(counts) - 2)) * noise**2  # the noise's own, and one deviation more
    kept = max(0.0, 1 - chance / max(float(spread @ spread), 1e-12))
    return np.maximum(counts.mean() + kept * spread, max(noise / 2, 0.1))


def laplacian(pairs: Floats) -> Floats:
    """L such that xᵀLx sums pairs[a, b]·(x[a] − x[b])² over the pairs of classes."""
    return np.diag(pairs.sum(1)) - pairs
