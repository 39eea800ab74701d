"""Declaring once the flags that several commands take."""

import inspect
from collections.abc import Callable, Collection
from functools import wraps
from typing import Any

Command = Callable[..., Any]


def with_flags(*, without: Collection[str] = (), **groups: Command) -> Callable[[Command], Command]:
    """Give a command the flags of each group, less `without`, in place of its parameter of that name.

    A group is a function whose parameters are flags with defaults. The command is passed what it returns. A flag that
    two groups have is shown once, and given to both.
    """

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters
        flags = {
            name: [flag for flag in inspect.signature(group).parameters.values() if flag.name not in without]
            for name, group in groups.items()
        }

        @wraps(command)
        def run(**given: Any) -> Any:
            made = {name: groups[name](**{flag.name: given[flag.name] for flag in flags[name]}) for name in groups}
            return command(**{name: given[name] for name in own.keys() - made}, **made)

        shown: dict[str, inspect.Parameter] = {}
        for flag in (flag for one in own.values() for flag in flags.get(one.name, [one])):
            shown.setdefault(flag.name, flag.replace(kind=flag.KEYWORD_ONLY))
        run.__signature__ = inspect.Signature(list(shown.values()))  # type: ignore[attr-defined]
        run.__annotations__ = {name: flag.annotation for name, flag in shown.items()}
        return run

    return decorate
