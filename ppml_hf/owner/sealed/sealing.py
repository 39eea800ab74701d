"""From labelled pictures to a sealed release."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ppml_hf.owner import noise
from ppml_hf.owner.ledger import SHARED_ACCOUNT, Account, Spending
from ppml_hf.owner.pictures.reader import PictureReader
from ppml_hf.owner.pictures.selection import Selection
from ppml_hf.owner.sealed.mechanism import new_seeds, noised_indices
from ppml_hf.public.encrypted.descriptor import COLUMN
from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.models.backbone import Backbone
from ppml_hf.public.pictures import columns
from ppml_hf.public.pictures.columns import UNLABELLED, Classes
from ppml_hf.public.pictures.pixels import plain_pixels
from ppml_hf.public.pictures.sources import Splits
from ppml_hf.public.releases.release import Release
from ppml_hf.public.sealed.codebook import Codebook, codebook_size
from ppml_hf.public.sealed.release import Sealed, to_release
from ppml_hf.public.storage.locations import STOCK_MODEL


@dataclass(frozen=True)
class Labelled:
    """A source's training split, checked before any model is loaded."""

    reader: PictureReader
    label: str
    classes: Classes
    counts: Counter[int]

    @classmethod
    def of(
        cls, name: str, splits: Splits, image_column: str | None, label_column: str | None, **reading: Any
    ) -> "Labelled":
        if "train" not in splits and len(splits) != 1:
            raise PpmlError(f"{name} has no `train` split, only {listing(splits)}.")
        splits = {"train": splits.get("train", next(iter(splits.values())))}
        if COLUMN in columns.features_of(splits["train"]):
            raise PpmlError(f"{name} is already encrypted. Seal the plain pictures.")
        selection = Selection.of(splits, image_column, label_column)
        if (label := selection.label) is None:
            raise PpmlError(
                f"Sealing needs labels. Name their column ({listing(selection.dropped)}) with --label-column."
            )
        classes = selection.classes or Classes.of(splits.values(), label)
        selection = replace(selection, classes=classes)
        counts = Counter(classes.encode(columns.column_values(splits["train"], label)))
        if not counts.keys() - {UNLABELLED}:
            raise PpmlError(f"No picture of {name} has a label.")
        return cls(PictureReader(name, splits, selection, **reading), label, classes, counts)

    @property
    def per_class(self) -> float:
        return float(np.median([count for number, count in self.counts.items() if number != UNLABELLED]))


def codebook_for(backbone: Backbone, epsilon: float) -> Codebook:
    return Codebook(float(epsilon), codebook_size(epsilon), len(backbone.focus))


def seal(source: Labelled, backbone: Backbone, epsilon: float, spending: Spending) -> tuple[Release, Account]:
    """The charge comes after the long pass, which can still fail, and before anything is handed out."""
    codebook, vit = codebook_for(backbone, epsilon), backbone.vit.for_inference()
    seeds, indices, labels = [], [], []
    for batch in source.reader.batches(lambda cell, _, name: plain_pixels(cell, vit.image_size, name), "Sealing"):
        pairs = [pair for pair in zip(batch.results, batch.passed[source.label], strict=True) if pair[1] != UNLABELLED]
        if pairs:
            features = np.einsum("ij,jk->ik", vit.features([pixels for pixels, _ in pairs]), backbone.focus)
            seeds += (fresh := new_seeds(len(pairs)))
            indices += noised_indices(features, fresh, codebook).tolist()
            labels += [label for _, label in pairs]
    if not seeds:
        raise PpmlError(f"{source.reader.source} holds no labelled picture that can be read.")
    account = spending.charge(codebook.epsilon, f"{len(seeds)} sealed pictures")
    order = noise.shuffled_order(len(seeds))
    rows = [seeds[place] for place in order], np.array(indices)[order], np.array(labels)[order]
    sealed = Sealed(codebook, backbone.name, backbone.digest, backbone.directions, source.classes.names, *rows)
    return to_release(sealed), account


def seal_dataset(
    dataset: Any,
    epsilon: float,
    *,
    model: str = STOCK_MODEL,
    image_column: str | None = None,
    label_column: str | None = None,
    account: str = SHARED_ACCOUNT,
    budget: float | None = None,
) -> Any:
    """Charge the ledger, and return a new, shuffled `Dataset` of seeds, indices and labels.

    Each picture is ε-locally differentially private; its label is not protected. Of a `DatasetDict`, the `train`
    split is sealed. `save_release` writes the result for a provider.
    """
    codebook_size(epsilon)
    spending = Spending(account, budget)
    spending.check(epsilon)
    splits = dataset if isinstance(dataset, dict) else {"train": dataset}
    source = Labelled.of("The dataset", splits, image_column, label_column, in_memory=True)
    return seal(source, Backbone.load(str(model)), epsilon, spending)[0].to_dataset()
