"""Training on releases of any kind."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

from ppml_hf.data.tables.source import Reading
from ppml_hf.errors import PpmlError, argument
from ppml_hf.models.tables import model as table_model
from ppml_hf.reporting import say
from ppml_hf.storage import layouts
from ppml_hf.storage.column_names import folded
from ppml_hf.storage.outputs import staged
from ppml_hf.summaries.kinds import as_release, kind_of, registered
from ppml_hf.summaries.release import Release

# Each takes the releases and the PoolOptions, and returns a Pooled. Kinds that share a trainer may be mixed.
TRAINERS = {
    "table": "noised_rows.provider.training:train_tables",
    "sealed": "analyses.head.provider.training:train_sealed",
    "table_summary": "analyses.histograms.provider.training:train_table_summaries",
    "picture_summary": "analyses.head.provider.training:train_picture_summaries",
}
LAYOUTS = {"tables": table_model.LAYOUT, "pictures": layouts.PICTURE_MODEL}


@dataclass(frozen=True)
class PoolOptions:
    """What `pool` hands to a kind's trainer."""

    test: Any = None  # public, plain data to score on
    model: str | None = None  # where a copy of the releases' backbone lies
    seed: int = 0
    reading: Mapping[str, Any] = field(default_factory=dict)  # `open_table`'s options for `test`, and `as_is`
    token: str | None = None  # for `test` and the backbone, where they are private on the Hub
    compare: bool = False  # from table summaries, also train Singh and Gupta's five classifiers on synthetic rows


@dataclass(frozen=True)
class Pooled:
    model: Any
    write: Callable[[Path], None]  # the model, its card and its reports, into a folder that does not exist yet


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
    opened = _distinct([as_release(source, revision, token) for source in releases], different_people)
    first, kind = opened[0], kind_of(opened[0])
    train = registered(TRAINERS, "ppml_hf", first)
    if other := next((r for r in opened if registered(TRAINERS, "ppml_hf", r) is not train), None):
        raise PpmlError(
            f"{first.name} is a {kind.name} release and {other.name} a {kind_of(other).name} one. They hold different "
            "things (a summary has totals and no records), so no one model learns from both. Pool each kind by itself."
        )
    options = PoolOptions(test, model, seed, reading, token, compare)
    if out is None:
        return train(opened, options).model
    inputs = [*releases, test, model, reading.get("renaming")]
    with staged(Path(out), LAYOUTS[kind.data], overwrite, inputs) as folder:
        pooled: Pooled = train(opened, options)
        pooled.write(folder)
    say(f"The model is in {out}. Each owner can score it at home with `ppml-hf evaluate`.", headline=True)
    return pooled.model


def _distinct(releases: Sequence[Release], different_people: bool) -> list[Release]:
    """Each group of people once: counted twice, they would pass for a second hospital that agrees with the first."""
    replaced = set()
    for earlier, later in combinations(sorted(releases, key=lambda release: release.record.get("made", "")), 2):
        if earlier.record["id"] == later.record["id"]:
            raise PpmlError(f"{later.name} is the same release as {earlier.name}. Pass it once.")
        sites, periods, accounts = (
            [folded(release.record.get(key) or "") for release in (earlier, later)]
            for key in ("site", "period", "account_id")
        )
        if all(periods) and periods[0] != periods[1]:
            continue
        owners = sites if all(sites) else accounts
        if all(sites) and sites[0] == sites[1] and periods[0] == periods[1]:
            replaced.add(earlier.record["id"])
            say(f"{later.name} replaces {earlier.name}, an earlier release of the site {later.record['site']!r}.")
        elif all(owners) and owners[0] == owners[1] and not different_people:
            raise PpmlError(
                f"{earlier.name} and the later {later.name} are from one {'site' if all(sites) else 'ledger account'}, "
                "so they probably hold the same people, who would count twice. Pool only the later one. If they hold "
                f"different people, pass {argument('different_people', True)}. Owners can say which is the case with "
                f"{argument('site')} and {argument('period')}."
            )
    return [release for release in releases if release.record["id"] not in replaced]
