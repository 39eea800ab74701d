"""What a regression asks of its sites. `site.py` answers, and bounds each person's part.

Under a `cap`, a person with m rows counts as min(m, cap) rows. Totals come back in rows.
"""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from ppml_hf.analyses.far_off import Median
from ppml_hf.analyses.histograms.bayes import BayesFit
from ppml_hf.analyses.regression.crosstabs import Cap
from ppml_hf.analyses.regression.equation import MOST_TERMS, Equation, Term
from ppml_hf.analyses.regression.families import OutcomeScale
from ppml_hf.analyses.rounds import Check, Question
from ppml_hf.storage.records import Floats, Record

LEAST_BOUND, MOST_BOUND = 1e-9, 1e12
Bound = Annotated[float, Meta(ge=LEAST_BOUND, le=MOST_BOUND)]
RESIDUAL_CUTS = 2.0 ** np.arange(-8, 10.1, 0.5)  # in the outcome's own deviations


class Bounds(Record, frozen=True):
    """The lengths to which a site clips a row's part in each sum. They set the noise."""

    residual: Bound  # on |r|, before any weight
    score: Bound  # on w·|r|·|z|
    level: Bound  # on w·|r|
    curvature: Bound  # on w·v·|z|²
    information: Bound  # on w·v
    length: Bound  # on u·|z|, in the sums that take no account of v
    spread: Bound  # on |g|², for a whole person
    cap: Cap

    @property
    def means(self) -> float:
        """On w·v·|z|. It follows from the other two on w·v."""
        return float(np.sqrt(self.curvature * self.information))

    def weights(self, z: Floats, residuals: Floats | float, variances: Floats) -> Floats:
        """The largest weights up to 1 that keep rows within the bounds, given the largest |r| and v that each can have.

        They depend on a row's covariates alone (Mallows weights), so E[w·r·z] is still 0 at the true model.
        """
        square = (z * z).sum(1)
        by_residual = residuals * np.maximum(np.sqrt(square) / self.score, 1 / self.level)
        by_variance = variances * np.maximum(square / self.curvature, 1 / self.information)
        return 1 / np.maximum(1, np.maximum(by_residual, by_variance))


class Iterate(Record, frozen=True):
    """A model on its way. With x = (terms − means) / scales, z = [1, x]·whitening and η = z·coefficients + offset."""

    terms: Annotated[tuple[Term, ...], Meta(min_length=1, max_length=MOST_TERMS)]
    means: Floats
    scales: Floats
    whitening: Floats
    coefficients: Floats
    offsets: Floats  # by site
    outcome: OutcomeScale
    periods: tuple[float, ...]  # for survival: the times at which each period of follow-up ends
    bounds: Bounds
    own_intercept: bool = False  # each site takes its residuals at the intercept that fits its own rows


Strata = Literal["sites", "periods"]
Part = Literal[
    "moments",
    "score",
    "level",
    "curvature",
    "own_information",
    "spread",
    "residuals",
    "strata_scores",
    "strata_information",
    "strata_means",
    "strata_rows",
    "strata_row_means",
]


class Derivative(Question, frozen=True, kw_only=True):
    """A sum at `fit`, in which r is a row's residual, v its variance under the model, and w its weight.

    moments             Σ z·zᵀ, in which a row's part is shortened to the square of the bound on z's length
    score               Σ w·r·z                                                      *
    level               Σ w·r
    curvature           Σ w·v·z·zᵀ
    own_information     Σ w·r·y, whose mean is Σ w·v where y is 0 or 1               *
    spread              Σ g·gᵀ over people, where g is a person's score
    residuals           the rows whose |r| lies in each bin of RESIDUAL_CUTS
    strata_scores       Σ w·r in each stratum: each site, or each period of time     * for periods
    strata_information  Σ w·v in each stratum
    strata_means        Σ w·v·z in each stratum, without the first entry of z
    strata_rows         Σ u in each stratum, where u is the largest weight up to 1 that keeps u·|z| within its bound
    strata_row_means    Σ u·z likewise. Where v varies much, these two bear less noise than the two before.
                        A period has the rows whose event fell in it

    * at the site's own intercept, where the fit says so. `own_information` always is.
    """

    part: Part
    fit: Iterate
    strata: Strata = "sites"
    lines: tuple[Annotated[int, Meta(ge=0)], ...] = ()  # for the moments: only these lines of the matrix, and not all


class RegressionCheck(Check, frozen=True, kw_only=True):
    """Compares a site's outcomes with the pooled model, and its numbers with the pool's medians."""

    equation: Equation
    typical: float  # the η that says nothing for or against the event
    rate: Annotated[float, Meta(gt=0, le=1)]
    medians: dict[str, Median]


class Scorer(Record, frozen=True):
    """The model of a study of tables, as the held-out people get it: the histogram model, or a regression."""

    bayes: BayesFit | None = None
    equation: Equation | None = None
    rate: float = 1.0  # of the event, above which a regression predicts it
