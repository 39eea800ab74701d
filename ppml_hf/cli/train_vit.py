"""Fine-tune a ViT on encrypted pictures. It takes no key. With neither a config nor a dataset, it runs the demo."""

import sys

from ppml_hf.cli.program import flags, program
from ppml_hf.cli.startup import keep_freed_memory
from ppml_hf.encrypted.provider.settings import parse_command_line
from ppml_hf.encrypted.provider.training import train
from ppml_hf.privacy import protection


def main() -> None:
    keep_freed_memory()
    with program(flags("_")):
        argv = sys.argv[1:]
        settings = parse_command_line(argv, f"{__doc__} {protection.PICTURES}")
        if "dataset" in settings or (argv and not argv[0].startswith("-")):
            train(settings)
        else:
            from ppml_hf.workflows.demos.encrypted import run_demo

            run_demo(settings)


if __name__ == "__main__":
    main()
