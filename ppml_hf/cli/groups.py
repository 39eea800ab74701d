"""Declaring once the flags that several commands take."""

import inspect
from collections.abc import Callable, Collection
from functools import wraps
from typing import Any

Command = Callable[..., None]


def with_flags(*, without: Collection[str] = (), **groups: Callable[..., Any]) -> Callable[[Command], Command]:
    """Give a command the flags of each group, less `without`, in place of its parameter of that name.

    A group is a function whose parameters are flags with defaults. The command is passed what it returns.
    """

    def decorate(command: Command) -> Command:
        flags = {
            name: [flag for flag in inspect.signature(group).parameters.values() if flag.name not in without]
            for name, group in groups.items()
        }

        @wraps(command)
        def run(**given: Any) -> None:
            made = {name: groups[name](**{f.name: given.pop(f.name) for f in own}) for name, own in flags.items()}
            command(**given, **made)

        own = inspect.signature(command).parameters.values()
        shown = [flag.replace(kind=flag.KEYWORD_ONLY) for one in own for flag in flags.get(one.name, [one])]
        run.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
        run.__annotations__ = {flag.name: flag.annotation for flag in shown}
        return run

    return decorate
