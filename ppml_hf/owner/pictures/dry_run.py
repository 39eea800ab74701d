"""Looking before spending: the dry run of `summarize` and `seal`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppml_hf.owner.gaussian import DEFAULT_DELTA, checked_delta
from ppml_hf.owner.ledger import Spending
from ppml_hf.owner.pictures.labelled import Labelled, Reading
from ppml_hf.owner.pictures.releasing import Destination, Mechanism, check_first, examples_of
from ppml_hf.owner.pictures.simulation import FOLDS, PLAIN, simulate
from ppml_hf.owner.sealed.sealing import Sealing
from ppml_hf.public.pictures.sources import Source
from ppml_hf.public.privacy import checked_epsilon
from ppml_hf.public.reporting import say, show_table, warn
from ppml_hf.public.storage.locations import STOCK_MODEL

EPSILONS = (1.0, 2.0, 4.0, 8.0)
FEW = 20  # pictures of a class, below which its recall says little


def forecast_pictures(
    pictures: Source,
    epsilons: Sequence[float] = EPSILONS,
    *,
    delta: float = DEFAULT_DELTA,
    classes: Sequence[str] | None = None,
    person: str | None = None,
    rows_per_person: int = 1,
    model: str | Path = STOCK_MODEL,
    keep_features: bool = True,
    **reading: Any,
) -> pd.DataFrame:
    """Simulate a summary and sealing on your own pictures, and return how well each class would be recognised.

    Nothing is spent or released. The figures are computed from private pictures with no protection, so keep them.

    Args:
        pictures: As for `summarize_pictures`, and so are `delta`, `classes`, `person` and `model`.
        epsilons: The privacy losses to try.
        rows_per_person: As for `seal_dataset`.
        keep_features: Keep the backbone's features in your private folder for a week, so that the real run is quick.
        **reading: `window`, `image_column`, `label_column`, `skip_bad`, `num_proc`, `revision`, `model_revision` and
            `token`, as for `summarize_pictures`.

    Returns:
        A row for each `method` ("summary", "sealed" and "no privacy") and `epsilon`, with `balanced_accuracy` and a
        `recall_<name>` for each class, from 0 to 1. It is empty for fewer than two classes or five people.

    Example:
        >>> ppml_hf.forecast_pictures(pictures, [4], model="vit")["method"].tolist()
        ['summary', 'sealed', 'no privacy']
    """
    epsilons, delta = sorted({checked_epsilon(own) for own in epsilons}), checked_delta(delta)
    how = Reading(model, classes, person, **reading)
    Sealing(1, rows_per_person).charge(how.unit)
    source = Labelled.of(pictures, how)
    with examples_of(source, source.labels >= 0, how, keep_features) as (examples, backbone):
        return simulate(examples, backbone, epsilons, delta, rows_per_person)


def dry_run(
    source: Source,
    reading: Reading,
    mechanism: Mechanism,
    spending: Spending,
    to: Destination,
    keep_features: bool = True,
) -> None:
    """Make every check of the real run, and show the forecast around its ε."""
    check_first(source, reading, mechanism, spending, to)
    pictures, share = Labelled.of(source, reading), 1 - (to.holdout or 0)
    count = round(share * mechanism.choose(pictures, pictures.labels >= 0).sum())
    charge = mechanism.charge(reading.unit, pictures.label, count)
    most = mechanism.rows_per_person if isinstance(mechanism, Sealing) else 1
    with examples_of(pictures, pictures.labels >= 0, reading, keep_features) as (examples, backbone):
        table = simulate(
            examples, backbone, sorted({*EPSILONS, charge.epsilon}), charge.delta or DEFAULT_DELTA, most, share
        )
        _show(
            table,
            pictures.classes,
            np.bincount(examples.labels[examples.labels >= 0], minlength=len(pictures.classes)).tolist(),
        )
    say(spending.preview(charge), headline=True)


def _show(table: pd.DataFrame, classes: list[str], counts: list[int]) -> None:
    if table.empty:
        warn(f"No forecast can be made: that needs pictures of two classes, and of {FOLDS} people or more.")
        return
    say(
        "Recall is the share of a class's pictures that a model from your release alone would recognise, and balanced "
        f"accuracy is its mean over the classes. Guessing gives {1 / len(classes):.0%}. Other owners will add to it."
    )
    rows = [
        [method, "" if method == PLAIN else f"{epsilon:g}", *("-" if np.isnan(own) else f"{own:.0%}" for own in scores)]
        for method, epsilon, *scores in table.itertuples(index=False)
    ]
    show_table(["method", "ε", "balanced", *classes], [*rows, ["pictures", "", f"{sum(counts):,}", *counts]])
    if any(0 < count < FEW for count in counts):
        say(f"The recall of a class with under {FEW} pictures is very uncertain.")
    say("These figures come from your private pictures, with no protection. Keep them to yourself.")
