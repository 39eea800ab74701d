"""The dry run of a study."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from ppml_hf.analyses.analysis import Simulation
from ppml_hf.analyses.choice import analysis_of
from ppml_hf.analyses.enough_people import SwampedError, shortfall
from ppml_hf.data.options import DataOptions
from ppml_hf.data.tables.criteria import meets
from ppml_hf.errors import PpmlError, argument
from ppml_hf.privacy.owner.gaussian import SimulatedGaussian
from ppml_hf.storage.records import Integers
from ppml_hf.studies.mailbox import StudyLike
from ppml_hf.studies.study import Study
from ppml_hf.workflows.forecast.dry_run import Trials, dry_run
from ppml_hf.workflows.forecast.result import NO_PRIVACY, STUDY, SUMMARY, Forecast


def simulate_study(
    study: StudyLike,
    data: Any,
    *,
    epsilons: Sequence[float] | None = None,
    repeats: int | None = None,
    site_column: str | None = None,
    **reading: Unpack[DataOptions],
) -> Forecast:
    """Simulate a study on your own or public data, beside separate summaries and no privacy. Nothing is spent or sent.

    The data stands for the people of all sites together. A table keeps its real sites where a column names them,
    and other data is dealt out evenly. Where the data is private, so is the result. Where a regression fits the table,
    `sections` has the plain fit, how wide a study's intervals will be, and how often they held it.

    Args:
        study: The study file, or a dictionary of its fields. Its schema may still be a draft.
        data: A table or pictures, as `join_study` takes them.
        epsilons: Other values of ε to compare with. By default, half and twice the study's.
        repeats: Simulated studies for each score. By default from 2 to 5, and fewer for more data.
        site_column: The table's column that names each row's site. By default, one that the model does not read, and
            that holds the study's sites or is called like `site` or `hospital`.
        **reading: How to read the data, as for `join_study`.

    Returns:
        A `Forecast`, with `scores["study"][epsilon]`, `scores["summary"][epsilon]`, `recommendation` and `show()`.

    Example:
        >>> schema.save("tried.yaml")
        >>> sites = {name: ppml_hf.study_keygen(f"{name}.key") for name in ("hill", "dale", "port")}
        >>> study = {"version": 1, "name": "trial", "epsilon": 4, "sites": sites, "table": {"schema": "tried.yaml"}}
        >>> ppml_hf.simulate_study(study, frame, epsilons=[], repeats=2).scores["study"][4].mean > 0.5
        True
    """
    agreed = Study.of(study)
    return analysis_of(agreed).simulate(agreed, data, Simulation(epsilons, repeats, site_column, reading))


def _scored(
    study: Study, trials: Trials, simulation: Simulation, size: float = 1.0, homes: Integers | None = None
) -> Forecast:
    sites = len(study.sites) if homes is None else int(homes.max()) + 1
    others = (study.epsilon / 2, study.epsilon * 2) if simulation.epsilons is None else simulation.epsilons
    features = [name for name in trials.ways if name.startswith("features")]  # of pictures
    return dry_run(
        trials,
        study.epsilon,
        others,
        ways=[STUDY, *([SUMMARY] if sites > 1 else []), *features, NO_PRIVACY],
        delta=study.delta,
        sites=sites,
        colluders=min(study.colluders, sites - 1),
        validating=study.holdout,
        share=size,
        repeats=simulation.repeats,
        homes=homes,
    )


def _shortfall(study: Study, people: float) -> str:
    noise = SimulatedGaussian(study.epsilon, study.delta, 0, len(study.sites), study.colluders).scale(1, 1)
    return shortfall(people * (1 - study.holdout), 0.0, noise, study.holdout)


def simulate_picture_model(study: Study, data: Any, simulation: Simulation) -> Forecast:
    from ppml_hf.workflows.forecast.pictures import study_trials

    if simulation.site_column:
        raise PpmlError(f"{argument('site_column')} is for a table. Pictures are dealt out evenly.")
    with study_trials(study, data, **simulation.reading) as trials:
        people = len(np.unique(trials.people[trials.labels >= 0]))
        return replace(_scored(study, trials, simulation), shortfall=_shortfall(study, people))


def simulate_table_model(study: Study, data: Any, simulation: Simulation) -> Forecast:
    from ppml_hf.workflows.forecast.intervals import interval_widths
    from ppml_hf.workflows.forecast.real_sites import rows_and_sites
    from ppml_hf.workflows.forecast.tables import TableTrials

    assert study.table
    reading = dict(simulation.reading)
    person = reading.pop("person", None)
    schema, read = study.schema.with_person(person), study.table.reading_schema.with_person(person)
    rows, size, homes = rows_and_sites(data, read, study.names, simulation.site_column, **reading)
    if not len(included := np.flatnonzero(meets(rows, study.table.criteria))):
        raise PpmlError("No row of the table meets the study's `include`.")
    rows = replace(rows, features=rows.features.select([column.name for column in schema.released])).take(included)
    homes = None if homes is None else np.unique(homes[included], return_inverse=True)[1]
    forecast = Forecast(study.epsilon, {}, len(study.sites))
    if schema.outcome.type == "classes":
        forecast = _scored(study, TableTrials(rows, schema, model=study.table.wanted_model), simulation, size, homes)
    forecast = replace(forecast, shortfall=_shortfall(study, size * (rows.person_numbers().max() + 1)))
    with suppress(SwampedError):
        if widths := interval_widths(study, rows, homes, simulation.repeats):
            title, header, lines = widths
            title += " The widths are those of the sample." if size > 1 else ""
            return replace(forecast, sections=[(title, header, lines)])
    return forecast
