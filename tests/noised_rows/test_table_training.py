import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from ppml_hf import plan_table
from ppml_hf.models.tables.model import NAMES
from ppml_hf.noised_rows.provider import classifiers
from tests.support.samples import SCHEMA, SHARED, clinic_rows, needs_shared, write_csv

SCORES = ["accuracy", "balanced_accuracy", "precision", "recall", "f1", "auc", "sensitivity", "specificity"]


def metrics(folder="out"):
    return json.loads(Path(folder, "metrics.json").read_text())


def sanitize(run, table, out, schema, epsilon=4, *flags):
    run("table", "sanitize", table, out, "--schema", schema, "--epsilon", epsilon, *flags)


def test_every_classifier_is_scored_and_beats_the_majority(clinics):
    scores = metrics(clinics / "model")
    assert tuple(scores) == NAMES and scores["majority"]["balanced_accuracy"] == 0.5
    for name in set(NAMES) - {"majority"}:
        assert scores[name].keys() >= set(SCORES)
        assert scores[name]["balanced_accuracy"] > 0.75
    card = (clinics / "model/README.md").read_text()
    assert "embed released rows" in card and "held-out released rows" in card


def test_predict_answers_in_row_order_and_needs_no_label(run, clinics):
    rows = clinic_rows(seed=9)
    write_csv(Path("new.csv"), [row[:-1] for row in rows])
    for flags in ([], ["--classifier", "debiased_bayes"], ["--classifier", "random_forest"]):
        answers = json.loads(run("table", "predict", "new.csv", "--model", clinics / "model", "--json", *flags).out)
        assert np.mean([answer == row[-1] for answer, row in zip(answers, rows[1:], strict=True)]) > 0.85
    run("table", "predict", "new.csv", "--model", clinics / "model", "--classifier", "oracle", fails="svm")


@pytest.mark.parametrize(
    ("old", "new", "where"),
    [("integer, bounds", "real, bounds", "'age' is real"), ("No, Yes]", "No, Yes, Maybe]", "Maybe")],
)
def test_a_release_that_differs_is_refused_with_the_place(run, clinics, old, new, where):
    Path("s.yaml").write_text(SCHEMA.replace(old, new))
    sanitize(run, clinics / "clinic1.csv", "odd", "s.yaml")
    run("train_ppmd", clinics / "release0", "odd", "--output_dir", "out", fails=where)
    run("train_ppmd", "odd", shutil.copytree("odd", "copy"), "--output_dir", "out", fails="same release")


def test_owners_choose_their_own_roles_and_class_order(run, clinics, monkeypatch):
    Path("s.yaml").write_text(
        SCHEMA.replace("No, Yes]", "Yes, No]").replace("age: {role: sensitive", "age: {role: clear")
    )
    sanitize(run, clinics / "clinic1.csv", "own", "s.yaml")
    monkeypatch.setitem(classifiers.MOST_ROWS, "svm", 100)
    outcome = run(
        "train_ppmd", clinics / "release0", "own", "--output_dir", "out", "--test_file", clinics / "clinic2.csv"
    )
    assert metrics()["debiased_bayes"]["accuracy"] > 0.9 and "clean rows" in outcome.out and "svm on 100" in outcome.out


@pytest.mark.slow
def test_constant_columns_and_tiny_classes_train(run):
    labels = ["a"] * 20 + ["b"] * 12 + ["c", "c", "d"]
    write_csv(Path("t.csv"), [["age", "flat", "y"], *([str(20 + n % 9), "0", y] for n, y in enumerate(labels))])
    plan_table("t.csv", "y", all_sensitive=True).as_public().save("s.yaml")
    sanitize(run, "t.csv", "r", "s.yaml", 1, "--spend", "one", "--only-named")
    run("train_ppmd", "r", "--output_dir", "out")
    assert metrics()["clear_only"] == metrics()["majority"]


@pytest.mark.slow
def test_the_demo_runs_and_leaves_the_users_ledger_alone(run):
    run("train_ppmd", "--output_dir", "out")
    assert metrics()["debiased_bayes"]["balanced_accuracy"] > 0.6 and not Path("home").exists()


def test_damaged_models_and_hostile_releases_are_refused(run, clinics):
    model = Path(shutil.copytree(clinics / "model", "model"))
    shutil.copyfile(model / "knn.safetensors", model / "svm.safetensors")
    forest = (model / "random_forest.safetensors").read_bytes()
    (model / "random_forest.safetensors").write_bytes(forest[:5000] + bytes(100) + forest[5100:])
    for name in ("svm", "random_forest"):
        run("table", "predict", clinics / "clinic0.csv", "--model", model, "--classifier", name, fails="not loaded")
    release = Path(shutil.copytree(clinics / "release0", "release"))
    (release / "release.json").write_text("!!python/object/apply:open [sprung, w]")
    run("train_ppmd", release, fails="damaged")
    assert not Path("sprung").exists()


@pytest.mark.slow
@needs_shared
def test_the_noise_aware_bayes_learns_adult_with_every_column_sensitive(run):
    from ppml_hf.data.tables.rows import typed_rows
    from ppml_hf.data.tables.source import open_table
    from ppml_hf.noised_rows.bayes import DebiasedBayes
    from ppml_hf.noised_rows.provider.pool import owners_rows, pooled_schema
    from ppml_hf.noised_rows.release import OwnerRows
    from ppml_hf.summaries.kinds import as_release

    train, test = (SHARED / f"tables/adult_{name}.csv" for name in ("train", "test"))
    plan_table(train, "target", all_sensitive=True).as_public().save("s.yaml")
    run("table", "sanitize", test, "r", "--schema", "s.yaml", "--epsilon", 4, fails="--map")
    sanitize(run, train, "r", "s.yaml", 4, "--spend", "one")
    Path("map.yaml").write_text('values: {target: {">50K.": ">50K", "<=50K.": "<=50K"}}')
    schema = pooled_schema(parts := owners_rows([as_release("r")]))
    rows = typed_rows(open_table(test, renaming=Path("map.yaml")), schema)
    predictions = DebiasedBayes.fit(schema, parts).scores(OwnerRows(rows)).argmax(1)
    assert balanced_accuracy_score(rows.labels, predictions) > 0.76
