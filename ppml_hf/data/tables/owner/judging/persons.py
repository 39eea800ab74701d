"""Finding the column that says whose row it is: the one whose values mark off groups of rows that agree elsewhere."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ppml_hf.data.tables import vocabulary
from ppml_hf.data.tables.owner.judging.contents import MOSTLY, Integers, RawColumn
from ppml_hf.data.tables.owner.judging.identifiers import FEW, FEW_NAMES, Suspicion, is_flat, suspicion
from ppml_hf.errors import listing

MOST_COLUMNS, MOST_PAIRS = 200, 3000
FULL_NAME = r"\D+[\s,^]\D+|[\u4e00-\u9fff\uac00-\ud7af]{2,4}"
AGREES = 0.85  # on a scale from 0, for rows drawn at random, to 1
# On that scale: the least by which a person's rows agree in sex and in age, and the most for neighbouring ids.
SAME_SEX, SAME_AGE, NEIGHBOURS = 0.6, 0.3, 0.4
MOST_VISITS = 100  # rows of one person, on average
FEWEST_VISITS = 1.25  # likewise, where nothing but the repeats speaks for a column
SOME_PEOPLE, MANY_PEOPLE = 10, 20  # fewer groups may be wards, or diagnoses
COARSER = 1.35  # the ratio of groups within which two columns may name the same people
FULL = 0.97  # of the most groups among those columns, which allows for a few slips
MOSTLY_FILLED = 0.7  # of an id's cells
VARIES, BY_CHANCE = 0.1, 0.02  # how often strangers must differ in a column, and how seldom all pairs may agree by luck
FEW_GROUPS = 4  # so few may agree in sex by chance
CODED_SHARE = 0.9  # of an id's cells, which hold a digit
# Plain numbers may be ids if there are so many of them, none fills more of the rows, and they repeat at least so much.
FEWEST_NUMBERS, LARGEST_GROUP, REPEATING = 8, 1 / 4, 0.95


@dataclass(frozen=True)
class Grouping:
    """A column whose values repeat, with the other columns on which the rows of one value agree."""

    column: RawColumn
    suspected: Suspicion | None
    agreeing: list[RawColumn]
    mixes_people: bool  # the rows of one value differ in sex or age
    agrees_on_all: bool

    @property
    def named(self) -> bool:
        return vocabulary.names_the_person(self.column.name) and self.column.count > (FEW if self.mixes_people else 2)

    @property
    def traits(self) -> int:
        """A diagnosis settles its code and its chapter, which are text. A person settles numbers, dates and flags."""
        return sum(other.kind != "text" or other.count == 2 or other.is_sex for other in self.agreeing)

    @property
    def small_groups(self) -> bool:
        return self.column.count >= SOME_PEOPLE and self.column.present.sum() <= MOST_VISITS * self.column.count

    @property
    def sort(self) -> str | None:
        return self.suspected.sort if self.suspected else None

    @property
    def reason(self) -> str:
        agree = f"that agree in {listing((other.name for other in self.agreeing), 4)}" if self.agreeing else "of rows"
        return f"its values mark off {self.column.count:,} groups {agree}"

    @property
    def certain(self) -> bool:
        """Its groups have a sex and something more of their own, or a date and a name, as no ward or postcode has."""
        sex = any(other.is_sex for other in self.agreeing)
        dated = any(other.kind == "date" for other in self.agreeing)
        varied = sum(other.count > min(FEW, self.column.count / 3) and not other.is_sex for other in self.agreeing)
        has_personal_traits = (sex and varied > 0) or (dated and varied > 1)
        return self.named or (self.column.count > FEW_GROUPS and has_personal_traits)

    @property
    def likely(self) -> bool:
        column = self.column
        if self.mixes_people:
            return False
        if self.agrees_on_all and len(self.agreeing) > 1 and column.kind == "text":
            return True
        if self.sort == "serial":
            size = column.present.sum() / column.count
            return size <= MOST_VISITS if self.traits else self.small_groups and size > FEWEST_VISITS
        full_names = self.sort == "shared" and column.share(FULL_NAME) > MOSTLY
        if full_names:
            few_rows_each = column.present.sum() <= MOST_VISITS * column.count
            in_short_blocks = column.in_blocks and column.count > FEW_NAMES and few_rows_each
            return self.traits > 0 or in_short_blocks
        if self.traits > 1 and any(other.is_age for other in self.agreeing):
            return True
        if column.kind == "number":
            return self.small_groups and self.traits > 0 and (column.count >= MANY_PEOPLE or column.in_blocks)
        # First names settle the sex too, but their rows do not lie together, and they are suspected.
        sexed = any(other.is_sex for other in self.agreeing) and not self.sort and column.count >= MANY_PEOPLE
        return self.small_groups and self.traits >= (1 if sexed or column.in_blocks else 2)


def find_person(columns: Mapping[str, RawColumn], among: list[str], k: int) -> Grouping | None:
    """The best of the columns named in `among`, or None where no one seems to have several rows."""
    rows = np.arange(len(next(iter(columns.values())).present))
    witnesses = sorted(columns.values(), key=lambda column: not (column.is_sex or column.is_age))[:MOST_COLUMNS]
    suspected = {name: suspicion(columns[name], rows, k) for name in among}
    names = sorted((name for name in among if _may_be(columns[name], suspected[name])), key=lambda n: not suspected[n])
    found = [_grouping(columns[name], suspected[name], witnesses) for name in names[:MOST_COLUMNS]]
    found = [grouping for grouping in found if grouping.certain or grouping.likely]
    for better in (
        lambda grouping: not grouping.mixes_people,
        lambda grouping: grouping.certain,
        lambda grouping: grouping.named,
        lambda grouping: grouping.traits > 0,
        lambda grouping: grouping.certain or grouping.sort == "serial",
    ):
        found = list(filter(better, found)) or found
    if not found:
        return None
    # A patient's number is much coarser than a visit's. Birth dates and names are a little coarser still, by chance.
    fewest = min(grouping.column.count for grouping in found)
    alike = [grouping for grouping in found if grouping.column.count <= COARSER * fewest]
    most = max(grouping.column.count for grouping in alike)

    def preference(grouping: Grouping) -> tuple[bool, ...]:
        """A number is better than a name, which two people may share and one may spell in two ways."""
        column = grouping.column
        coded = column.kind != "date" and column.share(r"[\w-]*\d[\w-]*") > CODED_SHARE
        full = column.count >= FULL * most
        return (
            coded and (full or grouping.sort == "serial"),
            column.count == most,
            bool(column.present.all()),
            bool(grouping.sort),
        )

    return max(alike, key=preference)


def _may_be(column: RawColumn, suspected: Suspicion | None) -> bool:
    filled = column.present.sum()
    if not 1 < column.count < filled or filled < MOSTLY_FILLED * len(column.present) or column.is_sex:
        return False
    if suspected:
        return suspected.sort != "other"
    if column.kind != "number":
        return column.kind == "text" or column.count < MOSTLY * filled  # strangers share a birthday now and then
    numbering = column.whole and column.count >= FEWEST_NUMBERS and column.finite.min() >= 0 and not column.is_age
    spread = (
        np.bincount(column.codes[column.codes >= 0]).max() < LARGEST_GROUP * filled
        and column.count < REPEATING * filled
    )
    return numbering and spread and is_flat(np.unique(column.finite))


def _grouping(column: RawColumn, suspected: Suspicion | None, witnesses: list[RawColumn]) -> Grouping:
    generator = np.random.default_rng(0)
    rows = generator.permutation(np.flatnonzero(column.codes >= 0))
    rows = rows[np.argsort(column.codes[rows], kind="stable")]
    pairs, same = np.stack([rows[:-1], rows[1:]]), np.diff(column.codes[rows]) == 0
    within, across = (generator.permutation(pairs[:, side], axis=1)[:, :MOST_PAIRS] for side in (same, ~same))
    strangers = generator.choice(rows, (2, MOST_PAIRS))
    others = [other for other in witnesses if other is not column and other.count > 1]
    scores = {other: _agreement(other, within, strangers) for other in others}
    agreeing = [other for other in others if scores[other] >= AGREES]
    if column.kind != "text" and not suspected:
        # A measurement settles its own band and a date its year, but so do their neighbouring values.
        agreeing = [other for other in agreeing if not _agreement(other, across, strangers) > NEIGHBOURS]
    # Children's ages differ widely between their visits, so age counts only where no sex is known.
    if sexes := [scores[other] for other in others if other.is_sex]:
        mixes = all(score < SAME_SEX for score in sexes)
    else:
        ages = [scores[other] for other in others if other.is_age]
        mixes = bool(ages) and all(score < SAME_AGE for score in ages)
    return Grouping(column, suspected, agreeing, mixes, len(agreeing) == len(others))


def _agreement(column: RawColumn, pairs: Integers, strangers: Integers) -> float:
    """NaN where the pairs are too few, or the column too even, to tell. Numbers may drift, as an age does."""

    def distances(rows: Integers) -> NDArray[np.float64]:
        first, second = column.codes[rows]
        apart = abs(first - second)[(first >= 0) & (second >= 0)].astype(float)
        return apart if column.kind == "number" else apart.clip(0, 1)

    paired, chance = distances(pairs), distances(strangers)
    differing = np.mean(chance > 0) if len(chance) else 0
    if differing < VARIES or (1 - differing) ** len(paired) > BY_CHANCE:
        return np.nan
    return float(1 - paired.mean() / chance.mean())
