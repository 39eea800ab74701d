"""Several owners' releases as one training set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppml_hf.public.errors import PpmlError, argument
from ppml_hf.public.models.holdout import held_out
from ppml_hf.public.releases.release import Release
from ppml_hf.public.tables.release import OwnerRows, from_release
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.schema import MAX_VALUES, Column, Schema
from ppml_hf.public.tables.values import spelling

CLEAR_VALUES = 100  # of a clear category, the commonest that become features


def owners_rows(releases: Sequence[Release]) -> list[OwnerRows]:
    parts: list[OwnerRows] = []
    for release in releases:
        parts.append(from_release(release, _schemas(parts)[0] if parts else None))
    return parts


def _schemas(parts: Sequence[OwnerRows]) -> list[Schema]:
    return [part.mechanism.schema for part in parts if part.mechanism]


def pooled_schema(parts: Sequence[OwnerRows]) -> Schema:
    schemas = _schemas(parts)
    by_name = [{column.name: column for column in schema.released} for schema in schemas]
    columns = tuple(_pooled([own[name] for own in by_name], parts) for name in by_name[0])
    positives = {spelling(schema.positive) for schema in schemas if schema.positive is not None}
    if len(positives) > 1:
        raise PpmlError("The releases name different `positive` classes. Owners share one schema.")
    positive = next((name for name in schemas[0].classes if spelling(name) in positives), None)
    return replace(schemas[0], columns=columns, positive=positive)


def _pooled(versions: list[Column], parts: Sequence[OwnerRows]) -> Column:
    first, noised = versions[0], [column for column in versions if column.sensitive]
    role = "sensitive" if noised else "clear"
    if first.type != "category":
        bounds = [bound for column in noised for bound in column.bounds or ()]
        return Column(first.name, role, first.type, (min(bounds), max(bounds)) if bounds else None)
    seen: Counter[str] = Counter()
    for part in parts:
        counts = pc.value_counts(part.rows.features[first.name].drop_null()).to_pylist()
        seen.update({entry["values"].strip(): entry["counts"] for entry in counts if entry["values"].strip()})
    names = [*(value for column in noised for value in column.values), *dict(seen.most_common(CLEAR_VALUES))]
    distinct = {spelling(name): name for name in reversed(names)}
    return Column(first.name, role, "category", values=tuple(sorted(distinct.values())[:MAX_VALUES]))


def joined(parts: Sequence[OwnerRows], schema: Schema) -> Rows:
    names = [column.name for column in schema.released]
    features = pa.concat_tables(part.rows.features.select(names) for part in parts)
    return Rows(features, np.concatenate([np.asarray(part.rows.labels) for part in parts]))


def split_parts(parts: Sequence[OwnerRows], share: float, seed: int) -> tuple[list[OwnerRows], list[OwnerRows]]:
    labels = [np.asarray(part.rows.labels) for part in parts]
    mask = held_out(np.concatenate(labels), share, seed)
    if not mask.any():
        raise PpmlError(f"There are too few rows to hold any out. Pool more releases, or pass {argument('test')}.")
    masks = np.split(mask, np.cumsum([len(own) for own in labels])[:-1])

    def side(held: bool) -> list[OwnerRows]:
        taken = [(part, np.flatnonzero(own == held)) for part, own in zip(parts, masks, strict=True)]
        return [replace(part, rows=part.rows.take(places)) for part, places in taken if len(places)]

    return side(False), side(True)
