"""Fitting each classifier with scikit-learn, with all classes weighted equally, and keeping its arrays."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from ppml_hf.models.tables import predictors
from ppml_hf.models.tables.predictors import Floats, Predictor
from ppml_hf.noised_rows.provider.design import Places, sample

# Past these, a classifier trains on a sample, as its time would grow with the square of the rows.
MOST_ROWS = {"svm": 10_000, "knn": 50_000}
TREES, TRIAL_TREES = 100, 25
MOST_LEAF_SHARES = 3_000_000  # in a whole forest, which bounds its memory and its file
NUMBERS_A_FORK = 8  # about what a leaf's fork takes beside its shares
HEAVIEST = 10  # a rare class's weight raises a penalty, or the size of a vote, by no more
MOST_NEIGHBOURS = 200
LEAF_DIVISOR, LARGEST_LEAF = 6, 20  # a leaf holds √n / 6 rows or more
WORTH_THREADS = 2000  # rows. With fewer, starting the threads takes longer than the trees
SMOOTHING = 0.02  # of a leaf's shares, so that no class is ever ruled out
VARIANCE_FLOOR = 0.3  # of a z-score. Without it, a feature that one class never varies in would decide alone
HIDDEN, BATCH, LEARNING_RATE, WEIGHT_DECAY = 64, 200, 5e-3, 5  # the network's. The decay is for a whole epoch
ROWS_SEEN, FEWEST_EPOCHS, MOST_EPOCHS = 100_000, 5, 100  # so that its time hardly grows with the table


def _weights(labels: Places) -> Floats:
    counts = np.bincount(labels)
    return len(labels) / len(counts) / counts


def _unevenness(labels: Places) -> float:
    """From 1, for classes of one size. A few heavy rows are quickly learned by heart, so the penalties grow with it."""
    return min(float(_weights(labels).mean()), HEAVIEST)


def _svm(x: Floats, labels: Places, seed: int) -> Predictor:
    gamma = 1 / (x.shape[1] * float(x.var()) or 1)
    fitted = SVC(C=1 / _unevenness(labels), gamma=gamma, class_weight="balanced", cache_size=64).fit(x, labels)
    return predictors.SupportVectors.of(fitted, fitted.n_support_, gamma)


def _knn(x: Floats, labels: Places, seed: int) -> Predictor:
    """Enough neighbours vote that a rare class can be among them."""
    weights = _weights(labels)
    count = np.clip(
        round(np.sqrt(len(labels) * min(weights.max(), HEAVIEST))), 1, min(MOST_NEIGHBOURS, len(labels) // 3 + 1)
    )
    return predictors.Neighbours(x, labels.astype(np.int32), np.array(count), weights, np.array(1.0))


def _forest(x: Floats, labels: Places, seed: int, trees: int = TREES) -> Predictor:
    """A leaf of one row is pure whatever the weights, so leaves hold several."""
    classes = labels.max() + 1
    rows_a_class = len(labels) * min(_weights(labels).max(), HEAVIEST) / classes
    forest = RandomForestClassifier(
        trees,
        class_weight="balanced",
        min_samples_leaf=int(np.clip(np.sqrt(rows_a_class) / LEAF_DIVISOR, 1, LARGEST_LEAF)),
        max_leaf_nodes=int(max(classes, MOST_LEAF_SHARES // TREES // (classes + NUMBERS_A_FORK))),
        n_jobs=-1 if len(labels) > WORTH_THREADS else 1,
        random_state=seed,
    )

    def arrays(tree: Any) -> list[Any]:
        shares = ((1 - SMOOTHING) * tree.value[:, 0] + SMOOTHING / classes).astype(np.float32)
        return [tree.children_left, tree.children_right, tree.feature, tree.threshold, shares]

    return predictors.Forest.of(arrays(member.tree_) for member in forest.fit(x, labels).estimators_)


def _naive_bayes(x: Floats, labels: Places, seed: int) -> Predictor:
    fitted = GaussianNB().fit(x, labels)
    return predictors.Gaussians(fitted.theta_, fitted.var_ + VARIANCE_FLOOR, np.ones(len(fitted.classes_)))


def _mlp(x: Floats, labels: Places, seed: int) -> Predictor:
    rows, weights = len(labels), _weights(labels)[labels]
    batch = math.ceil(rows / math.ceil(rows / BATCH))  # of one size, as a small last batch would jolt the weights
    penalty = WEIGHT_DECAY * batch / rows * _unevenness(labels)
    epochs = int(np.clip(ROWS_SEEN / rows, FEWEST_EPOCHS, MOST_EPOCHS))
    network = MLPClassifier(
        (HIDDEN,), alpha=penalty, batch_size=batch, learning_rate_init=LEARNING_RATE, max_iter=epochs, random_state=seed
    )
    return predictors.Network.of(network.fit(x, labels, sample_weight=weights))


def _logistic(x: Floats, labels: Places, seed: int) -> Predictor:
    """Rows that weigh a tenth make the penalty ten times as strong. Its own argument differs between versions."""
    fitted = LogisticRegression(max_iter=200).fit(x, labels, sample_weight=_weights(labels)[labels] / 10)
    return predictors.Linear.of(fitted)


FITTERS: dict[str, Callable[[Floats, Places, int], Predictor]] = {
    "svm": _svm,
    "knn": _knn,
    "random_forest": _forest,
    "naive_bayes": _naive_bayes,
    "mlp": _mlp,
    "logistic": _logistic,
}


def fit_predictor(name: str, x: Floats, labels: Places, seed: int, trial: bool = False) -> tuple[Predictor, Places]:
    """The predictor, and the classes that its scores stand for. A `trial` serves to calibrate, and may be smaller."""
    if len(labels) > (most := MOST_ROWS.get(name, len(labels))):
        places = sample(labels, most, seed)
        x, labels = x[places], labels[places]
    seen, labels = np.unique(labels, return_inverse=True)
    if len(seen) == 1:
        return predictors.Constant(np.ones(1)), seen
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the epochs are few on purpose
        warnings.filterwarnings("ignore", "The number of unique classes")
        if trial and name == "random_forest":
            return _forest(x, labels, seed, TRIAL_TREES), seen
        return FITTERS[name](x, labels, seed), seen
