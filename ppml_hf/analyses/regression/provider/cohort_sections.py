"""The cohort in a report: Table 1 and the Kaplan–Meier curves, as sections and as CSV files."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppml_hf.analyses.regression.description import Description, curve_columns, group_names
from ppml_hf.analyses.regression.provider.curves import Curve, kaplan_meier
from ppml_hf.analyses.regression.provider.table_1 import table_1, table_1_csv, table_1_section
from ppml_hf.analyses.regression.wording import (
    HIDDEN,
    follow_up_column,
    in_words,
    outcome_name,
    plain_number,
    time_column,
    with_noise,
    with_unit,
    written_time,
)
from ppml_hf.analyses.rounds import Total
from ppml_hf.data.tables.column import Column
from ppml_hf.data.tables.outcomes import Survival
from ppml_hf.data.tables.schema import Schema
from ppml_hf.models.predictions import csv_bytes
from ppml_hf.storage.layouts import SURVIVAL, TABLE_1
from ppml_hf.storage.records import Floats
from ppml_hf.storage.reports import COLOURS, Section, figure_label

SHOWN_TIMES = 5  # at which the page gives the numbers at risk
MARKED_TIMES = 15  # up to so many, a curve's times are marked with dots


@dataclass(frozen=True)
class Arm:
    """One group's curve."""

    name: str  # in the CSV file
    label: str  # for people
    curve: Curve


def cohort_report(
    schema: Schema, description: Description, whom: str = "The people to whom the model was fitted."
) -> tuple[list[Section], dict[str, bytes]]:
    """Table 1, and for survival the curves. A cohort that was counted by a column has the curves of that alone."""
    table = table_1(schema, description)
    sections = [table_1_section(table, whom, None if _counts_people(schema, description) else description.cap)]
    files = {TABLE_1: table_1_csv(table)}
    if not isinstance(schema.outcome, Survival):
        return sections, files
    wanted = [description.grouped.column] if description.grouped else curve_columns(schema)
    by_column = {c: _arms(c, schema, description) for c in wanted if c.name in description.life_tables}
    arms = [arm for its_arms in by_column.values() for arm in its_arms]
    left_out = [column.shown_name for column in wanted if column not in by_column]
    notes = [f"With so few people at this ε, the noise left no room for curves by {in_words(left_out, 'or')}."]
    if not description.grouped:
        arms.insert(0, _everyone(schema, description))
        sections.append(curves_section(None, arms[:1], schema, notes if left_out else []))
    elif left_out:
        sections.append(Section(f"Kaplan–Meier by {left_out[0]}", notes))
    explained = description.grouped is not None  # as no curve of everyone comes before
    sections += [curves_section(column, its, schema, explained=explained) for column, its in by_column.items()]
    return sections, files | {SURVIVAL: curves_csv(arms, schema)}


def _counts_people(schema: Schema, description: Description) -> bool:
    """Whether Table 1 counts people, as a life table does. Then its sizes can steady the curves."""
    return description.cap == 1 and not schema.outcome.entry_column


def _everyone(schema: Schema, description: Description) -> Arm:
    assert description.life_table
    size = Total(description.sizes.sum(keepdims=True), description.size_noise * np.sqrt(2))
    known = size if _counts_people(schema, description) else None
    curve = kaplan_meier(description.life_table, description.tick, bool(schema.outcome.entry_column), known)
    return Arm("all", "all", curve)


def _arms(column: Column, schema: Schema, description: Description) -> list[Arm]:
    counts, arms = description.columns[column.name], []
    sizes = description.grouped.sizes if description.grouped else Total(counts.pooled, counts.pooled_noise)
    for place, value in enumerate(group_names(column)):
        size = Total(sizes.values[[place]], sizes.noise) if _counts_people(schema, description) else None
        table = description.life_tables[column.name][place]
        curve = kaplan_meier(table, description.tick, bool(schema.outcome.entry_column), size)
        arms.append(Arm(f"{column.name}={value}", f"{column.shown_name}: {column.shown_value(value)}", curve))
    return arms


def _gaps(curve: Curve, schema: Schema) -> list[str]:
    """Why a curve does not run from 0 to the horizon."""
    if not len(curve.times):
        return ["has no curve, as its people are too few to stand out of the noise"]
    assert isinstance(schema.outcome, Survival)
    gaps, start, end = [], written_time(curve.times[0], schema), written_time(curve.times[-1], schema)
    if curve.times[0] > 0:
        gaps.append(f"starts at {start}, among those then free of the event, as too few entered earlier")
    if curve.times[-1] < schema.outcome.horizon:
        gaps.append(f"ends at {end}, after which too few are at risk to stand out of the noise")
    return gaps


def curves_csv(arms: Sequence[Arm], schema: Schema) -> bytes:
    """A group's last line has a note where its curve is not whole. A group with no curve has that line alone."""
    header = ["group", "time", "at risk", "survival", "noise", "low", "high", "at risk, noise", "note"]
    lines = []
    for arm in arms:
        curve = arm.curve
        figures = curve.times, curve.at_risk.round(), curve.survival, curve.noise, curve.low, curve.high
        *earlier, last = np.c_[*figures, curve.at_risk_noise].tolist() or [[None] * (len(figures) + 1)]
        lines += [[arm.name, *point, ""] for point in earlier]
        lines.append([arm.name, *last, ", and ".join(_gaps(curve, schema))])
    return csv_bytes(header, lines)


def curves_section(
    by: Column | None, arms: Sequence[Arm], schema: Schema, notes: Sequence[str] = (), explained: bool = False
) -> Section:
    outcome = schema.outcome
    assert isinstance(outcome, Survival)
    title = f"Kaplan–Meier by {by.shown_name}" if by else "Kaplan–Meier"
    remarks = []
    for arm in arms:
        if gaps := _gaps(arm.curve, schema):
            remarks.append(f"{f'The group “{arm.label}”' if by else 'The cohort'} {', and '.join(gaps)}.")
    drawn = [(arm, colour) for arm, colour in zip(arms, COLOURS, strict=False) if len(arm.curve.times)]
    if not drawn:
        return Section(title, [*remarks, *notes])
    sentences = []
    if explained or not by:
        sentences.append(
            f"The share who are free of {outcome_name(schema)}. It is measured at the ends of intervals of time, and "
            "drawn straight between them. The band is a 95% interval for the sampling and the noise together."
        )
        if outcome.entry:
            entry = follow_up_column(outcome.entry, schema).shown_name
            sentences.append(f"Someone is at risk from their {entry} on, so the number at risk can rise.")
    if by:
        sentences.append(
            "These curves are not adjusted for the other variables or the site, so do not read their gap as an effect."
        )
    times, clock = _shown_times([arm.curve for arm, _ in drawn]), with_unit(time_column(schema))
    return Section(
        title,
        [" ".join(sentences)],
        (f"number at risk, by {clock}", *map(plain_number, times)),
        [(arm.label, *(_at_risk_cell(arm.curve, time) for time in times)) for arm in arms],
        _curves_figure(drawn, clock, outcome.horizon),
        legend=[(arm.label, colour) for arm, colour in drawn] if by else [],
        after=[*remarks, *notes],
        figure_first=True,
    )


def _shown_times(curves: Sequence[Curve]) -> Floats:
    times = np.unique(np.concatenate([curve.times for curve in curves]))
    wanted = np.linspace(times[0], times[-1], SHOWN_TIMES)
    return times[np.unique(abs(times[:, None] - wanted).argmin(0))]


def _at_risk_cell(curve: Curve, time: float) -> str:
    places = np.flatnonzero(curve.times == time)
    return with_noise(curve.at_risk[places[0]], curve.at_risk_noise[places[0]], 0) if len(places) else HIDDEN


def _curves_figure(drawn: Sequence[tuple[Arm, str]], clock: str, horizon: float) -> Any:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for arm, colour in drawn:
        curve = arm.curve
        marker = "o" if len(curve.times) <= MARKED_TIMES else ""
        axes.plot(curve.times, curve.survival, color=colour, marker=marker, markersize=3)
        axes.fill_between(curve.times, curve.low, curve.high, color=colour, alpha=0.2, linewidth=0)
    axes.set_xlabel(figure_label(clock, "time"), parse_math=False)
    axes.set(ylabel="free of the event", ylim=(0, 1.02), xlim=(0, horizon))
    axes.grid(alpha=0.3)
    return figure
