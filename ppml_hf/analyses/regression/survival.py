"""The baseline hazard from which a regression's steps start."""

import numpy as np

from ppml_hf.analyses.regression.description import Description
from ppml_hf.storage.records import Floats, Integers

FEWEST_INTERVALS, MOST_INTERVALS = 4, 60
FEWEST_EVENTS, CLEAR_EVENTS = 5, 8  # that an interval needs: as a count, and in deviations of the noise
LEAST_SURVIVING = 0.01  # of those who begin an interval, which keeps its hazard finite


def baseline(description: Description) -> tuple[Floats, Floats]:
    """Times from 0 to the horizon that part the events about evenly, and each interval's cumulative hazard.

    The times lie on the tick where there is one. A hazard is −log of Kaplan–Meier's ratio, and is always positive.
    """
    table = description.life_table
    assert table
    noise, exposed, widths = max(table.noise, 0.01), table.exposed.clip(0), np.diff(table.times)
    rate = max(table.events.sum(), noise) / max(exposed @ widths, noise * table.times[-1])
    # An interval's risk is drawn towards that of the overall rate, as far as the noise hides its events.
    usual = -np.expm1(-rate * widths)
    expected = exposed * usual
    risks = usual * (expected * table.events + noise**2) / (expected**2 + noise**2)
    hazards = -np.log1p(-risks.clip(-1, 1 - LEAST_SURVIVING))

    ends = _interval_ends(table.events, table.noise, on_ticks=bool(description.tick))
    times, hazards = table.times[ends], np.add.reduceat(hazards, ends[:-1])
    # An interval with no events gets those of half a deviation of the noise.
    most_exposed = np.maximum.reduceat(exposed, ends[:-1])
    least = np.minimum(noise / 2 / most_exposed.clip(noise), rate * np.diff(times) / 2)
    return times, np.maximum(hazards, least)


def _interval_ends(events: Floats, noise: float, on_ticks: bool) -> Integers:
    """Places among the life table's times."""
    so_far = np.maximum.accumulate(np.r_[0, events.cumsum()]) + np.linspace(0, noise, len(events) + 1)
    needed = max(CLEAR_EVENTS * noise, 1 if on_ticks else FEWEST_EVENTS)
    count = int(np.clip(so_far[-1] / needed, FEWEST_INTERVALS, MOST_INTERVALS))
    if count >= len(events):
        return np.arange(len(events) + 1)
    ends = [0]
    for left in range(
        count, 1, -1
    ):  # each takes its share of the events that are left, and one of the table's at least
        wanted = so_far[ends[-1]] + (so_far[-1] - so_far[ends[-1]]) / left
        ends.append(int(np.clip(abs(so_far - wanted).argmin(), ends[-1] + 1, len(events) - left + 1)))
    return np.array([*ends, len(events)])
