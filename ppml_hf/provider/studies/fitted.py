"""What a mode's planner returns to a study."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Fitted:
    model: Any
    write: Callable[[Path], None]  # the model and its card, into a folder that does not exist yet
    scorer: Any = None  # plain data, from which a site works out the model's scores for its held-out people
