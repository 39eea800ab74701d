"""ε, and the probabilities of randomized response."""

import math
from numbers import Real

from ppml_hf.public.errors import PpmlError

MIN_EPSILON, MAX_EPSILON = 1e-6, 1e9


def checked_epsilon(value: object, name: str = "ε") -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not MIN_EPSILON <= float(value) <= MAX_EPSILON:
        raise PpmlError(f"{name} must be a positive number, such as 1 or 4 ({MIN_EPSILON:g} to {MAX_EPSILON:g}).")
    return float(value)


def redraw_chance(choices: int, epsilon: float) -> float:
    """Randomized response replaces the truth by a uniform draw with this chance, r = k / (e^ε + k − 1).

    The truth then comes out with 1 − r + r/k and any other value with r/k, whose ratio is e^ε.
    """
    return choices * math.exp(-epsilon) / (1 + (choices - 1) * math.exp(-epsilon))
