"""What a table model learned from, and how it scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ppml_hf.public.table_models.classifier import NAMES

Metrics = Mapping[str, Mapping[str, float | None]]


@dataclass(frozen=True)
class Origin:
    """All text is plain. The card escapes it."""

    trained_on: str = "rows"  # or "summaries"
    training_rows: int = 0
    owners: Sequence[Sequence[Any]] = ()  # a header, then a line for each release
    caveats: Sequence[str] = ()  # what the releases' ε does not cover
    notes: Sequence[str] = ()  # on the training
    scored_on: str = ""
    metrics: Metrics = field(default_factory=dict)  # empty where no real rows were scored

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "metrics"}

    @classmethod
    def from_dict(cls, record: Mapping[str, Any], metrics: Mapping[str, Any]) -> "Origin":
        return cls(
            "summaries" if record.get("trained_on") == "summaries" else "rows",
            int(record.get("training_rows", 0)),
            [list(map(str, line)) for line in record.get("owners", ())],
            list(map(str, record.get("caveats", ()))),
            list(map(str, record.get("notes", ()))),
            str(record.get("scored_on", "")),
            {name: _scores(own) for name, own in metrics.items() if name in NAMES},
        )


def _scores(stored: Mapping[str, Any]) -> dict[str, float | None]:
    """Names that are plain words and values that are numbers, so that a card can show them as they are."""
    return {name: score if score is None else float(score) for name, score in stored.items() if name.isidentifier()}
