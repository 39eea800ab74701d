"""Kaplan–Meier curves from noisy life tables, for any grouping. A curve goes as far as its noise supports it."""

from dataclasses import dataclass, replace

import numpy as np

from ppml_hf.analyses.regression.description import DRAWS, redrawn, rising
from ppml_hf.analyses.regression.effects import Z_95
from ppml_hf.analyses.regression.life_tables import LifeTable
from ppml_hf.analyses.rounds import Total
from ppml_hf.storage.records import Floats

CLEAR = 2.5  # an interval needs this many deviations of their noise in people at risk
# With late entry the first intervals hold few people, and their error would pass to the whole curve. So it starts where
# these many are at risk: as a count, and in deviations of the noise on a cell.
FEWEST_AT_START, CLEAR_START = 3, 8
WIDEST = 0.8  # a band of noise that spans more of the range from 0 to 1 says nothing


@dataclass(frozen=True)
class Curve:
    """It has no times where the noise hides the group. It starts after 0 where too few had entered by then."""

    times: Floats
    at_risk: Floats
    at_risk_noise: Floats  # one deviation
    survival: Floats  # among those who are free of the event at its first time
    noise: Floats  # one deviation
    low: Floats  # of the 95% interval, for the sampling and the noise together
    high: Floats


def kaplan_meier(table: LifeTable, tick: float, late_entry: bool, size: Total | None = None) -> Curve:
    """`size` is another noisy count of the table's people, if there is one."""
    drawn = replace(table, values=_redrawn(table, size))
    exposed = drawn.exposed
    clear = exposed[0] > np.maximum(CLEAR * exposed[1:].std(0), 0.1)
    first = _first_interval(exposed[0], table.noise) if late_entry else 0

    paths: Floats = drawn.ratios()[:, first:].cumprod(1)
    least, most = np.quantile(paths[1:], [0.025, 0.975], axis=0)
    count = int(np.logical_and.accumulate(clear[first:] & (most.clip(0, 1) - least.clip(0, 1) < WIDEST)).sum())
    if not count:
        return Curve(*[np.zeros(0)] * 7)
    measured, least, most = paths[0, :count], least[:count], most[:count]
    survival = -rising(-measured).clip(-1, 0)
    sampled_low, sampled_high = _greenwood(survival, exposed[0, first : first + count])
    # Each side adds the two distances in squares (Zou and Donner, 2008), from the farther of the two estimates.
    low = np.minimum(survival, measured) - np.hypot(measured - least, survival - sampled_low)
    high = np.maximum(survival, measured) + np.hypot(most - measured, sampled_high - survival)

    shown = slice(first, first + count + 1)
    at_risk = _at_risk(drawn, tick)[:, shown]
    return Curve(
        times=table.times[shown],
        at_risk=(at_risk[0] if late_entry else -rising(-at_risk[0])).clip(0),
        at_risk_noise=at_risk[1:].std(0),
        survival=np.r_[1, survival],
        noise=np.r_[0, (most - least) / (2 * Z_95)],
        low=np.r_[1, low.clip(0, 1)],
        high=np.r_[1, high.clip(0, 1)],
    )


def _first_interval(exposed: Floats, noise: float) -> int:
    """That from which enough people are at risk all the way to where most are."""
    most = int(exposed.argmax())
    enough = min(max(FEWEST_AT_START, CLEAR_START * noise), exposed[most] / 2)
    return int(np.flatnonzero(exposed[:most] < enough).max(initial=-1)) + 1


def _redrawn(table: LifeTable, size: Total | None) -> Floats:
    """The table and its noisier copies. Each is moved towards the `size`, as far as that is the more precise count."""
    values = redrawn(table.values, table.noise)
    values[:, 1, 0] = 0  # no event is counted at the time 0
    if size is None:
        return values
    cells = table.values.size - 1
    gaps = redrawn(size.values, size.noise, seed=1).reshape(DRAWS + 1) - values.sum((1, 2))
    return values + (gaps / (cells + (size.noise / table.noise) ** 2))[:, None, None]


def _greenwood(survival: Floats, exposed: Floats) -> tuple[Floats, Floats]:
    """The 95% interval of the sampling alone, on the scale of log(−log S)."""
    inside = survival.clip(1e-9, 1 - 1e-9)
    deviation = np.sqrt(np.cumsum((np.r_[1, inside[:-1]] / inside - 1) / exposed))
    power = np.exp((Z_95 * deviation / -np.log(inside)).clip(max=np.log(1e3)))
    return np.minimum(inside**power, survival), np.maximum(inside ** (1 / power), survival)


def _at_risk(table: LifeTable, tick: float) -> Floats:
    """At each of the table's times, with those who leave at that very time.

    Of those whom the table has leaving at a time, some did so in the interval before: as many as its width suggests.
    """
    widths = np.diff(table.times)
    density = table.leaving[..., :-1] / (np.r_[0, widths[:-1]] + widths)
    # All who are followed to the horizon leave there, so the density before it stands in for its own.
    left_before = np.concatenate([density[..., 1:], density[..., -1:]], -1) * widths
    later = table.exposed - (1 - tick / widths).clip(0) * (table.events + left_before)
    return np.concatenate([table.at_start[..., None], later], -1)
