"""Workbooks, statistics files, REDCap's layout, missing codes, decimal marks and units."""

from datetime import date
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from datasets import ClassLabel, Dataset

from ppml_hf import PpmlError, Schema, plan_table
from ppml_hf.data.tables.owner.batches import checked_rows
from ppml_hf.data.tables.rows import typed_rows
from ppml_hf.data.tables.source import open_table
from tests.support.samples import SHARED, needs_shared

RANDOM = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {"age": RANDOM.integers(30, 80, 40), "crp": RANDOM.uniform(1, 30, 40).round(1), "ill": ["no", "yes"] * 20}
)
LINES = CLEAN.to_numpy().tolist()
CODED = CLEAN.assign(ill=[0, 1] * 20)
WORDS = {"ill": {0: "no", 1: "yes"}}


def schema(top=None, **columns):
    known = {"age": {"type": "integer", "bounds": [0, 120]}, "crp": {"type": "real", "bounds": [0, 300]}}
    listed = {name: {"role": "sensitive"} | known.get(name, {}) | columns.get(name, {}) for name in known | columns}
    return Schema.of({"version": 1, "label": "ill", "classes": ["no", "yes"], "columns": listed} | (top or {}))


def read(source, declared=None, **options):
    declared = declared or schema()
    rows = checked_rows(source, declared, **options)
    return rows.features.to_pandas().assign(ill=np.array(declared.classes)[rows.labels]).to_numpy().tolist()


def workbook(rows, merged=(), others=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for name in others:
        book.create_sheet(name, 0).append(["read", "me"])
    book.save("t.xlsx")
    return "t.xlsx"


def test_an_id_that_is_merged_down_belongs_to_each_of_its_rows():
    rows = [[f"P{n}", *line] if first else [None, None, *line[1:]] for n, line in enumerate(LINES) for first in (1, 0)]
    merged = [f"{column}{top}:{column}{top + 1}" for column in "AB" for top in range(2, 82, 2)]
    found = checked_rows(workbook([["id", *CLEAN], *rows], merged), schema(id={"role": "person"}))
    assert found.person_numbers().tolist() == np.repeat(range(40), 2).tolist()
    assert found.numbers("age").tolist() == np.repeat(CLEAN.age, 2).tolist()


HEADS = {
    "merged groups": ([["Patient", None, "ill"], ["age", "crp", None]], ["A1:B1", "C1:C2"]),
    "groups": ([["Patient", None, "ill"], ["age", "crp", None]], []),
    "title": ([["Ward list"], [], list(CLEAN)], ["A1:C1"]),
    "units": ([list(CLEAN), ["years", "mg/L", None]], []),
    "no units": ([list(CLEAN), ["-", "-", None]], []),
    "units in brackets": ([list(CLEAN), ["(y)", "[mg/dl]", None]], ["C1:C2"]),
}


@pytest.mark.parametrize(("head", "merged"), HEADS.values(), ids=HEADS)
def test_a_header_may_take_several_rows_and_totals_are_no_patient(head, merged):
    assert read(workbook([*head, *LINES, [], ["Total", 600.5, 20], ["Mean", 15.2, "50%"]], merged)) == LINES


def test_a_table_may_begin_anywhere_on_its_sheet():
    rows = [[], *([None, *line] for line in (list(CLEAN), LINES[0], [None, 5, "no"], ["Total (n=2)", 9, 0]))]
    assert read(workbook(rows, ["B3:B4"])) == [LINES[0], [LINES[0][0], 5, "no"]]


def test_names_that_repeat_under_two_groups_take_their_group():
    Path("t.csv").write_text("id,Visit 1,,Visit 2,\n,crp,wbc,crp,wbc\n1,2,3,4,5\n")
    assert open_table("t.csv").table.column_names == ["id", "Visit 1 crp", "Visit 1 wbc", "Visit 2 crp", "Visit 2 wbc"]
    Path("t.csv").write_text("Who,Labs\nage,crp\n1,2\n")
    assert open_table("t.csv", header_rows=2).table.to_pylist() == [{"age": "1", "crp": "2"}]


@pytest.mark.parametrize("surgery", [{"type": "category", "values": ["total", "partial"]}, {"role": "drop"}])
def test_a_patient_whose_operation_is_total_stays(surgery):
    Path("t.csv").write_text("surgery,age,crp,ill\nPartial,50,1,0\nTotal,60,2,1\n")
    assert len(read("t.csv", schema({"classes": [0, 1]}, surgery=surgery))) == 2


def test_a_sheet_is_picked_by_its_name_or_number():
    book = workbook([list(CLEAN), *LINES], others=["Notes"])
    assert read(book, sheet="sheet") == read(book, sheet=2) == LINES
    for options, cause in (({}, "several sheets .*sheet="), ({"sheet": "x"}, "Its sheets are: Notes, Sheet")):
        with pytest.raises(PpmlError, match=cause):
            read(book, **options)


@pytest.mark.parametrize("kind", ["sav", "dta"])
def test_a_statistics_file_counts_by_its_labels_unless_the_schema_lists_its_codes(kind):
    getattr(pyreadstat, f"write_{kind}")(CODED, f"t.{kind}", variable_value_labels=WORDS | {"age": {30: "youngest"}})
    assert read(f"t.{kind}") == LINES
    assert checked_rows(f"t.{kind}", schema({"classes": [0, 1]})).labels.tolist() == [0, 1] * 20
    draft = plan_table(f"t.{kind}", "ill")
    assert (draft.classes, draft.columns[0].type) == (("no", "yes"), "integer")


def test_a_sas_file_and_statas_short_floats_read_as_written():
    pyreadstat.write_xport(CLEAN, "t.xpt")
    CLEAN.astype({"crp": "float32"}).to_stata("t.dta", write_index=False)
    assert read("t.xpt") == read("t.dta") == LINES


def test_a_portable_spss_file_reads_as_written():
    pyreadstat.write_por(CLEAN, "t.por")
    assert read("t.por") == [[age, pytest.approx(crp), ill] for age, crp, ill in LINES]


def test_codes_that_a_statistics_file_declares_missing_are_missing():
    pyreadstat.write_sav(CLEAN.assign(crp=[-1, *CLEAN.crp[1:]]), "t.sav", missing_ranges={"crp": [-1]})
    assert np.isnan(checked_rows("t.sav", schema()).numbers("crp")).tolist() == [True] + [False] * 39


@pytest.mark.parametrize("name", ["t.sav", "t.dta", "t.sas7bdat", "t.xpt"])
def test_a_damaged_statistics_file_is_refused_as_one(name):
    Path(name).write_bytes(b"\xff" * 400)
    with pytest.raises(PpmlError, match="cannot be read as an SPSS, Stata or SAS file"):
        open_table(name)


def redcap():
    people = CLEAN.assign(record_id=range(1, 41))
    labs = [people[["record_id", "crp"]].assign(crp=CLEAN.crp + shift) for shift in (2, 0)]
    return pd.concat([people.drop(columns="crp"), *labs], ignore_index=True)


@pytest.mark.parametrize("skip", [False, True])
def test_values_on_other_rows_than_the_label_are_refused_until_the_schema_combines_them(skip):
    with pytest.raises(PpmlError, match=r"crp on other rows .* `combine: last`"):
        read(redcap(), schema(record_id={"role": "person"}), skip_unlabelled=skip)


@pytest.mark.parametrize(("how", "shift"), [("last", 0), ("first", 2), ("mean", 1), ("min", 0), ("max", 2)])
def test_a_persons_rows_combine_as_the_schema_says(how, shift, monkeypatch):
    monkeypatch.setattr("ppml_hf.data.tables.source.ROWS_AT_ONCE", 50)
    for top, of_column in (({"combine": how}, {}), ({"combine": "last"}, {"combine": how})):
        found = read(redcap(), schema(top, record_id={"role": "person"}, crp=of_column))
        assert found == [[age, pytest.approx(crp + shift), ill] for age, crp, ill in LINES]


def test_a_model_is_asked_about_each_persons_combined_cells():
    published = schema({"combine": "last"}, record_id={"role": "person"}).published()
    assert typed_rows(open_table(redcap()), published, labelled=False).numbers("crp").tolist() == [*CLEAN.crp] * 3


def test_plan_proposes_to_combine_redcaps_rows():
    assert read(redcap(), plan_table(redcap(), "ill").as_public()) == LINES


def test_missing_codes_are_refused_until_the_schema_names_them_as_plan_does():
    table = CLEAN.assign(age=[999, *CLEAN.age[1:]], crp=[-99, -99, *CLEAN.crp[2:]])
    with pytest.raises(PpmlError, match=r"`missing: \[999\]`.*`missing: \[-99\]`"):
        read(table)
    draft = plan_table(table, "ill")
    assert "age (999), crp (-99)" in repr(draft)
    assert checked_rows(table, draft.as_public()).features.to_pandas().isna().sum().tolist() == [1, 2]


def test_an_age_of_99_among_other_old_people_is_no_code():
    table = CLEAN.assign(age=[99, 99, 99, 94, *CLEAN.age[4:]])
    assert read(table, schema(age={"bounds": [18, 90]}))[0][0] == 99


def numbers(cells, other="1", entry=None, **options):
    table = open_table(pd.DataFrame({"crp": cells, "age": other}), **options)
    return typed_rows(table, schema(crp=entry or {}), labelled=False).numbers("crp").tolist()


def test_each_number_is_read_by_its_own_mark():
    assert numbers(["3.7", "64,7", "0,125", "<0,5"]) == [3.7, 64.7, 0.125, 0.5]
    assert numbers(["1.234", "0.5"], other="64,7") == numbers(["1.234", "0.5"]) == [1.234, 0.5]


@pytest.mark.parametrize(
    ("cells", "other", "entry"),
    [(["1,234"], "1", {}), (["1,234", "1,5"], "1", {}), (["1.234"], "64,7", {}), (["1.234"], "1", {"type": "integer"})],
)
def test_a_number_that_reads_two_ways_is_refused_until_its_mark_is_named(cells, other, entry):
    with pytest.raises(PpmlError, match="two ways"):
        numbers(cells, other, entry)
    for mark in ".,":
        right = 1.234 if mark in cells[0] else 1234
        assert numbers(cells, other, entry, decimal=mark)[0] == right
        assert numbers(cells, other, entry | {"decimal": mark})[0] == right


def test_a_stored_number_is_the_same_under_any_mark():
    assert numbers([1.234], decimal=",") == numbers([1.234, "2,5"], decimal=",")[:1] == [1.234]


def test_a_map_converts_units_after_missing_codes_are_taken_out():
    renaming = {"units": {"crp": {"times": 10, "plus": 1}}}
    assert numbers(["0,5", "999"], entry={"missing": [999]}, renaming=renaming) == pytest.approx(
        [6, np.nan], nan_ok=True
    )
    assert plan_table(CLEAN, "ill", renaming={"units": {"crp": 100}}).columns[1].bounds[1] > 3000


@pytest.mark.parametrize(
    "renaming",
    [
        {"unit": {"crp": 10}},
        {"units": {"crp": "mg/dL"}},
        {"units": {"crp": {"from": "mmol/L", "to": "mg/dL"}}},
        {"units": {"crp": 0}},
        {"units": {"cpr": 10}},
        {"values": {"crp": {"scale": 18}}},
        {"values": {"crp": {"mmol/L": "mg/dL"}}},
        {"values": {"il": {"ja": "yes"}}},
        {"values": {"ill": ["ja", "yes"]}},
        {"columns": {"Alter": "aeg"}},
        ["age"],
    ],
)
def test_a_map_with_an_entry_that_is_not_understood_is_refused(renaming):
    with pytest.raises(PpmlError, match=r"map|The unit of"):
        read(CLEAN, renaming=renaming)


def test_a_datasets_class_labels_count_by_their_names_unless_the_schema_lists_their_numbers():
    dataset = Dataset.from_pandas(CODED.assign(ill=[-1, *CODED.ill[1:]])).cast_column(
        "ill", ClassLabel(names=["no", "yes"])
    )
    assert read(dataset, skip_unlabelled=True) == LINES[1:]
    assert checked_rows(dataset, schema({"classes": [1, 0]}), skip_unlabelled=True).labels[:2].tolist() == [0, 1]


def test_a_dataframe_with_two_columns_of_one_name_is_refused():
    with pytest.raises(PpmlError, match="several columns called age"):
        read(CLEAN.set_axis(["age", "age", "ill"], axis=1))


DICTIONARY = """\
Variable / Field Name,Form Name,Field Type,"Choices, Calculations, OR Slider Labels",Field Note,\
Text Validation Type OR Show Slider Number,Text Validation Min,Text Validation Max,Identifier?
study_no,base,text,,,,,,
mrn,base,text,,,integer,1,99999,y
age,base,text,,,integer,,,
sex,base,radio,"1, Female | 2, Male",,,,,
drugs,base,checkbox,"1, Statin | -1, None, or unknown",,,,,
crp,labs,text,,mg/L,number_1dp,0,300,
bmi,labs,calc,[weight]/[height]^2,,,,,
remarks,labs,notes,,,,,,
ill,base,dropdown,"1, Yes | 2, No",,,,,
"""


def test_a_redcap_dictionary_gives_a_schema_that_is_public_as_it_is(run):
    Path("d.csv").write_text(DICTIONARY)
    assert "dropped until then: bmi" in run("table", "plan", "d.csv", "s.yaml", "--label", "ill").out
    declared = Schema.load("s.yaml")
    declared.require_public()
    assert (declared.person, declared.classes, declared.positive, declared.released[-1].unit) == (
        "study_no",
        ("1", "2"),
        "1",
        "mg/L",
    )
    assert {column.name: column.bounds or column.values[:-1] for column in declared.released} == {
        "age": (0, 120),
        "sex": ("1", "2"),
        "drugs___1": ("0", "1"),
        "drugs____1": ("0", "1"),
        "crp": (0, 300),
    }
    assert plan_table("d.csv", "ill", bounds={"bmi": (10, 70)}).released[-1].bounds == (10, 70)


def test_a_statistics_files_metadata_gives_a_public_schema_that_reads_it():
    table = CODED.assign(patient_id=range(40), pain=3, sex=[1, 2, 9, 1] * 10, seen=date(2026, 1, 1))
    labels = {"pain": {0: "none", 10: "worst"}, "sex": {1: "F", 2: "M", 9: "refused"}, "crp": {999: "not done"}}
    pyreadstat.write_sav(table, "t.sav", variable_value_labels=WORDS | labels, missing_ranges={"sex": [9]})
    drafted = plan_table("t.sav", "ill", metadata_only=True, bounds={"crp": (0, 300)})
    assert (drafted.person, drafted.released[1].missing, drafted.released[2].bounds) == (
        "patient_id",
        ("999",),
        (0, 10),
    )
    assert read("t.sav", drafted)[1:3] == [[*LINES[1][:2], 3, "M", "yes"], [*LINES[2][:2], 3, "(missing)", "no"]]


@needs_shared
def test_the_public_cases_give_their_right_values():
    cases = SHARED.parent / "cases"
    clean, person = read(cases / "clean.csv"), {"role": "person"}
    assert read(cases / "clean.dta") == read(cases / "two_decimal_marks.csv") == clean
    assert read(cases / "repeating_rows.csv", schema({"combine": "mean"}, record_id=person)) == clean
    assert read(cases / "merged_cells.xlsx", schema(patient_id=person))[::3] == clean
    coded = read(cases / "missing_codes.csv", schema(age={"missing": [999]}, crp={"missing": [-99]}))
    assert all(
        cell == right or cell != cell
        for rows in zip(coded, clean, strict=True)
        for cell, right in zip(*rows, strict=True)
    )
