"""Where each value of a block belongs, from the fact that neighbours in natural pictures are alike."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.optimize import linear_sum_assignment

from ppml_hf.auditing.attacks.guess import Order

Matrix = NDArray[np.floating]
REACHES = (3.0, 2.0, 1.5, 1.0, 1.0, 0.7, 0.7, 0.7)  # how far a neighbour counts, in pixels, round by round
PATTERNS = 4  # the leading eigenvectors, among which the slopes and the colours are looked for
LEAST_CONTRAST = 3  # grey levels that are added to a block's contrast, so that a flat block's grain is not blown up
GROUPING_ROUNDS = 3  # of k-means, which starts close to its end
FLATNESS_SAMPLE = 2000  # blocks, at most, by which a grouping is judged


def arrange_values(blocks: NDArray[np.uint8], patch: int) -> Order:
    """From (count, L) encrypted blocks, the (patch, patch, 3) array of the value that belongs at each place."""
    data = blocks.astype(np.float32)
    channels = _channels(data)
    for channel in channels:  # what is left is light and shade, which the channels share
        data[:, channel] -= data[:, channel].mean(1, keepdims=True)
    covariance = _covariance(data)
    grid = np.stack(np.divmod(np.arange(patch * patch), patch), axis=1) - (patch - 1) / 2
    # The strongest patterns are the two slopes across a block. Pictures with much grain in one direction have
    # other patterns among the first, so several pairs are tried.
    leading = _leading(covariance, PATTERNS)
    starts = [_by_slopes(leading[:, pair], channels, grid) for pair in ([0, 1], [0, 2], [1, 2], [0, 3])]
    distances = ((grid[:, None] - grid) ** 2).sum(-1)
    results = [_settled(start, covariance, distances) for start in starts]
    best = min(results, key=lambda places: _roughness(places.reshape(patch, patch, 3), covariance))
    return best.reshape(patch, patch, 3)


def _covariance(data: Matrix) -> Matrix:
    """Each block counts about equally, whatever its contrast."""
    centred = data - data.mean(1, keepdims=True)
    centred /= centred.std(1, keepdims=True) + LEAST_CONTRAST
    return (centred.T @ centred).astype(np.float64) / len(data)


def _leading(covariance: Matrix, count: int) -> Matrix:
    size = len(covariance)
    return eigh(covariance, subset_by_index=(max(0, size - count), size - 1))[1][:, ::-1]


def _channels(data: Matrix) -> Order:
    """Three equal groups of values: red, green and blue, as far as pictures can tell."""
    size = data.shape[1]
    covariance = _covariance(data)
    apart = np.diag(covariance)[:, None] + np.diag(covariance) - 2 * covariance
    twins = np.sort(np.argsort(apart, axis=1, kind="stable")[:, :3], axis=1)
    triples = np.unique(twins, axis=0)
    if triples.size == size and len(np.unique(triples)) == size:  # each value lies in exactly one
        return triples.T  # grey pictures: a pixel's three values are closer to each other than to any other

    def grouped(direction: Matrix) -> Order:
        groups = np.argsort(direction).reshape(3, -1)
        for _ in range(GROUPING_ROUNDS):  # k-means with equal groups
            nearness = -apart[:, groups].mean(-1).repeat(size // 3, axis=1)
            groups = linear_sum_assignment(nearness.T, maximize=True)[1].reshape(3, -1)
        return groups

    def flatness(groups: Order) -> float:
        """Within a true channel, many blocks are nearly flat."""
        return float(np.log(data[:: len(data) // FLATNESS_SAMPLE + 1, groups].std(-1) + 1).mean())

    groups = min((grouped(direction) for direction in _leading(covariance, PATTERNS).T), key=flatness)
    levels = data[:, groups].mean(-1)
    green = int(np.argmin([np.var(levels - levels[:, [c]], axis=0).sum() for c in range(3)]))
    blue, red = sorted({0, 1, 2} - {green}, key=lambda channel: levels[:, channel].mean())
    return groups[[red, green, blue]]


def _by_slopes(slopes: Matrix, channels: Order, grid: Matrix) -> Order:
    """The two slopes give each value coordinates, up to a rotation, which the corners of the square reveal."""
    points = slopes[:, 0] + 1j * slopes[:, 1]
    points = points * np.exp(-1j * (np.angle((points**4).sum()) - np.pi) / 4)
    coordinates = np.stack([points.real, points.imag], axis=1)
    return np.stack([c[linear_sum_assignment(grid @ coordinates[c].T, maximize=True)[1]] for c in channels], axis=1)


def _settled(places: Order, covariance: Matrix, distances: Matrix) -> Order:
    """Repeated linear assignment: each place takes the value most like the values now around it."""
    places = places.copy()
    for reach in REACHES:
        near = np.exp(-distances / (2 * reach**2))
        near /= near.sum(1, keepdims=True)
        for channel in range(3):
            values = places[:, channel]
            others = sum(covariance[np.ix_(places[:, c], values)] for c in range(3) if c != channel)
            likeness = near @ others + (near - np.diag(np.diag(near))) @ covariance[np.ix_(values, values)]
            weight = 3 - np.diag(near)
            cost = weight[:, None] * np.diag(covariance)[values] - 2 * likeness
            places[:, channel] = values[linear_sum_assignment(cost)[1]]
    return places


def _roughness(places: Order, covariance: Matrix) -> float:
    pairs = (places[1:], places[:-1]), (places[:, 1:], places[:, :-1])
    return float(sum((covariance[a, a] + covariance[b, b] - 2 * covariance[a, b]).sum() for a, b in pairs))
