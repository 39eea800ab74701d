"""How every command ends on a user's mistake: a few lines on standard error, and no traceback."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from ppml_hf.public.errors import PpmlError, first_line
from ppml_hf.public.terminal import err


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
    err.print(f"Error: {message}", style="red")
    raise SystemExit(1)
