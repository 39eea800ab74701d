import json
from pathlib import Path

from PIL import Image

from ppml_hf.workflows.demos import table_summaries


def test_three_clinics_pool_summaries_into_a_model_that_learned_and_the_users_ledger_is_untouched(run, monkeypatch):
    monkeypatch.setattr(table_summaries, "REPEATS", 1)
    monkeypatch.setattr(table_summaries, "EPSILONS", (1.0, 4.0))
    run("demo-clinics", "--out", "out")
    assert [json.loads(file.read_text())["kind"] for file in Path("out").glob("*/release.json")] == [
        "table_summary"
    ] * 3
    assert json.loads(Path("out/model/metrics.json").read_text())["debiased_bayes"]["auc"] > 0.7
    assert Image.open("out/chart.png").width > 500 and not Path("home").exists()
    run("demo-clinics", "--out", "out", fails="--overwrite")
