"""Outputs that appear under their name whole or not at all, and destroy nothing but an earlier one of their kind."""

import itertools
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.storage.key_files import key_files
from ppml_hf.storage.layouts import JSON_RESULT, LITTER, LOCK, MODEL_CONFIG, RELEASE_RECORD, Layout
from ppml_hf.storage.locations import real_path
from ppml_hf.storage.locks import locked


class UnfinishedError(PpmlError):
    """The work was done, but its output is not under the name that was asked for. The message says what is left."""


def is_empty(folder: Path) -> bool:
    return folder.is_dir() and all(LITTER.search(entry.name) for entry in folder.iterdir())


def check_name(out: Path) -> None:
    """Refuse a folder that Parquet and safetensors could not be written to."""
    target = real_path(out)
    try:
        str(target).encode()
    except UnicodeEncodeError:
        raise PpmlError(f"The path {str(target)!a} is not valid UTF-8. Choose another output.") from None


def check_inputs(out: Path, inputs: Iterable[object]) -> None:
    """Refuse an output that is, or holds, one of the paths among `inputs`."""
    for needed in (Path(path) for path in inputs if isinstance(path, str | Path)):
        if not os.path.lexists(needed):
            continue
        places = real_path(needed), real_path(needed.parent) / needed.name  # a link, and where it leads
        if any(place.name != ".." and place.is_relative_to(real_path(out)) for place in places):
            raise PpmlError(f"Writing {out} would replace {needed}, which is in use. Choose another output.")


def check_free(out: Path, layout: Layout, overwrite: bool, inputs: Iterable[object] = ()) -> None:
    """Refuse an output that would destroy something which the user has not given up. No input is ever given up."""
    if layout.needed:
        check_name(out)
    inputs = tuple(inputs)
    if real_path(out).exists():
        check_inputs(out, (*inputs, Path.cwd()))
    for source in inputs:
        check_outside(out, source)
    if not out.exists() or is_empty(out):
        return
    recognised = layout.recognises(out)
    if (recognised or not out.is_dir()) and (keys := key_files(out)):
        raise PpmlError(f"Writing {out} would delete the key {keys[0]}. Move the key, or choose another output.")
    if not recognised:
        raise PpmlError(f"{out} already exists and is not {layout.name}, so it is never replaced. Choose another name.")
    if out.is_dir() and (foreign := layout.foreign(out)):
        raise PpmlError(
            f"{out} already exists, and holds files that are no part of {layout.name}: {listing(foreign, 3)}. "
            "Move them out, or choose another name."
        )
    if not overwrite:
        raise PpmlError(
            f"{out} already exists. Choose another name, or pass {argument('overwrite', True)} to replace it."
        )


def check_outside(out: Path, source: object) -> None:
    """Refuse an output inside a folder of data, where the next reader would take it for a class or a split."""
    if not isinstance(source, str | Path) or not Path(source).is_dir():
        return
    # Of a model or a release, only the files of its format are read.
    fixed = any(Path(source, name).is_file() for name in (MODEL_CONFIG, "table_model.json", RELEASE_RECORD))
    if not fixed and real_path(out).is_relative_to(real_path(source)):
        raise PpmlError(f"{out} lies inside {source}, and would become part of it. Choose a place outside.")


@contextmanager
def staged(out: Path, layout: Layout, overwrite: bool = False, inputs: Iterable[object] = ()) -> Iterator[Path]:
    """Yield a path to write a file or folder to, and rename it to `out` when the block ends well.

    The stage is a hidden sibling that only this user can open, as it may hold plain data. Its name is fixed, so the
    next run clears what a killed one left.
    """
    inputs = tuple(inputs)
    check_free(out, layout, overwrite, inputs)
    target = real_path(out)
    if os.path.ismount(target):
        raise PpmlError(f"{out} is a mount point, which cannot be replaced. Write inside it, such as to {out / 'out'}.")

    def check() -> None:
        check_free(out, layout, overwrite, inputs)
        if (target / LOCK).exists():  # a training run writes its folder in place
            with locked(out):
                pass

    with _stage(out, target) as stage:
        check()  # the stage may have given back an earlier output
        new = stage / "new" / target.name
        new.parent.mkdir(mode=0o700)
        yield new
        try:
            check()
        except PpmlError as error:
            kept = new.rename(_free_name(target, new.is_dir()))
            raise UnfinishedError(f"{out} changed during the work, so the output is in {kept}. {error}") from None
        if target.is_dir():
            target.rename(stage / "old")
        new.replace(target)


@contextmanager
def _stage(out: Path, target: Path) -> Iterator[Path]:
    """An empty, locked folder beside the target. An earlier output that was moved into it is never lost."""
    stage = target.with_name(f".{target.name}.partial")

    def clear() -> None:
        if (stage / "old").exists() and not target.exists():  # stopped between the two renames
            (stage / "old").rename(target)
        for leftover in ("new", "old"):
            shutil.rmtree(stage / leftover, ignore_errors=True)

    with locked(stage, out, 0o700):
        clear()
        try:
            yield stage
        finally:
            clear()


def _free_name(target: Path, folder: bool) -> Path:
    stem, suffix = (target.name, "") if folder else (target.stem, target.suffix)
    names = (target.with_name(f"{stem}-{number}{suffix}") for number in itertools.count(2))
    return next(name for name in names if not os.path.lexists(name))


def write_whole(path: Path, text: str) -> None:
    with staged(path, JSON_RESULT, overwrite=True) as file:
        file.write_text(text, encoding="utf-8")
