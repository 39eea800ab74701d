"""How every command ends on a user's mistake: a few lines on standard error, and no traceback."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ppml_hf.cli.terminal import err, printable
from ppml_hf.public.errors import PpmlError, first_line
from ppml_hf.public.storage.outputs import UnfinishedError


def _is_full_disk(error: BaseException | None) -> bool:
    """safetensors and torch report it in words of their own."""
    signs = [
        *(os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)),
        "enforce fail at inline_container",
    ]
    return error is not None and (any(sign in str(error) for sign in signs) or _is_full_disk(error.__context__))


@contextmanager
def plain_errors() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot hold an ε
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    except Exception as error:
        if _is_full_disk(error) and not isinstance(error, UnfinishedError):
            message = "There is no room to write the output. Free some space and run the command again."
        elif isinstance(error, MemoryError):
            message = "There is not enough memory. Close other programs, or work on less at once."
        elif isinstance(error, PpmlError):
            # A data loader's worker wraps the message in its traceback.
            message = str(error).rpartition("Error: ")[2] if "Traceback (most" in str(error) else str(error)
        elif isinstance(error, OSError):
            message = f"{error.filename}: {error.strerror}." if error.filename else first_line(error)
        else:
            raise
    else:
        return
    err.print(printable(f"Error: {message}"), style="red")
    raise SystemExit(1)
