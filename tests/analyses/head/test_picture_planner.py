"""What picture summaries and studies are worth, on made-up features with seeded noise."""

import numpy as np
import pytest

from ppml_hf.analyses.head.planner import plan_pictures
from ppml_hf.analyses.head.pooling import pooled_fit
from ppml_hf.analyses.head.questions import Agreement
from ppml_hf.analyses.head.site import PERSON, PictureSite
from ppml_hf.analyses.owner.answering import answer_at_home
from ppml_hf.analyses.rounds import OutOfRounds
from ppml_hf.models.scores import auc, calibration_error, expected_gap
from ppml_hf.privacy.owner.gaussian import SimulatedGaussian
from ppml_hf.storage.records import encoded
from tests.support.features import examples, task

WIDTH = 48
MEANS = 3 + 0.3 * np.random.default_rng(0).normal(size=(4, WIDTH))
# In two directions the means differ, but each class varies more.
SPREADS = np.r_[6, 6, np.ones(WIDTH - 2)]
MEANS[:, :2] += [[4, 0], [-4, 0], [0, 4], [0, -4]]


def drawn(sizes, generator, signal=1):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    return 3 + signal * (MEANS[labels] - 3) + SPREADS * generator.normal(size=(len(labels), WIDTH)), labels


def fitted(own, held, epsilon, seed=0):
    noise = SimulatedGaussian(epsilon, seed=seed)
    summary = answer_at_home(plan_pictures(own, noise.scale(1, 1)), [PictureSite(own, held)], noise)
    return pooled_fit([(summary, np.arange(len(own.classes)))], len(own.classes), own.space(0))


def chances(fit, features):
    return fit.probabilities(features @ fit.weights.T)


def recalls(*owners, seed=0):
    """Each owner is its ε and its size in each class; None is a class that it does not list."""
    generator, placed = np.random.default_rng(seed), []
    for epsilon, sizes in owners:
        places = np.flatnonzero([size is not None for size in sizes])
        features, labels = drawn([size or 0 for size in sizes], generator)
        own, noise = task(len(places), MEANS), SimulatedGaussian(epsilon, seed=generator)
        site = PictureSite(own, examples(features, np.searchsorted(places, labels)))
        placed.append((answer_at_home(plan_pictures(own, noise.scale(1, 1)), [site], noise), places))
    fit, (features, labels) = pooled_fit(placed, 4, own.space(0)), drawn([1000] * 4, generator)
    return (fit.decide(chances(fit, features)) == labels).reshape(4, -1).mean(1)


def test_the_descent_beats_class_means_without_noise():
    features, labels = drawn([1000] * 4, np.random.default_rng(1))
    nearest = np.mean(np.linalg.norm(features[:, None] - MEANS, axis=2).argmin(1) == labels)
    assert recalls((4, [400] * 4)).mean() > nearest + 0.15


def test_a_rare_class_is_recognised_about_as_often_as_a_common_one():
    found = np.mean([recalls((4, [1500, 800, 400, 80]), seed=seed) for seed in range(3)], axis=0)
    assert found[3] > 0.65 and found[3] > found[0] - 0.15


def test_a_small_noisy_owner_does_not_spoil_a_large_one():
    assert recalls((4, [400] * 4), (0.1, [5, 0, 5, None])).mean() > recalls((4, [400] * 4)).mean() - 0.01


@pytest.mark.parametrize("absent", [0, None])
def test_owners_with_different_classes_give_a_model_of_all(absent):
    owners = (4, [400, 400, 400, absent]), (2, [absent, 400, 400, 400]), (4, [400, absent, absent, 400])
    assert recalls(*owners).min() > 0.65


@pytest.mark.parametrize(
    ("sizes", "epsilon"), [([400] * 4, 4), ([900, 400, 200, 36], 4), ([40] * 4, 4), ([40] * 4, 50)]
)
def test_confidence_means_what_it_says(sizes, epsilon):
    generator, errors = np.random.default_rng(0), []
    for seed in range(3):
        fit = fitted(task(4, MEANS), examples(*drawn(sizes, generator)), epsilon, seed)
        features, labels = drawn([4000 * size // sum(sizes) for size in sizes], generator)
        found = chances(fit, features)
        errors.append([calibration_error(found, labels), expected_gap(found[:, 3], labels == 3)])
    assert np.mean(errors, axis=0).max() < 0.1


@pytest.mark.parametrize(("sizes", "epsilon", "signal"), [([50] * 4, 0.1, 1), ([700, 100, 100, 100], 4, 0)])
def test_a_model_that_has_learned_nothing_gives_the_prevalence(sizes, epsilon, signal):
    generator = np.random.default_rng(0)
    fits = [fitted(task(4, MEANS), examples(*drawn(sizes, generator, signal)), epsilon, seed) for seed in range(5)]
    found = np.array([chances(fit, drawn(sizes, generator, signal)[0]) for fit in fits])
    assert np.abs(found - np.divide(sizes, sum(sizes))).mean() < 0.05


@pytest.mark.parametrize("findings", [False, True])
def test_probabilities_are_for_pictures_where_the_ill_have_more_of_them(findings):
    generator, ill = np.random.default_rng(0), np.arange(2000) < 200
    people = np.repeat(np.arange(2000), np.where(ill, 4, 1))
    labels, features = ill[people], 3 + generator.normal(size=(len(people), WIDTH))
    held = examples(features, np.column_stack([~labels, labels]) if findings else labels, people)
    found = chances(fitted(task(2, MEANS, findings=findings), held, 4), features)[:, 1]
    assert found.mean() == pytest.approx(labels.mean(), abs=0.04) and labels.mean() > 0.3


def test_each_of_several_findings_is_ranked_and_calibrated():
    generator = np.random.default_rng(0)
    truth = (generator.random((6000, 4)) < [0.4, 0.2, 0.1, 0.05]).astype(int)
    features = 3 + generator.normal(size=(6000, WIDTH)) + 2 * truth @ np.eye(4, WIDTH)
    found = chances(fitted(task(4, MEANS, findings=True), examples(features[:2000], truth[:2000]), 4), features[2000:])
    for own, present in zip(found.T, truth[2000:].T, strict=True):
        assert auc(present, own) > 0.85 and expected_gap(own, present) < 0.05  # without noise, 0.92


@pytest.mark.parametrize(("monochrome", "layer"), [(False, 0), (True, 5)])
def test_even_a_small_owner_chooses_the_layer_that_the_others_do(monochrome, layer):
    held = examples(*drawn([25] * 4, np.random.default_rng(0)), monochrome=monochrome)
    assert {fitted(task(4, MEANS, layers=(0, 5)), held, 1, seed).layer for seed in range(20)} == {layer}


def study(features, labels, homes, findings=False, rounds=99):
    """Its summary, its rounds of questions, and its sites. After `rounds`, a site leaves."""
    own, held, asked = task(4, MEANS, findings=findings, layers=(0, 5)), examples(features, labels), []
    sites = [PictureSite(own, held, np.flatnonzero(homes == site)) for site in range(8)]
    noise = SimulatedGaussian(4, seed=0, sites=8, colluders=1)

    def watched():
        planner, totals = plan_pictures(own, noise.scale(1, 1), sites=8), None
        try:
            while True:
                asked.append(planner.send(totals))
                totals = (yield asked[-1]) if len(asked) <= rounds else planner.throw(OutOfRounds())
        except StopIteration as end:
            return end.value

    return answer_at_home(watched(), sites, noise), asked, sites


FEATURES, LABELS = drawn([400] * 4, np.random.default_rng(3))
EVEN, APART = np.arange(1600) % 8, np.arange(1600) // 200


def test_a_study_has_at_most_23_rounds_and_is_the_same_however_its_people_are_split():
    (_, even, _), (_, apart, _) = study(FEATURES, LABELS, EVEN), study(FEATURES, LABELS, APART)
    assert 20 < len(even) <= 23 and encoded(even) == encoded(apart)


@pytest.mark.parametrize("rounds", [6, 14])
def test_a_study_that_ends_early_has_a_model_from_its_class_sums_on(rounds):
    fit = pooled_fit([(study(FEATURES, LABELS, EVEN, rounds=rounds)[0], np.arange(4))], 4, task(4, MEANS).space(0))
    assert np.mean(fit.decide(chances(fit, FEATURES)) == LABELS) > 0.4
    with pytest.raises(OutOfRounds):
        study(FEATURES, LABELS, EVEN, rounds=2)


def alarms(*terms, **more):
    """The sites whose votes for a fault are above none, with that fault."""
    _, asked, sites = study(*terms, **more)
    answers = [site.answer([own for own in asked[-1] if isinstance(own, Agreement)])[0] for site in sites]
    assert all(not 0 <= own.values.max() < 20 * PERSON for own in answers)
    return {place: own.faults[own.values.argmax()] for place, own in enumerate(answers) if own.values.max() > 0}


def test_only_a_site_with_swapped_labels_or_other_pictures_sees_a_fault():
    assert not alarms(FEATURES, LABELS, EVEN) and not alarms(FEATURES, LABELS, APART)
    found = alarms(FEATURES, np.where((EVEN == 2) & (LABELS < 2), 1 - LABELS, LABELS), EVEN)
    assert list(found) == [2] and "'a' and 'b' look swapped" in found[2]
    found = alarms(np.where(EVEN[:, None] == 5, -np.roll(FEATURES, 900, 0)[:, ::-1], FEATURES), LABELS, EVEN)
    assert list(found) == [5] and "unlike" in found[5]


def test_only_a_site_with_a_finding_coded_backwards_sees_a_fault():
    truth = np.eye(4)[LABELS]
    assert not alarms(FEATURES, truth, APART, findings=True)
    truth[EVEN == 1, 2] = 1 - truth[EVEN == 1, 2]
    found = alarms(FEATURES, truth, EVEN, findings=True)
    assert list(found) == [1] and "'c'" in found[1]
