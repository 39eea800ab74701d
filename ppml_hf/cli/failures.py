"""How every command ends on a user's mistake: a few lines on standard error, and no traceback."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from typer import Typer

from ppml_hf.public.errors import PpmlError, first_line
from ppml_hf.public.terminal import warn


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except PpmlError as error:
        # A data loader's worker wraps the message in its traceback.
        message = str(error).rpartition("Error: ")[2] if "Traceback (most" in str(error) else str(error)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        reason = f"{error.filename}: {error.strerror}." if error.filename else first_line(error)
        message = f"{reason} Free some space and run the command again." if full else reason
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    else:
        return
    warn(f"Error: {message}", "red")
    raise SystemExit(1)


def run_script(command: Callable[..., None], epilog: str) -> None:
    """Run a recipe's function as a program."""
    script = Typer(add_completion=False, pretty_exceptions_enable=False)
    script.command(epilog=epilog)(command)
    with plain_errors():
        script()
