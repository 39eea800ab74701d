"""From noisy totals to a table model: those of several summaries, or of one study."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ppml_hf.analyses.enough_people import FEWEST_DEVIATIONS, SwampedError, require_enough
from ppml_hf.analyses.far_off import QUANTILE_LEVELS, Median, check_share, comparable_median
from ppml_hf.analyses.histograms.bayes import BayesCheck, BayesFit
from ppml_hf.analyses.histograms.levels import quantiles
from ppml_hf.analyses.histograms.planner import plan_summary
from ppml_hf.analyses.histograms.provider.bayes import belief, fit_bayes
from ppml_hf.analyses.histograms.provider.population import Population
from ppml_hf.analyses.histograms.questions import TableSummary
from ppml_hf.analyses.ranges import Bounds
from ppml_hf.analyses.rounds import OutOfRounds, Planner, Total
from ppml_hf.analyses.sizes import Census, count_people
from ppml_hf.data.tables.fit import is_steady
from ppml_hf.data.tables.schema import Column, Schema
from ppml_hf.errors import listing
from ppml_hf.models.tables.card import prediction_lines
from ppml_hf.models.tables.classifier import BAYES, NAMES, Classifier
from ppml_hf.models.tables.folder import Lineage
from ppml_hf.models.tables.model import TableModel
from ppml_hf.noised_rows.release import OwnerRows
from ppml_hf.privacy.epsilon import delta_in_words, epsilon_caveats
from ppml_hf.reporting import say
from ppml_hf.storage import cards
from ppml_hf.storage.records import Floats
from ppml_hf.studies.provider.fitted import Fitted
from ppml_hf.studies.provider.rescaling import rescaled
from ppml_hf.studies.study import Study
from ppml_hf.summaries.provider.alignment import aligned, joint_schema, model_schema
from ppml_hf.summaries.provider.pooling import Pooled, PoolOptions
from ppml_hf.summaries.provider.synthetic import synthetic_files, synthetic_rows
from ppml_hf.summaries.release import Release
from ppml_hf.summaries.table_release import OwnerSummary, from_release
from ppml_hf.validation.planner import Scale

OWNERS = ("summary", "size, with noise", "ε", "δ", "per", "columns")
CLEAR_MEDIAN = 10  # people / noise of a histogram, from which a site is compared with its median
WIDEST_CODE = 10  # whole numbers of a range up to this may be codes, which have no unit
MOST_MISSING = 2 / 3  # of a number's cells, beyond which its quantiles rest on too few
QUARTILES = [0.25, 0.75]
SWAMPED = (
    "The noise hides how the classes differ, if they do. So the model's probabilities stay near the prevalence, and "
    "its answers are little better than guesses. More people, fewer columns or a larger ε would help."
)
UNCHECKED = "The study ended early, before the sites had compared their data with the pool's."


def train_table_summaries(releases: Sequence[Release], options: PoolOptions) -> Pooled:
    from ppml_hf.noised_rows.provider.training import CLEAN, clean_rows, report

    owners = [from_release(release) for release in releases]
    joint, received = joint_schema(owners, options.reading.get("as_is")), [owner.summary for owner in owners]
    population = Population.of(summaries := aligned(received, joint))
    schema = model_schema(joint, received, population.schema)
    testing = clean_rows(schema, usual := _usual(summaries, population), options)
    _require_pooled_people(population.census)
    shares = (f"{name} {share:.0%}" for name, share in zip(schema.outcome.classes, population.prevalence, strict=True))
    say(f"Pooled {len(owners)} summary(s). The classes' estimated shares are: {listing(shares)}.")

    notes = [
        f"Summary {number} has no column {listing(lacking)}. The others stand in for it there."
        for number, summary in enumerate(summaries, 1)
        if (lacking := [column.name for column in schema.released if column.name not in summary.histograms])
    ]
    most_rows = population.most_rows if any(owner.unit == "person" for owner in owners) else None
    notes += [
        f"Summary {number} counted a person for at most {summary.cap} row(s), where the model goes by {most_rows}."
        for number, summary in enumerate(summaries, 1)
        if summary.cap != population.most_rows and summary.census.by_rows().any()
    ]
    for note in notes:
        say(note)
    if testing:
        notes.append("The scores are exact figures of the test file, which no ε covers.")
    caveats = [*epsilon_caveats(max(owner.epsilon for owner in owners)), *schema.caveats()]
    lines = [list(OWNERS), *(_line(number, owner) for number, owner in enumerate(owners, 1))]
    origin = Lineage("summaries", 0, lines, caveats, notes, f"{len(testing[0].rows):,} {CLEAN}" if testing else "")
    if any(owner.unit == "row" for owner in owners):
        origin = replace(origin, guarantee=["Where ε is per row, a person with five rows has five times that ε."])
    origin = replace(origin, usual=usual, most_rows=most_rows)
    model = _model(schema, population, origin, options.seed, options.compare)
    say(" ".join(prediction_lines(model)))
    return report(model, testing)


def _line(number: int, owner: OwnerSummary) -> list[str]:
    columns = str(len(owner.summary.histograms))
    return [
        str(number),
        owner.summary.census.in_words(),
        f"{owner.epsilon:g}",
        delta_in_words(owner.delta),
        owner.unit,
        columns,
    ]


def require_people(census: Census, noise: float = 0.0, holdout: float = 0.0) -> None:
    """Stop a study that its first round shows to be hopeless. `noise` is that of a count with the whole budget."""
    require_enough(float(census.people.sum()), census.deviation, noise, holdout)


def _require_pooled_people(census: Census) -> None:
    """Below this not even the prevalence is known, so there is nothing to fall back to."""
    if census.people.sum() < FEWEST_DEVIATIONS * census.deviation:
        raise SwampedError(
            f"The noise swamps these totals: they count {census.in_words()} people, so no model can be learned from "
            "them. Add owners or people, or spend a larger ε. A dry run shows what would be enough."
        )


def _model(schema: Schema, population: Population, origin: Lineage, seed: int = 0, compare: bool = False) -> TableModel:
    generator = np.random.default_rng(seed)
    classifiers = {BAYES: Classifier(fit_bayes(population, generator))}
    rows, notes = synthetic_rows(population, generator), [f"{BAYES} answers. It is computed from the noisy totals."]
    if compare:
        from ppml_hf.noised_rows.provider.fitting import Fitter
        from ppml_hf.noised_rows.provider.training import fit_all

        fitter = Fitter(schema, [OwnerRows(rows)], population.prevalence, seed)
        classifiers |= fit_all(fitter, [name for name in NAMES if name not in (BAYES, "clear_only")])
        notes = [f"{notes[0]} The others learn from {len(rows):,} synthetic rows.", *fitter.sampling_notes()]
    if belief(population) < 1 / 2:
        notes[0] = f"{notes[0]} {SWAMPED}"
    owners = [[cards.text(cell) for cell in line] for line in origin.owners]
    said = [
        cards.table(owners[0], owners[1:]) if owners else "",
        *map(cards.text, [*origin.guarantee, *origin.caveats]),
    ]
    origin = replace(origin, training_rows=len(rows), notes=[*notes, *origin.notes])
    return TableModel(schema, classifiers, BAYES, population.prevalence, origin, synthetic_files(rows, schema, said))


def plan(study: Study, noise: float, census: Census | None = None, budget: float = 1.0) -> Planner[Fitted]:
    """A study's histogram model. Of `budget`, a given `census` has taken its share."""
    census = census or (yield from count_people(study.schema))
    require_people(census, noise, study.holdout)
    planner = plan_population(study.schema, len(study.sites), noise, census, budget)
    summary, population, checked = yield from rescaled(planner, Total(census.people, census.people_noise))
    caveats, notes = epsilon_caveats(study.epsilon), [] if checked else [UNCHECKED]
    origin = Lineage("study", caveats=caveats, notes=notes, study=study.record(), guarantee=study.guarantee())
    origin = replace(origin, usual=_usual([summary], population), most_rows=summary.cap)
    model, outcome = _model(summary.schema, population, origin), summary.schema.outcome
    fit = BayesFit(model.classifiers[BAYES].scorer.parameters(), population.prevalence)  # type: ignore[union-attr]
    people = float(census.people.sum())
    centres = population.prevalence.tolist()
    scale = Scale("classes", list(outcome.classes), centres, positive=outcome.positive_number, most_rows=summary.cap)
    return Fitted(model, model.write, fit, scale, people)


def plan_population(
    schema: Schema, sites: int, noise: float, census: Census | None = None, budget: float = 1.0
) -> Planner[tuple[TableSummary, Population, bool]]:
    """One summary of all sites, and then their check. The last value says whether that round, if any, was answered."""
    census = census or (yield from count_people(schema))
    share = check_share(census, sites, noise)
    summary = yield from plan_summary(schema, noise, census, budget=budget - share)
    population = Population.of([summary])
    if share and all(summary.histograms.values()):
        fit = BayesFit(fit_bayes(population, np.random.default_rng(0)).parameters(), population.prevalence)
        try:
            yield [BayesCheck(share=share, fit=fit, medians=_medians(summary, population))]
        except OutOfRounds:
            return summary, population, False
    return summary, population, True


def _clear_numbers(summaries: Sequence[TableSummary], population: Population) -> Iterator[tuple[Column, Floats]]:
    """The numbers that the noise has left clear, each with the pooled shares of its levels."""
    for column, shares in zip(population.schema.released, population.shares, strict=True):
        signals = [
            summary.census.rows(summary.cap).sum() / summary.cap / summary.histograms[column.name][-1].noise
            for summary in summaries
            if summary.histograms.get(column.name)
        ]
        is_clear = math.hypot(*signals) > CLEAR_MEDIAN * math.sqrt(len(shares))
        is_measure = column.bounds and (column.type == "real" or column.span > WIDEST_CODE)
        pooled = population.prevalence @ shares
        if is_clear and is_measure and pooled[-1] < MOST_MISSING:
            yield column, pooled


def _medians(summary: TableSummary, population: Population) -> dict[str, Median]:
    return {
        column.name: median
        for column, shares in _clear_numbers([summary], population)
        if (median := comparable_median(*quantiles(column, shares, list(QUANTILE_LEVELS))))
    }


def _usual(summaries: Sequence[TableSummary], population: Population) -> dict[str, Bounds]:
    found = {
        column.name: quantiles(column, shares, QUARTILES) for column, shares in _clear_numbers(summaries, population)
    }
    return {name: (lower, upper) for name, (lower, upper) in found.items() if is_steady(lower, upper)}
