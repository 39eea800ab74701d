import json
from pathlib import Path

import pandas as pd
import pytest

from tests.support.guides import blocks, follow
from tests.support.summaries import patients

PAGE = "docs/table-summaries.md"
PLACES = {"clinic A": "a", "clinic B": "b", "clinic C": "c", "the provider": "provider"}


@pytest.mark.slow
def test_the_guide_takes_three_clinics_to_a_useful_model(run):
    for seed, name in enumerate(["a", "b", "c", "exchange"]):
        Path(name).mkdir()
        first = patients(200, seed)
        pd.concat([first, first[:80].assign(crp=first.crp * 1.1)]).to_csv(f"{name}/visits.csv", index=False)
    patients(500, 9).to_csv("a/later.csv", index=False)
    Path("exchange/schema.yaml").write_text(dict(blocks(PAGE))["yaml"])
    _, variables = follow(PAGE, run, PLACES)
    assert json.loads(Path("a/report/report.json").read_text())["balanced_accuracy"] > 0.75
    assert len(pd.read_csv("a/predictions.csv")) == len(variables["chances"]) == 500
