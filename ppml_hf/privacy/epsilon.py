"""ε, and the probabilities of randomized response."""

import math
from numbers import Real

from ppml_hf.errors import PpmlError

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


WEAK_EPSILON = 10  # from here on, e^ε passes 22,000


def best_guess(epsilon: float) -> float:
    """How often anyone can tell which of two equally likely inputs gave an ε-differentially private output."""
    return 1 / (1 + math.exp(-epsilon))


def epsilon_caveats(epsilon: float) -> list[str]:
    """The warning that a weak ε gets in the terminal, in Python and on cards. A strong one gets none."""
    if epsilon < WEAK_EPSILON:
        return []
    return [
        f"ε = {epsilon:g} promises nothing in practice: it would let a yes-or-no fact about a person be guessed "
        "right more than 99.99% of the time. Choose 4 or less, or treat the result as plain data."
    ]


def delta_in_words(delta: float) -> str:
    """δ as a chance, such as "1 in 1,000,000", and never a smaller one than it is."""
    if not 0 < delta < 0.01:
        return f"{delta:g}"
    return f"1 in {math.floor(1 / delta * (1 + 1e-12)):,}"


def epsilon_in_words(epsilon: float, unit: str = "person", delta: float = 0.0, condition: str = "") -> list[str]:
    """What ε means for one person. `condition` limits the pairs that it compares: "with the same label"."""
    chance = best_guess(epsilon)
    share = "nearly every time" if chance > 0.999 else f"at most {math.ceil(1000 * chance) / 10:g}% of the time"
    if delta:
        words = [
            f"At ε = {epsilon:g}, someone who knows all other records, and starts from even odds, can tell whether "
            f"one {unit} is in the data {share}. A coin does so 50% of the time. δ, which is {delta_in_words(delta)}, "
            f"is the small chance that this bound fails. Telling two versions of one {unit} apart counts as two such "
            "steps."
        ]
    else:
        words = [
            f"At ε = {epsilon:g}, someone who knows that a record is of one of two equally likely {unit}s"
            f"{condition and ' ' + condition} names the right one {share}. A coin does so 50% of the time."
        ]
    if unit != "person":
        words.append(f"ε is per {unit}: a person with five {unit}s has five times that ε.")
    return words + epsilon_caveats(epsilon)
