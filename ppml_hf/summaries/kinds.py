"""The one table of release kinds. `summaries/provider/pooling.py` and `auditing/run.py` have the matching ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal

from ppml_hf.errors import PpmlError, listing
from ppml_hf.summaries.release import Release

# By the `kind` in release.json. A kind's module is imported when a release of it is met.
KINDS = {
    "table": "noised_rows.release:KIND",
    "sealed": "summaries.sealed:KIND",
    "table_summary": "summaries.table_release:KIND",
    "picture_summary": "summaries.picture_release:KIND",
}


@dataclass(frozen=True)
class Kind:
    name: str
    data: Literal["tables", "pictures"]
    protection: str  # what it protects, and what it does not
    check: Callable[[Release], object]  # refuses a release that is not what the kind's mechanism gives
    write: Callable[[Release, Path], None]  # its shards, record and card
    check_upload: Callable[[Release], None] = lambda release: None  # refuses a sound one that may not leave


def registered(table: Mapping[str, str], package: str, release: Release) -> Any:
    """What a table of kinds names for this release, below `package`. No kind stands in for an unknown one."""
    kind = release.record.get("kind")
    if not isinstance(kind, str) or kind not in table:
        raise PpmlError(
            f"{release.name} is of the unknown kind {str(kind)[:80]!r}. This ppml-hf knows {listing(table)}. "
            "Upgrade it, or restore the release from a copy."
        )
    return resolve_name(f"{package}.{table[kind]}")


def kind_of(release: Release) -> Kind:
    return registered(KINDS, "ppml_hf", release)


def as_release(source: Any, revision: str | None = None, token: str | None = None) -> Release:
    """A release of a known kind, from a folder, a Hub id or the dataset that an owner's function returned."""
    if isinstance(source, str | Path):
        source = Release.open(source, revision, token)
    elif not isinstance(source, Release):
        source = Release.from_dataset(source)
    kind_of(source)
    return source
