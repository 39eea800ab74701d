"""How a report writes figures, outcomes and terms for people."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ppml_hf.analyses.regression.equation import Factor, Term, event_class
from ppml_hf.data.tables.column import Column
from ppml_hf.data.tables.outcomes import Survival
from ppml_hf.data.tables.schema import Schema

HIDDEN = "–"
MOST_DIGITS = 4  # of a figure with next to no noise
PRESENT = {"1", "yes", "y", "true"}  # classes that say no more than that the outcome happened
UNITS_OF_TIME = {"minutes", "hours", "days", "weeks", "months", "years"}


def in_words(names: Sequence[str], joined_by: str = "and") -> str:
    return f"{', '.join(names[:-1])} {joined_by} {names[-1]}" if len(names) > 1 else "".join(names)


def plain_number(value: float, digits: int = 6) -> str:
    """To so many significant digits, with no exponent."""
    whole_digits = len(str(int(abs(value))))
    text = np.format_float_positional(value + 0.0, max(digits, whole_digits), fractional=False, trim="-")
    return text.replace("-", "−")


def fixed(value: float, decimals: int) -> str:
    """`decimals` below 0 round to tens or hundreds."""
    return f"{round(float(value), decimals) + 0.0:,.{max(decimals, 0)}f}".replace("-", "−")


def decimals_of(noise: float, size: float) -> int:
    """Those of the noise's first digit, or of its second where the first is 1. `size` is the figure's."""
    least = abs(size) * 10.0 ** (1 - MOST_DIGITS) * 2
    return -math.floor(math.log10(max(noise, least) / 2)) if noise or size else 0


def with_noise(value: float, noise: float, decimals: int | None = None) -> str:
    if math.isnan(value):
        return HIDDEN
    decimals = decimals_of(noise, value) if decimals is None else decimals
    if not round(float(noise), decimals):
        return fixed(value, decimals)
    return f"{fixed(value, decimals)} ± {fixed(noise, decimals)}"


def is_code(column: Column) -> bool:
    """Whether the number is one of two, such as 0 or 1."""
    return column.type == "integer" and column.span == 1


def with_unit(column: Column) -> str:
    return f"{column.shown_name} ({column.unit})" if column.unit else column.shown_name


def units(column: Column, count: float) -> str:
    """As it follows "per": "10 years", "year", "mmHg" or "unit"."""
    if count != 1:
        return f"{plain_number(count)} {column.unit or 'units'}"
    unit = column.unit or "unit"
    return unit.removesuffix("s") if unit in UNITS_OF_TIME else unit


def outcome_name(schema: Schema) -> str:
    """The number or the event that is modelled."""
    outcome = schema.outcome
    if outcome.type == "number":
        return outcome.shown_name
    event = outcome.shown_value(outcome.classes[event_class(schema)])
    return outcome.shown_name if event.casefold() in PRESENT else f"{outcome.shown_name} ({event})"


def outcome_in_words(schema: Schema) -> str:
    if isinstance(outcome := schema.outcome, Survival):
        return f"the time to {outcome_name(schema)}, up to {written_time(outcome.horizon, schema)}"
    return f"the risk of {outcome_name(schema)}" if outcome.type == "classes" else outcome_name(schema)


def ratio_outcome(schema: Schema) -> str:
    """As it follows "the hazard ratio for"."""
    if isinstance(outcome := schema.outcome, Survival):
        return f"{outcome_name(schema)} within {written_time(outcome.horizon, schema)}"
    return outcome_name(schema)


def null_value(schema: Schema) -> str:
    """As it follows "the interval includes"."""
    return f"{0 if schema.outcome.type == 'number' else 1}, the value for no difference"


def with_follow_up_of(written: Schema, published: Schema) -> Schema:
    """A published schema has no dropped column. Readers need the labels and the unit of those of the follow-up."""
    follow_up = (follow_up_column(name, written) for name in written.outcome.columns)
    return replace(published, columns=(*published.released, *(c for c in follow_up if c.label or c.unit)))


def follow_up_column(name: str, schema: Schema) -> Column:
    """A survival outcome's `time` or `entry`. The schema may list it as dropped, to give it a label and a unit."""
    column = next((column for column in schema.columns if column.name == name), Column(name, "drop"))
    unit = column.unit
    if column.date and not unit:
        unit = "days" if column.date.unit == "days" else "years"
    return Column(name, "drop", unit=unit, label=column.label)


def time_column(schema: Schema) -> Column:
    assert isinstance(schema.outcome, Survival)
    return follow_up_column(schema.outcome.time, schema)


def time_unit(schema: Schema) -> str:
    """What follows a time, such as "days". Where the unit is unknown, it is the column's name in brackets."""
    column = time_column(schema)
    return column.unit or (column.name if column.name in UNITS_OF_TIME else f"({column.shown_name})")


def written_time(time: float, schema: Schema) -> str:
    unit = time_unit(schema)
    return f"{plain_number(time)} {unit.removesuffix('s') if time == 1 and unit in UNITS_OF_TIME else unit}"


def follow_up_methods(schema: Schema) -> list[str]:
    if not isinstance(outcome := schema.outcome, Survival):
        return []
    sentences = [f"Follow-up was censored at {written_time(outcome.horizon, schema)}."]
    if outcome.entry:
        entry = follow_up_column(outcome.entry, schema).shown_name
        sentences.append(f"A record was at risk only after its entry ({entry}).")
    return [*sentences, "The baseline hazard was piecewise constant."]


def capped_numbers(limits: Mapping[str, tuple[float, float]], schema: Schema) -> str:
    """As "age at 30 and 85; nodes at 0 and 19"."""
    names = {column.name: column.shown_name for column in schema.released if not is_code(column)}
    names[schema.label] = schema.outcome.shown_name
    ends = {name: " and ".join(map(plain_number, pair)) for name, pair in limits.items() if name in names}
    return "; ".join(f"{names[name]} at {ends[name]}" for name in ends)


def column_of(factor: Factor, schema: Schema) -> Column:
    return next(column for column in schema.released if column.name == factor.column)


def factor_value(factor: Factor, column: Column) -> str:
    """What a factor that is 0 or 1 stands for."""
    if factor.kind == "missing":
        return "missing"
    if factor.kind == "value":
        return column.shown_value(factor.value)
    return factor.value


def first_value(column: Column) -> str:
    """That with which a category's other values, or a number's other groups, are compared."""
    return column.group_names[0] if column.cuts else column.shown_value(column.values[0])


def term_label(term: Term, schema: Schema) -> str:
    labels = []
    for factor in term.factors:
        column = column_of(factor, schema)
        is_number = factor.kind == "number"
        labels.append(column.shown_name if is_number else f"{column.shown_name}: {factor_value(factor, column)}")
    if len(term.factors) == 2 and term.factors[0] == term.factors[1]:
        return f"{labels[0]}, squared"
    return " × ".join(labels)
