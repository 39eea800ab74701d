"""Writing a release that was made in Python."""

from pathlib import Path
from typing import Any

from ppml_hf.public.releases.kinds import as_release, kind_of
from ppml_hf.public.storage import layouts
from ppml_hf.public.storage.outputs import staged


def save_release(dataset: Any, path: str | Path, overwrite: bool = False) -> None:
    """Write the result of `sanitize_dataset` or `seal_dataset` as the folder that `pool` and `push` take."""
    release = as_release(dataset)
    with staged(Path(path), layouts.RELEASE, overwrite) as folder:
        kind_of(release).write(release, folder)
