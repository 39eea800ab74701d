"""Who is who: the one rule for people's ids, in tables and beside pictures.

Two records are one person's where their ids are the same text. Merging by spelling could join two people, and then one
of them would change the other's weight. Keeping spellings apart could split a person, who would then count twice. So
ids that nearly match are refused until the owner says which they are.
"""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ppml_hf.data.tables import values
from ppml_hf.errors import PpmlError, argument

NearIds = Literal["same", "different"] | None
ROUNDED = r"(?i)^\d[.,]\d+e\+\d+$"  # what a spreadsheet or a float leaves of a long number


def person_ids(cells: Iterable[Any], near_ids: NearIds = None) -> pa.Array:
    """Each cell as text, whatever the others hold, and null where it names nobody."""
    if near_ids not in (None, "same", "different"):
        raise PpmlError(f"{argument('near_ids')} is `same` or `different`.")
    text = values.as_text(cells)
    if near_ids != "same" and pc.all(pc.ascii_is_decimal(text)).as_py():
        return text
    texts, places = values.distinct(text)
    texts = pc.if_else(pc.is_in(pc.utf8_lower(texts), pa.array(values.MISSING)), None, texts)
    return (_loosely(texts) if near_ids == "same" else texts).take(places)


def person_numbers(cells: Iterable[Any], where: str, near_ids: NearIds = None) -> NDArray[np.int64]:
    """From 0 in the order of first appearance, and -1 for nobody. `where` names the ids in a refusal."""
    people = person_ids(cells, near_ids).dictionary_encode()
    require_distinct(people.dictionary, where, near_ids)
    return people.indices.cast(pa.int64()).fill_null(-1).to_numpy()


def require_distinct(ids: pa.Array | pa.ChunkedArray, where: str, near_ids: NearIds) -> None:
    """Refuse `ids`, as `person_ids` gives them, where they leave a doubt about who is who."""
    padded = pc.and_(pc.starts_with(ids, "0"), pc.not_equal(ids, "0"))
    if pc.all(pc.and_not(pc.ascii_is_decimal(ids), padded)).as_py() is not False:
        return  # plain numbers have one spelling
    ids = pc.unique(ids)
    if pc.any(pc.match_substring_regex(ids, ROUNDED)).as_py():
        raise PpmlError(
            f"Some ids in {where} are rounded numbers, such as 1.23E+17, so different people may share one. "
            "Export or read the column as text."
        )
    if near_ids is None and (surplus := len(ids) - len(pc.unique(_loosely(ids)))):
        raise PpmlError(
            f"{surplus:,} id(s) in {where} nearly match another, as P001 does p001, P 001 and P1. "
            f"If such ids are one person, spell them alike or pass {argument('near_ids', 'same')}. "
            f"If they are different people, pass {argument('near_ids', 'different')}."
        )


def _loosely(ids: pa.Array) -> pa.Array:
    """Without case, spaces, a final .0, leading zeros, and separators but those between digits: 1-11 is not 11-1."""
    ids = pc.utf8_lower(pc.utf8_normalize(ids, "NFKC"))
    for pattern, kept in (
        (r"\s+|\.0$", ""),
        (r"[-_/.]+", "-"),
        (r"(\pL)-|-(\pL)", r"\1\2"),
        (r"(^|\D)0+(\d)", r"\1\2"),
    ):
        ids = pc.replace_substring_regex(ids, pattern, kept)
    return ids
