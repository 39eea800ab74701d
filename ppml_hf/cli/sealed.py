"""The command for sealed pictures, beside that for their summaries."""

from ppml_hf.cli import options, release_options
from ppml_hf.cli.picture_options import Window
from ppml_hf.cli.summarize import app
from ppml_hf.public import protection
from ppml_hf.public.storage.locations import STOCK_MODEL


@app.command(epilog=protection.SEALED)
def seal(
    source: options.Source,
    out: options.Out,
    epsilon: options.Epsilon,
    person: options.Person = None,
    rows_per_person: options.RowsPerPerson = 1,
    model: release_options.Backbone = STOCK_MODEL,
    budget: options.Budget = None,
    account: options.AccountName = "default",
    dry_run: release_options.DryRun = False,
    keep_features: release_options.KeepFeatures = True,
    holdout: release_options.Holdout = None,
    window: Window = None,
    num_proc: options.NumProc = 1,
    skip_bad: options.SkipBad = False,
    image_column: options.ImageColumn = None,
    label_column: options.LabelColumn = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Release a few noised bits of each training picture, with its label. `summarize` usually does far better."""
    from ppml_hf.owner.ledger import Spending

    spending = Spending(account, budget, dry_run)
    from ppml_hf.owner.pictures.labelled import Reading
    from ppml_hf.owner.pictures.releasing import Destination
    from ppml_hf.owner.sealed.sealing import Sealing

    reading = Reading(model, None, person, window, image_column, label_column, skip_bad, num_proc)
    mechanism = Sealing(epsilon, rows_per_person)
    release_options.run(source, reading, mechanism, spending, Destination(out, overwrite, holdout), keep_features)
