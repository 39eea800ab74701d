"""The first two rounds of a study's analyses, which describe each population. What two share is counted once."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ppml_hf.analyses.effects.flow import People, Turnout
from ppml_hf.analyses.effects.plan import EVERYONE, Estimand, Plan
from ppml_hf.analyses.effects.questions import addressed
from ppml_hf.analyses.enough_people import require_enough
from ppml_hf.analyses.histograms.questions import summary_schema
from ppml_hf.analyses.lockstep import reworded, together, within
from ppml_hf.analyses.regression.description import Counts, Description, describe
from ppml_hf.analyses.regression.planner import describing_shares, open_regression, row_cap
from ppml_hf.analyses.rounds import Planner
from ppml_hf.analyses.sizes import Census
from ppml_hf.data.tables.column import Column
from ppml_hf.data.tables.criteria import restricted
from ppml_hf.data.tables.schema import Schema

CLEAR_RATE = 4  # deviations of the noise that an analysis's own events, and the others, need to set its rate


@dataclass(frozen=True)
class Population:
    schema: Schema
    census: Census
    description: Description
    spent: float  # the share of the budget that it took

    @property
    def counts_people(self) -> bool:
        """Whether the description counts people, and not their rows."""
        return self.description.cap == 1

    @property
    def people(self) -> People:
        """Where Table 1 counts people, this is its number."""
        description = self.description
        if description.grouped and self.counts_people:
            sizes = description.grouped.sizes
            return People(float(sizes.values.clip(0).round().sum()), sizes.noise * math.sqrt(len(sizes.values)))
        return People(float(round(self.census.people.sum())), self.census.deviation)

    def description_for(self, estimand: Estimand, turnout: Turnout) -> Description:
        """Without the rows that lack a cell which the analysis needs. It only has to be near: the rounds correct it."""
        description, lacking = self.description, turnout.left_out[-1]
        if lacking.stands_out:
            staying, events = max(turnout.staying.count, turnout.staying.noise), turnout.events
            is_clear = min(events.count, staying - events.count) > CLEAR_RATE * events.noise
            has_rate = is_clear and self.counts_people and estimand.schema.outcome.type != "number"
            rate = events.count / staying if has_rate else description.rate
            description = description.of_part(staying / (staying + lacking.count), rate)
        before = {column.name: column for column in self.schema.released}
        columns = dict(description.columns)
        for name in (criterion.column.name for criterion in estimand.known):
            if any(column.name == name for column in estimand.schema.released):
                columns[name] = _of_known_cells(columns[name], before[name], estimand.column(name))
        return replace(description, columns=columns)


def _of_known_cells(counts: Counts, before: Column, after: Column) -> Counts:
    """`after` lacks the value `(missing)`, where `before` lists it."""
    known = counts.values[:, list(map(before.values.index, after.values))] if after.values else counts.values[:, :-1]
    return replace(counts, values=np.c_[known, np.zeros(len(known))])


def plan_populations(plan: Plan, noise: float) -> Planner[tuple[dict[int, Population], float]]:
    """By their places among the selections, and the share of the budget that they took."""
    planners = [reworded(_plan_population(plan, place, noise), addressed(place)) for place in plan.populations]
    found = dict(zip(plan.populations, (yield from together(planners)), strict=True))
    whole = found[EVERYONE].description
    for place, population in found.items():
        schema, description = summary_schema(plan.selections[place].schema), population.description
        borrowed = {name: counts.scaled(description.rows / whole.rows) for name, counts in whole.columns.items()}
        description = replace(description, columns={**borrowed, **description.columns})
        found[place] = replace(population, schema=schema, description=description)
    return found, sum(population.spent for population in found.values())


def _plan_population(plan: Plan, place: int, noise: float) -> Planner[Population]:
    """The study's cohort gets the shares of any regression. Another gets its analyses' part of those."""
    if place == EVERYONE:
        return (yield from _described(plan.selections[place].schema, noise, plan.describe_by))
    part = plan.part_of([estimand for estimand in plan.estimands if estimand.population == place])
    population = yield from within(part, _described(_not_yet_counted(plan, place), noise / math.sqrt(part), None))
    return replace(population, spent=part * population.spent)


def _not_yet_counted(plan: Plan, place: int) -> Schema:
    """Another outcome of the same people needs no new count of their columns. A schema needs one column at least."""
    selection, whole = plan.selections[place], plan.selections[EVERYONE]
    if selection.criteria or selection.schema.combine != whole.schema.combine:
        return selection.schema
    others = [column for column in selection.schema.released if column not in whole.schema.released]
    return restricted(selection.schema, others or selection.schema.released[:1])


def _described(schema: Schema, noise: float, by: Column | None) -> Planner[Population]:
    opening = yield from open_regression(schema)
    census, schema = opening.census, summary_schema(schema)
    if by:
        require_enough(float(census.people.sum()), census.deviation, noise, holdout=0)
    cap, shares = row_cap(schema, census, noise), describing_shares(schema, by, curves=False)
    description = yield from describe(schema, opening.magnitudes, census, cap, noise, shares, by)
    return Population(schema, census, description, 1 - opening.left + sum(shares.values()))
