"""Drawing noisy figures towards what was expected of them, as far as they are noise (empirical Bayes)."""

from collections.abc import Sequence

import numpy as np

from ppml_hf.analyses.rounds import Total
from ppml_hf.storage.records import Floats

STANDS_OUT = 4  # times the noise's variance, from which a lone squared deviation is believed whatever was expected
NEVER = 1e-30  # an entry that was not measured counts as measured so often
HOPELESS = 16  # times the expected variance, from which noise is so large that only chance stands out of it


def averaged(totals: Sequence[Total], weights: Floats) -> Total:
    noise = np.linalg.norm(weights * [total.noise for total in totals])
    return Total(np.tensordot(weights, [total.values for total in totals], 1), float(noise))


def matrix_power(matrix: Floats, power: float, floor: float) -> Floats:
    """Of a symmetric matrix whose eigenvalues are first raised to `floor`."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values.clip(floor) ** power) @ vectors.T


def kept_share(values: Floats, variances: Floats | float, typical: float, largest: float) -> Floats:
    """The share of each value that its posterior mean keeps, where noise of these `variances` was added.

    The true values along the last axis are N(0, τ²), with log τ ~ N(log typical, 1) up to `largest`.
    """
    deviations = np.geomspace(typical / 20, largest, 30).reshape(-1, *[1] * values.ndim)
    totals = deviations**2 + variances + np.zeros_like(values)
    evidence = -((values**2 / totals + np.log(totals)).sum(-1, keepdims=True) + np.log(deviations / typical) ** 2) / 2
    weights = np.exp(evidence - evidence.max(0))
    return (weights * deviations**2 / totals).sum(0) / weights.sum(0)


def shrunk_entries(deviations: Floats, variances: Floats | float, expected: Floats | float) -> tuple[Floats, Floats]:
    """Each by itself, with the variance that is left on it. `expected` is the variance that a true one has at least."""
    by_chance = STANDS_OUT + 2 * np.log(np.size(deviations))  # the largest of many lies further out
    standing_out = np.where(variances < HOPELESS * expected, deviations**2 - by_chance * variances, 0)
    true = np.maximum(expected, standing_out)
    kept = true / np.maximum(true + variances, 1e-300)
    return kept * deviations, kept * variances


def entry_errors(size: int, on_diagonal: float, off_diagonal: float) -> Floats:
    return np.where(np.eye(size, dtype=bool), on_diagonal, off_diagonal)


def shrunk_matrix(
    total: Total,
    guess: Floats,
    size_error: float,
    errors: Floats,
    emphasis: Floats | float = 1.0,
    lines: Sequence[int] = (),
) -> tuple[Floats, Floats]:
    """A symmetric matrix that is drawn to `guess`, and the variance that is left on each entry.

    The guess as a whole may be off by the share `size_error`. Each entry may be off by its `errors`, as shares of a
    typical one on the diagonal. The total's noise is divided by the `emphasis` of an entry's line and column. It
    has the whole matrix, or only its `lines`.
    """
    size = len(guess)
    values, is_told = np.zeros((size, size)), np.zeros((size, size))
    values[list(lines) or slice(None)], is_told[list(lines) or slice(None)] = total.values.reshape(-1, size), 1
    tellings = np.where(np.eye(size, dtype=bool), is_told, is_told + is_told.T)  # how often an entry was measured
    measured = np.where(tellings, (values + values.T) / (is_told + is_told.T).clip(1), guess)
    typical = np.trace(guess) / size
    variances = (total.noise / np.outer(emphasis, emphasis)) ** 2 / tellings.clip(NEVER)
    # The size is told by each entry on the diagonal, as far as its noise and its own error allow.
    precisions = 1 / (variances.diagonal() + (errors.diagonal() * typical) ** 2)
    told = precisions @ guess.diagonal() ** 2
    excess = precisions @ (guess.diagonal() * (measured - guess).diagonal()) / told
    guess = guess * max(1 + shrunk_entries(excess, 1 / told, size_error**2)[0], min(0.3, told**-0.5))
    wrong = (errors * np.trace(guess) / size) ** 2
    deviations, left = shrunk_entries(measured - guess, variances, wrong)
    return guess + deviations, left


def shrunk_coefficients(estimates: Floats, noise: Floats, shape: Floats) -> tuple[Floats, Floats]:
    """The posterior means and variances under b ~ N(0, τ²·shape), where `noise` is the estimates' covariance."""
    root = np.linalg.cholesky(shape)
    inverse = np.linalg.inv(root)
    variances, vectors = np.linalg.eigh(inverse @ noise @ inverse.T)
    rotated = vectors.T @ inverse @ estimates
    kept, back = kept_share(rotated, variances.clip(0), typical=1, largest=50), root @ vectors
    return back @ (kept * rotated), back**2 @ (kept * variances.clip(0))
