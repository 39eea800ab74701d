"""The command for picture summaries."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, Typer

from ppml_hf.cli import options
from ppml_hf.cli.options import with_flags
from ppml_hf.cli.picture_options import picture_reading
from ppml_hf.privacy import protection
from ppml_hf.reporting import say
from ppml_hf.storage.locations import STOCK_MODEL

if TYPE_CHECKING:
    from ppml_hf.privacy.owner.ledger import Spending

app = Typer()


@app.command(epilog=protection.SUMMARY)
@with_flags(spending=options.spending, reading=picture_reading)
def summarize(
    source: options.Source,
    out: options.Out,
    epsilon: options.Epsilon,
    spending: "Spending",
    reading: dict[str, Any],
    delta: options.Delta = 1e-6,
    model: Annotated[
        str,
        Option(
            metavar="DIR_OR_ID",
            help="The backbone: a public image model that turns each picture into features. All owners must use the "
            "same one, and it must not have been trained on their pictures.",
        ),
    ] = STOCK_MODEL,
    features: Annotated[
        str,
        Option(
            metavar="auto|middle|final|N",
            help="The layer to read: `middle` for scans, `final` for photographs, or a number. `auto` tells scans by "
            "their lack of colour. All owners must read the same one.",
        ),
    ] = "auto",
    holdout: Annotated[
        float | None,
        Option(
            metavar="F",
            help="Keep about this share of the people out, and put their plain pictures in OUT-holdout for `evaluate`.",
        ),
    ] = None,
    keep_features: Annotated[
        bool,
        Option(help="After a dry run, keep the pictures' features beside your ledger, so that the real run is quick."),
    ] = True,
    overwrite: options.Overwrite = False,
) -> None:
    """Write noisy totals of labelled pictures, from which `pool` makes a classifier. It needs --classes."""
    from ppml_hf.data.pictures.options import PictureReading
    from ppml_hf.summaries.owner import pictures as summarizing

    terms = source, epsilon, delta, PictureReading(**reading), spending, model, features
    request = summarizing.SummaryRequest(*terms, out=out, overwrite=overwrite, holdout=holdout)
    if spending.dry_run:
        from ppml_hf.workflows.forecast.pictures import preview_summary

        preview_summary(request, keep_features)
    else:
        summarizing.summarize(request)
        say(f"Next: look it over with `ppml-hf audit {out}`, and send it to the provider for `ppml-hf pool`.")
