"""What a release would be worth, by cross-validation on the owner's own features. Nothing here leaves or costs ε."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from ppml_hf.owner.gaussian import SimulatedGaussian
from ppml_hf.owner.picture_summaries.bounding import lengths
from ppml_hf.owner.picture_summaries.examples import Examples
from ppml_hf.owner.picture_summaries.measuring import measure
from ppml_hf.owner.sealed.sealing import Sealing, first_of_each
from ppml_hf.public.models import holdout
from ppml_hf.public.models.backbone import Backbone
from ppml_hf.public.models.heads import Head, head_of_directions
from ppml_hf.public.picture_summaries.pooling import pooled_head
from ppml_hf.public.reporting import progress
from ppml_hf.public.sealed.codebook import MAX_EPSILON

FOLDS = 5
ENOUGH = 10_000  # scored pictures, after which further folds add little
MOST_PLAIN = 4000  # pictures for the classifier without privacy, which needs them in memory
SUMMARY, SEALED, PLAIN = "summary", "sealed", "no privacy"


@dataclass(frozen=True)
class Simulation:
    backbone: Backbone
    delta: float
    generator: np.random.Generator
    rows_per_person: int = 1
    size: float = 1.0  # of the real release, as a multiple of the pictures that a method is given

    def summary(self, epsilon: float, train: Examples) -> Head:
        noise = SimulatedGaussian(epsilon, self.delta, self.generator)
        noise.rho *= self.size**2  # totals grow with the pictures and their noise does not
        totals = measure(train, self.backbone.samples, self.backbone.directions, noise)
        return pooled_head([(totals, np.arange(len(train.classes)))], len(train.classes), self.backbone.directions)

    def sealed(self, epsilon: float, train: Examples) -> Head:
        """A released vector is its picture's direction times the codebook's gain, plus noise of variance 1."""
        order = self.generator.permutation(len(train.labels))
        chosen = first_of_each(train.people, train.labels >= 0, self.rows_per_person, order)
        train, focus = replace(train, labels=np.where(chosen, train.labels, -1)), self.backbone.focus()
        sums = np.zeros((len(train.classes), len(focus)))
        for labels, rows, _ in train.blocks():
            rows = np.nan_to_num(rows @ focus.T, posinf=0, neginf=0)
            sums += labels.T @ (rows / np.maximum(lengths(rows), 1e-30)[:, None])
        counts = np.maximum(np.bincount(train.labels[chosen], minlength=len(sums)), 1e-6)
        noise = 1 / (counts * self.size * Sealing(epsilon, self.rows_per_person).codebook(len(focus)).gain ** 2)
        means = sums / counts[:, None] + self.generator.normal(size=sums.shape) * np.sqrt(noise)[:, None]
        return head_of_directions(means @ focus, noise, focus, self.backbone.typical_length(focus))

    def plain(self, train: Examples) -> Head:
        """Logistic regression, in which every class weighs the same."""
        order = self.generator.permutation(len(train.labels))
        present = np.unique(train.labels[train.labels >= 0])
        rows = np.flatnonzero(
            first_of_each(train.labels, train.labels >= 0, math.ceil(MOST_PLAIN / len(present)), order)
        )
        features = np.nan_to_num(np.concatenate([train.features[row : row + 1] for row in rows]), posinf=0, neginf=0)
        centre = features.mean(0, dtype=np.float64)
        radius = max(float(lengths(features - centre).mean()), 1e-30)
        weights, biases = np.zeros((len(train.classes), len(centre))), np.full(len(train.classes), -np.inf)
        biases[present] = 0
        if len(present) > 1:
            fit = LogisticRegression(C=30, class_weight="balanced", tol=1e-3, max_iter=1000)
            fit.fit((features - centre) / radius, train.labels[rows])
            fitted = present[-len(fit.coef_) :]  # two classes have one row
            weights[fitted], biases[fitted] = fit.coef_, fit.intercept_
        return Head(weights, biases).uncentred(centre, radius)


def simulate(
    examples: Examples,
    backbone: Backbone,
    epsilons: Sequence[float],
    delta: float,
    rows_per_person: int = 1,
    share: float = 1.0,
) -> pd.DataFrame:
    """One row for each method and ε, for a release of that `share` of the pictures. Every picture is scored once."""
    generator, used = np.random.default_rng(0), examples.labels >= 0
    counts = np.bincount(examples.labels[used], minlength=len(examples.classes))
    if np.count_nonzero(counts) < 2 or len(np.unique(examples.people[used])) < FOLDS:
        return _table([], np.zeros((0, len(counts))), examples.classes)
    simulation = Simulation(backbone, delta, generator, rows_per_person, share * FOLDS / (FOLDS - 1))
    methods: dict[tuple[str, float], Callable[[Examples], Head]] = {
        **{(SUMMARY, own): partial(simulation.summary, own) for own in epsilons},
        **{(SEALED, own): partial(simulation.sealed, own) for own in epsilons if own / rows_per_person <= MAX_EPSILON},
        (PLAIN, math.inf): simulation.plain,
    }
    folds = holdout.folds(examples.labels, FOLDS, generator, examples.people)
    rounds = min(FOLDS, math.ceil(FOLDS * ENOUGH / counts.sum()))
    right, scored = np.zeros((len(methods), len(counts))), np.zeros(len(counts))
    with progress("Simulating", rounds * len(methods)) as advance:
        for fold in range(rounds):
            train = replace(examples, labels=np.where(folds == fold, -1, examples.labels))
            test = replace(examples, labels=np.where(folds == fold, examples.labels, -1))
            scored += np.bincount(test.labels[test.labels >= 0], minlength=len(counts))
            for row, method in enumerate(methods.values()):
                head = method(train)
                for labels, rows, _ in test.blocks():
                    right[row] += (labels * np.eye(len(counts))[head.logits(rows).argmax(1)]).sum(0)
                advance(1)
    return _table(list(methods), right / np.where(scored, scored, np.nan), examples.classes)


def _table(methods: list[tuple[str, float]], recalls: NDArray[np.float64], classes: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(methods, columns=["method", "epsilon"])
    by_class = pd.DataFrame(recalls, columns=[f"recall_{name}" for name in classes])
    return pd.concat([table.assign(balanced_accuracy=by_class.mean(axis=1)), by_class], axis=1)
