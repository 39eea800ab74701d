"""The command for sealed pictures."""

from typer import Typer

from ppml_hf.cli import options
from ppml_hf.public import protection
from ppml_hf.public.storage.locations import STOCK_MODEL

app = Typer()


@app.command(epilog=protection.SEALED)
def seal(
    source: options.Source,
    out: options.Out,
    epsilon: options.Epsilon,
    model: options.PublicModel = STOCK_MODEL,
    budget: options.Budget = None,
    account: options.AccountName = "default",
    dry_run: options.DryRun = False,
    num_proc: options.NumProc = 1,
    skip_bad: options.SkipBad = False,
    image_column: options.ImageColumn = None,
    label_column: options.LabelColumn = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Release a few noised bits of each training picture, under differential privacy."""
    from ppml_hf.owner.ledger import Spending
    from ppml_hf.owner.sealed.sealing import seal_source

    reading = {"image_column": image_column, "label_column": label_column, "workers": num_proc, "skip_bad": skip_bad}
    seal_source(source, out, epsilon, model, Spending(account, budget, dry_run), overwrite, **reading)
