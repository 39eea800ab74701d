"""What a regression gives its readers: the sections of `report.html`, and the same figures as JSON and CSV."""

import json
from collections.abc import Mapping, Sequence

from ppml_hf.analyses.regression.effects import Effect, effects_json
from ppml_hf.analyses.regression.equation import Equation
from ppml_hf.analyses.regression.families import family_of
from ppml_hf.analyses.regression.planner import Regression
from ppml_hf.analyses.regression.provider.cohort_sections import cohort_report
from ppml_hf.analyses.regression.provider.effect_wording import (
    UNDETERMINED_MEANS,
    capping,
    compares,
    effects_csv,
    excludes_no_effect,
    filling_method,
    forest_label,
    forest_plot,
    privacy_methods,
    repeats_methods,
    scaling_methods,
    written_interval,
    written_p,
)
from ppml_hf.analyses.regression.provider.equation_section import baseline_files, equation_section
from ppml_hf.analyses.regression.wording import (
    column_of,
    first_value,
    follow_up_methods,
    in_words,
    is_code,
    null_value,
    outcome_in_words,
    outcome_name,
    plain_number,
    term_label,
)
from ppml_hf.data.tables.criteria import inclusion_sentence
from ppml_hf.data.tables.schema import Schema
from ppml_hf.models.tables.folder import EFFECTS, EFFECTS_CSV, LIMITS
from ppml_hf.storage.reports import METHODS, SUMMARY, Section
from ppml_hf.studies.study import Study

MOST_NAMED = 5  # terms in the summary's sentence


def written(regression: Regression, schema: Schema, study: Study) -> tuple[list[Section], dict[str, bytes]]:
    limits, sites = regression.limits, len(study.names)
    has_analyses = bool(study.table and study.table.analyses)  # which describe the cohort themselves
    cohort, files = ([], {}) if has_analyses else cohort_report(schema, regression.description)
    files |= baseline_files(regression.equation)
    files[LIMITS] = json.dumps(limits, indent=2, ensure_ascii=False).encode()
    undetermined = {effect.term.name for effect in regression.effects if effect.estimate is None}
    equation = equation_section(regression.equation, limits, undetermined, schema)
    if not regression.effects:
        return [*cohort, equation], files

    files |= {EFFECTS: effects_json(regression.effects), EFFECTS_CSV: effects_csv(regression.effects, schema)}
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
    outcome = outcome_in_words(schema)
    if len(names) == 1:
        return f"How is {names[0]} associated with {outcome}{', allowing for the site' if sites > 1 else ''}?"
    adjusted = "the others and the site" if sites > 1 else "the others"
    return f"How are {in_words(names)} associated with {outcome}, each allowing for {adjusted}?"


def _answer(effects: Sequence[Effect], schema: Schema) -> str:
    """The clearest associations, and how many terms have none that is clear."""
    measure = family_of(schema).measure
    determined = [effect for effect in effects if effect.estimate is not None]
    if not determined:
        return "The study cannot say: at this ε it could not determine any effect."
    clear = [effect for effect in determined if excludes_no_effect(effect)]
    clear.sort(key=lambda effect: -abs(effect.estimate or 0) / effect.error)
    if clear:
        first = clear[0]
        sentences = [
            _directions(clear[:MOST_NAMED], schema),
            f"The clearest is {term_label(first.term, schema)} ({compares(first, schema, first.step)}), whose "
            f"{measure} and 95% interval are {written_interval(first, schema)}.",
        ]
    else:
        sentences = [f"No association is clear: the 95% interval of every {measure} includes {null_value(schema)}."]
    counts = {
        "a clear association": len(clear),
        "none that is clear": len(determined) - len(clear),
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


def _effects_section(
    effects: Sequence[Effect], limits: Mapping[str, tuple[float, float]], schema: Schema, sites: int
) -> Section:
    measure, rows = family_of(schema).measure, []
    for effect in effects:
        compared, (factor, *others) = compares(effect, schema, effect.step), effect.term.factors
        column = column_of(factor, schema)
        if factor.kind == "number" and factor.column in limits and not others and not is_code(column):
            compared += f"; {capping(factor.column, limits)}"
        rows.append(
            (term_label(effect.term, schema), written_interval(effect, schema), written_p(effect.p_value), compared)
        )

    outcome = outcome_name(schema)
    if schema.outcome.type == "number" and schema.label in limits:
        outcome += f" ({capping(schema.label, limits)})"
    text = (
        f"The {measure} for {outcome}, with each term adjusted for all others"
        f"{' and for the site' if sites > 1 else ''}. Intervals and p-values cover the sampling and the noise "
        "together, and are not corrected for the number of terms."
    )
    header = ("term", f"{measure} (95% interval)", "p", "compares")
    determined = [
        (forest_label(term_label(effect.term, schema), row, effect), effect)
        for row, effect in enumerate(effects, 1)
        if effect.estimate is not None
    ]
    figure = forest_plot(determined, schema) if determined else None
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
        notes.append(UNDETERMINED_MEANS)
    notes.append("A term for missing cells is shown only where the study could determine it.")
    return [" ".join(notes)]


def _methods(regression: Regression, schema: Schema, study: Study) -> str:
    sites = len(study.names)
    columns = in_words([column.shown_name for column in schema.released])
    records = f"about {max(regression.description.sizes.sum(), 0):,.0f} records"
    source = f"{sites} sites" if sites > 1 else "one site"
    sentences = [
        f"We fitted {family_of(schema).model} of {outcome_name(schema)} on {columns} to {records} from {source}."
    ]
    if study.table and study.table.criteria:
        sentences.append(inclusion_sentence(study.table.criteria))
    if sites > 1:
        sentences.append("Each site had an intercept of its own.")
    if products := [term_label(term, schema) for term in regression.equation.terms if len(term.factors) > 1]:
        sentences.append(f"The model also held these products of centred variables: {'; '.join(products)}.")
    sentences += follow_up_methods(schema)
    sentences += scaling_methods(schema, regression.limits)
    sentences.append(filling_method(_indicated(regression.equation, schema)))
    sentences += repeats_methods(study.schema, regression.cap)
    sentences += regression.methods
    if study.holdout:
        sentences.append(f"A random {study.holdout:.0%} of the people were held out of the fit, for validation.")
    return " ".join([*sentences, privacy_methods(study)])


def _indicated(equation: Equation, schema: Schema) -> list[str]:
    """The columns whose missing cells have a term that was fitted."""
    return [
        column_of(term.factors[0], schema).shown_name
        for term, coefficient in zip(equation.terms, equation.coefficients, strict=True)
        if term.factors[0].kind == "missing" and coefficient
    ]
