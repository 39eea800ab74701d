"""What a regression gives its readers: the sections of `report.html`, and the same figures as JSON and CSV."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppml_hf.analyses.regression.effects import Effect, effects_json
from ppml_hf.analyses.regression.families import family_of
from ppml_hf.analyses.regression.planner import Regression
from ppml_hf.analyses.regression.provider.cohort_sections import cohort_report
from ppml_hf.analyses.regression.provider.equation_section import baseline_files, equation_section, written_factor
from ppml_hf.analyses.regression.provider.wording import (
    capped_numbers,
    column_of,
    decimals_of,
    first_value,
    fixed,
    in_words,
    is_code,
    outcome_name,
    plain_number,
    term_label,
    units,
)
from ppml_hf.data.tables.outcomes import Survival
from ppml_hf.data.tables.schema import Schema
from ppml_hf.models.predictions import csv_bytes
from ppml_hf.models.tables.folder import EFFECTS, EFFECTS_CSV, LIMITS
from ppml_hf.privacy.epsilon import delta_in_words
from ppml_hf.storage.reports import COLOURS, METHODS, SUMMARY, Section, figure_label
from ppml_hf.studies.study import Study

UNDETERMINED = "undetermined"
MOST_NAMED = 5  # terms in the summary's sentence
LEAST_P = 0.001
LARGEST_EXPONENT = 700  # exp overflows soon after


def written(regression: Regression, schema: Schema, study: Study) -> tuple[list[Section], dict[str, bytes]]:
    limits, sites = regression.limits, len(study.names)
    cohort, files = cohort_report(schema, regression.description)
    files |= baseline_files(regression.equation)
    files[LIMITS] = json.dumps(limits, indent=2, ensure_ascii=False).encode()
    undetermined = {effect.term.name for effect in regression.effects if effect.estimate is None}
    equation = equation_section(regression.equation, limits, undetermined, schema)
    if not regression.effects:
        return [*cohort, equation], files

    files |= {EFFECTS: effects_json(regression.effects), EFFECTS_CSV: _effects_csv(regression.effects, schema)}
    shown = [effect for effect in regression.effects if not (_is_of_missing(effect) and effect.estimate is None)]
    sections = [
        Section(SUMMARY, facts={"Question": _question(schema, sites), "Answer": _answer(shown, schema)}),
        _effects_section(shown, limits, schema, sites),
        *cohort,
        equation,
        Section(METHODS, ["To paste into a paper:", _methods(regression, schema, study)]),
    ]
    return sections, files


def _is_of_missing(effect: Effect) -> bool:
    return effect.term.factors[0].kind == "missing"


def _question(schema: Schema, sites: int) -> str:
    names = [column.shown_name for column in schema.released]
    outcome = outcome_name(schema)
    if isinstance(schema.outcome, Survival):
        outcome = f"the time to {outcome}, up to {plain_number(schema.outcome.horizon)} ({schema.outcome.time})"
    elif schema.outcome.type == "classes":
        outcome = f"the risk of {outcome}"
    if len(names) == 1:
        return f"How is {names[0]} associated with {outcome}{', allowing for the site' if sites > 1 else ''}?"
    adjusted = "the others and the site" if sites > 1 else "the others"
    return f"How are {in_words(names)} associated with {outcome}, each allowing for {adjusted}?"


def _answer(effects: Sequence[Effect], schema: Schema) -> str:
    """The clearest associations, and how many terms have none that is clear."""
    measure = family_of(schema).measure
    determined = [effect for effect in effects if effect.estimate is not None]
    if not determined:
        return "The study cannot say: at this ε it could determine no effect."
    clear = [effect for effect in determined if _excludes_no_effect(effect)]
    clear.sort(key=lambda effect: -abs(effect.estimate or 0) / effect.error)
    if clear:
        first = clear[0]
        sentences = [
            _directions(clear[:MOST_NAMED], schema),
            f"The clearest is {term_label(first.term, schema)} ({_compares(first, schema, first.step)}), whose "
            f"{measure} and 95% interval are {_interval(first, schema)}.",
        ]
    else:
        sentences = [f"No association is clear: the 95% interval of every {measure} includes no effect."]
    counts = {
        "a clear association": len(clear),
        "an interval that includes no effect": len(determined) - len(clear),
        "no estimate, as the study could not determine one": len(effects) - len(determined),
    }
    if len(effects) > 1:
        parts = [f"{count} {'has' if count == 1 else 'have'} {what}" for what, count in counts.items() if count]
        sentences.append(f"Of {len(effects)} terms, {in_words(parts)}.")
    if clear:
        sentences.append("An association is no proof of a cause.")
    return " ".join(sentences)


def _directions(effects: Sequence[Effect], schema: Schema) -> str:
    by_direction: dict[str, list[str]] = {"higher": [], "lower": []}
    for effect in effects:
        label, (factor, *others) = term_label(effect.term, schema), effect.term.factors
        if factor.kind == "number" and not others:
            column = column_of(factor, schema)
            label = f"{label}: {plain_number(column.high)}" if is_code(column) else f"higher {label}"
        by_direction["higher" if (effect.estimate or 0) > 0 else "lower"].append(label)
    parts = [f"{direction} with {in_words(labels)}" for direction, labels in by_direction.items() if labels]
    subject = "mean" if schema.outcome.type == "number" else "risk"
    return f"The {subject} of {outcome_name(schema)} is {'; and '.join(parts)}."


def _excludes_no_effect(effect: Effect) -> bool:
    return (effect.figures["low"] or 0) > 0 or (effect.figures["high"] or 0) < 0


def _compares(effect: Effect, schema: Schema, step: float) -> str:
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


def _figures(effect: Effect, schema: Schema, step: float) -> list[float]:
    """The estimate and its interval for a step of so many units: as ratios, or for a number as they are."""
    figures = step * np.array(list(effect.figures.values()), float)
    return (np.exp(figures.clip(max=LARGEST_EXPONENT)) if family_of(schema).is_ratio else figures).tolist()


def _interval(effect: Effect, schema: Schema) -> str:
    """For one step, and rounded to its error. A ratio has two decimals, unless that hides its ends."""
    if effect.estimate is None:
        return UNDETERMINED
    estimate, low, high = _figures(effect, schema, effect.step)
    decimals = decimals_of(estimate - low, 0) + 1
    if family_of(schema).is_ratio:
        decimals = max(decimals - 1, decimals_of(low, 0), 2 if estimate < 10 else 1)
    return f"{fixed(estimate, decimals)} ({fixed(low, decimals)} to {fixed(high, decimals)})"


def _written_p(effect: Effect) -> str:
    if (p_value := effect.p_value) is None:
        return ""
    return f"< {LEAST_P}" if p_value < LEAST_P else f"{p_value:.{3 if p_value < 0.1 else 2}f}"


def _effects_csv(effects: Sequence[Effect], schema: Schema) -> bytes:
    family = family_of(schema)
    ratios = [family.measure, f"{family.measure}, low", f"{family.measure}, high"] if family.is_ratio else []
    lines = [
        [
            effect.term.name,
            _compares(effect, schema, 1),
            *effect.figures.values(),
            *(_figures(effect, schema, 1) if ratios else ()),
            effect.p_value,
        ]
        for effect in effects
    ]
    return csv_bytes(["term", "compares", "estimate", "low", "high", *ratios, "p"], lines)


def _capping(name: str, limits: Mapping[str, tuple[float, float]]) -> str:
    low, high = limits[name]
    return f"capped at {plain_number(low)} and {plain_number(high)}"


def _effects_section(
    effects: Sequence[Effect], limits: Mapping[str, tuple[float, float]], schema: Schema, sites: int
) -> Section:
    measure, rows = family_of(schema).measure, []
    for effect in effects:
        compares, (factor, *others) = _compares(effect, schema, effect.step), effect.term.factors
        column = column_of(factor, schema)
        if factor.kind == "number" and factor.column in limits and not others and not is_code(column):
            compares += f"; {_capping(factor.column, limits)}"
        rows.append((term_label(effect.term, schema), _interval(effect, schema), _written_p(effect), compares))

    outcome = outcome_name(schema)
    if schema.outcome.type == "number" and schema.label in limits:
        outcome += f" ({_capping(schema.label, limits)})"
    text = (
        f"The {measure} for {outcome}, with each term adjusted for all others"
        f"{' and for the site' if sites > 1 else ''}. Intervals and p-values cover the sampling and the noise "
        "together, and are not corrected for the number of terms."
    )
    header = ("term", f"{measure} (95% interval)", "p", "compares")
    determined = [(row, effect) for row, effect in enumerate(effects, 1) if effect.estimate is not None]
    figure = _forest_plot(determined, schema) if determined else None
    return Section("Effects", [text], header, rows, figure, after=_notes(effects, schema))


def _notes(effects: Sequence[Effect], schema: Schema) -> list[str]:
    notes, references = [], {}
    for factor in (factor for effect in effects if len(effect.term.factors) > 1 for factor in effect.term.factors):
        column = column_of(factor, schema)
        centre = 2**factor.centre if column.scale == "log" else factor.centre
        references[column.shown_name] = plain_number(centre) if factor.kind == "number" else first_value(column)
    if references:
        notes.append(f"The references are {in_words([f'{value} for {name}' for name, value in references.items()])}.")
    if any(factor.kind == "number" for effect in effects for factor in effect.term.factors):
        notes.append("A number beyond the limits at which it is capped counts as the nearer limit.")
    if any(effect.estimate is None for effect in effects):
        notes.append(
            f"A term is {UNDETERMINED} where too few people tell it apart from the other terms, or from the site, for "
            "the noise to leave a sound interval. It is not known to have no effect."
        )
    notes.append("A term for missing cells is shown only where the study could determine it.")
    return [" ".join(notes)]


def _forest_plot(effects: Sequence[tuple[int, Effect]], schema: Schema) -> Any:
    """Each effect comes with its row in the table."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    family, places = family_of(schema), np.arange(len(effects))
    figure = Figure(figsize=(6.5, 0.9 + 0.28 * len(effects)), layout="constrained")
    axes = figure.subplots()
    estimates, lows, highs = np.array([_figures(effect, schema, effect.step) for _, effect in effects]).T
    axes.errorbar(estimates, places, xerr=[estimates - lows, highs - estimates], fmt="s", color=COLOURS[0])
    axes.axvline(1 if family.is_ratio else 0, linestyle=":", color="grey")
    labels = []
    for row, effect in effects:
        label = figure_label(term_label(effect.term, schema), f"row {row}")
        labels.append(label if effect.step == 1 else f"{label}, per {plain_number(effect.step)}")
    axes.set_yticks(places, labels, parse_math=False)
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


def _methods(regression: Regression, schema: Schema, study: Study) -> str:
    sites, outcome = len(study.names), schema.outcome
    columns = in_words([column.shown_name for column in schema.released])
    records = f"about {max(regression.description.sizes.sum(), 0):,.0f} records"
    source = f"{sites} sites" if sites > 1 else "one site"
    sentences = [
        f"We fitted {family_of(schema).model} of {outcome_name(schema)} on {columns} to {records} from {source}."
    ]
    if sites > 1:
        sentences.append("Each site had an intercept of its own.")
    if products := [term_label(term, schema) for term in regression.equation.terms if len(term.factors) > 1]:
        sentences.append(f"The model also held these products of centred variables: {'; '.join(products)}.")
    if isinstance(outcome, Survival):
        sentences.append(f"Follow-up was censored at {plain_number(outcome.horizon)} ({outcome.time}).")
        if outcome.entry:
            sentences.append(f"A record was at risk only after its entry ({outcome.entry}).")
    sentences += _preparation(regression, schema)
    sentences += regression.methods
    if study.holdout:
        sentences.append(f"A random {study.holdout:.0%} of the people were held out of the fit, for validation.")
    return " ".join([*sentences, _privacy_methods(study)])


def _preparation(regression: Regression, schema: Schema) -> list[str]:
    """What was done to the records before the fit."""
    sentences, equation = [], regression.equation
    if logged := [column.shown_name for column in schema.released if column.scale == "log"]:
        sentences.append(f"We took the logarithm to base 2 of {in_words(logged)}.")
    if capped := capped_numbers(regression.limits, schema):
        sentences.append(f"Numbers were capped (winsorised) at limits that were found with noise: {capped}.")
    indicated = [
        column_of(term.factors[0], schema).shown_name
        for term, coefficient in zip(equation.terms, equation.coefficients, strict=True)
        if term.factors[0].kind == "missing" and coefficient
    ]
    indicator = f", with an indicator of missingness for {in_words(indicated)}" if indicated else ""
    sentences.append(f"Any missing cell was replaced by its variable's mean{indicator}.")
    if regression.cap > 1:
        sentences.append(
            f"A person counted for at most {regression.cap} records, and intervals allow for their likeness."
        )
    elif schema.person:
        sentences.append("Each person counted as one, and their records shared that weight.")
    return sentences


def _privacy_methods(study: Study) -> str:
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
