"""What a picture summary holds. Every value in it is noised, or computed from noised values alone."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np

from ppml_hf.models.pictures.heads import Head
from ppml_hf.storage.records import Floats

UNEVEN = 0.03  # about how much classes differ in the product of their mean unit vector with that of all


@dataclass(frozen=True)
class Descent:
    """A head that was fitted by noisy gradient descent. Its logits leave the prevalence out."""

    head: Head
    noise: float  # the deviation that one measurement with all of the descent's budget would have


@dataclass(frozen=True)
class Reliability:
    """How a summary's own head did on its pictures."""

    accuracy: float
    confidences: tuple[float, ...]  # the mean probability of the predicted class, at each SHARPNESS
    noise: float


@dataclass(frozen=True)
class PictureSummary:
    classes: list[str]
    layer: int
    counts: Floats  # of the people in each class, or the pictures with each finding
    count_noise: float
    _: KW_ONLY
    people: float  # at least 1
    cap: int = 1  # the pictures of one person that counted in full when the head was assessed
    ordinary: bool = False  # most pictures have 8 bits


@dataclass(frozen=True)
class FindingSummary(PictureSummary):
    pictures: float
    descent: Descent  # calibrated


@dataclass(frozen=True)
class ClassSummary(PictureSummary):
    """A person counts once, however many pictures they have."""

    pictures_each: Floats  # of a person in each class
    directions: int  # how many of the backbone's leading directions were measured
    centre: Floats
    radius: float  # the typical length of feature − centre
    sums: Floats  # for each class, of the unit vectors along feature − centre
    sum_noise: float
    descent: Descent | None = None  # none where the noise is too large for it to gain anything
    check: Reliability | None = None  # of the descent's head, or else of the nearest mean

    @cached_property
    def recounted(self) -> tuple[Floats, float]:
        """Better counts, and their noise.

        Where the centre is not known, all unit vectors lean one way, and the length of a class's sum along that
        direction counts its people too, often with far less noise.
        """
        people, total = max(float(self.counts.sum()), self.count_noise), self.sums.sum(0)
        squared_noise = self.directions * self.sum_noise**2
        lean = float(total @ total) - len(self.sums) * squared_noise
        if lean <= 0:
            return self.counts, self.count_noise
        counts = people * (self.sums @ total - squared_noise) / lean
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
