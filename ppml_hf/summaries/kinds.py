"""The kinds of release, as formats: how each is checked and written."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from ppml_hf.errors import PpmlError, listing
from ppml_hf.summaries.release import Release

KindName = Literal["table", "sealed", "table_summary", "picture_summary"]  # the `kind` in release.json


@dataclass(frozen=True)
class Kind:
    name: KindName
    protection: str  # what it protects, and what it does not
    check: Callable[[Release], object]  # refuses a release that is not what the kind's mechanism gives
    write: Callable[[Release, Path], None]  # its shards, record and card
    check_upload: Callable[[Release], None] = lambda release: None  # refuses a sound one that may not leave


def kind_of(release: Release) -> Kind:
    """A kind's module is imported when a release of it is met. No kind stands in for an unknown one."""
    match release.record.get("kind"):
        case "table":
            from ppml_hf.noised_rows.release import KIND
        case "sealed":
            from ppml_hf.summaries.sealed import KIND
        case "table_summary":
            from ppml_hf.summaries.table_release import KIND
        case "picture_summary":
            from ppml_hf.summaries.picture_release import KIND
        case unknown:
            raise PpmlError(
                f"{release.name} is of the unknown kind {str(unknown)[:80]!r}. This ppml-hf knows "
                f"{listing(get_args(KindName))}. Upgrade it, or restore the release from a copy."
            )
    return KIND


def as_release(source: Any, revision: str | None = None, token: str | None = None) -> Release:
    """A release of a known kind, from a folder, a Hub id or the dataset that an owner's function returned."""
    if isinstance(source, str | Path):
        source = Release.open(source, revision, token)
    elif not isinstance(source, Release):
        source = Release.from_dataset(source)
    kind_of(source)
    return source
