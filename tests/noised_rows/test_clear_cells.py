"""What no noise covers in a release of rows: it is withheld or refused, unless the owner gives that up."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ppml_hf import PpmlError, sanitize_dataset, save_release
from ppml_hf.noised_rows.owner.sanitize import anonymous_places
from ppml_hf.privacy.owner.ledger import Ledger
from tests.support.samples import all_bytes
from tests.support.summaries import patients, typed, with_columns

WARDS = ["East", "West", "North", "South", "Isolation"]
WARD = {"role": "clear", "type": "category", "values": WARDS}
SCHEMA = with_columns(crp=None, ward=WARD)


def refused(frame, schema, cause, **options):
    with pytest.raises(PpmlError, match=cause):
        sanitize_dataset(frame, schema, 1, **options)
    assert not Ledger().account().charges


def test_rows_that_break_k_are_withheld_and_the_release_does_not_count_them():
    frame = patients(400)
    frame.loc[:3, "ward"] = "Isolation"
    save_release(release := sanitize_dataset(frame, SCHEMA, 1), "out")
    assert len(release) == 396 and release.to_pandas().groupby(["ward", "ill"]).size().min() >= 5
    assert "400" not in Path("out/README.md").read_text()


def test_k_counts_people_and_not_their_visits():
    frame = patients(400)
    frame.loc[:5, ["patient", "ward", "ill"]] = "Hollis", "Isolation", "No"
    release = sanitize_dataset(frame, SCHEMA, 1, person="patient", rows_per_person=6)
    assert len(release) == 394 and "Isolation" not in release["ward"]


@pytest.mark.parametrize("seed", range(3))
def test_which_rows_leave_depends_on_no_sensitive_cell(seed):
    frame = patients(50, seed)
    changed = frame.assign(**patients(50, seed + 9)[["age", "sex"]])
    assert np.array_equal(*(anonymous_places(typed(table, SCHEMA), SCHEMA) for table in (frame, changed)))


def test_a_table_that_would_lose_many_rows_or_most_of_a_class_is_refused():
    refused(patients(400), with_columns(), "too many to withhold. Make crp, ward sensitive")
    refused(patients(400).assign(ill=["Yes"] * 12 + ["No"] * 388), SCHEMA, "most of the class Yes")


def test_the_papers_example_takes_a_flag_and_its_card_says_what_it_exposes(run):
    patients(100).to_csv("t.csv", index=False)
    with_columns().save("s.yaml")
    command = "table", "sanitize", "t.csv", "out", "--schema", "s.yaml", "--epsilon", 1
    run(*command, fails="--only-named")
    run(*command, "--only-named")
    assert "not 5-anonymous: 100 of 100" in Path("out/README.md").read_text()


@pytest.mark.parametrize(("listed", "stand_in"), [([], None), (["(other)"], "(other)"), (["(missing)"], "(missing)")])
def test_clear_text_that_the_schema_does_not_list_never_leaves(listed, stand_in):
    frame = patients(200)
    frame.loc[7, "ward"] = "ask Dr Hollis"
    release = sanitize_dataset(frame, with_columns(ward=WARD | {"values": WARDS + listed}), 1, only_named=True)
    save_release(release, "out")
    assert set(release["ward"]) == {*WARDS[:4], stand_in} and b"Hollis" not in all_bytes(Path("out"))


def test_a_clear_category_must_list_its_values():
    schema = with_columns(crp=None, ward={"role": "clear", "type": "category"})
    refused(patients(400), schema, "List the values", only_named=True)


def test_a_clear_identifier_is_refused():
    frame = patients(400).assign(mrn=np.arange(400) + 7_000_100)
    refused(frame, with_columns(crp=None, mrn={"role": "clear", "type": "integer"}), "may identify people: mrn")


def test_a_clear_column_that_gives_a_sensitive_one_away_is_refused():
    frame = patients(400)
    frame["ward"] = np.where(frame.sex == "Female", "East", "West")
    refused(frame, SCHEMA, "ward gives sex away")
    assert len(sanitize_dataset(frame, replace(SCHEMA, k=1), 1)) == 400


def test_missing_numbers_do_not_become_far_off_midpoints():
    frame = patients(400)
    frame.loc[:200, "age"] = None
    wide = replace(SCHEMA, columns=tuple(replace(c, bounds=(0, 999)) if c.name == "age" else c for c in SCHEMA.columns))
    refused(frame, wide, "missing cells of age would leave as the middle of the bounds")
    assert len(sanitize_dataset(frame, wide, 1, as_is=["age"])) == len(sanitize_dataset(frame, SCHEMA, 1)) == 400


def test_missing_cells_do_not_become_random_findings():
    frame = patients(400)
    frame.loc[:40, "sex"] = None
    refused(frame, SCHEMA, r"sex \(41\) would become random values")
