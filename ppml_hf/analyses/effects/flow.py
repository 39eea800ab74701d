"""How many people each criterion left out and each analysis had, from noisy counts that are made to add up."""

import math
from dataclasses import dataclass

import numpy as np

from ppml_hf.analyses.rounds import Total

CLEAR = 2.5  # deviations of the noise, from which those who were left out are told from nobody


@dataclass(frozen=True)
class People:
    count: float
    noise: float  # one deviation

    @property
    def stands_out(self) -> bool:
        return self.count > max(CLEAR * self.noise, 0.5)

    @property
    def shown(self) -> int:
        """0 where it may be noise alone."""
        return round(self.count) if self.stands_out else 0


@dataclass(frozen=True)
class Turnout:
    """Of one selection, with the bins of its `Flow`."""

    left_out: list[People]
    staying: People
    events: People  # those among them who have one

    @classmethod
    def of(cls, flow: Total, before: People | None, has_criteria: bool) -> "Turnout":
        """`before` is a better count of all its bins together, if there is one."""
        counts, noise = flow.values if has_criteria else flow.values[1:], flow.noise
        staying = People(float(counts[-2:].sum()), noise * math.sqrt(2))
        if before:  # each count takes its part of the difference
            trust = noise**2 / (len(counts) * noise**2 + before.noise**2)
            counts, noise = counts + trust * (before.count - counts.sum()), noise * math.sqrt(1 - trust)
        left_out = [People(float(count), noise) for count in counts[:-2]]
        if before:
            doubt = math.hypot(before.noise, noise * math.sqrt(len(left_out)))
            staying = People(before.count - sum(people.shown for people in left_out), min(doubt, staying.noise))
        events = People(float(np.clip(counts[-1], 0, max(staying.count, 0))), noise)
        return cls(left_out if has_criteria else [People(0, 0), *left_out], staying, events)

    @property
    def share(self) -> float:
        """Of those who were there before, the ones who stay."""
        staying = max(self.staying.count, self.staying.noise, 1)
        return staying / (staying + sum(people.shown for people in self.left_out))
