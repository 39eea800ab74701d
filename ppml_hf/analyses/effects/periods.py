"""Early and late follow-up, each as a cohort of its own whose clock starts with its period.

Someone who lives into the late period is in both. Their events and time at risk are not shared, so the two estimates
are independent.
"""

from dataclasses import replace

import numpy as np

from ppml_hf.analyses.regression.description import Description
from ppml_hf.analyses.regression.life_tables import LifeTable
from ppml_hf.data.tables.outcomes import Survival
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Schema

Period = tuple[float, float]
LEAST_PART = 0.05  # of the rows or the events, that a period is taken to have where noise hides them


def period_schema(schema: Schema, period: Period) -> Schema:
    assert isinstance(schema.outcome, Survival)
    return replace(schema, outcome=replace(schema.outcome, horizon=period[1] - period[0]))


def period_rows(rows: Rows, period: Period) -> Rows:
    """Those that are at risk in it. Each follows from its own cells."""
    assert rows.measured is not None
    start, end = period
    is_at_risk = (rows.measured > start) | (start == 0)
    if rows.entered is not None:
        is_at_risk &= rows.entered < end
        rows = replace(rows, entered=(rows.entered - start).clip(0))
    return replace(rows, measured=np.asarray(rows.measured) - start).take(np.flatnonzero(is_at_risk))


def halves(description: Description) -> dict[Period, Description]:
    """Parted at that time of the noisy life table which comes nearest to halving the events.

    There are none where the table has a single interval.
    """
    table = description.life_table
    assert table
    if len(table.times) < 3:
        return {}
    so_far = table.events.cumsum()
    split = 1 + int(abs(so_far[:-1] - so_far[-1] / 2).argmin())
    early, late = table.values[:, : split + 1].copy(), table.values[:, split:].copy()
    early[0, -1] += table.exposed[split]
    late[:, 0] = 0
    early_events = float(np.clip(so_far[split - 1] / max(so_far[-1], table.noise), LEAST_PART, 1 - LEAST_PART))
    everyone = max(table.exposed.max(), table.noise)

    def part(times: np.ndarray, values: np.ndarray, rows: float, events: float) -> Description:
        rows = max(rows / everyone, LEAST_PART)
        part = description.of_part(rows, description.rate * events / rows)
        return replace(part, life_table=LifeTable(times - times[0], values, table.noise))

    middle, horizon = float(table.times[split]), float(table.times[-1])
    return {
        (0.0, middle): part(table.times[: split + 1], early, table.exposed[:split].max(), early_events),
        (middle, horizon): part(table.times[split:], late, table.exposed[split:].max(), 1 - early_events),
    }
