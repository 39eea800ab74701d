import json
import math
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from datasets import ClassLabel, Dataset, load_dataset
from hypothesis import given
from hypothesis import strategies as st

from ppml_hf import PpmlError
from ppml_hf.analyses.histograms import site as sites
from ppml_hf.analyses.histograms.levels import cells_of, level_count, levels_of
from ppml_hf.analyses.histograms.owner import spool
from ppml_hf.analyses.histograms.planner import plan_summary
from ppml_hf.analyses.histograms.provider.training import plan_population
from ppml_hf.analyses.histograms.questions import BinCounts, Coding, ScoreProducts
from ppml_hf.analyses.histograms.site import SummarySite
from ppml_hf.analyses.owner.answering import answer_at_home
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Column
from ppml_hf.privacy.owner.gaussian import ExactGaussian, Gaussian, SimulatedGaussian, rho_of
from ppml_hf.privacy.owner.ledger import Ledger
from ppml_hf.storage.records import checked, encoded
from ppml_hf.summaries.kinds import as_release
from ppml_hf.summaries.owner.tables import summarize_table
from ppml_hf.summaries.table_release import from_release, to_table
from tests.support.samples import all_bytes, python
from tests.support.summaries import SCHEMA, patients, typed, visits, with_columns

BY_PERSON = SCHEMA.with_person("patient")
OTHERS = patients(40)


def totals(rows, schema, noise):
    return answer_at_home(plan_summary(schema, noise.scale(1, 1)), [SummarySite.of(schema, rows)], noise)


class Recording(SummarySite):
    """Keeps each round as it would arrive from a stranger."""

    def answer(self, questions):
        self.rounds = [*vars(self).get("rounds", ()), checked(encoded(questions), list[self.questions], "It")]
        return super().answer(self.rounds[-1])


@cache
def asked(epsilon):
    """The questions of a study of people with repeat visits."""
    site, noise = Recording.of(BY_PERSON, typed(visits(3000), BY_PERSON)), SimulatedGaussian(epsilon, seed=0)
    answer_at_home(plan_population(BY_PERSON, 3, noise.scale(1, 1)), [site], noise)
    return [question for questions in site.rounds for question in questions]


def moves(extra, questions, schema=BY_PERSON):
    """How far the extra rows move each answer, as a share of the sensitivity that it claims."""
    both = pd.concat([OTHERS.astype(str), extra]).sample(frac=1, random_state=0)
    first, second = (SummarySite.of(schema, typed(frame, schema)).answer(questions) for frame in (OTHERS, both))
    assert [(answer.sensitivity, answer.unit) for answer in first] == [
        (answer.sensitivity, answer.unit) for answer in second
    ]
    return [
        np.linalg.norm((a.values - b.values).ravel(), np.inf if a.faults else 2) / a.sensitivity
        for a, b in zip(first, second, strict=True)
    ]


NUMBERS = st.sampled_from(["", "NA", "inf", "-inf", "nan", "1e308", "-1e308", "0", "<5", "500"]) | st.floats().map(str)
VISIT = st.fixed_dictionaries(
    {
        "patient": st.sampled_from(["Ada"]),
        "age": NUMBERS,
        "sex": st.sampled_from(["Female", "Male", "", "?", "unheard of"]),
        "crp": NUMBERS,
        "ward": st.sampled_from(["East", "South", "", "unheard of"]),
        "ill": st.sampled_from(["No", "Yes"]),
    }
)


@given(st.lists(VISIT, min_size=1, max_size=7), st.sampled_from([1, 3, 301]), st.sampled_from([0.1, 50]))
def test_a_person_moves_no_answer_past_its_sensitivity_whatever_their_rows(rows, copies, epsilon):
    assert max(moves(pd.DataFrame(rows * copies), asked(epsilon))) <= 1 + 1e-12


ADA = pd.DataFrame([{"patient": "Ada", "age": "100", "sex": "Male", "crp": "500", "ward": "East", "ill": "No"}] * 32)


def test_the_bound_is_tight_for_every_kind_of_question_and_breaks_without_the_shared_weight(monkeypatch):
    assert {type(question) for question in asked(50)} == set(get_args(SummarySite.questions))
    assert min(moves(ADA, asked(50))) > 0.5
    monkeypatch.setattr(sites, "_weights", lambda rows, cap: np.full(len(rows), sites.PERSON))
    assert min(moves(ADA, asked(50))) > 15


@given(st.data(), st.sampled_from([1, 2, 1024]), st.sampled_from([(0.0, 100.0), (-1e15, 1e15), (99.0, 100.0), None]))
def test_a_hostile_question_is_refused_by_public_values_or_keeps_the_bound(data, cap, bounds):
    def coding(name):
        marks = st.sampled_from([-(2**63), -5, -4, -1, 0, 1, 2, 4, 5, 2**62]) | st.integers(0, 2)
        count = data.draw(st.sampled_from([0, 3, 102, 202]))
        return Coding(
            name,
            bounds if name == "age" else None,
            np.resize(data.draw(st.lists(marks, max_size=3)), count).astype(int),
        )

    bins = BinCounts(share=0.1, cap=cap, bins=coding(data.draw(st.sampled_from(["age", "sex", "patient"]))))
    for question in (bins, ScoreProducts(share=0.1, cap=cap, scores=[coding("age"), coding("sex")])):
        try:
            SummarySite.of(BY_PERSON, typed(OTHERS, BY_PERSON).take(np.arange(0))).answer([question])
        except PpmlError:
            with pytest.raises(PpmlError):
                moves(ADA, [question])
        else:
            assert moves(ADA, [question])[0] <= 1 + 1e-12


class Replay(Gaussian):
    """Its answers are made up, or those of an earlier run."""

    def __init__(self, answers=None):
        super().__init__(20)
        self.earlier, self.answers = answers, []

    def _cost(self, sensitivity, scale):
        return (sensitivity / scale) ** 2 / 2

    def _noised(self, totals, scale):
        made_up = totals + np.random.default_rng(len(self.answers)).normal(0, scale, totals.shape).astype(int)
        self.answers.append(made_up if self.earlier is None else self.earlier[len(self.answers)])
        return self.answers[-1]


def test_the_rows_reach_a_release_only_through_the_noisy_answers():
    schema = with_columns(age={"role": "clear", "type": "real", "bounds": [-9999, 9999]}).with_person("patient")
    other = patients(333, seed=1, prevalence=0.9).assign(sex="unheard of", age=None)
    summary = totals(typed(visits(2000), schema), schema, first := Replay())
    assert summary.products and summary.bulks and summary.cap > 1 and first.left < 1e-6
    again = totals(typed(other, schema), schema, Replay(first.answers))
    assert (to_table(summary), summary.bulks, summary.cap) == (to_table(again), again.bulks, again.cap)


def test_a_table_takes_five_rounds():
    site, noise = Recording.of(BY_PERSON, typed(visits(3000), BY_PERSON)), SimulatedGaussian(4, seed=0)
    assert answer_at_home(plan_summary(BY_PERSON, noise.scale(1, 1)), [site], noise).products
    assert len(site.rounds) == 5


def separation(runs):
    """How many deviations apart the best test of "is Ada in it?" puts two neighbouring tables' summaries."""
    schema = with_columns(ward=None, crp=None)
    without, both = typed(OTHERS[:-1], schema), typed(OTHERS, schema)
    levels, label = [levels_of(column, both) for column in schema.released], both.labels[-1]
    alike = both.labels == label

    def evidence(rows):
        summary = totals(rows, schema, ExactGaussian(8))
        found = (summary.census.people[label] - alike.sum()) / summary.census.people_noise**2
        for column, histograms in zip(levels, summary.histograms.values(), strict=True):
            for histogram in histograms:
                added = histogram.weights[column[alike]]
                found += (histogram.totals[label] - added.sum(0)) @ added[-1] / histogram.noise**2
        return found

    absent, present = ([evidence(rows) for _ in range(runs)] for rows in (without, both))
    return (np.mean(present) - np.mean(absent)) / math.sqrt((np.var(present) + np.var(absent)) / 2)


@pytest.mark.slow
def test_neighbouring_tables_are_as_hard_to_tell_apart_as_promised_and_not_with_half_the_noise(monkeypatch):
    promised, exact = math.sqrt(2 * rho_of(8, 1e-6)), ExactGaussian._noised
    assert 0.6 * promised < separation(250) < 1.42 * promised
    monkeypatch.setattr(ExactGaussian, "_noised", lambda self, sums, scale: exact(self, sums, scale / 2))
    assert separation(250) > 1.42 * promised


@pytest.mark.slow
def test_no_exact_count_name_or_undeclared_value_leaves(run):
    frame = patients(4321).assign(notes="Huntington")
    frame.loc[:50, ["ward", "age", "crp"]] = "Isolation", 777, 987654.321
    frame.to_csv("Hollis.csv", index=False)
    BY_PERSON.save("schema.yaml")
    for out in "ab":
        run("table", "summarize", "Hollis.csv", out, "--schema", "schema.yaml", "--epsilon", 1)
    a, b = (load_dataset(out)["train"].to_pandas() for out in "ab")
    text = all_bytes(Path("a")) + a.drop(columns=["totals", "noise"]).to_csv().encode()
    assert not [
        word for word in (b"Hollis", b"patient", b"notes", b"Huntington", b"Isolation", b"987654") if word in text
    ]
    first, second = (np.concatenate(release.totals.dropna().tolist()) for release in (a, b))
    assert np.mean(first % 1 == 0) < 0.01 and np.isin(first, second).mean() < 0.01
    record = json.loads(Path("a/release.json").read_text())
    assert (record["epsilon"], record["delta"], record["unit"], record["rows"]) == (1, 1e-6, "person", len(a))
    assert not {4321, *frame.ill.value_counts()} & {
        value for value in record.values() if isinstance(value, int | float)
    }
    account = Ledger().account()
    assert [charge.epsilon for charge in account.charges] == [1, 1] and not account.clear
    assert (account.charges[0].kind, account.charges[0].id) == ("table_summary", record["id"])


@pytest.mark.filterwarnings("ignore:.*promises nothing")
@pytest.mark.slow
def test_files_frames_and_streams_give_the_same_totals_in_any_number_of_batches(monkeypatch):
    for name in ("source.ROWS_AT_ONCE", "delimited.BLOCK", "reading.CELLS_A_BATCH"):
        monkeypatch.setattr(f"ppml_hf.data.tables.{name}", 500)
    monkeypatch.setattr(spool, "IN_MEMORY", 100)
    monkeypatch.setattr(spool, "ROWS_AT_ONCE", 64)
    once = patients(400)
    frame = pd.concat([once, once[:300], once[:100]], ignore_index=True)
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    dataset = Dataset.from_pandas(frame).cast_column("ill", ClassLabel(names=["Yes", "No"]))
    counts, people = pd.crosstab(frame.ill, frame.sex).to_numpy(), once.ill.value_counts().sort_index()
    for table in ("t.csv", "t.parquet", frame, dataset, dataset.to_iterable_dataset()):
        summary = from_release(as_release(summarize_table(table, SCHEMA, 1000, person="patient", budget=1e9))).summary
        sex = summary.histograms["sex"][0].totals * summary.cap
        assert summary.census.people == pytest.approx(people, abs=1)
        assert sex[:, 1] - sex[:, 0] == pytest.approx(counts[:, 1] - counts[:, 0], abs=5)


@pytest.mark.parametrize(
    ("cause", "table", "schema", "options"),
    [
        ("range for crp", OTHERS, with_columns(crp={"role": "clear", "type": "real"}), {}),
        ("Row 40 .*classes", OTHERS.assign(ill=["No"] * 39 + ["Perhaps"]), SCHEMA, {}),
        ("Row 1 .*no person", OTHERS.assign(patient=None), BY_PERSON, {}),
        ("has a label", OTHERS.assign(ill=None), SCHEMA, {"skip_unlabelled": True}),
        ("no column age", OTHERS.drop(columns="age"), SCHEMA, {}),
        ("pass the budget", OTHERS, SCHEMA, {"budget": 0.5}),
        ("δ", OTHERS, SCHEMA, {"delta": 0}),
        ("age", OTHERS.assign(age=OTHERS.age * 12), SCHEMA, {}),
        ("per_row", pd.concat([OTHERS] * 3), SCHEMA, {}),
        ("draft", OTHERS, replace(SCHEMA, from_data=True), {}),
    ],
)
def test_a_refusal_spends_nothing(cause, table, schema, options):
    with pytest.raises(PpmlError, match=cause):
        summarize_table(table, schema, 1, **options)
    assert not Ledger().account().charges


@given(st.sampled_from(["integer", "real"]), st.integers(-1000, 1000), st.integers(1, 400) | st.integers(1, 10**9))
def test_a_number_drawn_within_a_level_falls_in_that_level(kind, low, span):
    column = Column("x", "sensitive", kind, (float(low), float(low + span)))

    def levels(cells):
        return levels_of(column, Rows(pa.table({"x": cells}), None))

    used = np.unique(levels([*np.linspace(low - 1, low + span + 1, 999), None]))
    assert used[0] == 0 and used[-1] == level_count(column) - 1
    assert [levels(cells_of(column, used, within)).tolist() for within in (0.1, 0.9)] == [used.tolist()] * 2


@pytest.mark.slow
def test_summarize_imports_no_torch_and_none_of_the_providers_libraries():
    OTHERS.to_csv("t.csv", index=False)
    SCHEMA.save("s.yaml")
    script = (
        "import atexit, sys; atexit.register(lambda: print({'torch', 'sklearn', 'datasets'} & set(sys.modules)))\n"
        "from ppml_hf.cli.app import main; main()"
    )
    shown = python("-c", script, "table", "summarize", "t.csv", "out", "--schema", "s.yaml", "--epsilon", 1)
    assert shown.splitlines()[-1] == "set()"
