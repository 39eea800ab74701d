"""What surrounds every command: the terminal, plain errors, and flags in place of Python's argument names."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from typer import Typer

from ppml_hf.cli.failures import plain_errors
from ppml_hf.cli.signals import cleaning_up_when_stopped
from ppml_hf.cli.terminal import showing
from ppml_hf.public.errors import Naming, naming_arguments


def flags(separator: str = "-", **renamed: str) -> Naming:
    """`renamed` holds the flags that differ from the library's name for the argument."""

    def flag(name: str, value: object) -> str:
        word = ({"renaming": "map"} | renamed).get(name, name.replace("_", separator))
        if isinstance(value, bool):
            return f"--{word}" if value else f"--no{separator}{word}"
        return f"--{word}" if value is None else f"--{word} {value}"

    return flag


@contextmanager
def program(naming: Naming) -> Iterator[None]:
    with cleaning_up_when_stopped(), plain_errors(), showing(), naming_arguments(naming):
        yield


def run_script(command: Callable[..., None], epilog: str, **renamed: str) -> None:
    """Run a recipe's function as a program."""
    script = Typer(add_completion=False, pretty_exceptions_enable=False)
    script.command(epilog=epilog)(command)
    with program(flags(**renamed)):
        script()
