import json
from dataclasses import fields, replace

import numpy as np
import pytest
from msgspec import structs

from benchmarks import comparison
from benchmarks import validation as benchmark
from ppml_hf import PpmlError
from ppml_hf.analyses.owner.answering import answer_at_home
from ppml_hf.privacy.owner.gaussian import SimulatedGaussian
from ppml_hf.storage.reports import page
from ppml_hf.validation.planner import Scale, Validation, plan_validation
from ppml_hf.validation.questions import Locate, Validate
from ppml_hf.validation.report import answer, comparison_sections, held_out_sections
from ppml_hf.validation.site import Validated, ValidationSite
from tests.support.outcomes import people

SCALES = {
    "two": Scale("classes", ["well", "ill"], [0.75, 0.25]),
    "three": Scale("classes", ["a", "b", "c"], [1 / 3] * 3),
    "findings": Scale("findings", ["<mass>", "edema"], [0.25, 0.25]),
    "number": Scale("number", [], [10.0], spread=5.0),
    "survival": Scale("survival", [], [0.5], horizon=10.0),
}


def validated(kind, scored, epsilon, seed=0):
    return benchmark.validated(scored, SCALES[kind], epsilon, seed)


def site_of(kind, scored, late_entry=False):
    outcome = Validated(SCALES[kind].kind, len(SCALES[kind].names), late_entry)
    return ValidationSite(dict, lambda fit: scored, lambda fit: 1, outcome)


def asked(kind):
    """A locating question, and a last one."""
    scale = SCALES[kind]
    edges, marks = np.tile(np.linspace(-3, 3, 7), (len(scale.targets), 1)), np.array([0.0, 1, 9])
    return Locate({}, scale, share=1), Validate({}, scale, edges, marks, share=1)


@pytest.mark.parametrize("case", [case for case in benchmark.CASES if "number" not in case])
def test_bins_do_not_drag_the_ranking_down_and_intervals_hold_the_exact_scores(case):
    scored, scale = benchmark.CASES[case](np.random.default_rng(0), 1500)
    found = benchmark.validated(scored, scale, 20).scores
    for name in {"auc", "concordance"} & found.keys():
        assert found[name].estimate == pytest.approx(scored.scores[name], abs=0.012), name
    determined = {name: score for name, score in found.items() if score.low is not None}
    assert [name for name, score in determined.items() if not score.low <= scored.scores[name] <= score.high] == []


def test_a_spread_too_narrow_for_any_bin_widens_the_interval_but_equal_predictions_do_not():
    scored, scale = benchmark.classes(np.random.default_rng(0), 1000, slope=1e-9, shift=1.3)
    assert benchmark.validated(scored, scale, 4).scores["auc"].high > scored.auc
    scored, scale = benchmark.classes(np.random.default_rng(0), 1000, slope=0, shift=1.3)
    assert benchmark.validated(scored, scale, 4).scores["auc"].high < 0.6


def test_all_rounds_run_the_model_once():
    fits, noise = [], SimulatedGaussian(4, seed=0)
    site = ValidationSite(dict, lambda fit: fits.append(fit) or people("two", 500), len, Validated("classes", 2))
    answer_at_home(plan_validation({}, SCALES["two"], 500, noise.scale(1, 1)), [site], noise)
    assert len(fits) == 1 and noise.left < 1e-6


def test_repeat_visits_weigh_as_in_the_model_and_count_as_one_person():
    rows = people("two", 3000)
    often = np.where(rows.labels == 1, np.arange(3000) // 20, 3000 + np.arange(3000))
    for most_rows in (1, 8):
        scored = replace(rows, people=often, most_rows=most_rows)
        found = benchmark.validated(scored, structs.replace(SCALES["two"], most_rows=most_rows), 200)
        assert found.scores["brier"].estimate == pytest.approx(scored.scores["brier"], abs=0.005)
        assert found.people.estimate == pytest.approx(len(set(often)), abs=3)


def test_scores_at_a_time_name_that_time():
    found = validated("survival", people("survival", 500), 8)
    assert "AUC at time 10" in found.sentence() and json.loads(found.to_json())["time"] == 10


@pytest.mark.parametrize("kind", SCALES)
def test_with_little_noise_the_pooled_scores_are_the_exact_ones(kind):
    scored = people(kind, 6000)
    for name, found in validated(kind, scored, 50).scores.items():
        assert found.estimate == pytest.approx(
            scored.scores[name], abs=0.05 if "calibration" in name else 0.015, rel=0.01
        ), name


@pytest.mark.slow
@pytest.mark.parametrize("kind", SCALES)
def test_intervals_cover_the_true_scores_and_include_the_noise(kind):
    truth = people(kind, 60_000).scores
    runs = [validated(kind, people(kind, 400, seed), 1, seed).scores for seed in range(1, 7)]
    covered = [
        score.low is None or score.low <= truth[name] <= score.high for run in runs for name, score in run.items()
    ]
    name, exact = next(iter(runs[0])), validated(kind, people(kind, 400, 1), 100).scores
    assert np.mean(covered) > 0.85 and runs[0][name].high - runs[0][name].low > 1.2 * (
        exact[name].high - exact[name].low
    )


@pytest.mark.parametrize("kind", SCALES)
@pytest.mark.parametrize("rows", [1, 7])
def test_one_person_moves_the_answer_by_at_most_its_sensitivity(kind, rows):
    lengths = []
    for seed, odd in enumerate([0.0, 1.0, np.nan, np.inf, -1e300, *[None] * 10]):
        scored = people(kind, 1, seed)
        arrays = {
            f.name: np.repeat(value, rows, 0)
            for f in fields(scored)
            if isinstance(value := getattr(scored, f.name), np.ndarray)
        }
        for name in {"probabilities", "predicted", "risks"} & arrays.keys() if odd is not None else ():
            arrays[name][:] = odd
        person = replace(scored, **arrays, people=np.zeros(rows, int))
        if late_entry := kind == "survival" and seed % 2 == 1:
            person = replace(person, entered=person.times / 100)
        for moved in site_of(kind, person, late_entry).answer(asked(kind)):
            lengths.append(np.linalg.norm(moved.values) / moved.sensitivity)
    assert 0.9 < max(lengths) <= 1


@pytest.mark.parametrize("kind", SCALES)
def test_nobody_held_out_gives_a_file_that_claims_nothing(kind):
    found = validated(kind, people(kind, 0), 1)
    assert Validation.from_json(found.to_json().encode()) == found and "NaN" not in found.to_json()
    assert all(score.low is None or score.high - score.low > 0.5 for score in found.scores.values())


def test_the_file_has_the_scores_at_its_top_and_the_page_keeps_names_as_text():
    found = validated("findings", people("findings", 2000), 4)
    assert json.loads(found.to_json())["auc"].keys() == {"estimate", "low", "high"}
    text = page("study", found.sentence(), held_out_sections(found))
    assert "&lt;mass&gt;" in text and "<mass>" not in text and "data:image/png" in text


def test_a_question_for_another_outcome_is_refused():
    with pytest.raises(PpmlError, match="does not fit"):
        site_of("two", None).cost(asked("three")[1])


def test_the_net_benefit_and_its_interval_follow_the_exact_one():
    scored, scale = benchmark.classes(np.random.default_rng(0), 4000, shift=0.7)
    (found,) = benchmark.validated(scored, scale, 8).net_benefit
    for threshold, benefit in zip(found.thresholds, found.benefits, strict=True):
        treated, odds = scored.probabilities[:, 1] > threshold, threshold / (1 - threshold)
        exact = np.mean(treated * np.where(scored.labels, 1, -odds))
        assert benefit.low <= exact <= benefit.high and benefit.estimate == pytest.approx(exact, abs=0.015)


def test_a_difference_is_narrow_only_as_far_as_the_models_agree():
    def width(case):
        found = comparison.compared(*comparison.CASES[case](np.random.default_rng(0), 1000), 20)
        auc, difference = found.first.scores["auc"], found.differences["1"]
        return (difference.high - difference.low) / (auc.high - auc.low)

    assert width("near_identical") < 0.7 and width("unrelated") > 1.3


@pytest.mark.slow
@pytest.mark.parametrize("case", ["seldom_far_apart", "repeat_visits", "three_classes", "survival", "number"])
def test_differences_hold_those_of_the_exact_scores(case):
    scored, scale = comparison.CASES[case](np.random.default_rng(1), 2000)
    found = comparison.compared(scored, scale, 4)
    for place, difference in enumerate(found.differences.values(), 1):
        exact = scored[place].scores[found.score] - scored[0].scores[found.score]
        assert difference.low <= exact <= difference.high < difference.low + 0.2


def test_a_question_for_groups_that_the_study_lacks_is_refused():
    with pytest.raises(PpmlError, match="groups that the study does not have"):
        site_of("two", None).cost(structs.replace(asked("two")[1], by=0, groups=3))


@pytest.mark.parametrize("kind", SCALES)
def test_the_report_of_several_models_is_written_whatever_the_noise_hides(kind):
    found = comparison.compared([people(kind, 5, seed=0)] * 2, SCALES[kind], 0.5)
    assert "better" not in answer(found) and "worse" not in answer(found)
    assert "Ranking" in page("study", "", comparison_sections(found)) and "NaN" not in found.to_json()
