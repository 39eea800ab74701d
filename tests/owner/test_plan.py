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


def test_outliers_and_rare_values_stay_out_of_the_schema_and_the_rest_is_marked(plan, run):
    rows = clinic_rows(300)
    rows[1][1], rows[2][4] = "117", "Isolation"
    columns, _ = plan("--all-sensitive", rows=rows)
    assert columns["age"].bounds == (20, 90) and columns["ward"].values == ("East", "West")
    run("table", "sanitize", "t.csv", "out", "--schema", "s.yaml", "--epsilon", 1)
    assert "does not cover the schema" in Path("out/README.md").read_text()


def test_a_stray_word_never_turns_numbers_into_categories(plan):
    rows = clinic_rows()
    rows[7][3] = "pending"
    assert "pending" not in plan(rows=rows, fails="Row 7").err
