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
from ppml_hf.public.table_models import model as table_model

# Each takes the releases and the PoolOptions, and returns a Pooled. Kinds that share a trainer may be mixed.
TRAINERS = {
    "table": "table_models.training:train_tables",
    "sealed": "sealed.training:train_sealed",
    "table_summary": "table_summaries.training:train_table_summaries",
    "picture_summary": "picture_summaries.training:train_picture_summaries",
}
LAYOUTS = {"tables": table_model.LAYOUT, "pictures": layouts.PICTURE_MODEL}


def pool(
    releases: Sequence[Any],
    out: str | Path | None = None,
    *,
    test: Any = None,
    model: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
    revision: str | None = None,
    token: str | None = None,
    data: str | None = None,
    **reading: Any,
) -> Any:
    """Train one model on the releases of one or more owners. This is the provider's step, and spends no ε.

    Args:
        releases: Releases of one kind: as an owner's function returned them, as folders, or by their ids on the Hub.
        out: A folder for the model, its card and its reports. Without it, nothing is written.
        test: A public table, or public labelled pictures, to score on. Whoever runs this sees them.
        model: For pictures, a copy of the pretrained model that the owners used, if not the one that they name.
        seed: The seed for training. The privacy noise never uses one.
        overwrite: Replace an earlier model in `out`.
        revision: The branch or tag of the releases on the Hub.
        token: A Hub token, for private repositories.
        data: "tables" or "pictures", to refuse releases of the other.
        reading: How to read a `test` table: `encoding`, `header`, `decimal` and `renaming`.

    Returns:
        A `TableModel` for tables, and a transformers model for pictures. Both have `save_pretrained`.

    Example:
        >>> halves = frame[:60], frame[60:]
        >>> model = ppml_hf.pool([ppml_hf.summarize_table(rows, schema, epsilon=4) for rows in halves])
        >>> model.predict_proba(frame).shape
        (120, 2)
    """
    if unknown := [name for name in reading if name not in ("encoding", "header", "decimal", "renaming")]:
        raise TypeError(f"pool() got an unexpected keyword argument {unknown[0]!r}")
    opened = _distinct(releases, revision, token)
    first, kind = opened[0], kind_of(opened[0])
    if data not in (None, kind.data):
        raise PpmlError(f"{first.name} is a release of {kind.data}, not of {data}. `ppml-hf pool` takes any kind.")
    train = registered(TRAINERS, "provider", first)
    if other := next((r for r in opened if registered(TRAINERS, "provider", r) is not train), None):
        raise PpmlError(
            f"{first.name} is a {kind.name} release and {other.name} a {kind_of(other).name} one. They hold different "
            "things (a summary has totals and no records), so no one model learns from both. Pool each kind by itself."
        )
    options = PoolOptions(test, model, seed, reading, token)
    if out is None:
        return train(opened, options).model
    inputs = [*releases, test, model, reading.get("renaming")]
    with staged(Path(out), LAYOUTS[kind.data], overwrite, inputs) as folder:
        pooled: Pooled = train(opened, options)
        pooled.write(folder)
    say(f"The model is in {out}.", headline=True)
    return pooled.model


def _distinct(sources: Sequence[Any], revision: str | None, token: str | None) -> list[Release]:
    if not isinstance(sources, list | tuple) or not sources:
        raise PpmlError("Pass a list of one release or more.")
    releases: dict[str, Release] = {}
    for release in (as_release(source, revision, token) for source in sources):
        if twin := releases.get(release.record["id"]):
            raise PpmlError(f"{release.name} is the same release as {twin.name}. Pass it once.")
        releases[release.record["id"]] = release
    return list(releases.values())
