"""What a mode's planner returns to a study."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ppml_hf.analyses.validation.planner import Scale
from ppml_hf.storage.reports import Section


@dataclass(frozen=True)
class Fitted:
    model: Any
    write: Callable[[Path], None]  # the model and its card, into a folder that does not exist yet
    scorer: Any = None  # plain data, from which a site works out the model's scores for its held-out people
    scale: Scale | None = None  # of those scores
    people: float = 0.0  # how many trained the model, by the noisy totals
    sections: Sequence[Section] = ()  # for the report
