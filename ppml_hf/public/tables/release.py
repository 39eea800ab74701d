"""A table release: its columns, its card, and the checks on one that arrives."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppml_hf.public import protection
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.releases.kinds import Kind
from ppml_hf.public.releases.release import Release
from ppml_hf.public.storage import cards
from ppml_hf.public.tables import values
from ppml_hf.public.tables.mechanism import SPENDS, Mechanism
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.schema import Schema

STORED = {"integer": pa.int64(), "real": pa.float64(), "category": pa.string()}


@dataclass(frozen=True)
class OwnerRows:
    """One owner's rows, and the mechanism that noised them, if any did."""

    rows: Rows
    mechanism: Mechanism | None = None


def to_release(rows: Rows, mechanism: Mechanism) -> Release:
    schema = mechanism.schema
    columns = {c.name: rows.features[c.name].cast(STORED[str(c.type)], safe=False) for c in schema.released}
    labels = pa.array(schema.typed_classes).take(rows.labels)
    return Release.new(KIND.name, pa.table(columns | {schema.label: labels}), mechanism.to_dict())


def from_release(release: Release, shared: Schema | None = None) -> OwnerRows:
    """Class numbers follow `shared`, so that owners may list their classes in any order."""
    try:
        mechanism = Mechanism.from_dict(release.record)
    except PpmlError as error:
        raise PpmlError(f"The record of {release.name} is damaged. {error}") from None
    schema, table = mechanism.schema, release.table
    if shared is not None and (difference := shared.difference(schema)):
        raise PpmlError(f"{release.name} does not pool with the first release: {difference}. Owners share one schema.")
    types = {c.name: STORED[str(c.type)] for c in schema.released} | {schema.label: pa.array(schema.typed_classes).type}
    if table.schema != pa.schema(types) or not table.num_rows:
        raise PpmlError(f"The columns of {release.name} are not those of its schema. Sanitize the table again.")
    features = {
        c.name: table[c.name] if c.type == "category" else table[c.name].cast(pa.float64(), safe=False)
        for c in schema.released
    }
    labels = values.codes(table[schema.label].cast(pa.string()), (shared or schema).classes)
    shown = sum(pc.is_valid(table[c.name]).to_numpy().astype(int) for c in schema.sensitive)
    expected = min(len(schema.sensitive), 1) if mechanism.spend == "one" else len(schema.sensitive)
    if (labels < 0).any() or np.any(shown != expected):
        raise PpmlError(f"The rows of {release.name} are not what its mechanism gives. Sanitize the table again.")
    return OwnerRows(Rows(pa.table(features), labels), mechanism)


def write_release(release: Release, folder: Path) -> None:
    release.write(folder)
    mechanism = Mechanism.from_dict(release.record)
    schema = mechanism.schema
    columns = [
        (cards.text(c.name), c.role, c.type, mechanism.describe(c) if c.sensitive else "none") for c in schema.released
    ]
    tags = ["ppml-hf", "differential-privacy"] if schema.sensitive else ["ppml-hf"]
    cards.write_card(
        folder,
        {"task_categories": ["tabular-classification"], "tags": tags, **cards.data_files(["train"])},
        "# A table release",
        f"{release.table.num_rows:,} shuffled rows at ε = {mechanism.epsilon:g} per row: {SPENDS[mechanism.spend]}. "
        "Numbers are clamped to their bounds and get discrete Laplace noise; categories get randomized response. "
        "`release.json` holds the schema.",
        cards.table(["column", "role", "type", "noise"], [*columns, (cards.text(schema.label), "label", "", "none")]),
        "## What is and is not protected",
        protection.TABLES if schema.sensitive else "",
        *map(cards.text, mechanism.caveats()),
        "## Use",
        cards.loading_lines(),
        f"```sh\npython -m ppml_hf.cli.train_ppmd {cards.THIS_REPO} --output_dir model\n```",
    )


def _check_upload(release: Release) -> None:
    if not Mechanism.from_dict(release.record).schema.sensitive:
        raise PpmlError(f"{release.name} has no sensitive column, so its rows are plain. Mark some in the schema.")


KIND = Kind("table", "tables", protection.TABLES, from_release, write_release, _check_upload)
