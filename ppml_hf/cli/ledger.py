"""The command that shows the ledger."""

from typer import Typer

from ppml_hf.public.reporting import say, show_table

app = Typer()


@app.command()
def ledger() -> None:
    """Show the ε that each account has spent."""
    from ppml_hf.owner.ledger import Ledger

    accounts = Ledger().accounts()
    say(f"The ledger is {Ledger().path}." + ("" if accounts else " Nothing has been spent."))
    for account in accounts.values():
        say(str(account), headline=True)
        show_table(["time", "ε", "for"], [(c.get("time"), f"{c['epsilon']:g}", c.get("what")) for c in account.charges])
