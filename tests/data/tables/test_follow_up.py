"""Tables whose times, flags and gaps would give a study a wrong figure are refused, and `plan` drafts them rightly."""

import numpy as np
import pandas as pd
import pytest

from ppml_hf import PpmlError, Schema, plan_table
from ppml_hf.data.tables.owner.batches import checked_rows

RANDOM = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "patient": [f"P{number}" for number in range(200)],
        "treated": RANDOM.integers(0, 2, 200),
        "days": RANDOM.integers(20, 3000, 200),
        "died": RANDOM.integers(0, 2, 200),
    }
)
SWITCH = (PEOPLE.days * RANDOM.uniform(0.1, 0.9, 200)).astype(int)
STRETCHES = pd.concat(
    [
        PEOPLE.assign(treated=0, since=0, days=SWITCH, died=0)[PEOPLE.treated == 1],
        PEOPLE.assign(since=SWITCH * PEOPLE.treated),
    ]
).sort_values(["patient", "days"], ignore_index=True)


def survival(person="patient", label="died", classes=(0, 1), positive=1, combine=None, **outcome):
    treated = {"role": "sensitive", "type": "category", "values": [0, 1]}
    record = {"version": 1, "label": label, "classes": classes, "positive": positive, "columns": {"treated": treated}}
    outcome = {"type": "survival", "time": "days", "horizon": 3000, **outcome}
    return Schema.of(record | {"outcome": outcome, "combine": combine}).with_person(person)


@pytest.mark.parametrize(
    ("table", "schema"),
    [
        (STRETCHES, survival()),
        (STRETCHES.sample(frac=1, random_state=0), survival()),
        (STRETCHES.assign(since=STRETCHES.since + 1), survival()),
        (STRETCHES, survival(combine="last")),
        (STRETCHES.drop(columns="patient"), survival(person=None)),
    ],
)
def test_rows_of_start_and_stop_are_refused_without_their_entry(table, schema):
    with pytest.raises(PpmlError, match="Add `entry: since`"):
        checked_rows(table, schema, per_row=True)


@pytest.mark.parametrize(("entry", "time"), [("entry_day", "days"), ("tstart", "days"), ("age", "age_at_exit")])
def test_late_entry_is_known_by_its_header(entry, time):
    table = PEOPLE.rename(columns={"days": time}).assign(**{entry: SWITCH})
    with pytest.raises(PpmlError, match=f"Add `entry: {entry}`"):
        checked_rows(table, survival(time=time))
    assert len(checked_rows(table, survival(time=time), as_is=[entry])) == 200


def test_other_small_numbers_are_no_entry():
    assert len(checked_rows(PEOPLE.assign(age_at_entry=18, start_dose=5, relapse_day=SWITCH), survival())) == 200


@pytest.mark.parametrize(
    "table",
    [
        STRETCHES.drop(columns="since"),
        STRETCHES.assign(days=STRETCHES.days - STRETCHES.since).drop(columns="since"),
        STRETCHES.assign(died=STRETCHES.groupby("patient").died.transform("max")).drop(columns="since"),
    ],
)
def test_a_persons_several_times_are_refused_where_no_column_holds_the_start(table):
    with pytest.raises(PpmlError, match=r"several rows .* `entry: COLUMN`"):
        checked_rows(table, survival())


def test_visits_that_repeat_one_outcome_and_eyes_with_their_own_clocks_pass():
    assert len(checked_rows(pd.concat([PEOPLE] * 2, ignore_index=True), survival())) == 400
    assert len(checked_rows(PEOPLE.assign(patient=[*PEOPLE.patient[:100]] * 2), survival())) == 200


@pytest.mark.parametrize(
    ("table", "schema", "cause"),
    [
        (STRETCHES.assign(since=0), survival(entry="since"), "overlap"),
        (
            STRETCHES.assign(died=STRETCHES.groupby("patient").died.transform("max")),
            survival(entry="since"),
            "once for",
        ),
        (STRETCHES, survival(entry="since", combine="last"), "Remove `combine`"),
        (PEOPLE.assign(PARAMCD=["OS", "PFS"] * 100), survival(), "several endpoints"),
    ],
)
def test_time_or_an_event_that_would_count_twice_is_refused(table, schema, cause):
    with pytest.raises(PpmlError, match=cause):
        checked_rows(table, schema)


@pytest.mark.parametrize(("start", "stop"), [("start", "stop"), ("a", "b"), ("time1", "time2")])
def test_plan_drafts_the_entry_whatever_it_is_called(start, stop):
    table = STRETCHES.rename(columns={"since": start, "days": stop})
    draft = plan_table(table, "died")
    assert (draft.outcome.entry, draft.outcome.time) == (start, stop)
    assert checked_rows(table, draft.as_public()).entered.tolist() == STRETCHES.since.tolist()


def test_plan_does_not_take_another_outcomes_time():
    table = PEOPLE.assign(ptime=SWITCH, futime=PEOPLE.days).drop(columns="days")
    assert plan_table(table, "died").outcome.time == "futime"


ALIVE, EVERY_THIRD = PEOPLE.died == 0, PEOPLE.index % 3 == 0
LOSSES = {
    "depends on its outcome": PEOPLE.assign(days=PEOPLE.days.mask(ALIVE)),
    "it is missing in": PEOPLE.assign(days=PEOPLE.days.mask(ALIVE & EVERY_THIRD)),
    "the id is missing": PEOPLE.assign(patient=PEOPLE.patient.mask(~ALIVE & EVERY_THIRD)),
    "a blank seems to stand for 0": PEOPLE.assign(died=PEOPLE.died.mask(ALIVE)),
    "unlike the others'": PEOPLE.assign(died=PEOPLE.died.mask(PEOPLE.days > 2400)),
    "either 1 or blank": PEOPLE.assign(died=PEOPLE.died.mask(ALIVE), days=PEOPLE.days.mask(ALIVE)),
    "99999 in place of a time": PEOPLE.assign(days=PEOPLE.days.mask(ALIVE, 99999)),
    "never followed": PEOPLE.assign(days=PEOPLE.days.mask(ALIVE, 0)),
}


@pytest.mark.parametrize("skip", [False, True])
@pytest.mark.parametrize("cause", LOSSES)
def test_rows_are_never_left_out_by_their_outcome(cause, skip):
    with pytest.raises(PpmlError, match=cause):
        checked_rows(LOSSES[cause], survival(), skip_unlabelled=skip)


def test_the_advised_map_makes_a_class_of_the_blank():
    rows = checked_rows(LOSSES["a blank seems to stand for 0"], survival(), renaming={"values": {"died": {"": 0}}})
    assert rows.labels.tolist() == PEOPLE.died.tolist()


def test_losses_by_class_are_added_up_over_batches(monkeypatch):
    monkeypatch.setattr("ppml_hf.data.tables.source.ROWS_AT_ONCE", 100)
    table = PEOPLE.assign(died=[0] * 100 + [1] * 100, patient=PEOPLE.patient.mask(PEOPLE.index >= 160))
    schema = Schema.declare("died", [0, 1], {"treated": [0, 1]}, person="patient")
    with pytest.raises(PpmlError, match="40 of 100 rows"):
        checked_rows(table, schema, skip_unlabelled=True)


@pytest.mark.parametrize("column", ["days", "died", "patient"])
def test_gaps_that_fall_by_chance_are_left_out(column):
    table = PEOPLE.assign(**{column: PEOPLE[column].mask(EVERY_THIRD)})
    assert len(checked_rows(table, survival(), skip_unlabelled=True)) == 133


def test_plan_does_not_advise_leaving_out_the_survivors():
    notes = plan_table(LOSSES["depends on its outcome"], "died").notes
    assert "A release will refuse" in notes
    assert "Leave them out" not in notes


def with_status(header, censored, event):
    return PEOPLE.assign(died=PEOPLE.died.map({0: censored, 1: event})).rename(columns={"died": header, "days": "time"})


@pytest.mark.parametrize(
    ("header", "censored", "event"),
    [
        ("CNSR", 1, 0),
        ("is_censored", "yes", "no"),
        ("alive", True, False),
        ("status", 0, 1),
        ("status", "censored", "transplanted"),
        ("status", "censored", "not censored"),
        ("censor", "Alive", "Dead"),
        ("OS_STATUS", "0:LIVING", "1:DECEASED"),
        ("status", "no relapse", "relapse"),
    ],
)
def test_plan_tells_the_event_from_censoring(header, censored, event):
    assert plan_table(with_status(header, censored, event), header).positive == str(event)


@pytest.mark.parametrize(
    ("header", "censored", "event"),
    [("status", 1, 2), ("cens", 0, 1), ("vital_status", 1, 0), ("disease_free", 1, 0), ("death_censored", 0, 1)],
)
def test_plan_asks_for_the_event_where_data_sets_differ(header, censored, event):
    table = with_status(header, censored, event)
    with pytest.raises(PpmlError, match="Name the event with positive="):
        plan_table(table, header)
    assert plan_table(table, header, positive=str(event)).positive == str(event)


def test_every_reason_for_censoring_is_censoring():
    draft = plan_table(PEOPLE.assign(CNSR=PEOPLE.index % 3).rename(columns={"days": "AVAL"}), "CNSR")
    assert (draft.outcome.time, draft.positive) == ("AVAL", "0")


@pytest.mark.parametrize(("header", "censored", "event"), [("CNSR", 1, 0), ("status", "censored", "dead")])
def test_a_schema_that_takes_censoring_for_the_event_is_refused(header, censored, event):
    schema = survival(label=header, classes=[censored, event], positive=censored, time="time")
    with pytest.raises(PpmlError, match=f"Write `positive: {event}`"):
        checked_rows(with_status(header, censored, event), schema)


def test_plan_drops_a_column_that_only_the_dead_have():
    draft = plan_table(PEOPLE.assign(chapter=np.where(ALIVE, None, np.where(EVERY_THIRD, "heart", "lung"))), "died")
    assert [column.name for column in draft.released] == ["treated"]
