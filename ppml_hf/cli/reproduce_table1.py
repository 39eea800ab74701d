"""Train the settings of the paper's Table I, and draw its exhibits. Takes --repeats N and train_vit.py's flags."""

import argparse

from ppml_hf.cli.failures import plain_errors
from ppml_hf.provider.vit.settings import parse_command_line
from ppml_hf.workflows.table1.experiment import reproduce


def main() -> None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--repeats", type=int, default=1)
    own, rest = parser.parse_known_args()
    with plain_errors():
        reproduce(parse_command_line(rest, __doc__), own.repeats)


if __name__ == "__main__":
    main()
