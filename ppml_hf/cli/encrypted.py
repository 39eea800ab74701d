"""Commands for encrypted pictures."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from ppml_hf.cli import options
from ppml_hf.cli.startup import import_without_torch
from ppml_hf.owner.encrypted.key import Key
from ppml_hf.public import protection
from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.reporting import say, warn
from ppml_hf.public.storage.outputs import check_free

if TYPE_CHECKING:
    from ppml_hf.owner.encrypted.export import Export

app = Typer()
StoredAs = Annotated[
    Literal["bmp", "png"], Option(help="bmp is the fastest; png is the compact one, for uploads. Both are lossless.")
]


def _is_one_picture(source: str) -> bool:
    return Path(source).is_file() and Path(source).suffix.lower() != ".parquet"


def _caveat(key: Key) -> None:
    warn(f"This key moves nothing. {protection.PLAIN}" if key.geometry.moves_nothing else protection.PICTURES)


def _summary(export: "Export", out: Path) -> None:
    total = sum(export.rows.values())
    splits = ", ".join(f"{count:,} {split}" for split, count in export.rows.items())
    say(f"Wrote {out}: {splits}; {export.size / 1e6:,.1f} MB, {export.size / total / 1e3:,.1f} kB a picture.", "bold")
    if export.skipped:
        warn("\n  ".join([f"Skipped {len(export.skipped)}:", *export.skipped]))


@app.command(epilog=protection.PICTURES)
def keygen(
    path: Annotated[Path, Argument(metavar="KEY", help="The new key file.")],
    fixed_blocks: Annotated[int | None, Option(help="N_bs: blocks left in place.", show_default="120 of 196")] = None,
    fixed_pixels: Annotated[int | None, Option(help="N_ps: values left in place.", show_default="500 of 768")] = None,
    image_size: Annotated[int, Option(help="Pictures are brought to this width and height.")] = 224,
    patch_size: Annotated[int, Option(help="The model's patch size.")] = 16,
) -> None:
    """Write a new key. It never replaces a file."""
    key = Key.generate(fixed_blocks, fixed_pixels, image_size, patch_size)
    key.save(path)
    say(f"Wrote {path}: {key.descriptor}.", "bold")
    say("Back it up, and keep it from the provider. A model trained under it is useless without it.")
    _caveat(key)


@app.command(epilog=protection.PICTURES)
def encrypt(
    source: options.Source,
    out: options.Out,
    key_file: options.KeyFile,
    num_proc: options.NumProc = 1,
    keep: Annotated[list[str] | None, Option(metavar="COL", help="Pass a column on, in the clear. Repeatable.")] = None,
    skip_bad: options.SkipBad = False,
    image_column: options.ImageColumn = None,
    label_column: options.LabelColumn = None,
    holdout: Annotated[float | None, Option(metavar="F", help="Make a test split of this share.")] = None,
    group: Annotated[str | None, Option(metavar="COL", help="With --holdout: keep each group on one side.")] = None,
    shuffle: Annotated[bool, Option("--shuffle", help="Mix a folder's classes, for training from a stream.")] = False,
    encoding: StoredAs = "bmp",
    overwrite: options.Overwrite = False,
) -> None:
    """Encrypt a dataset into a folder, or one picture into a PNG."""
    key = Key.load(key_file)
    check_free(out, overwrite, [source, key_file])
    import_without_torch("datasets")
    from ppml_hf.owner.encrypted.export import export_dataset, export_picture
    from ppml_hf.owner.encrypted.transforms import Encrypt

    transform = Encrypt(key, image_column, encoding)
    if _is_one_picture(source):
        export_picture(Path(source), out, transform, overwrite)
        say(f"Wrote {out}, under key {key.id}.", "bold")
    else:
        export = export_dataset(
            source,
            out,
            transform,
            label_column=label_column,
            keep=keep or (),
            holdout=holdout,
            group=group,
            shuffle=shuffle,
            workers=num_proc,
            skip_bad=skip_bad,
            overwrite=overwrite,
        )
        _summary(export, out)
        say(f"In the clear: {listing(export.selection.passed)}. Dropped: {listing(export.selection.dropped)}.")
        if classes := export.selection.classes:
            say(f"The provider reads the class names: {listing(classes.names, 12)}.")
        say(f"Look at {export.sheet}: it shows what the provider will see under key {key.id}.")
    _caveat(key)


@app.command()
def decrypt(
    source: options.Source,
    out: options.Out,
    key_file: options.KeyFile,
    num_proc: options.NumProc = 1,
    skip_bad: options.SkipBad = False,
    image_column: options.ImageColumn = None,
    encoding: StoredAs = "bmp",
    overwrite: options.Overwrite = False,
) -> None:
    """Decrypt a dataset or one picture. Pictures come back at the key's size."""
    key = Key.load(key_file)
    check_free(out, overwrite, [source, key_file])
    import_without_torch("datasets")
    from ppml_hf.owner.encrypted.export import export_dataset, export_picture
    from ppml_hf.owner.encrypted.transforms import Decrypt

    transform = Decrypt(key, image_column, encoding)
    if _is_one_picture(source):
        export_picture(Path(source), out, transform, overwrite)
        say(f"Wrote {out}.", "bold")
    else:
        _summary(export_dataset(source, out, transform, workers=num_proc, skip_bad=skip_bad, overwrite=overwrite), out)


@app.command(epilog=protection.PICTURES)
def predict(
    pictures: Annotated[list[Path], Argument(metavar="PICTURE...", help="Plain pictures, or encrypted PNGs.")],
    key_file: Annotated[Path | None, Option("--key", metavar="KEY", help="The key that the model expects.")] = None,
    model: Annotated[str | None, Option(metavar="DIR_OR_ID", help="A model to run on this machine.")] = None,
    server: options.Server = None,
    top: Annotated[int, Option(min=1, help="Classes to show for each picture.")] = 5,
    as_json: options.Json = False,
) -> None:
    """Encrypt pictures on this machine, then classify them."""
    options.require_one_model(model, server)
    if missing := [picture for picture in pictures if not picture.is_file()]:
        raise PpmlError(f"These are not picture files: {listing(missing)}.")
    key = Key.load(key_file) if key_file else None
    from ppml_hf.owner.encrypted.queries import predict_locally, predict_remotely

    rankings = (
        predict_locally(pictures, model, key, top) if model else predict_remotely(pictures, str(server), key, top)
    )
    if as_json:
        print(json.dumps(rankings))
        return
    for picture, ranking in zip(pictures, rankings, strict=True):
        say(str(picture), "bold")
        for entry in ranking:
            say(f"  {entry['score']:6.1%}  {entry['label']}")


@app.command(epilog=protection.ADAPTED)
def adapt(
    model: Annotated[str, Argument(metavar="MODEL", help="A ViT for plain pictures: a folder or Hub id.")],
    out: options.Out,
    key_file: options.KeyFile,
    overwrite: options.Overwrite = False,
) -> None:
    """Reorder a ViT's embeddings to fit a key, at no cost in accuracy."""
    key = Key.load(key_file)
    check_free(out, overwrite, [model, key_file])
    from ppml_hf.owner.encrypted.adapt import export_adapted

    export_adapted(model, out, key, overwrite)
    say(f"Wrote {out}, for pictures under {key.descriptor}.", "bold")
    warn(protection.ADAPTED)
