"""What has left about one group of people: each charge, and what they add up to.

Summaries and studies are ρ-zCDP, and their ρ add up (Bun and Steinke, 2016). The sum is turned into an ε once, which is
far less than the sum of their ε. Noised rows and queries have δ = 0, and their ε is added to that.
"""

from dataclasses import asdict, dataclass, replace
from decimal import ROUND_CEILING, Context, Decimal
from typing import Any

from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.privacy.epsilon import checked_epsilon, delta_in_words
from ppml_hf.privacy.owner.gaussian import checked_delta, epsilon_of, rho_of
from ppml_hf.storage.column_names import folded

DEFAULT_BUDGET, DEFAULT_DELTA_CAP = 8.0, 1e-5


def _exact(number: float) -> Decimal:
    """The number as it was typed, so that three charges of 0.1 fit a budget of 0.3."""
    return Decimal(repr(float(number)))


@dataclass(frozen=True)
class Charge:
    """One release, study or query. `what` is a few words for the owner, such as "a table release of 120 rows"."""

    epsilon: float  # 0 where nothing was noised, and the entry only records what left in the clear
    what: str = ""
    delta: float = 0.0  # above 0 for Gaussian noise
    unit: str = "row"  # what ε protects as a whole: a person, a row or a picture
    kind: str | None = None  # the release's, "study" or "query"
    id: str | None = None
    clear: tuple[str, ...] | None = ()  # columns that left as they are, the label too; None where not recorded
    covered: tuple[str, ...] = ()  # columns that ε covers
    time: str = ""
    rho: float | None = None  # of Gaussian noise: all that ε and δ allow, or a study's rounds so far

    def __post_init__(self) -> None:
        if self.epsilon != 0:
            checked_epsilon(self.epsilon)
        if self.delta != 0 and self.rho is None:
            object.__setattr__(self, "rho", rho_of(self.epsilon, checked_delta(self.delta)))
        if self.rho is not None and not (self.rho >= 0 and self.delta > 0):
            raise PpmlError("A charge with a ρ needs a δ, and neither is negative.")
        object.__setattr__(self, "clear", None if self.clear is None else tuple(map(str, self.clear)))
        object.__setattr__(self, "covered", tuple(map(str, self.covered)))


@dataclass(frozen=True)
class Reservation:
    """All that a study may come to cost. Nothing else can spend it, until the study ends or is given up."""

    study: str
    site: str
    whole: Charge  # the study's rounds are charged under its id

    def covers(self, charge: Charge) -> bool:
        return charge.id == self.whole.id and (charge.rho or 0) <= (self.whole.rho or 0)


@dataclass(frozen=True, repr=False)
class Account:
    """The charges of one group of people."""

    name: str
    budget: float | None = None  # None until one is set, and DEFAULT_BUDGET binds
    charges: tuple[Charge, ...] = ()
    delta_cap: float = DEFAULT_DELTA_CAP
    id: str | None = None  # random. Releases carry it, so that `pool` can tell two of the same people
    reservations: tuple[Reservation, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise PpmlError("An account needs a name.")
        if self.budget is not None:
            object.__setattr__(self, "budget", checked_epsilon(self.budget, "The budget"))
        checked_delta(self.delta_cap)

    @property
    def limit(self) -> float:
        """The budget that binds."""
        return DEFAULT_BUDGET if self.budget is None else self.budget

    @property
    def delta(self) -> float:
        """The δ at which the total holds: the largest of any charge, and never above the cap."""
        return min(max((charge.delta for charge in self.charges), default=0.0), self.delta_cap)

    @property
    def total(self) -> Decimal:
        """The ε spent so far. The part of summaries and studies is rounded up to four digits."""
        return self._pure + Context(4, ROUND_CEILING).create_decimal(self._gaussian)

    @property
    def _pure(self) -> Decimal:
        return sum((_exact(charge.epsilon) for charge in self.charges if charge.rho is None), Decimal(0))

    @property
    def _gaussian(self) -> Decimal:
        rho = sum(charge.rho or 0 for charge in self.charges)
        return _exact(epsilon_of(rho, self.delta) if rho else 0)

    @property
    def clear(self) -> list[str]:
        """The columns that have left as they are. No ε covers them, whatever other releases did to them."""
        return list({folded(name): name for charge in self.charges for name in charge.clear or ()}.values())

    def with_budget(self, budget: float, allow_raise: bool = False) -> "Account":
        changed = replace(self, budget=budget)
        if self.budget is not None and changed.limit > self.budget and not allow_raise:
            raise PpmlError(
                f"The account {self.name!r} has a budget of {self.budget:g}, which {argument('budget', budget)} would "
                "raise. Leave that out. Whoever answers for these people can raise it with `ppml-hf ledger --budget`."
            )
        return changed

    def after(self, charge: Charge) -> "Account":
        """With the charge added, or an error. One with a known id is a study that has answered more rounds."""
        earlier = next((known for known in self.charges if charge.id and known.id == charge.id), None)
        if earlier and (earlier.rho or 0) >= (charge.rho or 0):
            return self
        if charge.delta > self.delta_cap:
            raise PpmlError(
                f"δ = {delta_in_words(charge.delta)} is above the cap of the account {self.name!r}, "
                f"{delta_in_words(self.delta_cap)}. Nothing was spent. δ is the chance that the bound of ε fails, so "
                "choose a smaller one, such as 1e-6."
            )
        noised = {folded(name) for known in self.charges if known.rho is None for name in known.covered}
        if undone := [name for name in charge.clear or () if folded(name) in noised - set(map(folded, self.clear))]:
            raise PpmlError(
                f"The account {self.name!r} has released {listing(undone)} with noise before, which releasing the same "
                "values in the clear would undo. Nothing was spent. Give them the role `sensitive`. If these records "
                f"are of other people altogether, charge another {argument('account')}."
            )
        charged = replace(self, charges=(*(known for known in self.charges if known is not earlier), charge))
        if charge.epsilon and not charged.is_within_budget:
            raise PpmlError(
                f"ε = {charge.epsilon:g} would pass the budget. {self.spent} Nothing more was spent. Choose a smaller "
                f"ε. If these records are of other people altogether, charge another {argument('account')}. Whoever "
                "answers for these people can raise the budget with `ppml-hf ledger --budget`."
            )
        is_reserved = any(reservation.covers(charge) for reservation in self.reservations)
        if charge.epsilon and not is_reserved and not charged.committed.is_within_budget:
            raise PpmlError(
                f"ε = {charge.epsilon:g} would pass the budget. {self.spent} {self.reserved} Nothing more was spent. "
                "Wait for that to end, or give it up with `ppml-hf ledger --give-up STUDY`. If these records are of "
                f"other people altogether, charge another {argument('account')}."
            )
        return charged

    @property
    def committed(self) -> "Account":
        """The account as it will be if each study under way answers all of its rounds."""
        wholes = {reservation.whole.id: reservation.whole for reservation in self.reservations}
        charges = [charge for charge in self.charges if charge.id not in wholes]
        return replace(self, charges=(*charges, *wholes.values()), reservations=())

    def has_reserved(self, charge_id: str) -> bool:
        return any(reservation.whole.id == charge_id for reservation in self.reservations)

    def released(self, study: str, site: str | None = None) -> "Account":
        """The account without what is reserved for a study, at one site or at any."""
        kept = (held for held in self.reservations if held.study != study or site not in (None, held.site))
        return replace(self, reservations=tuple(kept))

    @property
    def is_within_budget(self) -> bool:
        return self._pure + self._gaussian <= _exact(self.limit)

    @property
    def spent(self) -> str:
        delta = f", at δ = {delta_in_words(self.delta)}" if self.delta else ""
        return (
            f"The account {self.name!r} has spent ε = {float(self.total):g} in total of a budget of "
            f"{self.limit:g}{delta}."
        )

    @property
    def reserved(self) -> str:
        if not self.reservations:
            return ""
        studies = listing(dict.fromkeys(reservation.study for reservation in self.reservations))
        return f"With what is reserved for the study {studies}, that is {float(self.committed.total):g}."

    @property
    def caveats(self) -> list[str]:
        """What the total does not say."""
        found = [self.reserved] if self.reservations else []
        if self.clear:
            found.append(f"No ε covers what left in the clear: {listing(self.clear, 40)}.")
        if unknown := sum(charge.clear is None for charge in self.charges):
            found.append(f"{unknown} older charge(s) do not record which columns left in the clear.")
        if units := sorted({charge.unit for charge in self.charges if charge.epsilon} - {"person"}):
            each = " or ".join(units)
            found.append(f"ε that was charged per {each} counts once for each {each} that a person has.")
        return found

    def to_dict(self) -> dict[str, Any]:
        totals = {"epsilon": float(self.total), "delta": self.delta, "clear": self.clear}
        if self.reservations:
            totals |= {"committed": float(self.committed.total), "reservations": list(map(asdict, self.reservations))}
        return {"budget": self.limit, "delta_cap": self.delta_cap, **totals, "charges": list(map(asdict, self.charges))}

    def __repr__(self) -> str:
        return " ".join([self.spent, *self.caveats])
