"""Whether the server can listen where it is asked to."""

import errno
import socket

from ppml_hf.public.errors import PpmlError, argument, first_line


def check_address(host: str, port: int | None) -> None:
    """Gradio tries only after the models have loaded, and calls every failure a busy port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host.strip("[]"), port or 0), family=family).close()
    except (OSError, TypeError) as error:  # a TypeError for a name that cannot be encoded
        code = getattr(error, "errno", None)
        if code in (errno.EADDRINUSE, errno.EACCES):
            state = "is already in use" if code == errno.EADDRINUSE else "is closed to this user"
            raise PpmlError(f"Port {port} {state}. Choose another with {argument('port')}.") from None
        raise PpmlError(
            f"This machine cannot listen on {host!r}: {first_line(error)}. "
            f"Give {argument('host')} one of its addresses, such as 127.0.0.1, or 0.0.0.0 for all of them."
        ) from None
