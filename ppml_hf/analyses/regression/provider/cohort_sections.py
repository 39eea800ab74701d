"""The cohort in a report: Table 1 and the Kaplan–Meier curves, as sections and as CSV files."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppml_hf.analyses.regression.description import Description, curve_columns, listed_values
from ppml_hf.analyses.regression.equation import event_class
from ppml_hf.analyses.regression.provider.cohort_tables import (
    Grouping,
    Statistic,
    Variable,
    group_sizes,
    ungrouped_variable,
    variable,
)
from ppml_hf.analyses.regression.provider.curves import Curve, kaplan_meier
from ppml_hf.analyses.regression.provider.wording import (
    HIDDEN,
    PRESENT,
    decimals_of,
    in_words,
    outcome_name,
    plain_number,
    with_noise,
    with_unit,
)
from ppml_hf.analyses.rounds import Total
from ppml_hf.data.tables.column import Column
from ppml_hf.data.tables.outcomes import Survival
from ppml_hf.data.tables.schema import Schema
from ppml_hf.models.predictions import csv_bytes
from ppml_hf.models.tables.folder import SURVIVAL, TABLE_1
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


def cohort_report(schema: Schema, description: Description) -> tuple[list[Section], dict[str, bytes]]:
    """The cohort by outcome, and for survival its curves."""
    names, labels = _outcome_groups(schema, description.middle)
    grouping = Grouping(description.sizes, description.size_noise, description.columns)
    sizes, variables = group_sizes(grouping), [variable(column, grouping) for column in schema.released]
    if schema.outcome.type == "number":
        assert schema.outcome.measure and description.outcome
        variables.insert(0, ungrouped_variable(schema.outcome.measure, description.outcome, len(names)))
    sections = [
        table_1_section(labels, sizes, variables, None if _counts_people(schema, description) else description.cap)
    ]
    files = {TABLE_1: table_1_csv(names, sizes, variables)}
    if isinstance(schema.outcome, Survival):
        everyone = _everyone(schema, description)
        asked = [column for column in curve_columns(schema) if column.name in description.life_tables]
        by_column = {column: _arms(column, schema, description) for column in asked}
        left_out = [column.shown_name for column in curve_columns(schema) if column not in asked]
        notes = [f"With so few people at this ε, the noise left no room for curves by {in_words(left_out, 'or')}."]
        sections.append(curves_section(None, [everyone], schema, notes if left_out else []))
        sections += [curves_section(column, arms, schema) for column, arms in by_column.items()]
        files[SURVIVAL] = curves_csv([everyone, *(arm for arms in by_column.values() for arm in arms)], schema.outcome)
    return sections, files


def _outcome_groups(schema: Schema, middle: float) -> tuple[list[str], list[str]]:
    """The names of a description's two groups: in the CSV file, and for people."""
    outcome = schema.outcome
    if outcome.type == "number":
        labels = [f"{outcome.shown_name} {side} {plain_number(middle)}" for side in ("up to", "above")]
        return [f"{outcome.label} {sign} {middle:g}" for sign in "≤>"], labels
    event = outcome.classes[event_class(schema)]
    if outcome.type == "survival":
        return ["no event seen", f"{outcome.label}={event} by the horizon"], ["no event seen", outcome_name(schema)]
    classes = [outcome.classes[1 - event_class(schema)], event]
    labels = [outcome.shown_value(name) for name in classes]
    if labels[1].casefold() in PRESENT or labels[1].isdigit():
        labels = [f"{outcome.shown_name}: {label}" for label in labels]
    return [f"{outcome.label}={name}" for name in classes], labels


def table_1_csv(groups: Sequence[str], sizes: Statistic, variables: Sequence[Variable]) -> bytes:
    lines = [("rows", sizes.name, sizes)]
    for shown in variables:
        column = shown.column
        name = f"{column.name} ({column.unit})" if column.unit else column.name
        lines += [(name, quartile.name, quartile) for quartile in shown.quartiles]
        lines += [(name, f"{share.name}, %", share) for share in shown.all_shares]
    header = ["variable", "statistic", *(name + part for name in ("all", *groups) for part in ("", ", noise"))]
    return csv_bytes(header, ([name, what, *np.c_[line.values, line.noise].ravel()] for name, what, line in lines))


def table_1_section(groups: Sequence[str], sizes: Statistic, variables: Sequence[Variable], cap: int | None) -> Section:
    """`cap` is the most records that a person counts for, where the figures are of records and not of people."""
    counted = [with_noise(size, noise, 0) for size, noise in zip(sizes.values, sizes.noise, strict=True)]
    rows: list[Sequence[str]] = [("records" if cap else "people", *counted)]
    for shown in variables:
        rows.append((with_unit(shown.column),))
        rows += [(line.name, *_quartile_cells(line, shown.column)) for line in shown.quartiles]
        if shown.all_shares:
            names = [shown.column.shown_value(share.name) for share in shown.shares]
            names += [shown.missing.name] if shown.missing else []
            rows += [(f"{name}, %", *cells) for name, cells in zip(names, _share_cells(shown), strict=True)]
    text = [
        "The people to whom the model was fitted. After ± stands one standard deviation of the noise, so the true "
        "figure nearly always lies within twice that."
    ]
    if cap:
        text.append(f"The figures are of records, and a person counts for at most {cap} of them.")
    after = [
        "A variable has a line for missing cells only where they stand out of the noise. Otherwise its shares are "
        "those of the known cells."
    ]
    if any(HIDDEN in row for row in rows):
        after.append("A dash stands where a figure was not counted, or the noise hides it.")
    return Section("Table 1", [" ".join(text)], ("", "all", *groups), rows, after=[" ".join(after)])


def _quartile_cells(line: Statistic, column: Column) -> list[str]:
    cells = []
    for value, noise in zip(line.values, line.noise, strict=True):
        decimals = 0 if np.isnan(value) else decimals_of(noise, value)
        cells.append(with_noise(value, noise, min(decimals, 0) if column.type == "integer" else decimals))
    return cells


def _share_cells(shown: Variable) -> Sequence[Sequence[str]]:
    """By line and group. A group's shares have the same decimals, and a category's add up to 100 as they are shown."""
    shares = np.array([share.values for share in shown.all_shares])
    noises = np.array([share.noise for share in shown.all_shares])
    groups = []
    for values, noise in zip(shares.T, noises.T, strict=True):
        decimals = 1 if noise.min() < 1 else 0
        rounded = _adding_up(values, decimals) if shown.shares and not np.isnan(values).any() else values
        groups.append([with_noise(value, spread, decimals) for value, spread in zip(rounded, noise, strict=True)])
    return list(zip(*groups, strict=True))


def _adding_up(percent: Floats, decimals: int) -> Floats:
    """Those with the largest remainders are rounded up, and the others down."""
    steps = percent * 10**decimals
    rounded = np.floor(steps)
    rounded[np.argsort(rounded - steps)[: round(steps.sum() - rounded.sum())]] += 1
    return rounded / 10**decimals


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
    for place, value in enumerate(listed_values(column)):
        size = Total(counts.pooled[[place]], counts.pooled_noise) if _counts_people(schema, description) else None
        table = description.life_tables[column.name][place]
        curve = kaplan_meier(table, description.tick, bool(schema.outcome.entry_column), size)
        arms.append(Arm(f"{column.name}={value}", f"{column.shown_name}: {column.shown_value(value)}", curve))
    return arms


def _gaps(curve: Curve, horizon: float) -> list[str]:
    """Why a curve does not run from 0 to the horizon."""
    if not len(curve.times):
        return ["has no curve, as its people are too few to stand out of the noise"]
    gaps, start, end = [], curve.times[0], curve.times[-1]
    if start > 0:
        gaps.append(f"starts at {plain_number(start)}, among those then free of the event, as too few entered earlier")
    if end < horizon:
        gaps.append(f"ends at {plain_number(end)}, after which too few are at risk to stand out of the noise")
    return gaps


def curves_csv(arms: Sequence[Arm], outcome: Survival) -> bytes:
    """A group's last line has a note where its curve is not whole. A group with no curve has that line alone."""
    header = ["group", "time", "at risk", "survival", "noise", "low", "high", "at risk, noise", "note"]
    lines = []
    for arm in arms:
        curve = arm.curve
        figures = curve.times, curve.at_risk.round(), curve.survival, curve.noise, curve.low, curve.high
        *earlier, last = np.c_[*figures, curve.at_risk_noise].tolist() or [[None] * (len(figures) + 1)]
        lines += [[arm.name, *point, ""] for point in earlier]
        lines.append([arm.name, *last, ", and ".join(_gaps(curve, outcome.horizon))])
    return csv_bytes(header, lines)


def curves_section(by: Column | None, arms: Sequence[Arm], schema: Schema, notes: Sequence[str] = ()) -> Section:
    outcome = schema.outcome
    assert isinstance(outcome, Survival)
    title = f"Kaplan–Meier by {by.shown_name}" if by else "Kaplan–Meier"
    explained = []
    for arm in arms:
        if gaps := _gaps(arm.curve, outcome.horizon):
            explained.append(f"{f'The group “{arm.label}”' if by else 'The cohort'} {', and '.join(gaps)}.")
    drawn = [(arm, colour) for arm, colour in zip(arms, COLOURS, strict=False) if len(arm.curve.times)]
    if not drawn:
        return Section(title, [*explained, *notes])
    if by:
        text = "These curves are not adjusted for the other variables or the site, so their gap is no effect."
    else:
        text = (
            f"The share who are free of {outcome_name(schema)}. It is measured at the ends of intervals of time, and "
            "drawn straight between them. The band is a 95% interval for the sampling and the noise together."
        )
        if outcome.entry:
            text += f" Someone is at risk from their {outcome.entry} on, so the number at risk can rise."
    times = _shown_times([arm.curve for arm, _ in drawn])
    return Section(
        title,
        [text],
        (f"at risk at {outcome.time}", *map(plain_number, times)),
        [(arm.label, *(_at_risk_cell(arm.curve, time) for time in times)) for arm in arms],
        _curves_figure(drawn, outcome),
        legend=[(arm.label, colour) for arm, colour in drawn] if by else [],
        after=[*explained, *notes],
        figure_first=True,
    )


def _shown_times(curves: Sequence[Curve]) -> Floats:
    times = np.unique(np.concatenate([curve.times for curve in curves]))
    wanted = np.linspace(times[0], times[-1], SHOWN_TIMES)
    return times[np.unique(abs(times[:, None] - wanted).argmin(0))]


def _at_risk_cell(curve: Curve, time: float) -> str:
    places = np.flatnonzero(curve.times == time)
    return with_noise(curve.at_risk[places[0]], curve.at_risk_noise[places[0]], 0) if len(places) else HIDDEN


def _curves_figure(drawn: Sequence[tuple[Arm, str]], outcome: Survival) -> Any:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for arm, colour in drawn:
        curve = arm.curve
        marker = "o" if len(curve.times) <= MARKED_TIMES else ""
        axes.plot(curve.times, curve.survival, color=colour, marker=marker, markersize=3)
        axes.fill_between(curve.times, curve.low, curve.high, color=colour, alpha=0.2, linewidth=0)
    axes.set_xlabel(figure_label(outcome.time, "time"), parse_math=False)
    axes.set(ylabel="free of the event", ylim=(0, 1.02), xlim=(0, outcome.horizon))
    axes.grid(alpha=0.3)
    return figure
