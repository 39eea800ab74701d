"""Several owners' releases as one training set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ppml_hf.data.tables.dates import DateRule
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import MAX_VALUES, Column, Schema
from ppml_hf.data.tables.values import spelling
from ppml_hf.errors import PpmlError, argument
from ppml_hf.models.holdout import held_out
from ppml_hf.noised_rows.release import OwnerRows, from_release
from ppml_hf.summaries.release import Release

CLEAR_VALUES = 100  # of a clear category, the commonest that are listed, unless the caller has room for more


def owners_rows(releases: Sequence[Release]) -> list[OwnerRows]:
    parts: list[OwnerRows] = []
    for release in releases:
        parts.append(from_release(release, _schemas(parts)[0] if parts else None))
    return parts


def _schemas(parts: Sequence[OwnerRows]) -> list[Schema]:
    return [part.mechanism.schema for part in parts if part.mechanism]


def pooled_schema(parts: Sequence[OwnerRows], most_values: int = CLEAR_VALUES) -> Schema:
    """What any owner marked as read off private rows stays marked."""
    schemas = _schemas(parts)
    by_name = [{column.name: column for column in schema.released} for schema in schemas]
    columns = tuple(_pooled([named[name] for named in by_name], parts, most_values) for name in by_name[0])
    positives = {spelling(schema.positive) for schema in schemas if schema.positive is not None}
    if len(positives) > 1:
        raise PpmlError("The releases name different `positive` classes. Owners share one schema.")
    positive = next((name for name in schemas[0].outcome.classes if spelling(name) in positives), None)
    return replace(schemas[0], columns=columns, positive=positive, from_data=any(s.from_data for s in schemas))


def _pooled(versions: list[Column], parts: Sequence[OwnerRows], most_values: int) -> Column:
    first, noised = versions[0], [column for column in versions if column.sensitive]
    marked = any(column.from_data for column in noised)
    unit = next((column.unit for column in versions if column.unit), None)
    codes = tuple(dict.fromkeys(code for column in versions for code in column.missing))
    column = Column(
        first.name, "clear", first.type, from_data=marked, date=_date_rule(versions), unit=unit, missing=codes
    )
    column = replace(column, label=first.label, value_labels=first.value_labels)
    role = "sensitive" if noised else "clear"
    if first.type != "category":
        bounds = [bound for version in noised for bound in version.bounds or ()]
        return replace(column, role=role, bounds=(min(bounds), max(bounds)) if bounds else None)
    names = [
        *(value for version in noised for value in version.values),
        *_common_values(first.name, parts)[:most_values],
    ]
    distinct: dict[str, str] = {}
    for name in names:
        distinct.setdefault(spelling(name), name)
    return replace(column, role=role, values=tuple(sorted(list(distinct.values())[:MAX_VALUES])))


def _date_rule(versions: list[Column]) -> DateRule | None:
    """It lets the model read raw dates at home. Where owners write dates differently, no order is presumed."""
    rules = [column.date for column in versions if column.date]
    if not rules:
        return None
    alike = all((rule.order, rule.first_year) == (rules[0].order, rules[0].first_year) for rule in rules)
    return rules[0] if alike else replace(rules[0], order=None, first_year=None)


def _common_values(name: str, parts: Sequence[OwnerRows]) -> list[str]:
    """Commonest first. The model's schema lists no value of fewer than k people, which could be someone's name."""
    people: Counter[str] = Counter()
    written: dict[str, str] = {}
    for part in parts:
        for entry in pc.value_counts(part.rows.features[name].drop_null()).to_pylist():
            if key := spelling(entry["values"]):
                people[key] += entry["counts"] // (part.mechanism.rows_per_person if part.mechanism else 1)
                written.setdefault(key, entry["values"].strip())
    least = max(schema.k for schema in _schemas(parts))
    return [written[key] for key, count in people.most_common() if count >= least]


def labels_of(parts: Sequence[OwnerRows]) -> NDArray[np.int64]:
    return np.concatenate([np.asarray(part.rows.labels) for part in parts])


def joined(parts: Sequence[OwnerRows], schema: Schema) -> Rows:
    names = [column.name for column in schema.released]
    return Rows(pa.concat_tables(part.rows.features.select(names) for part in parts), labels_of(parts))


def parts_at(parts: Sequence[OwnerRows], places: NDArray[np.int64]) -> list[OwnerRows]:
    """The rows at these places of the joined table, in its order, and each still with its owner's mechanism."""
    ends = np.cumsum([len(part.rows) for part in parts])
    masks = np.split(np.bincount(places, minlength=ends[-1]) > 0, ends[:-1])
    pairs = zip(parts, masks, strict=True)
    return [replace(part, rows=part.rows.take(np.flatnonzero(mask))) for part, mask in pairs if mask.any()]


def split_parts(parts: Sequence[OwnerRows], share: float, seed: int) -> tuple[list[OwnerRows], list[OwnerRows]]:
    mask = held_out(labels_of(parts), share, seed)
    if not mask.any():
        raise PpmlError(f"There are too few rows to hold any out. Pool more releases, or pass {argument('test')}.")
    return parts_at(parts, np.flatnonzero(~mask)), parts_at(parts, np.flatnonzero(mask))
