"""How a report writes and draws effects."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppml_hf.analyses.regression.effects import Effect
from ppml_hf.analyses.regression.families import family_of
from ppml_hf.analyses.regression.provider.equation_section import written_factor
from ppml_hf.analyses.regression.wording import (
    capped_numbers,
    column_of,
    decimals_of,
    first_value,
    fixed,
    in_words,
    is_code,
    plain_number,
    units,
)
from ppml_hf.data.tables.schema import Schema
from ppml_hf.models.predictions import csv_bytes
from ppml_hf.privacy.epsilon import delta_in_words
from ppml_hf.storage.reports import COLOURS, figure_label
from ppml_hf.studies.study import Study

UNDETERMINED = "undetermined"
UNDETERMINED_MEANS = (
    f"A term is {UNDETERMINED} where too few people tell it apart from the other terms, or from the site, for the "
    "noise to leave a sound interval. It may well have an effect."
)
LEAST_P = 0.001
LARGEST_EXPONENT = 700  # exp overflows soon after


def excludes_no_effect(effect: Effect) -> bool:
    return (effect.figures["low"] or 0) > 0 or (effect.figures["high"] or 0) < 0


def compares(effect: Effect, schema: Schema, step: float) -> str:
    """What the term's effect is the effect of."""
    first, *others = effect.term.factors
    if others and all(factor.kind != "number" for factor in effect.term.factors):
        return "where both hold, beyond their separate effects"
    if others:
        return f"per {plain_number(step)} of {' × '.join(written_factor(f, schema) for f in effect.term.factors)}"
    column = column_of(first, schema)
    if first.kind == "missing":
        return "against a typical value"
    if first.kind != "number":
        said = f"against {first_value(column)}"
    elif column.scale == "log":
        said = "per doubling" if step == 1 else f"per {plain_number(step)} doublings"
    elif is_code(column) and step == 1:
        said = f"{plain_number(column.high)} against {plain_number(column.low)}"
    else:
        said = f"per {units(column, step)}"
    partners = {name for pair in schema.interactions if column.name in pair for name in pair} - {column.name}
    held = [other.shown_name for other in schema.released if other.name in partners]
    if column.curved:
        held.append(column.shown_name)
    return f"{said}, at the reference of {in_words(held)}" if held else said


def shown_figures(effect: Effect, schema: Schema, step: float) -> list[float]:
    """The estimate and its interval for a step of so many units: as ratios, or for a number as they are."""
    figures = step * np.array(list(effect.figures.values()), float)
    return (np.exp(figures.clip(max=LARGEST_EXPONENT)) if family_of(schema).is_ratio else figures).tolist()


def written_interval(effect: Effect, schema: Schema) -> str:
    """For one step, and rounded to its error. A ratio has two decimals, unless that hides its ends."""
    if effect.estimate is None:
        return UNDETERMINED
    estimate, low, high = shown_figures(effect, schema, effect.step)
    decimals = decimals_of(estimate - low, 0) + 1
    if family_of(schema).is_ratio:
        decimals = max(decimals - 1, decimals_of(low, 0), 2 if estimate < 10 else 1)
    return f"{fixed(estimate, decimals)} ({fixed(low, decimals)} to {fixed(high, decimals)})"


def written_p(p_value: float | None) -> str:
    if p_value is None:
        return ""
    return f"< {LEAST_P}" if p_value < LEAST_P else f"{p_value:.{3 if p_value < 0.1 else 2}f}"


def effects_csv(effects: Sequence[Effect], schema: Schema) -> bytes:
    family = family_of(schema)
    ratios = [family.measure, f"{family.measure}, low", f"{family.measure}, high"] if family.is_ratio else []
    lines = [
        [
            effect.term.name,
            compares(effect, schema, 1),
            *effect.figures.values(),
            *(shown_figures(effect, schema, 1) if ratios else ()),
            effect.p_value,
        ]
        for effect in effects
    ]
    return csv_bytes(["term", "compares", "estimate", "low", "high", *ratios, "p"], lines)


def capping(name: str, limits: Mapping[str, tuple[float, float]]) -> str:
    low, high = limits[name]
    return f"capped at {plain_number(low)} and {plain_number(high)}"


def forest_label(label: str, row: int, effect: Effect) -> str:
    """`row` is the effect's in the table."""
    label = figure_label(label, f"row {row}")
    return label if effect.step == 1 else f"{label}, per {plain_number(effect.step)}"


def forest_plot(effects: Sequence[tuple[str, Effect]], schema: Schema) -> Any:
    """Each effect comes with its label."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    family, places = family_of(schema), np.arange(len(effects))
    figure = Figure(figsize=(6.5, 0.9 + 0.28 * len(effects)), layout="constrained")
    axes = figure.subplots()
    estimates, lows, highs = np.array([shown_figures(effect, schema, effect.step) for _, effect in effects]).T
    axes.errorbar(estimates, places, xerr=[estimates - lows, highs - estimates], fmt="s", color=COLOURS[0])
    axes.axvline(1 if family.is_ratio else 0, linestyle=":", color="grey")
    axes.set_yticks(places, [label for label, _ in effects], parse_math=False)
    axes.set(xlabel=f"{family.measure}, with its 95% interval", ylim=(len(places) - 0.5, -0.5))
    if family.is_ratio:
        axes.set_xscale("log")
        reach = max(highs.max(), 1) / min(lows.min(), 1)
        if 4 < reach < 1000:
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        plain = FuncFormatter(lambda value, _: f"{value:g}")
        axes.xaxis.set(major_formatter=plain, minor_formatter=plain if reach <= 4 else NullFormatter())
    axes.grid(axis="x", alpha=0.3)
    return figure


def scaling_methods(schema: Schema, limits: Mapping[str, tuple[float, float]]) -> list[str]:
    """What was done to the numbers before a fit."""
    sentences = []
    if logged := [column.shown_name for column in schema.released if column.scale == "log"]:
        sentences.append(f"We took the logarithm to base 2 of {in_words(logged)}.")
    if capped := capped_numbers(limits, schema):
        sentences.append(f"Numbers were capped (winsorised) at limits that were found with noise: {capped}.")
    return sentences


def filling_method(indicated: Sequence[str]) -> str:
    """`indicated` are the columns whose missing cells had a term that was fitted."""
    indicator = f", with an indicator of missingness for {in_words(indicated)}" if indicated else ""
    return f"Any missing cell was replaced by its variable's mean{indicator}."


def repeats_methods(schema: Schema, cap: int) -> list[str]:
    if cap > 1:
        return [f"A person counted for at most {cap} records, and intervals allow for their likeness."]
    if schema.person and not schema.combine:
        return ["Each person counted as one, and their records shared that weight."]
    return []


def privacy_methods(study: Study) -> str:
    sums = "sums under secure aggregation" if len(study.names) > 1 else "sums"
    against = "the coordinator"
    if study.colluders:
        against += f" together with any {study.colluders} of the sites"
    elif len(study.names) > 1:
        against += ", provided that no site colludes with it"
    return (
        f"No record left its site. With ppml-hf, only {sums} were shared, to which discrete Gaussian noise was added, "
        f"so that all results together have differential privacy for each person at ε = {study.epsilon:g} and "
        f"δ = {delta_in_words(study.delta)}, against {against}."
    )
