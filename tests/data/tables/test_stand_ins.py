"""Cells that stand for something else than they seem to: placeholders, counts of days, thousands and zeros."""

from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ppml_hf import PpmlError, Schema, plan_table
from ppml_hf.data.tables.owner.batches import checked_rows

RANDOM = np.random.default_rng(0)
SEEN = list((np.datetime64("2010-01-01") + RANDOM.integers(0, 3000, 100)).astype(str))
YEAR = {"type": "date", "order": "dmy", "bounds": [1900, 2200]}


def schema_of(name, **entries):
    return Schema.of(
        {"version": 1, "label": "ill", "classes": [0, 1], "columns": {name: {"role": "sensitive", **entries}}}
    )


def read(name, cells, as_is=None, **entries):
    table = pd.DataFrame({name: cells, "ill": np.arange(len(cells)) % 2})
    return checked_rows(table, schema_of(name, **entries), as_is=as_is).numbers(name)


@pytest.mark.parametrize(
    ("written", "day"),
    [
        ("9999-09-09", "9999-09-09"),
        ("31.12.9999", "9999-12-31"),
        ("99991231", "9999-12-31"),
        ("2999-12-31 23:59:59", "2999-12-31"),
        ("0001-01-01", "0001-01-01"),
        ("01/01/1900", "1900-01-01"),
        ("1899-12-30", "1899-12-30"),
        ("1970-01-01", "1970-01-01"),
        ("2099-12-31", "2099-12-31"),
        ("2050-06-30", "2050-06-30"),
    ],
)
def test_a_placeholder_date_is_refused_until_it_is_listed_as_missing(written, day):
    cells = [*SEEN, *[written] * 4]
    with pytest.raises(PpmlError, match=rf"`missing: \[{day}\]`"):
        read("seen", cells, **YEAR)
    assert np.isnan(read("seen", cells, **YEAR, missing=[day])).sum() == 4


def test_plan_lists_placeholder_dates_as_missing():
    table = pd.DataFrame({"seen": [*SEEN, *["9999-12-31"] * 20], "ill": [0, 1] * 60})
    seen = plan_table(table, "ill").columns[0]
    assert (seen.missing, seen.high < 2050) == (("9999-12-31",), True)


def test_real_days_that_look_like_placeholders_pass():
    born = list((np.datetime64("1930-01-01") + RANDOM.integers(0, 25_000, 100)).astype(str))
    assert read("born", [*born, "1970-01-01", "1960-01-01"], **YEAR)[-1] == 1960
    assert read("seen", [day.replace("20", "21", 1) for day in SEEN], **YEAR).min() == 2110


DAY = date(2021, 7, 1)
DAYS = (DAY - date(1960, 1, 1)).days
STORED = {
    "xpt": {
        **dict.fromkeys(["DATE9.", "MMYY7.", "YEAR4.", "YYQC6.", "WORDDATE18.", "B8601DA8.", "DDMMYYP10."], DAYS),
        **dict.fromkeys(["E8601DN10.", "DTDATE9.", "DATETIME22.3", "B8601DT15."], DAYS * 86_400 + 5),
    },
    "dta": {"%tdDD/NN/CCYY": DAYS, "%d": DAYS, "%tcHH:MM": DAYS * 86_400_000, "%tm": 738, "%tq": 246, "%th": 123},
    "sav": dict.fromkeys(
        ["EDATE10", "MOYR8", "QYR8", "WKYR10", "DATETIME23.2"], (DAY - date(1582, 10, 14)).days * 86_400
    ),
}


@pytest.mark.parametrize("suffix", STORED)
def test_every_date_format_of_a_statistics_file_gives_its_day(suffix):
    pyreadstat = pytest.importorskip("pyreadstat")
    formats = {f"d{place}": stored_format for place, stored_format in enumerate(STORED[suffix])}
    table = pd.DataFrame({name: [STORED[suffix][used], np.nan] for name, used in formats.items()}).assign(ill=[0, 1])
    write = getattr(pyreadstat, "write_xport" if suffix == "xpt" else f"write_{suffix}")
    write(table, f"t.{suffix}", variable_format=formats)
    since = {"role": "sensitive", "type": "date", "as": "days", "since": "2021-06-30", "bounds": [0, 9]}
    schema = Schema.of({"version": 1, "label": "ill", "classes": [0, 1], "columns": dict.fromkeys(formats, since)})
    assert checked_rows(f"t.{suffix}", schema).features.to_pydict() == {name: [1, None] for name in formats}


@pytest.mark.parametrize(
    ("cells", "entries"),
    [(["3.250", "2.900"], {"bounds": [0, 7000]}), (["3.250", "980"], {"role": "clear"})],
)
def test_a_point_that_may_part_the_thousands_is_refused_until_the_mark_is_named(cells, entries):
    with pytest.raises(PpmlError, match="Name the decimal mark"):
        read("grams", cells, type="real", **entries)
    assert read("grams", cells, type="real", decimal=",", **entries)[0] == 3250


@pytest.mark.parametrize(
    ("cells", "high"), [(["3.250", "2.900"], 7), (["3.250", "0.980"], 7000), ([3.251, 2.901], 7000)]
)
def test_three_decimals_pass_where_they_leave_no_doubt(cells, high):
    assert read("x", cells, type="real", bounds=[0, high])[0] == float(cells[0])


MEASURED = list(RANDOM.integers(120, 400, 60))


@pytest.mark.parametrize("name", ["chol", "Systolic BP (mmHg)", "serum_creatinine"])
@pytest.mark.parametrize("cells", [[0] * 60, [0] * 20 + MEASURED])
def test_zeros_in_what_is_never_zero_are_refused_until_they_are_missing(name, cells):
    with pytest.raises(PpmlError, match=r"`missing: \[0\]`"):
        read(name, cells, type="real", bounds=[0, 700])
    assert np.isnan(read(name, cells, type="real", bounds=[0, 700], missing=[0])).sum() == cells.count(0)


@pytest.mark.parametrize("name", ["dose", "pack_years", "weight_loss", "bp_meds", "oldpeak"])
@pytest.mark.parametrize("cells", [[0] * 60, [0] * 20 + MEASURED])
def test_a_column_that_may_be_zero_passes(name, cells):
    assert read(name, cells, type="real", bounds=[0, 700]).tolist() == cells


def test_plan_lists_such_a_zero_as_missing():
    assert plan_table(pd.DataFrame({"chol": [0] * 20 + MEASURED, "ill": [0, 1] * 40}), "ill").columns[0].missing == (
        "0",
    )


def test_zeros_on_a_log_scale_need_a_lower_bound_to_count_at():
    cells = [0] * 30 + MEASURED
    with pytest.raises(PpmlError, match="no logarithm"):
        read("crp", cells, type="real", bounds=[0, 500], scale="log")
    assert len(read("crp", cells, type="real", bounds=[0.5, 500], scale="log")) == 90


def test_plan_takes_labels_from_a_redcap_dictionary():
    Path("d.csv").write_text(
        "field_name,field_type,field_label,select_choices_or_calculations\nrecord_id,text,Record,\n"
        'smoke,radio,<b>Smoking</b> &amp; vaping,"1, Never | 2, <5 a day"\nill,yesno,Pneumonia,\n'
    )
    schema = Schema.of(plan_table("d.csv", "ill").to_dict())
    smoke = schema.released[0]
    assert (smoke.shown_name, smoke.shown_value("2")) == ("Smoking & vaping", "<5 a day")
    assert (schema.outcome.shown_name, schema.outcome.shown_value("1")) == ("Pneumonia", "Yes")


@pytest.mark.parametrize("metadata_only", [False, True])
def test_plan_takes_labels_from_a_statistics_file(metadata_only):
    table = pd.DataFrame({"age": MEASURED, "ill": [0, 1] * 30})
    labels = {"column_labels": ["Age at entry", "Pneumonia"], "variable_value_labels": {"ill": {0: "No", 1: "Yes"}}}
    pytest.importorskip("pyreadstat").write_sav(table, "t.sav", **labels)
    schema = plan_table("t.sav", "ill", metadata_only=metadata_only)
    assert (schema.released[0].shown_name, schema.outcome.shown_name) == ("Age at entry", "Pneumonia")
