"""A site's answers about a model on its way: all of their clipping, and every sensitivity.

The guarantee. Of a person's m rows each weighs ⌊PERSON / max(m, cap)⌋, so the person weighs at most PERSON.

**A plain sum.** A row adds a ⊗ b, two vectors of whole numbers that follow from its own cells and the question.
`_outer_sum` clips |a| to the row's weight, and rounds b to a length of at most B = DIRECTION + √len(b) / 2. As
|a ⊗ b| = |a|·|b|, a person moves the sum by at most PERSON·B. For `spread`, a person's rows are first summed to one.

**A sum at the site's own intercept** is Σ aᵢ(α)·bᵢ. Here aᵢ(α) is row i's residual with α added to its η, as a whole
number no larger than the row's weight, and α is where Σ aᵢ(α) = 0, or the nearer end of its range. No aᵢ rises with α:
η + α lies on a grid so coarse that e^η rises from each point to the next, all later steps keep their order in floats,
and between the points aᵢ is a straight line. Every bᵢ lies in a convex set that holds 0, and whose diameter is D.

Add a person whose rows j have the residuals aⱼ at the new α, with the sum P. All others' residuals move the same way,
by −θP in all, for some θ from 0 to 1. So they move the sum by −P·b̄, where b̄ is θ times a mean of their bᵢ, and lies in
the set. The whole change is Σ aⱼ·(bⱼ − b̄), whose length is at most PERSON·D. α itself never leaves.

So nothing rests on the planner's weights or bounds, which only keep an honest question clear of the clipping.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from ppml_hf.analyses.histograms.site import PERSON, row_weights
from ppml_hf.analyses.owner.answering import Answer
from ppml_hf.analyses.owner.gate import Cost, row_blocks
from ppml_hf.analyses.regression.equation import Covariates, covariates_of, design_matrix, fit_schema, is_baseline
from ppml_hf.analyses.regression.families import MOST_ETA, family_of
from ppml_hf.analyses.regression.owner.counting import ROUNDING
from ppml_hf.analyses.regression.questions import RESIDUAL_CUTS, Derivative, Iterate, Strata
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.errors import PpmlError
from ppml_hf.storage.records import Floats, Integers, encoded

DIRECTION = 2**14
LEAST_WIDTH = 8  # keeps a block below 2¹⁸ rows, and its sums below 2⁵³, where floats stop being whole
KEPT_BLOCKS = 4  # 64 MB at most, and a few hundred thousand rows of a usual model
GRID = 2**12  # steps of η to the unit
MOST_INTERCEPT = 32 * GRID
MOST_TIMES, MOST_PERIODS = 200, 100
LARGEST_PART = 1e50  # a row's part beyond this has overflowed, and counts as 0


class RegressionSite:
    """`place` is this site's among the study's `sites`."""

    questions: Any = Derivative

    def __init__(self, schema: Schema, rows: Rows, place: int = 0, sites: int = 1) -> None:
        self.schema, self.rows, self.place, self.sites = schema, rows, place, sites
        self.family, self.people = family_of(schema), rows.person_numbers()

    @cached_property
    def covariates(self) -> Covariates:
        return covariates_of(self.rows, self.schema)

    def cost(self, question: Derivative) -> Cost:
        """It reads no row, and refuses a question that does not fit the schema and the sites."""
        fit, size = question.fit, len(question.fit.terms) + 1
        shapes = [array.shape for array in (fit.means, fit.scales, fit.whitening, fit.coefficients, fit.offsets)]
        expected = [(size - 1,), (size - 1,), (size, size), (size,), (self.sites,)]
        if shapes != expected or not fit_schema(fit.terms, self.schema):
            raise PpmlError("A question holds a model that does not fit the study's schema and sites.")
        if len(set(question.lines)) < len(question.lines) or max(question.lines, default=0) >= size:
            raise PpmlError("A question names a line of the moments twice, or one that its model lacks.")
        if self.family.is_timed and not _has_follow_up(fit):
            raise PpmlError("A question about survival needs a baseline hazard, and periods that rise.")
        if question.strata == "periods" and not self.family.is_timed:
            raise PpmlError("A question asks for periods of time, which only survival has.")
        strata = self.sites if question.strata == "sites" else len(fit.periods)
        values = size * strata if question.part.startswith("strata") else max(size**2, len(RESIDUAL_CUTS) + 1)
        return Cost(values, work=values + 2 * size**2 + 10 * MOST_INTERCEPT.bit_length())

    def answer(self, questions: Sequence[Derivative]) -> list[Answer]:
        answers, fitted, last = [], None, b""
        with np.errstate(all="ignore"):
            for question in questions:
                if fitted is None or encoded(question.fit) != last:
                    fitted, last = FittedRows(self, question.fit), encoded(question.fit)
                answers.append(fitted.answer(question))
        return answers


def _has_follow_up(fit: Iterate) -> bool:
    times, periods = np.array(fit.outcome.times), np.array(fit.periods)
    rising = 0 < len(periods) <= MOST_PERIODS and (np.diff(periods) > 0).all()
    return bool(rising and len(times) <= MOST_TIMES and is_baseline(times, np.array(fit.outcome.cumulative_hazard)))


@dataclass(frozen=True)
class Block:
    """Some of the rows, under one fit. Each array has a line for each row."""

    rows: Any  # their places
    z: Floats
    weights: Floats  # w
    residuals: Floats  # w·r
    variances: Floats  # w·v


class FittedRows:
    """A site's rows under one fit."""

    def __init__(self, site: RegressionSite, fit: Iterate) -> None:
        self.site, self.fit, self.family, self.bounds = site, fit, site.family, fit.bounds
        self.shares = row_weights(site.people, fit.bounds.cap)
        # A person's rows lie together, so that `_spread` can sum them from one block to the next.
        order, width = np.argsort(site.people, kind="stable"), len(fit.coefficients) + len(fit.periods) + LEAST_WIDTH
        self.places = [order[block] for block in row_blocks(len(order), width)]
        self.observed, self.eta = self.family.observed(site.rows, fit.outcome), np.zeros(len(order))
        self._kept_z: list[Floats] = []
        for rows in self.places:
            z = self._z(rows)
            self.eta[rows] = _exact_product(z, fit.coefficients)
            if len(self._kept_z) < KEPT_BLOCKS:
                self._kept_z.append(z)
        self.eta = np.rint((self.eta + fit.offsets[site.place]).clip(-MOST_ETA, MOST_ETA) * GRID) / GRID

    def answer(self, question: Derivative) -> Answer:
        bounds, strata, own_intercept = self.bounds, question.strata, self.fit.own_intercept
        match question.part:
            case "moments":
                lines = list(question.lines) or slice(None)
                return self._sum(lambda block: (block.z[:, lines], block.z), bounds.length**2)
            case "score" if own_intercept:
                radius = bounds.score / bounds.residual
                return self._at_own_intercept(lambda block: block.weights * block.z, radius, diameter=2)
            case "score":
                return self._sum(lambda block: (block.residuals, block.z), bounds.score)
            case "level":
                return self._sum(lambda block: (block.residuals, _ones(block)), bounds.level)
            case "curvature":
                return self._sum(lambda block: (block.variances * block.z, block.z), bounds.curvature)
            case "own_information":
                events = self.observed.y.clip(0, 1)[:, None]
                return self._at_own_intercept(lambda block: block.weights * events[block.rows], 1, diameter=1)
            case "spread":
                return self._spread()
            case "residuals":
                sizes = abs(np.nan_to_num(self.family.residuals(self.observed, self.eta, np.inf)))
                counts = np.bincount(np.searchsorted(RESIDUAL_CUTS, sizes), self.shares, len(RESIDUAL_CUTS) + 1)
                return Answer(counts.astype(np.int64), PERSON * ROUNDING, PERSON / bounds.cap)
            case "strata_scores" if strata == "periods":
                return self._period_scores()
            case "strata_scores":
                return self._by_strata(strata, lambda block: (block.residuals, _ones(block)), bounds.level)
            case "strata_information":
                return self._by_strata(strata, lambda block: (block.variances, _ones(block)), bounds.information)
            case "strata_means":
                return self._by_strata(strata, lambda block: (block.variances, block.z[:, 1:]), bounds.means)
            case "strata_rows" if strata == "periods":
                return self._sum(lambda block: (self._events_by_period(block), _ones(block)), 1)
            case "strata_row_means" if strata == "periods":
                return self._sum(lambda block: (self._events_by_period(block), block.z[:, 1:]), bounds.length)
            case "strata_rows":
                return self._by_strata(strata, lambda block: (self._row_weights(block), _ones(block)), 1)
            case "strata_row_means":
                return self._by_strata(strata, lambda block: (self._row_weights(block), block.z[:, 1:]), bounds.length)

    def _row_weights(self, block: Block) -> Floats:
        return 1 / (_lengths(block.z[:, 1:]) / self.bounds.length).clip(1)

    def _events_by_period(self, block: Block) -> Floats:
        return self._row_weights(block) * self.observed.y[block.rows, None] * self._last_period(block)

    def _z(self, rows: Integers) -> Floats:
        covariates = {name: cells[rows] for name, cells in self.site.covariates.items()}
        x = (design_matrix(self.fit.terms, covariates, self.site.schema) - self.fit.means) / self.fit.scales
        return _exact_product(np.hstack([np.ones((len(x), 1)), x]), self.fit.whitening)

    def blocks(self) -> Iterable[Block]:
        """Those past KEPT_BLOCKS are made anew for each question, which keeps the memory bounded."""
        return chain(self._kept_blocks, (self._block(rows, self._z(rows)) for rows in self.places[KEPT_BLOCKS:]))

    @cached_property
    def _kept_blocks(self) -> list[Block]:
        return list(map(self._block, self.places, self._kept_z))

    @cached_property
    def _residuals_and_variances(self) -> tuple[Floats, Floats]:
        given = self.observed, self.eta, self.bounds.residual
        return self.family.residuals(*given), self.family.variances(*given)

    def _block(self, rows: Integers, z: Floats) -> Block:
        residuals, variances = self.family.largest(self.eta[rows], self.fit.outcome, self.bounds.residual)
        weights = self.bounds.weights(z, self.bounds.residual if self.fit.own_intercept else residuals, variances)
        return Block(rows, z, weights[:, None], *((weights * r[rows])[:, None] for r in self._residuals_and_variances))

    def _sum(self, parts: Callable[[Block], tuple[Floats, Floats]], bound: float) -> Answer:
        total = sum(_outer_sum(*parts(block), bound, self.shares[block.rows]) for block in self.blocks())
        return _answer(total, bound * self.bounds.cap)

    def _by_strata(self, strata: Strata, parts: Callable[[Block], tuple[Floats, Floats]], bound: float) -> Answer:
        if strata == "periods":
            return self._sum(lambda block: (parts(block)[0] * self._time_spent(block), parts(block)[1]), bound)
        here, at_site = self._sum(parts, bound), np.arange(self.site.sites) == self.site.place
        return Answer(np.outer(at_site, here.values).ravel(), here.sensitivity, here.unit)

    def _time_spent(self, block: Block) -> Floats:
        """The share of each row's H that falls in each period. A row with none has it in the period that it ends in."""
        scale, entered = self.fit.outcome, self.observed.entered[block.rows, None]
        ends = np.interp([0, *self.fit.periods], scale.times, scale.cumulative_hazard)
        hazards = np.asarray(self.observed.hazard)[block.rows, None]
        spent = np.diff((ends - entered).clip(0, hazards)) / hazards
        return np.where(hazards > 0, spent, self._last_period(block))

    def _last_period(self, block: Block) -> Floats:
        last = np.searchsorted(self.fit.periods[:-1], self.observed.times[block.rows])
        return (last[:, None] == np.arange(len(self.fit.periods))).astype(float)

    def _period_scores(self) -> Answer:
        """A row's event, in its own period, less its expected events y − r, which lie where it spent its time."""

        def events(block: Block) -> Floats:
            y = self.observed.y[block.rows, None]
            return block.weights * y * (self._last_period(block) - self._time_spent(block))

        if not self.fit.own_intercept:
            bound = math.sqrt(2) * self.bounds.level
            return self._sum(lambda b: (events(b) + b.residuals * self._time_spent(b), _ones(b)), bound)
        # Shares of time are positive and sum to at most 1, so any two lie within √2 of each other.
        rest = self._at_own_intercept(lambda b: (b.weights * self._time_spent(b)).clip(0), 1, diameter=math.sqrt(2))
        first, limit = self._sum(lambda b: (events(b), _ones(b)), math.sqrt(2)), self.bounds.residual
        factor = math.sqrt(2) / max(limit, 1)  # brings the first to the unit of the rest, for any sensible limit
        values = rest.values + np.rint(first.values * factor).astype(np.int64)
        rounding = math.sqrt(len(values)) * (1 + 2**10)  # the product in floats is off by less than 2⁶² / 2⁵³
        return Answer(values, rest.sensitivity + first.sensitivity * factor * ROUNDING + rounding, rest.unit)

    def _at_own_intercept(self, instrument: Callable[[Block], Floats], radius: float, diameter: float) -> Answer:
        """Σ r·instrument. Its vectors are clipped to `radius`, and must then lie within `diameter` radii of each other.

        That is 2 for any vectors, √2 for those with no negative entry, and 1 for numbers that are not negative.
        """
        (below, above), sums = self._residuals_around_intercept, np.zeros((2, 1), np.int64)
        for block in self.blocks():
            vectors = _finite(instrument(block)) / radius
            whole = np.rint(vectors / _lengths(vectors).clip(1) * DIRECTION)
            sums = sums + (np.array([below[block.rows], above[block.rows]]) @ whole).astype(np.int64)
        surplus, deficit = int(below.sum()), -int(above.sum())
        if surplus + deficit > 0:  # where the straight line between them crosses 0, in Python's exact whole numbers
            crossing = [(low * deficit + high * surplus) // (surplus + deficit) for low, high in sums.T.tolist()]
            sums = np.array([crossing], np.int64)
        size = math.sqrt(sums.shape[1])
        sensitivity = (PERSON * (diameter * DIRECTION + size) + size) * ROUNDING
        return Answer(sums[0], sensitivity, PERSON * DIRECTION / (radius * self.bounds.residual * self.bounds.cap))

    @cached_property
    def _residuals_around_intercept(self) -> tuple[Floats, Floats]:
        """aᵢ at the two points of the grid between which their sum falls below 0. At an end, that end's twice."""

        def residuals(steps: int) -> Floats:
            eta = (self.eta + steps / GRID).clip(-MOST_ETA, MOST_ETA)
            found = self.family.residuals(self.observed, eta, self.bounds.residual) / self.bounds.residual
            return np.rint(np.nan_to_num(found).clip(-1, 1) * self.shares)

        low, high = -MOST_INTERCEPT, MOST_INTERCEPT
        below, above = residuals(low), residuals(high)
        if below.sum() < 0:
            return below, below
        if above.sum() >= 0:
            return above, above
        while high - low > 1:
            middle = (low + high) // 2
            if (found := residuals(middle)).sum() >= 0:
                low, below = middle, found
            else:
                high, above = middle, found
        return below, above

    def _spread(self) -> Answer:
        size = len(self.fit.coefficients)
        total = np.zeros((size, size), np.int64)
        for scores in self._person_scores():
            total += _outer_sum(scores, scores, self.bounds.spread, np.full(len(scores), PERSON))
        return _answer(total, self.bounds.spread)

    def _person_scores(self) -> Iterator[Floats]:
        """Summed as whole numbers, so that it does not matter where a block ends."""
        unit = PERSON * DIRECTION / (self.bounds.score * self.bounds.cap)
        person, carried = np.array([-1]), np.zeros((1, len(self.fit.coefficients)))
        for block in self.blocks():
            parts = _finite(block.residuals * block.z / self.bounds.score).clip(-1, 1) * self.shares[block.rows, None]
            people = np.r_[person, self.site.people[block.rows]]
            firsts = np.flatnonzero(np.diff(people, prepend=-2))
            sums = np.add.reduceat(np.r_[carried, np.rint(parts * DIRECTION)], firsts)
            person, carried = people[-1:], sums[-1:]
            yield sums[:-1] / unit
        yield carried / unit


def _ones(block: Block) -> Floats:
    return np.ones((len(block.z), 1))


def _finite(values: Floats) -> Floats:
    return np.where(abs(values) < LARGEST_PART, values, 0)


def _lengths(vectors: Floats) -> Floats:
    return np.sqrt((vectors * vectors).sum(1, keepdims=True))


def _outer_sum(left: Floats, right: Floats, bound: float, weights: Integers) -> Integers:
    """Σ left ⊗ right over the rows, each clipped to the length `bound`, which counts as its weight times DIRECTION."""
    left, right = _finite(left), _finite(right)
    lengths = _lengths(right).clip(1 / LARGEST_PART)
    left = left * lengths / bound
    a, b = np.trunc(left / _lengths(left).clip(1) * weights[:, None]), np.rint(right / lengths * DIRECTION)
    return (a.T @ b).astype(np.int64)


def _answer(total: Any, bound: float) -> Answer:
    """Of a sum of `_outer_sum`s, in which a whole person counts as `bound`."""
    sensitivity = PERSON * (DIRECTION + math.sqrt(total.shape[1]) / 2) * ROUNDING
    return Answer(total.ravel(), sensitivity, PERSON * DIRECTION / bound)


def _exact_product(rows: Floats, weights: Floats) -> Floats:
    """On grids so coarse that no sum is rounded: 22 + 21 bits a product, and under 2⁹ products.

    BLAS orders its sums by the number of rows, so rounding would let one person's presence change another's line.
    """
    a, b = np.rint(np.nan_to_num(rows).clip(-(2**10), 2**10) * 2**12), np.rint(weights.clip(-(2**7), 2**7) * 2**14)
    return a @ b / 2**26
