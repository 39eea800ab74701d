"""Invented rows that follow the pooled summaries, and the dataset that says what they are."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from ppml_hf.analyses.histograms.provider.population import Population
from ppml_hf.data.tables.rows import ARROW_TYPES, Rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.storage import cards
from ppml_hf.storage.shards import ShardWriter

FOLDER = "synthetic"
FEWEST_ROWS, MOST_ROWS, MOST_CELLS = 4000, 20_000, 1_500_000
RAREST_CLASS = 500  # the rows that it should get, if the limits allow


def synthetic_rows(population: Population, generator: np.random.Generator) -> Rows:
    """The classes have their estimated shares, and at least ten rows each."""
    wanted = max(population.census.people.sum(), RAREST_CLASS / population.prevalence.min())
    count = max(FEWEST_ROWS, min(wanted, MOST_ROWS, MOST_CELLS / len(population.shares)))
    sizes = np.rint(count * population.prevalence).astype(int).clip(10)
    return population.rows(generator.permutation(np.repeat(np.arange(len(sizes)), sizes)), generator)


def synthetic_files(rows: Rows, schema: Schema, notes: Sequence[str]) -> dict[str, bytes]:
    """The dataset and its card, by their paths in a model's folder."""
    columns = {c.name: rows.features[c.name].cast(ARROW_TYPES[str(c.type)]) for c in schema.released}
    table = pa.table(columns | {schema.label: pa.array(schema.outcome.typed_classes).take(rows.labels)})
    table = table.replace_schema_metadata({"ppml-synthetic": "Invented rows. None is a person."})
    tags = ["ppml-hf", "synthetic", "differential-privacy"]
    with TemporaryDirectory() as scratch:
        writer = ShardWriter(folder := Path(scratch, FOLDER), "train", table.schema, "zstd")
        writer.write(table)
        writer.finish()
        cards.write_card(
            folder,
            {"task_categories": ["tabular-classification"], "tags": tags, **cards.data_files(["train"])},
            f"# Synthetic rows, by {cards.text(schema.label)}",
            f"These {len(rows):,} rows are **synthetic: none is a person**. They were drawn at random from a "
            "statistical model of the owners' noisy totals, so using or publishing them costs no further ε.",
            "They are made for training classifiers. Their number says nothing about how many people there are. "
            "Differences between the classes are shrunk where the noise hid them, and relations between columns are "
            "kept only where the tables were large enough to measure them. A score or a statistical test on these "
            "rows is no finding about real people.",
            *notes,
            "## Use",
            cards.loading_lines(),
        )
        return {file.relative_to(scratch).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
