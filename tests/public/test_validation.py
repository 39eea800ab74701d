import json
from dataclasses import fields, replace

import numpy as np
import pytest

from ppml_hf import PpmlError
from ppml_hf.owner.answering import answer_at_home
from ppml_hf.owner.gaussian import SimulatedGaussian
from ppml_hf.owner.validation import ValidationSite
from ppml_hf.public.reports import page
from ppml_hf.public.validation import Scale, Validate, Validation, plan_validation
from tests.support.outcomes import people

SCALES = {
    "two": Scale("classes", ["well", "ill"], [0.75, 0.25]),
    "three": Scale("classes", ["a", "b", "c"], [1 / 3] * 3),
    "findings": Scale("findings", ["<mass>", "edema"], [0.25, 0.25]),
    "number": Scale("number", [], [10.0], spread=5.0),
    "survival": Scale("survival", [], [0.5], horizon=10.0),
}


def validated(kind, own, epsilon, seed=0):
    noise = SimulatedGaussian(epsilon, seed=seed, sites=10, colluders=1)
    planner = plan_validation({}, SCALES[kind], len(own), noise.scale(1, 1))
    return answer_at_home(planner, [ValidationSite(dict, lambda fit: own)], noise)


@pytest.mark.parametrize("kind", SCALES)
def test_with_little_noise_the_pooled_scores_are_the_exact_ones(kind):
    own = people(kind, 6000)
    for name, found in validated(kind, own, 50).scores.items():
        assert found.estimate == pytest.approx(
            own.scores[name], abs=0.05 if "calibration" in name else 0.015, rel=0.01
        ), name


@pytest.mark.slow
@pytest.mark.parametrize("kind", SCALES)
def test_intervals_cover_the_true_scores_and_include_the_noise(kind):
    truth = people(kind, 60_000).scores
    runs = [validated(kind, people(kind, 400, seed), 1, seed).scores for seed in range(1, 7)]
    covered = [own.low is None or own.low <= truth[name] <= own.high for run in runs for name, own in run.items()]
    name, exact = next(iter(runs[0])), validated(kind, people(kind, 400, 1), 100).scores
    assert np.mean(covered) > 0.85 and runs[0][name].high - runs[0][name].low > 1.2 * (
        exact[name].high - exact[name].low
    )


@pytest.mark.parametrize("kind", SCALES)
@pytest.mark.parametrize("rows", [1, 7])
def test_one_person_moves_the_answer_by_at_most_its_sensitivity(kind, rows):
    question, lengths = Validate({}, SCALES[kind], 6, share=1), []
    for seed, odd in enumerate([0.0, 1.0, np.nan, np.inf, -1e300, *[None] * 10]):
        own = people(kind, 1, seed)
        arrays = {
            f.name: np.repeat(value, rows, 0)
            for f in fields(own)
            if isinstance(value := getattr(own, f.name), np.ndarray)
        }
        for name in {"probabilities", "predicted", "risks"} & arrays.keys() if odd is not None else ():
            arrays[name][:] = odd
        person = replace(own, **arrays, people=np.zeros(rows, int))
        (answer,) = ValidationSite(dict, lambda fit, person=person: person).answer([question])
        lengths.append(np.linalg.norm(answer.values) / answer.sensitivity)
    assert 0.9 < max(lengths) <= 1


@pytest.mark.parametrize("kind", SCALES)
def test_nobody_held_out_gives_a_file_that_claims_nothing(kind):
    found = validated(kind, people(kind, 0), 1)
    assert Validation.from_json(found.to_json().encode()) == found and "NaN" not in found.to_json()
    assert all(own.low is None or own.high - own.low > 0.5 for own in found.scores.values())


def test_the_file_has_the_scores_at_its_top_and_the_page_keeps_names_as_text():
    found = validated("findings", people("findings", 2000), 4)
    assert json.loads(found.to_json())["auc"].keys() == {"estimate", "low", "high"}
    text = page("study", found.sentence(), found.sections())
    assert "&lt;mass&gt;" in text and "<mass>" not in text and "data:image/png" in text


def test_a_question_for_another_outcome_is_refused():
    with pytest.raises(PpmlError, match="does not fit"):
        ValidationSite(dict, lambda fit: people("two", 5)).answer([Validate({}, SCALES["three"], 4, share=1)])
