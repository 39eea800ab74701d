"""Labels that may not mean what they seem to: −1, several in one cell, and near twins."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.reporting import warn

MINUS_ONE = "-1"
WRITTEN_LIST = re.compile(r"\[[^][]+,[^][]+\]")


def minus_one_is_a_class(splits: list[list[str]], column: str) -> bool:
    """By the Hub's custom −1 means no label. It is a class in the pair −1 and 1, and on a scale that goes lower."""
    among_others = sum(split.count(MINUS_ONE) for split in splits if set(split) - {MINUS_ONE, ""})
    if not among_others:
        return False
    others = {text for split in splits for text in split} - {MINUS_ONE, ""}
    if others <= {"1", "+1"} or any(re.fullmatch(r"-\d+", text) for text in others):
        return True
    warn(
        f"{among_others:,} pictures have -1 in {column!r}, which is taken to mean that they have no label. "
        "If it is a class, give it a name in the source, such as `negative`."
    )
    return False


def _parts(name: str, separators: str) -> frozenset[str]:
    return frozenset(filter(None, (part.strip().casefold() for part in re.split(f"[{separators}]", name))))


def refuse_several(names: Iterable[str], column: str) -> None:
    """`eczema;acne` is two labels if either recurs. A comma is common inside one name, so there all of them must."""
    names = list(names)
    alone = {name.casefold() for name in names}
    recurring = Counter(part for name in names for part in _parts(name, ";|"))
    reordered = Counter(_parts(name, ",") for name in names)
    for name in names:
        parts, by_comma = _parts(name, ";|"), _parts(name, ",")
        if (
            WRITTEN_LIST.fullmatch(name)
            or (len(parts) > 1 and any(recurring[part] > 1 for part in parts))
            or (len(by_comma) > 1 and (by_comma <= alone or reordered[by_comma] > 1))
        ):
            raise PpmlError(
                f"The column {column!r} gives some pictures several labels, such as {name[:80]!r}. A model here learns "
                "one class for each picture: keep the main label, or give the combination one name, such as `a and b`."
            )
    if doubtful := [repr(name) for name in names if len(_parts(name, ";|")) > 1]:
        warn(f"These look like several labels in one cell, and each counts as one class: {listing(doubtful)}.")


def point_out_lookalikes(names: Iterable[str]) -> None:
    """`cat` and `cat.` are likely a slip, but `B` and `B+` are not, so they are never merged."""
    bare = {name: unicodedata.normalize("NFKC", name).casefold().strip(".,;:'\"") for name in names}
    counts = Counter(bare.values())
    if alike := [repr(name) for name in sorted(bare) if counts[bare[name]] > 1]:
        warn(f"These look alike, and count as separate classes: {listing(alike)}. If that is a slip, mend the source.")
