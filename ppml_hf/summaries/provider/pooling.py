"""Training on releases of any kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

from ppml_hf.errors import PpmlError, argument
from ppml_hf.reporting import say
from ppml_hf.storage.column_names import folded
from ppml_hf.storage.layouts import Layout
from ppml_hf.summaries.kinds import kind_of
from ppml_hf.summaries.release import Release


@dataclass(frozen=True)
class PoolOptions:
    """What `pool` hands to a kind's trainer."""

    test: Any = None  # public, plain data to score on
    model: str | None = None  # where a copy of the releases' backbone lies
    seed: int = 0
    reading: Mapping[str, Any] = field(default_factory=dict)  # `open_table`'s options for `test`, and `as_is`
    token: str | None = None  # for `test` and the backbone, where they are private on the Hub
    compare: bool = False  # from table summaries, also train Singh and Gupta's five classifiers on synthetic rows


@dataclass(frozen=True)
class Pooled:
    model: Any
    write: Callable[[Path], None]  # the model, its card and its reports, into a folder that does not exist yet


class Trainer(ABC):
    """What `pool` needs of a kind of release."""

    @property
    @abstractmethod
    def layout(self) -> Layout:
        """The files of its model."""

    @abstractmethod
    def train(self, releases: Sequence[Release], options: PoolOptions) -> Pooled: ...


def poolable(releases: Sequence[Release], different_people: bool) -> list[Release]:
    """The releases that count, which are all of one kind."""
    first, *others = _distinct(releases, different_people)
    for other in others:
        if kind_of(other) is not kind_of(first):
            raise PpmlError(
                f"{first.name} is a {kind_of(first).name} release and {other.name} a {kind_of(other).name} one. They "
                "hold different things (a summary has totals and no records), so no one model learns from both. Pool "
                "each kind by itself."
            )
    return [first, *others]


def _distinct(releases: Sequence[Release], different_people: bool) -> list[Release]:
    """Each group of people once: counted twice, they would pass for a second hospital that agrees with the first."""
    replaced = set()
    for earlier, later in combinations(sorted(releases, key=lambda release: release.record.get("made", "")), 2):
        if earlier.record["id"] == later.record["id"]:
            raise PpmlError(f"{later.name} is the same release as {earlier.name}. Pass it once.")
        sites, periods, accounts = (
            [folded(release.record.get(key) or "") for release in (earlier, later)]
            for key in ("site", "period", "account_id")
        )
        if all(periods) and periods[0] != periods[1]:
            continue
        owners = sites if all(sites) else accounts
        if all(sites) and sites[0] == sites[1] and periods[0] == periods[1]:
            replaced.add(earlier.record["id"])
            say(f"{later.name} replaces {earlier.name}, an earlier release of the site {later.record['site']!r}.")
        elif all(owners) and owners[0] == owners[1] and not different_people:
            raise PpmlError(
                f"{earlier.name} and the later {later.name} are from one {'site' if all(sites) else 'ledger account'}, "
                "so they probably hold the same people, who would count twice. Pool only the later one. If they hold "
                f"different people, pass {argument('different_people', True)}. Owners can say which is the case with "
                f"{argument('site')} and {argument('period')}."
            )
    return [release for release in releases if release.record["id"] not in replaced]
