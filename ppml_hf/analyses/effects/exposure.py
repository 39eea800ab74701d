"""The effect of one named exposure, which costs far less than those of all terms.

The steps are a regression's, in other coordinates. The exposure's entries of z are its residuals on the confounders,
a − γᵀz, so its effect rests on the single score Σ (a − γᵀz)(y − μ). That is orthogonal to small errors in γ and in the
confounders' coefficients. Those therefore need only be rough, and their entries are shortened: the exposure takes most
of a row's bound, and so of the ε, however many confounders there are. The noise that is left on both is in
the variance.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from ppml_hf.analyses.regression.design import Limits
from ppml_hf.analyses.regression.effects import Effect
from ppml_hf.analyses.regression.equation import Term
from ppml_hf.analyses.regression.fitting import Fitting, methods, printed_limits
from ppml_hf.analyses.regression.room import LEAST_REACH
from ppml_hf.analyses.rounds import OutOfRounds, Planner
from ppml_hf.storage.records import Floats

ORTHOGONAL = (
    "Most of the privacy budget went to the score of the exposure's residuals on the confounders, which is orthogonal "
    "to errors in their coefficients."
)


@dataclass(frozen=True)
class ExposureFit:
    effects: list[Effect]  # of the exposure's terms. With groups they go group by group
    covariance: Floats  # of their estimates
    terms: tuple[Term, ...]  # all of the model's, for a plain fit to compare with
    limits: dict[str, Limits]
    methods: list[str]
    roster: tuple[int, ...]  # the places of the sites whose people it covers. Empty where it took no step
    indicated: tuple[str, ...] = ()  # the columns whose missing cells had a term that was fitted


def plan_exposure(fitting: Fitting) -> Planner[ExposureFit]:
    """Five rounds, or up to eight where the steps do not settle. `fitting` names the exposure."""
    try:
        steps = yield from fitting.rounds()
    except OutOfRounds:
        return undetermined_fit(fitting)
    if not steps.estimates:
        return undetermined_fit(fitting)
    model, design = steps.model, steps.model.design
    places, effects = list(design.exposed), steps.effects
    units = model.stand_in.outcome.deviation / design.scales[places]
    return ExposureFit(
        effects=[effects[place] for place in places],
        covariance=steps.estimates.covariance[np.ix_(places, places)] * np.outer(units, units),
        terms=(*design.terms, *design.unseen),
        limits=printed_limits(model),
        methods=[*methods(model), ORTHOGONAL] if len(places) < len(design.terms) else methods(model),
        roster=model.roster,
        indicated=tuple(term.factors[0].column for term in design.terms if term.factors[0].kind == "missing"),
    )


def undetermined_fit(fitting: Fitting) -> ExposureFit:
    """Of a model that took no step."""
    design = fitting.model(LEAST_REACH).design
    effects = [Effect(design.terms[place]) for place in design.exposed]
    return ExposureFit(effects, np.zeros((len(effects), len(effects))), design.terms, {}, [], ())


def difference_p_value(effects: list[Effect], covariance: Floats, groups: int) -> float | None:
    """Wald's test that the effects, which go group by group, are the same in all groups that determine them.

    None where fewer than two do.
    """
    places = np.arange(len(effects)).reshape(groups, -1)
    contrasts = []
    for term in places.T:
        known = [place for place in term if effects[place].estimate is not None]
        contrasts += [np.eye(len(effects))[place] - np.eye(len(effects))[known[0]] for place in known[1:]]
    if not contrasts:
        return None
    lines = np.array(contrasts)
    differences = lines @ [effect.estimate or 0 for effect in effects]
    statistic = differences @ np.linalg.solve(lines @ covariance @ lines.T, differences)
    return float(chdtrc(len(lines), statistic))
