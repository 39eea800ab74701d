"""The owner's record of what has been spent. Releasing a person again adds up, whatever the file is called."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.privacy.epsilon import delta_in_words, epsilon_caveats
from ppml_hf.privacy.owner.accounts import Account, Charge, Reservation
from ppml_hf.reporting import warn
from ppml_hf.storage.column_names import folded
from ppml_hf.storage.locations import real_path
from ppml_hf.storage.owner.private_files import write_whole
from ppml_hf.storage.records import Record, checked
from ppml_hf.storage.room import writing
from ppml_hf.summaries.release import new_id

VERSION = 3
SHARED_ACCOUNT = "default"
LONGEST_NAME = 80


def home() -> Path:
    """The folder of the owner's private records."""
    return Path(os.environ.get("PPML_HF_HOME") or "~/.ppml-hf").expanduser()


class _Stored(Record, frozen=True):
    version: int
    accounts: dict[str, dict[str, Any]]


def _from_version_1(charge: Charge) -> Charge:
    """Version 1 had ε per row or picture alone, and told the kind only in words."""
    kind = next((kind for kind in ("sealed", "query", "table") if kind in charge.what), None)
    return replace(charge, unit="picture" if kind == "sealed" else "row", kind=kind, clear=None)


def _merged(first: Account, second: Account) -> Account:
    """Version 1 kept `a` apart from `A`. Together they have both's charges, under the smaller budget."""
    budgets = [account.budget for account in (first, second) if account.budget is not None]
    return replace(first, budget=min(budgets, default=None), charges=first.charges + second.charges)


@dataclass(frozen=True, repr=False)
class Ledger:
    """The record of what has been released, by account. Printing it shows each account's total.

    Args:
        path: The file. By default `ledger.json` in `$PPML_HF_HOME`, or else in `~/.ppml-hf`. It may be a symbolic link
            to a ledger that several people share.

    Example:
        >>> ledger = ppml_hf.Ledger("ledger.json")
        >>> ledger.set_budget(4, "trial")
        The account 'trial' has spent ε = 0 in total of a budget of 4.
        >>> ledger.account("trial").charges
        ()
    """

    path: Path = field(default_factory=lambda: home() / "ledger.json")

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", Path(self.path).expanduser())

    def accounts(self) -> dict[str, Account]:
        """Every account, by name. A damaged ledger is an error, as starting from zero would undercount."""
        if not self._file.exists():
            return {}
        name, found = f"The ledger {self.path}", dict[str, Account]()
        record = checked(self._file.read_bytes(), _Stored, name, "Restore it from a copy, or upgrade ppml-hf.")
        if not 1 <= record.version <= VERSION:
            raise PpmlError(f"{name} is damaged, or of a later version. Restore it, or upgrade ppml-hf.")
        for stored_name, entry in record.accounts.items():
            account = checked({"charges": None, **entry, "name": stored_name}, Account, name)
            if record.version == 1:
                account = replace(account, charges=tuple(map(_from_version_1, account.charges)))
            key = folded(stored_name)
            found[key] = _merged(found[key], account) if key in found else account
        return {account.name: account for account in found.values()}

    def account(self, name: str = SHARED_ACCOUNT) -> Account:
        """The account `name`, in any letter case, with its `total` ε, `delta`, `limit` on ε and `charges`."""
        fresh = Account(name)
        return next((known for known in self.accounts().values() if folded(known.name) == folded(name)), fresh)

    def set_budget(self, budget: float, name: str = SHARED_ACCOUNT, *, allow_raise: bool = False) -> Account:
        """From now on, refuse whatever would take the account `name` past a total ε of `budget`.

        A budget that was set before is raised only with `allow_raise`, as `ppml-hf ledger --budget` does.
        """
        with self._locked():
            return self._store(self.account(name).with_budget(budget, allow_raise))

    def set_delta_cap(self, cap: float, name: str = SHARED_ACCOUNT) -> Account:
        """From now on, refuse a δ above `cap` for the account `name`."""
        with self._locked():
            return self._store(replace(self.account(name), delta_cap=cap))

    def charge(self, charge: Charge, name: str = SHARED_ACCOUNT) -> Account:
        """Add a `charge` to the account `name`. Noise is drawn only afterwards, so a crash can only overcount."""
        with self._locked():
            now = datetime.now(UTC).isoformat(timespec="seconds")
            return self._store(self.account(name).after(replace(charge, time=now)))

    def reserve(self, reservation: Reservation, name: str = SHARED_ACCOUNT) -> None:
        """Set a study's whole cost aside in the account `name`, in place of what that site had reserved for it."""
        with self._locked():
            account = self.account(name).released(reservation.study, reservation.site)
            account.after(reservation.whole)  # refuses what would pass the budget
            self._release(reservation.study, reservation.site)
            self._store(replace(account, reservations=(*account.reservations, reservation)))

    def release(self, study: str, site: str | None = None) -> None:
        """Free what a study has reserved and not spent, at one site or at any."""
        with self._locked():
            self._release(study, site)

    def _release(self, study: str, site: str | None) -> None:
        for account in self.accounts().values():
            if (freed := account.released(study, site)) != account:
                self._store(freed)

    def give_up(self, study: str) -> None:
        """Free the ε that is reserved for the study of this name. What its rounds have cost stays spent.

        Stop its `join_study` first. Joining it again reserves its ε anew, where the budget still allows that.
        """
        reserved = {held.study for account in self.accounts().values() for held in account.reservations}
        named = {study} & reserved or {name for name in reserved if folded(name) == folded(study)}
        if not named:
            raise PpmlError(f"No ε is reserved for a study {study!r}. Those under way: {listing(sorted(reserved))}.")
        for name in named:
            self.release(name)

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.accounts().values())) or f"Nothing has been spent in the ledger {self.path}."

    @property
    def _file(self) -> Path:
        """Where the links lead. All who share a ledger lock and replace that one file."""
        file = real_path(self.path)
        if self.path.is_symlink() and not file.parent.is_dir():
            raise PpmlError(f"The ledger {self.path} is a link into {file.parent}, which is not there. Connect it.")
        if file.exists() and file.stat().st_nlink > 1 and file.is_file():
            raise PpmlError(f"The ledger {self.path} is a hard link, which a charge would cut. Use a symbolic link.")
        return file

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with writing(self._file):
            self._file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with FileLock(self._file.with_suffix(".lock")):
                yield

    def _store(self, account: Account) -> Account:
        account, file = replace(account, id=account.id or new_id()), self._file
        entries = {name: asdict(stored) for name, stored in (self.accounts() | {account.name: account}).items()}
        for entry in entries.values():
            del entry["name"]
        write_whole(file, json.dumps({"version": VERSION, "accounts": entries}, indent=2).encode(), new_mode=0o666)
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
        for name, text in (("site", self.site), ("period", self.period)):
            if text is not None and not (isinstance(text, str) and 0 < len(text.strip()) <= LONGEST_NAME):
                raise PpmlError(f"{argument(name)} is a text of 1 to {LONGEST_NAME} characters.")
        if self.budget is not None and not self.dry_run:
            self.ledger.set_budget(self.budget, self.account)

    def check(self, charge: Charge, instead: Reservation | None = None) -> Account:
        """Refuse before long work what `charge` would refuse after it, and warn where it protects nothing.

        A study's charge comes `instead` of whatever that site has reserved for it before.
        """
        account = self.ledger.account(self.account)
        if instead:
            account = account.released(instead.study, instead.site)
        if self.budget is not None and self.dry_run:
            account = account.with_budget(self.budget)
        account.after(charge)
        for caveat in set(epsilon_caveats(charge.epsilon)) - self._warned:
            self._warned.add(caveat)
            warn(caveat)
        return account

    def preview(self, charge: Charge, instead: Reservation | None = None) -> str:
        """The closing words of a dry run."""
        cost = f"ε = {charge.epsilon:g}" + (f" and δ = {delta_in_words(charge.delta)}" if charge.delta else "")
        stored = "" if self.budget is None else " The budget was not stored."
        return f"Dry run: {charge.what} would cost {cost} per {charge.unit}. {self.check(charge, instead)}{stored}"

    def charge(self, charge: Charge) -> Account:
        if self.dry_run:
            raise RuntimeError("A dry run releases nothing.")
        self.check(charge)
        return self.ledger.charge(charge, self.account)
