"""The datasets of a run, one for each site or delivery: opening them, and checking that they belong together."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset, Image

from ppml_hf.data.pictures import columns
from ppml_hf.data.pictures.dataset import open_pictures
from ppml_hf.data.pictures.labels import UNLABELLED, PictureClasses, places_among
from ppml_hf.data.pictures.options import PictureReading
from ppml_hf.data.pictures.rendering import common
from ppml_hf.data.pictures.sources import Source, Splits, row_count
from ppml_hf.encrypted.checks import require_people_apart
from ppml_hf.encrypted.descriptor import COLUMN, Descriptor, single_descriptor
from ppml_hf.encrypted.provider.settings import RunArguments
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.storage.records import Integers


@dataclass(frozen=True)
class SiteDataset:
    name: str  # for messages on this machine alone
    splits: Splits  # train, and validation and test where it has them
    rows: int | None  # of the training split, where that is known without reading it
    image: str
    label: str
    person: str | None
    classes: PictureClasses
    descriptor: Descriptor | None


def renumbered(site_targets: Integers, names: Sequence[str], classes: Sequence[str]) -> Integers:
    """A site's targets among the run's classes. A finding that the site does not list was not assessed there."""
    places = np.array(places_among(names, classes), np.int64)
    if site_targets.ndim == 1:
        return np.append(places, UNLABELLED)[site_targets]
    targets = np.full((len(site_targets), len(classes)), UNLABELLED)
    targets[:, places] = site_targets
    return targets


def open_sites(run: RunArguments, token: str | None = None) -> list[SiteDataset]:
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
        if site.classes.multi_label != first.classes.multi_label:
            raise PpmlError(
                f"Only one of {first.name} and {site.name} has several findings on a picture. "
                f"To read both as findings, pass {argument('multi_label', True)}."
            )
    return sites


def shared_descriptor(sites: Sequence[SiteDataset]) -> Descriptor | None:
    found = [site.descriptor for site in sites if site.descriptor]
    if not found:
        return None
    rendering = common((descriptor.rendering for descriptor in found), listing(site.name for site in sites))
    return Descriptor(found[0].geometry, found[0].key_id, rendering)


def held(descriptor: Descriptor | None) -> str:
    return f"pictures under {descriptor}" if descriptor else "plain pictures"


def merged_classes(sites: Sequence[SiteDataset], known: Sequence[str] = ()) -> list[str]:
    """Every class once, by name, in the order in which the datasets bring them."""
    names: list[str] = []
    for site in sites:
        site_names = site.classes.names
        new = [name for name, place in zip(site_names, places_among(site_names, names), strict=True) if place is None]
        all_codes = all(map(str.isdecimal, [*names, *site_names]))
        lacks_earlier_ones = len(site_names) - len(new) < len(names)
        recoded = all_codes and bool(new) and lacks_earlier_ones  # such as 1 and 2, after 0 and 1
        if names and (new == site_names or recoded):
            raise PpmlError(
                f"{site.name} has the classes {listing(site_names)}, and the datasets before it {listing(names)}. "
                f"If some mean the same, give them one name. If all differ, list them with {argument('classes')}."
            )
        names += new
    names = [*known, *(name for name, place in zip(names, places_among(names, known), strict=True) if place is None)]
    if len(names) < 2:
        raise PpmlError(f"Training needs two classes or more, but {sites[0].label!r} has: {listing(names)}.")
    return names


def _open(source: Source, number: int, run: RunArguments, token: str | None) -> SiteDataset:
    name = str(source) if isinstance(source, str | Path) else f"Dataset {number}"
    reading = PictureReading(**run.reading, revision=run.dataset_revision, token=token)
    pictures = open_pictures(source, reading, lazy=True, streaming=run.streaming)
    splits, image = dict(pictures.splits), pictures.image
    if "train" not in splits and len(splits) != 1:
        raise PpmlError(f"{name} has no `train` split, only {listing(splits)}.")
    trained = "train" if "train" in splits else next(iter(splits))
    rows, train = row_count({trained: splits[trained]}), splits.pop(trained)
    splits = {"train": train} | {split: splits[split] for split in ("validation", "test") if split in splits}
    label, classes, features = pictures.label, pictures.classes, columns.features_of(train)
    others = columns.other_columns(features, image, pictures.person, pictures.series)
    if label is None and len(others) == 1 and columns.is_integer(features[others[0]]):
        label, classes = others[0], PictureClasses.of(splits.values(), others[0], reading.classes)
    if label is None or classes is None:
        raise PpmlError(f"{name} has no label column (others: {listing(others)}). Pass {argument('label_column')}.")
    if len(splits) == 1 and COLUMN not in features:
        pictures.require_people()
    require_people_apart(pictures)
    splits = {split: part.cast_column(image, Image(decode=False)) for split, part in splits.items()}
    return SiteDataset(name, splits, rows, image, label, pictures.person, classes, _descriptor(splits))


def _descriptor(splits: Splits) -> Descriptor | None:
    if not any(COLUMN in columns.features_of(split) for split in splits.values()):
        return None
    records: set[Any] = set()
    for split in splits.values():
        whole = isinstance(split, Dataset) and COLUMN in split.features
        cells = columns.column_values(split, COLUMN) if whole else [row.get(COLUMN) for row in split.take(1)]
        records.update(cell if isinstance(cell, str) else None for cell in cells)
    return single_descriptor(records)
