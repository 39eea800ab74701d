"""Table 1 and the Kaplan–Meier curves, from the noisy counts of a regression's second round.

A figure's noise is its deviation over counts that are redrawn with the noise that they were given.
"""

import math
from dataclasses import dataclass

import numpy as np

from ppml_hf.provider.regression.curves import Curve, kaplan_meier
from ppml_hf.public.records import Floats
from ppml_hf.public.regression.description import Counts, Description, listed_values
from ppml_hf.public.regression.equation import event_class
from ppml_hf.public.tables.column import Column
from ppml_hf.public.tables.schema import Schema

DRAWS = 200
CLEAR = 3  # a group needs this many deviations of its size's noise, or its figures are left out
QUARTILES = {"median": 0.5, "lower quartile": 0.25, "upper quartile": 0.75}


@dataclass(frozen=True)
class Statistic:
    """One statistic, for all rows and then for each group. NaN stands where the noise hides it."""

    variable: str
    statistic: str
    values: Floats
    noise: Floats  # one deviation


def group_names(schema: Schema, description: Description) -> list[str]:
    outcome = schema.outcome
    if outcome.type == "number":
        return ["all", *(f"{outcome.label} {sign} {description.middle:g}" for sign in "≤>")]
    event = f"{outcome.label}={outcome.classes[event_class(schema)]}"
    if outcome.type == "survival":
        return ["all", "no event seen", f"{event} by the horizon"]
    return ["all", f"{outcome.label}={outcome.classes[1 - event_class(schema)]}", event]


def _redrawn(counts: Counts, sizes: Floats | None = None) -> Floats:
    """The counts, and then DRAWS noisier copies. Each group's are moved alike, so that they sum to its size."""
    noise = np.random.default_rng(0).normal(0, counts.noise, (DRAWS + 1, *counts.values.shape))
    drawn = counts.values + noise * (np.arange(DRAWS + 1) > 0)[:, None, None]
    return drawn if sizes is None else drawn + (sizes - drawn.sum(2))[..., None] / drawn.shape[2]


def _quantile(counts: Floats, edges: Floats, level: float, whole: bool) -> tuple[Floats, Floats]:
    """Along the last axis, with the width of the bin that it lies in."""
    sums = np.concatenate([0 * counts[..., :1], counts.cumsum(-1)], -1)
    rising = (np.maximum.accumulate(sums, -1) + np.minimum.accumulate(sums[..., ::-1], -1)[..., ::-1]) / 2
    wanted = level * sums[..., -1:]
    place = ((rising < wanted).sum(-1, keepdims=True) - 1).clip(0, len(edges) - 2)
    below, above = (np.take_along_axis(rising, place + own, -1) for own in (0, 1))
    widths = np.diff(edges)[place]
    found = edges[place] + widths * ((wanted - below) / (above - below).clip(1e-9)).clip(0, 1)
    return (np.rint(found) + 0 if whole else found)[..., 0], (widths - whole)[..., 0]


def _number_lines(name: str, counts: Counts, drawn: Floats, shown: Floats) -> list[Statistic]:
    lines, known = [], drawn[0, :, :-1].sum(1)
    shown = np.where(known > CLEAR * drawn[1:, :, :-1].sum(2).std(0), shown, np.nan)
    for statistic, level in QUARTILES.items():
        found, widths = _quantile(drawn[..., :-1], counts.edges, level, counts.whole)
        noise = np.hypot(found[1:].std(0), widths[0] / 6)  # where in its bin it lies is a guess
        lines.append(Statistic(name, statistic, found[0] * shown, noise * shown))
    return lines


def _column_lines(column: Column, counts: Counts, sizes: Floats, shown: Floats) -> list[Statistic]:
    drawn = _redrawn(counts, sizes)
    drawn, totals = np.concatenate([drawn.sum(1, keepdims=True), drawn], 1), np.r_[sizes.sum(), sizes].clip(1e-9)
    name = f"{column.name} ({column.unit})" if column.unit else column.name
    lines = [] if listed_values(column) else _number_lines(name, counts, drawn, shown)
    for place, value in [*enumerate(listed_values(column)), (-1, "missing")]:
        percent = 100 * drawn[..., place] / totals
        lines.append(Statistic(name, f"{value}, %", percent[0].clip(0, 100) * shown, percent[1:].std(0) * shown))
    return lines


def table_1(schema: Schema, description: Description) -> list[Statistic]:
    sizes, noise = description.sizes, description.size_noise * np.sqrt([2, 1, 1])
    totals = np.r_[sizes.sum(), sizes]
    shown = np.where(totals > np.maximum(CLEAR * noise, 0.5), 1, np.nan)
    lines = [Statistic("rows", "count", totals.clip(0).round(), noise)]
    if description.outcome and schema.outcome.type == "number":
        drawn = _redrawn(description.outcome).repeat(3, 1)
        lines += _number_lines(schema.label, description.outcome, drawn, shown * [1, np.nan, np.nan])
    for column in schema.released:
        lines += _column_lines(column, description.columns[column.name], sizes, shown)
    return lines


def survival_curves(schema: Schema, description: Description) -> dict[str, Curve]:
    """For everyone, and for each value of some categories."""
    tables = {"all": description.life_table} if description.life_table else {}
    for column in schema.released:
        for value, table in zip(listed_values(column), description.life_tables.get(column.name, ()), strict=False):
            tables[f"{column.name}={value}"] = table
    late_entry = bool(schema.outcome.entry_column)
    return {name: kaplan_meier(table, description.tick, late_entry) for name, table in tables.items()}


def with_noise(value: float, noise: float) -> str:
    """To the second digit of its noise, and to three digits at most."""
    if math.isnan(value):
        return "–"
    digits = max(1 - math.floor(math.log10(max(noise, abs(value) / 10) or 10)), 0)
    return f"{value:,.{digits}f} ± {noise:,.{digits}f}"
