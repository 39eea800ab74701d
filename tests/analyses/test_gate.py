"""The gate's stated limits. tests/studies/test_hostile_questions.py holds the sites to what comes after it."""

import json

import numpy as np
import pytest

from ppml_hf import PpmlError
from ppml_hf.analyses.head.site import rounded
from ppml_hf.analyses.owner import gate
from ppml_hf.analyses.owner.answering import answer_at_home
from ppml_hf.analyses.rounds import Question
from ppml_hf.privacy.owner.gaussian import SimulatedGaussian
from ppml_hf.storage.records import Floats


class Costly(Question, frozen=True):
    values: int = 1
    work: int = 1
    weights: Floats | None = None
    model: dict | None = None


class Untouched:
    questions = Costly

    def cost(self, question):
        return gate.Cost(question.values, question.work)

    def answer(self, questions):
        raise AssertionError("A row was read")


def admitted(*questions):
    return gate.admit(
        json.dumps([{"ask": "costly", "share": 0.1} | fields for fields in questions]).encode(), Untouched()
    )


@pytest.mark.parametrize(
    ("questions", "reason"),
    [
        ([], "none"),
        ([{"ask": "rows"}], "Invalid value 'rows'"),
        ([{"share": 0}], "share"),
        ([{"weights": [[0, -1.01e36]]}], "A number in a question lies outside"),
        ([{"model": {"terms": [{"coefficient": 1.7e308 / 350}]}}], "A number in a question lies outside"),
        ([{"model": {"cap": 2**53 + 1}}], "A whole number"),
        ([{"model": {"tables": [[]] * 50_000}}], "longer than the limit"),
        ([{}] * (2**14 + 1), "longer than the limit"),
        ([{"values": 2**21}, {"values": 2**21 + 1}], "too large"),
        ([{"work": 2**24}, {"work": 2**24 + 1}], "too long"),
    ],
)
def test_a_round_past_a_limit_is_refused(questions, reason):
    with pytest.raises(PpmlError, match=reason):
        admitted(*questions)


def test_a_round_at_every_limit_is_admitted():
    (question,) = admitted(
        {"values": 2**22, "work": 2**25, "weights": [1e36, -1e36], "model": {"all": [2**53] * 2**14}}
    )
    assert question.weights.tolist() == [1e36, -1e36]


def test_too_many_bytes_are_refused_before_they_are_parsed():
    with pytest.raises(PpmlError, match="bytes"):
        gate.admit(bytes(2**26 + 1), Untouched())


@pytest.mark.parametrize(
    "question", [Costly(share=1e-12), Costly(share=1, work=2**26), Costly(share=1, weights=np.array([np.nan]))]
)
def test_a_summary_or_dry_run_refuses_what_a_study_would(question):
    def planner():
        yield [question]

    with pytest.raises(PpmlError, match="asks what no site answers"):
        answer_at_home(planner(), [Untouched()], SimulatedGaussian(1))


@pytest.mark.parametrize(("rows", "width"), [(0, 5), (7, 0), (1000, 50_000), (3, 2**30)])
def test_blocks_hold_each_row_once_and_stay_small(rows, width):
    blocks = [range(rows)[block] for block in gate.row_blocks(rows, width)]
    assert blocks and [row for block in blocks for row in block] == list(range(rows))
    assert max(map(len, blocks)) * width <= max(gate.BLOCK_VALUES, width)


@pytest.mark.parametrize("size", [2.0**-600, 1, 2.0**600])
def test_a_product_of_rounded_matrices_is_the_same_in_any_order(size):
    features, weights = (rounded(size * rows) for rows in np.random.default_rng(0).normal(size=(2, 5, 300)))
    assert (features @ weights.T).tolist() == (features[:, ::-1].copy() @ weights[:, ::-1].copy().T).tolist()
    assert np.isfinite(features @ weights.T).all()
