"""The command that scores a model at home."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from ppml_hf.cli import options
from ppml_hf.cli.options import with_flags
from ppml_hf.cli.picture_options import picture_reading
from ppml_hf.cli.table_options import SkipUnlabelled, table_reading
from ppml_hf.reporting import say

app = Typer()


@app.command()
@with_flags(of_tables=table_reading, of_pictures=picture_reading)
def evaluate(
    model: Annotated[str, Argument(metavar="MODEL", help="A table model or a picture model: a folder or Hub id.")],
    data: Annotated[str, Argument(metavar="DATA", help="A labelled table, or a source of labelled pictures.")],
    out: Annotated[Path, Option("--out", metavar="DIR", help="Where to write report.html and report.json.")],
    by: Annotated[str | None, Option(metavar="COL", help="Also score each value of this column, such as sex.")] = None,
    specificity: Annotated[float, Option(metavar="S", help="Report the sensitivity at this specificity.")] = 0.9,
    site: Annotated[
        str | None, Option(metavar="NAME", help="For a regression: your site in its study.", show_default="a new one")
    ] = None,
    classifier: Annotated[
        str | None, Option(metavar="NAME", help="A table classifier other than the model's default, such as svm.")
    ] = None,
    key: Annotated[
        Path | None, Option("--key", metavar="KEY", help="The key of a model for encrypted pictures.")
    ] = None,
    split: Annotated[
        str | None, Option(metavar="NAME", help="The pictures' split.", show_default="test, if there is one")
    ] = None,
    skip_unlabelled: SkipUnlabelled = False,
    overwrite: options.Overwrite = False,
    *,
    of_tables: dict[str, Any],
    of_pictures: dict[str, Any],
) -> None:
    """Score a model on your own labelled data. Nothing leaves this machine, and no ε is spent."""
    from ppml_hf.models.owner import evaluating

    given: dict[str, Any] = {
        "site": site,
        "classifier": classifier,
        "split": split,
        "skip_unlabelled": skip_unlabelled or None,
    }
    given |= of_tables | of_pictures
    evaluating.evaluate(model, data, out, key=key, by=by, specificity=specificity, overwrite=overwrite, **given)
    say(f"Open {out / 'report.html'}.", headline=True)
