"""A site's table, read by each schema of a study's analyses."""

from collections.abc import Sequence
from typing import Any, Unpack

from ppml_hf.analyses.effects.site import PlanSite
from ppml_hf.analyses.histograms.owner.cohort import cohort_of_tables, included
from ppml_hf.analyses.regression.owner.cohort import model_halves
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.source import CohortReading
from ppml_hf.studies.owner.cohort import Cohort, Seat
from ppml_hf.studies.study import Study


def read_cohort(study: Study, data: Any, seat: Seat, **reading: Unpack[CohortReading]) -> Cohort:
    plan = study.plan
    make_model_site, make_validator = model_halves(study, seat) if study.subject.trains else (None, None)

    def site_of(tables: Sequence[Rows]) -> PlanSite:
        model = make_model_site(included(study, tables[0])) if make_model_site else None
        return PlanSite(plan, tables, seat.place, study.names, model)

    schemas = [plan.reading_schema(source) for source in range(len(plan.sources))]
    return cohort_of_tables(study, schemas, data, seat, site_of, make_validator, **reading)
