import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from datasets import Dataset
from PIL import Image

import ppml_hf
from tests.support.samples import photos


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


def test_a_tables_scores_are_drawn_over_people_and_given_by_group(run, clinics):
    once = pd.read_csv(clinics / "clinic2.csv")
    pd.concat([once] * 4).to_csv("visits.csv", index=False)
    run("evaluate", clinics / "model", "visits.csv", "--by", "sex", "--specificity", 0.8, "--out", "r")
    report, alone = json.loads(Path("r/report.json").read_text()), ppml_hf.evaluate(clinics / "model", once)
    assert np.ptp(report["intervals"]["accuracy"]) == pytest.approx(np.ptp(alone.intervals["accuracy"]), rel=0.35)
    assert {name: group["count"] for name, group in report["groups"].items()} == dict(4 * once.sex.value_counts())
    women = ppml_hf.evaluate(clinics / "model", once[once.sex == "Female"], specificity=0.8).scores
    assert report["groups"]["Female"]["sensitivity_at_specificity"] == women["sensitivity_at_specificity"]


def test_a_patients_pictures_get_one_answer_unless_their_labels_differ(world):
    rows = {"image": list(map(Image.fromarray, photos(12))), "label": ["temple", "flower"] * 6}

    def scored(people, **options):
        pictures = Dataset.from_dict(rows | {"patient_id": people})
        return ppml_hf.evaluate(world / "model", pictures, key=world / "owner.key", **options)

    each, together = scored(list("abcd") * 3, per_row=True), scored(list("abcd") * 3)
    assert together.probabilities == pytest.approx(each.probabilities.reshape(3, 4, 2).mean(0), abs=1e-6)
    mixed = scored(list("abc") * 4)
    assert len(mixed) == 12 and "drawn over 3 people" in " ".join(mixed.remarks)


def test_an_encrypted_training_set_is_not_taken_for_a_test_set(run, world):
    run("encrypt", world / "plain/train", "only", "--key", world / "owner.key")
    run("evaluate", world / "model", "only", "--out", "r", fails="--split train")
