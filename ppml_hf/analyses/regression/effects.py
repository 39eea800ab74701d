"""Each term's adjusted effect with its 95% interval, or the finding that the totals do not determine it."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppml_hf.analyses.regression.equation import Term
from ppml_hf.analyses.regression.newton import Step
from ppml_hf.analyses.regression.shrinkage import entry_errors, matrix_power, shrunk_matrix
from ppml_hf.analyses.regression.stand_in import Point
from ppml_hf.analyses.regression.working_model import WorkingModel
from ppml_hf.analyses.rounds import Total
from ppml_hf.storage.records import Floats

Z_95 = 1.959964
MOST_DOUBT = 0.5  # the relative noise on a term's curvature, beyond which its interval cannot be trusted
SETTLED, UNSETTLED = 0.6, 0.8  # the share of an error from unsettled steps: that calls for more, and that voids it
WIDEST = math.log(20)  # half an interval on η, for one typical step of the term
# How far a true η departs from a straight model, as public tables show: by a bend in a term of so many times its own
# effect, or so many times all terms' together up to a moderate size, and in any other way by so many times all terms'.
OWN_BEND, ANY_BEND, MODERATE_SIGNAL, MISFIT = 0.5, 0.35, 0.4, 0.06
EXPOSURE_BEND = 0.9  # in place of OWN_BEND: the weights then fall on that term's own tail, where it bends most
COARSE_BASELINE = 0.25  # the share of an effect that one period would lose, were all its rows to have the event
# How far the spread may lie from what the model gives, as for `shrunk_matrix`: a person's rows may be all alike.
SPREAD_ERRORS, REPEATS_ERRORS = (0.3, (0.3, 0.1)), (0.7, (0.5, 0.1))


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

    @property
    def p_value(self) -> float | None:
        """Two-sided, against no effect."""
        return None if self.estimate is None else math.erfc(abs(self.estimate) / self.error / math.sqrt(2))


@dataclass(frozen=True)
class Estimates:
    """Of the standardised terms."""

    values: Floats
    covariance: Floats
    unsettled: Floats  # the part of the errors that further steps would remove
    doubts: Floats

    @classmethod
    def of(cls, model: WorkingModel, step: Step, spread: Total | None) -> "Estimates":
        root = model.whitening[1:, 1:]
        values = root @ step.estimates
        covariance = step.sampling(score_spread(model, step, spread)) + step.noise + step.unsettled
        covariance += model.clipping_bias**2 * step.bread @ step.bread
        # Noise E on S moves a term's variance aᵀ·S·a by about aᵀ·E·a, where a is its line of the inverse.
        lines = root @ step.bread
        doubts = np.sqrt(np.einsum("ti,ij,tj->t", lines**2, step.within_variances, lines**2)) / (lines * root).sum(1)
        floored = (
            step.floor * (lines**2).sum(1) / (lines * root).sum(1)
        )  # 1 for a term that lies in a floored direction
        bounding = bounding_allowance(model, step.next_point, root)
        unsettled = np.sqrt(np.diag(root @ step.unsettled @ root.T).clip(0))
        covariance = root @ covariance @ root.T + np.diag(bounding)
        return cls(values, covariance, unsettled, np.maximum(doubts, floored * 2 / 3))

    @property
    def errors(self) -> Floats:
        return np.sqrt(self.covariance.diagonal().clip(1e-300))

    def are_settled(self, places: Sequence[int]) -> bool:
        """Terms that no step will determine, such as one that parts the classes wholly, are not waited for."""
        waiting = (self.doubts < MOST_DOUBT) & (self.unsettled > SETTLED * self.errors)
        return not waiting[list(places) or slice(None)].any()

    def effects(self, model: WorkingModel) -> list[Effect]:
        design, deviation = model.design, model.stand_in.outcome.deviation
        steps = {name: round_step(deviation) for name, deviation in design.deviations.items()}
        effects = []
        for place, (term, scale) in enumerate(zip(design.terms, design.scales, strict=True)):
            numbers = [factor for factor in term.factors if factor.kind == "number" and not factor.log]
            step = math.prod((steps[factor.column] for factor in numbers), start=1.0)
            value, error = self.values[place] / scale, self.errors[place] / scale
            is_settled = self.unsettled[place] < UNSETTLED * self.errors[place]
            if is_settled and self.doubts[place] < MOST_DOUBT and Z_95 * error * step < WIDEST:
                effects.append(Effect(term, float(value * deviation), float(error * deviation), step))
            else:
                effects.append(Effect(term))
        return [*effects, *map(Effect, design.unseen)]


def bounding_allowance(model: WorkingModel, point: Point, root: Floats) -> Floats:
    """For each standardised term, the variance that allows for what the bounds on a person do to it.

    Where the model is wrong, a weighted fit is not the plain one. They differ by the model's error in η, summed over
    the difference of the rows' influences in the two. That error is taken as a bend in each term, and a little of any
    other shape. And a baseline with few periods flattens an effect as far as the rows that tell of it die out.
    """
    stand_in, lines = model.stand_in, np.c_[np.zeros(len(root)), root]
    plain, weighted = (stand_in.influences(point, lines, weights) for weights in (1.0, stand_in.weights(point)))
    apart, effects, signal = (
        weighted - plain,
        lines @ point.coefficients,
        float(np.std(stand_in.z @ point.coefficients)),
    )
    own_bends = np.where(np.isin(np.arange(len(root)), model.design.exposed), EXPOSURE_BEND, OWN_BEND)
    bends = stand_in.bends(point, root) * np.hypot(own_bends * effects, ANY_BEND * min(signal, MODERATE_SIGNAL))
    allowance = ((bends.T @ apart) ** 2).sum(0) + (MISFIT * signal) ** 2 * (apart**2).sum(0) + model.capping_bias**2
    if model.period_ends:
        dying = stand_in.variances(point) @ plain**2 / (plain**2).sum(0)
        allowance += (COARSE_BASELINE * effects * dying / len(model.period_ends)) ** 2
    return allowance


def score_spread(model: WorkingModel, step: Step, measured: Total | None) -> Floats:
    """B in the sandwich. Where it was not measured, the model gives it: Σ w²·v·z·zᵀ, for rows that may be all alike."""
    squared, plain = (model.stand_in.curvature(step.start, power).diagonal() for power in (2, 1))
    ratios, cap = np.sqrt(squared / plain.clip(1e-300)), model.bounds.cap
    modelled = step.curvature * np.outer(ratios, ratios) * model.dispersion
    if measured is None:
        return modelled * cap
    size_error, errors = REPEATS_ERRORS if cap > 1 else SPREAD_ERRORS
    found, _ = shrunk_matrix(
        measured, modelled * (1 + cap) / 2, size_error, entry_errors(len(modelled), *errors), model.stand_in.emphasis
    )
    root, inverse = (matrix_power(modelled, power, 1e-9 * np.trace(modelled)) for power in (0.5, -0.5))
    least = min(0.6, 3 * measured.noise * len(modelled) / np.trace(modelled))  # noise must not make it vanish
    return root @ matrix_power(inverse @ found @ inverse, 1, least) @ root


def round_step(deviation: float) -> float:
    """1, 2 or 5 times a power of ten. A column of 0 and 1 gets 1."""
    if 0.25 <= deviation <= 1:
        return 1.0
    power = 10.0 ** math.floor(math.log10(deviation))
    return min((digit * power for digit in (1, 2, 5, 10)), key=lambda step: abs(math.log(step / deviation)))


def effects_json(effects: Sequence[Effect]) -> bytes:
    return json.dumps({effect.term.name: effect.figures for effect in effects}, indent=2, ensure_ascii=False).encode()
