"""Cells as hospitals write them."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppml_hf import PpmlError, Schema
from ppml_hf.data.tables.rows import sent_rows, typed_rows
from ppml_hf.data.tables.source import open_table

SPELLINGS = ["%Y-%m-%d", "%Y%m%d", "%Y/%m/%d 23:59", "%Y-%m-%dT01:02:03.5+02:00", "%d %b %Y", "%B %d, %Y", "%d%b%Y"]
SPELLINGS += ["%Y年%m月%d日", "%a, %d %b %Y 1:05 PM", "%d%b%Y:00:00:00"]
DAYS = st.dates(date(1900, 1, 1), date(2099, 12, 31))


def schema(**entry):
    return Schema.of({"version": 1, "label": "y", "classes": [0, 1], "columns": {"x": {"role": "clear", **entry}}})


def read(cells, other=None, **entry):
    table = open_table(pd.DataFrame({"x": cells, "other": other}))
    return typed_rows(table, schema(**entry), labelled=False).features["x"].to_pylist()


@given(DAYS, DAYS, st.sampled_from(SPELLINGS))
def test_a_date_becomes_its_year_an_age_or_a_count_of_days(born, seen, spelling):
    cells, other = [born.strftime(spelling), None], seen.strftime(spelling)
    age = seen.year - born.year - ((seen.month, seen.day) < (born.month, born.day))
    assert read(cells, type="date") == [born.year, None]
    assert read(cells, other, type="date", until="other", **{"as": "age"}) == [age, None]
    assert read(cells, type="date", since=str(seen), **{"as": "days"}) == [(born - seen).days, None]


@pytest.mark.parametrize(
    ("cells", "entry"),
    [
        (["01/02/2026"], {"order": "dmy"}),
        (["02/01/26"], {"order": "mdy", "first_year": 1930}),
        (["1. Februar 2026"], {}),
        (["1er févr. 2026"], {}),
        (["1 de febrero de 2026"], {}),
        (["1 февраля 2026 г."], {}),
    ],
)
def test_day_and_month_follow_the_cell_or_the_schema(cells, entry):
    assert read(cells, type="date", since="2026-01-01", **{"as": "days"}, **entry)[0] == 31


@pytest.mark.parametrize(
    ("cells", "entry", "cause"),
    [
        (["01/02/2026", "03/04/2026"], {}, "Day and month are ambiguous"),
        (["01/02/2026", "13/02/2026"], {}, "Day and month are ambiguous"),
        (["02/13/2026"], {"order": "dmy"}, "Row 1 .* order dmy"),
        (["2026-02-28", "2026-02-30"], {}, "Row 2"),
        (["46112"], {}, "has no date"),
        (["13.02.85"], {}, "first_year"),
        (["2026-02-28"], {"as": "age"}, "`until:`"),
        (["2026-02-28"], {"as": "age", "until": "seen"}, "no column seen"),
    ],
)
def test_a_doubtful_date_is_refused_with_its_cause(cells, entry, cause):
    with pytest.raises(PpmlError, match=cause):
        read(cells, type="date", **entry)


def test_laboratory_values_are_numbers_at_their_limit():
    assert read(["<0.5", ">90", "≤ 3", ">=-1", ".", "-", "7"], type="real") == [0.5, 90, 3, -1, None, None, 7]
    assert read(["<0,5", "2"], type="real") == [0.5, 2]
    with pytest.raises(PpmlError, match="Row 1"):
        read(["<"], type="real")


def places(cells, values):
    declared = schema(type="category", values=values)
    return list(typed_rows(open_table(pd.DataFrame({"x": cells})), declared, labelled=False).codes(declared.columns[0]))


def test_codes_keep_their_zeros_and_words_may_be_joined_in_any_way():
    assert places(["250.1", "250.10", "250.0", "250"], ["250.1", "250.10", "250"]) == [0, 1, 2, 2]
    assert places(["02141", "2141", "12.0", "1.0"], ["02141", "12", "1"]) == [0, -1, 1, 2]
    assert places(["Heart disease", "HEART-DISEASE", "A-", "A"], ["heart_disease", "A", "A-"]) == [0, 0, 2, 1]
    assert places(["a b", "a_b"], ["a_b", "a b"]) == [1, 0]  # version 1 could list both


def test_a_cell_that_a_query_withholds_is_not_taken_for_a_missing_one():
    declared = schema(role="sensitive", type="category", values=["a", "(missing)"])
    cells = open_table(pd.DataFrame({"x": ["A", None, "(missing)"]}))
    assert sent_rows(cells, declared).features["x"].to_pylist() == ["a", None, "(missing)"]
    assert sent_rows(open_table(pd.DataFrame({"x": [-7]})), schema(type="date")).numbers("x") == [-7]


def test_a_missing_category_can_be_a_value_of_its_own():
    table = pd.DataFrame({"x": ["abnormal"] * 47 + [None] * 140 + ["normal"] * 100 + ["Hollis"], "y": 0})
    declared = schema(role="sensitive", type="category", values=["normal", "abnormal", "(missing)", "(other)"])
    codes = typed_rows(open_table(table), declared).codes(declared.columns[0])
    assert np.bincount(codes).tolist() == [100, 47, 140, 1]
