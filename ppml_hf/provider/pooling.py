"""Training on releases of any kind."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ppml_hf.provider.pooled import Pooled, PoolOptions
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.releases.kinds import as_release, kind_of, registered
from ppml_hf.public.releases.release import Release
from ppml_hf.public.reporting import say
from ppml_hf.public.storage import layouts
from ppml_hf.public.storage.outputs import staged
from ppml_hf.public.tables import models

# Each takes the releases and the PoolOptions, and returns a Pooled. Kinds that share a trainer may be mixed.
TRAINERS = {
    "table": "tables.training:train_tables",
    "sealed": "sealed.training:train_sealed",
    "table_summary": "table_summaries.training:train_table_summaries",
    "picture_summary": "picture_summaries.training:train_picture_summaries",
}
LAYOUTS = {"tables": models.LAYOUT, "pictures": layouts.PICTURE_MODEL}


def pool(
    releases: Sequence[Any],
    out: str | Path | None = None,
    *,
    test: Any = None,
    model: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
    data: str | None = None,
    **reading: Any,
) -> Any:
    """Train one model on several owners' releases, and return it. With `out`, write it there with its reports."""
    opened = _distinct(releases)
    first, kind = opened[0], kind_of(opened[0])
    if data not in (None, kind.data):
        raise PpmlError(f"{first.name} is a release of {kind.data}, not of {data}. `ppml-hf pool` takes any kind.")
    train = registered(TRAINERS, "provider", first)
    if other := next((r for r in opened if registered(TRAINERS, "provider", r) is not train), None):
        raise PpmlError(
            f"{first.name} is a {kind.name} release and {other.name} a {kind_of(other).name} one. They hold different "
            "things, so no one model learns from both. Pool each kind by itself."
        )
    options = PoolOptions(test, model, seed, reading)
    if out is None:
        return train(opened, options).model
    inputs = [source for source in (*releases, test, model, reading.get("renaming")) if isinstance(source, str | Path)]
    with staged(Path(out), LAYOUTS[kind.data], overwrite, inputs) as folder:
        pooled: Pooled = train(opened, options)
        pooled.write(folder)
    say(f"The model is in {out}.", headline=True)
    return pooled.model


def _distinct(sources: Sequence[Any]) -> list[Release]:
    if not isinstance(sources, list | tuple) or not sources:
        raise PpmlError("Pass a list of one release or more.")
    releases: dict[str, Release] = {}
    for release in map(as_release, sources):
        if twin := releases.get(release.record["id"]):
            raise PpmlError(f"{release.name} is the same release as {twin.name}. Pass it once.")
        releases[release.record["id"]] = release
    return list(releases.values())
