"""Commands that run or change a picture model."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from ppml_hf.cli import options
from ppml_hf.cli.options import with_flags
from ppml_hf.cli.picture_options import picture_reading
from ppml_hf.privacy import protection
from ppml_hf.reporting import say, warn

app = Typer()
NOT_FOR_PREDICTING = ("classes", "multi_label", "renaming", "label_column", "image_column", "split_by")


@app.command()
@with_flags(reading=picture_reading, without=NOT_FOR_PREDICTING)
def predict(
    pictures: Annotated[
        list[Path], Argument(metavar="PICTURE...", help="Plain pictures, encrypted PNGs, or folders of them.")
    ],
    reading: dict[str, Any],
    key_file: Annotated[Path | None, Option("--key", metavar="KEY", help="The key that the model expects.")] = None,
    model: Annotated[str | None, Option(metavar="DIR_OR_ID", help="A model to run on this machine.")] = None,
    server: options.Server = None,
    top: Annotated[
        int | None, Option(min=1, help="Classes to show in an answer.", show_default="5, or all findings")
    ] = None,
    as_json: options.Json = False,
    out: Annotated[
        Path | None, Option(metavar="CSV", help="Write each answer's name, prediction and probabilities here.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Classify pictures, with one answer for each person that they name. A key encrypts them first."""
    options.require_one_model(model, server)
    from ppml_hf.encrypted.owner import predicting
    from ppml_hf.encrypted.owner.key import Key
    from ppml_hf.models.predictions import check_predictions_file

    key = Key.load(key_file) if key_file else None
    # A CSV beside the pictures is not read as one of them, so their folder may hold it.
    inputs = [*filter(Path.is_file, pictures), *filter(None, [key_file, model, reading.get("labels")])]
    if out:
        check_predictions_file(out, overwrite, inputs)
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        answers = predicting.predict(pictures, key, model=model, server=server, **reading)
    if out:
        answers.write(out, overwrite, inputs)
    ranked = answers.rankings(top)
    if as_json:
        named = [
            [entry | {answers.unit: name} for entry in ranking]
            for name, ranking in zip(answers.names, ranked, strict=True)
        ]
        print(json.dumps(ranked if answers.unit == "file" else named))
    elif out:
        counts = f"{sum(map(bool, ranked)):,} answers, one for each {answers.unit}"
        say(f"Wrote {out}: {counts}, from {sum(answers.counts):,} pictures.", headline=True)
    else:
        for name, count, best, ranking in zip(answers.names, answers.counts, answers.predicted, ranked, strict=True):
            title = f"{name} ({count} pictures)" if count > 1 else name
            say(f"{title}: {best or 'skipped'}", headline=True)
            for entry in ranking:
                say(f"  {entry['score']:6.1%}  {entry['label']}")
    if model and not as_json:
        say(f"Next: `ppml-hf evaluate {model} PICTURES --out scores` says how often it is right on labelled pictures.")
    if server:
        warn("The server saw each encrypted picture, which it can rebuild if it tries, and each answer.")


@app.command(epilog=protection.ADAPTED)
def adapt(
    model: Annotated[str, Argument(metavar="MODEL", help="A ViT for plain pictures: a folder or Hub id.")],
    out: options.Out,
    key_file: options.KeyFile,
    overwrite: options.Overwrite = False,
    revision: options.Revision = None,
) -> None:
    """Reorder a ViT's embeddings to fit a key. Under a key of another picture size, it then needs fine-tuning."""
    from ppml_hf.encrypted.owner.key import Key
    from ppml_hf.storage import layouts
    from ppml_hf.storage.outputs import check_free

    key = Key.load(key_file)
    check_free(out, layouts.PICTURE_MODEL, overwrite, [model, key_file])  # before the seconds that torch takes to load
    from ppml_hf.encrypted.owner.adapting import adapt

    adapt(model, key_file, out, overwrite=overwrite, revision=revision)
    say(f"Wrote {out}, for pictures under {key.descriptor}.", headline=True)
    say(f"Next: `accelerate launch -m ppml_hf.cli.train_vit --dataset ENCRYPTED --model_name_or_path {out}`.")
