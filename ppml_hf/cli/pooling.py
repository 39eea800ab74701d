"""The command that trains on releases."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

from ppml_hf.cli import options
from ppml_hf.cli.options import with_flags
from ppml_hf.cli.table_options import table_reading

app = Typer()


@app.command()
@with_flags(reading=table_reading)
def pool(
    releases: options.Releases,
    out: Annotated[Path, Option("--out", metavar="DIR", help="Where to write the model.")],
    test: Annotated[
        str | None,
        Option(metavar="DATA", help="A public table or public pictures to score on. The provider sees them."),
    ] = None,
    model: options.BackboneCopy = None,
    seed: options.Seed = 0,
    compare: Annotated[
        bool,
        Option("--compare", help="From table summaries, also train the five classifiers of PPMD, on synthetic rows."),
    ] = False,
    different_people: options.DifferentPeople = False,
    *,
    reading: dict[str, Any],
    overwrite: options.Overwrite = False,
) -> None:
    """Train one model on several owners' releases, of tables or of pictures."""
    from ppml_hf.summaries import entry

    choices: dict[str, Any] = {"seed": seed, "compare": compare, "different_people": different_people}
    entry.pool(releases, out, test=test, model=model, overwrite=overwrite, **choices, **reading)
