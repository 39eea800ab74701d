"""What the ledger says about an audited release. One release's ε is not all that its people have paid."""

from dataclasses import replace

from ppml_hf.auditing.findings import Findings, Overview
from ppml_hf.owner.ledger import Ledger
from ppml_hf.public.errors import listing
from ppml_hf.public.privacy import WEAK_EPSILON
from ppml_hf.public.storage.column_names import folded


def with_spending(findings: Findings, release_id: str, ledger: Ledger) -> Findings:
    assert findings.overview is not None
    return replace(findings, overview=_completed(findings.overview, release_id, ledger))


def _completed(overview: Overview, release_id: str, ledger: Ledger) -> Overview:
    accounts = ledger.accounts().values()
    paid = [(account, charge) for account in accounts for charge in account.charges if charge.id == release_id]
    if not paid:
        unknown = (
            "The ledger on this machine does not name this release, so what its people have spent in all is unknown. "
            "It was made elsewhere, or before the ledger recorded ids."
        )
        return replace(overview, spent=[unknown, *map(str, accounts)])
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
    return replace(overview, spent=[account.spent, count, *account.caveats], changes=changes)
