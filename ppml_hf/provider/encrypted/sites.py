"""The datasets of a run, one for each site or delivery: opening them, and checking that they belong together."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from datasets import Dataset, Image

from ppml_hf.provider.encrypted.settings import RunArguments
from ppml_hf.public.encrypted.descriptor import COLUMN, Descriptor, single_descriptor
from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.models.class_matching import places_among
from ppml_hf.public.pictures import columns
from ppml_hf.public.pictures.columns import Classes
from ppml_hf.public.pictures.sources import Source, Splits, open_splits, row_count
from ppml_hf.public.pictures.window import require_same_window
from ppml_hf.public.reporting import warn


@dataclass(frozen=True)
class Site:
    name: str  # for messages on this machine alone
    splits: Splits  # train, and validation and test where it has them
    rows: int | None  # of the training split, where that is known without reading it
    image: str
    label: str
    classes: Classes
    descriptor: Descriptor | None


def open_sites(run: RunArguments, token: str | None = None) -> list[Site]:
    if not (sources := run.datasets):
        raise PpmlError(f"There is nothing to train on. Pass {argument('dataset')}, a folder or Hub id.")
    places = [Path(source).resolve() for source in sources if isinstance(source, str | Path)]
    if twice := [place.name for number, place in enumerate(places) if place in places[:number]]:
        raise PpmlError(f"The dataset {twice[0]} is given twice, so its pictures would count twice. Name it once.")
    first, *others = sites = [_open(source, number, run, token) for number, source in enumerate(sources, 1)]
    for site in others:
        if site.descriptor != first.descriptor:
            raise PpmlError(
                f"{first.name} holds {held(first.descriptor)}, but {site.name} holds {held(site.descriptor)}. "
                "One model takes one kind of picture, so all sites must encrypt with the same key."
            )
        if site.descriptor and first.descriptor:
            require_same_window(first.descriptor.window, site.descriptor.window, f"{first.name} and {site.name}")
    return sites


def held(descriptor: Descriptor | None) -> str:
    return f"pictures under {descriptor}" if descriptor else "plain pictures"


def merged_classes(sites: Sequence[Site], known: Sequence[str] = ()) -> list[str]:
    """Every class once, by name, in the order in which the datasets bring them."""
    names = list(known)
    for site in sites:
        places = places_among(site.classes.names, names)
        if names and all(place is None for place in places):
            warn(
                f"{site.name} shares no class with what comes before it: it has {listing(site.classes.names)}, and "
                f"the others are {listing(names)}. If some of these mean the same, give them the same name."
            )
        names += [name for name, place in zip(site.classes.names, places, strict=True) if place is None]
    if len(sites) > 1 and (numbered := [name for name in names if name.isdecimal()]):
        warn(
            f"The classes {listing(numbered)} are merged by these numbers. Check that each means the same at all sites."
        )
    if len(names) < 2:
        raise PpmlError(f"Training needs two classes or more, but {sites[0].label!r} has: {listing(names)}.")
    return names


def _open(source: Source, number: int, run: RunArguments, token: str | None) -> Site:
    name = str(source) if isinstance(source, str | Path) else f"Dataset {number}"
    splits = open_splits(source, run.streaming, revision=run.dataset_revision, token=token)
    if "train" not in splits and len(splits) != 1:
        raise PpmlError(f"{name} has no `train` split, only {listing(splits)}.")
    trained = "train" if "train" in splits else next(iter(splits))
    rows, train = row_count({trained: splits[trained]}), splits.pop(trained)
    splits = {"train": train} | {split: splits[split] for split in ("validation", "test") if split in splits}
    features = columns.features_of(train)
    image = columns.image_column(features, run.image_column)
    label = columns.label_column(features, run.label_column)
    others = columns.other_columns(features, image)
    if label is None and len(others) == 1 and columns.is_integer(features[others[0]]):
        label = others[0]
    if label is None:
        raise PpmlError(f"{name} has no label column (others: {listing(others)}). Pass {argument('label_column')}.")
    splits = {split: pictures.cast_column(image, Image(decode=False)) for split, pictures in splits.items()}
    return Site(name, splits, rows, image, label, Classes.of(splits.values(), label), _descriptor(splits))


def _descriptor(splits: Splits) -> Descriptor | None:
    if not any(COLUMN in columns.features_of(split) for split in splits.values()):
        return None
    records: set[Any] = set()
    for split in splits.values():
        whole = isinstance(split, Dataset) and COLUMN in split.features
        cells = columns.column_values(split, COLUMN) if whole else [row.get(COLUMN) for row in split.take(1)]
        records.update(cell if isinstance(cell, str) else None for cell in cells)
    return single_descriptor(records)
