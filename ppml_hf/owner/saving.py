"""Writing a release that was made in Python."""

from pathlib import Path
from typing import Any

from ppml_hf.public.releases.release import Release
from ppml_hf.public.sealed import release as sealed
from ppml_hf.public.storage.outputs import staged
from ppml_hf.public.tables import release as tables


def save_release(dataset: Any, path: str | Path, overwrite: bool = False) -> None:
    """Write the result of `sanitize_dataset` or `seal_dataset` as the folder that the recipes and `push` take."""
    release = Release.from_dataset(dataset)
    with staged(Path(path), overwrite) as folder:
        (tables if release.record["kind"] == tables.KIND else sealed).write_release(release, folder)
