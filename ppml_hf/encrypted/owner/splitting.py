"""The test split of `holdout`, in which a picture or a person stays on its side however the source grows.

A side is drawn from an HMAC of the person, or else of the picture, under the key's secret. So it depends on no other
row, and a provider who guesses a patient's number cannot work out that patient's side to confirm the guess.
"""

import hmac
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ppml_hf.data.people import NearIds, person_ids
from ppml_hf.data.pictures.columns import TAG, column_values
from ppml_hf.data.pictures.dataset import Pictures
from ppml_hf.data.pictures.labels import UNLABELLED
from ppml_hf.data.pictures.pixels import encrypted_pixels
from ppml_hf.encrypted.checks import require_people_apart
from ppml_hf.encrypted.descriptor import FOLDS
from ppml_hf.encrypted.owner.key import Key
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.reporting import warn
from ppml_hf.storage.column_names import folded, named_column


def _draw(key: Key, purpose: str, identity: bytes) -> float:
    return int.from_bytes(hmac.digest(key.secret, f"ppml-hf:1:{purpose}:".encode() + identity, "sha256")[:8]) / 2**64


def group_names(cells: Iterable[Any], near_ids: NearIds = None) -> list[str]:
    """Empty where a cell names nobody. Ids that differ in case alone share a side, which can do no harm."""
    return [folded(name or "") for name in person_ids(cells, near_ids).to_pylist()]


def fold_of(key: Key, person: str) -> int | None:
    """All that the provider learns of who is who, so that a split of its own keeps each patient on one side."""
    return int(_draw(key, "fold", person.encode()) * FOLDS) if person else None


@dataclass(frozen=True)
class Holdout:
    key: Key
    share: float
    group: str | None  # the column whose rows stay together

    @classmethod
    def of(cls, pictures: Pictures, key: Key, share: float | None, group: str | None) -> "Holdout | None":
        if share is None:
            if group is not None:
                raise PpmlError(
                    f"{argument('group')} says how {argument('holdout')} divides the pictures. "
                    f"Pass {argument('holdout')} too, such as 0.2."
                )
            if pictures.label and pictures.person is None and len(pictures.splits) == 1:
                pictures.require_people()  # the provider will cut a split of its own
            require_people_apart(pictures)
            return None
        if not 0 < share < 1:
            raise PpmlError(f"{argument('holdout')} is a share between 0 and 1, such as 0.2, not {share}.")
        if "test" in pictures.splits or "train" not in pictures.splits:
            raise PpmlError(
                f"{argument('holdout')} cuts a test split from `train`, but the source has "
                f"{listing(pictures.splits)}. Leave it out."
            )
        require_people_apart(pictures)
        if group is None:
            pictures.require_people()
            return cls(key, share, pictures.person)
        train = pictures.splits["train"]
        group = named_column(
            TAG + group if TAG + group in pictures.tags else group, pictures.features, argument("group")
        )
        holdout, names = cls(key, share, group), group_names(column_values(train, group), pictures.reading.near_ids)
        if "" in names:
            raise PpmlError(f"Row {names.index('') + 1} has no value in the column {group!r}. Fill it in.")
        if pictures.person:
            sides: dict[str, list[Any]] = {"train": [], "test": []}
            for person, name in zip(column_values(train, pictures.person), names, strict=True):
                sides["test" if holdout.takes({}, name) else "train"].append(person)
            require_people_apart(pictures, sides)
        return holdout

    def takes(self, encrypted: dict[str, Any], group: str) -> bool:
        """Whether a row goes to the test split. Its pixels count, so that renaming or relabelling a file does not."""
        if self.group is None:
            identity = b"picture:" + encrypted_pixels(encrypted, self.key.geometry.image_size).tobytes()
        else:
            identity = b"group:" + group.encode()
        return _draw(self.key, "holdout", identity) < self.share

    def check(self, train: int, test: int) -> None:
        if not (train and test):
            units, side = "people or groups" if self.group else "pictures", "train" if train else "test"
            raise PpmlError(
                f"All of the few {units} fell into the {side} split. "
                f"{'Raise' if train else 'Lower'} {argument('holdout')}, or add more."
            )


def point_out_missing_classes(labels: Mapping[str, list[Any]], names: Sequence[str]) -> None:
    """`labels` has each split's class numbers, or lists of findings' numbers."""
    if blank := sum(cell in (None, UNLABELLED) for cell in labels.get("train", ())):
        warn(f"Pictures of the train split that have no label, and that training will leave out: {blank:,}.")
    found = {
        split: {number for cell in cells for number in (cell if isinstance(cell, list) else [cell])}
        - {None, UNLABELLED}
        for split, cells in labels.items()
    }
    found = {split: classes for split, classes in found.items() if classes}
    for split, classes in found.items():
        if missing := sorted(set().union(*found.values()) - classes):
            effect = "A model cannot learn them" if split == "train" else "Its scores will say nothing about them"
            warn(f"The {split} split has no picture of these classes: {listing(names[n] for n in missing)}. {effect}.")
