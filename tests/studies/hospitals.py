"""Made-up hospitals, and a real study among them in one process."""

from itertools import count

import numpy as np
import pandas as pd

from ppml_hf import run_study
from tests.studies.toy import NAMES, Consortium

SCHEMA = """\
version: 1
label: ill
classes: [No, Yes]
positive: Yes
columns:
  patient: {role: person}
  age: {role: sensitive, type: integer, bounds: [0, 110]}
  glucose: {role: sensitive, type: real, bounds: [0, 400]}
"""


def patients(count, seed=0, ill=0.2):
    generator = np.random.default_rng(seed)
    ill = generator.random(count) < ill
    age, glucose = generator.normal(45 + 15 * ill, 10).astype(int), generator.normal(100 + 40 * ill, 18).round(1)
    ids = [f"S{seed}P{number}" for number in range(count)]
    return pd.DataFrame({"patient": ids, "age": age, "glucose": glucose, "ill": np.where(ill, "Yes", "No")})


def hospitals(root, model=None, names=NAMES, people=400, **fields):
    trial = Consortium(
        root, names, SCHEMA, table={"schema": "schema.yaml"} | ({"model": model} if model else {}), **fields
    )
    trial.data = {site: patients(people, seed) for seed, site in enumerate(trial.names)}
    return trial


def conduct(trial, rounds=None, **options):
    """To the end, or until so many rounds are answered and the next is asked."""
    for round in count():
        model = run_study(trial.file, trial.exchange, "model", once=True)
        if model or round - 1 == rounds:
            return model
        trial.join_all(**options)
