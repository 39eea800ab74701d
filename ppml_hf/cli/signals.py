"""A command that is told to stop first removes what it has half written, which may be plain data."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOPS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class _Stopped(BaseException):
    """Unwinds like Ctrl-C, past every `except Exception`."""


@contextmanager
def cleaning_up_when_stopped() -> Iterator[None]:
    """The process still ends by the signal, as a scheduler expects. One that `nohup` ignores stays ignored."""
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
