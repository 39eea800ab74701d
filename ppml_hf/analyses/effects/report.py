"""What a study's analyses give their readers: the sections of `report.html`, and the same figures as JSON and CSV."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ppml_hf.analyses.effects.plan import EVERYONE, SITE, TIME, Estimand
from ppml_hf.analyses.effects.planner import Estimate, Paper
from ppml_hf.analyses.effects.provider.flow_diagram import counts_of, flow_csv, flow_section
from ppml_hf.analyses.effects.provider.methods import methods
from ppml_hf.analyses.effects.wording import adjustment, planned
from ppml_hf.analyses.histograms.questions import summary_schema
from ppml_hf.analyses.regression.effects import Effect
from ppml_hf.analyses.regression.equation import Term
from ppml_hf.analyses.regression.families import family_of
from ppml_hf.analyses.regression.provider.cohort_sections import cohort_report
from ppml_hf.analyses.regression.provider.effect_wording import (
    UNDETERMINED,
    UNDETERMINED_MEANS,
    capping,
    compares,
    effects_csv,
    excludes_no_effect,
    forest_label,
    forest_plot,
    written_interval,
    written_p,
)
from ppml_hf.analyses.regression.wording import (
    column_of,
    factor_value,
    in_words,
    is_code,
    null_value,
    outcome_in_words,
    outcome_name,
    ratio_outcome,
    term_label,
    with_follow_up_of,
    written_time,
)
from ppml_hf.data.tables.criteria import inclusion_sentence, restricted
from ppml_hf.errors import listing
from ppml_hf.models.tables.folder import EFFECTS, EFFECTS_CSV, LIMITS
from ppml_hf.storage.layouts import FLOW
from ppml_hf.storage.reports import METHODS, Section
from ppml_hf.studies.provider.report import MOST_NAMES
from ppml_hf.studies.study import Study

DETAILS = "analysis.json"
MOST_NAMED = 4  # effects in the summary's sentence
SIGNIFICANT = 0.05


def summary(paper: Paper, study: Study, coverage: Sequence[str]) -> dict[str, str]:
    """Of the first analysis, which is the main one. `coverage` says whose people a lost site took away."""
    main, *others = paper.estimates
    estimand, sites = main.estimand, len(study.names)
    exposure, adjusted = estimand.column(estimand.exposure.column).shown_name, adjustment(estimand, sites)
    allowing = f", allowing for {in_words(adjusted)}" if adjusted else ""
    people = f"About {float(f'{max(main.turnout.staying.count, 0):.2g}'):,.0f} people were analysed, at "
    people += f"{sites} sites ({listing(study.names, MOST_NAMES)})." if sites > 1 else f"one site ({study.names[0]})."
    criteria = *study.plan.sources[0].criteria, *estimand.criteria
    facts = {
        "Question": f"How is {exposure} associated with {outcome_in_words(estimand.schema)}{allowing}?",
        "People": " ".join([people, *([inclusion_sentence(criteria)] if criteria else []), *coverage]),
        "Answer": _answer(main),
    }
    if others:
        names = in_words([estimate.estimand.name for estimate in others])
        facts["Further analyses"] = f"{names}. All were agreed before any data was seen, and are shown under “Effects”."
    return facts


def _answer(estimate: Estimate) -> str:
    schema = estimate.estimand.schema
    determined = [(label, effect) for label, effect in _labelled(estimate) if effect.estimate is not None]
    if not determined:
        return "The study cannot say: with these people and this ε it could not determine the effect."
    figures = [
        f"{written_interval(effect, schema)} for {label} ({compares(_plain(estimate, effect), schema, effect.step)})"
        for label, effect in determined[:MOST_NAMED]
    ]
    more = f" “Effects” has {len(determined) - MOST_NAMED} more." if len(determined) > MOST_NAMED else ""
    sentences = [f"The {family_of(schema).measure} and its 95% interval are {'; and '.join(figures)}.{more}"]
    clear = [effect for _, effect in determined if excludes_no_effect(effect)]
    if not clear:
        which = "The interval includes" if len(determined) == 1 else "Every interval includes"
        sentences.append(
            f"{which} {null_value(schema)}. So the study shows no clear association, and does not rule one out."
        )
    elif len(estimate.effects) == 1:
        subject = "mean" if schema.outcome.type == "number" else "risk"
        direction = "higher" if (clear[0].estimate or 0) > 0 else "lower"
        sentences.append(f"So it goes with a {direction} {subject} of {outcome_name(schema)}.")
    if (p_value := estimate.difference_p_value) is not None:
        differ = "differ clearly" if p_value < SIGNIFICANT else "do not clearly differ"
        sentences.append(f"The groups {differ} (p {_with_sign(p_value)}).")
    if clear:
        sentences.append("An association is no proof of a cause.")
    return " ".join(sentences)


def _with_sign(p_value: float) -> str:
    return text if (text := written_p(p_value)).startswith("<") else f"= {text}"


def written(paper: Paper, study: Study) -> tuple[list[Section], dict[str, bytes]]:
    plan, sites = study.plan, len(study.names)
    counts, everyone = counts_of(paper, plan), plan.selections[EVERYONE]
    columns = (c for c in everyone.schema.released if not (everyone.has_site_column and c.name == SITE))
    described = with_follow_up_of(everyone.schema, summary_schema(restricted(everyone.schema, columns)))
    cohort, files = cohort_report(described, paper.description, "The people whom the study included.")
    files[FLOW] = flow_csv(counts)
    for estimate in paper.estimates:
        files |= {f"analyses/{estimate.estimand.name}/{name}": content for name, content in _files(estimate).items()}
    sources = dict.fromkeys(estimand.source for estimand in plan.estimands)
    by_source = [[e for e in paper.estimates if e.estimand.source == source] for source in sources]
    lines = [(estimand.name, planned(plan, estimand, sites)) for estimand in plan.estimands]
    sections = [
        *(_effects_section(estimates, is_only=len(by_source) == 1) for estimates in by_source),
        Section("The plan", header=("analysis", "estimates"), rows=lines),
        flow_section(counts),
        *cohort,
        Section(METHODS, ["To paste into a paper:", *methods(paper, study)]),
    ]
    return sections, files


def effect_entries(estimate: Estimate) -> dict[str, dict[str, float | None]]:
    return {effect.term.name: {**effect.figures, "p": effect.p_value} for effect in estimate.effects}


def _files(estimate: Estimate) -> dict[str, bytes]:
    fit = estimate.fit
    details: dict[str, Any] = {"terms": [term.name for term in fit.terms], "most_rows": estimate.cap}
    if estimate.estimand.groups:
        details["difference_p"] = estimate.difference_p_value
    if estimate.estimand.split == TIME:
        details["periods"] = dict(zip(estimate.estimand.groups, filter(None, estimate.fits), strict=False))
    records = {EFFECTS: effect_entries(estimate), LIMITS: fit.limits, DETAILS: details}
    files = {name: json.dumps(record, indent=2, ensure_ascii=False).encode() for name, record in records.items()}
    plain = [_plain(estimate, effect) for effect in estimate.effects]
    return files | {EFFECTS_CSV: effects_csv(plain, estimate.estimand.schema)}


def _plain(estimate: Estimate, effect: Effect) -> Effect:
    """Without the factor that names its group."""
    if not estimate.estimand.exposure.by:
        return effect
    return replace(effect, term=Term(effect.term.name, effect.term.factors[:1]))


def _labelled(estimate: Estimate) -> list[tuple[str, Effect]]:
    estimand, labelled = estimate.estimand, []
    each = len(estimate.effects) // len(estimate.fits)
    for place, effect in enumerate(estimate.effects):
        label = term_label(_plain(estimate, effect).term, estimand.schema)
        if estimand.exposure.by:
            column = column_of(effect.term.factors[1], estimand.schema)
            label += f", where {column.shown_name} is {factor_value(effect.term.factors[1], column)}"
        elif period := list(estimate.fits)[place // each]:
            label += f", {_period_in_words(estimand, period)}"
        labelled.append((label, effect))
    return labelled


def _period_in_words(estimand: Estimand, period: tuple[float, float]) -> str:
    start, end = period
    return f"after {written_time(start, estimand.schema)}" if start else f"up to {written_time(end, estimand.schema)}"


def _effects_section(estimates: Sequence[Estimate], is_only: bool) -> Section:
    """Of the analyses of one outcome."""
    schema = estimates[0].estimand.schema
    rows: list[tuple[str, ...]] = []
    drawn = []
    for estimate in estimates:
        name, limits, model = estimate.estimand.name, estimate.fit.limits, estimate.estimand.schema
        rows.append((name,))
        for label, effect in _labelled(estimate):
            compared, factor = compares(_plain(estimate, effect), model, effect.step), effect.term.factors[0]
            if factor.kind == "number" and factor.column in limits and not is_code(column_of(factor, model)):
                compared += f"; {capping(factor.column, limits)}"
            if model.outcome.type == "number" and model.label in limits:
                compared += f"; outcome {capping(model.label, limits)}"
            rows.append((label, written_interval(effect, model), written_p(effect.p_value), compared))
            if effect.estimate is not None:
                short = label
                if len(estimate.effects) == len(estimate.estimand.groups):  # then the group alone tells them apart
                    short = label.rpartition(", " if estimate.estimand.split == TIME else ", where ")[2]
                drawn.append((forest_label(f"{name}: {short}", len(rows), effect), effect))
        if estimate.estimand.groups:
            p_value = estimate.difference_p_value
            rows.append(
                ("difference between the groups", UNDETERMINED if p_value is None else "", written_p(p_value), "")
            )
    measure = family_of(schema).measure
    text = (
        f"The {measure} for {ratio_outcome(schema)}. “The plan” says what each analysis adjusts for. Intervals and "
        "p-values cover the sampling and the noise together, and are not corrected for the number of analyses."
    )
    notes = []
    if len(estimates) > 1:
        notes.append("Each analysis has noise of its own, so two can differ by the noise alone.")
    if any(estimate.estimand.groups for estimate in estimates):
        notes.append("Judge whether groups differ by the test of their difference, and not by their own p-values.")
    if any(UNDETERMINED in row[1:] for row in rows):
        notes.append(UNDETERMINED_MEANS)
    return Section(
        "Effects" if is_only else f"Effects on {schema.outcome.shown_name}",
        [text],
        ("", f"{measure} (95% interval)", "p", "compares"),
        rows,
        forest_plot(drawn, schema) if drawn else None,
        after=[" ".join(notes)] if notes else [],
    )
