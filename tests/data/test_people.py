"""The person is the unit of privacy. Each bound on unseeded noise fails by chance less than once in a million runs."""

import json
from collections import Counter
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppml_hf import PpmlError, Schema, sanitize_dataset
from ppml_hf.errors import PpmlWarning
from ppml_hf.noised_rows import mechanism
from ppml_hf.noised_rows.owner import releasing, sanitize
from ppml_hf.noised_rows.release import from_release
from ppml_hf.privacy.owner.ledger import Ledger
from ppml_hf.summaries.release import Release
from tests.support.samples import SCHEMA, STORED, clinic_rows, write_csv
from tests.support.statistics import loss_at_least

SEX = {"role": "sensitive", "type": "category", "values": ["F", "M"]}
TAG = {"role": "clear", "type": "integer"}
PERSON = {"role": "person"}


def schema(**columns):
    return Schema.of({"version": 1, "label": "y", "classes": [0, 1], "k": 1, "columns": columns})


def loss_of_a_person(rows_per_person, people=6000, visits=6):
    """A clear tag lets the provider link each person's rows, which is the worst case."""

    def outcomes(sex):
        tags = np.repeat(np.arange(people), visits)
        table = pd.DataFrame({"who": tags, "tag": tags, "sex": sex, "y": 0})
        release = sanitize_dataset(table, schema(who=PERSON, tag=TAG, sex=SEX), 1, rows_per_person=rows_per_person)
        rows = release.to_pandas()
        return Counter((rows.sex == "F").groupby(rows.tag).sum())

    return loss_at_least(outcomes("F"), outcomes("M"))


@pytest.mark.slow
@pytest.mark.parametrize("rows_per_person", [1, 3])
def test_all_of_a_persons_rows_together_stay_within_e_to_the_epsilon(rows_per_person):
    assert 0.3 < loss_of_a_person(rows_per_person) <= 1


@pytest.mark.slow
def test_the_same_test_fails_for_a_mechanism_that_forgets_the_cap(monkeypatch):
    for module in (sanitize, releasing):
        monkeypatch.setattr(module, "capped_order", lambda rows, most: np.arange(len(rows)))
    assert loss_of_a_person(1) > 1


@pytest.mark.slow
def test_the_same_test_fails_where_each_kept_row_gets_all_of_epsilon(monkeypatch):
    monkeypatch.setattr(mechanism, "_share", lambda epsilon, parts: epsilon)
    assert loss_of_a_person(3) > 1


@given(st.floats(1e-3, 100), st.integers(1, 20), st.integers(1, 50))
def test_the_shares_of_rows_and_columns_never_pass_epsilon_and_a_server_learns_the_same_noise(epsilon, count, rows):
    row_noise = mechanism.RowNoise(schema(who=PERSON, **{f"c{n}": SEX for n in range(count)}), epsilon, "split", rows)
    assert Fraction(row_noise.column_epsilon) * count * rows <= Fraction(epsilon)
    for record in (row_noise.to_dict(), row_noise.for_query().to_dict()):
        assert mechanism.RowNoise.from_dict(record).column_epsilon == row_noise.column_epsilon


def test_the_kept_row_is_drawn_evenly_and_spellings_of_one_person_count_as_one():
    names = [spelling.format(n) for n in range(1, 3001) for spelling in ("{}", " 00{}", "{}.0")]
    table = pd.DataFrame({"Who": names, "visit": [0, 1, 2] * 3000, "sex": "F", "y": 0})
    release = sanitize_dataset(table, schema(visit=TAG, sex=SEX), 1, person="who", near_ids="same").to_pandas()
    assert list(release) == ["visit", "sex", "y"] and len(release) == 3000
    assert release.visit.value_counts().between(850, 1150).all()
    (charge,) = Ledger().account().charges
    assert (charge.unit, charge.epsilon, charge.clear) == ("person", 1, ("visit", "y"))


@pytest.fixture
def visits():
    """Forty patients of three visits each."""
    rows = clinic_rows()
    for number, row in enumerate(rows[1:]):
        row[:3] = rows[1 + number // 3 * 3][:3]
    write_csv(Path("t.csv"), rows)
    Path("s.yaml").write_text(SCHEMA.replace("marker: {role: clear, type: real}", "marker: {role: drop}"))
    return rows


def release(run, *flags, out="out", **options):
    return run("table", "sanitize", "t.csv", out, "--schema", "s.yaml", *flags, **options)


def audit(run, *flags):
    run("audit", "out", "--out", "report", *flags)
    return json.loads(Path("report/report.json").read_text())


def test_repeated_patients_are_released_per_row_only_on_request(run, visits):
    release(run, "--epsilon", 4, fails="--person patient_id")
    assert not Ledger().account().charges
    release(run, "--epsilon", 4, "--per-row")
    assert "per row" in Path("out/README.md").read_text() and Release.open("out").record["unit"] == "row"
    assert "people have several rows" in audit(run, "--plain", "t.csv")["verdict"]


def test_with_a_person_the_release_its_card_and_its_audit_count_people(run, visits):
    for row in visits[1:7]:
        row[4:] = "Isolation", "No"
    write_csv(Path("t.csv"), visits)
    Path("s.yaml").write_text(Path("s.yaml").read_text().replace("West]", "West, Isolation]"))
    warned = release(run, "--epsilon", 3, "--person", "patient_id", "--rows-per-person", 3, "--spend", "split").err
    stored, card = Release.open("out"), Path("out/README.md").read_text()
    assert stored.record["exposure"]["rare"] == ["ward"] and stored.record["exposure"]["rows"] >= 6
    assert "ward: some values belong to fewer than 5 people" in warned and "ward: some values" in card
    assert "ε = 3 per person" in card and "same label and clear cells" in card and "patient" not in str(stored.record)
    assert from_release(stored).mechanism.column_epsilon == 0.5
    report = audit(run, "--plain", "t.csv")
    assert report["singled_out"]["in_groups_below_5"] >= 6 and "patient_id" in report["overview"]["stays"][0]


def test_rows_with_no_label_or_no_person_are_refused_or_left_out(run, visits):
    visits[2][5], visits[9][0] = "", "NA"
    write_csv(Path("t.csv"), visits)
    flags = "--epsilon", 1, "--person", "patient_id", "--rows-per-person", 3
    release(run, *flags, fails="Row 9 of t.csv has no person")
    release(run, "--epsilon", 1, "--rows-per-person", 3, fails="needs a person column")
    assert not Ledger().account().charges
    release(run, *flags, "--skip-unlabelled")
    assert Release.open("out").table.num_rows == 118


def test_an_epsilon_that_promises_nothing_is_called_that_and_withheld_cells_do_not_hide_it(run, visits):
    flags = "--epsilon", 1000, "--budget", 2000, "--spend", "one", "--per-row"
    assert "promises nothing" in release(run, *flags).err
    report = audit(run, "--plain", "t.csv")
    assert report["inference"]["sex"]["error"] == 0 and report["inference"]["age"]["error"] < 0.1
    assert "promises nothing" in report["verdict"] and "promises nothing" in Path("out/README.md").read_text()
    with pytest.warns(PpmlWarning, match="promises nothing"):
        sanitize_dataset("t.csv", "s.yaml", 1000, per_row=True)


def test_with_no_sensitive_column_no_epsilon_is_asked_or_charged(run, visits):
    release(run, fails="--epsilon")
    Path("s.yaml").write_text(SCHEMA.replace("sensitive", "drop"))
    release(run, "--epsilon", 1, fails="ε would protect nothing")
    assert "`push` does not upload" in release(run, "--per-row").err and "PLAIN" in Path("out/README.md").read_text()
    assert Ledger().account().total == 0 and Ledger().account().clear == ["marker", "ward", "ill"]
    run("push", "out", "owner/plain", fails="table summarize")


def test_the_label_cannot_be_the_person_and_there_is_one_person():
    with pytest.raises(PpmlError, match="is the label"):
        schema(sex=SEX).with_person("Y")
    with pytest.raises(PpmlError, match="Only one"):
        schema(a=PERSON, b=PERSON, sex=SEX)


def test_a_stored_schema_and_release_with_people_and_dates_open():
    stored = Schema.load(STORED / "v2/people/schema.yaml")
    row_noise = from_release(Release.open(STORED / "v2/people/release")).mechanism
    assert (stored.person, str(stored.released[0].date), stored.k) == ("who", "whole years until seen", 3)
    assert (row_noise.unit, row_noise.rows_per_person, row_noise.column_epsilon, row_noise.schema) == (
        "person",
        2,
        1,
        stored.published(),
    )
