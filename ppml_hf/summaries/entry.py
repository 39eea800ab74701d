"""Pooling from Python. It chooses the trainer by the kind of the releases."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from ppml_hf.analyses.choice import method_of
from ppml_hf.data.tables.source import Reading
from ppml_hf.errors import PpmlError
from ppml_hf.reporting import say
from ppml_hf.storage.outputs import staged
from ppml_hf.summaries.kinds import as_release
from ppml_hf.summaries.provider.pooling import PoolOptions, Trainer, poolable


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
    compare: bool = False,
    different_people: bool = False,
    **reading: Unpack[Reading],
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
        compare: From table summaries, also train the five classifiers of Singh and Gupta, on synthetic rows.
        different_people: Pool releases that were charged to one account and name no site, which are otherwise taken
            to hold the same people. Of releases that name one site and period, only the latest counts.
        reading: How to read a `test` table, as for `plan_table`. `as_is` also lets a column of summaries pool
            although its values lie as far apart as in other units.

    Returns:
        A `TableModel` for tables, and a transformers model for pictures. Both have `save_pretrained`.

    Example:
        >>> sites = {"north": frame[:60], "south": frame[60:]}
        >>> model = ppml_hf.pool([ppml_hf.summarize_table(sites[name], schema, 4, site=name) for name in sites])
        >>> model.predict_proba(frame).shape
        (120, 2)
    """
    if unknown := [name for name in reading if name not in Reading.__annotations__]:
        raise TypeError(f"pool() got an unexpected keyword argument {unknown[0]!r}")
    if not isinstance(releases, list | tuple) or not releases:
        raise PpmlError("Pass a list of one release or more.")
    opened = poolable([as_release(source, revision, token) for source in releases], different_people)
    trainer: Trainer = method_of(opened[0])
    options = PoolOptions(test, model, seed, reading, token, compare)
    if out is None:
        return trainer.train(opened, options).model
    inputs = [*releases, test, model, reading.get("renaming")]
    with staged(Path(out), trainer.layout, overwrite, inputs) as folder:
        pooled = trainer.train(opened, options)
        pooled.write(folder)
    say(f"The model is in {out}. Each owner can score it at home with `ppml-hf evaluate`.", headline=True)
    return pooled.model
