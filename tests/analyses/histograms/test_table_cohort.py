"""A site's table is split and fingerprinted whatever the order of its rows."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from ppml_hf import Schema
from ppml_hf.analyses.histograms.owner.cohort import cohort_of
from ppml_hf.studies.owner.cohort import Seat, holding_out
from ppml_hf.studies.terms import TableTerms

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RANDOM.integers(0, 5, 400), "days": 9, "entered": 1, "died": RANDOM.integers(0, 2, 400)})
OUTCOME = {"type": "survival", "time": "days", "horizon": 10, "entry": "entered"}
SCHEMA = Schema.of(Schema.declare("died", [0, 1], {"x": (0, 4)}, positive=1).to_dict() | {"outcome": OUTCOME})


def opened(table, **reading):
    def tally(rows):
        return Counter(zip(rows.numbers("x"), rows.labels, strict=True))

    study, seat = (
        SimpleNamespace(table=TableTerms(SCHEMA.to_dict()), holdout=0.25),
        Seat(0, holding_out(0.25, b"secret")),
    )
    return cohort_of(study, table, seat, tally, tally, **reading)


@pytest.mark.parametrize("person", [None, "who"])
def test_the_same_rows_in_another_order_are_the_same_cohort(person):
    table = TABLE.assign(who=[f"P{number}" for number in range(400)])
    assert opened(table, person=person) == opened(table.sample(frac=1, random_state=0), person=person)


@pytest.mark.parametrize("column", ["x", "days", "entered", "died"])
def test_one_changed_cell_changes_the_fingerprint(column):
    changed = TABLE.copy()
    changed.loc[7, column] = abs(changed.loc[7, column] - 1)
    assert opened(changed).fingerprint != opened(TABLE).fingerprint


@pytest.mark.parametrize("row", [0, 1, 200])
def test_removing_a_row_with_no_id_moves_no_other_between_the_sides(row):
    whole, less = opened(TABLE), opened(TABLE.drop(row))
    assert (whole.training - less.training).total() + (whole.held_out - less.held_out).total() == 1


def test_equal_rows_are_held_out_each_by_its_own_chance():
    assert 70 < opened(TABLE.assign(x=1, died=1)).held_out.total() < 130
