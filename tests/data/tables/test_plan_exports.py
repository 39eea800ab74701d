"""`plan` on exports that it has not seen: nothing that identifies leaves, and the measurements do."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ppml_hf import PpmlError, sanitize_dataset, save_release
from ppml_hf.data.tables.owner.plan import Wishes, plan_table, suggest
from ppml_hf.data.tables.source import open_table
from ppml_hf.noised_rows.owner import noise
from ppml_hf.summaries.release import Release
from tests.support.exports import MEASURED, export
from tests.support.samples import SHARED, needs_shared


def plan(columns, label="y", date_order=None, **wishes):
    found = suggest(open_table(pd.DataFrame(columns), date_order=date_order), Wishes(label, **wishes))
    return {column.name: column for column in found.schema.columns}, found


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(16))
def test_no_planted_name_number_or_date_is_in_any_file_that_leaves(seed, monkeypatch):
    words = np.random.default_rng(seed).integers  # which visit is drawn decides which rows break k
    monkeypatch.setattr(noise, "_words", lambda count: words(2**64, size=count, dtype=np.uint64))
    count, visits = [(120, 4), (30, 10), (200, 1), (60, 2)][seed // 2 % 4]
    exported = export(seed, count, visits)
    schema = plan_table(exported.frame, exported.header["ill"], only_named=seed % 3 == 2).as_public()
    schema.save("schema.yaml")
    save_release(sanitize_dataset(exported.frame, "schema.yaml", 4), "release")
    rows = Release.open("release").table.to_pandas()
    texts = [Path(name).read_text() for name in ("schema.yaml", "release/release.json", "release/README.md")]
    # Noise may hit a planted number by chance, so noised numbers are left out, as are random ids, checksums and times.
    shown = rows.drop(columns=[column.name for column in schema.sensitive if column.bounds]).to_csv()
    leaving = re.sub(r"[0-9a-f]{16,}|:\d\d\.\d{6}", "", "".join([*texts, shown]))
    assert not [text for text in exported.planted if text in leaving]
    dates = {column.name for column in schema.sensitive if column.date}
    assert {exported.header[name] for name in (*MEASURED, "ill")} <= set(rows) - dates - {exported.header.get("id")}
    assert set(rows) - dates <= {exported.header.get(name) for name in (*MEASURED, "ill", "note")}
    assert 0.9 * count <= len(rows) <= count


@pytest.mark.parametrize("header", [("Pat_Name", "age"), ("甲", "乙")])
def test_two_patients_of_five_visits_are_two_people(header):
    columns, found = plan({header[0]: ["Name One", "Name Two"] * 5, header[1]: [40, 50] * 5, "y": [0, 1] * 5})
    assert found.schema.person == header[0]
    assert columns[header[1]].sensitive and columns[header[1]].bounds[1] >= 100


def test_the_patient_is_told_from_the_visit_and_from_columns_that_only_settle_others():
    random = np.random.default_rng(0)
    patient, visit, code = np.repeat(np.arange(100), 9), np.repeat(np.arange(300), 3), random.integers(0, 25, 900)
    table = {"b": random.choice(["F", "M"], 100)[patient], "c": random.normal(80, 9, 300).round()[visit]}
    table |= {"d": [f"{'EIJK'[n % 4]}{10 + n}.{n % 9}" for n in code], "e": code % 2, "y": random.integers(0, 2, 900)}
    table |= {"PT": random.normal(13, 2, 900).round()}
    assert plan(table | {"a": visit + 700_000, "z": random.permutation(100)[patient]})[1].schema.person == "z"
    assert plan(table)[1].schema.person is None
    assert plan(table | {"z": patient}, per_row=True)[1].schema.person is None


def test_an_identifier_leaves_only_where_it_is_named_as_clear():
    table = {"a": [f"Quux{n} Zyx" for n in range(40)], "x": [1.5, 2.5] * 20, "y": [0, 1] * 20}
    assert plan(table, only_named=True)[0]["a"].role == "drop"
    named = plan(table, clear=["a"])[0]["a"]
    assert named.role == "clear" and not named.values
    with pytest.raises(PpmlError, match="none of its values belongs to 5 people"):
        plan(table, sensitive=["a"])


def test_one_patients_many_visits_put_no_value_class_or_bound_into_the_schema():
    who = [0] * 30 + list(range(1, 71))
    table = {"who": who, "dx": ["Huntington"] * 30 + ["flu", "cold"] * 35, "x": [777] * 30 + list(range(70))}
    _, found = plan(table | {"y": ["Kuru"] * 30 + ["ill", "well"] * 35}, person="who")
    assert not [text for text in ("Huntington", "Kuru", "77", "800") if text in found.schema.to_yaml()]
    assert found.schema.classes == ("(other)", "ill", "well") and found.schema.from_data


def test_dates_are_never_clear_and_doubtful_ones_are_dropped_until_their_order_is_named():
    table = {"d": [f"0{1 + n % 9}/0{1 + n % 7}/{1950 + n % 4}" for n in range(80)], "x": 1, "y": [0, 1] * 40}
    columns, found = plan(table, only_named=True)
    assert columns["d"].role == "drop" and "ambiguous" in found.reasons["d"]
    dated = plan(table, only_named=True, date_order="mdy")[0]["d"]
    assert dated.sensitive and dated.date.order == "mdy" and dated.bounds == (1950, 1953)


def test_codes_stay_text_and_missing_findings_get_a_value():
    table = {"a": ["250.1", "250.10", "401.9"] * 20, "b": ["01", "02"] * 30, "c": ["abnormal", "normal", None] * 20}
    columns, _ = plan(table | {"y": [0, 1] * 30})
    assert columns["a"].values == ("250.1", "250.10", "401.9") and columns["b"].values == ("01", "02")
    assert columns["c"].values == ("abnormal", "normal", "(missing)")


def test_a_clear_column_that_gives_a_sensitive_one_away_becomes_sensitive():
    random = np.random.default_rng(0)
    sex = random.choice(["F", "M"], 400)
    ward = np.where(random.random(400) < 0.9, np.where(sex == "F", "maternity", "urology"), "general")
    others = {name: random.integers(0, 2, 400) for name in ("HIV", "wing", "y")}
    columns, found = plan({"sex": sex, "ward": ward} | others)
    assert columns["HIV"].sensitive and columns["ward"].sensitive and not columns["wing"].sensitive
    assert found.reasons["ward"] == "it would give sex away"


@pytest.mark.parametrize(
    "classes", [("Yes", "No"), ("1", "0"), ("1", "-1"), ("sepsis", "healthy"), ("krank", "gesund"), ("ckd", "notckd")]
)
def test_the_finding_is_proposed_as_positive_even_where_it_is_the_commoner_class(classes):
    assert plan({"x": 1, "y": [classes[0]] * 30 + [classes[1]] * 10})[1].schema.positive == classes[0]


def test_ranges_are_round_and_hold_the_next_clinics_patients_too():
    first, second = np.random.default_rng(0).normal(110, 20, (2, 150)).round()
    low, high = plan({"glucose": first, "y": [0, 1] * 75})[0]["glucose"].bounds
    assert low <= second.min() and second.max() <= high <= 300 and low % 20 == high % 20 == 0


def test_a_drafts_reasons_show_in_a_notebook_and_are_not_saved():
    draft = plan_table(pd.DataFrame({"age": [30, 40, 50] * 20, "note": "", "y": [0, 1] * 30}), "y")
    assert "it is empty" in repr(draft) and "it is empty" not in draft.to_yaml()


def cohort(**renamed):
    random = np.random.default_rng(0)
    table = {name: random.exponential(900, 200).round() for name in ("rtime", "dtime")}
    table |= {name: random.integers(0, 2, 200) for name in ("recur", "death", "smoking_status")}
    table |= {"year": random.integers(1990, 2000, 200), "stay": random.geometric(0.2, 200)}
    return {renamed.get(name, name): cells for name, cells in table.items()}


@pytest.mark.parametrize("time", ["dtime", "d.time", "days_to_death", "Death (months)"])
def test_a_time_of_follow_up_makes_a_survival_outcome_and_predicts_nothing(time):
    schema = plan(cohort(dtime=time), "death")[1].schema
    assert (schema.outcome.type, schema.outcome.time, schema.positive) == ("survival", time, "1")
    assert [column.name for column in schema.released] == ["smoking_status", "year", "stay"]


def test_the_owner_can_settle_the_outcome():
    assert "dtime" not in {c.name for c in plan(cohort(), "death", outcome="classes")[1].schema.released}
    outcome = plan(cohort(dtime="v7"), "death", time="v7", horizon=1825)[1].schema.outcome
    assert (outcome.time, outcome.horizon) == ("v7", 1825)


@pytest.mark.parametrize("label", ["stay", "rtime"])
def test_a_measurement_is_proposed_as_a_number(label):
    outcome = plan(cohort(), label)[1].schema.outcome
    assert (
        outcome.type == "number" and outcome.bounds[0] == 0 and outcome.bounds[1] > np.percentile(cohort()[label], 99)
    )


@pytest.mark.slow
@needs_shared
@pytest.mark.parametrize("name", ["adult_test", "arrhythmia", "heart_cleveland", "hepatitis", "ilpd"])
def test_the_public_tables_keep_every_measurement_and_have_no_person(name):
    cells = open_table(SHARED / "tables" / f"{name}.csv")
    schema = suggest(cells, Wishes(cells.table.column_names[-1], all_sensitive=True)).schema
    assert [c.name for c in schema.columns if not c.released] == (["column1"] if name == "heart_cleveland" else [])
