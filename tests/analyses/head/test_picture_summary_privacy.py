"""The guarantee of a picture summary or study, on features alone."""

import msgspec
import numpy as np
import pytest
from scipy.stats import chi2

from ppml_hf.analyses.head import questions as ask
from ppml_hf.analyses.head.planner import plan_pictures
from ppml_hf.analyses.head.site import PERSON, PictureSite, bounded_sum
from ppml_hf.analyses.owner.answering import answer_at_home
from ppml_hf.analyses.owner.gate import admit
from ppml_hf.analyses.sizes import Repeats, Sizes
from ppml_hf.errors import PpmlError
from ppml_hf.privacy.owner import gaussian
from ppml_hf.privacy.owner.gaussian import ExactGaussian, epsilon_of
from ppml_hf.storage.records import encoded
from tests.support.features import examples, task

WIDTH = 160
GENERATOR = np.random.default_rng(0)
MEANS, SAMPLES = GENERATOR.normal(size=(3, WIDTH)) + 2, 2 * GENERATOR.normal(size=(2, WIDTH))
DIRECTIONS = np.linalg.qr(GENERATOR.normal(size=(WIDTH, WIDTH)))[0]
ODD = np.array([np.nan, np.inf, -np.inf, 3e38, 0, 1e-40])[:, None] * np.ones(WIDTH)
NEWCOMERS = {
    "one picture far away": (-50 * MEANS[:1], [1]),
    "many wrongly labelled pictures": (MEANS[[0] * 700], [2] * 700),
    "several labels": (np.repeat(MEANS, 7, 0), [2, 0, 1] * 7),
    "features that are not finite": (np.vstack([ODD, MEANS[:1]]), [0, 1, 2, 0, 1, 2, 1]),
    "one value that is not a number": (np.where(np.arange(WIDTH) == 3, np.nan, MEANS[:1]), [0]),
}


def site(count, newcomer=(MEANS[:0], []), findings=False, one_person=True):
    """The newcomer's pictures come first, so that all others move to new places in their blocks."""
    labels, added = np.arange(count) % 3, len(newcomer[1])
    features = np.vstack([newcomer[0], MEANS[labels] + np.random.default_rng(1).normal(size=(count, WIDTH))])
    people = np.r_[count + np.arange(added) * (not one_person), np.arange(count)]
    labels = np.r_[newcomer[1], labels].astype(int)
    labels = np.tri(3)[labels] if findings else labels
    return PictureSite(task(3, SAMPLES, DIRECTIONS, findings, (0, 5)), examples(features, labels, people))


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


def summary(owner, noise):
    return answer_at_home(plan_pictures(owner.task, noise.scale(1, 1)), [owner], noise)


def neighbours(others, with_one_more, epsilon):
    """How far the newcomer moves each total, in units of the bound; both results; and the ρ that this really costs."""
    first = summary(others, without := Recorded(epsilon))
    second = summary(with_one_more, both := Recorded(epsilon, without.answers))
    moves = np.array([np.linalg.norm(a - b) for a, b in zip(without.totals, both.totals, strict=True)])
    return moves / PERSON, first, second, np.sum((moves / without.scales) ** 2) / 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("count", "findings"), [(0, False), (60, False), (600, False), (0, True), (150, True)])
@pytest.mark.parametrize("newcomer", NEWCOMERS)
def test_one_person_moves_no_total_past_the_bound_and_reaches_the_summary_by_no_other_way(newcomer, count, findings):
    both = site(count, findings=findings), site(count, NEWCOMERS[newcomer], findings)
    moves, first, second, rho = neighbours(*both, 4)
    assert moves.max() <= 1 and moves[0] > 0.5 and epsilon_of(rho, 1e-6) <= 4
    assert bool(first.descent) == (findings or count == 600)
    with np.printoptions(threshold=10**6, floatmode="unique"):
        assert repr(first) == repr(second)


def test_the_same_test_fails_where_a_person_counts_once_for_each_picture():
    moves, _, _, rho = neighbours(site(150), site(150, (MEANS[[0] * 3], [2] * 3), one_person=False), 4)
    assert moves.max() > 2.9 and epsilon_of(rho, 1e-6) > 4


def any_questions(generator, size, findings):
    def values(*shape):
        return size * generator.normal(size=shape)

    directions = int(generator.choice([1, 64, WIDTH]))
    view = ask.View(5, directions, values(directions), float(generator.choice([1e-29, 10, 1e29])))
    head = ask.Weights(view, values(3, directions + 1), values(3))
    assessed = {"share": 1, "head": head, "memorised": values(3), "influence": values(3), "cap": 2}
    yield from (kind(share=1) for kind in (Sizes, Repeats, ask.Monochrome, ask.EightBit))
    yield from (ask.LogRadius(share=1, view=view), ask.Directions(share=1, view=view, by_class=True))
    yield from (ask.Gradient(share=1, head=head), ask.Agreement(share=1, head=head))
    if findings:
        yield from (ask.LogitMoments(positives=positives, **assessed) for positives in (True, False))
    yield ask.Prevalences(share=1, cap=1) if findings else ask.Confidence(**assessed)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("findings", [False, True])
@pytest.mark.parametrize("size", [0, 1e-300, 1, 1e8, 1e35])
def test_the_bound_holds_for_any_question_that_passes_the_gate(size, findings):
    generator, others = np.random.default_rng(2), site(20, findings=findings)
    for newcomer in NEWCOMERS.values():
        asked = admit(encoded(list(any_questions(generator, size, findings))), others)
        for first, second in zip(others.answer(asked), site(20, newcomer, findings).answer(asked), strict=True):
            move = np.linalg.norm((first.values - second.values).ravel(), np.inf if first.faults else 2)
            assert move <= first.sensitivity == second.sensitivity and first.unit == second.unit


@pytest.mark.parametrize("count", [0, 20])
@pytest.mark.parametrize(
    "change",
    [{"layer": 3}, {"directions": 0}, {"directions": 10**9}, {"centre": np.zeros((WIDTH, 1))}, {"centre": np.zeros(1)}],
)
def test_a_misshapen_question_is_refused_whatever_the_site_holds(count, change):
    view = msgspec.structs.replace(ask.View(0, WIDTH, np.zeros(WIDTH), 1), **change)
    for question in (
        ask.Directions(share=1, view=view),
        ask.Gradient(share=1, head=ask.Weights(view, np.zeros((3, WIDTH + 1)), np.zeros(3))),
    ):
        with pytest.raises(PpmlError, match="does not fit"):
            site(count).cost(question)


def test_rounding_never_passes_the_bound():
    for left, right in zip(*GENERATOR.lognormal(0, 3, (2, 300, 1, 5)), strict=True):
        total = bounded_sum([((left, right), np.ones(1))])
        assert sum(int(value) ** 2 for value in total.ravel()) <= PERSON**2


@pytest.mark.parametrize(("count", "findings"), [(30, False), (150, False), (150, True)])
def test_the_charge_covers_every_noisy_step_and_wastes_nothing(count, findings):
    summary(site(count, findings=findings), noise := Recorded(8))
    assert 7.99 < epsilon_of(sum((PERSON / scale) ** 2 / 2 for scale in noise.scales), 1e-6) <= 8


def noise_fits_its_scale():
    """With no pictures, the sums are noise alone. At ε = 1 and δ = 1e-6, the whole budget gives a deviation of 4.53."""
    nobody = PictureSite(task(3, np.ones((2, 1000))), examples(np.zeros((0, 1000)), []))
    found = summary(nobody, ExactGaussian(1))
    squares = np.sum((found.sums / found.sum_noise) ** 2)
    return found.sum_noise > 4.53 and chi2.ppf(1e-8, 3000) < squares < chi2.isf(1e-8, 3000)


def test_the_noise_is_as_large_as_the_record_says():
    assert noise_fits_its_scale()


def test_the_same_test_fails_with_half_the_noise(monkeypatch):
    real = ExactGaussian._noised
    monkeypatch.setattr(ExactGaussian, "_noised", lambda self, totals, scale: real(self, totals, scale / 2))
    assert not noise_fits_its_scale()
