import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

from ppml_hf.errors import PpmlError
from ppml_hf.models import scores
from ppml_hf.models.evaluation import Evaluation, SurvivalEvaluation
from ppml_hf.models.predictions import csv_bytes, write_answers
from tests.support.outcomes import people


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


def test_a_small_negative_number_stays_a_number():
    assert csv_bytes(["term", "estimate"], [["-e+1", -1.98883e-05]]).split()[1] == b"'-e+1,-1.98883e-05"


def test_a_spreadsheet_runs_no_cell_of_the_predictions():
    kept = {"=id": ["=1+1", " @SUM(A1)", "-2.5", None, "Müller,\n007"]}
    chances = dict.fromkeys(("probability_+x", "probability_-1"), np.full(5, 0.5))
    write_answers(Path("p.csv"), kept, {"prediction": ["+x", -1, "a", "a", "a"], **chances})
    with Path("p.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *lines = csv.reader(file)
    assert header == ["row", "'=id", "prediction", "probability_+x", "probability_-1"]
    assert [line[1] for line in lines] == ["'=1+1", "' @SUM(A1)", "-2.5", "", "Müller,\n007"]
    assert lines[0] == ["1", "'=1+1", "'+x", "0.5", "0.5"] and lines[1][2] == "-1"


def test_the_scores_of_probabilities_agree_with_the_references():
    import statsmodels.api as sm

    scored = people("two", 500)
    truth, chances = scored.labels, scored.probabilities[:, 1]
    logits = np.log(chances / (1 - chances))
    false, true, _ = metrics.roc_curve(truth, chances)
    expected = {
        "brier": metrics.brier_score_loss(truth, chances),
        "calibration_slope": sm.Logit(truth, sm.add_constant(logits)).fit(disp=0).params[1],
        "calibration_intercept": sm.Logit(truth, np.ones(500), offset=logits).fit(disp=0).params[0],
        "sensitivity_at_specificity": true[false <= 0.1].max(),
    }
    assert {name: scored.scores[name] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_the_concordance_is_the_share_of_comparable_pairs_with_ties_and_weights():
    generator = np.random.default_rng(0)
    times, risks, weights = generator.integers(1, 9, (3, 80)).astype(float)
    events = generator.random(80) < 0.6
    pairs = events[:, None] & ((times[:, None] < times) | ((times[:, None] == times) & ~events))
    pairs = pairs * np.outer(weights, weights)
    expected = (pairs * (np.sign(risks[:, None] - risks) + 1) / 2).sum() / pairs.sum()
    assert scores.concordance(times, events, risks, weights) == pytest.approx(expected)


def test_a_right_survival_model_is_calibrated_although_people_are_lost():
    found = people("survival", 20_000).scores
    assert (found["calibration_slope"], found["calibration_intercept"]) == pytest.approx((1, 0), abs=0.06)


def test_late_entry_counts_a_row_from_its_entry_alone():
    generator = np.random.default_rng(0)
    entered, spans, risks = generator.integers(0, 6, (3, 80)).astype(float)
    times, events = entered + spans + 1, generator.random(80) < 0.6
    later = (times[:, None] < times) | ((times[:, None] == times) & ~events)
    pairs = (events & (times <= 5))[:, None] & later & (entered < times[:, None])
    expected = (pairs * (np.sign(risks[:, None] - risks) + 1) / 2).sum() / pairs.sum()
    scored = SurvivalEvaluation(times, events, risks / 6, 5.0, entered)
    assert scored.scores["concordance"] == pytest.approx(expected)


def test_follow_up_that_is_cut_into_rows_of_start_and_stop_scores_as_it_did_whole():
    whole = people("survival", 300)
    cuts = whole.times * np.linspace(0.1, 0.9, 300)
    times, events = np.r_[cuts, whole.times], np.r_[np.zeros(300, bool), whole.events]
    cut = SurvivalEvaluation(times, events, np.tile(whole.risks, 2), whole.horizon, np.r_[np.zeros(300), cuts])
    assert cut.scores == pytest.approx(whole.scores, abs=1e-4)


def test_the_observed_risk_is_kaplan_meiers_with_ties_late_entry_and_events_at_the_horizon():
    generator = np.random.default_rng(1)
    entered, spans = generator.integers(0, 5, (2, 300)).astype(float)
    times, events = entered + spans + 1, generator.random(300) < 0.4
    hazards = [(events & (times == t)).sum() / ((entered < t) & (t <= times)).sum() for t in range(1, 5)]
    scored = SurvivalEvaluation(times, events, np.zeros(300), 4.0, entered)
    assert scored.scores["brier"] == pytest.approx(1 - np.prod(1 - np.array(hazards)))


def test_scores_at_a_time_name_that_time():
    people("survival", 100).save("out")
    text = Path("out/report.html").read_text()
    assert "AUC at time 10" in text and "concordance up to time 10" in text
    assert json.loads(Path("out/report.json").read_text())["time"] == 10


def test_copies_of_a_persons_example_do_not_narrow_the_interval():
    scored = people("two", 100)
    copies = Evaluation.of(
        scored.classes, *(part.repeat(9, 0) for part in (scored.labels, scored.probabilities, scored.predictions))
    )
    named = replace(copies, people=np.arange(100).repeat(9))
    once, by_person, by_row = (np.ptp(each.intervals["auc"]) for each in (scored, named, copies))
    assert by_person == pytest.approx(once, rel=0.2) and by_row < once / 2


def test_five_patients_who_were_all_found_do_not_prove_a_sensitivity_of_100():
    scored = Evaluation.of(["No", "Yes"], [0] * 50 + [1] * 5, [[0.9, 0.1]] * 50 + [[0.1, 0.9]] * 5)
    assert scored.intervals["sensitivity"][0] < 0.6 and scored.intervals["auc"][0] < 0.9


@pytest.mark.parametrize("kind", ["findings", "number", "survival"])
def test_each_kind_of_outcome_has_a_report(kind):
    scored = people(kind, 100)
    scored.save("out")
    report = json.loads(Path("out/report.json").read_text())
    low, high = report["intervals"][scored.HEADLINE]
    assert low < report[scored.HEADLINE] < high and "data:image/png" in Path("out/report.html").read_text()
