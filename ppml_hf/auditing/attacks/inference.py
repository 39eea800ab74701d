"""A sensitive column's true cells, guessed from a release alone."""

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ppml_hf.data.tables import values
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Column
from ppml_hf.noised_rows.mechanism import RowNoise

FOLDS = 3
FEWEST_ROWS = 3 * FOLDS  # with fewer shown cells, their mean is the estimate
LEAST_DOUBT = 0.05  # of a number's range, so that the noised cell always counts beside the regression
LEAST_SHARE = 0.01  # likewise for a category: the regression rules no value out
LEAST_KEPT = 1e-9  # keeps a column that is always redrawn from a division by zero


def guess_column(released: Rows, mechanism: RowNoise, column: Column, others: np.ndarray) -> np.ndarray:
    """Numbers, or places among the column's values. `others` is the matrix of the other columns and the label.

    The noise has no bias, so a regression on the noised cells learns the true ones. Each row's own noised cell
    then corrects that estimate, as far as the noise allows.
    """
    if column.type != "category":
        seen, noise = released.numbers(column.name), mechanism.deviation(column) ** 2
        shown = ~np.isnan(seen)
        expected = _expected(others, seen, shown)
        unexplained = np.mean((seen - expected)[shown] ** 2) - noise if shown.any() else 0
        doubt = max(unexplained, (LEAST_DOUBT * column.span) ** 2)
        guess = np.where(shown, expected + (seen - expected) * doubt / (doubt + noise), expected)
        return guess.clip(column.low, column.low + column.span)
    count, redraw = len(column.values), mechanism.redraw(column)
    codes = values.codes(released.features[column.name], column.values)
    shown, seen = codes >= 0, (codes[:, None] == np.arange(count)).astype(float)
    prior = ((_expected(others, seen, shown) - redraw / count) / max(1 - redraw, LEAST_KEPT)).clip(LEAST_SHARE, 1)
    return (prior * np.where(shown[:, None], (1 - redraw) * seen + redraw / count, 1)).argmax(1)


def _expected(others: np.ndarray, target: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Each row's estimate comes from other rows."""
    expected = np.zeros(target.shape)
    if shown.sum() < FEWEST_ROWS:
        return expected + (target[shown].mean(0) if shown.any() else 0)
    model = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), RidgeCV(np.logspace(0, 6, 7)))
    shape = (-1, *target.shape[1:])
    expected[shown] = cross_val_predict(model, others[shown], target[shown], cv=FOLDS).reshape(shape)
    if not shown.all():
        expected[~shown] = model.fit(others[shown], target[shown]).predict(others[~shown]).reshape(shape)
    return expected
