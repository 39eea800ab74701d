"""A schema's log scales, cuts and labels."""

from dataclasses import replace

import numpy as np
import pytest

from ppml_hf import PpmlError, Schema

AGE = {"role": "sensitive", "type": "integer", "bounds": [0, 120]}
SEX = {"role": "sensitive", "type": "category", "values": [1, 2]}


def schema_with(column, **top):
    return Schema.of({"version": 1, "label": "ill", "classes": [0, 1], "columns": {"x": column}, **top})


def column_of(entries):
    return schema_with(entries).columns[0]


def test_a_cut_belongs_to_the_group_above_it():
    age = column_of(AGE | {"cuts": [50, 65]})
    assert age.groups(np.array([49.5, 50, 64, 65, np.nan])).tolist() == [0, 1, 1, 2, -1]
    assert age.group_names == ("under 50", "50 to under 65", "65 or more")


@pytest.mark.parametrize(
    ("change", "zero"), [({}, -1), ({"bounds": [2, 128]}, 1), ({"type": "real", "bounds": [0, 128]}, -13)]
)
def test_a_step_on_the_log_scale_is_a_doubling_and_zero_counts_at_the_floor(change, zero):
    assert column_of(AGE | {"scale": "log"} | change).doublings(np.array([0, 4, 8.0])).tolist() == [zero, 2, 3]


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (AGE | {"scale": "log", "bounds": [-1, 5]}, "begin at 0 or above"),
        (AGE | {"scale": "sqrt"}, "not understood"),
        (AGE | {"cuts": [65, 50]}, "that rise"),
        (AGE | {"cuts": [50, 130]}, "inside its `bounds`"),
        (AGE | {"cuts": [0]}, "inside its `bounds`"),
        (AGE | {"cuts": ["nan"]}, "inside its `bounds`"),
        (AGE | {"cuts": [50], "scale": "log"}, "neither"),
        (AGE | {"value_labels": {1: "one"}}, "no category"),
        (AGE | {"label": "a" * 201}, "at most 200"),
        (SEX | {"cuts": [1]}, "belong to a number"),
        (SEX | {"value_labels": {3: "Other"}}, "not among its values"),
    ],
)
def test_an_entry_that_the_column_has_no_room_for_is_refused(column, cause):
    with pytest.raises(PpmlError, match=cause):
        schema_with(column)


def test_labels_are_shown_and_stored_and_make_no_difference_between_schemas():
    outcome = {"label": "Pneumonia", "value_labels": {1: "present"}}
    schema_with(SEX | {"label": "Sex", "value_labels": {1: "Female"}}, outcome=outcome).published().save("s.yaml")
    schema = Schema.load("s.yaml")
    sex, ill = schema.columns[0], schema.outcome
    assert (sex.shown_name, sex.shown_value("1"), sex.shown_value("2")) == ("Sex", "Female", "2")
    assert (ill.shown_name, ill.shown_value("1"), ill.shown_value("0")) == ("Pneumonia", "present", "0")
    assert schema == schema_with(SEX)
    assert schema.difference(schema_with(SEX)) is None


def test_a_schema_writes_only_what_is_set():
    assert schema_with(AGE).to_dict() == {"version": 1, "label": "ill", "classes": [0, 1], "columns": {"x": AGE}}


def test_a_column_whose_range_was_narrowed_still_opens():
    narrowed = replace(column_of(AGE | {"cuts": [10, 50]}), bounds=(20, 90))
    assert column_of(narrowed.to_dict()).cuts == (50,)
