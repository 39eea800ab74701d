"""The owner's running sum of ε and δ. Releasing a person again adds up, whatever the file is called."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from ppml_hf.owner.accounts import Account, Charge
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.privacy import epsilon_caveats
from ppml_hf.public.reporting import warn
from ppml_hf.public.storage.column_names import folded
from ppml_hf.public.storage.locations import read_json

VERSION = 2
SHARED_ACCOUNT = "default"


def home() -> Path:
    """The folder of the owner's private records."""
    return Path(os.environ.get("PPML_HF_HOME") or "~/.ppml-hf").expanduser()


def _from_version_1(entry: dict[str, Any]) -> Charge:
    """Version 1 had ε per row or picture alone, and told the kind only in words."""
    what = str(entry.get("what", ""))
    kind = next((kind for kind in ("sealed", "query", "table") if kind in what), None)
    unit = "picture" if kind == "sealed" else "row"
    return Charge(entry["epsilon"], what, unit=unit, kind=kind, clear=None, time=str(entry.get("time", "")))


def _merged(first: Account, second: Account) -> Account:
    """Version 1 kept `a` apart from `A`. Together they have both's charges, under the smaller budget."""
    budgets = [account.budget for account in (first, second) if account.budget is not None]
    return Account(first.name, min(budgets, default=None), first.charges + second.charges)


@dataclass(frozen=True)
class Ledger:
    """The record of what has been released, by account.

    Args:
        path: The file. By default `ledger.json` in `$PPML_HF_HOME`, or else in `~/.ppml-hf`.

    Example:
        >>> ledger = ppml_hf.Ledger("ledger.json")
        >>> print(ledger.set_budget(8, "trial"))
        The account 'trial' has spent ε = 0 in total of a budget of 8.
        >>> ledger.account("trial").charges
        ()
    """

    path: Path = field(default_factory=lambda: home() / "ledger.json")

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", Path(self.path))

    def accounts(self) -> dict[str, Account]:
        """Every account, by name. A damaged ledger is an error, as starting from zero would undercount."""
        if not self.path.exists():
            return {}
        record = read_json(self.path)
        if record.get("version") not in (1, VERSION):
            raise PpmlError(f"The ledger {self.path} is damaged, or of a later version. Restore it, or upgrade.")
        read = _from_version_1 if record["version"] == 1 else lambda entry: Charge(**entry)
        found: dict[str, Account] = {}
        try:
            for name, entry in record["accounts"].items():
                account, key = Account(name, entry["budget"], tuple(map(read, entry["charges"]))), folded(name)
                found[key] = _merged(found[key], account) if key in found else account
        except (PpmlError, KeyError, TypeError, AttributeError):
            raise PpmlError(f"The ledger {self.path} is damaged. Restore it from a copy.") from None
        return {account.name: account for account in found.values()}

    def account(self, name: str = SHARED_ACCOUNT) -> Account:
        """The account `name`, in any letter case, with its `total` ε, `delta`, `budget` and `charges`."""
        fresh = Account(name)
        return next((own for own in self.accounts().values() if folded(own.name) == folded(name)), fresh)

    def set_budget(self, budget: float, name: str = SHARED_ACCOUNT) -> Account:
        """From now on, refuse whatever would take the account `name` past a total ε of `budget`."""
        with self._locked():
            return self._store(replace(self.account(name), budget=budget))

    def charge(self, charge: Charge, name: str = SHARED_ACCOUNT) -> Account:
        """Add a charge. Every release does so before any output exists, so that a crash can only overcount."""
        with self._locked():
            account = self.account(name)
            account.require_room(charge.epsilon)
            entry = replace(charge, time=datetime.now(UTC).isoformat(timespec="seconds"))
            return self._store(replace(account, charges=(*account.charges, entry)))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with FileLock(self.path.with_suffix(".lock")):
            yield

    def _store(self, account: Account) -> Account:
        accounts = self.accounts() | {account.name: account}
        entries = {
            name: {"budget": own.budget, "charges": list(map(asdict, own.charges))} for name, own in accounts.items()
        }
        draft = self.path.with_suffix(".draft")
        with draft.open("w", encoding="utf-8") as file:
            json.dump({"version": VERSION, "accounts": entries}, file, indent=2)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)
        return account


@dataclass(frozen=True)
class Spending:
    """Whom a release or a query is charged to. Make it first: a budget binds from here, even if the rest fails."""

    account: str = SHARED_ACCOUNT
    budget: float | None = None
    dry_run: bool = False  # nothing is stored, not even the budget
    ledger: Ledger = field(default_factory=Ledger)
    site: str | None = None  # what a release says of where its people are from, and of when
    period: str | None = None
    _warned: set[str] = field(default_factory=set, repr=False, compare=False)

    def __post_init__(self) -> None:
        Account(self.account, self.budget)
        if self.budget is not None and not self.dry_run:
            self.ledger.set_budget(self.budget, self.account)

    def check(self, charge: Charge) -> Account:
        """Refuse before long work what `charge` would refuse after it, and warn where it protects nothing."""
        account = self.ledger.account(self.account)
        if self.budget is not None:
            account = replace(account, budget=self.budget)
        account.require_room(charge.epsilon)
        for caveat in (*epsilon_caveats(charge.epsilon), *account.conflicts(charge)):
            if caveat not in self._warned:
                self._warned.add(caveat)
                warn(caveat)
        return account

    def preview(self, charge: Charge) -> str:
        """The closing words of a dry run."""
        cost = f"ε = {charge.epsilon:g}" + (f" and δ = {charge.delta:g}" if charge.delta else "")
        stored = "" if self.budget is None else " The budget was not stored."
        return f"Dry run: {charge.what} would cost {cost} per {charge.unit}. {self.check(charge)}{stored}"

    def charge(self, charge: Charge) -> Account:
        if self.dry_run:
            raise RuntimeError("A dry run releases nothing.")
        self.check(charge)
        return self.ledger.charge(charge, self.account)
