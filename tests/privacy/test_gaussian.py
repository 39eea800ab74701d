import math

import numpy as np
import pytest
from opendp import mod
from scipy.stats import norm

from ppml_hf import PpmlError
from ppml_hf.privacy.owner.gaussian import ExactGaussian, SimulatedGaussian, release_terms

ZEROS = np.zeros(20_000, np.int64)


@pytest.mark.parametrize(("epsilon", "delta"), [(0.01, 1e-6), (1, 1e-6), (4, 1e-9), (50, 1e-3)])
def test_many_draws_spend_the_budget_and_no_more(epsilon, delta):
    noise = ExactGaussian(epsilon, delta)
    for _ in range(40):
        noise.add(ZEROS[:2], 1000.3, 1 / 40)
    assert 0.999 * epsilon < noise.spent()[0] <= epsilon
    with pytest.raises(RuntimeError, match="overspend"):
        noise.add(ZEROS[:2], 1, 1e-6)
    # The exact δ of the Gaussian mechanism (Balle and Wang, 2018) checks the accounting from outside OpenDP.
    shift = 1 / noise.scale(1, 1)
    exact = norm.cdf(shift / 2 - epsilon / shift) - math.exp(epsilon) * norm.cdf(-shift / 2 - epsilon / shift)
    assert delta / 100 < exact <= delta


@pytest.mark.parametrize("kind", [ExactGaussian, SimulatedGaussian])
def test_the_noise_has_the_scale_that_was_told(kind):
    noise = kind(1)
    drawn = noise.add(ZEROS.reshape(2, -1) + 10**12, 300, 0.25) - 10**12
    assert drawn.shape == (2, 10_000) and drawn.dtype == np.int64
    assert drawn.std() == pytest.approx(noise.scale(300, 0.25), rel=0.03)
    assert abs(drawn.mean()) < 0.04 * drawn.std() and noise.left == pytest.approx(0.75)


def test_simulated_noise_and_fractions_cannot_reach_a_release():
    with pytest.raises(TypeError):
        release_terms(SimulatedGaussian(1))
    with pytest.raises(TypeError):
        ExactGaussian(1).add(np.zeros(2), 1, 1)


@pytest.mark.parametrize("delta", [0, 1, -1e-6, math.nan, "1e-6"])
def test_a_delta_that_promises_nothing_is_refused(delta):
    with pytest.raises(PpmlError, match="δ"):
        ExactGaussian(1, delta)


@pytest.mark.parametrize("flags", [set(), {"contrib"}])
def test_opendps_flags_stay_as_the_caller_had_them(monkeypatch, flags):
    monkeypatch.setattr(mod, "GLOBAL_FEATURES", set(flags))
    ExactGaussian(1.2345).add(ZEROS[:2], 1, 1)
    assert flags == mod.GLOBAL_FEATURES
