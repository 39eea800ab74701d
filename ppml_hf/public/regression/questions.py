"""What a regression asks of its sites. `owner/regression/site.py` answers, and bounds each person's part.

Under a `cap`, a person with m rows counts as min(m, cap) rows. Totals come back in rows.
"""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from ppml_hf.public.records import Floats, Record
from ppml_hf.public.regression.crosstabs import Cap
from ppml_hf.public.regression.equation import Equation, Term
from ppml_hf.public.rounds import Check, Question
from ppml_hf.public.table_summaries.bayes import BayesFit

Limit = Annotated[float, Meta(ge=1e-9, le=1e12)]
RESIDUAL_CUTS = 2.0 ** np.arange(-8, 6.1, 0.5)  # in the outcome's own deviations
FOLLOW_UP = 2  # times the residual's limit: the cumulative hazard at which a row is censored
USUAL_HAZARDS = 4, 1.5  # few rows last longer, so the weights allow for no more in the score and in the curvature


class Limits(Record, frozen=True):
    """The lengths to which a site clips a row's part in each sum. They set the noise."""

    score: Limit  # on w·|r|·|z|
    curvature: Limit  # on w·v·|z|²
    residual: Limit  # on w·|r|
    variance: Limit  # on w·v·|z|
    spread: Limit  # on |g|², for a whole person
    cap: Cap

    def weights(self, z: Floats, residuals: Floats | float, variances: Floats | float) -> Floats:
        """The largest weights up to 1 that keep rows within the limits, given the largest |r| and v that each can have.

        They depend on a row's covariates alone (Mallows weights), so E[w·r·z] is still 0 at the true model.
        """
        length = np.sqrt((z * z).sum(1))
        by_residual = residuals * np.maximum(length / self.score, 1 / self.residual)
        by_variance = variances * length * np.maximum(length / self.curvature, 1 / self.variance)
        return 1 / np.maximum(1, np.maximum(by_residual, by_variance))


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


def hazard_sizes(hazards: Floats) -> tuple[Floats, Floats]:
    """The largest |r| and v to allow for in rows that can reach these cumulative hazards."""
    return hazards.clip(1, USUAL_HAZARDS[0]), hazards.clip(0, USUAL_HAZARDS[1])
