import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from datasets import ClassLabel, Dataset, load_dataset
from hypothesis import given
from hypothesis import strategies as st

from ppml_hf import PpmlError
from ppml_hf.owner.gaussian import ExactGaussian, Gaussian, rho_of
from ppml_hf.owner.ledger import Ledger
from ppml_hf.owner.table_summaries import tally as tallies
from ppml_hf.owner.table_summaries.mechanism import noisy_totals
from ppml_hf.owner.table_summaries.summarizing import summarize_table
from ppml_hf.owner.table_summaries.tally import Coded, Tally
from ppml_hf.public.errors import PpmlWarning
from ppml_hf.public.releases.kinds import as_release
from ppml_hf.public.table_summaries.levels import cells_of, level_count, levels_of
from ppml_hf.public.table_summaries.release import from_release, summary_schema
from ppml_hf.public.table_summaries.stored import to_table
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.schema import Column
from tests.support.samples import all_bytes, python
from tests.support.summaries import SCHEMA, patients, typed, with_columns

BY_PERSON = SCHEMA.with_person("patient")
OTHERS = patients(40)


class Replay(Gaussian):
    """Records each question. Its answers are made up, or those of an earlier run, so both runs ask the same."""

    def __init__(self, size=None, answers=None):
        super().__init__(1)
        self.size, self.earlier, self.asked, self.answers = size, answers, [], []

    def add(self, totals, sensitivity, share):
        self.asked.append((totals, sensitivity, share))
        return super().add(totals, sensitivity, share)

    def _cost(self, sensitivity, scale):
        return (sensitivity / scale) ** 2 / 2

    def _noised(self, totals, scale):
        made_up = totals + np.random.default_rng(len(self.answers)).normal(0, scale, totals.shape).astype(int)
        made_up += 0 if self.answers else (self.size or 0) * tallies.PERSON
        self.answers.append(made_up if self.earlier is None else self.earlier[len(self.answers)])
        return self.answers[-1]


def totals(rows, schema, noise, parts=1):
    with Tally(summary_schema(schema)) as tally:
        for places in np.array_split(np.arange(len(rows)), parts):
            tally.add(Coded.of(rows.take(places), schema))
        return noisy_totals(tally, noise)


def moves(extra, schema, size):
    """How far the extra rows move each draw's exact totals, as a share of the sensitivity that it claims."""
    both = pd.concat([OTHERS.astype(str), extra]).sample(frac=1, random_state=0)
    totals(typed(OTHERS, schema), schema, first := Replay(size))
    totals(typed(both, schema), schema, second := Replay(answers=first.answers), parts=3)
    assert [asked[1:] for asked in first.asked] == [asked[1:] for asked in second.asked]
    return [np.linalg.norm(a - b) / bound for (a, bound, _), (b, _, _) in zip(first.asked, second.asked, strict=True)]


NUMBERS = st.sampled_from(["", "NA", "inf", "-inf", "nan", "1e308", "-1e308", "0", "<5", "500"]) | st.floats().map(str)
VISIT = st.fixed_dictionaries(
    {
        "patient": st.sampled_from(["Ada", "ADA", " ada"]),
        "age": NUMBERS,
        "sex": st.sampled_from(["Female", "Male", "", "?", "unheard of"]),
        "crp": NUMBERS,
        "ward": st.sampled_from(["East", "South", "", "unheard of"]),
        "ill": st.sampled_from(["No", "Yes"]),
    }
)


@given(st.lists(VISIT, min_size=1, max_size=7), st.sampled_from([1, 3, 301]), st.sampled_from([0, 200, 100_000]))
def test_a_person_moves_no_total_past_its_sensitivity_whatever_their_rows(visits, copies, size):
    assert max(moves(pd.DataFrame(visits * copies), BY_PERSON, size)) <= 1 + 1e-12


def test_the_bound_is_tight_and_breaks_without_the_shared_weight():
    visit = {"patient": "Ada", "age": "100", "sex": "Male", "crp": "500", "ward": "East", "ill": "Yes"}
    reached = moves(pd.DataFrame([visit] * 30), BY_PERSON, 100_000)
    assert len(reached) == 10 and min(reached[:-1]) > 0.999 and reached[-1] > 0.5  # the last holds the products
    assert min(moves(pd.DataFrame([visit] * 30), SCHEMA, 100_000)) > 15


def test_the_rows_reach_a_release_only_through_the_noisy_answers():
    first, other = Replay(50_000), patients(333, seed=1, prevalence=0.9).assign(sex="unheard of", age=None)
    summary = totals(typed(OTHERS), SCHEMA, first)
    assert summary.products and first.left < 1e-6
    assert to_table(summary) == to_table(totals(typed(other), SCHEMA, Replay(answers=first.answers)))


def separation(runs):
    """How many deviations apart the best test of "is Ada in it?" puts two neighbouring tables' summaries."""
    schema = with_columns(ward=None, crp=None)
    without, both = typed(OTHERS[:-1], schema), typed(OTHERS, schema)
    levels, label = Coded.of(both, schema).levels, both.labels[-1]
    alike = both.labels == label

    def evidence(rows):
        summary = totals(rows, schema, ExactGaussian(8))
        found = (summary.sizes[label] - alike.sum()) / summary.size_noise**2
        for column, histograms in zip(levels, summary.histograms.values(), strict=True):
            for own in histograms:
                added = own.weights[column[alike]]
                found += (own.totals[label] - added.sum(0)) @ added[-1] / own.noise**2
        return found

    absent, present = ([evidence(rows) for _ in range(runs)] for rows in (without, both))
    return (np.mean(present) - np.mean(absent)) / math.sqrt((np.var(present) + np.var(absent)) / 2)


def test_neighbouring_tables_are_as_hard_to_tell_apart_as_promised_and_not_with_half_the_noise(monkeypatch):
    promised, exact = math.sqrt(2 * rho_of(8, 1e-6)), ExactGaussian._noised
    assert 0.6 * promised < separation(250) < 1.42 * promised
    monkeypatch.setattr(ExactGaussian, "_noised", lambda self, sums, scale: exact(self, sums, scale / 2))
    assert separation(250) > 1.42 * promised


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
    first, second = (np.concatenate(own.totals.dropna().tolist()) for own in (a, b))
    assert np.mean(first % 1 == 0) < 0.01 and np.isin(first, second).mean() < 0.01
    record = json.loads(Path("a/release.json").read_text())
    assert (record["epsilon"], record["delta"], record["unit"], record["rows"]) == (1, 1e-6, "person", len(a))
    assert not {4321, *frame.ill.value_counts()} & {
        value for value in record.values() if isinstance(value, int | float)
    }
    account = Ledger().account()
    assert (account.total, account.delta, account.clear) == (2, 2e-6, [])
    assert (account.charges[0].kind, account.charges[0].id) == ("table_summary", record["id"])


@pytest.mark.filterwarnings("ignore:.*promises nothing")
def test_files_frames_and_streams_give_the_same_totals_in_any_number_of_batches(monkeypatch):
    for name in ("source.ROWS_AT_ONCE", "delimited.BLOCK", "reading.CELLS_A_BATCH"):
        monkeypatch.setattr(f"ppml_hf.public.tables.{name}", 500)
    monkeypatch.setattr(tallies, "IN_MEMORY", 100)
    monkeypatch.setattr(tallies, "ROWS_AT_ONCE", 64)
    once = patients(400)
    frame = pd.concat([once, once[:300], once[:100]], ignore_index=True)
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    dataset = Dataset.from_pandas(frame).cast_column("ill", ClassLabel(names=["Yes", "No"]))
    counts = pd.crosstab(once.ill, once.sex).to_numpy()
    for table in ("t.csv", "t.parquet", frame, dataset, dataset.to_iterable_dataset()):
        summary = from_release(as_release(summarize_table(table, SCHEMA, 1000, person="patient"))).summary
        sex = summary.histograms["sex"][0].totals
        assert summary.sizes == pytest.approx(counts.sum(1), abs=1)
        assert sex[:, 1] - sex[:, 0] == pytest.approx(counts[:, 1] - counts[:, 0], abs=1)


@pytest.mark.parametrize(
    ("cause", "table", "schema", "options"),
    [
        ("range for crp", OTHERS, with_columns(crp={"role": "clear", "type": "real"}), {}),
        ("Row 40 .*classes", OTHERS.assign(ill=["No"] * 39 + ["Perhaps"]), SCHEMA, {}),
        ("Row 1 .*no person", OTHERS.assign(patient=None), BY_PERSON, {}),
        ("None of", OTHERS.assign(ill=None), SCHEMA, {"skip_unlabelled": True}),
        ("no column age", OTHERS.drop(columns="age"), SCHEMA, {}),
        ("pass the budget", OTHERS, SCHEMA, {"budget": 0.5}),
        ("δ", OTHERS, SCHEMA, {"delta": 0}),
    ],
)
def test_a_refusal_spends_nothing(cause, table, schema, options):
    with pytest.raises(PpmlError, match=cause):
        summarize_table(table, schema, 1, **options)
    assert not Ledger().account().charges


def test_other_units_and_spellings_are_named():
    with pytest.warns(PpmlWarning, match="cells of age, sex are outside"):
        summarize_table(OTHERS.assign(age=OTHERS.age * 12, sex=OTHERS.sex.str[0]), SCHEMA, 1)


@given(st.sampled_from(["integer", "real"]), st.integers(-1000, 1000), st.integers(1, 400) | st.integers(1, 10**9))
def test_a_number_drawn_within_a_level_falls_in_that_level(kind, low, span):
    column = Column("x", "sensitive", kind, (float(low), float(low + span)))

    def levels(cells):
        return levels_of(column, Rows(pa.table({"x": cells}), None))

    used = np.unique(levels([*np.linspace(low - 1, low + span + 1, 999), None]))
    assert used[0] == 0 and used[-1] == level_count(column) - 1
    assert [levels(cells_of(column, used, within)).tolist() for within in (0.1, 0.9)] == [used.tolist()] * 2


def test_summarize_imports_no_torch_and_none_of_the_providers_libraries():
    OTHERS.to_csv("t.csv", index=False)
    SCHEMA.save("s.yaml")
    script = (
        "import atexit, sys; atexit.register(lambda: print({'torch', 'sklearn', 'datasets'} & set(sys.modules)))\n"
        "from ppml_hf.cli.app import main; main()"
    )
    shown = python("-c", script, "table", "summarize", "t.csv", "out", "--schema", "s.yaml", "--epsilon", 1)
    assert shown.splitlines()[-1] == "set()"
