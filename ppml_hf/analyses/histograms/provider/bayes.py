"""Naive Bayes on the estimated population, corrected for what its columns have in common."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from ppml_hf.analyses.histograms.bayes import Interaction, SummaryBayes
from ppml_hf.analyses.histograms.levels import Levels
from ppml_hf.analyses.histograms.provider.marginals import trend
from ppml_hf.analyses.histograms.provider.population import Population
from ppml_hf.analyses.histograms.shapes import softmax
from ppml_hf.storage.records import Floats

USUAL_OVERLAP = 0.12  # the correlation that is assumed between columns' evidence, where none was measured
DRAWN, MOST_CELLS = 20_000, 10_000_000  # invented people on which the corrections are fitted
MOST_INTERACTIONS, LEAST_INTERACTION = 30, 0.15  # the second is a deviation of the classes' correlations
GAIN_RIDGE, SLOPE_RIDGE = 0.001, 0.03
DOUBT = 10  # the prior odds that the noise has hidden every difference between the classes
LEAST_BELIEF = 1e-3  # so that a swamped model still ranks its rows


def fit_bayes(population: Population, generator: np.random.Generator) -> SummaryBayes:
    tables = [np.log(shares.T + 1e-300) for shares in population.shares]
    tables = [table - table.mean(1, keepdims=True) for table in tables]
    weight = _usual_weight(population, tables) * belief(population)
    plain = SummaryBayes(population.schema, [weight * table for table in tables], {}, [])
    return _corrected(plain, population, generator) if population.paired else plain


def belief(population: Population) -> float:
    """The posterior chance that the summaries show a difference between the classes.

    It scales the logits, so the probabilities of a swamped model fall back to the prevalence. Products are measured
    only far above the noise, and can show a difference that no column shows alone.
    """
    if population.paired:
        return 1.0
    return max(float(expit(population.log_bayes_factor - np.log(DOUBT))), LEAST_BELIEF)


def _usual_weight(population: Population, tables: list[Floats]) -> float:
    """1 / (1 + r(k − 1)), for k telling columns whose evidence has the correlation r. In full it would be too sure."""
    strengths = np.array([shares.mean(0) @ t.var(1) for shares, t in zip(population.shares, tables, strict=True)])
    telling = np.sqrt(strengths).sum() ** 2 / max(strengths.sum(), 1e-300)
    return 1 / (1 + USUAL_OVERLAP * max(telling - 1, 0))


def _corrected(plain: SummaryBayes, population: Population, generator: np.random.Generator) -> SummaryBayes:
    """A logistic regression on invented people reweighs the paired columns, and adds products of their trends."""
    paired, classes = population.paired, len(population.prevalence)
    labels = np.arange(max(min(DRAWN, MOST_CELLS // (classes * len(paired))), 10 * classes)) % classes
    levels = population.levels(labels, generator)
    pairs = _differing_pairs(population)
    trends = {place: _trend(population, place) for pair in pairs for place in pair}
    scores = {place: by_level[levels[place]] for place, by_level in trends.items()}
    features = np.array([np.ones(len(labels)), *(scores[a] * scores[b] for a, b in pairs)])
    evidence = np.array([plain.tables[place][levels[place]] for place in paired])
    gains, slopes = _regression(evidence, features, labels)

    tables = list(plain.tables)
    for place, gain in zip(paired, gains, strict=True):
        tables[place] = (1 + gain) * tables[place]
    tables[0] = tables[0] + slopes[0]
    interactions = [Interaction(*pair, weights) for pair, weights in zip(pairs, slopes[1:], strict=True)]
    return SummaryBayes(plain.schema, tables, trends, interactions)


def _trend(population: Population, place: int) -> Floats:
    pooled, order = population.prevalence @ population.shares[place], population.orders[place]
    scores = np.zeros(len(pooled))
    scores[order] = trend(pooled[order])
    return scores


def _differing_pairs(population: Population) -> list[tuple[int, int]]:
    spread = np.triu(population.correlations.std(0), 1)
    places = np.argsort(-spread, None)[: min(MOST_INTERACTIONS, np.sum(spread > LEAST_INTERACTION))]
    return [(population.paired[a], population.paired[b]) for a, b in zip(*np.divmod(places, len(spread)), strict=True)]


def _regression(evidence: Floats, features: Floats, labels: Levels) -> tuple[Floats, Floats]:
    """The gains and slopes for which (1 + gains) · evidence + features · slopes are the best logits."""
    count, rows = len(evidence), np.arange(len(labels))
    start, flat = evidence.sum(0), evidence.reshape(count, -1)
    ridge = np.repeat([GAIN_RIDGE, 0, SLOPE_RIDGE], [count, start.shape[1], (len(features) - 1) * start.shape[1]])

    def split(values: Floats) -> tuple[Floats, Floats]:
        return values[:count], values[count:].reshape(len(features), -1)

    def loss(values: Floats) -> tuple[float, Floats]:
        gains, slopes = split(values)
        errors = softmax(start + (gains @ flat).reshape(start.shape) + features.T @ slopes)
        surprise = -np.log(errors[rows, labels] + 1e-300).mean()
        errors[rows, labels] -= 1
        gradient = np.r_[flat @ errors.ravel(), (features @ errors).ravel()] / len(labels)
        return surprise + ridge @ values**2 / 2, gradient + ridge * values

    return split(minimize(loss, np.zeros(len(ridge)), jac=True, method="L-BFGS-B", options={"maxiter": 60}).x)
