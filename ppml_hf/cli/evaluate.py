"""The command that scores a model at home."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from ppml_hf.cli import options
from ppml_hf.cli.picture_options import Window
from ppml_hf.public.reporting import say

app = Typer()


@app.command()
def evaluate(
    model: Annotated[str, Argument(metavar="MODEL", help="A table model or a picture model: a folder or Hub id.")],
    data: Annotated[str, Argument(metavar="DATA", help="A labelled table, or a source of labelled pictures.")],
    out: Annotated[Path, Option("--out", metavar="DIR", help="Where to write report.html and report.json.")],
    key_file: Annotated[
        Path | None, Option("--key", metavar="KEY", help="The key of a model for encrypted pictures.")
    ] = None,
    split: Annotated[
        str | None, Option(metavar="NAME", help="The pictures' split.", show_default="test, if there is one")
    ] = None,
    image_column: options.ImageColumn = None,
    label_column: options.LabelColumn = None,
    window: Window = None,
    skip_bad: options.SkipBad = False,
    classifier: Annotated[
        str | None, Option(metavar="NAME", help="A table classifier other than the model's default, such as svm.")
    ] = None,
    skip_unlabelled: Annotated[
        bool, Option("--skip-unlabelled", help="Leave out a table's rows that have no label.")
    ] = False,
    map_file: options.MapFile = None,
    encoding: options.TextEncoding = None,
    header: options.Header = None,
    decimal: options.DecimalMark = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Score a model on your own labelled data. Nothing leaves this machine, and no ε is spent."""
    from ppml_hf.owner import evaluating

    evaluating.evaluate(
        model,
        data,
        out,
        key=key_file,
        overwrite=overwrite,
        split=split,
        image_column=image_column,
        label_column=label_column,
        window=window,
        skip_bad=skip_bad or None,
        classifier=classifier,
        skip_unlabelled=skip_unlabelled or None,
        renaming=map_file,
        encoding=encoding,
        header=header,
        decimal=decimal,
    )
    say(f"Open {out / 'report.html'}.", headline=True)
