"""The people whom the summaries describe: for each class, a distribution in each column, tied by a Gaussian copula."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median_low

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from ppml_hf.analyses.histograms.levels import Levels, cells_of
from ppml_hf.analyses.histograms.provider.marginals import class_shares, class_sizes, reliability
from ppml_hf.analyses.histograms.questions import TOP_SCORE, Products, TableSummary
from ppml_hf.analyses.histograms.shapes import Evidence, class_order, softmax
from ppml_hf.analyses.rounds import Total
from ppml_hf.analyses.sizes import CAPS, Census
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.storage.records import Floats

CORRELATIONS = np.array([0.01, 0.05, 0.15, 0.3, 0.6])  # the sizes that the prior mixes
LEAST_VARIANCE = 0.1  # in any direction of the copula: noise must not make a column a function of the others
SPIKE = 0.8  # cuts lie at quantiles, so levels that hold this share of the people and were never parted hide one value
MOST_ARCSINE = 1.4  # a little below π/2, so that no two columns are wholly correlated
FITTING_STEPS, PRIOR_PAIRS = 30, 0.3  # of the EM that fits the mixture, and the pairs that each size has beforehand


@dataclass(frozen=True)
class Population:
    schema: Schema  # with the bounds on which the levels are laid
    census: Census  # of all owners together
    shares: list[Floats]  # for each column, classes by levels
    log_bayes_factor: float  # for the classes differing in any column
    orders: list[Levels]  # for each column, the levels that the copula runs through
    paired: list[int]  # the columns that the copula ties. The others are independent within a class
    correlations: Floats  # classes by paired by paired
    prevalence: Floats  # each class's share of the rows, as `most_rows` weighs them
    most_rows: int  # a person counts for at most so many rows, in the histograms and in the prevalence alike

    @classmethod
    def of(cls, summaries: Sequence[TableSummary]) -> "Population":
        """The summaries share their classes and levels. Each total counts by its own size and noise."""
        schema = replace(summaries[0].schema, columns=tuple(summaries[0].columns))
        columns, classes = schema.released, len(schema.outcome.classes)
        owners = list(zip(summaries, weighed_sizes(summaries), strict=True))
        counted = ([(h, sizes) for s, sizes in owners for h in s.histograms.get(c.name, ())] for c in columns)
        evidence = [Evidence.of(column, classes, totals) for column, totals in zip(columns, counted, strict=True)]
        (shares, factor), most_rows = class_shares(columns, evidence), _most_rows(summaries)
        census, prevalence = _pooled_census(summaries, most_rows)
        spiked = set()
        for place, column in enumerate(columns):
            if column.type != "category" and (spike := _spike(evidence[place], prevalence @ shares[place])).any():
                shares[place] = _alike_within(shares[place], spike)
                spiked.add(column.name)
        orders = [
            class_order(by_class, prevalence) if column.type == "category" else np.arange(by_class.shape[1] - 1)
            for column, by_class in zip(columns, shares, strict=True)
        ]
        products = [(s.products, sizes) for s, sizes in owners if s.products]
        paired = [j for j, column in enumerate(columns) if any(column.name in p.scores for p, _ in products)]
        margins = {columns[j].name: (shares[j], orders[j]) for j in paired}
        correlations = _correlations(margins, products, classes, spiked)
        return cls(schema, census, shares, factor, orders, paired, correlations, prevalence, most_rows)

    def levels(self, labels: Levels, generator: np.random.Generator) -> Levels:
        """Columns by rows: a new, invented person for each label."""
        levels = np.zeros((len(self.shares), len(labels)), np.int16)
        for label in np.unique(labels):
            rows = np.flatnonzero(labels == label)
            latent = generator.normal(size=(len(self.shares), len(rows)))
            latent[self.paired] = np.linalg.cholesky(self.correlations[label]) @ latent[self.paired]
            for column_levels, shares, order, rank in zip(levels, self.shares, self.orders, ndtr(latent), strict=True):
                below = np.cumsum(shares[label, order])
                drawn = order[np.searchsorted(below[:-1], rank * below[-1])]
                column_levels[rows] = np.where(generator.random(len(rows)) < below[-1], drawn, shares.shape[1] - 1)
        return levels

    def rows(self, labels: Levels, generator: np.random.Generator) -> Rows:
        drawn = zip(self.schema.released, self.levels(labels, generator), strict=True)
        features = {column.name: cells_of(column, levels, generator.random(len(levels))) for column, levels in drawn}
        return Rows(pa.table(features), labels.astype(np.int64))


def weighed_sizes(summaries: Sequence[TableSummary]) -> Floats:
    """Owners by classes: what each class weighs in the owner's histograms."""
    weights = [summary.census.weights(summary.cap) for summary in summaries]
    return class_sizes(np.array([total.values for total in weights]), np.array([total.noise for total in weights]))


def _spike(evidence: Evidence, pooled: Floats) -> NDArray[np.bool_]:
    """The levels of a number that hold nearly everyone, and that no histogram tells apart. Mostly there are none.

    The people may all lie in any one of them. So what a smooth curve says of these levels, such as which class is
    commoner in each or their mean score, is no finding.
    """
    _, groups = np.unique(evidence.weights, axis=0, return_inverse=True)
    held = np.bincount(groups, pooled)
    levels = groups == held.argmax()
    is_hidden = held.max() > SPIKE and levels.sum() > 1
    return levels if is_hidden else np.zeros_like(levels)


def _alike_within(shares: Floats, levels: NDArray[np.bool_]) -> Floats:
    """Each class keeps its share of these levels, and all spread it over them in the same way."""
    spread, alike = shares[:, levels].sum(0), shares.copy()
    alike[:, levels] = np.outer(shares[:, levels].sum(1), spread / spread.sum())
    return alike


def _most_rows(summaries: Sequence[TableSummary]) -> int:
    """The middle one of the owners' caps. An owner whose people show no repeats counts alike under any cap."""
    caps = [summary.cap for summary in summaries if summary.census.by_rows().any()]
    return median_low(caps or [summary.cap for summary in summaries])


def _pooled_census(summaries: Sequence[TableSummary], most_rows: int) -> tuple[Census, Floats]:
    """With the classes' shares of the rows. Repeat visits that each owner's noise hides can show in the sum."""
    censuses = [summary.census for summary in summaries]
    people = np.array([census.people for census in censuses])
    noise = np.array([census.people_noise for census in censuses])
    weights = reliability(people, noise)
    repeats = None
    counted = [(weight, census.repeats) for weight, census in zip(weights, censuses, strict=True) if census.repeats]
    if counted:
        summed = np.sum([weight * total.values for weight, total in counted], 0)
        repeats = Total(summed, math.hypot(*(weight * total.noise for weight, total in counted)))
    census = Census(weights @ people, math.hypot(*weights * noise), repeats)
    rows = weights @ class_sizes(people, noise) + census.by_rows() @ (np.minimum(CAPS[1:], most_rows) - 1)
    return census, rows / rows.sum()


def _correlations(
    margins: dict[str, tuple[Floats, Levels]],
    products: Sequence[tuple[Products, Floats]],
    classes: int,
    spiked: set[str],
) -> Floats:
    """To first order, two scores' covariance is the latent correlation times each one's covariance with its latent.

    A `spiked` column's mean score is not known, so its products say nothing.
    """
    count, places = len(margins), {name: place for place, name in enumerate(margins)}
    if not count:
        return np.zeros((classes, 0, 0))
    pulls, precisions = np.zeros((2, classes, count, count))
    for measured, sizes in products:
        scores = measured.scores.items()
        means = np.array([margins[name][0] @ score for name, score in scores]).T / TOP_SCORE
        loads = np.array([_latent_sums(*margins[name]) @ score for name, score in scores]).T / TOP_SCORE
        loads[:, [name in spiked for name in measured.scores]] = 0
        (first, second), people = measured.pairs, sizes[:, None]
        slope = people * loads[:, first] * loads[:, second]
        variance = measured.noise**2 + people / 2 + (people / 100) ** 2  # noise, sampling, and the error of the means
        where = np.array([places[name] for name in measured.scores])
        pair = slice(None), np.minimum(where[first], where[second]), np.maximum(where[first], where[second])
        pulls[pair] += slope * (measured.totals - people * means[:, first] * means[:, second]) / variance
        precisions[pair] += slope**2 / variance
    pair = slice(None), *np.triu_indices(count, 1)
    shared = _shrunk(pulls[pair].sum(0), precisions[pair].sum(0))
    upper = np.zeros_like(pulls)
    estimates = shared + _shrunk(pulls[pair] - precisions[pair] * shared, precisions[pair])
    upper[pair] = np.sin(estimates.clip(-MOST_ARCSINE, MOST_ARCSINE))  # for scores of ±1 they are arcsines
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
    for _ in range(FITTING_STEPS):
        posterior = softmax(likelihoods + np.log(chances))
        chances = posterior.reshape(-1, len(chances)).sum(0) + PRIOR_PAIRS
    return (posterior * variances * pulls).sum(-1)
