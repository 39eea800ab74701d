"""The model of a study of tables: a regression with its report, or the histograms' model where that predicts better."""

from dataclasses import replace

import numpy as np

from ppml_hf.provider.regression import report
from ppml_hf.provider.studies.fitted import Fitted
from ppml_hf.provider.table_summaries import training as histograms
from ppml_hf.public.privacy import epsilon_caveats
from ppml_hf.public.regression.design import refusal, require_model, term_count
from ppml_hf.public.regression.planner import FirstRound, Regression, open_regression, plan_regression
from ppml_hf.public.regression.questions import Scorer
from ppml_hf.public.rounds import Planner
from ppml_hf.public.studies.study import Study
from ppml_hf.public.table_models.folder import Lineage
from ppml_hf.public.table_models.model import TableModel
from ppml_hf.public.table_summaries.sizes import Census
from ppml_hf.public.table_summaries.totals import summary_schema
from ppml_hf.public.tables.fit import is_steady
from ppml_hf.public.tables.schema import Schema
from ppml_hf.public.validation import Scale

MOST_CHECK_SHARE = 0.04
LEAST_SIGNAL = 2.8
UNADJUSTED = (
    "This model is built from each column's histograms. It adjusts for nothing, so it shows no effects: for those, "
    "run a study with `model: regression`."
)
SEGREGATED = (
    "Most sites hold nearly one class, so an intercept for each would have left nothing to learn. The model has none. "
    "It cannot tell an effect from a difference between the sites, so it shows no effects."
)


def favours_regression(schema: Schema, census: Census, noise: float) -> bool:
    """Whether a regression will predict better than the histograms' model.

    The noise on its η grows as terms·noise / (people·p·(1 − p)), where p is the event's share. The histograms' model
    needs less of the budget for each column, but counts what correlated columns have in common twice.
    """
    if schema.interactions or any(column.curved for column in schema.released):
        return True
    sizes = census.rows(1)
    return bool(sizes.prod() / sizes.sum() / (noise * term_count(schema)) >= LEAST_SIGNAL)


def choose(schema: Schema, wanted: str | None, sites: int, noise: float) -> Planner[tuple[bool, FirstRound | None]]:
    """Whether the model is a regression, and the first round if it took one to tell. `wanted` is a study's `model`."""
    require_model(schema, wanted)
    if wanted == "histograms" or refusal(schema):
        return False, None
    free = not wanted and schema.outcome.type == "classes"
    opening = yield from open_regression(schema, overlap=free and sites > 1)
    histograms.require_people(opening.census)
    return not free or favours_regression(schema, opening.census, noise), opening


def plan(study: Study, noise: float) -> Planner[Fitted]:
    schema, wanted = summary_schema(study.schema), study.table.model if study.table else None
    chosen, opening = yield from choose(study.schema, wanted, len(study.names), noise)
    if not (chosen and opening):
        begun = (opening.census, opening.budget) if opening else (None, 1)
        return _unadjusted((yield from histograms.plan(study, noise, *begun)))
    regression = yield from plan_sites(schema, study.names, noise, opening)

    sections, files = report.written(regression, schema, study)
    origin = Lineage("study", caveats=epsilon_caveats(study.epsilon), study=study.record(), guarantee=study.guarantee())
    origin = replace(origin, notes=[SEGREGATED] * opening.segregated, usual=_usual(schema, regression))
    model = TableModel.of_regression(schema, regression.equation, regression.null.rate)
    model, scorer = replace(model, origin=origin, files=files), Scorer(None, regression.equation, regression.null.rate)
    scale = _scale(model, regression, opening.census.cap(noise / max(study.holdout, 0.1)))
    return Fitted(model, model.write, scorer, scale, float(opening.census.people.sum()), sections)


def plan_sites(schema: Schema, sites: list[str], noise: float, opening: FirstRound) -> Planner[Regression]:
    """The regression's own rounds, with the sites' check among them."""
    share = min(histograms.check_share(opening.census, len(sites), noise), MOST_CHECK_SHARE)
    return plan_regression(schema, sites, noise, opening, share)


def _usual(schema: Schema, regression: Regression) -> dict[str, tuple[float, float]]:
    counted = ((column, regression.description.columns[column.name]) for column in schema.released)
    quartiles = {c.name: own.quantiles(np.array([0.25, 0.75])).tolist() for c, own in counted if own.is_clear(c)}
    return {name: (lower, upper) for name, (lower, upper) in quartiles.items() if is_steady(lower, upper)}


def _unadjusted(fitted: Fitted) -> Fitted:
    origin = fitted.model.origin
    model = replace(fitted.model, origin=replace(origin, notes=[*origin.notes, UNADJUSTED]))
    return replace(fitted, model=model, write=model.write, scorer=Scorer(fitted.scorer))


def _scale(model: TableModel, regression: Regression, most_rows: int) -> Scale:
    outcome, null = model.schema.outcome, regression.null
    if outcome.type == "number":
        return Scale("number", [], [null.centre], null.scale, most_rows=most_rows)
    if outcome.type == "survival":
        horizon, risk = float(regression.equation.times[-1]), float(-np.expm1(-null.hazards.sum()))
        return Scale("survival", [], [risk], horizon=horizon, most_rows=most_rows)
    classes, centres = list(outcome.classes), model.prevalence.tolist()
    return Scale("classes", classes, centres, positive=outcome.positive_number, most_rows=most_rows)
