"""The dry run of a study that validates models: their exact scores, and how wide the study's intervals will be."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ppml_hf.analyses.analysis import Simulation
from ppml_hf.analyses.owner.answering import answer_at_home
from ppml_hf.data.tables.criteria import meets
from ppml_hf.errors import PpmlError, argument
from ppml_hf.models.scored import NUMBERS, written
from ppml_hf.privacy.owner.gaussian import SimulatedGaussian
from ppml_hf.storage.records import Integers
from ppml_hf.studies.study import Study
from ppml_hf.validation.owner.examples import ScoredExamples
from ppml_hf.validation.provider.result import plan
from ppml_hf.validation.results import Comparison, Estimate
from ppml_hf.workflows.forecast.result import Forecast

REPEATS = 5


def simulate_validation(study: Study, data: Any, simulation: Simulation) -> Forecast:
    examples, homes, remark = _examples(study, data, simulation)
    site, sites = examples.site(study, homes), len(study.sites)
    others = (study.epsilon / 2, study.epsilon * 2) if simulation.epsilons is None else simulation.epsilons
    epsilons, repeats = sorted({study.epsilon, *others}), simulation.repeats or REPEATS

    def simulated(epsilon: float, seed: int) -> Comparison:
        noise = SimulatedGaussian(epsilon, study.delta, seed, sites, study.colluders)
        return answer_at_home(plan(study, noise.scale(1, 1)), [site], noise)

    runs = [[simulated(epsilon, seed) for seed in range(repeats)] for epsilon in epsilons]
    sample, (first, *_) = runs[0][0], examples.scored
    score = sample.score
    exact = {name: scored.scores[score] for name, scored in examples.scored.items()}

    def line(name: str, value: float | None, found: Any) -> list[str]:
        margins = (_margin(score, [found(run) for run in at_epsilon]) for at_epsilon in runs)
        return [name, "" if value is None else written(score, value), *margins]

    lines = [line(name, exact[name], lambda run, name=name: run.models[name].scores[score]) for name in exact]
    for name in sample.differences:
        apart = None if None in (exact[name], exact[first]) else exact[name] - exact[first]
        lines.append(line(f"{name} less {first}", apart, lambda run, name=name: run.differences[name]))
    for column, groups in sample.first.groups.items():
        for value in groups:
            found = lambda run, at=(column, value): run.first.groups[at[0]][at[1]].scores[score]  # noqa: E731
            lines.append(line(f"{first}, {column} {value}", None, found))
    title = (
        f"The exact {sample.first.title(score)}, and how far its 95% interval will reach to either side: the median of "
        f"{repeats} simulated studies.{remark}"
    )
    header = [
        "model",
        "exact",
        *(f"ε = {epsilon:g}{' (yours)' if epsilon == study.epsilon else ''}" for epsilon in epsilons),
    ]
    return Forecast(study.epsilon, {}, sites, repeats=repeats, sections=[(title, header, lines)])


def _margin(score: str, found: Sequence[Estimate]) -> str:
    ends = np.array([[interval.low, interval.high] for interval in found], float)
    margin = float(np.median(np.nan_to_num(np.diff(ends), nan=np.inf))) / 2
    return f"± {written(score, margin)}" if margin < (np.inf if score in NUMBERS else 1 / 2) else "undetermined"


def _examples(study: Study, data: Any, simulation: Simulation) -> tuple[ScoredExamples, Integers, str]:
    """With each example's site, and what to say where they are only a sample."""
    reading, sites = dict(simulation.reading), len(study.sites)
    if study.pictures:
        from ppml_hf.validation.owner.pictures import AnsweredPictures

        if simulation.site_column:
            raise PpmlError(f"{argument('site_column')} is for a table. Pictures are dealt out evenly.")
        examples = AnsweredPictures.of(study, data, reading, None).examples(study, slice(None))
        return examples, examples.people % sites, ""
    from ppml_hf.validation.owner.tables import scored_rows
    from ppml_hf.validation.predicting import rehearse_tables
    from ppml_hf.workflows.forecast.real_sites import rows_and_sites

    assert study.table
    rehearse_tables(study)
    schema = study.table.reading_schema.with_person(reading.pop("person", None))
    rows, size, homes = rows_and_sites(data, schema, study.names, simulation.site_column, **reading)
    if not len(included := np.flatnonzero(meets(rows, study.table.criteria))):
        raise PpmlError("No row of the table meets the study's `include`.")
    examples = scored_rows(study, rows.take(included), reading.get("as_is"))
    homes = examples.people if homes is None else homes[included][examples.rows]
    return examples, homes % sites, " The widths are those of the sample." if size > 1 else ""
