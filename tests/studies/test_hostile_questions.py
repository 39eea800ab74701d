"""The protocol's proof asks the same of every mode's site. Here each gets its planner's questions, bent at random."""

import copy
import json
from contextlib import ExitStack

import numpy as np
import pytest

from ppml_hf import PpmlError
from ppml_hf.owner.answering import answer_at_home
from ppml_hf.owner.gaussian import SimulatedGaussian
from ppml_hf.owner.studies.cohort import Seat
from ppml_hf.owner.studies.joining import open_cohort
from ppml_hf.provider.studies.running import plan
from ppml_hf.public.records import checked, encoded
from ppml_hf.public.rounds import Check
from ppml_hf.public.validation import plan_validation
from tests.studies.hospitals import hospitals, patients
from tests.studies.toy import Consortium
from tests.support import samples

EXTREMES = 0, -1, 1, 7, 10**6, 1e-300, 1e300, -1e300


class Recorded:
    def __init__(self, site):
        self.site, self.questions, self.kinds = site, site.questions, {}

    def answer(self, questions):
        self.kinds |= {type(question): json.loads(encoded(question)) for question in questions}
        return self.site.answer(questions)


def bent(value, generator):
    """With one number made extreme, or one list made extreme throughout, shorter or longer."""
    choice = generator.integers(5)
    if isinstance(value, dict) and (keys := [key for key in value if key not in ("ask", "share")]):
        key = keys[generator.integers(len(keys))]
        return value | {key: bent(value[key], generator)}
    if isinstance(value, list) and value:
        if choice < 2:
            return value[:-1] if choice else value + value[:1]
        if choice == 2 and all(isinstance(own, int | float) for own in value):
            return [EXTREMES[generator.integers(len(EXTREMES))]] * len(value)
        place, value = generator.integers(len(value)), copy.copy(value)
        value[place] = bent(value[place], generator)
        return value
    return EXTREMES[generator.integers(len(EXTREMES))] if isinstance(value, int | float) else value


def outcome(site, question):
    try:
        return site.answer([question])[0]
    except PpmlError as error:
        return str(error)


def table_neighbours(root, model):
    trial, everyone = hospitals(root, model, holdout=0.5), patients(400)
    everyone.loc[395:, ["patient", "age", "glucose"]] = "Last", 110, 400  # one person with five extreme rows
    return trial.study, everyone, everyone[:395], everyone[everyone.ill == "No"][:1]


def picture_neighbours(root, _):
    samples.tiny_vit(root / "tiny")
    trial = Consortium(root, holdout=0.5, epsilon=8, pictures={"classes": ["flower", "temple"], "backbone": "tiny"})
    everyone, others, few = (samples.class_folders(root / str(count), 60) for count in (60, 59, 2))
    for file in (*others.glob("*/*_058.png"), *(own for own in few.glob("*/*") if own.stem[-3:] > "001")):
        file.unlink()
    return trial.study, everyone, others, few


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("mode", ["histograms", "regression", "pictures"])
def test_refusals_and_shapes_are_public_and_one_person_stays_within_the_sensitivity(tmp_path, stack, mode):
    study, *sources = (picture_neighbours if mode == "pictures" else table_neighbours)(tmp_path, mode)
    sides = []
    for held_out in (False, True):
        seat = Seat(0, lambda people, held_out=held_out: np.full(len(list(people)), held_out))
        cohorts = [stack.enter_context(open_cohort(study, source, seat)) for source in sources]
        sides.append([cohort.held_out if held_out else cohort.training for cohort in cohorts])
    recorded = [Recorded(sites[0]) for sites in sides]
    noises = [SimulatedGaussian(study.epsilon, seed=0) for _ in sides]
    fitted = answer_at_home(plan(study, noises[0].scale(1, 1)), recorded[:1] * len(study.sites), noises[0])
    answer_at_home(plan_validation(fitted.scorer, fitted.scale, 100, 1), recorded[1:], noises[1])

    generator, answered = np.random.default_rng(0), 0
    for sites, own in zip(sides, recorded, strict=True):
        for honest in own.kinds.values():
            for fields in (honest, *(bent(honest, generator) for _ in range(60))):
                try:
                    question = checked(json.dumps(fields).encode(), sites[0].questions, "A question")
                except PpmlError:
                    continue
                first, second, third = answers = [outcome(site, question) for site in sites]
                if any(isinstance(answer, str) for answer in answers):
                    assert first == second == third
                    continue
                assert len({(answer.values.shape, answer.sensitivity, answer.unit) for answer in answers}) == 1
                moved = (first.values - second.values).ravel().astype(float)
                assert np.linalg.norm(moved, np.inf if isinstance(question, Check) else 2) <= first.sensitivity
                answered += 1
    assert answered > 60
