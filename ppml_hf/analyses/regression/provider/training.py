"""The model of a study of tables: a regression with its report, or the histogram model where that predicts better."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from ppml_hf.analyses.far_off import check_share
from ppml_hf.analyses.histograms.provider import training as histograms
from ppml_hf.analyses.histograms.questions import summary_schema
from ppml_hf.analyses.regression import report
from ppml_hf.analyses.regression.description import table_1_column
from ppml_hf.analyses.regression.design import refusal, require_model, term_count
from ppml_hf.analyses.regression.fitting import MOST_CHECK_SHARE
from ppml_hf.analyses.regression.planner import FirstRound, Regression, open_regression, plan_regression
from ppml_hf.analyses.regression.questions import Scorer
from ppml_hf.analyses.regression.wording import with_follow_up_of
from ppml_hf.analyses.rounds import Planner
from ppml_hf.analyses.sizes import Census
from ppml_hf.data.tables.column import Column
from ppml_hf.data.tables.fit import is_steady
from ppml_hf.data.tables.schema import Schema
from ppml_hf.models.tables.folder import Lineage
from ppml_hf.models.tables.model import TableModel
from ppml_hf.privacy.epsilon import epsilon_caveats
from ppml_hf.studies.provider.fitted import Fitted
from ppml_hf.studies.study import Study
from ppml_hf.validation.planner import Scale

LEAST_SIGNAL = 2.8
UNADJUSTED = (
    "This model is built from each column's histograms. It adjusts for nothing, so it shows no effects: for those, "
    "run a study with `model: regression`."
)
SEGREGATED = (
    "Most sites hold nearly one class, so an intercept for each would have left nothing to learn. The model has none. "
    "It cannot tell an effect from a difference between the sites, so it shows no effects."
)


def favours_regression(schema: Schema, census: Census, noise: float, sites: int) -> bool:
    """Whether a regression will predict better than the histogram model.

    The noise on its η grows as terms·noise / (people·p·(1 − p)), where p is the event's share. The histogram model
    needs less of the budget for each column, but counts what correlated columns have in common twice. Each
    site beyond the number of terms costs about half a term, for its intercept.
    """
    if schema.interactions or any(column.curved for column in schema.released):
        return True
    sizes, terms = census.rows(1), term_count(schema)
    terms += max(sites - terms, 0) // 2
    return bool(sizes.prod() / sizes.sum() / (noise * terms) >= LEAST_SIGNAL)


def choose(
    schema: Schema, wanted: str | None, sites: int, noise: float, holdout: float = 0.0
) -> Planner[tuple[bool, FirstRound | None]]:
    """Whether the model is a regression, and the first round if it took one to tell. `wanted` is a study's `model`."""
    require_model(schema, wanted)
    if wanted == "histograms" or refusal(schema):
        return False, None
    predicting = not wanted and schema.outcome.type == "classes"
    opening = yield from open_regression(schema, predicting, sites)
    histograms.require_people(opening.census, noise, holdout)
    return not predicting or favours_regression(schema, opening.census, noise, sites), opening


def plan(study: Study, noise: float) -> Planner[Fitted]:
    assert study.table
    schema, terms = summary_schema(study.schema), study.table
    chosen, opening = yield from choose(study.schema, terms.wanted_model, len(study.names), noise, study.holdout)
    if not (chosen and opening):
        begun = (opening.census, opening.budget) if opening else (None, 1)
        return _unadjusted((yield from histograms.plan(study, noise, *begun)))
    by = table_1_column(terms.describe_by, schema) if terms.describe_by and not terms.analyses else None
    regression = yield from plan_sites(schema, study.names, noise, opening, by, curves=not terms.analyses)
    if not study.by_site and len(study.names) > 1:  # the figures of a single site are the study's
        regression = replace(regression, equation=structs.replace(regression.equation, sites={}))

    schema = with_follow_up_of(study.schema, schema)
    sections, files = report.written(regression, schema, study)
    origin = Lineage(
        "study",
        caveats=epsilon_caveats(study.epsilon),
        study=study.record(),
        guarantee=study.guarantee(),
        notes=[SEGREGATED] if opening.segregated else [],
        usual=_usual(schema, regression),
        most_rows=regression.cap,
    )
    model = replace(TableModel.of_regression(schema, regression.equation, regression.rate), origin=origin, files=files)
    scorer = Scorer(equation=regression.equation, rate=regression.rate)
    return Fitted(model, model.write, scorer, _scale(model, regression), float(opening.census.people.sum()), sections)


def plan_sites(
    schema: Schema, sites: list[str], noise: float, opening: FirstRound, by: Column | None = None, curves: bool = True
) -> Planner[Regression]:
    """The regression's own rounds, with the sites' check among them."""
    share = min(check_share(opening.census, len(sites), noise), MOST_CHECK_SHARE)
    return plan_regression(schema, sites, noise, opening, share, by, curves)


def _usual(schema: Schema, regression: Regression) -> dict[str, tuple[float, float]]:
    """The quartiles of the numbers, by which a later table in other units is noticed."""
    usual = {}
    for column in schema.released:
        counts = regression.description.columns[column.name]
        if counts.is_clear(column):
            lower, upper = counts.quantiles(np.array([0.25, 0.75])).tolist()
            if is_steady(lower, upper):
                usual[column.name] = lower, upper
    return usual


def _unadjusted(fitted: Fitted) -> Fitted:
    origin = fitted.model.origin
    model = replace(fitted.model, origin=replace(origin, notes=[*origin.notes, UNADJUSTED]))
    return replace(fitted, model=model, write=model.write, scorer=Scorer(fitted.scorer))


def _scale(model: TableModel, regression: Regression) -> Scale:
    outcome, scale, most_rows = model.schema.outcome, regression.outcome, regression.cap
    if outcome.type == "number":
        return Scale("number", [], [scale.centre], scale.deviation, most_rows=most_rows)
    if outcome.type == "survival":
        risk = float(-np.expm1(-scale.cumulative_hazard[-1]))
        return Scale("survival", [], [risk], horizon=scale.times[-1], most_rows=most_rows)
    classes, centres = list(outcome.classes), model.prevalence.tolist()
    return Scale("classes", classes, centres, positive=outcome.positive_number, most_rows=most_rows)
