"""From labelled pictures to a summary."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from datasets import Dataset
from numpy.typing import NDArray

from ppml_hf.owner.accounts import Charge
from ppml_hf.owner.gaussian import DEFAULT_DELTA, ExactGaussian, checked_delta, release_terms
from ppml_hf.owner.ledger import SHARED_ACCOUNT, Spending
from ppml_hf.owner.picture_summaries.examples import Examples
from ppml_hf.owner.picture_summaries.measuring import measure
from ppml_hf.owner.pictures.labelled import Labelled, Reading
from ppml_hf.owner.pictures.releasing import Destination, release_pictures
from ppml_hf.public.errors import PpmlError, argument
from ppml_hf.public.models.backbone import Backbone
from ppml_hf.public.models.provenance import Origin
from ppml_hf.public.picture_summaries.release import CLASSES_FROM_DATA, KIND, MAX_CLASSES, to_release
from ppml_hf.public.pictures.sources import Source
from ppml_hf.public.pictures.window import WindowLike
from ppml_hf.public.privacy import checked_epsilon
from ppml_hf.public.releases.release import Release
from ppml_hf.public.reporting import warn
from ppml_hf.public.storage.locations import STOCK_MODEL


@dataclass(frozen=True)
class Summarizing:
    epsilon: float
    delta: float
    classes_from_data: bool
    kind = KIND.name

    def __post_init__(self) -> None:
        checked_epsilon(self.epsilon)
        checked_delta(self.delta)

    def charge(self, unit: str, label: str = "label", count: int = 0) -> Charge:
        return Charge(
            float(self.epsilon), f"a summary of {count:,} pictures", float(self.delta), unit, covered=(label,)
        )

    def choose(self, pictures: Labelled, allowed: NDArray[np.bool_]) -> NDArray[np.bool_]:
        if len(pictures.classes) > MAX_CLASSES:
            raise PpmlError(
                f"A summary has a limit of {MAX_CLASSES:,} classes, and {pictures.label!r} has "
                f"{len(pictures.classes):,}. Pass another {argument('label_column')}, or fewer {argument('classes')}."
            )
        if self.classes_from_data:
            warn(f"{CLASSES_FROM_DATA} To cover it, name a list that all owners agreed on with {argument('classes')}.")
        return allowed

    def release(self, examples: Examples, backbone: Backbone, origin: Origin) -> Release:
        noise = ExactGaussian(self.epsilon, self.delta)
        totals = measure(examples, backbone.samples, backbone.directions, noise)
        return to_release(totals, origin, release_terms(noise), self.classes_from_data)


def summarize_pictures(
    pictures: Source,
    epsilon: float,
    *,
    delta: float = DEFAULT_DELTA,
    classes: Sequence[str] | None = None,
    person: str | None = None,
    model: str | Path = STOCK_MODEL,
    account: str = SHARED_ACCOUNT,
    budget: float | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    holdout: float | None = None,
    window: WindowLike = None,
    image_column: str | None = None,
    label_column: str | None = None,
    skip_bad: bool = False,
    num_proc: int = 1,
    revision: str | None = None,
    model_revision: str | None = None,
    token: str | None = None,
) -> Dataset:
    """Charge the ledger, and return noisy totals over labelled pictures, from which `pool` makes a classifier.

    The summary is (ε, δ)-differentially private for each person, or each picture without `person`. That covers the
    pictures, their labels and their number.

    Args:
        pictures: A `Dataset`, `DatasetDict`, stream, folder or Hub id. Of several splits, `train` is used.
        epsilon: The privacy loss, such as 1 or 4. Smaller protects more.
        delta: The small chance that the bound of ε fails.
        classes: The public list of classes; pictures of others are left out. Without it the list is read off the
            pictures, and the summary says that ε does not cover it.
        person: The column that names each picture's person. It never leaves.
        model: The backbone: a public image model on the Hub or in a folder, which all owners share.
        account: The ledger account that is charged.
        budget: Refuse to pass this total ε. It is remembered.
        out: A folder to write the summary to, as `save_release` would.
        overwrite: Replace an earlier summary at `out`.
        holdout: Keep about this share of the people out, and write their plain pictures to `<out>-holdout`.
        window: For scans of more than 8 bits, the values that become black and white, or "auto".
        image_column: The picture column, where there is a doubt.
        label_column: The label column, where there is a doubt.
        skip_bad: Skip and list unreadable pictures instead of stopping.
        num_proc: Pictures to decode at once.
        revision: The revision of pictures on the Hub.
        model_revision: The revision of a backbone on the Hub.
        token: A Hub token for either.

    Returns:
        A `Dataset` with one row for each class, for `pool`, `save_release`, `push` and `audit`.

    Example:
        >>> summary = ppml_hf.summarize_pictures(pictures, epsilon=4, classes=["flower", "temple"], model="vit")
        >>> len(summary)
        2
    """
    spending = Spending(account, budget)
    mechanism, to = Summarizing(epsilon, delta, classes is None), Destination(out, overwrite, holdout)
    reading = Reading(
        model, classes, person, window, image_column, label_column, skip_bad, num_proc, revision, model_revision, token
    )
    return release_pictures(pictures, reading, mechanism, spending, to).to_dataset()
