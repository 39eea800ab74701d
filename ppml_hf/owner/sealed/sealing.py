"""From labelled pictures to a sealed release."""

from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset
from numpy.typing import NDArray

from ppml_hf.owner.accounts import Charge
from ppml_hf.owner.ledger import SHARED_ACCOUNT, Spending
from ppml_hf.owner.noised_rows import noise
from ppml_hf.owner.picture_summaries.examples import Examples
from ppml_hf.owner.pictures.labelled import Labelled, Reading
from ppml_hf.owner.pictures.releasing import Destination, release_pictures
from ppml_hf.owner.sealed.mechanism import new_seeds, noised_indices
from ppml_hf.public.errors import PpmlError, argument
from ppml_hf.public.models.backbone import Backbone
from ppml_hf.public.models.provenance import Origin
from ppml_hf.public.pictures.sources import Source
from ppml_hf.public.privacy import checked_epsilon
from ppml_hf.public.releases.release import Release
from ppml_hf.public.reporting import progress, say
from ppml_hf.public.sealed.codebook import Codebook, codebook_size
from ppml_hf.public.sealed.release import KIND, Sealed, to_release
from ppml_hf.public.storage.locations import STOCK_MODEL

ROWS_AT_ONCE = 64


@dataclass(frozen=True)
class Sealing:
    """Each person gives at most `rows_per_person` pictures, at that share of ε each, so all of them cost ε."""

    epsilon: float
    rows_per_person: int = 1
    kind = KIND.name

    def __post_init__(self) -> None:
        if not isinstance(self.rows_per_person, Integral) or self.rows_per_person < 1:
            raise PpmlError(f"{argument('rows_per_person')} is a whole number, 1 or more.")
        codebook_size(checked_epsilon(self.epsilon) / self.rows_per_person)

    def codebook(self, width: int) -> Codebook:
        each = float(self.epsilon) / int(self.rows_per_person)
        return Codebook(each, codebook_size(each), width)

    def charge(self, unit: str, label: str = "label", count: int = 0) -> Charge:
        if unit != "person" and self.rows_per_person > 1:
            raise PpmlError(f"{argument('rows_per_person')} needs {argument('person')}, the column that names them.")
        return Charge(float(self.epsilon), f"{count:,} sealed pictures", unit=unit, clear=(label,))

    def choose(self, pictures: Labelled, allowed: NDArray[np.bool_]) -> NDArray[np.bool_]:
        chosen = first_of_each(pictures.people, allowed, self.rows_per_person, noise.shuffled_order(len(allowed)))
        if spare := int(allowed.sum() - chosen.sum()):
            say(
                f"{spare:,} pictures are left out, so that no person has more than {self.rows_per_person}. "
                "A summary would use them all."
            )
        return chosen

    def release(self, examples: Examples, backbone: Backbone, origin: Origin) -> Release:
        codebook, focus, used = self.codebook(backbone.width), backbone.focus(), examples.labels >= 0
        seeds, indices = [], []
        with progress("Sealing", int(used.sum())) as advance:
            for start in range(0, len(used), ROWS_AT_ONCE):
                rows = slice(start, start + ROWS_AT_ONCE)
                features = np.nan_to_num(examples.features[rows][used[rows]]) @ focus.T @ focus
                seeds += (fresh := new_seeds(len(features)))
                indices += noised_indices(features, fresh, codebook).tolist()
                advance(len(features))
        order = noise.shuffled_order(len(seeds))
        shuffled = [seeds[place] for place in order], np.array(indices)[order], examples.labels[used][order]
        terms = float(self.epsilon), int(self.rows_per_person)
        return to_release(Sealed(codebook, origin, len(focus), examples.classes, *shuffled, *terms))


def first_of_each(
    people: NDArray[np.int64], allowed: NDArray[np.bool_], most: int, order: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """A mask of each person's first `most` allowed rows in that order."""
    rows = order[allowed[order]]
    rows = rows[np.argsort(people[rows], kind="stable")]
    rank = np.arange(len(rows)) - np.searchsorted(people[rows], people[rows])
    return np.isin(np.arange(len(allowed)), rows[rank < most])


def seal_dataset(
    dataset: Source,
    epsilon: float,
    *,
    person: str | None = None,
    rows_per_person: int = 1,
    model: str | Path = STOCK_MODEL,
    image_column: str | None = None,
    label_column: str | None = None,
    account: str = SHARED_ACCOUNT,
    budget: float | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    holdout: float | None = None,
    **reading: Any,
) -> Dataset:
    """Charge the ledger, and return a few noised bits of each labelled picture, with its label.

    The pictures are ε-locally differentially private. Their labels and their number are not protected. An owner who
    holds many people's pictures gets a far better model, and hides the labels too, with `summarize_pictures`.

    Args:
        dataset: A `Dataset`, `DatasetDict`, stream, folder or Hub id. Of several splits, `train` is sealed.
        epsilon: The privacy loss for each person, or for each picture without `person`. Smaller protects more.
        person: The column that names each picture's person. It never leaves.
        rows_per_person: Seal at most this many of a person's pictures, drawn at random, each at that share of ε.
        model: The backbone: a public image model on the Hub or in a folder, which all owners share.
        image_column: The picture column, where there is a doubt.
        label_column: The label column, where there is a doubt.
        account: The ledger account that is charged.
        budget: Refuse to pass this total ε. It is remembered.
        out: A folder to write the release to, as `save_release` would.
        overwrite: Replace an earlier sealed release at `out`.
        holdout: Keep about this share of the people out, and write their plain pictures to `<out>-holdout`.
        **reading: `window`, `skip_bad`, `num_proc`, `revision`, `model_revision` and `token`, as for
            `summarize_pictures`.

    Returns:
        A new, shuffled `Dataset` of seeds, indices and labels, for `pool`, `save_release`, `push` and `audit`.

    Example:
        >>> ppml_hf.seal_dataset(pictures, epsilon=4, model="vit").column_names
        ['seed', 'index', 'label']
    """
    spending = Spending(account, budget)
    mechanism, to = Sealing(epsilon, rows_per_person), Destination(out, overwrite, holdout)
    how = Reading(model, person=person, image_column=image_column, label_column=label_column, **reading)
    return release_pictures(dataset, how, mechanism, spending, to).to_dataset()
