"""Invented patients, so that the demo can show a study's effects beside the true ones."""

import math
from typing import Any

import numpy as np
from pandas import DataFrame

from ppml_hf.data.tables.schema import Schema
from ppml_hf.models.scores import expit

# Each term's step in its own units, and its true odds ratio for that step. Blood pressure does nothing.
TRUE_EFFECTS = {
    "treated=yes": (1, 0.5),
    "age": (10, 3.5),
    "stage=II": (1, 3.0),
    "stage=III": (1, 10.0),
    "smoker=yes": (1, 2.5),
    "albumin": (5, 0.3),
    "pressure": (20, 1.0),
}
TYPICAL_LOG_ODDS = -0.8
INDICATION = {"I": -1.0, "II": 0.2, "III": 1.4}  # by stage, on the log odds of being treated
COLUMNS: dict[str, dict[str, Any]] = {
    "treated": {"type": "category", "values": ["no", "yes"], "label": "new treatment"},
    "age": {"type": "integer", "bounds": [18, 110], "unit": "years"},
    "stage": {"type": "category", "values": ["I", "II", "III"], "label": "tumour stage"},
    "smoker": {"type": "category", "values": ["no", "yes"]},
    "albumin": {"type": "real", "bounds": [10, 70], "unit": "g/L", "label": "serum albumin"},
    "pressure": {"type": "integer", "bounds": [60, 260], "unit": "mmHg", "label": "blood pressure"},
}
SCHEMA = Schema.from_dict(
    {
        "version": 1,
        "label": "relapse",
        "classes": ["no", "yes"],
        "positive": "yes",
        "outcome": {"type": "classes", "label": "relapse within two years"},
        "columns": {name: {"role": "sensitive", **entry} for name, entry in COLUMNS.items()},
    }
)


def invented_patients(count: int, sickness: float, seed: int) -> DataFrame:
    """A clinic's. Its `sickness`, like a patient's stage, raises the odds of both relapse and treatment."""
    generator = np.random.default_rng(seed)
    age = generator.normal(62, 11, count).clip(18, 100).round()
    stage = generator.choice(["I", "II", "III"], count, p=[0.4, 0.35, 0.25])
    terms = {
        "treated=yes": generator.random(count) < expit(sickness + np.array([INDICATION[name] for name in stage])),
        "age": age,
        "stage=II": stage == "II",
        "stage=III": stage == "III",
        "smoker=yes": generator.random(count) < 0.3,
        "albumin": generator.normal(40, 5, count).round(1),
        "pressure": generator.normal(105 + 0.5 * age, 18).round(),
    }
    log_odds = np.sum([terms[name] / step * math.log(ratio) for name, (step, ratio) in TRUE_EFFECTS.items()], axis=0)
    relapse = generator.random(count) < expit(TYPICAL_LOG_ODDS + sickness + log_odds - log_odds.mean())
    answers = {"treated": terms["treated=yes"], "smoker": terms["smoker=yes"], "relapse": relapse}
    numbers = {name: terms[name] for name in ("age", "albumin", "pressure")}
    return DataFrame({**numbers, "stage": stage, **{name: np.where(yes, "yes", "no") for name, yes in answers.items()}})
