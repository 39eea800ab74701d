"""One trained classifier: from rows to scores, and from scores to answers and probabilities."""

from dataclasses import dataclass

import numpy as np

from ppml_hf.analyses.histograms.bayes import SummaryBayes
from ppml_hf.models.tables.features import Features
from ppml_hf.models.tables.predictors import TINY, Floats, Forest, Integers, Predictor
from ppml_hf.noised_rows.bayes import DebiasedBayes
from ppml_hf.noised_rows.release import OwnerRows

PAPERS = ("svm", "knn", "random_forest", "naive_bayes", "mlp")
BASELINES = ("majority", "clear_only")
BAYES = "debiased_bayes"
NAMES = (*PAPERS, "logistic", BAYES, *BASELINES)
NEVER = -1e30  # the score of a class that no training row had
CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class FeatureScorer:
    """A predictor, with the features that it takes and the classes that it met in training."""

    features: Features
    predictor: Predictor
    seen: Integers
    classes: int

    def __post_init__(self) -> None:
        """A stored file that passes this fails on no row later."""
        width, used = (
            self.features.width,
            self.predictor.features if isinstance(self.predictor, Forest) else np.zeros(0),
        )
        inside = np.isin(self.seen, np.arange(self.classes)).all() and np.isin(used, np.arange(width)).all()
        if not inside or self.seen.dtype.kind != "i":
            raise ValueError("it does not fit its schema")
        with np.errstate(all="ignore"):
            probe = self.predictor.scores(np.zeros((1, width)))
        if probe.shape != (1, len(self.seen)) or not np.isfinite(probe).all():
            raise ValueError("it does not fit its schema")

    def scores(self, part: OwnerRows) -> Floats:
        scores = np.full((len(part.rows), self.classes), NEVER)
        step = max(1, CELLS_AT_ONCE // max(self.features.width, self.classes, 400))
        for start in range(0, len(scores), step):
            batch = part.rows.take(np.arange(start, min(start + step, len(scores))))
            scores[start : start + step, self.seen] = self.predictor.scores(self.features.of(batch))
        return scores


@dataclass(frozen=True)
class Calibration:
    """From a classifier's own scores to the evidence for each class: its log-odds if all were equally common."""

    scale: float
    bias: tuple[float, ...]

    def evidence(self, scores: Floats) -> Floats:
        return self.scale * (tempered(scores) + np.array(self.bias))


def tempered(scores: Floats) -> Floats:
    """In the same order, but with gaps of hundreds, which naive Bayes gives to an outlier, drawn in."""
    return 10 * np.arcsinh((scores - scores.max(1, keepdims=True)) / 10)


@dataclass(frozen=True)
class Classifier:
    scorer: FeatureScorer | DebiasedBayes | SummaryBayes
    weighted: bool = True  # whether its scores take all classes as equally common
    calibration: Calibration | None = None

    def judge(self, part: OwnerRows, prevalence: Floats) -> tuple[Integers, Floats]:
        """The class with the most evidence, and the probabilities once the classes' real shares are counted in."""
        if isinstance(self.scorer, SummaryBayes):
            scores = np.log(self.scorer.probabilities(part.rows) + TINY)
        else:
            scores = self.scorer.scores(part)
        if self.calibration:
            scores = np.where(prevalence > 0, self.calibration.evidence(scores), NEVER)
        logits = scores + np.log(prevalence + TINY) if self.weighted else scores
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return scores.argmax(1), odds / odds.sum(1, keepdims=True)
