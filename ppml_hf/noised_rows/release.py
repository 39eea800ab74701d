"""A table release: its columns, its card, and the checks on one that arrives."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppml_hf.data.tables import values
from ppml_hf.data.tables.rows import ARROW_TYPES, Rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.errors import PpmlError
from ppml_hf.noised_rows.anonymity import Exposure, exposure
from ppml_hf.noised_rows.mechanism import RowNoise
from ppml_hf.privacy import protection
from ppml_hf.privacy.epsilon import epsilon_in_words
from ppml_hf.storage import cards
from ppml_hf.storage.records import checked
from ppml_hf.summaries.kinds import Kind
from ppml_hf.summaries.release import Release

INSTEAD_OF_PLAIN = "Mark columns as sensitive in the schema, or release a summary with `ppml-hf table summarize`."


@dataclass(frozen=True)
class OwnerRows:
    """One owner's rows, and the mechanism that noised them, if any did."""

    rows: Rows
    mechanism: RowNoise | None = None


def to_release(rows: Rows, mechanism: RowNoise, exposed: Exposure) -> Release:
    """`exposed` counts people, which the rows alone no longer allow."""
    schema = mechanism.schema
    columns = {c.name: rows.features[c.name].cast(ARROW_TYPES[str(c.type)], safe=False) for c in schema.released}
    labels = pa.array(schema.outcome.typed_classes).take(rows.labels)
    record = mechanism.to_dict() | {"exposure": asdict(exposed) | {"rare": list(exposed.rare)}}
    return Release.new(KIND.name, pa.table(columns | {schema.label: labels}), record)


def from_release(release: Release, shared: Schema | None = None) -> OwnerRows:
    """Class numbers follow `shared`, so that owners may list their classes in any order."""
    mechanism = RowNoise.from_dict(release.record, f"The record of {release.name}")
    schema, table = mechanism.schema, release.table
    if shared is not None and (difference := shared.difference(schema)):
        raise PpmlError(f"{release.name} does not pool with the first release: {difference}. Owners share one schema.")
    types = {column.name: ARROW_TYPES[str(column.type)] for column in schema.released}
    types[schema.label] = pa.array(schema.outcome.typed_classes).type
    if table.schema != pa.schema(types) or not table.num_rows:
        raise PpmlError(f"The columns of {release.name} are not those of its schema. Sanitize the table again.")
    rows = stored_rows(table, schema, shared)
    shown = sum(pc.is_valid(table[c.name]).to_numpy().astype(int) for c in schema.sensitive)
    expected = min(len(schema.sensitive), 1) if mechanism.spend == "one" else len(schema.sensitive)
    if -1 in np.asarray(rows.labels) or np.any(shown != expected):
        raise PpmlError(f"The rows of {release.name} are not what its mechanism gives. Sanitize the table again.")
    return OwnerRows(rows, mechanism)


def stored_rows(table: pa.Table, schema: Schema, shared: Schema | None = None) -> Rows:
    """A release's rows, from its label and from columns of the types in ARROW_TYPES."""
    features = {
        c.name: table[c.name] if c.type == "category" else table[c.name].cast(pa.float64(), safe=False)
        for c in schema.released
    }
    return Rows(
        pa.table(features), values.codes(table[schema.label].cast(pa.string()), (shared or schema).outcome.classes)
    )


def exposure_of(release: Release) -> Exposure:
    """What the rows show, or more where the record says so, as it counted people."""
    part = from_release(release)
    assert part.mechanism
    seen = exposure(part.rows, part.mechanism.schema)
    stated = checked(release.record.get("exposure", asdict(seen)), Exposure, f"The record of {release.name}")
    rare = tuple(dict.fromkeys([*seen.rare, *stated.rare]))
    return Exposure(seen.k, max(seen.rows, stated.rows), max(seen.unique, stated.unique), rare)


def promise(mechanism: RowNoise) -> list[str]:
    """What ε means for one person, in plain words."""
    if not mechanism.schema.sensitive:
        return mechanism.caveats()
    words = epsilon_in_words(mechanism.epsilon, mechanism.unit, condition="with the same label and clear cells")
    limit = "Between people whose label or clear cells differ there is no such bound, and taking part is not hidden."
    return list(dict.fromkeys([words[0], limit, *words[1:], *mechanism.caveats()]))


def write_release(release: Release, folder: Path) -> None:
    release.write(folder)
    mechanism, total = RowNoise.from_dict(release.record), release.table.num_rows
    schema = mechanism.schema
    columns = [
        (cards.text(c.name), c.role, cards.text(c.type_in_words), mechanism.describe(c) if c.sensitive else "none")
        for c in schema.released
    ]
    tags = ["ppml-hf", "differential-privacy"] if schema.sensitive else ["ppml-hf"]
    noise = "Numbers are clamped to their bounds and get discrete Laplace noise; categories get randomized response. "
    cards.write_card(
        folder,
        {"task_categories": ["tabular-classification"], "tags": tags, **cards.data_files(["train"])},
        "# A table release",
        f"{total:,} shuffled rows with {mechanism}. {noise if schema.sensitive else ''}"
        "Every clear cell is published as it is. `release.json` holds the schema.",
        cards.table(["column", "role", "type", "noise"], [*columns, (cards.text(schema.label), "label", "", "none")]),
        "## What is and is not protected",
        protection.TABLES if schema.sensitive else "",
        *map(cards.text, [*promise(mechanism), *exposure_of(release).caveats(total)]),
        "## Use",
        cards.loading_lines(),
        f"```sh\nppml-hf pool {cards.THIS_REPO} --out model\n```",
    )


def _check_upload(release: Release) -> None:
    if not RowNoise.from_dict(release.record).schema.sensitive:
        raise PpmlError(f"{release.name} has no sensitive column, so its rows are plain. {INSTEAD_OF_PLAIN}")


KIND = Kind("table", protection.TABLES, from_release, write_release, _check_upload)
