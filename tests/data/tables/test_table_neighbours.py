"""What the proofs start from: with one more person, everyone else is read the same, or the table is refused."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ppml_hf import PpmlError, Schema
from ppml_hf.data.people import person_numbers
from ppml_hf.data.tables.rows import typed_rows
from ppml_hf.data.tables.source import open_table

COLUMNS = {
    "id": {"role": "person"},
    "code": {"role": "clear", "type": "category", "values": ["401", "401.9", "V45", "(missing)"]},
    "x": {"role": "clear", "type": "real", "missing": [999]},
    "day": {"role": "clear", "type": "date", "as": "days", "since": "2025-01-01"},
}
NAMES = [*COLUMNS, "y", "note"]
# The others' cells, and those that only the added person may have.
CELLS = {
    "id": (["1", "2", "12345678901"], ["3", "01", "1.0", "x", "", "Total"]),
    "code": (["401", "401", "401.9"], ["", "V45", "?", "1e3"]),
    "x": (["1.234", "2", "3.5", "999", "7"], ["", "64,7", "1,234", "<5", "1.234,5", "0.125"]),
    "day": (["2025-02-01", "2025-02-01", "13/05/2025", "01/02/2025"], ["", "05/13/2025", "1 Feb 2025"]),
    "y": (["0", "1"], ["", "1.0", "NA"]),
    "note": (["", "a", "a"], ["a;b;c;d;e;f;g", "a\tb", '"', "a\nb", "mg/L"]),
}
OTHERS = st.lists(st.tuples(*(st.sampled_from(cells) for cells, _ in CELLS.values())), min_size=1, max_size=3)
ADDED = st.tuples(st.sampled_from(CELLS["id"][1]), *(st.sampled_from(a + b) for a, b in list(CELLS.values())[1:]))


def as_csv(rows):
    with Path("t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([NAMES, *rows])
    return "t.csv"


def as_frame(rows):
    """With the types that pandas infers from all cells of a column."""
    return pd.read_csv(as_csv(rows))


def as_parquet(rows):
    as_frame(rows).to_parquet("t.parquet")
    return "t.parquet"


def as_workbook(rows):
    def typed(cell):
        return float(cell) if cell.replace(".", "", 1).isdecimal() and cell[0] != "0" else cell

    pd.DataFrame([list(map(typed, row)) for row in rows], columns=NAMES, dtype=object).to_excel("t.xlsx", index=False)
    return "t.xlsx"


def read(source, schema):
    """Each person's rows, or None for a refusal."""
    try:
        rows = typed_rows(open_table(source, schema=schema), schema, skip_unlabelled=True)
        person_numbers(rows.people, "")
    except PpmlError:
        return None
    people = {}
    for person, cells, label in zip(rows.people.to_pylist(), rows.features.to_pylist(), rows.labels, strict=True):
        people.setdefault(person, []).append((cells, label))
    return people


def row(**cells):
    return tuple((dict(zip(NAMES, ["1", "401", "2", "2025-02-01", "1", ""], strict=True)) | cells).values())


@pytest.mark.slow
@pytest.mark.parametrize("saved", [as_csv, as_frame, as_parquet, as_workbook])
@settings(max_examples=80)
@given(others=OTHERS, added=st.lists(ADDED, min_size=1, max_size=2), place=st.integers(0, 3), combine=st.booleans())
@example(others=[row()], added=[row(id="3", code="")], place=0, combine=False)
@example(others=[row(id="12345678901")], added=[row(id="")], place=0, combine=False)
@example(others=[row(x="1.234")], added=[row(id="3", x="64,7")], place=1, combine=False)
def test_an_added_person_changes_no_one_elses_reading(saved, others, added, place, combine):
    record = {"version": 1, "label": "y", "classes": [0, 1], "columns": COLUMNS, "combine": "last" if combine else None}
    added = [(added[0][0], *cells[1:]) for cells in added]
    if saved is not as_csv and added[0][0] in ("01", "1.0"):
        return  # as a number, that is the id of one of the others
    before, after = (read(saved(rows), Schema.of(record)) for rows in (others, others[:place] + added + others[place:]))
    if before is not None and after is not None:
        assert {person: after.get(person) for person in before} == before
        assert len(after) <= len(before) + 1


def test_no_neighbour_settles_the_order_of_a_date():
    schema = Schema.of({"version": 1, "label": "y", "classes": [0, 1], "columns": COLUMNS})
    for day in ("13/05/2025", "05/13/2025"):
        assert read(as_csv([row(day="01/02/2025"), row(id="2", day=day)]), schema) is None


@pytest.mark.parametrize("before", [0, 200])
def test_two_stray_quotes_swallow_no_one(before):
    Path("t.csv").write_text("id,x,note\n" + "0,1,a\n" * before + '1,1,"tall\n2,1,a\n3,1,a\n1,1,5"\n')
    with pytest.raises(PpmlError, match="stray quote"):
        open_table("t.csv")


def test_codes_that_pandas_has_made_numbers_of_are_refused_where_zeros_were_lost():
    schema = Schema.declare("y", [0, 1], {"code": ["02141", "12345"]})
    with pytest.raises(PpmlError, match="dtype=str"):
        open_table(pd.DataFrame({"code": np.array([2141, 12345]), "y": 0}), schema=schema)
