import re
from contextlib import suppress
from functools import partial

import numpy as np
import pytest

from ppml_hf import PpmlError
from ppml_hf.analyses.enough_people import SECOND_COUNT, SwampedError, is_in_doubt, require_enough
from ppml_hf.analyses.regression.planner import SIZE_SHARE
from ppml_hf.analyses.rounds import Total
from ppml_hf.analyses.sizes import Sizes
from ppml_hf.privacy.owner.gaussian import SimulatedGaussian, rho_of
from ppml_hf.studies.provider.pacing import Pacing
from tests.studies.hospitals import conduct, hospitals
from tests.studies.toy import NAMES

NOISE = 1.46  # of three sites at ε = 4


def verdict(everyone, holdout, noise=NOISE):
    try:
        require_enough(everyone * (1 - holdout), 7 * noise, noise, holdout)
    except PpmlError as error:
        return str(error)
    return None


@pytest.mark.parametrize(("everyone", "holdout"), [(15, 0), (15, 0.2), (90, 0.2), (1000, 0.01), (60, 0.9)])
def test_each_remedy_for_a_hopeless_study_lets_it_go_on(everyone, holdout):
    message = verdict(everyone, holdout)
    needed = int(re.search(r"needs about ([\d,]+) people", message)[1].replace(",", ""))
    assert needed > everyone and verdict(needed, holdout) is None
    for advised in re.findall(r"`holdout: ([\d.]+)`", message):
        assert verdict(everyone, float(advised)) is None
    assert "`epsilon`" not in message or verdict(everyone, holdout, NOISE / 100) is None


@pytest.mark.parametrize(("everyone", "holdout", "noise"), [(120, 0.2, 1.19), (96, 0, NOISE), (400, 0.2, 4.8)])
def test_a_small_study_that_gives_something_goes_on(everyone, holdout, noise):
    assert verdict(everyone, holdout, noise) is None


def test_a_hopeless_study_stops_after_its_first_round(tmp_path):
    trial = hospitals(tmp_path, "histograms", people=10, holdout=0.2)
    with pytest.raises(PpmlError, match=r"needs about \d+ people"):
        conduct(trial, rounds=1)


class Counts:
    """The rounds of a study whose only question is `Sizes`."""

    def __init__(self, training, noise, generator):
        self.sizes, self.noise, self.generator, self.shares = np.array([0.8, 0.2]) * training, noise, generator, []

    def next_roster(self):
        return (0,)

    def one_round(self, questions, roster, held_out):
        yield from ()
        self.shares.append(questions[0].share)
        deviation = self.noise / questions[0].share ** 0.5
        return [Total(self.generator.normal(self.sizes, deviation), deviation)]


def counted_studies(everyone, sites, epsilon, studies=1000):
    """For each, whether it was stopped, and the shares that it asked for."""
    generator, noise = (
        np.random.default_rng(0),
        SimulatedGaussian(epsilon, 1e-6, 0, sites, min(sites - 1, 1)).scale(1, 1),
    )

    def planner():
        (sizes,) = yield [Sizes(share=SIZE_SHARE)]
        require_enough(sizes.values.sum(), sizes.noise * 2**0.5, noise, 0.2)
        yield [Sizes(share=1 - SIZE_SHARE)]

    for training in generator.binomial(everyone, 0.8, studies):
        rounds = Counts(training, noise, generator)
        pacing = Pacing(rounds, 1, False, is_in_doubt=partial(is_in_doubt, noise=noise, holdout=0.2))
        with suppress(SwampedError):
            list(pacing.run(planner()))
        yield pacing.is_hopeless, rounds.shares


@pytest.mark.parametrize(
    ("everyone", "sites", "epsilon", "least", "most"),
    [(96, 3, 4, 0.96, 1), (120, 1, 4, 0, 0.006), (150, 3, 4, 0, 0.002), (400, 10, 1, 0, 0.006)],
)
def test_a_second_count_tells_a_hopeless_study_from_a_small_one(everyone, sites, epsilon, least, most):
    assert least <= np.mean([stopped for stopped, _ in counted_studies(everyone, sites, epsilon)]) <= most


def test_a_second_count_comes_out_of_the_later_rounds_and_only_where_in_doubt():
    small, large = ([shares for _, shares in counted_studies(everyone, 3, 4, 20)] for everyone in (150, 400))
    assert any(SECOND_COUNT in shares for shares in small) and not any(SECOND_COUNT in shares for shares in large)
    assert np.allclose([sum(shares) for shares in small + large], 1)


def test_a_study_of_96_people_stops_and_its_sites_keep_most_of_their_budget(tmp_path, seeded):
    trial = hospitals(tmp_path, names=NAMES[:3], people=32, holdout=0.2)
    with pytest.raises(PpmlError, match=r"too few to tell a good model from a useless one. It needs about \d+ people"):
        conduct(trial)
    assert trial.path(2).exists() and not trial.path(3).exists() and trial.join("east").ended
    assert trial.rho("east") < 0.4 * rho_of(4, 1e-6) and not trial.account("east").reservations
