import csv
import json
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

from ppml_hf.public.errors import PpmlError
from ppml_hf.public.models.evaluation import Evaluation
from ppml_hf.public.models.predictions import write_predictions


def test_the_report_agrees_with_scikit_learn_and_names_stay_text():
    generator = np.random.default_rng(0)
    labels = generator.integers(3, size=200)
    chances = generator.dirichlet(np.ones(3), 200) / 1.25 + np.eye(3)[labels] / 5
    Evaluation.of(["<script>", "$\\x$", "肺炎"], labels, chances).save("out")
    report, answers = json.loads(Path("out/report.json").read_text()), chances.argmax(1)
    assert report["auc"] == pytest.approx(metrics.roc_auc_score(labels, chances, multi_class="ovr", average="macro"))
    assert report["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(labels, answers))
    assert report["confusion"] == metrics.confusion_matrix(labels, answers).tolist()
    precision = metrics.precision_score(labels, answers, average=None)[2]
    assert report["classes"]["肺炎"]["precision"] == pytest.approx(precision)
    page = Path("out/report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and "data:image/png" in page


def test_sensitivity_follows_the_positive_class_and_an_absent_class_has_no_score():
    chances = [[0.9, 0.1], [0.4, 0.6], [0.2, 0.8]]
    scores = Evaluation.of(["ill", "well"], [0, 0, 1], chances, positive=0).scores
    assert (scores["sensitivity"], scores["specificity"]) == (0.5, 1)
    alone = Evaluation.of(["No", "Yes"], [0, 0, 0], chances)
    alone.save("out")
    assert alone.auc is None and alone.scores["sensitivity"] is None
    with pytest.raises(PpmlError, match="number of a class"):
        Evaluation.of(["No", "Yes"], [0, -1, 0], chances)


def test_a_spreadsheet_runs_no_cell_of_the_predictions():
    kept = {"=id": ["=1+1", " @SUM(A1)", "-2.5", None, "Müller,\n007"]}
    write_predictions(Path("p.csv"), kept, ["+x", -1, "a", "a", "a"], ["+x", -1], np.full((5, 2), 0.5))
    with Path("p.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *lines = csv.reader(file)
    assert header == ["row", "'=id", "prediction", "probability_+x", "probability_-1"]
    assert [line[1] for line in lines] == ["'=1+1", "' @SUM(A1)", "-2.5", "", "Müller,\n007"]
    assert lines[0] == ["1", "'=1+1", "'+x", "0.5", "0.5"] and lines[1][2] == "-1"
