import hmac

import numpy as np
import pytest
from datasets import Dataset, Image

from ppml_hf import Key, PpmlError, encrypt_dataset
from ppml_hf.owner.encrypted.splitting import Holdout
from ppml_hf.public.errors import PpmlWarning
from ppml_hf.public.pictures.sources import open_splits
from tests.support.samples import SIZE, class_folders, photos

KEY = Key(bytes(range(32)), Key.generate(image_size=SIZE).geometry)


def sides(splits):
    return {name: {np.asarray(row["image"]).tobytes() for row in split} for name, split in splits.items()}


def visits(count):
    cells = {"image": list(photos(count)), "label": ["a", "b"] * (count // 2), "who": [n // 3 for n in range(count)]}
    pictures = [Image().encode_example(pixels) for pixels in cells["image"]]
    return Dataset.from_dict(cells | {"image": pictures}).cast_column("image", Image())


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
        return np.array([Holdout(key, 0.5, "who").takes({}, spell(number)) for number in range(2000)])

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
    with pytest.warns(PpmlWarning, match="no test split"):
        assert list(encrypt_dataset(visits(4), KEY, holdout=1e-9)) == ["train"]
    with pytest.raises(PpmlError, match="Lower holdout"):
        encrypt_dataset(visits(4), KEY, holdout=1 - 1e-9)
