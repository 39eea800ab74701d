"""The pictures of a run: each site's are divided into those to train on and those to score on, then all are joined."""

import hashlib
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from datasets import Dataset, concatenate_datasets, interleave_datasets
from numpy.typing import NDArray

from ppml_hf.data.pictures.columns import column_values
from ppml_hf.encrypted.descriptor import Descriptor
from ppml_hf.encrypted.provider.batches import DRAW, LABEL, PICTURE, content, labelled_rows
from ppml_hf.encrypted.provider.settings import RunArguments
from ppml_hf.encrypted.provider.sites import SiteDataset, merged_classes, open_sites, renumbered, shared_descriptor
from ppml_hf.errors import PpmlError, argument
from ppml_hf.storage.records import Integers

SHUFFLE_BUFFER = 2000  # pictures of a stream that are held in memory to mix them: 300 MB at 224 pixels
DIGESTED = 256  # pictures that go into the digest, as reading all would delay every start


@dataclass(frozen=True)
class TrainingData:
    sites: list[SiteDataset]
    train: Any
    validation: Any
    test: Any  # only where a dataset has a labelled one beside its validation split
    scored_on: str
    classes: list[str]
    digest: str  # tells these training pictures from next month's
    descriptor: Descriptor | None

    @property
    def findings(self) -> bool:
        return self.sites[0].classes.multi_label

    @property
    def streamed(self) -> bool:
        return not isinstance(self.train, Dataset)

    def targets(self, site: SiteDataset | None = None) -> Integers:
        """Of the training pictures, or of a site's whole training split. This reads a stream's whole label column."""
        if site:
            targets = site.classes.targets(column_values(site.splits["train"], site.label))
            return renumbered(targets, site.classes.names, self.classes)
        if self.streamed:
            return np.concatenate([self.targets(site) for site in self.sites])
        return np.array(column_values(self.train, LABEL))

    def counts(self, site: SiteDataset | None = None) -> list[int]:
        """The training pictures of each class or finding."""
        targets = self.targets(site)
        if self.findings:
            return (targets == 1).sum(0).tolist()
        return np.bincount(targets + 1, minlength=len(self.classes) + 1)[1:].tolist()  # the unlabelled are −1


@dataclass(frozen=True)
class _Division:
    train: Any
    validation: Any
    test: Any
    scored_on: str


def load_training_data(
    run: RunArguments, known: Sequence[str] = (), seed: int = 42, token: str | None = None
) -> TrainingData:
    """The classes begin with those that are `known`, whether or not a dataset has them."""
    sites = open_sites(run, token)
    descriptor, classes = shared_descriptor(sites), merged_classes(sites, known)
    parts = [_divide(site, classes, run.validation_share) for site in sites]
    sizes = [site.rows for site in sites]
    train, validation, test = (
        _join([getattr(part, name) for part in parts], sizes, seed) for name in ("train", "validation", "test")
    )
    if validation is None:
        raise PpmlError(
            "There are too few patients or pictures to hold some out for scoring. Add more, or a test split. "
            "If all pictures share an id that names nobody, run `ppml-hf encrypt --per-row`."
        )
    train = _subset(train, run.max_train_samples, seed)
    digest = _digest(train, sizes, descriptor is not None)
    if not isinstance(train, Dataset):
        train = train.shuffle(seed=seed, buffer_size=SHUFFLE_BUFFER)
    validation, test = (_subset(split, run.max_eval_samples, seed) for split in (validation, test))
    scored_on = parts[0].scored_on if len(parts) == 1 else f"the held-out pictures of {len(parts)} datasets"
    return TrainingData(sites, train, validation, test, scored_on, classes, digest, descriptor)


def _divide(site: SiteDataset, classes: list[str], share: float) -> _Division:
    splits = {name: labelled_rows(site, name, classes) for name in site.splits}
    splits = {name: rows for name, rows in splits.items() if _has_rows(rows)}
    if "train" not in splits:
        raise PpmlError(f"No training picture of {site.name} has a label.")
    train = splits.pop("train")
    if not isinstance(train, Dataset):
        _refuse_sorted(train, site)
    if splits:
        name = next(iter(splits))
        return _Division(train, splits.pop(name), splits.get("test"), f"the {name} split")
    kept, scored = _hold_out(labelled_rows(site, "train", classes, draws=True), share)
    return _Division(kept, scored, None, f"about {share:.0%} of the training split, held out")


def _hold_out(train: Any, share: float) -> tuple[Any, Any]:
    if isinstance(train, Dataset):
        held = _held(np.array(column_values(train, DRAW)), np.array(column_values(train, LABEL)), share)
        sides = [train.select(np.flatnonzero(side), keep_in_memory=True) for side in (~held, held)]
    else:
        sides = [
            train.filter(partial(operator.le, share), input_columns=DRAW),  # share <= draw
            train.filter(partial(operator.gt, share), input_columns=DRAW),
        ]
    kept, scored = (side.remove_columns(DRAW) for side in sides)
    if not all(map(_has_rows, sides)):
        return kept, None
    return kept, scored


def _has_rows(split: Any) -> bool:
    """A stream has no length."""
    return next(iter(split), None) is not None


def _held(draws: NDArray[np.float64], targets: Integers, share: float) -> NDArray[np.bool_]:
    """Among a handful of people, a class or all rows can fall on one side. Then whole groups of equal draws move."""
    shows = targets == 1 if targets.ndim == 2 else targets[:, None] == np.unique(targets)
    shows, held = shows[:, shows.any(0)], draws < share
    for rows in shows.T:
        if held[rows].all():
            held &= draws != draws[rows].max()
    if not held.any():
        spare = (draws == draw for draw in np.unique(draws) if shows[draws != draw].any(0).all())
        held = next(spare, held)
    return held


def _join(splits: Sequence[Any], sizes: Sequence[int | None], seed: int) -> Any:
    """Streams take turns in proportion to their sizes, so that no site fills the end of a pass alone."""
    present = [(split, size) for split, size in zip(splits, sizes, strict=True) if split is not None]
    if len(present) < 2:
        return present[0][0] if present else None
    if all(isinstance(split, Dataset) for split, _ in present):
        return concatenate_datasets([split for split, _ in present])
    streams = [split.to_iterable_dataset() if isinstance(split, Dataset) else split for split, _ in present]
    known = [size for _, size in present if size]
    shares = [size / sum(known) for size in known] if len(known) == len(present) else None
    return interleave_datasets(streams, shares, seed, stopping_strategy="all_exhausted_without_replacement")


def _subset(split: Any, most: int | None, seed: int) -> Any:
    if split is None or most is None:
        return split
    if not isinstance(split, Dataset):
        return split.take(most)
    # At random, because many datasets are sorted by class.
    return split.select(np.sort(np.random.default_rng(seed).permutation(len(split))[:most]), keep_in_memory=True)


def _digest(train: Any, sizes: Sequence[int | None], encrypted: bool) -> str:
    """Of all labels and a spread of the pictures; of a stream, of its stated size and first rows."""
    if isinstance(train, Dataset):
        stride = len(train) // DIGESTED + 1
        outline = column_values(train, LABEL)
        sample = (train[row] for row in range(0, len(train), stride))
    else:
        outline, sample = list(sizes), train.take(DIGESTED)
    digest = hashlib.sha256(repr(outline).encode())
    for row in sample:
        digest.update(content(row[PICTURE], encrypted) + str(row[LABEL]).encode())
    return digest.hexdigest()[:16]


def _refuse_sorted(stream: Any, site: SiteDataset) -> None:
    """A model that meets one class after another forgets all but the last."""
    first = [str(row[LABEL]) for row in stream.take(SHUFFLE_BUFFER + 1)]
    one_run_a_class = len(list(groupby(first))) == len(set(first))
    classes_still_to_come = len(set(first)) < len(site.classes.names)
    if len(first) > SHUFFLE_BUFFER and one_run_a_class and classes_still_to_come:
        raise PpmlError(
            f"{site.name} is sorted by class, so it would train badly as a stream. "
            f"Leave out {argument('streaming', True)}, or shuffle it when you encrypt."
        )
