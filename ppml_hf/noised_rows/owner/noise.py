"""The noise on single records. It comes from the operating system at each call: nothing is seeded, stored or shared."""

import math
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from ppml_hf.privacy.epsilon import redraw_chance
from ppml_hf.privacy.owner.gaussian import opendp_contrib
from ppml_hf.storage.records import Integers

DRAWS_AT_ONCE = 50_000  # about half a second of OpenDP's work, so that a large table keeps every core busy
ROUNDING_MARGIN = 1 + 1e-12  # thousands of times the error of a few operations in floating point


def _words(count: int) -> NDArray[np.uint64]:
    return np.frombuffer(os.urandom(8 * count), np.uint64)


def uniform(choices: int, count: int) -> Integers:
    """Exactly uniform on 0 to choices − 1, by rejection."""
    words = _words(count) >> np.uint64(1)
    while (unfair := words >= np.uint64(2**63 - 2**63 % choices)).any():
        words[unfair] = _words(int(unfair.sum())) >> np.uint64(1)
    return (words % np.uint64(choices)).astype(np.int64)


def shuffled_order(count: int) -> Integers:
    while True:  # a tie would keep two rows in their order
        words = _words(count)
        order = np.argsort(words)
        if np.diff(words[order]).all():
            return order


def randomized_response(truth: Integers, choices: int, epsilon: float) -> Integers:
    """ε-differentially private for values from 0 to choices − 1.

    The chance of a redraw is rounded up, past any error of floating point, which only adds privacy.
    """
    threshold = min(2**64 - 1, math.ceil(redraw_chance(choices, epsilon) * ROUNDING_MARGIN * 2**64))
    return np.where(_words(len(truth)) <= np.uint64(threshold), uniform(choices, len(truth)), truth)


def discrete_laplace(truth: Integers, steps: int, epsilon: float) -> Integers:
    """ε-differentially private for values from 0 to `steps`. OpenDP samples it exactly, with no floating point."""
    from opendp import domains, measurements, metrics

    space = domains.vector_domain(domains.atom_domain(T="i64")), metrics.l1_distance(T="i64")
    scale = steps / epsilon
    with opendp_contrib():
        while (laplace := measurements.make_laplace(*space, scale)).map(steps) > epsilon:
            scale = math.nextafter(scale, math.inf)

    def draw(start: int) -> Integers:
        return np.array(laplace(np.ascontiguousarray(truth[start : start + DRAWS_AT_ONCE])), np.int64)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.concatenate([truth[:0], *pool.map(draw, range(0, len(truth), DRAWS_AT_ONCE))])
