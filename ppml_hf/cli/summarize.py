"""The command for picture summaries."""

from typing import Annotated

from typer import Option, Typer

from ppml_hf.cli import options, release_options
from ppml_hf.cli.picture_options import Window
from ppml_hf.public import protection
from ppml_hf.public.storage.locations import STOCK_MODEL

app = Typer()


@app.command(epilog=protection.SUMMARY)
def summarize(
    source: options.Source,
    out: options.Out,
    epsilon: options.Epsilon,
    delta: options.Delta = 1e-6,
    classes: Annotated[
        str | None,
        Option(
            metavar="A,B,...",
            help="The public list of classes. Pictures of other classes are left out.",
            show_default="read off the pictures, which ε does not cover",
        ),
    ] = None,
    person: options.Person = None,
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
    """Release only noisy totals over your training pictures, from which `pool` makes a classifier."""
    from ppml_hf.owner.ledger import Spending

    spending = Spending(account, budget, dry_run)
    from ppml_hf.owner.picture_summaries.summarizing import Summarizing
    from ppml_hf.owner.pictures.labelled import Reading
    from ppml_hf.owner.pictures.releasing import Destination

    reading = Reading(model, classes, person, window, image_column, label_column, skip_bad, num_proc)
    mechanism = Summarizing(epsilon, delta, classes_from_data=classes is None)
    release_options.run(source, reading, mechanism, spending, Destination(out, overwrite, holdout), keep_features)
