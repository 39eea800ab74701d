"""The pictures of a run: each site's are divided into those to train on and those to score on, then all are joined."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from datasets import Dataset, concatenate_datasets, interleave_datasets

from ppml_hf.provider.encrypted.batches import LABEL, PICTURE, class_numbers, content, labelled_rows
from ppml_hf.provider.encrypted.settings import RunArguments
from ppml_hf.provider.encrypted.sites import Site, merged_classes, open_sites
from ppml_hf.public.encrypted.descriptor import Descriptor
from ppml_hf.public.errors import PpmlError, argument
from ppml_hf.public.models.holdout import is_held_out
from ppml_hf.public.pictures.columns import column_values
from ppml_hf.public.reporting import warn

SHUFFLE_BUFFER = 2000
DIGESTED = 256


@dataclass(frozen=True)
class TrainingData:
    sites: list[Site]
    train: Any
    validation: Any
    test: Any  # only where a dataset has a labelled one beside its validation split
    scored_on: str
    unsplit: list[str]  # the datasets that came with no split to score on
    classes: list[str]
    digest: str  # tells these training pictures from next month's

    @property
    def descriptor(self) -> Descriptor | None:
        return self.sites[0].descriptor

    @property
    def streamed(self) -> bool:
        return not isinstance(self.train, Dataset)

    def counts_at(self, site: Site) -> list[int]:
        """The pictures of each class in a site's training split. This reads a stream's whole label column."""
        numbers = class_numbers(site, self.classes)
        found = Counter(map(numbers.get, column_values(site.splits["train"], site.label)))
        return [found[number] for number in range(len(self.classes))]

    def counts(self) -> list[int]:
        """The training pictures of each class."""
        if self.streamed:
            return np.sum([self.counts_at(site) for site in self.sites], axis=0).tolist()
        return np.bincount(column_values(self.train, LABEL), minlength=len(self.classes)).tolist()


@dataclass(frozen=True)
class _Division:
    train: Any
    validation: Any
    test: Any
    scored_on: str
    cut_here: bool = False


def load_training_data(
    run: RunArguments, known: Sequence[str] = (), seed: int = 42, token: str | None = None
) -> TrainingData:
    """The classes begin with those that are `known`, whether or not a dataset has them."""
    sites = open_sites(run, token)
    classes = merged_classes(sites, known)
    parts = [_divide(site, classes, run.validation_share) for site in sites]
    sizes = [site.rows for site in sites]
    train, validation, test = (
        _join([getattr(part, name) for part in parts], sizes, seed) for name in ("train", "validation", "test")
    )
    if validation is None:
        raise PpmlError("Training needs at least two labelled pictures of one class.")
    train = _subset(train, run.max_train_samples, seed)
    digest = _digest(train, sizes, sites[0].descriptor is not None)
    if not isinstance(train, Dataset):
        _warn_if_sorted(train, classes)
        train = train.shuffle(seed=seed, buffer_size=SHUFFLE_BUFFER)
    validation, test = (_subset(split, run.max_eval_samples, seed) for split in (validation, test))
    scored_on = parts[0].scored_on if len(parts) == 1 else f"the held-out pictures of {len(parts)} datasets"
    unsplit = [site.name for site, part in zip(sites, parts, strict=True) if part.cut_here]
    return TrainingData(sites, train, validation, test, scored_on, unsplit, classes, digest)


def _divide(site: Site, classes: list[str], share: float) -> _Division:
    splits = {name: labelled_rows(site, name, classes) for name in site.splits}
    splits = {name: rows for name, rows in splits.items() if next(iter(rows), None) is not None}
    if "train" not in splits:
        raise PpmlError(f"No training picture of {site.name} has a label.")
    train = splits.pop("train")
    if splits:
        name = next(iter(splits))
        return _Division(train, splits.pop(name), splits.get("test"), f"the {name} split")
    kept, scored = _hold_out(train, share, site.descriptor is not None)
    return _Division(kept, scored, None, f"about {share:.0%} of the training split, held out", cut_here=True)


def _hold_out(train: Any, share: float, encrypted: bool) -> tuple[Any, Any]:
    """A picture's own content picks its side, so that it keeps it when the dataset grows or is shuffled."""

    def is_held(cell: dict[str, Any]) -> bool:
        return is_held_out(content(cell, encrypted), share)

    if not isinstance(train, Dataset):
        kept = train.filter(lambda cell: not is_held(cell), input_columns=PICTURE)
        scored = train.filter(is_held, input_columns=PICTURE)
        return kept, None if next(iter(scored), None) is None else scored
    held = np.array([is_held(cell) for batch in train.iter(64) for cell in batch[PICTURE]])
    labels = np.array(column_values(train, LABEL))
    # Only a handful of pictures can end up all on one side. Then each class keeps one, and one is scored on.
    for label in set(labels[held]) - set(labels[~held]):
        held[np.argmax(labels == label)] = False
    if not held.any() and (sizes := np.bincount(labels)).max() > 1:
        held[np.flatnonzero(labels == sizes.argmax())[-1]] = True
    kept, scored = (train.select(np.flatnonzero(side), keep_in_memory=True) for side in (~held, held))
    return kept, scored if held.any() else None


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
        outline, sample = (
            column_values(train, LABEL),
            (train[row] for row in range(len(train))[:: len(train) // DIGESTED + 1]),
        )
    else:
        outline, sample = list(sizes), train.take(DIGESTED)
    digest = hashlib.sha256(repr(outline).encode())
    for row in sample:
        digest.update(content(row[PICTURE], encrypted) + str(row[LABEL]).encode())
    return digest.hexdigest()[:16]


def _warn_if_sorted(stream: Any, classes: list[str]) -> None:
    first = [row[LABEL] for row in stream.take(SHUFFLE_BUFFER)]
    if len(first) == SHUFFLE_BUFFER and len(set(first)) <= min(len(classes), SHUFFLE_BUFFER // 4) / 2:
        warn(
            "The stream seems sorted by class, and will train badly. "
            f"Drop {argument('streaming', True)}, or shuffle when you encrypt."
        )
