"""What a regression gives its readers: the sections of `report.html`, and the same figures as JSON and CSV."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppml_hf.provider.regression.cohort_tables import (
    Statistic,
    group_names,
    survival_curves,
    table_1,
    with_noise,
)
from ppml_hf.provider.regression.curves import Curve
from ppml_hf.public.models.predictions import csv_bytes
from ppml_hf.public.regression.description import listed_values
from ppml_hf.public.regression.effects import Effect, effects_json
from ppml_hf.public.regression.equation import Equation, Factor, event_class
from ppml_hf.public.regression.planner import Regression
from ppml_hf.public.reports import COLOURS, Section
from ppml_hf.public.studies.study import Study
from ppml_hf.public.table_models.folder import EFFECTS, EFFECTS_CSV, SURVIVAL, TABLE_1
from ppml_hf.public.tables.schema import Schema

MEASURES = {"logistic": "odds ratio", "linear": "difference", "proportional_hazards": "hazard ratio"}
MODELS = {
    "logistic": "a logistic regression",
    "linear": "a linear regression, with Huber's loss for the most extreme residuals,",
    "proportional_hazards": "a proportional-hazards regression with a piecewise constant baseline hazard",
}
UNDETERMINED = "undetermined"


def written(regression: Regression, schema: Schema, study: Study) -> tuple[list[Section], dict[str, bytes]]:
    equation, effects, description = regression.equation, regression.effects, regression.description
    lines, groups, curves = (
        table_1(schema, description),
        group_names(schema, description),
        survival_curves(schema, description),
    )
    measure = MEASURES[equation.family]
    ratios = [] if equation.family == "linear" else [measure, f"{measure}, low", f"{measure}, high"]
    files = {
        EFFECTS: effects_json(effects),
        EFFECTS_CSV: csv_bytes(
            ["term", "compares", "estimate", "low", "high", *ratios],
            (
                [
                    own.term.name,
                    _compares(own, schema, 1),
                    *own.figures.values(),
                    *_shown(own, equation, 1)[: len(ratios)],
                ]
                for own in effects
            ),
        ),
        TABLE_1: csv_bytes(
            ["variable", "statistic", *(name + part for name in groups for part in ("", ", noise"))],
            ([line.variable, line.statistic, *np.c_[line.values, line.noise].ravel()] for line in lines),
        ),
    }
    if not effects:
        del files[EFFECTS], files[EFFECTS_CSV]
    if curves:
        header = ["group", "time", "at risk", "survival", "noise", "low", "high"]
        files[SURVIVAL] = csv_bytes(header, ([name, *line] for name in curves for line in _points(curves[name])))
    sections = [
        *([_effects(effects, equation, schema)] if effects else []),
        _table_1(lines, groups, regression.cap),
        *_survival(curves, schema),
        _equation(equation, effects, schema),
        *[Section("Methods", ["To paste into a paper:", _methods(regression, schema, study)])] * bool(effects),
    ]
    return sections, files


def _outcome(schema: Schema) -> str:
    outcome = schema.outcome
    return outcome.label if outcome.type == "number" else f"{outcome.label}={outcome.classes[event_class(schema)]}"


def _compares(effect: Effect, schema: Schema, units: float) -> str:
    """What the term's effect is the effect of."""
    columns, (first, *other) = {column.name: column for column in schema.released}, effect.term.factors
    if other:
        return f"per {units:g} of {' × '.join(map(_factor, effect.term.factors))}"
    column = columns[first.column]
    if first.kind == "missing":
        return "against a typical value"
    said = f"against {column.values[0]}" if first.kind == "value" else f"per {units:g} {column.unit or ''}".strip()
    partners = [b if a == column.name else a for a, b in schema.interactions if column.name in (a, b)]
    return (
        said + f", at the reference of {' and '.join(held)}"
        if (held := partners + [column.name] * column.curved)
        else said
    )


def _factor(factor: Factor) -> str:
    if factor.kind != "number":
        return f"[{factor.column} is {factor.value or 'missing'}]"
    return (
        f"({factor.column} {'−' if factor.centre > 0 else '+'} {abs(factor.centre):.10g})"
        if factor.centre
        else factor.column
    )


def _shown(effect: Effect, equation: Equation, units: float) -> list[Any]:
    """The estimate and its interval for so many units: as ratios, or for a number as they are."""
    if effect.estimate is None:
        return [None] * 3
    figures = units * np.array(list(effect.figures.values()))
    return (figures if equation.family == "linear" else np.exp(figures.clip(-700, 700))).tolist()


def _interval(effect: Effect, equation: Equation, units: float) -> str:
    if effect.estimate is None:
        return UNDETERMINED
    digits = int(np.clip(1 - math.floor(math.log10(units * effect.error)), 0 if equation.family == "linear" else 2, 12))
    estimate, low, high = (f"{own:,.{digits}f}" for own in _shown(effect, equation, units))
    return f"{estimate} ({low} to {high})"


def _effects(effects: Sequence[Effect], equation: Equation, schema: Schema) -> Section:
    measure = MEASURES[equation.family]
    rows = [
        (own.term.name, _compares(own, schema, units), _interval(own, equation, units))
        for own in effects
        for units in ([1] if own.estimate is None else dict.fromkeys([1, own.step]))
    ]
    text = [
        f"The {measure} for {_outcome(schema)}, with each term adjusted for all others"
        f"{' and for the site' * (len(equation.sites) > 1)}. A 95% interval covers the sampling and the noise together."
    ]
    factors = {f.column: f for own in effects if len(own.term.factors) > 1 for f in own.term.factors}
    firsts = {column.name: column.values[0] for column in schema.released if column.values}
    references = [f"{name} = {firsts.get(name, f'{own.centre:.10g}')}" for name, own in factors.items()]
    after = [f"The references are {', '.join(references)}."] * bool(references)
    if any(own.estimate is None for own in effects):
        after.append(
            f"A term is {UNDETERMINED} where too few people tell it apart from the other terms, or from the site, for "
            "the noise to leave a sound interval. It is not known to have no effect."
        )
    figure = _forest([(place, own) for place, own in enumerate(effects, 1) if own.estimate is not None], equation)
    return Section("Effects", text, ("term", "compares", f"{measure} (95% interval)"), rows, figure, after=after)


def _forest(effects: Sequence[tuple[int, Effect]], equation: Equation) -> Any:
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    if not effects:
        return None
    figure = Figure(figsize=(8, 1.2 + 0.3 * len(effects)), layout="constrained")
    axes, places, ratio = figure.subplots(), np.arange(len(effects)), equation.family != "linear"
    estimates, lows, highs = np.array([_shown(own, equation, own.step) for _, own in effects]).T
    axes.errorbar(estimates, places, xerr=[estimates - lows, highs - estimates], fmt="s", color=COLOURS[0])
    axes.axvline(int(ratio), linestyle=":", color="grey")
    labels = [  # the figure's font has the Latin, Greek and Cyrillic scripts
        (own.term.name[:40] if max(own.term.name) < "\u0500" else f"term {place}")
        + f", per {own.step:g}" * (own.step != 1)
        for place, own in effects
    ]
    axes.set_yticks(places, labels, parse_math=False)
    axes.set(xlabel=f"{MEASURES[equation.family]}, with its 95% interval", ylim=(len(places) - 0.5, -0.5))
    if ratio:
        axes.set_xscale("log")
        if 4 < (reach := max(highs.max(), 1) / min(lows.min(), 1)) < 1000:
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        plain = FuncFormatter(lambda value, _: f"{value:g}")
        axes.xaxis.set(major_formatter=plain, minor_formatter=plain if reach <= 4 else NullFormatter())
    axes.grid(axis="x", alpha=0.3)
    return figure


def _table_1(lines: Sequence[Statistic], groups: Sequence[str], cap: int) -> Section:
    cells = [list(map(with_noise, line.values, line.noise)) for line in lines]
    rows = [
        (line.variable * (not place or line.variable != lines[place - 1].variable), line.statistic, *cells[place])
        for place, line in enumerate(lines)
    ]
    text = (
        "The people who trained the model. After ± stands one standard deviation of the noise, so the true figure "
        "nearly always lies within twice that. A dash stands where the noise hides a group."
        + f" A person counts for at most {cap} rows."
        * (cap > 1)
    )
    return Section("Table 1", [text], ("variable", "statistic", *groups), rows)


def _points(curve: Curve) -> Any:
    return np.c_[curve.times, curve.at_risk.round(), curve.survival, curve.noise, curve.low, curve.high]


def _survival(curves: dict[str, Curve], schema: Schema) -> list[Section]:
    from matplotlib.figure import Figure

    panels = {"": [name for name in curves if name == "all"]}
    for column in schema.released:
        panels[f" by {column.name}"] = [
            name for name in curves if name in {f"{column.name}={v}" for v in listed_values(column)}
        ]
    sections = []
    for title, drawn in filter(lambda panel: panel[1], panels.items()):
        figure = Figure(figsize=(6.5, 3.6), layout="constrained")
        axes = figure.subplots()
        for curve, colour in zip(map(curves.__getitem__, drawn), COLOURS, strict=False):
            axes.plot(curve.times, curve.survival, color=colour)
            axes.fill_between(curve.times, *_points(curve)[:, -2:].T, color=colour, alpha=0.2, linewidth=0)
        axes.set(xlabel="time", ylabel="free of the event", ylim=(0, 1.02), xlim=(0, None))
        axes.grid(alpha=0.3)
        legend = list(zip(drawn, COLOURS, strict=False)) * bool(title)
        text = (
            "These curves are not adjusted for the other columns, so their gap is no effect."
            if title
            else f"The share who are free of {_outcome(schema)} against {schema.outcome.columns[-1]}, from counts in "
            "intervals of time. The band is a 95% interval for the sampling and the noise together."
        )
        sections.append(Section(f"Kaplan–Meier{title}", [text], figure=figure, legend=legend))
    return sections


def _equation(equation: Equation, effects: Sequence[Effect], schema: Schema) -> Section:
    doubted = {
        own.term.name: f"    ({UNDETERMINED}: a guess for predicting)" for own in effects if own.estimate is None
    }
    parts = [
        f"\n    {'−' if own < 0 else '+'} {abs(own):.4g} × {' × '.join(map(_factor, term.factors))}"
        + doubted.get(term.name, "")
        for term, own in zip(equation.terms, equation.coefficients, strict=True)
    ]
    several = len(equation.sites) > 1
    bounds = {column.name: column.bounds for column in schema.released if column.bounds}
    ranges = {
        f.column: "{} from {:.6g} to {:.6g}".format(
            f.column, *np.clip([f.centre - f.reach, f.centre + f.reach], *bounds[f.column])
        )
        for term in equation.terms
        for f in term.factors
        if f.reach
    }
    last = {
        "logistic": f"risk of {_outcome(schema)} = 1 / (1 + exp(−η))",
        "linear": f"{_outcome(schema)} = η",
        "proportional_hazards": "survival at t = exp(−H₀(t) × exp(η))",
    }[equation.family]
    rows = [(f"offset of {name}", f"{own:+.4g}") for name, own in equation.sites.items() if several]
    rows += [(f"H₀({t:.6g})", f"{h:.4g}") for t, h in zip(equation.times, equation.cumulative_hazard, strict=True)]
    text = (
        "The model predicts with this equation. Its coefficients are drawn towards 0 as far as they are noise, so "
        "quote none as an effect. A bracket [ ] is 1 where it holds, or else 0. A missing cell counts as the mean."
        + " A new site has the offset 0." * several
        + " H₀ is linear between the times that are listed." * bool(len(equation.times))
    )
    clipped = [f"Each number is first clipped: {', '.join(ranges.values())}."] * bool(ranges)
    code = f"η = {equation.intercept:.4g}{' + offset' * several}{''.join(parts)}\n\n{last}"
    return Section("Equation", [text], ("", "value"), rows, code=code, after=clipped)


def _methods(regression: Regression, schema: Schema, study: Study) -> str:
    equation, count = regression.equation, len(study.names)
    products = [term.name for term in equation.terms if len(term.factors) > 1]
    indicated = [f.column for term in equation.terms for f in term.factors if f.kind == "missing"]
    horizon = (
        f" Follow-up was censored at {equation.times[-1]:g} ({schema.outcome.columns[-1]})."
        if len(equation.times)
        else ""
    )
    return (
        f"We fitted {MODELS[equation.family]} of {_outcome(schema)} on "
        f"{', '.join(column.name for column in schema.released)}"
        + f", with the products {', '.join(products)} of centred variables" * bool(products)
        + f", to about {regression.description.sizes.sum():,.0f} records from {count} site{'s' * (count > 1)}"
        + ", with an intercept for each site" * (count > 1)
        + f".{horizon} No record left its site. With ppml-hf, the sites answered with sums"
        + " under secure aggregation" * (count > 1)
        + f", to which discrete Gaussian noise was added, so that all results together have (ε = {study.epsilon:g}, "
        f"δ = {study.delta:g})-differential privacy for each person"
        + f", against the coordinator and any {study.colluders} of the sites"
        * bool(study.colluders)
        + ". Values were clipped to public bounds, and records with outlying covariates were weighted down (Mallows "
        "weights). Missing cells were replaced by the mean"
        + f", with an indicator of missingness for {', '.join(indicated)}"
        * bool(indicated)
        + ". The estimating equations were solved by Newton's method on the noisy sums. The 95% confidence intervals "
        "come from a sandwich variance, to which the variance of the noise was added"
        + f"; they are clustered by person, and a person counted for at most {regression.cap} records"
        * (regression.cap > 1)
        + "."
        + f" A random {study.holdout:.0%} of the people were held out to validate the model." * bool(study.holdout)
    )
