"""What pooled picture summaries are worth, on made-up features with seeded noise."""

import numpy as np
from scipy.special import softmax

from ppml_hf.owner.gaussian import SimulatedGaussian
from ppml_hf.owner.picture_summaries.examples import Examples
from ppml_hf.owner.picture_summaries.measuring import measure
from ppml_hf.public.picture_summaries.pooling import pooled_head

WIDTH = 48
MEANS = 3 + 0.3 * np.random.default_rng(0).normal(size=(4, WIDTH))
SPREADS = np.r_[6, 6, np.ones(WIDTH - 2)]
MEANS[:, :2] += [
    [4, 0],
    [-4, 0],
    [0, 4],
    [0, -4],
]  # two directions in which the means differ, but each class varies more


def drawn(sizes, generator):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    return MEANS[labels] + SPREADS * generator.normal(size=(len(labels), WIDTH)), labels


def pooled(*owners, seed=0):
    """Each owner is its ε and its size in each class; None is a class that it does not list. Recalls and confidence."""
    generator, placed = np.random.default_rng(seed), []
    for epsilon, sizes in owners:
        places = np.flatnonzero([size is not None for size in sizes])
        features, labels = drawn([size or 0 for size in sizes], generator)
        examples = Examples(features, np.searchsorted(places, labels), np.arange(len(labels)), list(map(str, places)))
        placed.append((measure(examples, MEANS, None, SimulatedGaussian(epsilon, seed=generator)), places))
    features, labels = drawn([1000] * 4, generator)
    chances = softmax(pooled_head(placed, 4).logits(features), axis=1)
    return (chances.argmax(1) == labels).reshape(4, -1).mean(1), chances.max(1).mean()


def test_the_descent_beats_class_means_without_noise_and_knows_how_good_it_is():
    features, labels = drawn([1000] * 4, np.random.default_rng(1))
    nearest = np.mean(np.linalg.norm(features[:, None] - MEANS, axis=2).argmin(1) == labels)
    recalls, confidence = pooled((4, [400] * 4))
    assert recalls.mean() > nearest + 0.15 and abs(confidence - recalls.mean()) < 0.05


def test_a_rare_class_is_recognised_about_as_often_as_a_common_one():
    recalls = np.mean([pooled((4, [1500, 800, 400, 80]), seed=seed)[0] for seed in range(3)], axis=0)
    assert recalls[3] > 0.65 and recalls[3] > recalls[0] - 0.15


def test_confidence_falls_with_accuracy_as_the_noise_grows():
    recalls, confidence = map(np.mean, zip(*(pooled((0.2, [50] * 4), seed=seed) for seed in range(5)), strict=True))
    assert recalls < 0.45 and confidence < 0.55


def test_a_small_noisy_owner_does_not_spoil_a_large_one():
    alone, joined = pooled((4, [400] * 4))[0], pooled((4, [400] * 4), (0.1, [5, 0, 5, None]))[0]
    assert joined.mean() > alone.mean() - 0.01


def test_owners_with_different_classes_give_a_model_of_all():
    for absent in (0, None):
        recalls, _ = pooled((4, [400, 400, 400, absent]), (2, [absent, 400, 400, 400]), (4, [400, absent, absent, 400]))
        assert recalls.min() > 0.65
