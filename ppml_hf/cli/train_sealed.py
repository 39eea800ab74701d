"""The sealed recipe's command line."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ppml_hf.cli import options
from ppml_hf.cli.failures import run_script
from ppml_hf.public import protection


def train_sealed(
    releases: Annotated[list[str], Argument(metavar="RELEASE...", help="Folders or Hub ids.")],
    output_dir: Annotated[Path, Option("--output_dir", metavar="DIR", help="Where to write the model.")],
    test_dataset: Annotated[
        str | None, Option("--test_dataset", metavar="DIR_OR_ID", help="Public, plain pictures to score on.")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="DIR_OR_ID", help="A copy of the backbone.", show_default="the one that they name")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Pool sealed releases into a ViT classifier of plain pictures."""
    from ppml_hf.provider.sealed import training

    training.train_sealed(releases, output_dir, test_dataset, model, overwrite)


def main() -> None:
    run_script(train_sealed, protection.SEALED)


if __name__ == "__main__":
    main()
