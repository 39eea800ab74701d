"""Training and scoring every classifier on releases of rows."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ppml_hf.provider.pooled import Pooled, PoolOptions
from ppml_hf.provider.tables import report
from ppml_hf.provider.tables.classifiers import MOST_ROWS, fit_classifier
from ppml_hf.provider.tables.pool import owners_rows, pooled_schema, split_parts
from ppml_hf.public.models.metrics import Classification
from ppml_hf.public.releases.release import Release
from ppml_hf.public.reporting import progress, say, warn
from ppml_hf.public.tables.models import NAMES, TableModel
from ppml_hf.public.tables.release import OwnerRows
from ppml_hf.public.tables.rows import typed_rows
from ppml_hf.public.tables.source import open_table

TEST_SHARE, MOST_HELD_OUT = 0.2, 50_000


def train_tables(releases: Sequence[Release], options: PoolOptions) -> Pooled:
    parts = owners_rows(releases)
    schema = pooled_schema(parts)
    if options.test is None:
        share = min(TEST_SHARE, MOST_HELD_OUT / sum(len(part.rows) for part in parts))
        training, testing = split_parts(parts, share, options.seed)
    else:
        training, testing = parts, [OwnerRows(typed_rows(open_table(options.test, **options.reading), schema))]
    rows, tested = (sum(len(part.rows) for part in side) for side in (training, testing))
    origin = "held-out released rows, with noise" if options.test is None else "clean rows of the test file"
    scored_on = f"{tested:,} {origin}"
    say(f"Training on {rows:,} rows of {len(parts)} release(s), and scoring on {scored_on}.")
    sampled = [f"{name} on {most:,}" for name, most in MOST_ROWS.items() if rows > most]
    notes = [f"To bound the time, these train on a random sample of rows: {', '.join(sampled)}."] if sampled else []
    for note in notes:
        warn(note)

    classifiers: dict[str, Any] = {}
    model, metrics = TableModel(schema, classifiers, NAMES[0]), {}
    with progress("Training", len(NAMES)) as advance:
        for name in NAMES:
            classifiers[name] = fit_classifier(name, schema, training, options.seed)
            metrics[name] = _scores(model, name, testing)
            advance(1)
    model = replace(model, best=max(NAMES, key=lambda name: metrics[name]["balanced_accuracy"]))
    report.show(model, metrics, scored_on)

    def write(folder: Path) -> None:
        folder.mkdir()
        model.save(folder, scored_on=scored_on, training_rows=rows)
        (folder / "metrics.json").write_text(json.dumps(metrics, indent=2), encoding="utf-8")
        report.draw_comparison(metrics, scored_on, folder / "comparison.png")
        report.write_card(folder, model, parts, metrics, scored_on, notes)

    return Pooled(model, write)


def _scores(model: TableModel, name: str, testing: Sequence[OwnerRows]) -> dict[str, float]:
    scores = Classification().compute(
        predictions=np.concatenate([model.predict(part, name) for part in testing]),
        references=np.concatenate([np.asarray(part.rows.labels) for part in testing]),
        classes=len(model.schema.classes),
        positive=model.schema.positive_number,
    )
    return {score: scores[score] for score in report.SCORES}
