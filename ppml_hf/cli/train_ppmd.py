"""The table recipe's command line."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ppml_hf.cli import options
from ppml_hf.cli.options import with_flags
from ppml_hf.cli.program import run_script
from ppml_hf.cli.table_options import table_reading
from ppml_hf.errors import PpmlError
from ppml_hf.privacy import protection


@with_flags(reading=table_reading)
def train_ppmd(
    releases: Annotated[list[str] | None, Argument(metavar="RELEASE...", help="Folders or Hub ids.")] = None,
    test_file: Annotated[
        Path | None,
        Option("--test_file", metavar="CSV", help="Public, clean rows to score on. The provider sees them."),
    ] = None,
    output_dir: Annotated[
        Path | None,
        Option("--output_dir", metavar="DIR", help="Where to write the models.", show_default="outputs/ppmd"),
    ] = None,
    seed: options.Seed = 0,
    different_people: options.DifferentPeople = False,
    *,
    reading: dict[str, Any],
    overwrite: options.Overwrite = False,
) -> None:
    """Train classifiers on several owners' table summaries or noised rows. With none, run a demo of three owners."""
    from ppml_hf.summaries.entry import pool

    if releases:
        choices: dict[str, Any] = {"seed": seed, "compare": True, "different_people": different_people}
        out = output_dir or Path("outputs/ppmd")
        pool(releases, out, test=test_file, overwrite=overwrite, **choices, **reading)
    elif test_file:
        raise PpmlError("--test_file scores a model of your releases. Name them too.")
    else:
        from ppml_hf.workflows.demos.noised_rows import run_table_demo

        run_table_demo(output_dir or Path("outputs/ppmd-demo"), overwrite or output_dir is None)


def main() -> None:
    run_script(train_ppmd, protection.TABLES, test="test_file", out="output_dir")


if __name__ == "__main__":
    main()
