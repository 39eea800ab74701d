"""The guarantee of a picture summary, on features alone."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chi2

from ppml_hf.owner import gaussian
from ppml_hf.owner.gaussian import ExactGaussian, Gaussian, epsilon_of
from ppml_hf.owner.picture_summaries.bounding import BOUND, bounded_sum
from ppml_hf.owner.picture_summaries.examples import Examples
from ppml_hf.owner.picture_summaries.measuring import measure

WIDTH, CLASSES = 160, ["a", "b", "c"]
GENERATOR = np.random.default_rng(0)
MEANS, SAMPLES = GENERATOR.normal(size=(3, WIDTH)) + 2, 2 * GENERATOR.normal(size=(2, WIDTH))
DIRECTIONS = np.linalg.qr(GENERATOR.normal(size=(WIDTH, WIDTH)))[0]


def crowd(count):
    labels = np.arange(count) % 3
    features = MEANS[labels] + np.random.default_rng(1).normal(size=(count, WIDTH))
    return Examples(features.astype(np.float32), labels, np.arange(count), CLASSES)


def joined(others, features, labels, one_person=True):
    """The newcomer's pictures come first, so that all others move to new places in their blocks."""
    people = len(others.labels) + (np.zeros(len(labels), int) if one_person else np.arange(len(labels)))
    parts = (np.float32(features), others.features), (labels, others.labels), (people, others.people)
    return Examples(*map(np.concatenate, parts), CLASSES)


class Recorded(gaussian.Gaussian):
    """Keeps each exact total. Given the answers of another run, it repeats them, as the privacy proof conditions on."""

    def __init__(self, epsilon, answers=None):
        super().__init__(epsilon)
        self.totals, self.scales, self.answers, self.replayed = [], [], [], answers

    def _cost(self, sensitivity, scale):
        return (sensitivity / scale) ** 2 / 2

    def _noised(self, totals, scale):
        fresh = totals + np.rint(np.random.default_rng(len(self.totals)).normal(0, scale, len(totals))).astype(int)
        self.answers.append(self.replayed[len(self.totals)] if self.replayed else fresh)
        self.totals.append(totals)
        self.scales.append(scale)
        return self.answers[-1]


def neighbours(others, with_one_more, epsilon):
    """How far the newcomer moves each total, in units of the bound; both results; and the ρ that this really costs."""
    without = Recorded(epsilon)
    first = measure(others, SAMPLES, DIRECTIONS, without)
    second = measure(with_one_more, SAMPLES, DIRECTIONS, both := Recorded(epsilon, without.answers))
    moves = np.array([np.linalg.norm(a - b) for a, b in zip(without.totals, both.totals, strict=True)])
    return moves / BOUND, first, second, np.sum((moves / without.scales) ** 2) / 2


ODD = np.array([np.nan, np.inf, -np.inf, 3e38, 0, 1e-40])[:, None] * np.ones(WIDTH)
NEWCOMERS = {
    "one picture far away": (-50 * MEANS[:1], [1]),
    "many wrongly labelled pictures": (MEANS[[0] * 700], [2] * 700),
    "several labels": (np.repeat(MEANS, 7, 0), [2, 0, 1] * 7),
    "features that are not finite": (np.vstack([ODD, MEANS[:1]]), [0, 1, 2, 0, 1, 2, 1]),
    "one value that is not a number": (np.where(np.arange(WIDTH) == 3, np.nan, MEANS[:1]), [0]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("count", "descends"), [(0, False), (60, False), (150, True), (600, True)])
@pytest.mark.parametrize("newcomer", NEWCOMERS)
def test_one_person_moves_no_total_past_the_bound_and_reaches_the_summary_by_no_other_way(newcomer, count, descends):
    moves, first, second, rho = neighbours(crowd(count), joined(crowd(count), *NEWCOMERS[newcomer]), 4)
    assert moves.max() <= 1 and moves[0] > 0.5 and epsilon_of(rho, 1e-6) <= 4
    assert bool(first.descent) == descends and np.isfinite(second.sums).all()
    with np.printoptions(threshold=10**6, floatmode="unique"):
        assert repr(first) == repr(second)


def test_the_same_test_fails_where_a_person_counts_once_for_each_picture():
    others = crowd(150)
    moves, _, _, rho = neighbours(others, joined(others, MEANS[[0, 0]], [2, 2], one_person=False), 4)
    assert moves.max() > 1.9 and epsilon_of(rho, 1e-6) > 4


def test_rounding_never_passes_the_bound():
    for left, right in zip(*GENERATOR.lognormal(0, 3, (2, 300, 1, 5)), strict=True):
        total = bounded_sum([(left, right, np.ones(1))])
        assert sum(int(value) ** 2 for value in total.ravel()) <= BOUND**2


@pytest.mark.parametrize("count", [30, 150])
def test_the_charge_covers_every_noisy_step_and_wastes_nothing(count, monkeypatch):
    scales, real = [], gaussian.ExactGaussian._noised
    monkeypatch.setattr(ExactGaussian, "_noised", lambda self, t, scale: scales.append(scale) or real(self, t, scale))
    narrow = replace(crowd(count), features=crowd(count).features[:, :8])
    totals = measure(narrow, SAMPLES[:, :8], None, ExactGaussian(8, 1e-5))
    assert (len(scales) > 10) == bool(totals.descent) == (count == 150)
    assert 7.99 < epsilon_of(sum((BOUND / scale) ** 2 / 2 for scale in scales), 1e-5) <= 8


def noise_fits_its_scale(noise: Gaussian):
    """With no pictures, the sums are noise alone. At ε = 1 and δ = 1e-6, the whole budget gives a deviation of 4.53."""
    nobody = Examples(np.zeros((0, 1000)), np.zeros(0, int), np.zeros(0, int), CLASSES)
    totals = measure(nobody, np.ones((2, 1000)), None, noise)
    squares = np.sum((totals.sums / totals.sum_noise) ** 2)
    return totals.sum_noise > 4.53 and chi2.ppf(1e-8, 3000) < squares < chi2.isf(1e-8, 3000)


def test_the_noise_is_as_large_as_the_record_says():
    assert noise_fits_its_scale(ExactGaussian(1))


def test_the_same_test_fails_with_half_the_noise(monkeypatch):
    real = ExactGaussian._noised
    monkeypatch.setattr(ExactGaussian, "_noised", lambda self, totals, scale: real(self, totals, scale / 2))
    assert not noise_fits_its_scale(ExactGaussian(1))
