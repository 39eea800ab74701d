"""A column's role, by the owner's wishes and by what it holds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppml_hf.owner.tables.judging.contents import Contents
from ppml_hf.owner.tables.judging.identifiers import suspicion
from ppml_hf.owner.tables.judging.vocabulary import mentions
from ppml_hf.owner.tables.profile import Profile, Profiler
from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.storage.column_names import named_column
from ppml_hf.public.tables.date_spellings import ORDERS
from ppml_hf.public.tables.schema import K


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
    date_order: str | None = None

    def resolved(self, names: list[str]) -> "Wishes":
        """With each column under the table's own name for it."""
        for first, second in (("only_named", "all_sensitive"), ("per_row", "person")):
            if getattr(self, first) and getattr(self, second):
                raise PpmlError(f"Pass {argument(first, True)} or {argument(second)}, not both.")
        if self.date_order not in (None, *ORDERS) or self.k < 1:
            raise PpmlError(f"{argument('date_order')} is one of {listing(ORDERS)}, and {argument('k')} is 1 or more.")
        found: dict[str, list[str]] = {}
        for role in ("label", "person", "sensitive", "clear", "drop"):
            given = [own] if isinstance(own := getattr(self, role), str) else own or ()
            found[role] = [named_column(str(name), names, argument(role)) for name in given]
            for other, taken in found.items():
                both = [name for name in found[role] if name in taken]
                if both and other != role and (other, role) != ("label", "clear"):
                    raise PpmlError(f"{listing(both)} cannot be {argument(role)} and also {argument(other)}.")
        label, person = found["label"][0], next(iter(found["person"]), None)
        return replace(
            self, label=label, person=person, sensitive=found["sensitive"], clear=found["clear"], drop=found["drop"]
        )


def judge_role(column: Contents, wishes: Wishes, profiler: Profiler) -> tuple[str | None, str, Profile | None]:
    """The role, its reason, and the entry of a column that leaves. No role means that k-anonymity decides."""
    name, k = column.name, wishes.k
    suspected = suspicion(column, profiler.people, k)
    if name in (*wishes.sensitive, *wishes.clear):
        role = "clear" if name in wishes.clear else "sensitive"
        profile = profiler.profile(column)
        if column.kind == "empty" or (role == "sensitive" and not (profile.column.values or profile.column.bounds)):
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
