"""The ordinary fit of pooled rows, with an intercept for each site: what a study's effects estimate."""

from collections.abc import Mapping, Sequence

import numpy as np

from ppml_hf.analyses.regression.design import Limits
from ppml_hf.analyses.regression.effects import Effect
from ppml_hf.analyses.regression.equation import Term, covariates_of, design_matrix
from ppml_hf.analyses.regression.families import Family, OutcomeScale, family_of
from ppml_hf.data.tables.outcomes import Survival
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.storage.records import Floats, Integers

MOST_STEPS, SETTLED = 40, 1e-6
LONGEST_STEP = 3  # of any row's η, but for the hundredth that moves most
RIDGE = 1e-9  # lets a term that nothing determines get a vast error, and spoil no other
VAST = 30  # a standardised term's error, from which it is not determined


def plain_effects(
    schema: Schema, parts: Sequence[Rows], terms: Sequence[Term], limits: Mapping[str, Limits]
) -> list[Effect]:
    """Logistic or least squares, or Cox's with Efron's ties. Errors are robust for a number, and for repeated rows."""
    rows, family = Rows.joined(parts), family_of(schema)
    sites = np.repeat(np.eye(len(parts)), [len(part) for part in parts], axis=0)
    values = design_matrix(terms, covariates_of(rows, schema), schema)
    scales = np.where(values.std(0) > 1e-12 * abs(values).max(0), values.std(0), np.inf)
    x = np.c_[(values - values.mean(0)) / scales, sites]
    coefficients, ridge = np.zeros(x.shape[1]), RIDGE * len(x) * np.eye(x.shape[1])
    scale = OutcomeScale(limits=limits.get(schema.label, (0, 1)))
    for _ in range(MOST_STEPS):
        if isinstance(schema.outcome, Survival):
            residuals, curvature = _cox(schema.outcome, rows, x, x @ coefficients)
        else:
            residuals, curvature = _likelihood(family, rows, scale, x, x @ coefficients)
        bread = np.linalg.inv(curvature + ridge)
        step = bread @ (residuals @ x)
        coefficients += step if family.is_linear else step / max(np.quantile(abs(x @ step), 0.99) / LONGEST_STEP, 1)
        if abs(step[: len(terms)]).max() < SETTLED:
            break
    determined, people = bread.diagonal() < VAST**2, rows.person_numbers()
    if family.is_linear or (not family.is_timed and people.max() + 1 < len(rows)):
        scores = _sums(people, residuals[:, None] * x, people.max() + 1)
        bread = bread @ scores.T @ scores @ bread
    figures = zip(terms, coefficients, np.sqrt(bread.diagonal()), scales, determined, strict=False)
    return [Effect(term, b / unit, error / unit) if known else Effect(term) for term, b, error, unit, known in figures]


def _likelihood(family: Family, rows: Rows, scale: OutcomeScale, x: Floats, eta: Floats) -> tuple[Floats, Floats]:
    observed = family.observed(rows, scale)
    return family.residuals(observed, eta, np.inf), x.T * family.variances(observed, eta, np.inf) @ x


def _cox(outcome: Survival, rows: Rows, x: Floats, eta: Floats) -> tuple[Floats, Floats]:
    """The martingale residuals, and the curvature of the partial likelihood."""
    times, events = outcome.censored(np.asarray(rows.labels), np.asarray(rows.measured))
    moments, tied = np.unique(times[events], return_counts=True)
    # A row is at risk at the moments from `first` up to, but without, `last`.
    last = np.searchsorted(moments, times, "right")
    first = np.zeros_like(last) if rows.entered is None else np.searchsorted(moments, rows.entered, "right")
    ratios, count = np.exp(eta - eta.max()), len(moments)
    weighted = ratios[:, None] * np.c_[np.ones(len(x)), x]
    leaving = _sums(last, weighted, count + 1) - _sums(first, weighted, count + 1)
    at_risk, failing = leaving[::-1].cumsum(0)[::-1][1:], _sums(last[events] - 1, weighted[events], count)
    # The j-th of d tied events finds j/d of them gone.
    moment = np.repeat(np.arange(count), tied)
    gone = (np.arange(len(moment)) - (tied.cumsum() - tied)[moment]) / tied[moment]
    present = at_risk[moment] - gone[:, None] * failing[moment]
    hazards, means = 1 / present[:, 0], present[:, 1:] / present[:, :1]
    cumulative = np.r_[0, np.bincount(moment, hazards, count).cumsum()]
    spared = np.r_[0, np.bincount(moment, gone * hazards, count)]
    expected = ratios * (cumulative[last] - cumulative[first] - events * spared[last])
    return events - expected, x.T * expected @ x - means.T @ means


def _sums(groups: Integers, values: Floats, count: int) -> Floats:
    return np.array([np.bincount(groups, column, count) for column in values.T], float).T
