"""The guarantee itself. The noise takes no seed, so each bound is set to fail by chance once in a million runs."""

import math
from collections import Counter
from fractions import Fraction
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from datasets import ClassLabel, Dataset, load_dataset
from hypothesis import given
from hypothesis import strategies as st

from ppml_hf import Schema, sanitize_dataset, save_release
from ppml_hf.noised_rows.mechanism import RowNoise
from ppml_hf.noised_rows.owner import noise
from ppml_hf.privacy.owner.ledger import Ledger
from tests.support.samples import all_bytes, python
from tests.support.statistics import loss_at_least

NUMBER = {"role": "sensitive", "type": "integer", "bounds": [0, 100]}
REAL = {"role": "sensitive", "type": "real", "bounds": [0, 100]}
CATEGORY = {"role": "sensitive", "type": "category", "values": ["a", "b", "c"]}
CLEAR = {"role": "clear", "type": "integer"}


def schema(**columns):
    return {"version": 1, "label": "y", "classes": [0, 1], "k": 1, "columns": columns}


def release(cells, columns, epsilon, **options):
    rows = len(next(iter(cells.values())))
    table = Dataset(pa.table({**cells, "y": [0] * rows}))
    return sanitize_dataset(table, schema(**columns), epsilon, budget=1e9, per_row=True, as_is=list(cells), **options)


def measured_loss(columns, spend, rows=12_000):
    def outcomes(number, category):
        cells = {name: [category if entry is CATEGORY else number] * rows for name, entry in columns.items()}
        table = release(cells, columns, 1.0, spend=spend).to_dict()
        events = [[(v > 0) + (v >= 100) if isinstance(v, int | float) else v for v in table[name]] for name in columns]
        return Counter(zip(*events, strict=True))

    return loss_at_least(outcomes(0, "a"), outcomes(100, "c"))


CASES = [({"x": NUMBER}, "split"), ({"x": REAL}, "split"), ({"x": CATEGORY}, "split")]
CASES += [({"x": NUMBER, "z": CATEGORY}, spend) for spend in ("split", "one")]


@pytest.mark.slow
@pytest.mark.parametrize(("columns", "spend"), CASES)
def test_rows_at_opposite_bounds_stay_within_e_to_the_epsilon(columns, spend):
    assert 0.5 < measured_loss(columns, spend) <= 1


@pytest.mark.slow
@pytest.mark.parametrize(("columns", "spend"), CASES)
def test_the_same_test_fails_for_half_the_noise(columns, spend, monkeypatch):
    laplace, response = noise.discrete_laplace, noise.randomized_response
    monkeypatch.setattr(noise, "discrete_laplace", lambda truth, steps, epsilon: laplace(truth, steps, 2 * epsilon))
    monkeypatch.setattr(noise, "randomized_response", lambda truth, size, epsilon: response(truth, size, 2 * epsilon))
    assert measured_loss(columns, spend) > 1


@given(st.floats(1e-3, 100), st.integers(1, 40))
def test_column_budgets_add_up_to_epsilon_and_never_more(epsilon, count):
    share = RowNoise(
        Schema.from_dict(schema(**{f"c{n}": NUMBER for n in range(count)})), epsilon, "split"
    ).column_epsilon
    assert Fraction(share) * count <= Fraction(epsilon) and share * count == pytest.approx(epsilon)


def test_the_stated_noise_is_the_real_noise():
    mechanism = RowNoise(Schema.from_dict(schema(x=REAL)), 2.0)
    noised = np.array(release({"x": [30.0] * 20_000}, {"x": REAL}, 2.0).to_dict()["x"])
    assert noised.std() == pytest.approx(mechanism.deviation(mechanism.schema.columns[0]), rel=0.05)
    assert noised.mean() == pytest.approx(30, abs=3) and np.allclose(noised * 10, np.round(noised * 10))


@pytest.mark.slow
def test_workers_and_runs_never_share_noise(monkeypatch):
    monkeypatch.setattr(noise, "DRAWS_AT_ONCE", 50)
    script = """
import multiprocessing, random, numpy as np
from ppml_hf.noised_rows.owner import noise
def draw(_):
    np.random.seed(0); random.seed(0)
    zeros = np.zeros(80, np.int64)
    return [noise.discrete_laplace(zeros, 9, 1).tobytes(), noise.randomized_response(zeros, 9, 1).tobytes()]
print(len(set(sum([draw(0), draw(0), *multiprocessing.get_context("fork").Pool(2).map(draw, range(4), 1)], []))))
"""
    assert python("-c", script).strip() == "12"
    assert len(np.unique(noise.discrete_laplace(np.zeros(400, np.int64), 9, 1).reshape(8, 50), axis=0)) == 8


def test_missing_infinite_and_outlying_cells_do_not_show():
    cells = {"row": range(6), "x": [None, math.nan, math.inf, -math.inf, 1e300, -7], "z": [None, "?", "rare", *"ABc"]}
    table = release(cells, {"row": CLEAR, "x": NUMBER, "z": CATEGORY}, 1e8).sort("row").to_dict()
    assert table["x"] == [50, 50, 100, 0, 100, 0]
    assert set(table["z"][:3]) <= set("abc") and table["z"][3:] == list("abc")


def test_spend_one_shows_one_column_of_each_row():
    table = release({"x": [1] * 4000, "z": ["a"] * 4000}, {"x": NUMBER, "z": CATEGORY}, 1, spend="one").to_pandas()
    assert (table.x.isna() != table.z.isna()).all() and 0.45 < table.x.isna().mean() < 0.55


def test_order_fingerprint_and_unlisted_columns_do_not_show():
    source = Dataset.from_dict({"row": range(2000), "x": [5] * 2000, "name": ["Hollis"] * 2000, "y": [0] * 2000})
    first, second = (sanitize_dataset(source, schema(row=CLEAR, x=NUMBER), 1) for _ in range(2))
    assert first.column_names == ["row", "x", "y"] and first._fingerprint != second._fingerprint
    assert abs(np.corrcoef(first.to_dict()["row"], range(2000))[0, 1]) < 0.12
    first.save_to_disk("saved/arrow")
    save_release(first, "saved/release")
    assert not any(text in all_bytes(Path("saved")) for text in (b"Hollis", source._fingerprint.encode()))
    assert load_dataset("saved/release", cache_dir="cache")["train"].to_dict() == first.to_dict()
    assert Ledger().account().total == 2


@pytest.mark.slow
def test_a_stream_is_noised_once_and_class_labels_count_by_name():
    source = Dataset.from_dict({"z": [0, 2], "y": [0, 1]}).cast_column("z", ClassLabel(names=list("cba")))
    result = sanitize_dataset(source.to_iterable_dataset(), schema(z=CATEGORY), 1e8, budget=1e9)
    assert isinstance(result, Dataset) and result.sort("y").to_dict() == {"z": ["c", "a"], "y": [0, 1]}


@pytest.mark.parametrize(
    ("count", "epsilon", "spend"), [(13, 1, "one"), (13, 8, "one"), (2, 1, "one"), (2, 16, "split")]
)
def test_epsilon_is_split_only_where_that_keeps_more_signal(count, epsilon, spend):
    assert RowNoise(Schema.from_dict(schema(**{f"c{n}": REAL for n in range(count)})), epsilon).spend == spend
