"""From training rows to calibrated classifiers, and the choice of the one that answers by default."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ppml_hf.data.tables.schema import Column, Schema
from ppml_hf.models.tables.classifier import BAYES, NEVER, Classifier, FeatureScorer
from ppml_hf.models.tables.features import Features
from ppml_hf.models.tables.predictors import Constant, Floats
from ppml_hf.noised_rows.bayes import DebiasedBayes
from ppml_hf.noised_rows.provider.calibration import CrossValidation, cross_validate
from ppml_hf.noised_rows.provider.classifiers import MOST_ROWS, fit_predictor
from ppml_hf.noised_rows.provider.design import Design, Places, design
from ppml_hf.noised_rows.provider.pool import joined, labels_of, parts_at
from ppml_hf.noised_rows.release import OwnerRows

SLIGHT_NOISE = 0.1  # a number's deviation over its range, or the chance that a category is redrawn


class MatrixFitter:
    """Fits scikit-learn's classifiers on some of the columns. It cross-validates each at most once."""

    def __init__(self, schema: Schema, columns: Sequence[Column], parts: Sequence[OwnerRows], seed: int) -> None:
        self.design: Design = design(joined(parts, schema), columns, seed)
        self.classes, self.seed = len(schema.outcome.classes), seed
        self.trials: dict[str, CrossValidation] = {}

    def trial(self, name: str) -> CrossValidation:
        x, labels = self.design.x, self.design.labels

        def scores_of(training: Places, scored: Places) -> Floats:
            predictor, seen = fit_predictor(name, x[training], labels[training], self.seed, trial=True)
            scores = np.full((len(scored), self.classes), NEVER)
            scores[:, seen] = predictor.scores(x[scored])
            return scores

        if name not in self.trials:
            self.trials[name] = cross_validate(scores_of, labels, self.classes, self.seed)
        return self.trials[name]

    def fit(self, name: str) -> Classifier:
        calibration = self.trial(name).calibration
        predictor, seen = fit_predictor(name, self.design.x, self.design.labels, self.seed)
        return Classifier(FeatureScorer(self.design.features, predictor, seen, self.classes), True, calibration)

    def plain_choice(self) -> str:
        """For columns with little or no noise. The best of many close scores would mostly be the luckiest."""
        return "random_forest" if self.trial("random_forest").clearly_beats(self.trial("logistic")) else "logistic"


class Fitter:
    """Fits any classifier, by name, on the owners' rows."""

    def __init__(self, schema: Schema, parts: Sequence[OwnerRows], prevalence: Floats, seed: int) -> None:
        self.schema, self.parts, self.prevalence, self.seed = schema, parts, prevalence, seed
        self.labels = labels_of(parts)

    @cached_property
    def matrix(self) -> MatrixFitter:
        return MatrixFitter(self.schema, self.schema.released, self.parts, self.seed)

    def fit(self, name: str) -> Classifier:
        if name == BAYES:
            return self._bayes()
        if name == "majority" or (name == "clear_only" and not self.schema.clear):
            features, classes = Features([], {}, np.zeros(1), np.ones(1)), len(self.prevalence)
            return Classifier(FeatureScorer(features, Constant(self.prevalence), np.arange(classes), classes), False)
        if name == "clear_only":
            clear = MatrixFitter(self.schema, self.schema.clear, self.parts, self.seed)
            return clear.fit(clear.plain_choice())
        return self.matrix.fit(name)

    def _bayes(self) -> Classifier:
        def scores_of(training: Places, scored: Places) -> Floats:
            bayes = DebiasedBayes.fit(self.schema, parts_at(self.parts, training))
            scores = np.concatenate([bayes.scores(part) for part in parts_at(self.parts, scored)])
            return scores[np.argsort(np.argsort(scored))]  # the parts come in the owners' order

        trial = cross_validate(scores_of, self.labels, len(self.schema.outcome.classes), self.seed)
        return Classifier(DebiasedBayes.fit(self.schema, self.parts), True, trial.calibration)

    def default(self) -> tuple[str, str]:
        """Its name and the reason. Scores on heavily noised rows say little of plain ones, so they have no say."""
        noisy = sum(len(part.rows) * _noisy_columns(part) for part in self.parts)
        if noisy > len(self.labels) * len(self.schema.released) / 2:
            return BAYES, f"{BAYES} answers by default, as most columns are noised and it alone corrects for the noise."
        name = self.matrix.plain_choice()
        lead = "it clearly beat logistic" if name == "random_forest" else "the forest was not clearly better"
        reason = f"at least half of the columns have little or no noise, and {lead} in cross-validation"
        return name, f"{name} answers by default, as {reason}."

    def sampling_notes(self) -> list[str]:
        rows, kept = len(self.labels), len(self.matrix.design.labels)
        sampled = [f"{name} on {most:,}" for name, most in MOST_ROWS.items() if kept > most]
        sampled += [f"{'the others' if sampled else 'all'} but {BAYES} on {kept:,}"] if kept < rows else []
        note = f"To bound time and memory, these train on a sample of the rows: {', '.join(sampled)}."
        return [note] if sampled else []


def _noisy_columns(part: OwnerRows) -> int:
    if (mechanism := part.mechanism) is None:
        return 0
    noised = mechanism.schema.sensitive
    if mechanism.spend == "one" and len(noised) > 1:
        return len(noised)
    noise = [mechanism.redraw(c) if c.type == "category" else mechanism.deviation(c) / c.span for c in noised]
    return sum(level > SLIGHT_NOISE for level in noise)
