import pyarrow as pa
import pytest

from ppml_hf import PpmlError
from ppml_hf.data.people import person_numbers

NEAR = [("P001", "P 001"), ("P0001", "P1"), ("aB7", "Ab7"), ("007", "7"), ("7", "7.0"), ("P-1", "P_1"), ("Ｐ1", "P1")]


@pytest.mark.parametrize("ids", NEAR)
def test_ids_that_nearly_match_are_refused_until_the_owner_says_who_they_are(ids):
    with pytest.raises(PpmlError, match=r"1 id\(s\) in the column nearly match"):
        person_numbers(ids, "the column")
    assert person_numbers(ids, "", "same").tolist() == [0, 0]
    assert person_numbers(ids, "", "different").tolist() == [0, 1]


def test_ids_that_differ_in_more_than_spelling_are_different_people():
    assert person_numbers(["1-11", "11-1", "111", "P10", "P100", "1.2.30", "1.23.0"], "").tolist() == list(range(7))


@pytest.mark.parametrize("cells", [[12345678901, None, 12345678901.0, float("nan")], ["a", "NA", " a ", ""]])
def test_a_blank_names_nobody_and_changes_no_other_id(cells):
    assert person_numbers(cells, "").tolist() == [0, -1, 0, -1]


@pytest.mark.parametrize("cells", [pa.array([2.0**60, None]), ["1,23457E+17"]])
def test_ids_that_were_rounded_are_refused(cells):
    with pytest.raises(PpmlError, match="rounded"):
        person_numbers(cells, "", "different")
