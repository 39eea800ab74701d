"""The dry run of a study."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ppml_hf.provider.table_summaries.training import SwampedError
from ppml_hf.public.studies.mailbox import StudyLike
from ppml_hf.public.studies.study import Study
from ppml_hf.workflows.forecast.dry_run import Trials, dry_run
from ppml_hf.workflows.forecast.result import NO_PRIVACY, STUDY, SUMMARY, Forecast


def simulate_study(
    study: StudyLike, data: Any, *, epsilons: Sequence[float] | None = None, repeats: int | None = None, **reading: Any
) -> Forecast:
    """Simulate a study on your own or public data, beside separate summaries and no privacy. Nothing is spent or sent.

    The data stands for the people of all sites together, and is dealt out among them. Where it is private, so is the
    result. Where a regression fits the table, `sections` says how wide its intervals will be.

    Args:
        study: The study file, or a dictionary of its fields. Its schema may still be a draft.
        data: A table or pictures, as `join_study` takes them.
        epsilons: Other values of ε to compare with. By default, half and twice the study's.
        repeats: Simulated studies for each score. By default from 2 to 5, and fewer for more data.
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
    study = Study.of(study)
    others = (study.epsilon / 2, study.epsilon * 2) if epsilons is None else epsilons

    def scored(trials: Trials, size: float = 1.0) -> Forecast:
        terms: dict[str, Any] = {"delta": study.delta, "sites": len(study.sites), "colluders": study.colluders}
        terms |= {"validating": study.holdout, "share": size, "repeats": repeats}
        features = [name for name in trials.ways if name.startswith("features")]  # of pictures
        ways = [STUDY, *[SUMMARY] * (len(study.sites) > 1), *features, NO_PRIVACY]
        return dry_run(trials, study.epsilon, others, ways=ways, **terms)

    if study.pictures:
        from ppml_hf.workflows.forecast.pictures import study_trials

        with study_trials(study, data, **reading) as trials:
            return scored(trials)

    from ppml_hf.workflows.forecast.tables import TableTrials, sampled_rows
    from ppml_hf.workflows.interval_widths import interval_widths

    assert study.table
    schema = study.schema.with_person(reading.pop("person", None))
    rows, size = sampled_rows(data, schema, **reading)
    forecast = Forecast(study.epsilon, {}, len(study.sites))
    if schema.outcome.type == "classes":
        forecast = scored(TableTrials(rows, schema, model=study.table.model), size)
    with suppress(SwampedError):
        if widths := interval_widths(study, rows):
            title, header, lines = widths
            return replace(forecast, sections=[(title + " of the sample" * (size > 1), header, lines)])
    return forecast
