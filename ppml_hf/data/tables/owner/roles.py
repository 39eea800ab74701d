"""A column's role, by the owner's wishes, by what it holds, and by k-anonymity."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ppml_hf.data.tables.owner.judging.contents import Integers, RawColumn
from ppml_hf.data.tables.owner.judging.events import proposed_event
from ppml_hf.data.tables.owner.judging.identifiers import suspicion
from ppml_hf.data.tables.owner.profile import Profile, Profiler
from ppml_hf.data.tables.schema import Column, K
from ppml_hf.data.tables.values import matcher
from ppml_hf.data.tables.vocabulary import mentions, names_an_entry
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.noised_rows.anonymity import Hashes, column_hashes
from ppml_hf.storage.column_names import named_column

CANDIDATES = 32  # columns weighed at each step, which keeps a wide table quick
DEVIATIONS = 3  # a drawn group falls this far below its mean size about once in a thousand draws
SINGLE_ROLES = ("label", "person", "time", "entry")  # each takes one column


@dataclass(frozen=True)
class Wishes:
    """What the owner has settled. `plan_table` explains each."""

    label: str
    k: int = K
    person: str | None = None
    per_row: bool = False
    sensitive: Sequence[str] = ()
    clear: Sequence[str] = ()
    drop: Sequence[str] = ()
    only_named: bool = False
    all_sensitive: bool = False
    positive: str | None = None
    outcome: str | None = None
    time: str | None = None
    horizon: float | None = None
    combine: str | None = None
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    entry: str | None = None

    def resolved(self, names: list[str]) -> "Wishes":
        """The same wishes, with each column under the table's own name for it."""
        for first, second in (("only_named", "all_sensitive"), ("per_row", "person")):
            if getattr(self, first) and getattr(self, second):
                raise PpmlError(f"Pass {argument(first, True)} or {argument(second)}, not both.")
        if self.outcome not in (None, "classes", "number", "survival") or self.k < 1:
            raise PpmlError(f"{argument('outcome')} is classes, number or survival, and {argument('k')} is 1 or more.")
        for name in ("horizon", "entry"):
            if getattr(self, name) is not None and self.outcome in ("classes", "number"):
                raise PpmlError(f"{argument(name)} belongs to {argument('outcome', 'survival')}.")
        found: dict[str, list[str]] = {}
        for role in (*SINGLE_ROLES, "sensitive", "clear", "drop"):
            wish = getattr(self, role)
            given = [wish] if isinstance(wish, str | int) else wish or ()
            found[role] = [named_column(str(name), names, argument(role)) for name in given]
            for other, taken in found.items():
                both = [name for name in found[role] if name in taken]
                if both and other != role and (other, role) != ("label", "clear"):
                    raise PpmlError(f"{listing(both)} cannot be {argument(role)} and also {argument(other)}.")
        single: dict[str, Any] = {role: next(iter(found.pop(role)), None) for role in SINGLE_ROLES}
        bounds = {named_column(name, names, argument("bounds")): ends for name, ends in self.bounds.items()}
        outcome = self.outcome or ("survival" if self.time or self.entry or self.horizon is not None else None)
        return replace(self, **single, **found, bounds=bounds, outcome=outcome)  # type: ignore[arg-type]

    def finding(self, classes: tuple[str, ...]) -> str | None:
        """The class that `positive` names."""
        if self.positive is not None and (place := matcher(classes)(str(self.positive))) < 0:
            raise PpmlError(f"{argument('positive')} must be one of the classes: {listing(classes)}.")
        return None if self.positive is None else classes[place]

    def time_among(self, times: Sequence[str]) -> str | None:
        """The first that is not spoken for, and is not the start of another."""
        free = [name for name in times if name not in (*self.drop, self.entry)]
        ends = (name for name in free if not any(names_an_entry(name, other) for other in free if other != name))
        return self.time or next(ends, None)

    def is_survival(self, time: str | None, classes: Sequence[str]) -> bool:
        """As asked, or else where a time stands beside two classes, or beside a flag with reasons for censoring."""
        if self.outcome:
            return self.outcome == "survival"
        return bool(time) and (len(classes) == 2 or mentions(self.label, "censored"))

    def followed_in(self, time: str | None) -> str:
        if time is None:
            raise PpmlError(f"Survival needs the time of follow-up. Name its column with {argument('time')}.")
        return time

    def event(self, classes: tuple[str, ...], worded: Sequence[str] = ()) -> str:
        """The class that is a survival outcome's event. `worded` holds the classes' labels, where they are codes."""
        if named := self.finding(classes):
            return named
        if (place := proposed_event(self.label, worded or classes)) is None:
            raise PpmlError(
                f"It is not clear which class of {self.label!r} is the event, and which is censoring: "
                f"{listing(classes)}. Name the event with {argument('positive')}. If the outcome is not the time to an "
                f"event, pass {argument('outcome', 'classes')}."
            )
        return classes[place]

    def bounded(self, column: Column) -> Column:
        """The column with the public range that the owner has given, if any."""
        if column.name not in self.bounds or not column.type:
            return column
        low, high = map(float, self.bounds[column.name])
        kind = "real" if column.type == "real" or low % 1 or high % 1 else "integer"
        return replace(column, type=kind, bounds=(low, high), values=(), from_data=False)


def judge_role(column: RawColumn, wishes: Wishes, profiler: Profiler) -> tuple[str | None, str, Profile | None]:
    """The role, its reason, and the entry of a column that leaves. No role means that k-anonymity decides."""
    name, k = column.name, wishes.k
    suspected = suspicion(column, profiler.people, k)
    if name in (*wishes.sensitive, *wishes.clear):
        role = "clear" if name in wishes.clear else "sensitive"
        profile = profiler.profile(column)
        has_range = profile.column.values or profile.column.bounds
        if column.kind == "empty" or (role == "sensitive" and not has_range):
            raise PpmlError(f"{name!r} cannot be released: none of its values belongs to {k} people. Do not name it.")
        return role, f"named with {argument(role)}" + (f", although {suspected.reason}" if suspected else ""), profile
    if suspected:
        return "drop", suspected.reason, None
    try:
        profile = profiler.profile(column)
    except PpmlError as error:
        if column.kind != "date":
            raise PpmlError(f"{error} Or leave the column out with {argument('drop')}.") from None
        return "drop", f"it holds dates that cannot all be read. {error}", None
    if rule := profile.column.date:
        if len(np.unique(profile.codes[profile.codes >= 0])) == 1:
            return "drop", "it holds dates of a single year. The schema can make them `as: days`", None
        century = f", with two digits read as {rule.first_year} or later" if rule.first_year else ""
        return "sensitive", f"a date is never clear by default, and only its year leaves{century}", profile
    if not (profile.column.values or profile.column.bounds):
        return "drop", f"none of its values belongs to {k} people", None
    if wishes.all_sensitive:
        return "sensitive", argument("all_sensitive", True), profile
    if column.is_age or column.is_sex:
        return "sensitive", "age and sex start as sensitive", profile
    if profile.telling:
        return "sensitive", f"some of its values belong to fewer than {k} people, and may name someone", profile
    if wishes.only_named:
        return "clear", argument("only_named", True), profile
    if mentions(name, "delicate"):
        return "sensitive", "its header suggests something that people keep private", profile
    if profile.rare:
        return "sensitive", f"some of its values belong to fewer than {k} people", profile
    return None, "", profile


def partition(
    shown: list[Integers], open_: dict[str, Integers], people: Integers, k: int
) -> dict[str, tuple[str, str]]:
    """Each open column's role and reason. Columns are marked until the rest expose no more rows than `shown` do."""
    every = column_hashes(map(pa.array, [*shown, *open_.values()]))
    base, hashes = np.sum(every[: len(shown)], axis=0), dict(zip(open_, every[len(shown) :], strict=True))

    def exposed(groups: Hashes) -> int:
        return _rows_at_risk(groups, people, k)

    left = sorted(hashes, key=lambda name: (-exposed(base + hashes[name]), -len(np.unique(hashes[name])), name))
    total, floor, roles = sum(hashes.values(), base), exposed(base), {}
    while left and (before := exposed(total)) > floor:
        after = {name: exposed(total - hashes[name]) for name in left[:CANDIDATES]}
        worst = min(after, key=after.__getitem__)
        why = f"with it clear, {before:,} rows risk a group of fewer than {k} people; without, {after[worst]:,}"
        roles[worst], total = ("sensitive", why), total - hashes[worst]
        left.remove(worst)
    return roles | dict.fromkeys(left, ("clear", f"it leaves no further row in a group of fewer than {k} people"))


def _rows_at_risk(groups: Hashes, people: Integers, k: int) -> int:
    """A release draws one row of each person, so a group is safe if k is three deviations below its mean size."""
    _, places, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    visits = np.bincount(people)
    if visits.max() == 1:
        return int(sizes[sizes < k].sum())
    pairs, counts = np.unique(places * len(visits) + people, return_counts=True)
    group, chance = pairs // len(visits), counts / visits[pairs % len(visits)]
    least = np.bincount(group, chance) - DEVIATIONS * np.sqrt(np.bincount(group, chance * (1 - chance)))
    return int(sizes[np.maximum(least, np.bincount(group, chance == 1)) < k].sum())
