"""From labelled pictures to a sealed release."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ppml_hf.owner import noise
from ppml_hf.owner.accounts import Charge
from ppml_hf.owner.ledger import SHARED_ACCOUNT, Spending
from ppml_hf.owner.pictures.reader import PictureReader
from ppml_hf.owner.pictures.selection import Selection
from ppml_hf.owner.saving import hand_out
from ppml_hf.owner.sealed.forecast import forecast
from ppml_hf.owner.sealed.mechanism import new_seeds, noised_indices
from ppml_hf.public import protection
from ppml_hf.public.encrypted.descriptor import COLUMN
from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.models.backbone import Backbone
from ppml_hf.public.pictures import columns
from ppml_hf.public.pictures.columns import UNLABELLED, Classes
from ppml_hf.public.pictures.pixels import plain_pixels
from ppml_hf.public.pictures.sources import Splits, open_splits
from ppml_hf.public.releases.release import Release
from ppml_hf.public.reporting import say, warn
from ppml_hf.public.sealed.codebook import Codebook, codebook_size
from ppml_hf.public.sealed.release import Sealed, to_release
from ppml_hf.public.storage import layouts
from ppml_hf.public.storage.locations import STOCK_MODEL
from ppml_hf.public.storage.outputs import check_free, check_outside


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
                "Sealing needs labels. "
                f"Name their column ({listing(selection.dropped)}) with {argument('label_column')}."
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


def _charge(epsilon: float, count: int = 0, label: str = "label") -> Charge:
    return Charge(epsilon, f"{count:,} sealed pictures", unit="picture", clear=(label,))


def seal(source: Labelled, backbone: Backbone, epsilon: float) -> tuple[Release, Charge]:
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
    order = noise.shuffled_order(len(seeds))
    rows = [seeds[place] for place in order], np.array(indices)[order], np.array(labels)[order]
    sealed = Sealed(codebook, backbone.name, backbone.digest, backbone.directions, source.classes.names, *rows)
    return to_release(sealed), _charge(codebook.epsilon, len(seeds), source.label)


def seal_dataset(
    dataset: Any,
    epsilon: float,
    *,
    model: str = STOCK_MODEL,
    image_column: str | None = None,
    label_column: str | None = None,
    account: str = SHARED_ACCOUNT,
    budget: float | None = None,
    skip_bad: bool = False,
) -> Any:
    """Charge the ledger, and return a new, shuffled `Dataset` of seeds, indices and labels.

    Each picture is ε-locally differentially private; its label is not protected. Of a `DatasetDict`, the `train`
    split is sealed. `save_release` writes the result for a provider.
    """
    spending = Spending(account, budget)
    codebook_size(epsilon)
    spending.check(_charge(epsilon))
    splits = dataset if isinstance(dataset, dict) else {"train": dataset}
    source = Labelled.of("The dataset", splits, image_column, label_column, skip_bad=skip_bad, in_memory=True)
    return hand_out(lambda: seal(source, Backbone.load(str(model)), epsilon), spending).to_dataset()


def seal_source(
    source: str,
    out: Path,
    epsilon: float,
    model: str,
    spending: Spending,
    overwrite: bool = False,
    **reading: Any,
) -> None:
    """Seal pictures on disk or on the Hub into a folder."""
    inputs = [source, model, str(spending.ledger.path)]
    codebook_size(epsilon)
    check_free(out, layouts.RELEASE, overwrite, inputs)
    check_outside(out, source)
    spending.check(_charge(epsilon))
    splits = open_splits(source)
    pictures = Labelled.of(source, splits, **reading)
    backbone = Backbone.load(model)
    if len(splits) > 1:
        say(f"Only the training split is sealed. Left out: {listing(name for name in splits if name != 'train')}.")
    if unlabelled := pictures.counts[-1]:
        warn(f"{unlabelled:,} pictures have no label, and are left out.")
    say(forecast(pictures.per_class, codebook_for(backbone, epsilon)))
    if spending.dry_run:
        say(spending.preview(_charge(epsilon, pictures.counts.total(), pictures.label)), headline=True)
        return
    hand_out(lambda: seal(pictures, backbone, epsilon), spending, out, overwrite, inputs)
    if skipped := pictures.reader.skipped:
        warn("\n  ".join([f"Skipped {len(skipped)}:", *skipped]))
    warn(protection.SEALED)
