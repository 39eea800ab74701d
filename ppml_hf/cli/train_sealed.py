"""The sealed recipe's command line."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ppml_hf.cli import options
from ppml_hf.cli.program import run_script
from ppml_hf.public import protection


def train_sealed(
    releases: options.Releases,
    output_dir: Annotated[Path, Option("--output_dir", metavar="DIR", help="Where to write the model.")],
    test_dataset: Annotated[
        str | None, Option("--test_dataset", metavar="DIR_OR_ID", help="Public, plain pictures to score on.")
    ] = None,
    model: options.BackboneCopy = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Pool picture summaries, or sealed releases, into a classifier of plain pictures."""
    from ppml_hf.provider.pooling import pool

    pool(releases, output_dir, test=test_dataset, model=model, overwrite=overwrite, data="pictures")


def main() -> None:
    run_script(train_sealed, f"{protection.SUMMARY}\n\n{protection.SEALED}", test="test_dataset", out="output_dir")


if __name__ == "__main__":
    main()
