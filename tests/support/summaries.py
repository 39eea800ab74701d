"""A clinic whose truth is known, and summaries of it."""

import numpy as np
import pandas as pd

from ppml_hf import Schema
from ppml_hf.data.tables.rows import typed_rows
from ppml_hf.data.tables.source import open_table
from ppml_hf.workflows.forecast.dry_run import class_recalls

RECORD = {
    "version": 1,
    "label": "ill",
    "classes": ["No", "Yes"],
    "positive": "Yes",
    "columns": {
        "patient": {"role": "drop"},
        "age": {"role": "sensitive", "type": "integer", "bounds": [0, 100]},
        "sex": {"role": "sensitive", "type": "category", "values": ["Female", "Male"]},
        "crp": {"role": "clear", "type": "real", "bounds": [0, 500]},
        "ward": {"role": "clear", "type": "category", "values": ["East", "West", "North", "South", "(missing)"]},
    },
}
SCHEMA = Schema.from_dict(RECORD)


def with_columns(**columns):
    """None takes a column out."""
    return Schema.from_dict(RECORD | {"columns": {n: c for n, c in (RECORD["columns"] | columns).items() if c}})


def patients(count, seed=0, prevalence=0.3):
    """The ill are older and have more of a skewed laboratory value. The best rule scores about 86%."""
    generator = np.random.default_rng(seed)
    ill = generator.random(count) < prevalence
    return pd.DataFrame(
        {
            "patient": [f"Hollis {seed}-{number}" for number in range(count)],
            "age": generator.normal(45 + 15 * ill, 10).round().clip(0, 100).astype(int),
            "sex": generator.choice(["Female", "Male"], count),
            "crp": np.exp(generator.normal(1 + 1.5 * ill)).round(2),
            "ward": generator.choice(["East", "West", "North", "South"], count),
            "ill": np.where(ill, "Yes", "No"),
        }
    )


def visits(count, seed=0):
    """A tenth of the people come ten times, and are ill more often: 21% of the rows, and 11% of a typical person's."""
    frequent = patients(count, seed + 1, prevalence=0.32)
    frequent["patient"] = [f"Marlow {seed}-{number // 10}" for number in range(count)]
    return pd.concat([patients(count * 9 // 10, seed, prevalence=0.087), frequent], ignore_index=True)


def typed(frame, schema=SCHEMA):
    return typed_rows(open_table(frame, schema=schema), schema)


def balanced_accuracy(rows, answers):
    return np.nanmean(class_recalls(rows.labels, answers, rows.labels.max() + 1))
