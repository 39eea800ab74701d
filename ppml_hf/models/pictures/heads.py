"""Linear heads on a backbone's features, and the one that noisy class means give."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ppml_hf.storage.records import Floats, Integers

FINAL = 0  # as a layer's number: what the backbone's own head reads
# These set confidences, and were fitted on training pictures of CIFAR-10 and brain MRI. Where class means lie at these
# squared distances from their centre, a class has about these variances along the lines between them.
SEPARATIONS, SPREADS = (0.08, 0.35), (0.07, 0.03)
NOISE_SPREAD = 1.1  # the same along a direction that noise chose, times the number of directions
USUAL_SEPARATION, SEPARATION_DOUBT = 0.05, 1.4  # the median of its log-normal prior, and the deviation of the log
CENTRE_STEPS = 20  # to the unit: so coarse that two machines' arithmetic rounds to the same centre


@dataclass(frozen=True)
class Head:
    """A linear classifier, with one row for each class."""

    weights: Floats
    biases: Floats

    def logits(self, features: NDArray[np.floating]) -> Floats:
        return features @ self.weights.T + self.biases

    def uncentred(self, centre: Floats, radius: float) -> "Head":
        """This head takes (feature − centre) / radius. The result takes the feature itself."""
        return Head(self.weights / radius, self.biases - self.weights @ centre / radius)

    def unfocused(self, focus: Floats) -> "Head":
        """This head takes a feature's components along the rows of `focus`. The result takes the feature itself."""
        return Head(self.weights @ focus, self.biases)


@dataclass(frozen=True)
class FeatureSpace:
    """What is known of one layer's features without any private picture."""

    samples: Floats  # the features of public pictures
    directions: Floats | None = None  # an orthonormal basis, first what the backbone's own head reads most
    shared: float = 0.0  # how much of the samples' mean an owner's pictures can be expected to share

    @property
    def width(self) -> int:
        return self.samples.shape[1]

    def focus(self, count: int) -> Floats:
        """The leading directions as rows. Where there are none to go by, a feature stays as it is."""
        return np.eye(self.width) if self.directions is None or count >= self.width else self.directions[:count]

    def centre(self, focus: Floats) -> Floats:
        """A first guess. This and `length` are rounded, so that the backbone's arithmetic does not show in them."""
        return focus @ np.round(CENTRE_STEPS * self.shared * self.samples.mean(0)) / CENTRE_STEPS

    def length(self, focus: Floats) -> float:
        """A first guess of the distance from that centre."""
        return float(f"{np.linalg.norm(self.samples @ focus.T, axis=1).mean() * (1 - self.shared / 3):.2g}")


def most_evidence(probabilities: NDArray[np.floating], prevalence: ArrayLike, findings: bool) -> Integers:
    """The class whose probability lies furthest above its prevalence, or whether each finding's does.

    This gives the best balanced accuracy, where the likeliest class would pass over a rare one.
    """
    evidence = probabilities / np.asarray(prevalence)
    return (evidence > 1).astype(np.int64) if findings else evidence.argmax(-1)


def shrunk(mean: Floats, variance: float) -> Floats:
    """James and Stein's estimate of a vector with that noise on each value: less the share of it that is noise."""
    return mean * max(0.0, 1 - len(mean) * variance / max(float(mean @ mean), 1e-12))


def _separation(estimates: Floats, noise: Floats) -> float:
    """The posterior geometric mean of a squared distance between unit vectors, from noisy estimates of it."""
    logs, precision = np.linspace(-7, 0, 300), noise**-2.0
    misfit = precision.sum() * (np.exp(logs) - np.average(estimates, weights=precision)) ** 2
    misfit += ((logs - np.log(USUAL_SEPARATION)) / SEPARATION_DOUBT) ** 2
    return float(np.exp(np.average(logs, weights=np.exp((misfit.min() - misfit) / 2))))


def nearest_mean(means: Floats, noise: Floats) -> Head:
    """The head that picks the nearest mean of unit vectors. `noise` is the variance of each value of each mean.

    Each mean is drawn toward the centre by the share of it that is noise, so confidence falls as noise grows.
    """
    width, noise, separation = means.shape[1], noise * means.shape[1], SEPARATIONS[0]
    for _ in range(3):  # the centre and the squared distance of the true means from it each depend on the other
        trust = 1 / (noise + separation)
        trust /= trust.sum()
        centre = trust @ means
        squares = ((means - centre) ** 2).sum(1) / np.maximum(1 - trust, 1e-9)
        separation = _separation(squares - noise, noise * np.sqrt(2 / width / (1 - trust).clip(0.1)) + 0.01)
    origin, kept = shrunk(centre, float(trust**2 @ noise) / width), separation / (separation + noise)
    offsets = kept[:, None] * (means - origin)
    # A rare class's mean is drawn in furthest, and would never be the answer. So all rows get one length.
    lengths = np.maximum(np.linalg.norm(offsets, axis=1), 1e-30)
    weights = offsets * (lengths.mean() / lengths)[:, None]
    spread = np.interp(kept.mean(), [0, 1], [NOISE_SPREAD / width, np.interp(separation, SEPARATIONS, SPREADS)])
    return Head(weights / spread, -(weights * (origin + offsets / 2)).sum(1) / spread)
