"""The methods of a paper, which say only what a study's analyses did."""

from ppml_hf.analyses.effects.plan import SITE, TIME
from ppml_hf.analyses.effects.planner import Estimate, Paper
from ppml_hf.analyses.effects.wording import adjustment
from ppml_hf.analyses.regression.families import family_of
from ppml_hf.analyses.regression.provider.effect_wording import (
    filling_method,
    privacy_methods,
    repeats_methods,
    scaling_methods,
)
from ppml_hf.analyses.regression.wording import (
    follow_up_methods,
    in_words,
    outcome_name,
    term_label,
    written_time,
)
from ppml_hf.data.tables.criteria import criteria_in_words
from ppml_hf.studies.study import Study


def methods(paper: Paper, study: Study) -> list[str]:
    """A paragraph on the cohort, one for each analysis, one on the estimator and one on privacy."""
    sites, criteria = len(study.names), study.plan.sources[0].criteria
    cohort = [f"The plan of analysis was agreed by {f'all {sites} sites' if sites > 1 else 'the site'} beforehand."]
    if criteria:
        cohort.append(f"We included the records in which {criteria_in_words(criteria)}.")
    if study.holdout:
        cohort.append(f"A random {study.holdout:.0%} of the people were held out of all analyses, to validate a model.")
    cohort.append(f"The cohort is described by {study.plan.describe_by.shown_name}, from noisy counts.")

    fitted = [estimate for estimate in paper.estimates if estimate.fit.roster]
    done = [list(dict.fromkeys(_steps(estimate))) for estimate in fitted]
    common = [step for step in done[0] if all(step in steps for steps in done)] if done else []
    analyses = [
        " ".join([*_model(estimate, sites), *(step for step in steps if step not in common)])
        for estimate, steps in zip(fitted, done, strict=True)
    ]
    if len(fitted) > 1:
        common.insert(0, "The following holds for every analysis.")
    if unfitted := [f"“{estimate.estimand.name}”" for estimate in paper.estimates if not estimate.fit.roster]:
        analyses.append(f"No model was fitted for {in_words(unfitted)}, for want of people or of rounds.")
    return list(filter(None, [" ".join(cohort), *analyses, " ".join(common), privacy_methods(study)]))


def _model(estimate: Estimate, sites: int) -> list[str]:
    estimand, schema = estimate.estimand, estimate.estimand.schema
    fit, adjusted = estimate.fit, adjustment(estimand, sites)
    sentences = [
        f"For the analysis “{estimand.name}” we fitted {family_of(schema).model} of {outcome_name(schema)} on "
        f"{estimand.column(estimand.exposure.column).shown_name}"
        + (f", adjusted for {in_words(adjusted)}." if adjusted else ".")
    ]
    if estimand.criteria:
        sentences.append(f"It took only the records in which {criteria_in_words(estimand.criteria)}.")
    sentences += _groups(estimate)
    products = [
        term for term in fit.terms if len(term.factors) > 1 and term.factors[0].column != estimand.exposure.column
    ]
    if products:
        sentences.append(f"The model also held {in_words([term_label(term, schema) for term in products])}.")
    return sentences


def _steps(estimate: Estimate) -> list[str]:
    """What was done to the records, and by the estimator. Analyses have most of it in common."""
    estimand, schema, fit = estimate.estimand, estimate.estimand.schema, estimate.fit
    needed = [criterion.column.shown_name for criterion in estimand.known]
    sentences = [f"Records that lacked {in_words(needed, 'or')} were left out.", *scaling_methods(schema, fit.limits)]
    sentences += follow_up_methods(schema)
    if estimand.adjust and not estimand.complete_cases:
        sentences.append(filling_method([estimand.column(name).shown_name for name in fit.indicated]))
    sentences += repeats_methods(schema, estimate.cap)
    return [*sentences, *(sentence for fit in estimate.fits.values() for sentence in fit.methods)]


def _groups(estimate: Estimate) -> list[str]:
    estimand = estimate.estimand
    if estimand.split == TIME:
        split = written_time(max(period[0] for period in estimate.fits if period), estimand.schema)
        return [
            f"Follow-up was parted at {split}, near the median time of the events by noisy counts. Each period got a "
            "model of its own, and their effects were compared by Wald's test."
        ]
    if not estimand.exposure.by:
        return []
    group = (
        "at each site"
        if estimand.split == SITE
        else f"in each group of {estimand.column(estimand.exposure.by).shown_name}"
    )
    return [f"The exposure had an effect of its own {group}, and these were compared by Wald's test."]
