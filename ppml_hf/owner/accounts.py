"""What has left about one group of people: each charge, and what they add up to."""

from dataclasses import asdict, dataclass
from decimal import Decimal
from typing import Any

from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.privacy import checked_epsilon
from ppml_hf.public.storage.column_names import folded

UNITS = ("person", "row", "picture")


def _exact(number: float) -> Decimal:
    """As it was typed, so that three charges of 0.1 fit a budget of 0.3."""
    return Decimal(repr(float(number)))


@dataclass(frozen=True)
class Charge:
    """One release or query. `what` is a few words for the owner, such as "a table release of 120 rows"."""

    epsilon: float  # 0 where nothing was noised, and the entry only records what left in the clear
    what: str
    delta: float = 0.0
    unit: str = "row"  # what ε protects as a whole
    kind: str | None = None  # the release's, or "query"
    id: str | None = None
    clear: tuple[str, ...] | None = ()  # columns that left as they are, the label too; None where not recorded
    covered: tuple[str, ...] = ()  # columns that ε covers
    time: str = ""

    def __post_init__(self) -> None:
        if self.epsilon != 0:
            checked_epsilon(self.epsilon)
        if not 0 <= self.delta < 1 or self.unit not in UNITS:
            raise PpmlError(f"A charge needs a δ from 0 to 1, and one of the units {listing(UNITS)}.")
        object.__setattr__(self, "clear", None if self.clear is None else tuple(map(str, self.clear)))
        object.__setattr__(self, "covered", tuple(map(str, self.covered)))


@dataclass(frozen=True)
class Account:
    """The charges of one group of people. ε and δ add up over them."""

    name: str
    budget: float | None = None
    charges: tuple[Charge, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise PpmlError("An account needs a name.")
        if self.budget is not None:
            object.__setattr__(self, "budget", checked_epsilon(self.budget, "The budget"))

    @property
    def total(self) -> Decimal:
        """The ε spent so far."""
        return sum((_exact(charge.epsilon) for charge in self.charges), Decimal(0))

    @property
    def delta(self) -> float:
        return float(sum(_exact(charge.delta) for charge in self.charges))

    @property
    def clear(self) -> list[str]:
        """The columns that have left as they are. No ε covers them, whatever other releases did to them."""
        return list({folded(name): name for charge in self.charges for name in charge.clear or ()}.values())

    def require_room(self, epsilon: float) -> None:
        if epsilon and self.budget is not None and self.total + _exact(epsilon) > _exact(self.budget):
            raise PpmlError(
                f"ε = {epsilon:g} would pass the budget. {self.spent} Nothing was spent. Choose a smaller ε. If these "
                f"records are of other people altogether, charge another {argument('account')}."
            )

    def conflicts(self, charge: Charge) -> list[str]:
        """Where a column leaves both noised and in the clear, which undoes the noise."""
        noised, shown = {folded(name) for own in self.charges for name in own.covered}, set(map(folded, self.clear))
        found = []
        if undone := [name for name in charge.clear or () if folded(name) in noised - shown]:
            found.append(
                f"The account {self.name!r} has released {listing(undone)} with noise before. Releasing the same "
                "people's values in the clear undoes that protection: no ε will cover them."
            )
        if futile := [name for name in charge.covered if folded(name) in shown]:
            found.append(
                f"The account {self.name!r} has released {listing(futile)} in the clear before. Noise does not take "
                "that back: for the people in that release, no ε covers those values."
            )
        return found

    @property
    def spent(self) -> str:
        budget = "" if self.budget is None else f" of a budget of {self.budget:g}"
        delta = f", and δ = {self.delta:g}" if self.delta else ""
        return f"The account {self.name!r} has spent ε = {float(self.total):g} in total{budget}{delta}."

    @property
    def caveats(self) -> list[str]:
        """What the total does not say."""
        found = [f"No ε covers what left in the clear: {listing(self.clear, 40)}."] if self.clear else []
        if unknown := sum(charge.clear is None for charge in self.charges):
            found.append(f"{unknown} older charge(s) do not record which columns left in the clear.")
        if units := sorted({charge.unit for charge in self.charges if charge.epsilon} - {"person"}):
            each = " or ".join(units)
            found.append(f"ε that was charged per {each} counts once for each {each} that a person has.")
        return found

    def to_dict(self) -> dict[str, Any]:
        totals = {"epsilon": float(self.total), "delta": self.delta, "clear": self.clear}
        return {"budget": self.budget, **totals, "charges": [asdict(charge) for charge in self.charges]}

    def __str__(self) -> str:
        return " ".join([self.spent, *self.caveats])
