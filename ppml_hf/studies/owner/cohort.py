"""A site's people, read once and split into those who train the model and those who validate it."""

import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppml_hf.analyses.owner.answering import Site
from ppml_hf.studies.study import Study
from ppml_hf.validation.site import ValidationSite

HeldOut = Callable[[Iterable[object]], NDArray[np.bool_]]


@dataclass(frozen=True)
class Seat:
    """What `SiteHalf.open_cohort` is told of its site."""

    place: int  # in the study's `names`
    held_out: HeldOut  # takes each record's person, or else a name that depends on that record alone
    folder: Path | None = None  # for features. Only the owner can open it, and it outlives a restart


@dataclass(frozen=True)
class Cohort:
    training: Site
    held_out: ValidationSite | None  # answers the last round alone
    fingerprint: str  # of all that was read. It stays at the site
    unit: str  # what ε protects as a whole
    covered: tuple[str, ...]  # the columns, for the ledger
    described: str  # for the operator alone: "412 people in 1,030 rows"


class SiteHalf(ABC):
    """What a site needs of an analysis."""

    is_slow_to_read = False  # then data is not read again after a study's end, only to see whether it has changed

    @abstractmethod
    def open_cohort(
        self, study: Study, data: Any, seat: Seat, reading: Mapping[str, Any]
    ) -> AbstractContextManager[Cohort]:
        """Read and check the site's data. Whatever can be refused is refused here, before any ε is spent."""

    @abstractmethod
    def consent(self, study: Study, cohort: Cohort) -> list[str]:
        """What `join` says after the guarantee: what leaves, and what it is used for."""


def holding_out(share: float, secret: bytes) -> HeldOut:
    """Toss a coin for each person, by a keyed hash of their id, so that nobody's side depends on anyone else."""

    def held_out(people: Iterable[object]) -> NDArray[np.bool_]:
        tosses = b"".join(hashlib.blake2b(str(name).encode(), key=secret, digest_size=4).digest() for name in people)
        return np.frombuffer(tosses, "<u4") < share * 2**32

    return held_out


def names_by_contents(digests: Iterable[str]) -> list[str]:
    """Where there are no ids, a record is named by its digest and its number among the records that equal it.

    Adding or removing a record adds or removes one name, the last of its equals', and changes no other. Equal records
    are interchangeable, so the two sides together differ by that one record, as the guarantee needs.
    """
    seen, names = Counter[str](), []
    for digest in digests:
        names.append(f"{digest}/{seen[digest]}")
        seen[digest] += 1
    return names
