from pathlib import Path

import pandas as pd
import pytest

from ppml_hf import Schema
from tests.support.samples import clinic_rows, write_csv


@pytest.fixture
def plan(run):
    def plan(*flags, rows=None, **options):
        write_csv(Path("t.csv"), rows or clinic_rows())
        outcome = run("table", "plan", "t.csv", "s.yaml", "--label", "ill", *flags, **options)
        return outcome if options else ({c.name: c for c in Schema.load("s.yaml").columns}, outcome.out)

    return plan


def test_the_clear_columns_and_the_label_end_k_anonymous(plan):
    columns, printed = plan()
    roles = {name: column.role for name, column in columns.items()}
    assert roles == {"patient_id": "drop", "ward": "clear"} | dict.fromkeys(("age", "sex", "marker"), "sensitive")
    assert pd.read_csv("t.csv").groupby(["ward", "ill"]).size().min() >= 5 and "single out 0 of 120" in printed


@pytest.mark.parametrize("flags", [["--only-named"], ["--clear", "MARKER"]])
def test_a_column_kept_clear_is_counted_as_singling_out(plan, flags):
    columns, printed = plan(*flags)
    assert columns["marker"].role == "clear" and "single out 120 of 120" in printed


def test_a_missing_cell_counts_as_a_value(plan):
    rows = clinic_rows()
    rows[1][4] = ""
    assert plan(rows=rows)[0]["ward"].sensitive


def test_outliers_and_rare_values_stay_out_of_the_schema_and_the_rest_is_marked(plan):
    rows = clinic_rows(300)
    rows[1][1], rows[2][4] = "117", "Isolation"
    columns, printed = plan("--all-sensitive", rows=rows)
    assert columns["age"].bounds == (0, 120) and columns["ward"].values == ("East", "West")
    assert columns["age"].from_data and "the bounds of age, marker" in printed and "the values of sex, ward" in printed


def test_a_range_that_is_given_is_public(plan):
    columns, printed = plan("--bounds", "marker=0:50", "--bounds", "age=18:110")
    assert (columns["marker"].bounds, columns["marker"].from_data) == ((0, 50), False) and "bounds of" not in printed


def test_only_named_gives_up_k(plan):
    plan("--only-named")
    assert Schema.load("s.yaml").k == 1


def test_a_stray_word_never_turns_numbers_into_categories(plan):
    rows = clinic_rows()
    rows[7][3] = "pending"
    assert "pending" not in plan(rows=rows, fails="Row 7").err
