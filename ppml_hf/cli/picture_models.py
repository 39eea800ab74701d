"""Commands that run or change a picture model."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from ppml_hf.cli import options
from ppml_hf.public import protection
from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.reporting import say, warn
from ppml_hf.public.storage import layouts
from ppml_hf.public.storage.outputs import check_free

app = Typer()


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
    from ppml_hf.owner.encrypted.key import Key

    key = Key.load(key_file) if key_file else None
    from ppml_hf.owner.encrypted.queries import predict_locally, predict_remotely

    rankings = (
        predict_locally(pictures, model, key, top) if model else predict_remotely(pictures, str(server), key, top)
    )
    if as_json:
        print(json.dumps(rankings))
        return
    for picture, ranking in zip(pictures, rankings, strict=True):
        say(str(picture), headline=True)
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
    from ppml_hf.owner.encrypted.key import Key

    key = Key.load(key_file)
    check_free(out, layouts.PICTURE_MODEL, overwrite, [model, key_file])
    from ppml_hf.owner.encrypted.adapt import export_adapted

    export_adapted(model, out, key, overwrite)
    say(f"Wrote {out}, for pictures under {key.descriptor}.", headline=True)
    warn(protection.ADAPTED)
