"""A site's answers to the questions of a regression: all of its clipping, and every sensitivity.

The guarantee. Each answer is a sum of whole numbers, to which a row adds an amount that follows from its own cells, the
question, and its person's number of rows m. A row weighs ⌊PERSON / max(m, cap)⌋, so a person weighs at most PERSON.

- `Derivative`: a row adds a ⊗ b, where `_outer_sum` clips |a| to the row's weight and rounds b to a length of at most
  DIRECTION + √len(b) / 2. As |a ⊗ b| = |a|·|b|, a person moves the sum by at most PERSON times that length.
  For `spread`, the person's rows are first summed to one row, of weight PERSON.

So nothing rests on the planner's weights or limits, which only keep an honest question clear of the clipping.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ppml_hf.owner.answering import Answer
from ppml_hf.owner.table_summaries.site import PERSON, row_weights
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.models.scores import expit
from ppml_hf.public.records import Floats, Integers, encoded
from ppml_hf.public.regression import equation
from ppml_hf.public.regression.questions import (
    FOLLOW_UP,
    RESIDUAL_CUTS,
    Derivative,
    Iterate,
    hazard_sizes,
)
from ppml_hf.public.tables.outcomes import Number, Survival
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.schema import Schema

DIRECTION = 2**10
ROWS_AT_ONCE = 2**20  # keeps sums below 2⁵³, where floats stop being whole
MOST_INTERVALS = 100
ROUNDING = 1 + 1e-9  # covers the error of a length that is computed in floats


@dataclass(frozen=True)
class Residuals:
    """The rows under one fit. The strata are the intervals of time, of which only survival has several."""

    z: Floats
    weights: Floats
    residuals: Floats  # rows by strata
    variances: Floats
    errors: Floats  # of a number, before it is clipped


class RegressionSite:
    """`place` is this site's among the study's `sites`."""

    questions: Any = Derivative

    def __init__(self, schema: Schema, rows: Rows, place: int = 0, sites: int = 1) -> None:
        self.schema, self.rows, self.place, self.sites = schema, rows, place, sites
        self.family, self.people = equation.FAMILIES[schema.outcome.type], rows.person_numbers()

    @cached_property
    def covariates(self) -> equation.Covariates:
        return equation.covariates_of(self.rows, self.schema)

    @cached_property
    def outcome(self) -> tuple[Floats, Any]:
        """Each row's number or time, and whether its event was seen. What an outcome lacks is 0."""
        labels, measured, outcome = np.asarray(self.rows.labels), np.asarray(self.rows.measured), self.schema.outcome
        if isinstance(outcome, Survival):
            return outcome.censored(labels, measured)
        if isinstance(outcome, Number):
            return outcome.clipped(measured), np.zeros(len(labels), bool)
        return np.zeros(len(labels)), labels == equation.event_class(self.schema)

    def answer(self, questions: Sequence[Derivative]) -> list[Answer]:
        answers, last, residuals = [], None, None
        with np.errstate(all="ignore"):
            for question in questions:
                if residuals is None or encoded(question.fit) != last:
                    last, residuals = encoded(question.fit), self._residuals(question.fit)
                answers.append(self._derivative(question, residuals))
        return answers

    def _counts(self, tables: Sequence[tuple[Any, int]], cap: int) -> Answer:
        """For each table, every row's cell and the number of cells."""
        weights = row_weights(self.people, cap)
        counts = np.concatenate([np.bincount(cells, weights, size) for cells, size in tables]).astype(np.int64)
        return Answer(counts, PERSON * math.sqrt(len(tables)) * ROUNDING, PERSON / cap)

    def _residuals(self, fit: Iterate) -> Residuals:
        self._check(fit)
        x = (equation.design_matrix(fit.terms, self.covariates, self.schema) - fit.means) / fit.scales
        z = _exact_product(np.c_[np.ones(len(x)), x], fit.whitening)
        eta = _exact_product(z, fit.coefficients) + fit.offsets[self.place]
        eta = eta.clip(-equation.MOST_ETA, equation.MOST_ETA)
        (measured, events), limits = self.outcome, fit.limits
        if self.family == "logistic":
            risks = expit(eta)
            errors, variances = events - risks, risks * (1 - risks)
            weights = limits.weights(z, np.maximum(risks, 1 - risks), variances)
            return Residuals(z, weights, errors[:, None], variances[:, None], errors)
        if self.family == "linear":  # Huber's loss
            errors = (measured - fit.centre) / fit.scale - eta
            residuals, inside = errors.clip(-limits.residual, limits.residual), abs(errors) < limits.residual
            return Residuals(
                z, limits.weights(z, limits.residual, 1), residuals[:, None], inside[:, None].astype(float), errors
            )
        # A piecewise exponential model, with martingale residuals. A row is censored once its hazard has summed to a
        # limit. That time depends on its covariates alone, so it adds no bias.
        ratios, baseline = np.exp(eta), fit.cumulative_hazard
        most = np.minimum(baseline[-1], FOLLOW_UP * max(limits.residual, 1) / ratios)
        reached = np.interp(measured, fit.times, baseline)
        expected = ratios[:, None] * (np.minimum(reached, most)[:, None] - baseline[:-1]).clip(0, np.diff(baseline))
        intervals = np.searchsorted(fit.times[1:], measured)[:, None] == np.arange(len(baseline) - 1)
        residuals = (intervals & (events & (reached <= most))[:, None]) - expected
        weights = limits.weights(z, *hazard_sizes(ratios * most))
        return Residuals(z, weights, residuals, expected, residuals.sum(1))

    def _check(self, fit: Iterate) -> None:
        terms = len(fit.terms)
        shapes = [own.shape for own in (fit.means, fit.scales, fit.whitening, fit.coefficients, fit.offsets)]
        timed = equation.is_baseline(fit.times, fit.cumulative_hazard) and len(fit.times) <= MOST_INTERVALS + 1
        if (
            not equation.fit_schema(fit.terms, self.schema)
            or shapes != [(terms,), (terms,), (terms + 1, terms + 1), (terms + 1,), (self.sites,)]
            or timed != (self.family == "proportional_hazards")
        ):
            raise PpmlError("A question holds a model that does not fit the study's schema and sites.")

    def _derivative(self, question: Derivative, rows: Residuals) -> Answer:
        limits, z, w = question.fit.limits, rows.z, rows.weights[:, None]
        cap, weights = limits.cap, row_weights(self.people, limits.cap)
        r, v = w * rows.residuals.sum(1, keepdims=True), w * rows.variances.sum(1, keepdims=True)
        by_site = np.arange(self.sites) == self.place
        match question.part, question.strata:
            case "score", _:
                return _outer_sum(r, z, limits.score, weights, cap)
            case "curvature", _:
                return _outer_sum(v * z, z, limits.curvature, weights, cap)
            case "spread", _:
                scores = np.zeros((self.people.max(initial=-1) + 1, z.shape[1]))
                np.add.at(scores, self.people, r * z * (weights * cap / PERSON)[:, None])
                return _outer_sum(scores, scores, limits.spread, np.full(len(scores), PERSON), 1)
            case "residuals", _:
                return self._counts([(np.searchsorted(RESIDUAL_CUTS, abs(rows.errors)), len(RESIDUAL_CUTS) + 1)], cap)
            case "strata_scores", "sites":
                return _outer_sum(r * by_site, np.ones_like(r), limits.residual, weights, cap)
            case "strata_scores", _:  # an event in one interval, less the hazard in others: up to √2 times |r|
                return _outer_sum(w * rows.residuals, np.ones_like(r), math.sqrt(2) * limits.residual, weights, cap)
            case _, strata:
                each = v * by_site if strata == "sites" else w * rows.variances
                return _outer_sum(each, z, limits.variance, weights, cap)


def _outer_sum(left: Floats, right: Floats, bound: float, weights: Integers, cap: int) -> Answer:
    """Σ left ⊗ right over the rows, each clipped to the length `bound`. A row that overflows adds nothing."""
    left, right = (np.where(abs(own) < 1e50, own, 0) for own in (left, right))
    lengths = np.sqrt((right * right).sum(1, keepdims=True)).clip(1e-50)
    left = left * lengths / bound
    clipped = left / np.sqrt((left * left).sum(1, keepdims=True)).clip(1)
    a, b = np.trunc(clipped * weights[:, None]), np.rint(right / lengths * DIRECTION)
    total = np.zeros((a.shape[1], b.shape[1]), np.int64)
    for start in range(0, len(a), ROWS_AT_ONCE):
        total += (a[start : start + ROWS_AT_ONCE].T @ b[start : start + ROWS_AT_ONCE]).astype(np.int64)
    sensitivity = PERSON * (DIRECTION + math.sqrt(b.shape[1]) / 2) * ROUNDING
    return Answer(total.ravel(), sensitivity, PERSON * DIRECTION / (bound * cap))


def _exact_product(rows: Floats, weights: Floats) -> Floats:
    """On grids so coarse that no sum is rounded: 22 + 21 bits a product, and under 2⁹ products.

    BLAS orders its sums by the number of rows, so rounding would let one person's presence change another's line.
    """
    a, b = np.rint(np.nan_to_num(rows).clip(-(2**10), 2**10) * 2**12), np.rint(weights.clip(-(2**7), 2**7) * 2**14)
    return a @ b / 2**26
