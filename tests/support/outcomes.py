"""Generated people of each kind of outcome."""

import numpy as np
from scipy.special import expit, softmax

from ppml_hf.models.evaluation import Evaluation, FindingsEvaluation, NumberEvaluation, SurvivalEvaluation


def people(kind, count, seed=0):
    """With the predictions of a model that is right about them."""
    generator = np.random.default_rng(seed)
    signal = generator.normal(size=(count, 3))
    chances = expit(1.3 * signal - 1.4)
    truth = (generator.random((count, 3)) < chances).astype(int)
    if kind == "two":
        return Evaluation(
            ("well", "ill"), truth[:, 0], np.c_[1 - chances[:, 0], chances[:, 0]], 1 * (chances[:, 0] > 0.25)
        )
    if kind == "three":
        return Evaluation(
            tuple("abc"), (signal + generator.gumbel(size=signal.shape)).argmax(1), softmax(signal, 1), signal.argmax(1)
        )
    if kind == "findings":
        return FindingsEvaluation(("<mass>", "edema"), truth[:, :2], chances[:, :2])
    if kind == "number":
        return NumberEvaluation(10 + 3 * signal[:, 0] + 4 * signal[:, 1], 10 + 3 * signal[:, 0])
    rates = 0.07 * np.exp(0.7 * signal[:, 0])
    event, loss = generator.exponential(1 / rates), generator.uniform(0, 25, count)
    return SurvivalEvaluation(np.minimum(event, loss), event < loss, 1 - np.exp(-10 * rates), 10.0)
