"""The command for sealed pictures."""

from typer import Typer

from ppml_hf.cli import options
from ppml_hf.public import protection
from ppml_hf.public.errors import listing
from ppml_hf.public.reporting import say, warn
from ppml_hf.public.storage.locations import STOCK_MODEL
from ppml_hf.public.storage.outputs import check_free, check_outside, staged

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
    from ppml_hf.public.sealed.codebook import codebook_size

    spending = Spending(account, budget)
    inputs = [source, model, str(spending.ledger.path)]
    codebook_size(epsilon)
    check_free(out, overwrite, inputs)
    check_outside(out, source)
    standing = spending.check(epsilon)
    from ppml_hf.owner.sealed import sealing
    from ppml_hf.owner.sealed.forecast import forecast
    from ppml_hf.public.models.backbone import Backbone
    from ppml_hf.public.pictures.sources import open_splits
    from ppml_hf.public.sealed.release import write_release

    splits = open_splits(source)
    pictures = sealing.Labelled.of(source, splits, image_column, label_column, workers=num_proc, skip_bad=skip_bad)
    backbone = Backbone.load(model)
    if len(splits) > 1:
        say(f"Only the training split is sealed. Left out: {listing(name for name in splits if name != 'train')}.")
    if unlabelled := pictures.counts[-1]:
        warn(f"{unlabelled:,} pictures have no label, and are left out.")
    say(forecast(pictures.per_class, sealing.codebook_for(backbone, epsilon)))
    if dry_run:
        say(f"Dry run: this would cost ε = {epsilon:g}. {standing}", "bold")
        return
    with staged(out, overwrite, inputs) as folder:
        release, charged = sealing.seal(pictures, backbone, epsilon, spending)
        write_release(release, folder)
    if skipped := pictures.reader.skipped:
        warn("\n  ".join([f"Skipped {len(skipped)}:", *skipped]))
    say(f"Wrote {out}: {release.table.num_rows:,} pictures at ε = {epsilon:g}. {charged}", "bold")
    warn(protection.SEALED)
