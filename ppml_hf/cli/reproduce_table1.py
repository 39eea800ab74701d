"""Train the rows of Horio et al.'s Table I, and draw its exhibits. Takes --repeats, --rows and train_vit's flags."""

import argparse

from ppml_hf.cli.program import flags, program
from ppml_hf.cli.startup import keep_freed_memory
from ppml_hf.encrypted.provider.settings import parse_command_line
from ppml_hf.workflows.table1.experiment import reproduce
from ppml_hf.workflows.table1.rows import ROWS


def main() -> None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--repeats", type=int, default=1)
    rows = {row.name: row for row in ROWS}
    parser.add_argument("--rows", nargs="+", choices=list(rows), default=list(rows))
    experiment, rest = parser.parse_known_args()
    keep_freed_memory()
    with program(flags("_")):
        reproduce(parse_command_line(rest, __doc__), experiment.repeats, [rows[name] for name in experiment.rows])


if __name__ == "__main__":
    main()
