"""The command that shows the ledger."""

import json
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from ppml_hf.cli import options
from ppml_hf.errors import PpmlError, listing
from ppml_hf.privacy.epsilon import delta_in_words
from ppml_hf.reporting import say, show_table

if TYPE_CHECKING:
    from ppml_hf.privacy.owner.accounts import Charge

app = Typer()


@app.command()
def ledger(
    account: Annotated[str | None, Option(metavar="NAME", help="The account to show or change.")] = None,
    budget: Annotated[float | None, Option(metavar="B", help="Set the account's budget for ε, or raise it.")] = None,
    delta_cap: Annotated[float | None, Option(metavar="D", help="Set the largest δ that the account takes.")] = None,
    give_up: Annotated[
        str | None, Option(metavar="STUDY", help="Free the ε that the study of this name has reserved and not spent.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show what has been spent on releases, studies and queries, or change a budget."""
    from ppml_hf.privacy.owner.ledger import SHARED_ACCOUNT, VERSION, Ledger

    if give_up is not None:
        Ledger().give_up(give_up)
    if budget is not None:
        Ledger().set_budget(budget, account or SHARED_ACCOUNT, allow_raise=True)
    if delta_cap is not None:
        Ledger().set_delta_cap(delta_cap, account or SHARED_ACCOUNT)
    accounts = list(Ledger().accounts().values())
    if account is not None:
        if (chosen := Ledger().account(account)) not in accounts:
            raise PpmlError(f"There is no account {account!r}. The ledger has: {listing(a.name for a in accounts)}.")
        accounts = [chosen]
    if as_json:
        print(json.dumps({"version": VERSION, "accounts": {one.name: one.to_dict() for one in accounts}}))
        return
    say(f"The ledger is {Ledger().path}." + ("" if accounts else " Nothing has been spent."))
    for shown in accounts:
        say(f"\n{shown.spent}", headline=True)
        for caveat in shown.caveats:
            say(caveat)
        if shown.charges:
            show_table(["time", "ε", "δ", "per", "kind", "id", "what", "in the clear"], map(_line, shown.charges))


def _line(charge: "Charge") -> list[str]:
    clear = "not recorded" if charge.clear is None else listing(charge.clear, 40)
    cost = [f"{charge.epsilon:g}", delta_in_words(charge.delta), charge.unit]
    return [charge.time, *cost, charge.kind or "", charge.id or "", charge.what, clear]
