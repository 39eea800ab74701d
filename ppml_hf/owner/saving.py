"""How every release leaves: charged first, then written or returned."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from ppml_hf.owner.accounts import Charge
from ppml_hf.owner.ledger import Spending
from ppml_hf.public.releases.kinds import as_release, kind_of
from ppml_hf.public.releases.release import Release
from ppml_hf.public.reporting import say
from ppml_hf.public.storage import layouts
from ppml_hf.public.storage.outputs import staged


def hand_out(
    make: Callable[[], tuple[Release, Charge]],
    spending: Spending,
    out: str | Path | None = None,
    overwrite: bool = False,
    inputs: Iterable[object] = (),
) -> Release:
    """Make a release in memory, charge it, and write it to `out` if one is given. Paths among `inputs` are kept safe.

    The charge comes after the long work, which can still fail, and before anything leaves.
    """
    paths = [path for path in (*inputs, spending.ledger.path) if isinstance(path, str | Path)]
    with nullcontext() if out is None else staged(Path(out), layouts.RELEASE, overwrite, paths) as folder:
        release, charge = make()
        account = spending.charge(replace(charge, kind=release.record["kind"], id=release.record["id"]))
        if folder is not None:
            kind_of(release).write(release, folder)
    done = "Made" if out is None else f"Wrote {out}:"
    say(f"{done} {charge.what} at ε = {charge.epsilon:g} per {charge.unit}. {account}", headline=True)
    return release


def save_release(dataset: Any, path: str | Path, overwrite: bool = False) -> None:
    """Write the result of `sanitize_dataset` or `seal_dataset` as the folder that `pool` and `push` take."""
    release = as_release(dataset)
    with staged(Path(path), layouts.RELEASE, overwrite) as folder:
        kind_of(release).write(release, folder)
