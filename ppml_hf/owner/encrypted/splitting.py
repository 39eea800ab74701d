"""The test split of `holdout`, in which a picture or a person stays on its side however the source grows.

A side is drawn from an HMAC of the person, or else of the picture, under the key's secret. So it depends on no other
row, and a provider who guesses a patient's number cannot work out that patient's side to confirm the guess.
"""

import hmac
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ppml_hf.owner.encrypted.key import Key
from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.pictures.columns import UNLABELLED, column_values, features_of
from ppml_hf.public.pictures.pixels import encrypted_pixels
from ppml_hf.public.pictures.sources import Splits
from ppml_hf.public.reporting import warn
from ppml_hf.public.storage.column_names import folded, named_column


@dataclass(frozen=True)
class Holdout:
    key: Key
    share: float
    group: str | None

    @classmethod
    def of(cls, splits: Splits, key: Key, share: float | None, group: str | None) -> "Holdout | None":
        if share is None:
            if group is not None:
                raise PpmlError(
                    f"{argument('group')} says how {argument('holdout')} divides the pictures. "
                    f"Pass {argument('holdout')} too, such as 0.2."
                )
            return None
        if not 0 < share < 1:
            raise PpmlError(f"{argument('holdout')} is a share between 0 and 1, such as 0.2, not {share}.")
        if "test" in splits or "train" not in splits:
            raise PpmlError(
                f"{argument('holdout')} cuts a test split from `train`, but the source has {listing(splits)}. "
                "Leave it out."
            )
        if group is not None:
            group = named_column(group, features_of(splits["train"]), argument("group"))
            names = list(map(_group_name, column_values(splits["train"], group)))
            if "" in names:
                raise PpmlError(f"Row {names.index('') + 1} has no value in the column {group!r}. Fill it in.")
        return cls(key, share, group)

    def takes(self, encrypted: dict[str, Any], group: object) -> bool:
        """Whether a row goes to the test split. Its pixels count, so that renaming or relabelling a file does not."""
        if self.group is None:
            identity = b"picture:" + encrypted_pixels(encrypted, self.key.geometry.image_size).tobytes()
        else:
            identity = b"group:" + _group_name(group).encode()
        draw = hmac.digest(self.key.secret, b"ppml-hf:1:holdout:" + identity, "sha256")
        return int.from_bytes(draw[:8]) < self.share * 2**64

    def check(self, train: int, test: int) -> None:
        units = "groups" if self.group else "pictures"
        if not train:
            raise PpmlError(f"All of the few {units} fell into the test split. Lower {argument('holdout')}.")
        if not test:
            warn(
                f"There is no test split: each of the {units} goes there with a chance of {self.share:.0%}, and none "
                f"of these few did. Raise {argument('holdout')}, or add {units}."
            )


def _group_name(cell: object) -> str:
    """One gap in a table turns its whole numbers into 7.0, which must not move patient 7."""
    if isinstance(cell, float):
        cell = None if cell != cell else int(cell) if cell.is_integer() else cell
    return "" if cell is None else folded(str(cell))


def point_out_missing_classes(labels: Mapping[str, Counter[Any]], names: Sequence[str] | None) -> None:
    """`labels` counts each split's stored labels, and `names` spells them where they are class numbers."""
    if blank := sum(labels.get("train", Counter())[label] for label in (None, *([UNLABELLED] if names else []))):
        warn(f"Pictures of the train split that have no label, and that training will leave out: {blank:,}.")
    found = {split: set(counts) - {None, UNLABELLED if names else None} for split, counts in labels.items()}
    found = {split: classes for split, classes in found.items() if classes - {UNLABELLED}}
    for split, classes in found.items():
        if missing := sorted(set().union(*found.values()) - classes):
            effect = "A model cannot learn them" if split == "train" else "Its scores will say nothing about them"
            spelled = (names[label] if names else label for label in missing)
            warn(f"The {split} split has no picture of these classes: {listing(spelled)}. {effect}.")
