"""Finding the column that says whose row it is: the one whose values mark off groups of rows that agree elsewhere."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ppml_hf.owner.tables.judging import vocabulary
from ppml_hf.owner.tables.judging.contents import Contents, Integers
from ppml_hf.owner.tables.judging.identifiers import FEW, Suspicion, is_flat, suspicion
from ppml_hf.public.errors import listing

MOST_COLUMNS, MOST_PAIRS = 200, 3000
AGREES = 0.85  # on a scale from 0, for rows drawn at random, to 1


@dataclass(frozen=True)
class Grouping:
    """A column whose values repeat, with the other columns on which the rows of one value agree."""

    column: Contents
    suspected: Suspicion | None
    agreeing: list[Contents]
    mixes_people: bool  # the rows of one value differ in sex or age
    agrees_on_all: bool

    @property
    def named(self) -> bool:
        return vocabulary.names_the_person(self.column.name) and self.column.count > 2

    @property
    def sort(self) -> str | None:
        return self.suspected.sort if self.suspected else None

    @property
    def reason(self) -> str:
        agree = f"that agree in {listing((own.name for own in self.agreeing), 4)}" if self.agreeing else "of rows"
        return f"its values mark off {self.column.count:,} groups {agree}"

    @property
    def certain(self) -> bool:
        """Its groups have a sex and something more of their own, or a date and a name, as no ward or postcode has."""
        if self.named or self.mixes_people:
            return self.named
        sex = any(own.is_sex for own in self.agreeing)
        dated = any(own.kind == "date" for own in self.agreeing)
        varied = sum(own.count > min(FEW, self.column.count / 3) and not own.is_sex for own in self.agreeing)
        return self.column.count > 4 and ((sex and varied > 0) or (dated and varied > 1))

    @property
    def likely(self) -> bool:
        column = self.column
        if self.mixes_people:
            return False
        if self.agrees_on_all and len(self.agreeing) > 1 and column.kind == "text":
            return True
        # A diagnosis settles its code and its chapter, which are text again. A person settles numbers, dates and flags.
        traits = sum(own.kind != "text" or own.count == 2 for own in self.agreeing)
        small_groups = column.count >= 10 and column.present.sum() <= 50 * column.count
        if self.sort == "serial":
            return traits > 0 or small_groups
        full_names = self.sort == "shared" and column.share(r"\D+[\s,^]\D+") > 0.8
        enough = 1 if full_names or (column.kind == "number" and column.count >= 20) else 2
        return traits >= enough and (small_groups or bool(self.sort) or any(own.is_age for own in self.agreeing))


def find_person(columns: Mapping[str, Contents], among: list[str], k: int) -> Grouping | None:
    """The best of the columns named in `among`, or None where no one seems to have several rows."""
    rows = np.arange(len(next(iter(columns.values())).present))
    witnesses = sorted(columns.values(), key=lambda own: not (own.is_sex or own.is_age))[:MOST_COLUMNS]
    suspected = {name: suspicion(columns[name], rows, k) for name in among}
    names = sorted((name for name in among if _may_be(columns[name], suspected[name])), key=lambda n: not suspected[n])
    found = [_grouping(columns[name], suspected[name], witnesses) for name in names[:MOST_COLUMNS]]
    if certain := [own for own in found if own.certain]:
        # A patient's number is coarser than a visit's. Birth dates and names are a little coarser still, by chance.
        fewest = min(own.column.count for own in certain if own.named or not any(other.named for other in certain))
        return max((own for own in certain if own.column.count <= 1.35 * fewest), key=_preference)
    likely = [own for own in found if own.likely]
    return max(likely, key=lambda own: (own.sort == "serial", len(own.agreeing), _preference(own)), default=None)


def _preference(own: Grouping) -> tuple[bool, bool, bool, bool, int]:
    return own.named, own.sort == "serial", bool(own.sort), bool(own.column.present.all()), own.column.count


def _may_be(column: Contents, suspected: Suspicion | None) -> bool:
    filled = column.present.sum()
    if not 1 < column.count < filled or filled < 0.7 * len(column.present) or column.is_sex:
        return False
    if suspected:
        return suspected.sort != "other"
    if column.kind != "number":
        return True
    numbering = column.whole and column.count >= 8 and column.finite.min() >= 0 and not column.is_age
    spread = np.bincount(column.codes[column.codes >= 0]).max() < filled / 4 and column.count < 0.95 * filled
    return numbering and spread and is_flat(np.unique(column.finite))


def _grouping(column: Contents, suspected: Suspicion | None, witnesses: list[Contents]) -> Grouping:
    generator = np.random.default_rng(0)
    rows = generator.permutation(np.flatnonzero(column.codes >= 0))
    rows = rows[np.argsort(column.codes[rows], kind="stable")]
    pairs, same = np.stack([rows[:-1], rows[1:]]), np.diff(column.codes[rows]) == 0
    within, across = (generator.permutation(pairs[:, own], axis=1)[:, :MOST_PAIRS] for own in (same, ~same))
    strangers = generator.choice(rows, (2, MOST_PAIRS))
    others = [own for own in witnesses if own is not column and own.count > 1]
    scores = {own: _agreement(own, within, strangers) for own in others}
    agreeing = [own for own in others if scores[own] >= AGREES]
    if column.kind != "text" and not suspected:
        # A measurement settles its own band and a date its year, but so do their neighbouring values.
        agreeing = [own for own in agreeing if not _agreement(own, across, strangers) > 0.4]
    mixes = any(scores[own] < (0.6 if own.is_sex else 0.3) for own in others if own.is_sex or own.is_age)
    return Grouping(column, suspected, agreeing, mixes, len(agreeing) == len(others))


def _agreement(column: Contents, pairs: Integers, strangers: Integers) -> float:
    """NaN where the pairs are too few, or the column too even, to tell. Numbers may drift, as an age does."""

    def distances(rows: Integers) -> NDArray[np.float64]:
        first, second = column.codes[rows]
        apart = abs(first - second)[(first >= 0) & (second >= 0)].astype(float)
        return apart if column.kind == "number" else apart.clip(0, 1)

    own, chance = distances(pairs), distances(strangers)
    differing = np.mean(chance > 0) if len(chance) else 0
    if differing < 0.1 or (1 - differing) ** len(own) > 0.02:
        return np.nan
    return float(1 - own.mean() / chance.mean())
