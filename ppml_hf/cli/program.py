"""What surrounds every command: the terminal, plain errors, and flags in place of Python's argument names."""

import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from typer import Typer

from ppml_hf.cli.terminal import err, printable, showing
from ppml_hf.errors import Naming, PpmlError, first_line, naming_arguments
from ppml_hf.storage.room import NoRoomError, lack_of_room, no_room_behind

STOPS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
SOME_WORKING_FILE = "a working file in the temporary folder or the Hugging Face cache"


class _Stopped(BaseException):
    """Unwinds like Ctrl-C, past every `except Exception`."""


@contextmanager
def _cleaning_up_when_stopped() -> Iterator[None]:
    """A command that is told to stop first removes what it has half written, which may be plain data.

    The process still ends by the signal, as a scheduler expects. One that `nohup` ignores stays ignored.
    """
    in_main = threading.current_thread() is threading.main_thread()
    ours = [number for number in STOPS if in_main and signal.getsignal(number) == signal.SIG_DFL]
    process, received = os.getpid(), []

    def stop(number: int, _: object) -> None:
        if os.getpid() != process:  # a forked worker, whose parent cleans up
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        received.append(number)
        if len(received) == 1:  # `timeout` signals twice, and the second must not cut the cleaning short
            raise _Stopped

    for number in ours:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in ours:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


@contextmanager
def _plain_errors() -> Iterator[None]:
    """A user's mistake ends in a few lines on standard error, and no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot hold an ε
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    except Exception as error:
        if isinstance(error, PpmlError):
            # A data loader's worker wraps the message in its traceback.
            message = str(error).rpartition("Error: ")[2] if "Traceback (most" in str(error) else str(error)
        elif reason := lack_of_room(error):  # outputs name themselves, so this is one of the files on the way
            place = getattr(error, "filename", None) or SOME_WORKING_FILE
            message = str(no_room_behind(error) or NoRoomError.at(place, reason))
        elif isinstance(error, MemoryError):
            message = "There is not enough memory. Close other programs, or work on less at once."
        elif isinstance(error, OSError):
            message = f"{error.filename}: {error.strerror}." if error.filename else first_line(error)
        else:
            raise
    else:
        return
    err.print(printable(f"Error: {message}"), style="red")
    raise SystemExit(1)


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
    with _cleaning_up_when_stopped(), _plain_errors(), showing(), naming_arguments(naming):
        yield


def run_script(command: Callable[..., None], epilog: str, **renamed: str) -> None:
    """Run a recipe's function as a program."""
    script = Typer(add_completion=False, pretty_exceptions_enable=False)
    script.command(epilog=epilog)(command)
    with program(flags(**renamed)):
        script()
