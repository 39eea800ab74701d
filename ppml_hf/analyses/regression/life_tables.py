"""A noisy life table, its Kaplan–Meier curve, and the tick on which times of follow-up lie.

An event is counted at the end of its interval. Someone who is censored within an interval is parted between its two
ends, and so is at risk for the share of it that they were followed. A late entry is the same with a minus sign. Where
an interval is one tick, or nobody enters or is censored within it, this is Kaplan–Meier's estimate exactly.
"""

from dataclasses import dataclass

import numpy as np

from ppml_hf.analyses.rounds import Total
from ppml_hf.storage.records import Floats

# The usual steps in days, weeks, months and years. One that parts the follow-up into more than FINEST ties few rows.
TICKS = (
    0.01,
    1 / 12,
    0.1,
    0.25,
    0.5,
    1,
    2,
    3,
    4,
    5,
    6,
    7,
    10,
    12,
    14,
    21,
    24,
    28,
    30,
    30.4375,
    60,
    90,
    180,
    365,
    365.25,
)
FINEST = 1000
CLEAR_TICK, CLEAR_FINER = 5, 3  # in deviations: the rows that a tick needs, and those off it that rule it out


@dataclass(frozen=True)
class LifeTable:
    """`values` has two lines: those censored less those who entered late, and the events. Both are by `times`.

    It may have axes before these two, as copies with other noise have.
    """

    times: Floats  # from 0 to the horizon
    values: Floats
    noise: float

    @property
    def leaving(self) -> Floats:
        return self.values[..., 0, :]

    @property
    def events(self) -> Floats:
        """In each interval."""
        return self.values[..., 1, 1:]

    @property
    def exposed(self) -> Floats:
        """The people at risk of each interval's events."""
        return (self.leaving[..., 1:] + self.events)[..., ::-1].cumsum(-1)[..., ::-1]

    @property
    def at_start(self) -> Floats:
        return self.leaving[..., 0] + self.exposed[..., 0]

    def ratios(self) -> Floats:
        """The share that comes through each interval. Noise can take it above 1, and then offsets that of others."""
        return 1 - (self.events / self.exposed.clip(1e-9)).clip(-1, 1)


def possible_ticks(horizon: float) -> tuple[float, ...]:
    """Whole numbers are always among them."""
    return tuple(float(tick) for tick in TICKS if tick < horizon and (horizon / tick <= FINEST or tick == 1))


def tick_of(votes: Total, horizon: float) -> float:
    """From the counts along the axis `tick`. It is 0 where times lie on none, or the noise hides which.

    A row votes for the largest tick that divides its time. So none votes for a finer one than the true tick.
    """
    counts = votes.values[:-1]
    finest = int(np.argmax(counts > max(CLEAR_FINER * votes.noise, 0.5)))
    if finest == 0 or counts[finest] < CLEAR_TICK * votes.noise:
        return 0.0
    return possible_ticks(horizon)[finest - 1]
