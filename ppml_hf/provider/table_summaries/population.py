"""The people whom the summaries describe: for each class, a distribution in each column, tied by a Gaussian copula."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.special import ndtr, ndtri

from ppml_hf.provider.table_summaries.marginals import class_shares, class_sizes
from ppml_hf.public.table_summaries.levels import Floats, Levels, cells_of
from ppml_hf.public.table_summaries.shapes import Evidence, class_order, softmax
from ppml_hf.public.table_summaries.totals import TOP_SCORE, Products, Summary
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.schema import Column, Schema

CORRELATIONS = np.array([0.01, 0.05, 0.15, 0.3, 0.6])  # the sizes that the prior mixes
LEAST_VARIANCE = 0.1  # in any direction of the copula: noise must not make a column a function of the others


@dataclass(frozen=True)
class Population:
    schema: Schema
    sizes: Floats  # people in each class, as estimated
    shares: list[Floats]  # for each column, classes by levels
    orders: list[Levels]  # for each column, the levels that the copula runs through
    paired: list[int]  # the columns that the copula ties. The others are independent within a class
    correlations: Floats  # classes by paired by paired

    @property
    def prevalence(self) -> Floats:
        return self.sizes / self.sizes.sum()

    @classmethod
    def of(cls, schema: Schema, summaries: Sequence[Summary]) -> "Population":
        """The summaries are on the classes and levels of `schema`. Each total counts by its own size and noise."""
        columns, classes = schema.released, len(schema.classes)
        sizes = class_sizes(np.array([s.sizes for s in summaries]), np.array([s.size_noise for s in summaries]))
        owners = list(zip(summaries, sizes, strict=True))
        counted = ([(h, own) for s, own in owners for h in s.histograms.get(c.name, ())] for c in columns)
        shares = class_shares(columns, [Evidence.of(c, classes, own) for c, own in zip(columns, counted, strict=True)])
        orders = [
            class_order(own, sizes.sum(0) / sizes.sum()) if column.type == "category" else np.arange(own.shape[1] - 1)
            for column, own in zip(columns, shares, strict=True)
        ]
        products = [(s.products, own) for s, own in owners if s.products]
        paired = [j for j, column in enumerate(columns) if any(column.name in p.scores for p, _ in products)]
        margins = {columns[j].name: (shares[j], orders[j]) for j in paired}
        return cls(schema, sizes.sum(0), shares, orders, paired, _correlations(margins, products, classes))

    def levels(self, labels: Levels, generator: np.random.Generator) -> Levels:
        """Columns by rows: a new, invented person for each label."""
        levels = np.zeros((len(self.shares), len(labels)), np.int16)
        for label in np.unique(labels):
            rows = np.flatnonzero(labels == label)
            latent = generator.normal(size=(len(self.shares), len(rows)))
            latent[self.paired] = np.linalg.cholesky(self.correlations[label]) @ latent[self.paired]
            for own, shares, order, rank in zip(levels, self.shares, self.orders, ndtr(latent), strict=True):
                below = np.cumsum(shares[label, order])
                drawn = order[np.searchsorted(below[:-1], rank * below[-1])]
                own[rows] = np.where(generator.random(len(rows)) < below[-1], drawn, shares.shape[1] - 1)
        return levels

    def rows(self, labels: Levels, generator: np.random.Generator) -> Rows:
        drawn = zip(self.schema.released, self.levels(labels, generator), strict=True)
        features = {column.name: _cells(column, levels, generator) for column, levels in drawn}
        return Rows(pa.table(features), labels.astype(np.int64))


def _cells(column: Column, levels: Levels, generator: np.random.Generator) -> pa.Array:
    return cells_of(column, levels, generator.random(len(levels)))


def _correlations(
    margins: dict[str, tuple[Floats, Levels]], products: Sequence[tuple[Products, Floats]], classes: int
) -> Floats:
    """To first order, two scores' covariance is the latent correlation times each one's covariance with its latent."""
    count, places = len(margins), {name: place for place, name in enumerate(margins)}
    if not count:
        return np.zeros((classes, 0, 0))
    pulls, precisions = np.zeros((2, classes, count, count))
    for own, sizes in products:
        means = np.array([margins[name][0] @ score for name, score in own.scores.items()]).T / TOP_SCORE
        loads = np.array([_latent_sums(*margins[name]) @ score for name, score in own.scores.items()]).T / TOP_SCORE
        (first, second), people = own.pairs, sizes[:, None]
        slope = people * loads[:, first] * loads[:, second]
        variance = own.noise**2 + people / 2 + (people / 100) ** 2  # noise, sampling, and the error of the means
        where = np.array([places[name] for name in own.scores])
        pair = slice(None), np.minimum(where[first], where[second]), np.maximum(where[first], where[second])
        pulls[pair] += slope * (own.totals - people * means[:, first] * means[:, second]) / variance
        precisions[pair] += slope**2 / variance
    pair = slice(None), *np.triu_indices(count, 1)
    shared = _shrunk(pulls[pair].sum(0), precisions[pair].sum(0))
    upper = np.zeros_like(pulls)
    estimates = shared + _shrunk(pulls[pair] - precisions[pair] * shared, precisions[pair])
    upper[pair] = np.sin(estimates.clip(-1.4, 1.4))  # for scores of ±1, the first order gives the arcsine
    variances, axes = np.linalg.eigh(upper + upper.mT + np.eye(count))
    roots = axes * np.sqrt(variances.clip(LEAST_VARIANCE))[:, None]
    roots /= np.linalg.norm(roots, axis=2, keepdims=True)
    return roots @ roots.mT


def _latent_sums(shares: Floats, order: Levels) -> Floats:
    """E[Z; level] for the standard normal Z whose quantiles run through `order`."""
    below = np.pad(np.cumsum(shares[:, order], 1), ((0, 0), (1, 0)))
    density = np.exp(-(ndtri((below / below[:, -1:]).clip(0, 1)) ** 2) / 2) / np.sqrt(2 * np.pi)
    sums = np.zeros_like(shares)
    sums[:, order] = -np.diff(density) * below[:, -1:]
    return sums


def _shrunk(pulls: Floats, precisions: Floats) -> Floats:
    """Posterior means of the estimates pulls / precisions, under a mixture of normal priors that is fitted to them."""
    pulls, precisions = pulls[..., None], precisions[..., None]
    variances = CORRELATIONS**2 / (1 + CORRELATIONS**2 * precisions)
    likelihoods = (variances * pulls**2 + np.log(variances / CORRELATIONS**2)) / 2
    chances = np.ones(len(CORRELATIONS))
    for _ in range(30):
        posterior = softmax(likelihoods + np.log(chances))
        chances = posterior.reshape(-1, len(chances)).sum(0) + 0.3
    return (posterior * variances * pulls).sum(-1)
