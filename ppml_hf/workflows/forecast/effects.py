"""The dry run of a study's analyses: how wide each interval will be, and the smallest effect that it could find."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppml_hf.analyses.analysis import Simulation
from ppml_hf.analyses.effects.periods import period_rows, period_schema
from ppml_hf.analyses.effects.plan import SITE, Plan
from ppml_hf.analyses.effects.planner import Estimate, Paper, plan_paper
from ppml_hf.analyses.effects.site import PlanSite, selected_rows
from ppml_hf.analyses.enough_people import SwampedError
from ppml_hf.analyses.lockstep import within
from ppml_hf.analyses.owner.answering import answer_at_home
from ppml_hf.analyses.regression.effects import Z_95, Effect
from ppml_hf.analyses.regression.families import family_of
from ppml_hf.data.tables.rows import Rows
from ppml_hf.errors import PpmlError
from ppml_hf.privacy.owner.gaussian import DEFAULT_DELTA, SimulatedGaussian
from ppml_hf.studies.study import Study
from ppml_hf.workflows.forecast.intervals import dealt, plain_cell, repeats_for, study_cells
from ppml_hf.workflows.forecast.plain_fit import plain_effects
from ppml_hf.workflows.forecast.real_sites import rows_and_sites
from ppml_hf.workflows.forecast.result import Forecast

Z_POWER = 0.841621  # an effect of Z_95 + Z_POWER standard errors is significant in four studies of five
SiteRows = Sequence[Sequence[Rows]]  # by site, and then by the plan's source
Pairs = list[tuple[Effect, Effect]]  # a study's effects, each with the plain fit's


def simulated_paper(
    plan: Plan,
    rows: SiteRows,
    names: Sequence[str],
    epsilon: float,
    colluders: int = 0,
    seed: Any = 0,
    delta: float = DEFAULT_DELTA,
    part: float = 1.0,
) -> Paper:
    """With this `part` of the budget. It protects nothing, and spends nothing."""
    noise = SimulatedGaussian(epsilon, delta, seed, len(rows), colluders)
    sites = [PlanSite(plan, tables, place, names) for place, tables in enumerate(rows)]
    return answer_at_home(within(part, plan_paper(plan, names, noise.scale(1, 1) / math.sqrt(part))), sites, noise)


def with_plain_fit(plan: Plan, rows: SiteRows, names: Sequence[str], estimate: Estimate) -> Pairs:
    estimand, plain = estimate.estimand, []
    selection = plan.selections[estimand.selection]
    parts = [selected_rows(plan, selection, at[estimand.source], name) for at, name in zip(rows, names, strict=True)]
    if estimand.split == SITE:  # whose terms hold the sites' intercepts
        parts = [Rows.joined(parts)]
    for period, fit in estimate.fits.items():
        schema = period_schema(estimand.schema, period) if period else estimand.schema
        fitted = [period_rows(part, period) for part in parts] if period else parts
        found = plain_effects(schema, fitted, fit.terms, fit.limits) if fit.roster else []
        by_term = {effect.term.name: effect for effect in found}
        plain += [by_term.get(effect.term.name, Effect(effect.term)) for effect in fit.effects]
    return list(zip(estimate.effects, plain, strict=True))


def simulate_analyses(study: Study, data: Any, simulation: Simulation) -> Forecast:
    plan, generator = study.plan, np.random.default_rng(0)
    rows, names, is_sample = _site_rows(study, data, simulation, generator)
    colluders, part = min(study.colluders, len(rows) - 1), 1 - plan.model_part if study.subject.trains else 1.0
    epsilons = [study.epsilon, *((2 * study.epsilon,) if simulation.epsilons is None else simulation.epsilons)]
    repeats = simulation.repeats or repeats_for(sum(len(at[0]) for at in rows), len(rows), len(plan.estimands))

    def compared(epsilon: float) -> list[Pairs]:
        paper = simulated_paper(plan, rows, names, epsilon, colluders, generator, study.delta, part)
        return [with_plain_fit(plan, rows, names, estimate) for estimate in paper.estimates]

    try:
        studies = [[compared(epsilon) for _ in range(repeats)] for epsilon in epsilons]
    except SwampedError:
        return Forecast(study.epsilon, {}, len(rows))
    title = (
        "Each analysis's effect for one unit (a log ratio, or a difference), with half of its 95% interval: in the "
        f'plain fit of these rows, and in {repeats} simulated studies. "Held" counts the studies whose interval held '
        'the plain fit. "Could find" is the smallest true effect that four studies of five would call significant. '
        "A larger `weight` narrows an analysis, and widens the others."
    )
    if is_sample:
        title += " The widths are those of the sample."
    header = ["analysis", "term", "plain fit", f"ε = {study.epsilon:g}", "held", "could find"]
    header += [f"ε = {epsilon:g}" for epsilon in epsilons[1:]]
    return Forecast(study.epsilon, {}, len(rows), sections=[(title, header, _lines(plan, studies))])


def _lines(plan: Plan, studies: Sequence[Sequence[Sequence[Pairs]]]) -> list[list[str]]:
    """`studies` goes by ε, by repeat and by analysis."""
    lines = []
    for place, estimand in enumerate(plan.estimands):
        for name in dict.fromkeys(effect.term.name for study in studies[0] for effect, _ in study[place]):
            first, *others = (
                [pair for study in at_epsilon for pair in study[place] if pair[0].term.name == name]
                for at_epsilon in studies
            )
            smallest = _smallest_effect(first, family_of(estimand.schema).is_ratio)
            cells = [plain_cell(first), *study_cells(first), smallest, *(study_cells(pairs)[0] for pairs in others)]
            lines.append([estimand.name, name, *cells])
    return lines


def _smallest_effect(pairs: Pairs, is_ratio: bool) -> str:
    step = float(np.median([effect.step for effect, _ in pairs]))
    size = (Z_95 + Z_POWER) * step * float(np.median([effect.error for effect, _ in pairs]))
    if not math.isfinite(size):
        return "none"
    said = f"ratio {math.exp(-size):.2f} or {math.exp(size):.2f}" if is_ratio else f"± {size:.2g}"
    return said if step == 1 else f"{said} per {step:g}"


def _site_rows(
    study: Study, data: Any, simulation: Simulation, generator: np.random.Generator
) -> tuple[SiteRows, list[str], bool]:
    """With the sites' names, and whether the rows are only a sample."""
    plan, reading = study.plan, dict(simulation.reading)
    person, by_source, is_sample = reading.pop("person", None), [], False
    for source in range(len(plan.sources)):
        schema = plan.reading_schema(source).with_person(person)
        rows, size, homes = rows_and_sites(data, schema, study.names, simulation.site_column, **reading)
        homes, people = dealt(rows, len(study.names), generator) if homes is None else homes, rows.person_numbers()
        is_analysed = generator.random(people.max() + 1)[people] >= study.holdout
        by_source.append((rows, np.where(is_analysed, homes, -1)))
        is_sample |= size > 1
    sites = 1 + max(int(homes.max()) for _, homes in by_source)
    if sites != len(study.names) and any(estimand.split == SITE for estimand in plan.estimands):
        raise PpmlError(f"`by: site` needs rows of the study's {len(study.names)} sites, and the table names {sites}.")
    names = study.names if sites == len(study.names) else list(map(str, range(sites)))
    site_rows = [[rows.take(np.flatnonzero(homes == site)) for rows, homes in by_source] for site in range(sites)]
    return site_rows, names, is_sample
