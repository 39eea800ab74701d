"""Cross-validating a classifier on its training rows, to set its thresholds and make its probabilities true.

Class weights alone do not do that: a forest or a network learns the few rows of a rare class by heart, and then
hardly ever answers it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from ppml_hf.models import holdout
from ppml_hf.models.tables.classifier import Calibration, tempered
from ppml_hf.models.tables.predictors import Floats
from ppml_hf.noised_rows.provider.design import Places, sample

FOLDS = 3
ENOUGH = 300  # scored rows of the rarest class, after which no further fold is run
MOST_SCORED, MOST_SCORES = 10_000, 1_000_000
CLEAR_LEAD = 3  # standard errors
LEAST_SPREAD = 0.1  # of the scores, in logits. It is the unit of the classes' shifts, so it may not vanish


@dataclass(frozen=True)
class CrossValidation:
    """Scores of rows that the classifier had not seen."""

    scores: Floats
    labels: Places
    calibration: Calibration

    @property
    def right(self) -> NDArray[np.bool_]:
        met = np.unique(self.labels)
        return met[self.calibration.evidence(self.scores)[:, met].argmax(1)] == self.labels

    def clearly_beats(self, other: "CrossValidation") -> bool:
        """In balanced accuracy on the same rows, by more than chance would explain."""
        if not len(self.labels):
            return False
        leads = self.right.astype(float) - other.right
        by_class = [leads[self.labels == number] for number in np.unique(self.labels)]
        error = np.sqrt(sum((lead.var() + 1 / len(lead)) / len(lead) for lead in by_class))
        return bool(sum(lead.mean() for lead in by_class) > CLEAR_LEAD * error)


def cross_validate(
    scores_of: Callable[[Places, Places], Floats], labels: Places, classes: int, seed: int
) -> CrossValidation:
    """`scores_of(training, scored)` fits on some places and scores others. A class too small to split is not scored."""
    folds = holdout.folds(labels, FOLDS, np.random.default_rng(seed))
    usable = np.bincount(labels)[labels] >= FOLDS
    scores, scored = np.zeros((0, classes)), np.zeros(0, np.int64)
    for fold in range(FOLDS if usable.any() else 0):
        held = np.flatnonzero(usable & (folds == fold))
        places = held[sample(labels[held], min(MOST_SCORED, MOST_SCORES // classes), seed)]
        scores = np.vstack([scores, scores_of(np.setdiff1d(np.arange(len(labels)), held), places)])
        scored = np.concatenate([scored, labels[places]])
        if len(places) < len(held) or np.unique_counts(scored).counts.min() >= ENOUGH:
            break
    return CrossValidation(scores, scored, _calibration(scores, scored))


def _calibration(scores: Floats, labels: Places) -> Calibration:
    """Platt's scaling for several classes. Its prior leaves the scores as they are where the rows say little."""
    met, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    bias = np.zeros(scores.shape[1])
    if len(met) < 2:
        return Calibration(1.0, tuple(bias))
    drawn_in, truth = tempered(scores)[:, met], labels[:, None] == np.arange(len(met))
    spread = max(LEAST_SPREAD, (drawn_in - drawn_in.mean(1, keepdims=True)).std())

    def loss(parameters: Floats) -> tuple[float, Floats]:
        scale, shift = np.exp(parameters[0]), parameters[1:]
        evidence = scale * (drawn_in + spread * shift)
        logs = log_softmax(evidence + np.log(counts), axis=1)
        errors = np.exp(logs) - truth
        slopes = np.concatenate([[(errors * evidence).sum()], scale * spread * errors.sum(0)])
        return -logs[truth].sum() + parameters @ parameters / 2, slopes + parameters

    bounds = [(-6, 6)] + [(None, None)] * len(met)
    found = minimize(loss, np.zeros(1 + len(met)), jac=True, method="L-BFGS-B", bounds=bounds).x
    bias[met] = spread * found[1:]
    return Calibration(float(np.exp(found[0])), tuple(bias.tolist()))
