"""What every release of a table refuses before any ε is spent, and how outcomes are read."""

import numpy as np
import pandas as pd
import pytest

from ppml_hf import PpmlError, Schema, plan_table
from ppml_hf.data.tables.fit import fits, require_fits
from ppml_hf.data.tables.owner.batches import checked_rows
from ppml_hf.data.tables.rows import typed_rows
from ppml_hf.data.tables.source import open_table

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"glucose": RANDOM.integers(70, 200, 200), "sex": RANDOM.choice(["F", "M"], 200), "ill": [0, 1] * 100}
)
SCHEMA = Schema.declare("ill", [0, 1], {"glucose": (40, 400), "sex": ["F", "M"]}, positive=1)
IDS = [f"P{number}" for number in range(200)]


def test_only_a_dry_run_takes_a_draft():
    draft = plan_table(TABLE, "ill")
    assert len(checked_rows(TABLE, draft, dry_run=True)) == len(checked_rows(TABLE, draft.as_public())) == 200
    record = draft.to_dict()
    for marked in (draft, Schema.of(record | {"from_data": False}), Schema.of(SCHEMA.to_dict() | {"from_data": True})):
        with pytest.raises(PpmlError, match="The schema is a draft"):
            checked_rows(TABLE, marked)


def test_a_schema_that_lists_dates_as_values_is_refused():
    with pytest.raises(PpmlError, match="look like names, dates or identifiers"):
        checked_rows(TABLE, Schema.declare("ill", [0, 1], {"sex": ["1950-03-01", "1961-12-24"]}))


VISITS = pd.concat([TABLE.assign(who=IDS)] * 3, ignore_index=True)
REPEATING = {
    "who": VISITS,
    "patient": VISITS.rename(columns={"who": "patient"}).set_index("patient"),
    "index": VISITS.set_index("who").rename_axis(None),
    "subject": VISITS.rename(columns={"who": "subject"}).set_index("subject", append=True),
    "record_id": TABLE.assign(record_id=[*range(199), 0]),
}


@pytest.mark.parametrize("column", REPEATING)
def test_people_who_repeat_are_refused_unless_they_are_named_or_given_up(column):
    table = REPEATING[column]
    with pytest.raises(PpmlError, match=f"person='{column}'.*per_row=True"):
        checked_rows(table, SCHEMA)
    assert checked_rows(table, SCHEMA.with_person(column)).person_numbers().max() >= 198
    assert len(checked_rows(table, SCHEMA, per_row=True)) == len(table)


def test_repeats_and_near_ids_are_found_across_batches(monkeypatch):
    monkeypatch.setattr("ppml_hf.data.tables.source.ROWS_AT_ONCE", 100)
    with pytest.raises(PpmlError, match="several rows"):
        checked_rows(TABLE.assign(patient_id=IDS[:100] * 2), SCHEMA)
    near = TABLE.assign(patient_id=[*IDS[:199], "p 0"])
    with pytest.raises(PpmlError, match="nearly match"):
        checked_rows(near, SCHEMA.with_person("patient_id"))
    assert checked_rows(near, SCHEMA.with_person("patient_id"), near_ids="same").person_numbers()[-1] == 0


def test_a_visits_number_does_not_pass_for_the_person():
    with pytest.raises(PpmlError, match="person='patient_id'"):
        checked_rows(TABLE.assign(visit=IDS, patient_id=IDS[:100] * 2), SCHEMA.with_person("visit"))


def test_a_shuffled_table_with_one_row_each_passes():
    assert (
        len(checked_rows(TABLE.assign(patient_id=IDS, ward=["a", "b"] * 100).sample(frac=1, random_state=0), SCHEMA))
        == 200
    )


MISFITS = {"sex": TABLE.sex.map({"F": 1, "M": 2}), "glucose": TABLE.glucose / 18}


@pytest.mark.parametrize("column", MISFITS)
def test_other_codes_and_units_are_refused_unless_taken_as_they_are(column):
    table = TABLE.assign(**{column: MISFITS[column]})
    with pytest.raises(PpmlError, match=f"does not fit the schema. 200 of 200 cells of '{column}'"):
        checked_rows(table, SCHEMA)
    assert len(checked_rows(table, SCHEMA, as_is=[column])) == 200
    cells = open_table(table[:1])
    with pytest.raises(PpmlError, match="1 of 1 cells"):
        require_fits(fits(typed_rows(cells, SCHEMA, labelled=False), SCHEMA, cells), cells)


def test_a_few_odd_cells_and_wide_bounds_fit():
    table = TABLE.assign(sex=["X"] * 4 + ["F"] * 196, glucose=[450, *TABLE.glucose[1:]])
    assert len(checked_rows(table, SCHEMA)) == 200
    assert len(checked_rows(table[:1].assign(sex="F"), SCHEMA)) == 1
    assert len(checked_rows(table, SCHEMA.as_public({"glucose": (-9999, 9999)}))) == 200


def with_outcome(**top):
    return Schema.of({name: entry for name, entry in (SCHEMA.to_dict() | top).items() if entry is not None})


NUMBER = with_outcome(label="stay", classes=None, positive=None, outcome={"type": "number", "bounds": [0, 120]})
SURVIVAL = with_outcome(outcome={"type": "survival", "time": "days", "horizon": 100}, interactions=[["glucose", "sex"]])


def test_a_number_and_a_time_are_read_with_their_rows():
    table = TABLE[:4].assign(stay=[3, None, 130, 7], days=[10, 20, None, 300])
    assert checked_rows(table, NUMBER, skip_unlabelled=True).measured.tolist() == [3, 130, 7]
    rows = checked_rows(table, SURVIVAL, skip_unlabelled=True)
    times, events = SURVIVAL.outcome.censored(rows.labels, rows.measured)
    assert (times.tolist(), events.tolist()) == ([10, 20, 100], [False, True, False])
    with pytest.raises(PpmlError, match="negative time"):
        checked_rows(table.assign(days=-1), SURVIVAL)


LATE = with_outcome(outcome={"type": "survival", "time": "days", "horizon": 100, "entry": "joined"})
JOINED = TABLE[:4].assign(days=[10, 20, 30, 40], joined=[0, 5, 30, 12])


def test_an_entry_is_read_with_its_row_and_is_not_needed_to_predict():
    assert checked_rows(JOINED, LATE).take(np.array([3, 1])).entered.tolist() == [12, 5]
    assert checked_rows(TABLE, LATE, labelled=False).entered is None
    assert Schema.of(LATE.to_dict()) == LATE


@pytest.mark.parametrize(
    ("entry", "cause"), [(None, "no entry"), (-1, "a negative entry"), (21, "its entry .* after"), (20, "its event at")]
)
def test_a_row_that_was_never_at_risk_is_refused(entry, cause):
    with pytest.raises(PpmlError, match=f"Row 2 of The table has {cause}"):
        checked_rows(JOINED.assign(joined=[0, entry, 0, 0]), LATE, skip_unlabelled=True)


def test_a_time_may_be_counted_between_two_dates():
    dated = {"role": "drop", "type": "date", "as": "days", "since": "start"}
    schema = Schema.of(SURVIVAL.to_dict() | {"columns": SCHEMA.to_dict()["columns"] | {"days": dated}})
    assert checked_rows(TABLE[:1].assign(start="2026-01-01", days="2026-02-01"), schema).measured.tolist() == [31]


@pytest.mark.parametrize("schema", [NUMBER, SURVIVAL])
def test_an_outcome_survives_its_file_and_is_refused_where_classes_are_needed(schema):
    schema.save("s.yaml")
    assert Schema.load("s.yaml") == schema == schema.published()
    with pytest.raises(PpmlError, match="A summary needs a label with classes"):
        schema.require_classes("A summary")


@pytest.mark.parametrize(
    ("top", "cause"),
    [
        ({"outcome": {"type": "survival", "time": "glucose", "horizon": 5}}, "cannot predict it"),
        ({"outcome": {"type": "survival", "time": "days"}}, "`outcome` is like"),
        ({"outcome": {"type": "survival", "time": "days", "horizon": 5}, "positive": None}, "needs `positive`"),
        ({"outcome": {"type": "number", "bounds": [0, 9]}}, "has no `classes`"),
        ({"outcome": {"type": "number", "bounds": [9, 0]}, "classes": None, "positive": None}, "low bound below"),
        ({"interactions": [["glucose", "age"]]}, "`interactions` lists pairs"),
        ({"lable": "ill"}, "unknown entry `lable`"),
    ],
)
def test_a_schema_that_makes_no_sense_is_refused(top, cause):
    with pytest.raises(PpmlError, match=cause):
        with_outcome(**top)


def test_other_units_and_ages_counted_to_other_days_are_differences():
    def own(**entry):
        return with_outcome(columns={"x": {"role": "sensitive", "type": "date", "bounds": [0, 99], **entry}})

    ages = [own(until=day, **{"as": "age"}) for day in ("2020-01-01", "2026-01-01")]
    assert "until 2026-01-01, not as" in ages[0].difference(ages[1])
    assert "is in mmol/L" in own(type="real", unit="mg/dL").difference(own(type="real", unit="mmol/L"))
