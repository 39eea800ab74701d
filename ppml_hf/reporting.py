"""How the library tells what it does: the logger `ppml_hf`, `PpmlWarning` and a progress hook. It never prints."""

import logging
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext

from ppml_hf.errors import PpmlWarning

Progress = AbstractContextManager[Callable[[int], None]]
ProgressHook = Callable[[str, int | None], Progress]

logger = logging.getLogger("ppml_hf")
_hook: ProgressHook | None = None


def say(message: str, headline: bool = False) -> None:
    logger.info(message, extra={"headline": headline})


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns that never wrap or cut a cell, so that they can be searched."""
    lines = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        text = "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True))
        say(text.rstrip(), headline=not number)


def warn(message: str) -> None:
    """Shown each time. `warnings.warn` would show it for the first release of a notebook, and for no later one."""
    warnings.warn_explicit(message, PpmlWarning, "ppml_hf", 0)


def set_progress_hook(hook: ProgressHook | None) -> ProgressHook | None:
    """Follow long work with a progress bar of your own. Other messages go to the logger `ppml_hf`, at level INFO.

    Args:
        hook: Called with a title and the number of items, or None where that is unknown. It returns a context
            manager, which yields a function that gets each count of finished items. None turns the hook off.

    Returns:
        The hook that was set before.

    Example:
        >>> from contextlib import contextmanager
        >>> from tqdm.auto import tqdm
        >>> @contextmanager
        ... def bar(title, total):
        ...     with tqdm(desc=title, total=total) as shown:
        ...         yield shown.update
        >>> before = ppml_hf.set_progress_hook(bar)
        >>> ppml_hf.set_progress_hook(before) is bar
        True
    """
    global _hook
    before, _hook = _hook, hook
    return before


def progress(title: str, total: int | None) -> Progress:
    return _hook(title, total) if _hook else nullcontext(lambda count: None)
