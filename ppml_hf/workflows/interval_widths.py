"""How wide a regression's intervals will be, from simulated studies on rows at hand."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ppml_hf.owner.answering import answer_at_home
from ppml_hf.owner.gaussian import DEFAULT_DELTA, SimulatedGaussian
from ppml_hf.owner.regression.cohort import TableSite
from ppml_hf.provider.regression.training import plan_sites
from ppml_hf.public.regression.design import refusal
from ppml_hf.public.regression.effects import Z_95
from ppml_hf.public.regression.planner import Regression, open_regression
from ppml_hf.public.rounds import Planner
from ppml_hf.public.studies.study import Study
from ppml_hf.public.table_summaries.totals import summary_schema
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.schema import Schema

REPEATS = 5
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


def dealt(rows: Rows, sites: int, generator: np.random.Generator) -> list[Rows]:
    """The people, shared out evenly and at random."""
    people = rows.person_numbers()
    places = generator.permutation(people.max() + 1)[people] % sites
    return [rows.take(np.flatnonzero(places == place)) for place in range(sites)]


def interval_widths(study: Study, rows: Rows, seed: int = 0) -> tuple[str, list[str], list[list[str]]] | None:
    """A title, a header and lines. `rows` stands for the people of all sites. None where no regression fits."""
    if refusal(study.schema) or (study.table and study.table.model == "histograms"):
        return None
    generator, people = np.random.default_rng(seed), rows.person_numbers()
    training = rows.take(np.flatnonzero(generator.random(people.max() + 1)[people] >= study.holdout))
    parts, epsilons = dealt(training, len(study.names), generator), [study.epsilon, 2 * study.epsilon]

    def margins(epsilon: float, repeats: int) -> dict[str, float]:
        studies = [
            {own.term.name: Z_95 * own.error for own in regression.effects}
            for regression in (
                simulated_regression(study.schema, parts, epsilon, study.colluders, generator, study.delta)
                for _ in range(repeats)
            )
        ]
        return {name: float(np.median([own.get(name, np.inf) for own in studies])) for name in studies[0]}

    plain, noisy = margins(max(NO_NOISE, *epsilons), 1), [margins(epsilon, REPEATS) for epsilon in epsilons]

    def cell(margin: float, least: float | None = None) -> str:
        if not np.isfinite(margin):
            return "undetermined"
        return f"± {margin:.2g}" + (f" (× {margin / least:.2f})" if least and np.isfinite(least) else "")

    lines = [[name, cell(own), *(cell(other.get(name, np.inf), own) for other in noisy)] for name, own in plain.items()]
    scale = {"classes": "log odds ratio", "number": "difference", "survival": "log hazard ratio"}
    title = f"The 95% interval of each term's {scale[study.schema.outcome.type]}, for one unit, in a regression"
    return title, ["term", "without noise", *(f"ε = {own:g}" for own in epsilons)], lines
