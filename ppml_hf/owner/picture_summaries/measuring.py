"""The mechanism of a picture summary: from features to noisy totals (docs/picture-summaries.md).

The pictures are read only inside `noisy_sum`. Each choice (how the budget is shared, whether to descend, how far)
rests on public values and on totals that are already noised, so there is nothing for an owner to tune.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ppml_hf.owner.gaussian import Gaussian
from ppml_hf.owner.picture_summaries.bounding import Block, lengths, noisy_sum
from ppml_hf.owner.picture_summaries.descent import descend
from ppml_hf.owner.picture_summaries.examples import Examples, ones
from ppml_hf.public.models.heads import Floats, leading, shrunk
from ppml_hf.public.picture_summaries.totals import Totals, class_sizes

# Shares of the budget. The descent, or else the class sums, get what is left.
COUNTS, LENGTH, CENTRE, SUMS = 0.03, 0.01, 0.07, 0.12
# The rest is decided by the size of a typical class, in deviations of the noise of the whole budget.
DESCEND_FROM = 28
FOCUS = ((12, 64), (50, 128), (100, 256))  # below each size, only so many directions are measured
CENTRE_FROM = 0.7  # the centre is measured where it can be this large beside its noise


def measure(examples: Examples, samples: NDArray[np.floating], directions: Floats | None, noise: Gaussian) -> Totals:
    """Spend all of `noise`. `samples` are the features of public pictures, and `directions` the backbone's."""
    count_noise = noise.scale(1, COUNTS)
    counts = noisy_sum(((labels, ones(labels), shares) for labels, _, shares in examples.blocks()), noise, COUNTS)[:, 0]
    sizes, people = class_sizes(counts, count_noise), max(float(counts.sum()), count_noise, 1.0)
    strength = float(sizes @ sizes / sizes.sum()) / noise.scale(1, 1)

    # Fewer directions lose some of a feature, and leave all of a person's bound to the rest.
    width = samples.shape[1]
    focus = leading(directions, next((count for size, count in FOCUS if strength < size), width), width)
    if len(focus) < width:
        examples, samples = examples.along(focus), samples @ focus.T
    else:
        focus = np.eye(width)
    centre, radius = _centre(examples, float(np.linalg.norm(samples, axis=1).mean()), people, noise)

    descends = len(sizes) > 1 and strength > DESCEND_FROM
    # Classes that this owner lacks can be told from its own only by the sums, at the provider.
    absent = float(np.mean(sizes < max(count_noise, 0.02 * sizes.max())))
    share = SUMS + 0.5 * absent if descends else noise.left
    sums, sum_noise = noisy_sum(_directions(examples, centre), noise, share), noise.scale(1, share)
    descent = None
    if descends:
        shift = shrunk(sums.sum(0) / people, len(sizes) * (sum_noise / people) ** 2)
        start = (sums / sizes[:, None] - shift) * share
        descent = descend(examples, centre + shift * radius, radius, sizes, start, noise)
        descent = replace(descent, head=descent.head.unfocused(focus))
    return Totals(
        examples.classes, counts, count_noise, len(focus), centre @ focus, radius, sums @ focus, sum_noise, descent
    )


def _centre(examples: Examples, guess: float, people: float, noise: Gaussian) -> tuple[Floats, float]:
    """About the mean feature, and the typical distance from it. Medical pictures share most of their length."""
    origin, deviation = np.zeros(examples.features.shape[1]), noise.scale(1, CENTRE) / people
    length = _typical_length(examples, origin, guess, people, noise)
    if CENTRE_FROM * deviation * math.sqrt(len(origin)) > 1:
        return origin, length
    blocks = ((ones(rows), rows, shares) for _, rows, shares in _directions(examples, origin))
    mean = shrunk(noisy_sum(blocks, noise, CENTRE)[0] / people, deviation**2)
    guess = length * math.sqrt(max(1 - float(mean @ mean), 0.1))
    return mean * length, _typical_length(examples, mean * length, guess, people, noise)


def _directions(examples: Examples, centre: Floats) -> Iterator[Block]:
    """Every feature at the full length that the bound allows."""
    for labels, rows, shares in examples.blocks(centre):
        with np.errstate(invalid="ignore"):
            rows /= np.maximum(lengths(rows), 1e-30)[:, None]
        yield labels, rows, shares


def _typical_length(examples: Examples, centre: Floats, guess: float, people: float, noise: Gaussian) -> float:
    """The geometric mean of the distances from `centre`, as far as the noise lets it correct `guess`."""
    blocks = (
        (ones(rows), np.log(np.maximum(lengths(rows), 1e-9))[:, None], shares)
        for _, rows, shares in examples.blocks(centre, guess)
    )
    error = noisy_sum(blocks, noise, LENGTH).item() / people
    trust = 1 / (1 + (noise.scale(1, LENGTH) / people / 0.4) ** 2)
    return guess * math.exp(np.clip(trust * error, -1, 1))
