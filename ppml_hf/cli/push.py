"""The command that uploads to the Hub."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from ppml_hf.cli import options

app = Typer()


@app.command()
def push(
    folder: Annotated[Path, Argument(metavar="DIR", help="Encrypted pictures, a release, a model or a Space.")],
    repo_id: Annotated[str, Argument(metavar="REPO_ID", help="Such as name/dataset.")],
    public: Annotated[bool, Option("--public", help="Let anyone see it. It is private otherwise.")] = False,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Send a column in the clear that `encrypt --keep` did not name. Repeatable."),
    ] = None,
    allow_adapted: options.AllowAdapted = False,
    allow_plain: Annotated[
        bool, Option("--allow-plain", help="Upload a model of plain pictures, although it can have memorised them.")
    ] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace an earlier upload. It remains in the repository's history.")
    ] = False,
) -> None:
    """Check that a folder is protected and whole, and upload it to the Hub under your ordinary login."""
    from ppml_hf.storage.hub import pushing

    pushing.push(
        folder,
        repo_id,
        public=public,
        keep=keep or (),
        allow_adapted=allow_adapted,
        allow_plain=allow_plain,
        overwrite=overwrite,
    )
