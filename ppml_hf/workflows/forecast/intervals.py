"""How wide a regression's intervals will be, and whether they hold the plain fit, by simulation on rows at hand."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ppml_hf.analyses.histograms.questions import summary_schema
from ppml_hf.analyses.owner.answering import answer_at_home
from ppml_hf.analyses.regression.design import refusal
from ppml_hf.analyses.regression.effects import Z_95, Effect
from ppml_hf.analyses.regression.families import family_of
from ppml_hf.analyses.regression.owner.cohort import TableSite
from ppml_hf.analyses.regression.planner import Regression, open_regression
from ppml_hf.analyses.regression.provider.training import plan_sites
from ppml_hf.analyses.rounds import Planner
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.data.tables.values import MISSING_VALUE
from ppml_hf.privacy.owner.gaussian import DEFAULT_DELTA, SimulatedGaussian
from ppml_hf.storage.records import Integers
from ppml_hf.studies.study import Study
from ppml_hf.workflows.forecast.plain_fit import plain_effects

REPEATS = (5, 20)  # the fewest and the most studies at each ε
# About five seconds' work at each ε, in which a site takes as long as so many rows.
ROWS_IN_ALL, SITE_ROWS = 150_000, 500
NO_NOISE = 1e6  # an ε at which the noise is negligible


def simulated_regression(
    schema: Schema,
    parts: Sequence[Rows],
    epsilon: float,
    colluders: int = 0,
    seed: Any = 0,
    delta: float = DEFAULT_DELTA,
) -> Regression:
    """A study of these sites, which are named by their places. It protects nothing, and spends nothing."""
    noise = SimulatedGaussian(epsilon, delta, seed, len(parts), colluders)

    def planner() -> Planner[Regression]:
        opening, names = (yield from open_regression(schema)), list(map(str, range(len(parts))))
        return (yield from plan_sites(summary_schema(schema), names, noise.scale(1, 1), opening))

    sites = [TableSite(schema, rows, place, len(parts)) for place, rows in enumerate(parts)]
    return answer_at_home(planner(), sites, noise)


def dealt(rows: Rows, sites: int, generator: np.random.Generator) -> Integers:
    """Each row's site, where the people are shared out evenly and at random."""
    people = rows.person_numbers()
    return generator.permutation(people.max() + 1)[people] % sites


def repeats_for(rows: int, sites: int, fits: int = 1) -> int:
    return int(np.clip(ROWS_IN_ALL // (fits * (rows + SITE_ROWS * sites)), *REPEATS))


def interval_widths(
    study: Study, rows: Rows, homes: Integers | None = None, repeats: int | None = None, seed: int = 0
) -> tuple[str, list[str], list[list[str]]] | None:
    """A title, a header and lines. None where no regression fits.

    `rows` stands for the people of all sites. `homes` has each row's site, and by default they are dealt out.
    """
    if refusal(study.schema) or (study.table and study.table.model == "histograms"):
        return None
    generator, people = np.random.default_rng(seed), rows.person_numbers()
    homes = dealt(rows, len(study.names), generator) if homes is None else homes
    training = generator.random(people.max() + 1)[people] >= study.holdout
    parts = [rows.take(np.flatnonzero(training & (homes == site))) for site in range(homes.max() + 1)]
    colluders, epsilons = min(study.colluders, len(parts) - 1), [study.epsilon, 2 * study.epsilon]
    repeats = repeats or repeats_for(len(rows), len(parts))

    def compared(epsilon: float) -> list[tuple[Effect, Effect]]:
        regression = simulated_regression(study.schema, parts, epsilon, colluders, generator, study.delta)
        terms = [effect.term for effect in regression.effects]
        return list(zip(regression.effects, plain_effects(study.schema, parts, terms, regression.limits), strict=True))

    studies = [[compared(epsilon) for _ in range(repeats)] for epsilon in epsilons]
    family, lines = family_of(study.schema), []
    for name in sorted(_by_term(studies[0][0]), key=lambda name: name.endswith(MISSING_VALUE)):
        pairs = [[_by_term(study)[name] for study in at_epsilon] for at_epsilon in studies]
        if any(plain.estimate is not None for _, plain in pairs[0]):
            lines.append([name, plain_cell(pairs[0]), *(cell for found in pairs for cell in study_cells(found))])
    scale = f"log {family.measure}" if family.is_ratio else family.measure
    title = (
        f"Each term's {scale} for one unit, with half of its 95% interval: in the plain fit of these rows at a study's "
        f'limits, and in {repeats} simulated studies. "Held" counts the studies whose interval held the plain fit, of '
        "those that determined the term."
    )
    return title, ["term", "plain fit", *(name for epsilon in epsilons for name in (f"ε = {epsilon:g}", "held"))], lines


def _by_term(pairs: Sequence[tuple[Effect, Effect]]) -> dict[str, tuple[Effect, Effect]]:
    return {effect.term.name: (effect, plain) for effect, plain in pairs}


def plain_cell(pairs: Sequence[tuple[Effect, Effect]]) -> str:
    if not (fits := [(plain.estimate, plain.error) for _, plain in pairs if plain.estimate is not None]):
        return "undetermined"
    estimate, error = np.median(fits, axis=0)
    return f"{estimate:.3g} ± {Z_95 * error:.2g}"


def study_cells(pairs: Sequence[tuple[Effect, Effect]]) -> list[str]:
    """The median width, also as a multiple of the plain fit's, and how often the interval held that fit."""
    width = float(np.median([Z_95 * effect.error for effect, _ in pairs]))
    held = [holds(effect, plain) for effect, plain in pairs if None not in (effect.estimate, plain.estimate)]
    if not np.isfinite(width):
        return ["undetermined", f"{sum(held)} of {len(held)}" if held else ""]
    ratio = width / np.median([Z_95 * plain.error for _, plain in pairs])
    return [f"± {width:.2g} (× {ratio:.2f})", f"{sum(held)} of {len(held)}"]


def holds(effect: Effect, plain: Effect) -> bool:
    assert effect.estimate is not None and plain.estimate is not None
    return abs(effect.estimate - plain.estimate) <= Z_95 * effect.error
