"""A study's `analyses`, checked against its schemas. Every party derives the same plan from the study file alone.

source       a schema by which each site reads its table: the study's, and any that an analysis names
selection    the rows of a source that meet some criteria. A question names one by its place in the plan
population   a selection whose columns are described. Analyses that differ only in missing cells share one
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from ppml_hf.analyses.effects.terms import AnalysisTerms
from ppml_hf.analyses.histograms.questions import summary_schema
from ppml_hf.analyses.regression.description import group_names, table_1_column
from ppml_hf.analyses.regression.design import Exposure, refusal, term_count
from ppml_hf.analyses.regression.equation import MOST_TERMS
from ppml_hf.data.tables.column import Column
from ppml_hf.data.tables.criteria import Criterion, narrowed, read_criteria, restricted, with_columns_of
from ppml_hf.data.tables.schema import Schema
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.storage.column_names import find_column, folded, named_column
from ppml_hf.validation.terms import FOLDER_NAME

MOST_ANALYSES = 20  # each takes its part of ε from the others
# Over all fits, the squares of their terms. It keeps a round within what a site takes (`analyses/owner/gate.py`).
MOST_SQUARED_TERMS = 4 * MOST_TERMS**2
TIME, SITE = "time", "site"
EVERYONE = 0  # the place of the study's own cohort among the selections


@dataclass(frozen=True)
class Source:
    schema: Schema  # as it was written
    criteria: tuple[Criterion, ...]  # the study's `include`


@dataclass(frozen=True)
class Selection:
    source: int
    schema: Schema  # of its population: the columns that questions may name, in the ranges that the criteria leave
    criteria: tuple[Criterion, ...] = ()  # beyond the source's
    known: tuple[Criterion, ...] = ()  # that the cells which an analysis cannot do without are not missing
    has_site_column: bool = False  # whether the schema's `site` is no column of the table, and holds the site's name


@dataclass(frozen=True)
class Estimand:
    """What one analysis estimates, and in whom."""

    name: str
    schema: Schema  # with the columns of its model alone
    exposure: Exposure
    adjust: tuple[str, ...]
    split: Literal["time", "site"] | None
    complete_cases: bool
    weight: float
    source: int
    criteria: tuple[Criterion, ...]
    known: tuple[Criterion, ...]
    population: int = EVERYONE  # this and the next are places among the selections
    selection: int = EVERYONE

    def column(self, name: str) -> Column:
        return next(column for column in self.schema.released if column.name == name)

    @property
    def groups(self) -> tuple[str, ...]:
        """In each of which the exposure has an effect of its own."""
        if self.split == TIME:
            return "early", "late"
        return group_names(self.column(self.exposure.by)) if self.exposure.by else ()

    @property
    def terms(self) -> int:
        """Without those for missing cells."""
        of_exposure = term_count(restricted(self.schema, [self.column(self.exposure.column)]))
        return term_count(self.schema) + of_exposure * (len(self.groups[1:]) if self.exposure.by else 0)

    @property
    def squared_terms(self) -> int:
        """What its questions' size grows with, were every confounder to have missing cells."""
        return min(self.terms + len(self.adjust), MOST_TERMS) ** 2 * (len(self.groups) if self.split == TIME else 1)

    def agreed(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "exposure": self.exposure.column,
            "adjust": self.adjust,
            "by": self.split or self.exposure.by,
            "include": [criterion.agreed() for criterion in self.criteria],
            "complete_cases": self.complete_cases,
            "weight": self.weight,
            "schema": self.source,
        }


@dataclass(frozen=True)
class Plan:
    sources: tuple[Source, ...]  # the first is the study's
    selections: tuple[Selection, ...]
    estimands: tuple[Estimand, ...]  # the first is the main one
    describe_by: Column

    @property
    def populations(self) -> list[int]:
        return sorted({EVERYONE, *(estimand.population for estimand in self.estimands)})

    def agreed(self) -> dict[str, Any]:
        """What the study's digest covers. The order of the analyses counts."""
        further_schemas = [source.schema.agreed() for source in self.sources[1:]]
        return {"entries": [estimand.agreed() for estimand in self.estimands], "schemas": further_schemas}

    @property
    def model_part(self) -> float:
        """Of the whole budget, for a model that the study trains too. It weighs as an analysis does by default."""
        return 1 / (1 + sum(estimand.weight for estimand in self.estimands))

    def part_of(self, estimands: Sequence[Estimand]) -> float:
        """Their share of all weights."""
        return sum(estimand.weight for estimand in estimands) / sum(estimand.weight for estimand in self.estimands)

    def reading_schema(self, source: int) -> Schema:
        """With the columns that the source's selections need, and no other."""
        schema, criteria = self.sources[source].schema, list(self.sources[source].criteria)
        needed: set[str] = set()
        for selection in self.selections:
            if selection.source == source:
                criteria += selection.criteria
                needed |= {column.name for column in selection.schema.released}
        return with_columns_of(restricted(schema, (c for c in schema.released if c.name in needed)), criteria)


def plan_of(
    schema: Schema,
    include: Mapping[str, Any] | None,
    describe_by: str | None,
    analyses: Mapping[str, AnalysisTerms],
    sites: Sequence[str],
    by_site: bool,
) -> Plan:
    """A mistake is refused with the name of its analysis."""
    _require_names(analyses)
    summary_schema(schema)  # which refuses a column without a range
    sources, estimands = [Source(schema, read_criteria(include, schema))], []
    for name, terms in analyses.items():
        try:
            its_schema = schema if terms.schema is None else _of_the_same_people(Schema.of(terms.schema), schema)
            source = Source(its_schema, read_criteria(include, its_schema, schema))
            if source not in sources:
                sources.append(source)
            estimands.append(_estimand(name, terms, sources, sources.index(source), sites, by_site))
        except PpmlError as error:
            raise PpmlError(f"The analysis {name}: {error}") from None

    if sum(estimand.squared_terms for estimand in estimands) > MOST_SQUARED_TERMS:
        raise PpmlError(
            f"The analyses are too large together. There is room for {MOST_ANALYSES} with about 40 confounders each, "
            f"or for four of {MOST_TERMS} terms. Leave out analyses or confounders."
        )
    cohort = narrowed(schema, sources[0].criteria)
    selections = _populations(cohort, sources, estimands, sites)
    for place, estimand in enumerate(estimands):
        population = next(s for s in selections if (s.source, s.criteria) == (estimand.source, estimand.criteria))
        if (selection := replace(population, known=estimand.known)) not in selections:
            selections.append(selection)
        estimands[place] = replace(
            estimand, population=selections.index(population), selection=selections.index(selection)
        )
    grouping = table_1_column(describe_by or estimands[0].exposure.column, cohort)
    return Plan(tuple(sources), tuple(selections), tuple(estimands), grouping)


def _require_names(analyses: Mapping[str, AnalysisTerms]) -> None:
    if not 0 < len(analyses) <= MOST_ANALYSES:
        raise PpmlError(
            f"`analyses` has {len(analyses):,} entries, and takes from 1 to {MOST_ANALYSES}, as they share one ε."
        )
    if odd := [repr(name) for name in analyses if not FOLDER_NAME.fullmatch(name)]:
        raise PpmlError(
            "An analysis's name becomes a folder's, so it has up to 40 letters, digits, underscores, spaces, dots or "
            f"dashes, unlike {listing(odd)}."
        )
    if len(set(map(folded, analyses))) < len(analyses):
        raise PpmlError("Each analysis needs a name of its own, and capitals do not tell two apart.")


def _of_the_same_people(schema: Schema, of_the_study: Schema) -> Schema:
    """ε bounds a person over all analyses, so all must mean the same by one."""
    if schema.person not in (None, of_the_study.person):
        raise PpmlError(
            f"Its schema gives {schema.person!r} the role `person`. Give that column this role in the study's schema "
            "too, as all analyses must protect the same people."
        )
    summary_schema(schema)
    return schema if schema.person else schema.with_person(of_the_study.person)


def _estimand(
    name: str, terms: AnalysisTerms, sources: Sequence[Source], place: int, sites: Sequence[str], by_site: bool
) -> Estimand:
    schema = sources[place].schema
    exposure = _named(terms.exposure, schema, "`exposure`")
    adjust = [_named(confounder, schema, "`adjust`") for confounder in terms.adjust]
    if exposure in adjust:
        raise PpmlError(f"The exposure {exposure.name!r} is among its own confounders. Take it out of `adjust`.")
    if len(set(adjust)) < len(adjust):
        raise PpmlError("`adjust` names a column twice.")
    split = _split(terms.by, schema, len(sites), by_site)
    groups = [_named(terms.by, schema, "`by`")] if terms.by and not split else []
    if exposure in groups or (groups and not group_names(groups[0])):
        raise PpmlError(
            f"`by` takes a category or a number with `cuts`, other than the exposure, unlike {groups[0].name!r}."
        )
    if terms.by and exposure.curved:
        raise PpmlError(f"`by` compares one straight effect, so the exposure {exposure.name!r} cannot be `curved`.")

    criteria = read_criteria(terms.include, schema, sources[0].schema)
    needed = {exposure, *groups, *(adjust if terms.complete_cases else ())}
    known = tuple(Criterion.known(column) for column in schema.released if column in needed)
    cohort = narrowed(schema, [*sources[place].criteria, *criteria, *known])
    varied = {column.name: column for column in cohort.released}
    if constant := [column.name for column in (exposure, *groups) if column.name not in varied]:
        raise PpmlError(f"Its people all have the same {constant[0]!r}, so there is nothing to compare.")

    confounders = tuple(column.name for column in adjust if column.name in varied)
    columns = [varied[column.name] for column in (exposure, *adjust, *groups) if column.name in varied]
    if split == SITE:
        columns.append(site_column(sites))
    model = restricted(cohort, columns)
    # With an interaction of its own, the exposure would have no single effect. `by` asks for that.
    model = replace(model, interactions=tuple(pair for pair in model.interactions if exposure.name not in pair))
    by = SITE if split == SITE else next((column.name for column in groups), None)
    wanted = Exposure(exposure.name, by)
    estimand = Estimand(
        name, model, wanted, confounders, split, terms.complete_cases, terms.weight, place, criteria, known
    )
    _require_few_terms(estimand)
    return estimand


def _named(name: str, schema: Schema, purpose: str) -> Column:
    if find_column(name, schema.outcome.columns):
        raise PpmlError(f"{purpose} names {name!r}, which is part of the outcome.")
    columns = {column.name: column for column in schema.released}
    if not find_column(name, columns) and find_column(name, (column.name for column in schema.columns)):
        raise PpmlError(f"{purpose} names {name!r}, which the schema drops. Give it the role `sensitive`.")
    return columns[named_column(name, columns, purpose)]


def _split(by: str | None, schema: Schema, sites: int, by_site: bool) -> Literal["time", "site"] | None:
    word = folded(by or "")
    if word not in (TIME, SITE):
        return None
    if find_column(word, (column.name for column in schema.released)):
        raise PpmlError(
            f"`by: {word}` has a meaning of its own, and the schema has a column of that name too. Give the column "
            f"another name in the schema, to which the sites translate theirs with {argument('renaming')}."
        )
    if word == TIME:
        if schema.outcome.type != "survival":
            raise PpmlError("`by: time` compares early and late follow-up, so it needs an outcome of survival.")
        return "time"
    if not by_site:
        raise PpmlError("`by: site` publishes effects under the sites' names, so the study needs `by_site: true`.")
    if sites < 2:
        raise PpmlError("`by: site` needs two sites or more.")
    return "site"


def site_column(sites: Sequence[str]) -> Column:
    return Column(SITE, "sensitive", "category", values=tuple(sites))


def _require_few_terms(estimand: Estimand) -> None:
    if len(estimand.schema.outcome.classes) > 2 and estimand.schema.outcome.type == "classes":
        raise PpmlError(
            f"An odds ratio compares two classes, and {estimand.schema.label!r} has more. List two in the schema, "
            f"and translate the others to them with {argument('renaming')}."
        )
    if problem := refusal(estimand.schema):
        raise PpmlError(problem)
    if estimand.terms > MOST_TERMS:
        raise PpmlError(f"With an effect in each group it has {estimand.terms:,} terms, and the limit is {MOST_TERMS}.")


def _populations(
    cohort: Schema, sources: Sequence[Source], estimands: Sequence[Estimand], sites: Sequence[str]
) -> list[Selection]:
    """The study's cohort has all of its columns, for Table 1. Any other has those of its analyses."""
    populations: list[Selection] = []
    for source, criteria in dict.fromkeys([(0, ()), *((e.source, e.criteria) for e in estimands)]):
        analyses = [estimand for estimand in estimands if (estimand.source, estimand.criteria) == (source, criteria)]
        schema = narrowed(sources[source].schema, [*sources[source].criteria, *criteria]) if populations else cohort
        used = {column.name for estimand in analyses for column in estimand.schema.released}
        columns = [column for column in schema.released if column.name in used or not populations]
        has_site_column = any(estimand.split == SITE for estimand in analyses)
        if has_site_column:
            columns.append(site_column(sites))
        populations.append(Selection(source, restricted(schema, columns), criteria, has_site_column=has_site_column))
    return populations
