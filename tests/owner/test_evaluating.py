import json
from pathlib import Path

import pandas as pd

import ppml_hf


def test_the_command_scores_tables_and_pictures_as_python_does(run, world, clinics):
    table, key = clinics / "clinic2.csv", world / "owner.key"
    run("evaluate", clinics / "model", table, "--out", "tables")
    run("evaluate", world / "model", world / "plain", "--key", key, "--out", "pictures")
    tables, pictures = (json.loads(Path(name, "report.json").read_text()) for name in ("tables", "pictures"))
    model = ppml_hf.TableModel.from_pretrained(clinics / "model")
    assert tables["confusion"] == ppml_hf.evaluate(model, pd.read_csv(table)).confusion
    assert pictures["confusion"] == ppml_hf.evaluate(world / "model", world / "encrypted").confusion
    assert (tables["classes"]["Yes"]["count"], pictures["classes"]["flower"]["count"]) == (40, 12)


def test_an_option_of_the_other_kind_of_model_is_refused_and_not_ignored(run, world, clinics):
    run("evaluate", clinics / "model", clinics / "clinic2.csv", "--key", "k", "--out", "r", fails="not take --key")
    run("evaluate", world / "model", world / "plain", "--classifier", "svm", "--out", "r", fails="--classifier")
    assert not Path("r").exists()
