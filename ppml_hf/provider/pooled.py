"""What `pool` hands to a kind's trainer, and what it gets back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class PoolOptions:
    test: Any = None  # public, plain data to score on
    model: str | None = None  # where a copy of the releases' backbone lies
    seed: int = 0
    reading: Mapping[str, Any] = field(default_factory=dict)  # `open_table`'s options for `test`
    token: str | None = None  # for `test` and the backbone, where they are private on the Hub
    compare: bool = False  # from table summaries, also train Singh and Gupta's five classifiers on synthetic rows


@dataclass(frozen=True)
class Pooled:
    model: Any
    write: Callable[[Path], None]  # the model, its card and its reports, into a folder that does not exist yet
