"""The owner's running sum of ε. Releasing a row again adds up, whatever the file is called."""

import json
import os
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from filelock import FileLock

from ppml_hf.public.errors import PpmlError, argument
from ppml_hf.public.privacy import checked_epsilon
from ppml_hf.public.storage.locations import read_record

VERSION = 1
SHARED_ACCOUNT = "default"


def _exact(epsilon: float) -> Decimal:
    """As it was typed, so that three charges of 0.1 fit a budget of 0.3."""
    return Decimal(repr(checked_epsilon(epsilon)))


@dataclass(frozen=True)
class Account:
    name: str
    budget: float | None = None
    charges: tuple[dict[str, Any], ...] = ()

    def __post_init__(self) -> None:
        if not self.name.strip():
            raise PpmlError("An account needs a name.")
        if self.budget is not None:
            checked_epsilon(self.budget, "The budget")
        for charge in self.charges:
            checked_epsilon(charge["epsilon"])

    @property
    def total(self) -> Decimal:
        return sum((_exact(charge["epsilon"]) for charge in self.charges), Decimal(0))

    def require_room(self, epsilon: float) -> None:
        if self.budget is not None and self.total + _exact(epsilon) > _exact(self.budget):
            raise PpmlError(
                f"ε = {epsilon:g} would pass the budget. {self} Nothing was spent. Choose a smaller ε, or, if these "
                f"rows belong to other people, another {argument('account')}."
            )

    def __str__(self) -> str:
        budget = "" if self.budget is None else f" of a budget of {self.budget:g}"
        return f"The account {self.name!r} has spent ε = {float(self.total):g} in total{budget}."


def _default_path() -> Path:
    return Path(os.environ.get("PPML_HF_HOME") or "~/.ppml-hf").expanduser() / "ledger.json"


@dataclass(frozen=True)
class Ledger:
    path: Path = field(default_factory=_default_path)

    def accounts(self) -> dict[str, Account]:
        """A damaged ledger is an error: starting from zero would undercount."""
        if not self.path.exists():
            return {}
        record = read_record(self.path, VERSION)
        try:
            return {name: Account(name, a["budget"], tuple(a["charges"])) for name, a in record["accounts"].items()}
        except (PpmlError, KeyError, TypeError, AttributeError):
            raise PpmlError(f"The ledger {self.path} is damaged. Restore it from a copy.") from None

    def account(self, name: str = SHARED_ACCOUNT, budget: float | None = None) -> Account:
        """As it stands, under `budget` where one is given."""
        account = self.accounts().get(name) or Account(name)
        return account if budget is None else replace(account, budget=budget)

    def charge(self, epsilon: float, what: str, name: str = SHARED_ACCOUNT, budget: float | None = None) -> Account:
        """Add ε to the account. Call it before any output exists, so that a kill can only overcount."""
        self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with FileLock(self.path.with_suffix(".lock")):
            account = self.account(name, budget)
            if budget is not None:  # remembered even where the charge is refused
                self._store(account)
            account.require_room(epsilon)
            entry = {"epsilon": epsilon, "what": what, "time": datetime.now(UTC).isoformat(timespec="seconds")}
            account = replace(account, charges=(*account.charges, entry))
            self._store(account)
        return account

    def _store(self, account: Account) -> None:
        accounts = self.accounts() | {account.name: account}
        entries = {name: {"budget": entry.budget, "charges": entry.charges} for name, entry in accounts.items()}
        draft = self.path.with_suffix(".draft")
        with draft.open("w", encoding="utf-8") as file:
            json.dump({"version": VERSION, "accounts": entries}, file, indent=2)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)


@dataclass(frozen=True)
class Spending:
    """Whom a release or a query is charged to."""

    account: str = SHARED_ACCOUNT
    budget: float | None = None
    ledger: Ledger = field(default_factory=Ledger)

    def check(self, epsilon: float) -> Account:
        """Refuse before long work what `charge` would refuse after it."""
        account = self.ledger.account(self.account, self.budget)
        account.require_room(epsilon)
        return account

    def charge(self, epsilon: float, what: str) -> Account:
        return self.ledger.charge(epsilon, what, self.account, self.budget)
