"""A plan in plain words, for the sites that are to agree to it and for the report."""

from ppml_hf.analyses.effects.plan import SITE, TIME, Estimand, Plan
from ppml_hf.analyses.regression.families import family_of
from ppml_hf.analyses.regression.wording import in_words, ratio_outcome
from ppml_hf.data.tables.criteria import criteria_in_words, inclusion_sentence
from ppml_hf.data.tables.outcomes import Survival


def adjustment(estimand: Estimand, sites: int) -> list[str]:
    """All that its effect is adjusted for."""
    names = [estimand.column(name).shown_name for name in estimand.adjust]
    if estimand.exposure.by and not estimand.split and estimand.exposure.by not in estimand.adjust:
        names.append(estimand.column(estimand.exposure.by).shown_name)
    return [*names, "the site"] if sites > 1 else names


def planned(plan: Plan, estimand: Estimand, sites: int) -> str:
    schema, exposure = estimand.schema, estimand.column(estimand.exposure.column).shown_name
    adjusted = adjustment(estimand, sites)
    sentences = [
        f"The {family_of(schema).measure} of {exposure} for {ratio_outcome(schema)}, "
        + (f"adjusted for {in_words(adjusted)}." if adjusted else "with no adjustment.")
    ]
    if estimand.split == TIME:
        sentences.append("It is given for early and for late follow-up, with a test of their difference.")
    elif estimand.split == SITE:
        sentences.append("It is given for each site under its name, with a test of their difference.")
    elif estimand.exposure.by:
        column = estimand.column(estimand.exposure.by).shown_name
        sentences.append(f"It is given in each group of {column}, with a test of their difference.")
    if estimand.criteria:
        sentences.append(f"It takes only the records in which {criteria_in_words(estimand.criteria)}.")
    if estimand.complete_cases:
        sentences.append("It leaves out the records that lack any of its variables.")
    if len(plan.estimands) > 1:
        sentences.append(f"It gets {plan.part_of([estimand]):.0%} of the analyses' privacy budget.")
    return " ".join(sentences)


def plan_in_words(plan: Plan, sites: int, has_model: bool) -> list[str]:
    """What `join` shows."""
    count, study = len(plan.estimands), plan.sources[0]
    curves = " and survival curves" if isinstance(study.schema.outcome, Survival) else ""
    sentences = [inclusion_sentence(study.criteria)] if study.criteria else []
    sentences.append(
        f"The study counts the people for a flow diagram, gives a Table 1{curves} by {plan.describe_by.shown_name}, "
        f"and makes {'this analysis' if count == 1 else f'these {count} analyses'}:"
    )
    sentences += [f"- {estimand.name}: {planned(plan, estimand, sites)}" for estimand in plan.estimands]
    if has_model:
        sentences.append(f"It also trains a model that predicts, on {plan.model_part:.0%} of the whole budget.")
    return sentences
