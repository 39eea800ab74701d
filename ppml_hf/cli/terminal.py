"""Showing the library's messages, warnings and progress. Users' text is printed as it is, never read as markup."""

import logging
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from rich.console import Console

from ppml_hf.errors import PpmlWarning
from ppml_hf.reporting import logger, set_progress_hook

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def printable(text: str) -> str:
    """A label from a stranger's model or server cannot steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        out.print(printable(record.getMessage()), style="bold" if getattr(record, "headline", False) else None)


@contextmanager
def _bar(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=err, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total)
        yield lambda count: bar.advance(task, count)


@contextmanager
def showing() -> Iterator[None]:
    """Messages go to standard output; warnings and progress to standard error."""
    show_others, printer = warnings.showwarning, _Printer()

    def show(message: Warning | str, category: type[Warning], *place: Any, **options: Any) -> None:
        if issubclass(category, PpmlWarning):
            err.print(printable(str(message)), style="yellow")
        else:
            show_others(message, category, *place, **options)

    with ExitStack() as undo:
        undo.enter_context(warnings.catch_warnings(action="always", category=PpmlWarning))
        warnings.filterwarnings("ignore", module="PIL")  # about large pictures and odd metadata, naming no file
        warnings.showwarning = show
        undo.callback(set_progress_hook, set_progress_hook(_bar))
        undo.callback(logger.setLevel, logger.level)
        undo.callback(setattr, logger, "propagate", logger.propagate)
        undo.callback(logger.removeHandler, printer)
        logger.setLevel(logging.INFO)
        logger.addHandler(printer)
        logger.propagate = False
        yield
