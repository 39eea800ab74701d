"""Fitted classifiers as plain arrays, with the arithmetic that answers from them.

scikit-learn fits them, but its objects open only under the version that saved them. These arrays open under any.
Each `scores` takes rows by features and gives rows by classes: log-probabilities, up to a constant for each row.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Integers = NDArray[np.integer]
TINY = 1e-300


def _per_class(weights: Floats, bias: Floats) -> tuple[Floats, Floats]:
    """For two classes, scikit-learn keeps only the second one's output."""
    return (np.pad(weights, ((0, 0), (1, 0))), np.pad(bias, (1, 0))) if len(bias) == 1 else (weights, bias)


@dataclass(frozen=True)
class Constant:
    shares: Floats

    def scores(self, x: Floats) -> Floats:
        return np.tile(np.log(self.shares + TINY), (len(x), 1))


@dataclass(frozen=True)
class Linear:
    weights: Floats  # features by classes
    bias: Floats

    @classmethod
    def of(cls, fitted: Any) -> "Linear":
        return cls(*_per_class(fitted.coef_.T, fitted.intercept_))

    def scores(self, x: Floats) -> Floats:
        return x @ self.weights + self.bias


@dataclass(frozen=True)
class Network:
    hidden_weights: Floats
    hidden_bias: Floats
    weights: Floats
    bias: Floats

    @classmethod
    def of(cls, fitted: Any) -> "Network":
        (hidden_weights, weights), (hidden_bias, bias) = fitted.coefs_, fitted.intercepts_
        return cls(hidden_weights, hidden_bias, *_per_class(weights, bias))

    def scores(self, x: Floats) -> Floats:
        return np.maximum(x @ self.hidden_weights + self.hidden_bias, 0) @ self.weights + self.bias


@dataclass(frozen=True)
class Gaussians:
    means: Floats  # classes by features
    variances: Floats
    priors: Floats

    @classmethod
    def of(cls, fitted: Any) -> "Gaussians":
        return cls(fitted.theta_, np.maximum(fitted.var_, 1e-12), fitted.class_prior_)

    def scores(self, x: Floats) -> Floats:
        pairs = zip(self.means, self.variances, strict=True)
        costs = [((x - mean) ** 2 / variance + np.log(variance)).sum(1) for mean, variance in pairs]
        return np.log(self.priors + TINY) - np.array(costs).T / 2


@dataclass(frozen=True)
class Neighbours:
    rows: Floats
    labels: Integers
    count: Integers  # of neighbours that vote
    weights: Floats  # of a vote, by class
    smoothing: Floats  # a vote that every class gets

    def __post_init__(self) -> None:
        if len(self.labels) != len(self.rows) or not np.isin(self.labels, np.arange(len(self.weights))).all():
            raise ValueError("its neighbours do not fit their labels")

    def scores(self, x: Floats) -> Floats:
        from sklearn.neighbors import NearestNeighbors

        search = NearestNeighbors(n_neighbors=self.count.item(), algorithm="brute").fit(self.rows)
        nearest = self.labels[search.kneighbors(x.astype(self.rows.dtype), return_distance=False)]
        votes = np.zeros((len(x), len(self.weights)))
        np.add.at(votes, (np.arange(len(x))[:, None], nearest), 1)
        return np.log(votes * self.weights + self.smoothing + TINY)


@dataclass(frozen=True)
class SupportVectors:
    """A radial-basis machine for each pair of classes, laid out as libsvm does."""

    vectors: Floats  # ordered by class
    counts: Integers  # of vectors, by class
    coefficients: Floats  # the other classes by vectors
    intercepts: Floats  # by pair
    gamma: Floats
    voting: NDArray[np.bool_]  # version 1 counted the pairs that a class wins, whatever the margin

    @classmethod
    def of(cls, fitted: Any, counts: Integers, gamma: float, voting: bool = False) -> "SupportVectors":
        sign = -1 if len(counts) == 2 else 1  # for two classes, scikit-learn turns libsvm's signs around
        coefficients, intercepts = sign * fitted.dual_coef_, sign * fitted.intercept_
        vote = np.array(voting and len(counts) > 2)
        return cls(fitted.support_vectors_, counts, coefficients, intercepts, np.array(gamma), vote)

    def scores(self, x: Floats) -> Floats:
        step = max(1, 2_000_000 // max(len(self.vectors), len(self.counts) ** 2))
        return np.concatenate([self._scores(x[start : start + step]) for start in range(0, len(x), step)])

    def _scores(self, x: Floats) -> Floats:
        squares = np.einsum("ij,ij->i", self.vectors, self.vectors)
        kernel = np.exp(-self.gamma * ((x**2).sum(1)[:, None] + squares - 2 * x @ self.vectors.T).clip(0))
        spans = [slice(end - count, end) for end, count in zip(self.counts.cumsum(), self.counts, strict=True)]
        sums = np.stack([kernel[:, span] @ self.coefficients[:, span].T for span in spans], axis=1)
        first, second = np.triu_indices(len(spans), 1)
        margins = sums[:, first, second - 1] + sums[:, second, first] + self.intercepts  # above 0, the first wins
        gains = np.zeros((len(x), len(spans), len(spans)))
        gains[:, first, second] = margins > 0 if self.voting else -np.logaddexp(0, -margins)
        gains[:, second, first] = margins <= 0 if self.voting else -np.logaddexp(0, margins)
        return gains.sum(2)


@dataclass(frozen=True)
class Forest:
    """All trees' forks in one list. A place of 0 or more is a fork, and a negative place p is the leaf −1 − p."""

    roots: Integers
    children: Integers  # forks by two: where the feature is at most the threshold, and where it is above
    features: Integers
    thresholds: Floats
    leaves: Floats  # leaves by classes: shares

    def __post_init__(self) -> None:
        forks, places = len(self.features), np.concatenate([self.roots, self.children.ravel()])
        fits = self.children.shape == (forks, 2) and self.thresholds.shape == (forks,) and (self.leaves >= 0).all()
        whole = all(array.dtype.kind == "i" for array in (self.roots, self.children, self.features))
        if not (fits and whole and -len(self.leaves) <= places.min() <= places.max() < forks):
            raise ValueError("it holds a damaged tree")
        if ((self.children >= 0) & (self.children <= np.arange(forks)[:, None])).any():
            raise ValueError("it holds a damaged tree, in which a row would go round for ever")

    @classmethod
    def of(cls, trees: Iterable[Sequence[NDArray[Any]]]) -> "Forest":
        """From each tree's left and right children (−1 at a leaf), features, thresholds and class shares, by node."""
        parts, forks, leaves = [], 0, 0
        for left, right, features, thresholds, shares in trees:
            fork = left != -1
            places = np.where(fork, forks + fork.cumsum() - 1, -leaves - (~fork).cumsum()).astype(np.int32)
            children = np.stack([places[left[fork]], places[right[fork]]], axis=1)
            parts.append((places[:1], children, features[fork].astype(np.int32), thresholds[fork], shares[~fork]))
            forks, leaves = forks + fork.sum(), leaves + (~fork).sum()
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def scores(self, x: Floats) -> Floats:
        cells = x.astype(np.float32).ravel()  # the thresholds lie between float32 values
        places = np.repeat(self.roots, len(x)).astype(np.intp)
        starts, children = np.tile(np.arange(len(x)) * x.shape[1], len(self.roots)), self.children.ravel()
        moving = np.flatnonzero(places >= 0)
        while len(moving):
            at = places[moving]
            places[moving] = at = children[2 * at + (cells[starts[moving] + self.features[at]] > self.thresholds[at])]
            moving = moving[at >= 0]
        shares = np.zeros((len(x), self.leaves.shape[1]))
        for reached in places.reshape(len(self.roots), len(x)):
            shares += self.leaves[-1 - reached]
        return np.log(shares / len(self.roots) + TINY)


Predictor = Constant | Linear | Network | Gaussians | Neighbours | SupportVectors | Forest
KINDS: dict[str, type[Predictor]] = {
    "constant": Constant,
    "linear": Linear,
    "network": Network,
    "gaussians": Gaussians,
    "neighbours": Neighbours,
    "support_vectors": SupportVectors,
    "forest": Forest,
}
