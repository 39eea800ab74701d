"""The first round of every table mechanism: how many people each class has, and how many rows they have.

A question names a `cap`, and each of a person's m rows weighs 1/max(m, cap). A person then weighs at most 1, and
cap × total counts rows, with none lost once cap ≥ m. A larger cap has less bias and more noise, so it is chosen from a
noisy histogram of m (Amin, Kulesza, Muñoz Medina and Vassilvitskii, 2019).
"""

import math
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from ppml_hf.analyses.rounds import Planner, Question, Total
from ppml_hf.data.tables.schema import Schema
from ppml_hf.storage.records import Floats

CAPS = 2 ** np.arange(11)
Cap = Annotated[int, Meta(ge=1, le=int(CAPS[-1]))]
SIZE_SHARES = (0.03, 0.15)  # the least and most of the budget
REPEATS_SHARE = 0.06
STANDS_OUT = 2  # deviations of the noise, for people with m rows beside others who already show
DOUBLINGS_PER_DEVIATION = 2.5  # of m, for each of which people who show alone must stand out by one more
UNLIKE = 0.5  # how far a share among people with many rows may lie from that among people with few
LEAST_KEPT = 0.75  # of the rows, which a cap must keep for its figures to be called a row's


class Sizes(Question, frozen=True, kw_only=True):
    """The people in each class. An outcome that is a number has one class."""


class Repeats(Question, frozen=True, kw_only=True):
    """The people in each class who have 2, 4, … rows. Someone with 5 counts ¾ at 4 and ¼ at 8."""


@dataclass(frozen=True)
class Census:
    people: Floats  # by class, with noise
    people_noise: float
    repeats: Total | None = None  # classes by CAPS[1:], where the table names its people
    spent: float = 0.0  # the share of the budget that it took

    @property
    def deviation(self) -> float:
        """Of the noise on the number of all people."""
        return self.people_noise * math.sqrt(len(self.people))

    def in_words(self) -> str:
        """How many people there are, as far as the noise lets anyone know."""
        return f"{max(self.people.sum(), 0):,.0f} ± {max(2 * self.deviation, 1):,.0f}"

    def by_rows(self) -> Floats:
        """Classes by CAPS[1:]: the people who have that many rows, up to the largest number that stands out.

        Noise at a large m would count m times, so the threshold grows with m. Each m's mix of classes is shrunk
        toward that of the m before it.
        """
        found = np.zeros((len(self.people), len(CAPS) - 1))
        if self.repeats is None:
            return found
        counts, noise = self.repeats.values, self.repeats.noise
        totals = counts.sum(0)
        z = totals / (noise * math.sqrt(len(counts)))
        top = np.flatnonzero(z > STANDS_OUT + np.log2(CAPS[1:]) / DOUBLINGS_PER_DEVIATION).max(initial=-1) + 1
        while 0 < top < len(z) and z[top] > STANDS_OUT:
            top += 1
        mix = self.people.clip(self.people_noise / 2)
        for place, total in enumerate(totals[:top].clip(0)):
            mix = mix / mix.sum()
            prior = (UNLIKE * total) ** 2 / len(mix)
            excess = counts[:, place] - totals[place] * mix
            found[:, place] = (total * mix + excess * prior / (prior + noise**2)).clip(0)
            mix = found[:, place] + 3 * noise * mix
        return found

    def weights(self, cap: int) -> Total:
        """What each class weighs under a cap. Noise can make it negative."""
        by_rows, further = self.by_rows(), np.minimum(CAPS[1:], cap) - 1
        noise = self.repeats.noise * math.hypot(*further[by_rows.any(0)]) if self.repeats else 0
        return Total((self.people + by_rows @ further) / cap, math.hypot(self.people_noise, noise) / cap)

    def rows(self, cap: int | None = None) -> Floats:
        """Each class's rows, of which a person has at most `cap`. All are positive."""
        weights = self.weights(cap := cap or int(CAPS[-1]))
        floored = weights.values.clip(weights.noise / 2)
        return cap * max(weights.values.sum(), weights.noise) * floored / floored.sum()

    def cap(self, noise: float) -> int:
        """The cap with the least bias² + variance of a share within a class, for counts with this noise.

        It is 1, which gives a person's figures, or keeps most rows. One between would give neither kind.
        """
        repeating = self.by_rows().sum(0)
        if not repeating.any():
            return 1
        people = np.r_[max(self.people.sum() - repeating.sum(), 0), repeating]
        kept = np.minimum(CAPS, CAPS[:, None]) * people  # for each cap, the rows of the people with each m
        shares = kept / kept.sum(1, keepdims=True)
        bias = UNLIKE * np.abs(shares - shares[-1]).sum(1) / 2
        rarer = np.sort(rows := self.rows())[-2:][0] / rows.sum()  # the share of the second largest class
        errors = np.hypot(bias, noise * CAPS / (rarer * kept.sum(1)))
        allowed = (CAPS == 1) | (kept.sum(1) >= LEAST_KEPT * kept[-1].sum())
        return int(CAPS[allowed][errors[allowed].argmin()])

    def refined(self, again: Total) -> "Census":
        """With a second answer to `Repeats`."""
        assert self.repeats
        first, second = self.repeats.noise**-2, again.noise**-2
        mean = (first * self.repeats.values + second * again.values) / (first + second)
        return replace(self, repeats=Total(mean, (first + second) ** -0.5))


def size_share(schema: Schema) -> float:
    """The sizes count about as much as one more column."""
    return float(np.clip(1 / (len(schema.released) + 1), *SIZE_SHARES))


def count_people(schema: Schema, by_person: bool = True, share: float | None = None) -> Planner[Census]:
    """One round, in which the sizes take `share`. A site of a study may name its people though the schema does not."""
    asked: list[Question] = [Sizes(share=share or size_share(schema))]
    if by_person and not schema.combine:
        asked.append(Repeats(share=max(size_share(schema), REPEATS_SHARE) if schema.person else REPEATS_SHARE / 3))
    people, *repeats = yield asked
    return Census(people.values, people.noise, next(iter(repeats), None), sum(question.share for question in asked))
