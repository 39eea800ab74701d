"""Commands that run or change a picture model."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from ppml_hf.cli import options
from ppml_hf.cli.picture_options import Window
from ppml_hf.public import protection
from ppml_hf.public.reporting import say

app = Typer()


@app.command(epilog=protection.PICTURES)
def predict(
    pictures: Annotated[
        list[Path], Argument(metavar="PICTURE...", help="Plain pictures, encrypted PNGs, or folders of them.")
    ],
    key_file: Annotated[Path | None, Option("--key", metavar="KEY", help="The key that the model expects.")] = None,
    model: Annotated[str | None, Option(metavar="DIR_OR_ID", help="A model to run on this machine.")] = None,
    server: options.Server = None,
    top: Annotated[int, Option(min=1, help="Classes to show for each picture.")] = 5,
    as_json: options.Json = False,
    out: Annotated[
        Path | None, Option(metavar="CSV", help="Write each file's name, prediction and probabilities here.")
    ] = None,
    skip_bad: options.SkipBad = False,
    window: Window = None,
    revision: options.Revision = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Encrypt pictures on this machine, then classify them. A model of plain pictures needs no key."""
    options.require_one_model(model, server)
    from ppml_hf.owner.encrypted.key import Key
    from ppml_hf.owner.encrypted.predicting import files_in, predict_locally, predict_remotely, write_answers
    from ppml_hf.public.models.predictions import check_predictions_file
    from ppml_hf.public.pictures.files import name_of

    files, key = files_in(pictures), Key.load(key_file) if key_file else None
    # A CSV beside the pictures is not read as one of them, so their folder may hold it.
    inputs: list[str | Path] = [*files, *filter(None, [key_file, model])]
    if out:
        check_predictions_file(out, overwrite, inputs)
    asked = sys.maxsize if out else top
    reading: dict[str, Any] = {"window": window, "skip_bad": skip_bad}
    if model:
        answers = predict_locally(files, model, key, asked, revision=revision, **reading)
    else:
        answers = predict_remotely(files, str(server), key, asked, **reading)
    if out:
        write_answers(out, files, answers, overwrite, inputs)
    if as_json:
        print(json.dumps([ranking[:top] for ranking in answers]))
    elif out:
        say(f"Wrote {out}, with answers for {sum(map(bool, answers)):,} of {len(files):,} pictures.", headline=True)
    else:
        for file, ranking in zip(files, answers, strict=True):
            say(name_of(file) + ("" if ranking else " (skipped)"), headline=True)
            for entry in ranking:
                say(f"  {entry['score']:6.1%}  {entry['label']}")


@app.command(epilog=protection.ADAPTED)
def adapt(
    model: Annotated[str, Argument(metavar="MODEL", help="A ViT for plain pictures: a folder or Hub id.")],
    out: options.Out,
    key_file: options.KeyFile,
    overwrite: options.Overwrite = False,
    revision: options.Revision = None,
) -> None:
    """Reorder a ViT's embeddings to fit a key. Under a key of another picture size, it then needs fine-tuning."""
    from ppml_hf.owner.encrypted.key import Key
    from ppml_hf.public.storage import layouts
    from ppml_hf.public.storage.outputs import check_free

    key = Key.load(key_file)
    check_free(out, layouts.PICTURE_MODEL, overwrite, [model, key_file])  # before the seconds that torch takes to load
    from ppml_hf.owner.encrypted.adapting import adapt

    adapt(model, key_file, out, overwrite=overwrite, revision=revision)
    say(f"Wrote {out}, for pictures under {key.descriptor}.", headline=True)
