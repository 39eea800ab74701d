"""One (ε, δ) budget, spent as Gaussian noise on vectors of whole numbers.

Discrete Gaussian noise of scale σ on a vector that one person moves by at most Δ, in length, is ρ-zCDP with
ρ = Δ²/2σ² (Canonne, Kamath and Steinke, 2020). The ρ of several draws add up, also where earlier answers choose the
later questions and shares, as long as the sum stays within a total fixed beforehand (Feldman and Zrnic, 2021).

    noise = ExactGaussian(epsilon=1, delta=1e-6)
    size = noise.add(np.array([rows]), sensitivity=1, share=0.1)
    sums = noise.add(totals, sensitivity=1000, share=noise.left)
"""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import lru_cache
from numbers import Real
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from ppml_hf.errors import PpmlError
from ppml_hf.privacy.epsilon import checked_epsilon
from ppml_hf.storage.records import Integers
from ppml_hf.studies.messages import MAX_WORDS

DEFAULT_DELTA, MIN_DELTA, MAX_DELTA = 1e-6, 1e-30, 1e-2
LEAST_RHO, MOST_RHO = 1e-20, 1e6  # at the most, the noise on a count is a thousandth of a person
OPENDP_OVERFLOWS = 404  # its conversion does so not far above this ρ
SLACK = 1e-9  # of each share goes unspent, so that shares that sum to 1 as floats fit the budget exactly
LEAST_SHARE_SCALE = 3.0  # of a site's share of the noise: the term τ is then below 10⁻³⁴
_FEATURES = threading.RLock()


def checked_delta(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not MIN_DELTA <= float(value) <= MAX_DELTA:
        raise PpmlError(
            f"δ must be far below one over the number of people, such as 1e-6 ({MIN_DELTA:g} to {MAX_DELTA:g})."
        )
    return float(value)


@contextmanager
def opendp_contrib() -> Iterator[None]:
    """OpenDP's constructors need a flag of the whole process, which the caller's own use of OpenDP must not inherit."""
    from opendp import mod

    with _FEATURES:
        was_on = "contrib" in mod.GLOBAL_FEATURES
        mod.enable_features("contrib")
        try:
            yield
        finally:
            if not was_on:
                mod.disable_features("contrib")


@lru_cache(4)
def _measurement(scale: float) -> Any:
    from opendp import domains, measurements, metrics

    with opendp_contrib():
        vectors = domains.vector_domain(domains.atom_domain(T="i64"))
        return measurements.make_gaussian(vectors, metrics.l2_distance(T="f64"), scale)


@lru_cache
def epsilon_of(rho: float, delta: float) -> float:
    """The ε at δ that OpenDP's map gives for ρ-zCDP. Its conversion takes a measurement, so one of that ρ stands in."""
    from opendp import combinators

    if rho > OPENDP_OVERFLOWS:  # Bun and Steinke's looser conversion
        return rho + 2 * math.sqrt(-rho * math.log(delta))
    with opendp_contrib():
        converted = combinators.make_fix_delta(combinators.make_zCDP_to_approxDP(_measurement(1.0)), delta)
    return float(converted.map(math.nextafter(math.sqrt(2 * rho), math.inf))[0])


@lru_cache
def rho_of(epsilon: float, delta: float) -> float:
    """The largest ρ, to one part in 10⁶, that `epsilon_of` turns into at most (ε, δ)."""
    fits, too_large = LEAST_RHO, MOST_RHO
    while too_large > fits * (1 + 1e-6):
        middle = math.sqrt(fits * too_large)
        fits, too_large = (middle, too_large) if epsilon_of(middle, delta) <= epsilon else (fits, middle)
    return fits


class Gaussian(ABC):
    """What a mechanism takes, so that the same code serves a release and a simulation. Shares are of ρ."""

    def __init__(self, epsilon: float, delta: float = DEFAULT_DELTA) -> None:
        self.epsilon, self.delta = checked_epsilon(epsilon), checked_delta(delta)
        self.rho = rho_of(self.epsilon, self.delta)
        self._drawn = Fraction(0)

    @property
    def left(self) -> float:
        """The share of the budget that is not spent yet."""
        return float(1 - self._drawn / Fraction(self.rho))

    def scale(self, sensitivity: float, share: float) -> float:
        """The deviation of the noise that `add` would put on each entry. Asking spends nothing."""
        if not (0 < share <= 1 and 0 < sensitivity < math.inf):
            raise ValueError("A draw needs a share above 0 and up to 1, and a positive sensitivity.")
        return sensitivity / math.sqrt(2 * self.rho * share * (1 - SLACK))

    def add(self, totals: NDArray[np.integer], sensitivity: float, share: float) -> Integers:
        """Noise `totals`, of any shape, which adding or removing one person moves by at most `sensitivity` in L2."""
        if totals.dtype.kind != "i":
            raise TypeError("Totals are signed whole numbers: rounding them here could pass the sensitivity.")
        scale = self.scale(sensitivity, share)
        cost = Fraction(self._cost(float(sensitivity), scale))
        drawn = self._drawn + cost
        if drawn > Fraction(self.rho) or cost > self.rho * share * (1 - SLACK / 2):
            raise RuntimeError(f"A share of {share:g} would overspend the budget, of which {self.left:g} is left.")
        self._drawn = drawn
        return self._noised(totals.astype(np.int64).ravel(), scale).reshape(totals.shape)

    def spent(self) -> tuple[float, float]:
        """The (ε, δ) of all draws so far, by OpenDP's map. Charge the whole budget even where this is less."""
        return (epsilon_of(float(self._drawn), self.delta), self.delta) if self._drawn else (0.0, 0.0)

    @abstractmethod
    def _cost(self, sensitivity: float, scale: float) -> float | Fraction: ...

    @abstractmethod
    def _noised(self, totals: Integers, scale: float) -> Integers: ...


@final
class ExactGaussian(Gaussian):
    """OpenDP's exact sampler on the operating system's randomness, at about 50,000 values a second."""

    def _cost(self, sensitivity: float, scale: float) -> float:
        return float(_measurement(scale).map(sensitivity))

    def _noised(self, totals: Integers, scale: float) -> Integers:
        return np.array(_measurement(scale)(totals), np.int64)


@final
class SharedGaussian(Gaussian):
    """One site's share of a study's noise. It protects only a total that is masked, and summed with all the others.

    Each of n sites adds a discrete Gaussian of scale s = σ/√h, where h = n − colluders. The sum of the h honest shares
    is no discrete Gaussian, but on d ≤ MAX_WORDS values it is ρ-zCDP (Kairouz, Liu and Steinke, 2021, Proposition 14):

        ρ = Δ²/2hs² + τd,   τ = 10 Σ_{k=1}^{h−1} exp(−2π²s²k/(k + 1))

    n is the size of the round's roster, and `scale` is the deviation of the sum of all n shares. `rho` is the ρ that
    the sites have agreed on, as each one's own conversion of (ε, δ) may differ in its last digits.
    """

    def __init__(self, epsilon: float, delta: float, sites: int, colluders: int, rho: float | None = None) -> None:
        super().__init__(epsilon, delta)
        self.rho = rho or self.rho
        self._sites, self._honest = sites, sites - colluders

    def scale(self, sensitivity: float, share: float) -> float:
        site_scale = max(super().scale(sensitivity, share) / math.sqrt(self._honest), LEAST_SHARE_SCALE)
        return site_scale * math.sqrt(self._sites)

    def _cost(self, sensitivity: float, scale: float) -> Fraction:
        site_scale = scale / math.sqrt(self._sites)
        tau = 10 * sum(math.exp(-2 * (math.pi * site_scale) ** 2 * k / (k + 1)) for k in range(1, self._honest))
        return Fraction(_measurement(site_scale).map(sensitivity)) / self._honest + Fraction(tau * MAX_WORDS)

    def _noised(self, totals: Integers, scale: float) -> Integers:
        """Added here, modulo 2⁶⁴ as the masks are. OpenDP would saturate, which a sum of shares must not."""
        return totals + np.array(_measurement(scale / math.sqrt(self._sites))(np.zeros_like(totals)), np.int64)


@final
class SimulatedGaussian(Gaussian):
    """Fast, seeded noise of the same size, for dry runs and benchmarks. It protects nothing.

    With `sites`, it is the sum of their shares in a study, of which `colluders` are not counted on.
    """

    def __init__(
        self, epsilon: float, delta: float = DEFAULT_DELTA, seed: Any = None, sites: int = 1, colluders: int = 0
    ) -> None:
        super().__init__(epsilon, delta)
        self._generator, self._excess = np.random.default_rng(seed), math.sqrt(sites / (sites - colluders))

    def scale(self, sensitivity: float, share: float) -> float:
        return super().scale(sensitivity, share) * self._excess

    def _cost(self, sensitivity: float, scale: float) -> float:
        return (sensitivity * self._excess / scale) ** 2 / 2

    def _noised(self, totals: Integers, scale: float) -> Integers:
        return totals + np.rint(self._generator.normal(0, scale, totals.shape)).astype(np.int64)


def release_terms(noise: Gaussian) -> dict[str, float]:
    """The `epsilon`, `delta` and `rho` of a release's record. Take them only from here: a simulation gets none."""
    if not isinstance(noise, ExactGaussian):
        raise TypeError("Simulated noise protects nothing, and cannot go into a release.")
    return {"epsilon": noise.epsilon, "delta": noise.delta, "rho": noise.rho}
