"""A site's votes on whether its numbers lie far from the pool's: other units, or 0 as a code."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from ppml_hf.analyses.far_off import QUANTILE_LEVELS, Median, comparable_median
from ppml_hf.analyses.histograms.site import SummarySite
from ppml_hf.data.tables.column import Column
from ppml_hf.data.tables.outcomes import Number, Survival
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Schema

PEOPLE = 300
GENERATOR = np.random.default_rng(0)
CHOLESTEROL, SKEWED = GENERATOR.normal(240, 50, PEOPLE), GENERATOR.exponential(10, PEOPLE)
DAYS = GENERATOR.exponential(1500, PEOPLE)
CLASSES = Schema("y", ("0", "1"), (Column("x", "sensitive", "real", (0, 1000)),), "1")


def with_zeros(cells, share):
    return np.where(np.arange(PEOPLE) < share * PEOPLE, 0, cells)


def raised(schema, medians, cells=CHOLESTEROL, measured=None):
    """The faults that have more votes for them than against."""
    site = SummarySite.of(schema, Rows(pa.table({"x": cells}), np.zeros(PEOPLE, np.int64), None, measured))
    classes = len(schema.classes) or 1
    answer = site.votes(medians, np.zeros((PEOPLE, classes)), np.ones(classes))
    return [fault for fault, votes in zip(answer.faults, answer.values, strict=True) if votes > 0]


def raised_beside(cells, others):
    """At one of four sites, whose own cells are in the pool too."""
    median = comparable_median(*np.nanquantile([cells, others, others, others], QUANTILE_LEVELS))
    return raised(CLASSES, {"x": median} if median else {}, cells)


@pytest.mark.parametrize("share", [0.7, 1])
def test_a_code_of_0_that_fills_a_column_is_named(share):
    (fault,) = raised_beside(with_zeros(CHOLESTEROL, share), CHOLESTEROL)
    assert "'x' is mostly 0" in fault


@pytest.mark.parametrize(
    ("cells", "others"),
    [
        (with_zeros(CHOLESTEROL, 0.25), CHOLESTEROL),
        (np.full(PEOPLE, np.nan), CHOLESTEROL),
        (with_zeros(SKEWED, 1), SKEWED),
        (with_zeros(SKEWED, 0.8), with_zeros(SKEWED, 0.1)),
        (with_zeros(CHOLESTEROL, 0.9), with_zeros(CHOLESTEROL, 0.4)),
    ],
    ids=["a few codes", "not measured", "0 is beside the usual values", "often 0 here", "often 0 everywhere"],
)
def test_a_column_that_may_rightly_be_0_stops_no_site(cells, others):
    assert not raised_beside(cells, others)


def raised_for_times(times, horizon):
    schema = replace(CLASSES, outcome=Survival(time="days", horizon=horizon))
    return raised(schema, {"days": Median(float(np.median(DAYS.clip(0, horizon))))}, measured=times)


@pytest.mark.parametrize("unit", [7, 30.4, 365, 1 / 12])
def test_a_time_of_follow_up_in_other_units_is_named(unit):
    (fault,) = raised_for_times(DAYS / unit, 3650)
    assert "'days' lies far" in fault


@pytest.mark.parametrize(("factor", "horizon"), [(1 / 3, 3650), (3, 3650), (1, 30), (1, 365)])
def test_a_shorter_or_longer_follow_up_and_an_early_horizon_stop_no_site(factor, horizon):
    assert not raised_for_times(DAYS * factor, horizon)


def test_an_outcome_that_is_a_number_is_compared_like_a_column():
    schema = Schema("y", (), CLASSES.columns, outcome=Number(bounds=(0, 1000)))
    (fault,) = raised(schema, {"y": Median(240)}, measured=CHOLESTEROL / 38.67)
    assert "'y' lies far" in fault
