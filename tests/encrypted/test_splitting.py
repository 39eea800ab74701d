import hmac

import numpy as np
import pytest
from datasets import DatasetDict

from ppml_hf import Key, PpmlError, encrypt_dataset
from ppml_hf.data.pictures.sources import open_splits
from ppml_hf.encrypted.owner.splitting import Holdout, group_names
from ppml_hf.errors import PpmlWarning
from tests.support.patients import visits
from tests.support.samples import SIZE, class_folders

KEY = Key(bytes(range(32)), Key.generate(image_size=SIZE).geometry)


def sides(splits):
    return {name: {np.asarray(row["image"]).tobytes() for row in split} for name, split in splits.items()}


def test_a_grown_renamed_and_relabelled_folder_keeps_its_split(run, tmp_path):
    KEY.save("owner.key")
    root = class_folders(tmp_path / "scans", 220)
    run("encrypt", root, "later", "--key", "owner.key", "--holdout", 0.2)
    for number, file in enumerate(sorted(root.glob("*/*"))):
        file.unlink() if number % 11 == 0 else file.rename(root / ("temple", "flower")[number % 2] / f"{-number}.png")
    run("encrypt", root, "earlier", "--key", "owner.key", "--holdout", 0.2, "--encoding", "png", "--shuffle")
    earlier, later = sides(open_splits("earlier")), sides(open_splits("later"))
    assert earlier["train"] < later["train"] and earlier["test"] < later["test"]
    assert not later["train"] & later["test"] and 26 <= len(later["test"]) <= 62


def test_a_patient_stays_on_one_side_in_python_in_a_stream_and_in_the_command(run):
    KEY.save("owner.key")
    rows, options = visits(90), {"holdout": 0.3, "group": "who"}
    split = encrypt_dataset(rows, KEY, keep=["who"], **options)
    assert not set(split["train"]["who"]) & set(split["test"]["who"])
    smaller = encrypt_dataset(rows.select(range(1, 90, 3)), KEY, keep=["who"], num_proc=2, **options)
    assert set(smaller["test"]["who"]) == set(split["test"]["who"])
    stream = encrypt_dataset(rows.to_iterable_dataset(), KEY, **options)
    assert set(next(iter(stream["test"]))) == {"image", "label", "ppml"}
    rows.to_parquet("visits.parquet")
    run("encrypt", "visits.parquet", "out", "--key", "owner.key", "--holdout", 0.3, "--group", "who")
    assert sides(split) == sides(stream) == sides(open_splits("out"))


def test_a_side_follows_the_written_rule_and_cannot_be_told_without_the_secret():
    def taken(key, spell=str):
        return np.array([Holdout(key, 0.5, "who").takes({}, name) for name in group_names(map(spell, range(2000)))])

    written = [hmac.digest(KEY.secret, b"ppml-hf:1:holdout:group:%d" % n, "sha256")[0] < 128 for n in range(2000)]
    assert taken(KEY).tolist() == written == taken(KEY, float).tolist()
    twin = Key(bytes(32), KEY.geometry)
    vars(twin)["id"] = KEY.id  # all that a provider knows
    assert 0.45 < np.mean(taken(KEY) == taken(twin)) < 0.55


def test_a_class_that_the_test_split_lacks_is_reported(run):
    rows, options = visits(90), {"holdout": 0.3, "group": "who"}
    trained = encrypt_dataset(rows, KEY, keep=["who"], **options)["train"]["who"][0]
    rows = rows.map(lambda who: {"label": "rare" if who == trained else "common"}, input_columns="who")
    with pytest.warns(PpmlWarning, match="test split has no picture of these classes: rare"):
        encrypt_dataset(rows, KEY, **options)
    KEY.save("owner.key")
    rows.to_parquet("visits.parquet")
    outcome = run("encrypt", "visits.parquet", "out", "--key", "owner.key", "--holdout", 0.3, "--group", "who")
    assert "classes: rare" in outcome.err


def test_an_empty_side_is_never_silent():
    with pytest.raises(PpmlError, match="Raise holdout"):
        encrypt_dataset(visits(4), KEY, holdout=1e-9)
    with pytest.raises(PpmlError, match="Lower holdout"):
        encrypt_dataset(visits(4), KEY, holdout=1 - 1e-9)


def test_a_column_of_patients_keeps_each_on_one_side_unasked():
    rows = visits(90, "patient_id")
    train, test = encrypt_dataset(rows, KEY, holdout=0.3, keep=["patient_id"]).values()
    assert not set(train["patient_id"]) & set(test["patient_id"])
    train, test = encrypt_dataset(rows, KEY, holdout=0.3, keep=["patient_id"], per_row=True).values()
    assert set(train["patient_id"]) & set(test["patient_id"])


def test_a_patient_on_both_sides_is_refused_whoever_put_them_there():
    rows = visits(30, "patient_id").add_column("visit", range(30))
    with pytest.raises(PpmlError, match="both the train and the test split"):
        encrypt_dataset(rows, KEY, holdout=0.3, group="visit")
    with pytest.raises(PpmlError, match="1 of the people"):
        encrypt_dataset(DatasetDict(train=rows.select(range(20)), test=rows.select(range(20, 30))), KEY)


def test_a_split_column_divides_a_single_dataset():
    rows = visits(6).add_column("split", ["train"] * 3 + ["test"] * 3)
    assert encrypt_dataset(rows, KEY).num_rows == {"train": 3, "test": 3}
