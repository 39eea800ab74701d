"""Each term's adjusted effect with its 95% interval, or the finding that the totals do not determine it."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppml_hf.public.records import Floats
from ppml_hf.public.regression.design import ScaledTerms
from ppml_hf.public.regression.equation import Term
from ppml_hf.public.regression.families import Null
from ppml_hf.public.regression.newton import Step

Z_95 = 1.959964
MOST_DOUBT = 0.35  # the relative noise on a term's variance, beyond which its interval cannot be trusted
WIDEST = math.log(20)  # half an interval on η, for one typical step of the term


@dataclass(frozen=True)
class Effect:
    """On the scale of η, for one unit of the term."""

    term: Term
    estimate: float | None = None
    error: float = math.inf  # the standard error, of the sampling and the noise together
    step: float = 1.0  # a round number of units, near one deviation of the term

    @property
    def figures(self) -> dict[str, float | None]:
        if self.estimate is None:
            return dict.fromkeys(("estimate", "low", "high"))
        margin = Z_95 * self.error
        return {"estimate": self.estimate, "low": self.estimate - margin, "high": self.estimate + margin}


def effects_of(design: ScaledTerms, null: Null, root: Floats, step: Step, covariance: Floats) -> list[Effect]:
    """`root` takes the step's coefficients to those of the standardised terms."""
    units = null.scale / design.scales
    estimates, errors = root @ step.estimates * units, np.sqrt(np.diag(root @ covariance @ root.T)) * units
    # Noise E in the curvature moves a term's variance aᵀ·S·a by about aᵀ·E·a, where a is its line of the inverse.
    lines = root @ step.bread
    doubts = step.floor / 1.5 * (lines**2).sum(1) / (lines * root).sum(1)
    steps = {term.name: _round_step(scale) for term, scale in zip(design.terms, design.scales, strict=True)}
    effects = []
    for term, estimate, error, doubt in zip(design.terms, estimates, errors, doubts, strict=True):
        own = math.prod((steps[factor.column] for factor in term.factors if factor.kind == "number"), start=1.0)
        determined = doubt < MOST_DOUBT and Z_95 * error * own / null.scale < WIDEST
        effects.append(Effect(term, float(estimate), float(error), own) if determined else Effect(term))
    return effects


def _round_step(deviation: float) -> float:
    """1, 2 or 5 times a power of ten. A column of 0 and 1 gets 1."""
    if 0.25 <= deviation <= 1:
        return 1.0
    power = 10.0 ** math.floor(math.log10(deviation))
    return min((own * power for own in (1, 2, 5, 10)), key=lambda own: abs(math.log(own / deviation)))


def effects_json(effects: Sequence[Effect]) -> bytes:
    return json.dumps({own.term.name: own.figures for own in effects}, indent=2, ensure_ascii=False).encode()
