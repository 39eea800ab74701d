import re
from pathlib import Path

import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ppml_hf import PpmlError, Schema
from ppml_hf.cli.program import flags
from ppml_hf.data.tables.rows import typed_rows
from ppml_hf.data.tables.source import open_table, table_batches
from ppml_hf.errors import naming_arguments
from ppml_hf.storage import cards
from tests.support.samples import SCHEMA, clinic_rows

ROWS = clinic_rows(30)
CLEAN = "".join(",".join(row) + "\n" for row in ROWS)
RECORD = yaml.load(SCHEMA, yaml.BaseLoader)


@pytest.fixture(autouse=True)
def as_on_the_command_line():
    with naming_arguments(flags()):
        yield


def read(text, name="t.csv", **options):
    if text is not None:
        Path(name).write_bytes(text.encode(options.get("encoding", "utf-8")))
    rows = typed_rows(open_table(Path(name), **options), Schema.from_dict(RECORD))
    return rows.features.to_pydict(), rows.labels.tolist()


SAVED_AS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows": CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "title": "Ward list, 2026\n\n" + CLEAN,
    "padded title": "Ward list,,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\nP701", "\n\n,,,,,\n  \nP701"),
    "spaces": CLEAN.replace(",", " , "),
    "upper case": CLEAN.upper(),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "another order": "".join(",".join(row[::-1]) + "\n" for row in ROWS),
    **{word: CLEAN.replace(",,", f",{word},") for word in ("?", "NA", "N/A")},
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_a_table_as_people_save_it_reads_like_the_clean_one(text):
    assert read(text) == read(CLEAN) and len(read(CLEAN)[1]) == 30


def test_xlsx_parquet_and_named_encodings_read_like_the_csv():
    clean, frame = read(CLEAN), pd.read_csv("t.csv")
    frame.to_excel("t.xlsx", index=False, startrow=2)
    frame.to_parquet("t.parquet")
    assert read(None, "t.xlsx") == read(None, "t.parquet") == read(CLEAN, encoding="utf-16") == clean
    with pytest.raises(PpmlError, match="--encoding"):
        open_table(Path("t.csv"))


REFUSED = {
    "Row 3 .* 7 cells": CLEAN.replace("P7002,", "P7002,x,"),
    "Row 3 .* 5 cells": CLEAN.replace("P7002,", ""),
    "stray quote": CLEAN.replace("P7002,", '"P7002,'),
    "Row 1 .*--map": CLEAN.replace("Yes\n", "Yes.\n"),
    "--no-header": CLEAN.partition("\n")[2],
    "no column marker": CLEAN.replace("marker", "other"),
    "several columns called age": CLEAN.replace("marker", "age"),
    "--decimal": re.sub(r"(\d+)\.(\d+)", r'"1,\g<2>0"', CLEAN),
    "no rows": CLEAN.partition("\n")[0],
    "limit of 131,072": CLEAN.replace("P7002", "x" * 200_000),
    "limit of 5,000": ",".join(f"c{n:030}" for n in range(5001)) + "\n",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_known_is_refused_with_its_cause_and_no_cell(cause):
    with pytest.raises(PpmlError, match=cause) as refusal:
        read(REFUSED[cause])
    assert "P700" not in str(refusal.value)


def test_a_named_decimal_mark_settles_separators():
    text = 'age,sex,marker,ward,ill\n1,Male,"1,250",East,No\n'
    assert [read(text, decimal=mark)[0]["marker"] for mark in ".,"] == [[1250], [1.25]]


def test_a_map_renames_columns_and_values():
    Path("map.yaml").write_text("columns: {Alter: age}\nvalues:\n  ill: {ja: Yes, nein: No}\n")
    german = CLEAN.replace("age", "Alter").replace("Yes", "Ja").replace("No", "nein")
    assert read(german, renaming=Path("map.yaml")) == read(CLEAN)


def test_a_column_listed_twice_is_refused():
    Path("s.yaml").write_text(SCHEMA + "  age: {role: clear, type: integer}\n")
    with pytest.raises(PpmlError, match="twice"):
        Schema.load("s.yaml")


WORDS = st.sampled_from(["clear", "real", "category", "drop", "0", "1e400", "nan", "No"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | WORDS
ANYTHING = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2))


@given(st.sampled_from([*RECORD, "role", "type", "bounds", "values"]), ANYTHING)
def test_a_changed_schema_round_trips_or_is_refused(name, value):
    columns = RECORD["columns"] | {"age": RECORD["columns"]["age"] | {name: value}}
    try:
        schema = Schema.from_dict(RECORD | ({name: value} if name in RECORD else {"columns": columns}))
    except PpmlError:
        return
    assert Schema.from_dict(schema.to_dict()) == schema


def test_users_text_stays_text_in_a_card():
    from markdown_it import MarkdownIt

    html = MarkdownIt().render(cards.text("<img src=x> [a](http://b) **c** `d`\n# e"))
    assert html == "<p>&lt;img src=x&gt; [a](http://b) **c** `d` # e</p>\n"


def test_a_line_may_be_longer_than_a_cell():
    names = [f"c{number:030}" for number in range(5000)]
    Path("wide.csv").write_text(",".join(names) + "\n" + ",".join(["1"] * 5000) + "\n")
    assert open_table("wide.csv").table.column_names == names


def test_without_a_header_no_sparse_first_row_is_taken_for_a_title():
    Path("t.csv").write_text("7,,\n1,2,3\n4,5,6\n")
    assert open_table("t.csv", header=False).table["column1"].to_pylist() == ["7", "1", "4"]


@pytest.mark.parametrize("place", [2, 150])
@pytest.mark.parametrize(("header", "row", "empty"), [("a,b", "{0},x", ","), ("a", "{0}", "")])
def test_an_empty_row_can_keep_its_place(place, header, row, empty):
    lines = [empty if number == place else row.format(number) for number in range(200)]
    Path("t.csv").write_text("\n".join([header, *lines]) + "\n")
    numbers = [None if number == place else str(number) for number in range(200)]
    assert open_table("t.csv", keep_empty=True).table["a"].to_pylist() == numbers
    assert open_table("t.csv").table["a"].to_pylist() == [number for number in numbers if number]


CELLS = st.sampled_from(["1", "", " ", "é", "a b", '"a,b"', '"a""b"', '"a\nb"', ' "a,b"', '5"', '""', '"', '"a"b'])
LINES = st.lists(CELLS, min_size=3, max_size=3).map(",".join) | st.sampled_from(["1,2,3", '"1",2,', "", " ", "1,2"])


@pytest.mark.slow
@settings(max_examples=300)
@given(st.lists(LINES, max_size=8), st.sampled_from([1, 20, 1000]), st.booleans())
def test_pyarrow_and_any_block_size_read_and_refuse_what_the_csv_module_does(lines, block, keep_empty):
    Path("t.csv").write_text("a,b,c\n" + "1,2,3\n" * 101 + "\n".join(lines))

    def outcome(**changes):
        with pytest.MonkeyPatch.context() as patch:
            for name, value in changes.items():
                patch.setattr(f"ppml_hf.data.tables.delimited.{name}", value)
            try:
                return open_table("t.csv", keep_empty=keep_empty).table.to_pydict()
            except PpmlError:
                return "refused"

    assert outcome(BLOCK=block) == outcome(**{"Delimited._parsed": lambda *_: None})


@pytest.mark.parametrize(("fault", "cause"), [("1,2\n", "Row 901 "), ('1,"2"x,3\n', "Line 902 ")])
def test_batches_hold_every_row_once_and_a_late_fault_is_placed(monkeypatch, fault, cause):
    monkeypatch.setattr("ppml_hf.data.tables.delimited.BLOCK", 500)
    text = "a,b,c\n" + "".join(f"{number},2,3\n" for number in range(900))
    Path("t.csv").write_text(text)
    batches = list(table_batches("t.csv"))
    assert [int(cell) for batch in batches for cell in batch.table["a"].to_pylist()] == list(range(900))
    assert len(batches) > 5 and all(batch.table["a"][0].as_py() == str(batch.rows_before) for batch in batches)
    Path("t.csv").write_text(text + fault)
    with pytest.raises(PpmlError, match=cause):
        list(table_batches("t.csv"))


def test_a_parquet_file_whose_checksum_fails_is_refused():
    pd.DataFrame({"a": ["Hollis", "other"]}).to_parquet("t.parquet", compression=None, write_page_checksum=True)
    Path("t.parquet").write_bytes(Path("t.parquet").read_bytes().replace(b"Hollis", b"Wallis"))
    with pytest.raises(PpmlError, match="cannot be read"):
        open_table("t.parquet")


@pytest.mark.parametrize("space", [" ", "\t", "\u00a0", "\u3000"])
def test_a_single_padded_cell_is_trimmed(space):
    Path("t.csv").write_text("code,ward\n" + "A1,East\n" * 200 + f"A1,East{space}\n", encoding="utf-8")
    assert open_table("t.csv").table["ward"].unique().to_pylist() == ["East"]
