"""How loosely a row may be bounded. Tight bounds mean little noise, and loose ones a fit that is the plain one."""

import math
from dataclasses import dataclass

# A row is allowed at least these multiples of the usual |z| and |z|². More is allowed while the noise stays below a
# share of the score's sampling error, and of the curvature itself. The power lets that share fall with the noise.
LEAST_LENGTH, LEAST_SQUARE = 0.85, 1.2
SCORE_BURDEN, CURVATURE_BURDEN, LOOSENING = 0.7, 0.1, 0.72
EXPOSURE_BURDEN = 0.4  # a confounder takes so little of a row's length that it seldom costs the row any weight
MOST_LENGTH, MOST_SQUARE = 100, 3000  # beyond these, the sites' whole numbers would be too coarse for a usual row
MOST_STRETCH = 2.5  # times its own room, up to which the bound on the curvature follows that on the score
LEAST_REACH = 2.5  # deviations from the mean, within which no number is capped


@dataclass(frozen=True)
class Room:
    length: float
    square: float
    cap: int

    @classmethod
    def of(
        cls, information: float, size: float, score_noise: float, curvature_noise: float, cap: int, is_exposure: bool
    ) -> "Room":
        """The noises are those that a row with |z| = 1 would bring, `size` is the usual |z|², and `information` Σ v."""
        length = (
            (EXPOSURE_BURDEN if is_exposure else SCORE_BURDEN)
            * math.sqrt(information)
            / (score_noise * cap * math.sqrt(size))
        )
        square = CURVATURE_BURDEN * information / (curvature_noise * cap * size)
        square = min(LEAST_SQUARE * max(square / LEAST_SQUARE, 1) ** LOOSENING, MOST_SQUARE)
        length = min(LEAST_LENGTH * max(length / LEAST_LENGTH, 1) ** LOOSENING, MOST_LENGTH)
        if is_exposure:  # the confounders' entries are short, and their noise large, so the curvature has none to spare
            length = min(length, math.sqrt(square))
            return cls(length, max(length**2, LEAST_SQUARE), cap)
        # The score comes first: it is the estimate, and the stand-in can make up for a noisy curvature.
        length = min(length, math.sqrt(MOST_STRETCH * square))
        return cls(length, square, cap)

    def reach(self, terms: int) -> float:
        """The deviations from its mean at which a number still leaves a row most of its weight."""
        return max(0.45 * self.length * math.sqrt(terms + 1), LEAST_REACH)
