"""Table 1 in a report, and as a CSV file: by the outcome, or by the groups of a column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ppml_hf.analyses.regression.description import Description, Grouped, group_names, listed_values
from ppml_hf.analyses.regression.equation import event_class
from ppml_hf.analyses.regression.provider.cohort_tables import (
    MISSING,
    Differences,
    Grouping,
    Statistic,
    Variable,
    group_sizes,
    standardised_differences,
    ungrouped_variable,
    variable,
)
from ppml_hf.analyses.regression.wording import (
    HIDDEN,
    PRESENT,
    decimals_of,
    outcome_name,
    plain_number,
    with_noise,
    with_unit,
    written_time,
)
from ppml_hf.data.tables.column import Column
from ppml_hf.data.tables.outcomes import Number, Survival
from ppml_hf.data.tables.schema import Schema
from ppml_hf.models.predictions import csv_bytes
from ppml_hf.storage.records import Floats
from ppml_hf.storage.reports import Section

DIFFERENCE = "standardised difference"


@dataclass(frozen=True)
class Table1:
    names: Sequence[str]  # of the groups, in the CSV file
    labels: Sequence[str]  # and for people
    sizes: Statistic
    variables: Sequence[Variable]
    differences: Mapping[str, Differences] = field(default_factory=dict)  # by column

    @property
    def compared(self) -> int:
        """The groups that are compared with the first."""
        return next((found.values.shape[1] for found in self.differences.values()), 0)

    def differences_of(self, shown: Variable) -> list[list[tuple[float, float]]]:
        """For each of its lines, each compared group's value and noise. A number has them beside its median."""
        found = self.differences.get(shown.column.name)
        lines = [list(zip(*line, strict=True)) for line in zip(found.values, found.noise, strict=True)] if found else []
        return lines + [[]] * (len(shown.quartiles) + len(shown.all_shares) - len(lines))


def table_1(schema: Schema, description: Description) -> Table1:
    if description.grouped:
        return _by_group(schema, description, description.grouped)
    names, labels = _outcome_groups(schema, description.middle)
    grouping = Grouping(description.sizes, description.size_noise, description.columns)
    variables = [variable(column, grouping) for column in schema.released]
    if schema.outcome.type == "number":
        assert schema.outcome.measure and description.outcome
        variables.insert(0, ungrouped_variable(schema.outcome.measure, description.outcome, len(names)))
    return Table1(names, labels, group_sizes(grouping), variables)


def _by_group(schema: Schema, description: Description, grouped: Grouped) -> Table1:
    """Its last variable is the outcome, which has no standardised difference: that is for what came before."""
    by, outcome = grouped.column, _outcome_column(schema)
    values = [*group_names(by), MISSING][: len(grouped.sizes.values)]
    counts = {**description.columns, outcome.name: grouped.outcome}
    grouping = Grouping(grouped.sizes.values, grouped.sizes.noise, counts)
    others = [column for column in schema.released if column.name != by.name]
    shown = [column for column in schema.released if column in others or not listed_values(column)]
    return Table1(
        names=[f"{by.name}={value}" for value in values],
        labels=[f"{by.shown_name}: {by.shown_value(value)}" for value in values],
        sizes=group_sizes(grouping),
        variables=[variable(column, grouping) for column in (*shown, outcome)],
        differences={c.name: standardised_differences(c, grouping, len(group_names(by))) for c in others},
    )


def _outcome_column(schema: Schema) -> Column:
    if isinstance(outcome := schema.outcome, Number):
        return outcome.measure
    event = outcome.classes[event_class(schema)]
    if isinstance(outcome, Survival):
        values = "no event seen", f"event by {written_time(outcome.horizon, schema)}"
        return Column(outcome.label, "sensitive", "category", values=values, label=outcome_name(schema))
    values = outcome.classes[1 - event_class(schema)], event
    labels = outcome.value_labels
    return Column(outcome.label, "sensitive", "category", values=values, label=outcome.title, value_labels=labels)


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


def table_1_csv(table: Table1) -> bytes:
    def line(name: str, what: str, figures: Statistic, differences: Sequence[tuple[float, float]] = ()) -> list[object]:
        compared = list(differences) or [(np.nan, np.nan)] * table.compared
        return [name, what, *np.c_[figures.values, figures.noise].ravel(), *np.ravel(compared)]

    lines = [line("rows", table.sizes.name, table.sizes)]
    for shown in table.variables:
        column = shown.column
        name = f"{column.name} ({column.unit})" if column.unit else column.name
        figures = [*shown.quartiles, *shown.all_shares]
        titles = [*(quartile.name for quartile in shown.quartiles), *(f"{share.name}, %" for share in shown.all_shares)]
        lines += [line(name, *parts) for parts in zip(titles, figures, table.differences_of(shown), strict=True)]
    names = ["all", *table.names, *_difference_titles(table.names, table.compared)]
    return csv_bytes(["variable", "statistic", *(name + part for name in names for part in ("", ", noise"))], lines)


def _difference_titles(groups: Sequence[str], compared: int) -> list[str]:
    return [DIFFERENCE] if compared == 1 else [f"{DIFFERENCE}, {group}" for group in groups[1 : 1 + compared]]


def table_1_section(table: Table1, whom: str, cap: int | None) -> Section:
    """`cap` is the most records that a person counts for, where the figures are of records and not of people."""
    counted = [with_noise(size, noise, 0) for size, noise in zip(table.sizes.values, table.sizes.noise, strict=True)]
    blank = [""] * table.compared
    rows: list[Sequence[str]] = [("records" if cap else "people", *counted, *blank)]
    for shown in table.variables:
        lines = [(line.name, *_quartile_cells(line, shown.column)) for line in shown.quartiles]
        if shown.all_shares:
            names = [shown.column.shown_value(share.name) for share in shown.shares]
            names += [shown.missing.name] if shown.missing else []
            lines += [(f"{name}, %", *cells) for name, cells in zip(names, _share_cells(shown), strict=True)]
        rows.append((with_unit(shown.column),))
        for line, differences in zip(lines, table.differences_of(shown), strict=True):
            rows.append((*line, *([with_noise(*difference, 2) for difference in differences] or blank)))
    text = [
        f"{whom} After ± stands one standard deviation of the noise, so the true figure nearly always lies within "
        "twice that."
    ]
    if cap:
        text.append(f"The figures are of records, and a person counts for at most {cap} of them.")
    after = [
        "A variable has a line for missing cells only where they stand out of the noise. Otherwise its shares are "
        "those of the known cells."
    ]
    if table.compared:
        after.append(
            f"A {DIFFERENCE} is a group's mean or share less that of “{table.labels[0]}”, over their pooled standard "
            "deviation, with a number's most extreme values capped. One beyond ±0.1 is often read as an imbalance, "
            "but only where it also stands out of its noise."
        )
    if any(HIDDEN in row for row in rows):
        after.append("A dash stands where a figure was not counted, or the noise hides it.")
    header = ("", "all", *table.labels, *_difference_titles(table.labels, table.compared))
    return Section("Table 1", [" ".join(text)], header, rows, after=[" ".join(after)])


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
