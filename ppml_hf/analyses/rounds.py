"""Questions and answers: the two halves of every mechanism on totals.

A planner sees public values and earlier noisy totals, and never a row. It is a generator that yields a round of
questions, is sent a total for each, and returns what it has built:

    def mean_age(noise: float) -> Planner[float]:
        size, ages = yield [Size(share=0.2), Sum("age", share=0.8)]
        return ages.values / size.values

Its `noise` is the deviation that a count would get from the whole budget, so a share s gives noise / √s. A planner
draws no random number without a fixed seed: given the same totals it asks the same again, which is how a study resumes.
Where a site is lost, a total covers fewer people, and has more noise than its share would give: `Total` says both.
The other half is `analyses/owner/answering.py`, and privacy rests on that alone.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Annotated, TypeVar

from msgspec import Meta

from ppml_hf.storage.records import Floats, Record

Built = TypeVar("Built")
LEAST_SHARE = 1e-9


class Question(Record, frozen=True, kw_only=True, tag=str.lower, tag_field="ask"):
    """Plain data. Each kind of question is a subclass, and is stored with its name in lower case under `ask`."""

    share: Annotated[float, Meta(ge=LEAST_SHARE, le=1)]  # of the budget's ρ


class Check(Question, frozen=True, kw_only=True):
    """Asks each site of a study whether its data lies far from the pool's. The answer stays there: its total is empty.

    A subclass carries the noisy totals to compare with.
    """


class OutOfRounds(Exception):
    """Thrown into a planner whose last questions will get no answer. It may still return what it can build."""


@dataclass(frozen=True)
class Total:
    """The noisy answer to a question, summed over the sites of its round."""

    values: Floats
    noise: float  # the deviation on each value
    roster: tuple[int, ...] | None = None  # the places in `study.names` whose people it covers. None is all
    loss: "Loss | None" = None  # where a site has been lost since the first complete round


@dataclass(frozen=True)
class Loss:
    sites: float  # the share of the first complete round's sites that are gone
    people: Total  # those in each class who are left


Planner = Generator[Sequence[Question], Sequence[Total], Built]
