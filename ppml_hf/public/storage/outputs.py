"""Outputs that appear under their name whole or not at all."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ppml_hf.public.errors import PpmlError, argument
from ppml_hf.public.storage.key_files import key_files
from ppml_hf.public.storage.layouts import JSON_RESULT, Layout


def check_free(out: Path, layout: Layout, overwrite: bool, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse an output that would destroy something which the user has not given up."""
    if not out.exists():
        return
    for needed in (*map(Path, inputs), Path.cwd()):
        if needed.exists() and needed.resolve().is_relative_to(out.resolve()):
            raise PpmlError(f"Writing {out} would replace {needed}, which is in use. Choose another output.")
    if out.is_dir() and not any(out.iterdir()):
        return
    if not overwrite:
        raise PpmlError(
            f"{out} already exists. Choose another name, or pass {argument('overwrite', True)} to replace it."
        )
    if keys := key_files(out):
        raise PpmlError(f"Writing {out} would delete the key {keys[0]}. Move the key, or choose another output.")


def check_outside(out: Path, source: str | Path) -> None:
    if Path(source).is_dir() and out.resolve().is_relative_to(Path(source).resolve()):
        raise PpmlError(f"{out} lies inside {source}, and would become part of it. Choose a place outside.")


@contextmanager
def staged(out: Path, layout: Layout, overwrite: bool = False, inputs: Iterable[str | Path] = ()) -> Iterator[Path]:
    """Yield a path to write a file or folder to, and rename it to `out` when the block ends well.

    The stage is a hidden sibling with a fixed name, so the next run clears what a killed one left.
    """
    check_free(out, layout, overwrite, inputs)
    target = out.resolve()
    stage = target.with_name(f".{target.name}.partial")
    stage.mkdir(parents=True, exist_ok=True)
    new, old = stage / "new" / target.name, stage / "old"
    try:
        lock = FileLock(stage / "lock").acquire(blocking=False)
    except Timeout:
        raise PpmlError(f"Another command is writing {out}. Wait for it, or choose another output.") from None
    with lock:
        try:
            if old.exists() and not target.exists():  # killed between the two renames below
                old.rename(target)
                check_free(out, layout, overwrite, inputs)
            for leftover in (new.parent, old):
                shutil.rmtree(leftover, ignore_errors=True)
            new.parent.mkdir()
            yield new
            if target.is_dir() or (target.exists() and new.is_dir()):
                target.rename(old)
            new.replace(target)
        finally:
            shutil.rmtree(stage, ignore_errors=True)


def write_whole(path: Path, text: str) -> None:
    with staged(path, JSON_RESULT, overwrite=True) as file:
        file.write_text(text, encoding="utf-8")
