"""What a noisy life table gives: a Kaplan–Meier curve, and the baseline hazard from which the steps start.

A life table counts the rows that were censored, and the events, in each bin of time. Its last bin is the horizon.
"""

import numpy as np

from ppml_hf.public.records import Floats
from ppml_hf.public.regression.description import Counts

FEWEST_INTERVALS, MOST_INTERVALS = 4, 30


def at_risk(table: Floats) -> Floats:
    """The rows that enter each bin. `table` may have axes before its own two."""
    return table.sum(-2)[..., ::-1].cumsum(-1)[..., ::-1]


def kaplan_meier(table: Floats) -> Floats:
    """Survival at the end of each bin before the horizon's. Those censored in a bin count for half of it."""
    exposed = (at_risk(table) - table[..., 0, :] / 2).clip(1e-9)
    return np.cumprod(1 - (table[..., 1, :] / exposed).clip(-1, 1), -1)[..., :-1]


def starting_hazards(table: Counts, rows: float) -> tuple[Floats, Floats]:
    """Times that part the events evenly, as finely as the noise allows, and the cumulative hazard of each interval."""
    counts = table.values + (rows - table.values.sum()) / table.values.size
    events, entering = counts[1, :-1], at_risk(counts).clip(0)
    exposures = np.diff(table.edges) * (entering[:-1] + entering[1:]) / 2
    so_far = np.maximum.accumulate(np.r_[0, events.cumsum()]) + np.linspace(0, table.noise, len(table.edges))
    count = int(np.clip(so_far[-1] / max(8 * table.noise, 15), FEWEST_INTERVALS, MOST_INTERVALS))
    nearest = abs(so_far[:, None] - so_far[-1] * np.arange(1, count) / count).argmin(0)
    ends = np.unique(np.r_[0, nearest, len(events)])
    events, exposures = (np.add.reduceat(own, ends[:-1]) for own in (events, exposures))
    overall = max(events.sum(), table.noise, 1) / max(exposures.sum(), table.edges[-1])
    prior = max(table.noise, 0.5)  # so many events at the overall rate are added to each interval
    return table.edges[ends], np.diff(table.edges[ends]) * (events.clip(0) + prior) / (exposures + prior / overall)
