"""Choosing the audit that fits the data, and adding what the ledger says of it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from ppml_hf.analyses.choice import method_of
from ppml_hf.auditing.findings import Findings
from ppml_hf.auditing.study import audit_study
from ppml_hf.data.tables.schema import Schema
from ppml_hf.data.tables.source import Reading, open_table
from ppml_hf.encrypted.descriptor import COLUMN
from ppml_hf.encrypted.owner.key import Key
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.privacy.epsilon import WEAK_EPSILON
from ppml_hf.privacy.owner.accounts import Charge
from ppml_hf.privacy.owner.ledger import Ledger
from ppml_hf.storage import layouts
from ppml_hf.storage.column_names import folded
from ppml_hf.storage.locations import STOCK_MODEL, local_folder
from ppml_hf.storage.outputs import check_free, check_outside, staged
from ppml_hf.summaries.kinds import as_release
from ppml_hf.summaries.release import Release, holds_release


def audit(
    data: Any,
    out: str | Path | None = None,
    *,
    key: Key | str | Path | None = None,
    plain: Any = None,
    model: str | Path | None = None,
    base_model: str = STOCK_MODEL,
    recognise: bool = False,
    overwrite: bool = False,
    revision: str | None = None,
    token: str | None = None,
    **reading: Unpack[Reading],
) -> Findings:
    """Show what a curious provider would get from a release or from encrypted pictures, before you send them.

    An attack that fails proves nothing. The report can hold plain data, so keep it at home.

    Args:
        data: A release or an encrypted dataset: in memory, as a folder, or by its id on the Hub. Or the folder of a
            study's result.
        out: A folder for report.html and report.json. Without it, nothing is written.
        key: The key of encrypted pictures, or its file. It only scores the attacks, which never get it.
        plain: The table that a release of noised rows was made from, to score guesses at its sensitive cells.
        model: A model for the encrypted pictures, from whose weights an attack tries to read the key.
        base_model: The public model that `model` started from, and that `recognise` asks.
        recognise: Also count the encrypted pictures that `base_model` still recognises. Needs `key`.
        overwrite: Replace an earlier audit in `out`.
        revision: The branch, tag or commit of `data` on the Hub.
        token: A Hub token, for a private repository.
        reading: How to read `plain`, as for `plan_table`.

    Returns:
        The `headline`, an `overview` in plain words, and the `figures` of report.json.

    Example:
        >>> findings = ppml_hf.audit(ppml_hf.summarize_table(frame, schema, epsilon=1))
        >>> findings.overview.spent[0]
        "The account 'default' has spent ε = 1 in total of a budget of 8, at δ = 1 in 1,000,000."
    """
    inputs = [data, key, plain, model, base_model, reading.get("renaming"), Ledger().path]
    if out is not None:
        check_free(Path(out), layouts.AUDIT_REPORT, overwrite, inputs)
        check_outside(Path(out), data)
    if recognise and not key:
        raise PpmlError(f"{argument('recognise', True)} needs {argument('key')}, to compare with plain pictures.")
    is_study = isinstance(data, str | Path) and Path(data, layouts.STUDY_RECORD).is_file()
    release = None if is_study else _release(data, revision, token)
    of_tables = release is not None and method_of(release).is_of_a_table
    is_encrypted = release is None and not is_study
    misplaced_plain = plain is not None and not of_tables
    misplaced_key = bool(key or model) and not is_encrypted
    if misplaced_plain or misplaced_key:
        raise PpmlError(
            f"{argument('plain')} is for a release of a table, and {argument('key')} and {argument('model')} are for "
            "encrypted pictures."
        )
    if is_study:
        findings = audit_study(Path(data))
        what = f"the study {findings.figures['name']}"
        findings = _with_spending(findings, lambda charge: charge.what == what)
    elif release is None:
        from ppml_hf.auditing.encrypted import audit_pictures

        key = Key.load(key) if isinstance(key, str | Path) else key
        findings = audit_pictures(data, key, model, base_model, recognise, revision=revision, token=token)
    else:
        cells = None
        if plain is not None:
            cells = open_table(plain, schema=Schema.from_dict(release.record.get("schema")), **reading)
        findings = method_of(release).audit(release, cells)
        findings = _with_spending(findings, lambda charge: charge.id == release.record["id"])
    if out is not None:
        with staged(Path(out), layouts.AUDIT_REPORT, overwrite, inputs) as folder:
            findings.write(folder)
    return findings


def _release(data: Any, revision: str | None, token: str | None) -> Release | None:
    """None for what is no release, and so must be encrypted pictures."""
    if isinstance(data, str | Path):
        folder = local_folder(data, "dataset", [layouts.RELEASE_RECORD, layouts.CARD], revision, token)
        return as_release(data, revision, token) if holds_release(folder) else None
    is_pictures = isinstance(data, Mapping) or COLUMN in (getattr(data, "column_names", None) or [COLUMN])
    return None if is_pictures and hasattr(data, "with_format") else as_release(data)


def _with_spending(findings: Findings, paid_for_it: Callable[[Charge], bool]) -> Findings:
    """One release's ε is not all that its people have paid."""
    overview, accounts = findings.overview, Ledger().accounts().values()
    assert overview is not None
    paid = [(account, charge) for account in accounts for charge in account.charges if paid_for_it(charge)]
    if not paid:
        unknown = (
            "The ledger on this machine does not name this release, so what its people have spent in all is unknown. "
            "It was made elsewhere, or before the ledger recorded ids."
        )
        return replace(findings, overview=replace(overview, spent=[unknown, *map(str, accounts)]))
    (account, charge), changes = paid[0], list(overview.changes)
    if undone := [name for name in charge.covered if folded(name) in map(folded, account.clear)]:
        changes.append(
            f"Another release of this account shows {listing(undone)} in the clear. If it holds the same people and "
            "has not been sent, withhold it: it undoes the noise here."
        )
    if charge.epsilon < WEAK_EPSILON <= account.total:
        changes.append(
            f"Together with the account's other releases, ε is {float(account.total):g}, which promises nothing in "
            "practice. Withhold this release if the others hold the same people and have been sent."
        )
    others = len(account.charges) - 1
    count = f"That covers this release and {others} other(s)." if others else "This is its only release."
    return replace(
        findings, overview=replace(overview, spent=[account.spent, count, *account.caveats], changes=changes)
    )
