"""Warnings about single pictures, which a loop over thousands of them gives only once."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ppml_hf.public.reporting import warn

_tally: ContextVar[Counter[str] | None] = ContextVar("notices", default=None)


def notice(name: str, finding: str, advice: str) -> None:
    """Warn that the picture `name` has a `finding`, such as "has lost its contrast"."""
    tally = _tally.get()
    if tally is not None:
        tally[finding] += 1
    if tally is None or tally[finding] == 1:
        warn(f"{name} {finding}. {advice}")


@contextmanager
def counting(tally: Counter[str]) -> Iterator[None]:
    """Count findings in `tally`, and warn only of the first of each. For threads, which share no context."""
    token = _tally.set(tally)
    try:
        yield
    finally:
        _tally.reset(token)


def report(tally: Counter[str]) -> None:
    for finding, count in tally.items():
        if count > 1:
            warn(f"Each of {count:,} pictures that were read {finding}. Only the first was named.")


@contextmanager
def warning_once() -> Iterator[None]:
    """Name the first picture of each finding at once, and say how many there were when the block ends."""
    tally: Counter[str] = Counter()
    with counting(tally):
        yield
    report(tally)
