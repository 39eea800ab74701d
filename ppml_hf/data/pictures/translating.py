"""An owner's map from its own labels to the shared classes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ppml_hf.data.pictures.labels import class_key, label_text
from ppml_hf.data.pictures.options import PictureReading
from ppml_hf.errors import PpmlError, listing
from ppml_hf.storage.yaml_text import read_yaml

EXAMPLE = "A map of labels looks like:\n  No_findings: normal\n  Covid-19: covid"


def label_translations(reading: PictureReading) -> dict[str, str]:
    """The shared name of each label that the map lists, by its `class_key`. An empty name stands for no label."""
    if not reading.renaming:
        return {}
    record = reading.renaming
    translations: dict[str, str] = {}
    for label, name in _pairs(read_yaml(Path(record)) if isinstance(record, str | Path) else record).items():
        if translations.setdefault(class_key(label_text(label)), label_text(name)) != label_text(name):
            raise PpmlError(f"The map translates {label_text(label)} in two ways. Keep one.")
    listed = set(map(class_key, reading.classes or ()))
    if listed and (stray := sorted({name for name in translations.values() if name and class_key(name) not in listed})):
        raise PpmlError(
            f"The map translates to {listing(stray)}, but the classes are {listing(reading.classes or ())}. Put your "
            f"own label first, and the class after it. {EXAMPLE}"
        )
    return translations


def _pairs(record: Any) -> Mapping[Any, Any]:
    """A table's map has them under `values`, and there under a column's name. Pictures have one such column."""
    if isinstance(record, Mapping) and list(record) == ["values"] and isinstance(record["values"], Mapping):
        record = record["values"]
    if isinstance(record, Mapping) and len(record) == 1 and isinstance(inner := next(iter(record.values())), Mapping):
        record = {} if list(record) in (["columns"], ["units"]) else inner
    if not (isinstance(record, Mapping) and record) or any(
        isinstance(name, Mapping | list) for name in record.values()
    ):
        raise PpmlError(f"The map is not understood. For pictures it translates labels, and nothing else. {EXAMPLE}")
    return record
