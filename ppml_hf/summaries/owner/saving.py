"""How every release leaves: charged first, then written or returned."""

import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from ppml_hf.errors import PpmlError, first_line
from ppml_hf.privacy.owner.accounts import Charge
from ppml_hf.privacy.owner.ledger import Spending, home
from ppml_hf.reporting import say, warn
from ppml_hf.storage import layouts
from ppml_hf.storage.locations import real_path
from ppml_hf.storage.outputs import UnfinishedError, staged
from ppml_hf.storage.room import NoRoomError
from ppml_hf.summaries.kinds import as_release, kind_of
from ppml_hf.summaries.release import Release, new_id

if TYPE_CHECKING:
    from datasets import Dataset

SPARE_BYTES = 2**17  # beyond the rows: the card, Parquet's footer, and the file system's rounding


def hand_out(
    charge: Charge,
    draw: Callable[[], Release],
    spending: Spending,
    out: str | Path | None = None,
    overwrite: bool = False,
    inputs: Iterable[object] = (),
    size: int = 0,
) -> Release:
    """Charge a release of `charge.kind`, `draw` its noise, and write it to `out` if one is given.

    Read and check the data first: the charge comes after all that can be seen to fail, a disk without room for `size`
    bytes included, and before any noise is drawn. Paths among `inputs` are kept safe.
    """
    inputs, paid, release = (*inputs, spending.ledger.path), "", None
    charge, layout = replace(charge, id=new_id()), layouts.release_of(str(charge.kind))
    if out is not None and real_path(spending.ledger.path).is_relative_to(real_path(out)):
        raise PpmlError(f"Writing {out} would replace the ledger, which is in use. Choose another output.")
    try:
        with nullcontext() if out is None else staged(Path(out), layout, overwrite, inputs) as folder:
            if folder is not None:
                _require_room(size, folder.parent, out)
            account = spending.charge(charge)
            paid = f"ε = {charge.epsilon:g} was spent on it. {account.spent}"
            release = draw()
            named = {"id": charge.id, "site": spending.site, "period": spending.period, "account_id": account.id}
            release = replace(release, record=release.record | named | {"made": datetime.now(UTC).isoformat()})
            if folder is not None:
                kind_of(release).write(release, folder)
    except UnfinishedError as error:
        raise UnfinishedError(f"{error} That release is whole, and {paid}" if paid else str(error)) from None
    except BaseException as error:
        if not paid:
            raise
        outcome = f"{paid} {_set_aside(release, out)}" if release else paid
        if isinstance(error, NoRoomError):  # its remedy, to run the command again, would spend ε again
            raise UnfinishedError(f"{str(error).removesuffix(error.REMEDY)}{outcome}") from None
        if isinstance(error, OSError):
            raise UnfinishedError(f"The release could not be written: {first_line(error)}. {outcome}") from None
        warn(f"The release was not written. {outcome}")
        raise
    done = "Made" if out is None else f"Wrote {out}:"
    say(f"{done} {charge.what} at ε = {charge.epsilon:g} per {charge.unit}. {account}", headline=True)
    return release


def _require_room(size: int, folder: Path, out: str | Path | None) -> None:
    """Write as many random bytes as the release can take. Asking for the free space would miss a quota."""
    left, block = size + SPARE_BYTES, os.urandom(2**20)
    trial = folder / ".room"
    try:
        with trial.open("wb") as file:
            while left > 0:
                left -= file.write(block[:left])
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise UnfinishedError(
            f"There is no room to write {out} ({error.strerror}), and no ε was spent. "
            "Free some space and run the command again."
        ) from None
    trial.unlink()


def _set_aside(release: Release, out: str | Path | None) -> str:
    """Keep a release that is paid for in the owner's folder, and say how to go on."""
    folder = home() / "unsaved" / release.record["id"]
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        kind_of(release).write(release, folder)
    except Exception:  # whatever stopped the first attempt
        shutil.rmtree(folder, ignore_errors=True)
        return "No copy could be kept, so making the release again is charged again."
    return f"Do not make it again: it is kept whole in {folder}. Move that folder to {out}, or use it where it is."


def save_release(dataset: "Dataset", path: str | Path, overwrite: bool = False) -> None:
    """Write a release as the folder that `pool`, `audit` and `push` take. Saving costs no further ε.

    Args:
        dataset: What `summarize_table`, `sanitize_dataset` or `summarize_pictures` returned. It may
            have been shuffled, given a format, or stored with `save_to_disk`, but its rows must be unchanged.
        path: The folder to write.
        overwrite: Replace an earlier release of the same kind.

    Returns:
        Nothing. The folder holds the rows as Parquet, `release.json` and a card.

    Example:
        >>> release = ppml_hf.sanitize_dataset(frame, schema, epsilon=4)
        >>> ppml_hf.save_release(release.shuffle(), "release")
        >>> import os
        >>> sorted(os.listdir("release"))
        ['README.md', 'data', 'release.json']
    """
    release = as_release(dataset)
    with staged(Path(path), layouts.release_of(release.record["kind"]), overwrite, [dataset]) as folder:
        kind_of(release).write(release, folder)
