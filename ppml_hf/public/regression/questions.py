"""What a regression asks of its sites. `owner/regression/site.py` answers, and bounds each person's part.

Under a `cap`, a person with m rows counts as min(m, cap) rows. Totals come back in rows.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from ppml_hf.public.records import Floats, Record
from ppml_hf.public.regression.equation import Equation, Term
from ppml_hf.public.rounds import Check, Question
from ppml_hf.public.table_summaries.bayes import BayesFit

Cap = Annotated[int, Meta(ge=1, le=2**16)]
Limit = Annotated[float, Meta(ge=1e-6, le=1e6)]
RESIDUAL_CUTS = 2.0 ** np.arange(-8, 6.1, 0.5)  # in the outcome's own deviations
FOLLOW_UP = 2  # times the residual's limit: the cumulative hazard at which a row is censored


class Axis(Record, frozen=True):
    """Sorts rows into bins: by a column, by the outcome's number or time, or by whether the event was seen.

    A number's bins end at its `cuts`, and a category has one for each value. Both have a last one for missing cells.
    """

    of: Literal["column", "measured", "event"]
    column: str = ""
    cuts: tuple[float, ...] = ()


class Crosstabs(Question, frozen=True, kw_only=True):
    """The rows in each cell of each table, one table after another."""

    tables: Annotated[tuple[tuple[Axis, ...], ...], Meta(min_length=1)]
    cap: Cap = 1


class Overlap(Question, frozen=True, kw_only=True):
    """A site's people of whichever class it has fewer of. The total is 0 where each site holds one class."""


class Limits(Record, frozen=True):
    """How much one row may count. They set the noise, and `weights` keeps rows within them without a bias."""

    radius: Limit  # c, on w·|z|
    square: Limit  # Q, on w·|z|²
    residual: Limit  # R, on w·|r|
    variance: Limit  # V, on w·v
    cap: Cap

    def weights(self, z: Floats, most_residual: Floats | float, most_variance: Floats | float) -> Floats:
        """Mallows weights. They depend on a row's covariates alone, so E[w·r·z] is still 0 at the true model.

        w = min(1, R / max|r|, V / max v) · min(1, c / |z|, Q / |z|²), with the maxima over possible outcomes.
        """
        squares = (z * z).sum(1)
        leverage = np.minimum(1, np.minimum(self.radius / np.sqrt(squares), self.square / squares))
        return leverage / np.maximum(1, np.maximum(most_residual / self.residual, most_variance / self.variance))


class Iterate(Record, frozen=True):
    """A model on its way. With x = (terms − means) / scales, z = [1, x]·whitening and η = z·coefficients + offset."""

    terms: tuple[Term, ...]
    means: Floats
    scales: Floats
    whitening: Floats
    coefficients: Floats
    offsets: Floats  # by site
    centre: float  # a number is modelled as (y − centre) / scale
    scale: float
    times: Floats  # for survival, as in an Equation. Follow-up ends at the last
    cumulative_hazard: Floats
    limits: Limits


Part = Literal["score", "curvature", "spread", "residuals", "strata_scores", "strata_curvature"]
Strata = Literal["sites", "intervals"]


class Derivative(Question, frozen=True, kw_only=True):
    """A sum at `fit`, in which r is a row's residual, v its variance under the model, and w its weight.

    score             Σ w·r·z
    curvature         Σ w·v·z·zᵀ
    spread            Σ g·gᵀ over people, where g is a person's score
    residuals         the rows whose |r| lies in each bin of RESIDUAL_CUTS
    strata_scores     Σ w·r in each stratum: each site, or each interval of time
    strata_curvature  Σ w·v·z in each stratum
    """

    part: Part
    fit: Iterate
    strata: Strata = "sites"


class RegressionCheck(Check, frozen=True, kw_only=True):
    """Compares a site's outcomes with the pooled model, and its numbers with the pool's medians."""

    equation: Equation
    typical: float  # the η that says nothing for or against the event
    rate: Annotated[float, Meta(gt=0, le=1)]
    medians: dict[str, float]


class Scorer(Record, frozen=True):
    """The model of a study of tables, as the held-out people get it: the histograms', or a regression."""

    bayes: BayesFit | None = None
    equation: Equation | None = None
    rate: float = 1.0  # of the event, above which a regression predicts it


def unpacked(values: Floats, shapes: Sequence[tuple[int, ...]]) -> list[Floats]:
    """The total of `Crosstabs`, as its tables."""
    parts = np.split(values, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
