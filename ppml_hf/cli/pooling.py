"""The command that trains on releases."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

from ppml_hf.cli import options

app = Typer()


@app.command()
def pool(
    releases: options.Releases,
    out: Annotated[Path, Option("--out", metavar="DIR", help="Where to write the model.")],
    test: Annotated[
        str | None,
        Option(metavar="DATA", help="A public table or public pictures to score on. The provider sees them."),
    ] = None,
    model: options.BackboneCopy = None,
    seed: options.Seed = 0,
    map_file: options.MapFile = None,
    encoding: options.TextEncoding = None,
    header: options.Header = None,
    decimal: options.DecimalMark = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Train one model on several owners' releases, of tables or of pictures."""
    from ppml_hf.provider import pooling

    reading: dict[str, Any] = {"encoding": encoding, "header": header, "decimal": decimal, "renaming": map_file}
    pooling.pool(releases, out, test=test, model=model, seed=seed, overwrite=overwrite, **reading)
