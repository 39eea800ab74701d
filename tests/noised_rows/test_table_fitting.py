"""The classifiers themselves: their arrays, their weights and probabilities, and their memory."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Column, Schema
from ppml_hf.models.tables import predictors
from ppml_hf.models.tables.model import NAMES, TableModel
from ppml_hf.noised_rows.mechanism import RowNoise
from ppml_hf.noised_rows.provider.design import sample
from ppml_hf.noised_rows.provider.pool import pooled_schema
from ppml_hf.noised_rows.provider.training import fit_model
from ppml_hf.noised_rows.release import OwnerRows


def plain(columns, labels):
    """One owner's rows with no noise. Arrays of text are categories."""
    kinds = {name: "category" if cells.dtype.kind == "U" else "real" for name, cells in columns.items()}
    schema = Schema("y", ("0", "1"), tuple(Column(name, "clear", kind) for name, kind in kinds.items()))
    return OwnerRows(Rows(pa.table(columns), labels.astype(np.int64)), RowNoise(schema, 0))


def rare_class(rows, seed):
    generator = np.random.default_rng(seed)
    ill = generator.random(rows) < 0.05
    return plain({f"x{n}": generator.normal(0.88 * ill * (n < 3)) for n in range(8)}, ill)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("classes", [2, 4])
def test_the_arrays_answer_as_scikit_learn_does(classes):
    generator = np.random.default_rng(0)
    labels = generator.integers(classes, size=150)
    x, new = generator.normal(labels[:, None] / 2, size=(150, 4)), generator.normal(size=(200, 4))
    forest = RandomForestClassifier(5, min_samples_leaf=3, random_state=0).fit(x, labels)
    trees = [member.tree_ for member in forest.estimators_]
    arrays = [(t.children_left, t.children_right, t.feature, t.threshold, t.value[:, 0]) for t in trees]
    linear, network = LogisticRegression().fit(x, labels), MLPClassifier((8,), max_iter=20).fit(x, labels)
    ours = predictors.Forest.of(arrays), predictors.Linear.of(linear), predictors.Network.of(network)
    for predictor, theirs in zip(ours, (forest, linear, network), strict=True):
        assert softmax(predictor.scores(new), axis=1) == pytest.approx(theirs.predict_proba(new))
    machine = SVC(gamma=0.3).fit(x, labels)
    scores = predictors.SupportVectors.of(machine, machine.n_support_, 0.3, voting=True).scores(new)
    assert np.array_equal(scores.argmax(1), machine.predict(new))


@pytest.mark.slow
def test_a_class_of_five_percent_is_found_and_keeps_its_prevalence():
    model, test = fit_model([rare_class(1200, 0)], NAMES), rare_class(3000, 1)
    for name in set(NAMES) - {"majority"}:
        answers, probabilities = model.judge(test, name)
        assert balanced_accuracy_score(test.rows.labels, answers) > 0.68, name
        assert probabilities[:, 1].mean() == pytest.approx(model.prevalence[1], abs=0.015), name


@pytest.mark.slow
def test_the_default_follows_the_noise_and_only_a_clear_lead_on_plain_columns():
    first, second = np.random.default_rng(0).normal(size=(2, 400))
    crossed = plain({"a": first, "b": second}, first * second > 0)
    assert fit_model([crossed]).best == "random_forest"
    assert fit_model([plain({"a": first, "b": second}, first + second > 0)]).best == "logistic"
    schema = crossed.mechanism.schema
    noised = replace(schema, columns=tuple(replace(c, role="sensitive", bounds=(-3, 3)) for c in schema.columns))
    assert fit_model([replace(crossed, mechanism=RowNoise(noised, 1))]).best == "debiased_bayes"


@pytest.mark.slow
def test_wide_categories_take_little_memory_and_are_still_learned(tmp_path):
    generator = np.random.default_rng(0)
    codes = generator.integers(1000, size=(5, 22_000))
    whole = plain({f"c{n}": column.astype(str) for n, column in enumerate(codes)}, codes[0] % 2)
    training, test = (replace(whole, rows=whole.rows.take(part)) for part in np.split(np.arange(22_000), [20_000]))
    tracemalloc.start()
    try:
        model = fit_model([training], ["logistic", "knn"])
        assert tracemalloc.get_traced_memory()[1] < 100e6  # one-hot, the matrix alone has 800 MB
    finally:
        tracemalloc.stop()
    model.save_pretrained(tmp_path / "m")
    assert np.mean(TableModel.from_pretrained(tmp_path / "m").classify(test) == test.rows.labels) > 0.99


def test_a_sample_keeps_every_row_of_a_rare_class():
    labels = (np.arange(1000) % 100 == 0).astype(np.int64)
    assert np.bincount(labels[sample(labels, 50, 0)]).tolist() == [40, 10]


def test_the_pooled_schema_lists_no_clear_value_of_fewer_than_k_people():
    notes = np.array(["flu"] * 3 + ["Flu"] * 2 + ["Huntington (Name Three)"] * 4)
    assert pooled_schema([plain({"note": notes}, np.arange(9) % 2)]).columns[0].values == ("flu",)
