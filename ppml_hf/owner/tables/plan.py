"""Suggesting a schema: which columns are sensitive, by k-anonymity."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import yaml

from ppml_hf.owner.tables.profile import PERSONAL, category_counts, in_order, profile, words
from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.storage.column_names import named_column
from ppml_hf.public.tables import values
from ppml_hf.public.tables.anonymity import Hashes, column_hashes, rows_below
from ppml_hf.public.tables.schema import MAX_VALUES, Column, Schema
from ppml_hf.public.tables.source import Cells

CANDIDATES = 32  # columns weighed at each step, which keeps a wide table quick
HEADING = """\
# A suggestion: read it, edit it, and share it among the owners.
# `from_data: true` marks bounds and values that were read off private rows, which ε does not cover.
# Replace them with public knowledge, then remove the mark.
"""


@dataclass(frozen=True)
class Plan:
    schema: Schema
    reasons: dict[str, str]
    exposed: int  # rows that the clear columns and the label leave in groups of fewer than k
    unlabelled: int

    def to_yaml(self) -> str:
        text = yaml.safe_dump(
            self.schema.to_dict(), sort_keys=False, allow_unicode=True, default_flow_style=None, width=120
        )
        return HEADING + text


def plan_table(
    cells: Cells,
    label: str,
    k: int = 5,
    sensitive: Sequence[str] = (),
    clear: Sequence[str] = (),
    only_named: bool = False,
    all_sensitive: bool = False,
) -> Plan:
    names = cells.table.column_names
    label = named_column(label, names, argument("label"))
    sensitive = [named_column(name, names, argument("sensitive")) for name in sensitive]
    clear = [named_column(name, names, argument("clear")) for name in clear]
    if only_named and all_sensitive:
        raise PpmlError(f"Pass {argument('only_named', True)} or {argument('all_sensitive', True)}, not both.")
    if both := [name for name in sensitive if name in (label, *clear)]:
        raise PpmlError(
            f"{listing(both)} cannot be {argument('sensitive')} and also {argument('clear')} or the label, which is "
            "always clear."
        )
    classes = in_order(category_counts(cells.table[label]))
    if not 2 <= len(classes) <= MAX_VALUES:
        raise PpmlError(f"A label needs from 2 to {MAX_VALUES:,} classes, but {label!r} has {len(classes):,}.")
    labels = values.codes(cells.table[label], classes)

    mark = cells.decimal or values.decimal_mark(cells.table.columns)
    profiles = {name: profile(name, cells, mark, k) for name in names if name != label}
    roles: dict[str, tuple[str, str]] = {}
    for name, found in profiles.items():
        if name in (*sensitive, *clear):
            if found.column is None:
                raise PpmlError(f"{name!r} cannot be released: {found.why_drop}. Do not name it.")
            role = "clear" if name in clear else "sensitive"
            roles[name] = role, f"named with {argument(role)}"
        elif found.why_drop:
            roles[name] = "drop", found.why_drop
        elif all_sensitive or PERSONAL & set(words(name)):
            roles[name] = (
                "sensitive",
                argument("all_sensitive", True) if all_sensitive else "age and sex start as sensitive",
            )

    visible = [name for name in profiles if name not in roles or roles[name][0] == "clear"]
    base, *others = column_hashes([pa.array(labels), *(profiles[name].typed for name in visible)])
    hashes = dict(zip(visible, others, strict=True))
    base = sum((hashes.pop(name) for name in visible if name in roles), base)
    marked = {} if only_named else _greedy(base, hashes, k)
    kept = argument("only_named", True) if only_named else f"it leaves no further row in a group of fewer than {k}"
    roles |= {name: ("sensitive", marked[name]) if name in marked else ("clear", kept) for name in hashes}
    columns = tuple(
        Column(name, "drop")
        if roles[name][0] == "drop" or not found.column
        else replace(found.column, role=roles[name][0])
        for name, found in profiles.items()
    )
    exposed = rows_below(sum((hashes[name] for name in hashes if name not in marked), base), k)
    reasons = {name: roles[name][1] for name in profiles}
    return Plan(Schema(label, classes, columns), reasons, exposed, int(np.sum(labels < 0)))


def _greedy(base: Hashes, hashes: dict[str, Hashes], k: int) -> dict[str, str]:
    """Mark columns until the rest expose no more rows than `base` does alone: the label and the columns named as "
    "clear."""
    left = sorted(hashes, key=lambda name: (-rows_below(base + hashes[name], k), -len(np.unique(hashes[name])), name))
    total, floor, marked = sum(hashes.values(), base), rows_below(base, k), {}
    while (exposed := rows_below(total, k)) > floor:
        after = {name: rows_below(total - hashes[name], k) for name in left[:CANDIDATES]}
        worst = min(after, key=after.__getitem__)
        marked[worst] = f"with it clear, {exposed:,} rows are in groups of fewer than {k}; without, {after[worst]:,}"
        total = total - hashes[worst]
        left.remove(worst)
    return marked
