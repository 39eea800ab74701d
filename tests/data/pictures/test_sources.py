"""Folders, labels and stored datasets as sites really keep them."""

import json
import logging
import os
import shutil
from collections import Counter
from pathlib import Path

import datasets
import pandas as pd
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, Features
from PIL import Image

from ppml_hf import Key, PpmlError
from ppml_hf.data.pictures.columns import column_values
from ppml_hf.data.pictures.labels import PictureClasses
from ppml_hf.data.pictures.pixels import encode
from ppml_hf.data.pictures.sources import open_splits
from ppml_hf.storage import shards
from tests.support.guides import follow
from tests.support.hub import TOKEN, Repo
from tests.support.samples import SIZE, all_bytes, class_folders, photos, write_csv
from tests.support.scans import pacs_export


@pytest.fixture
def encrypt(run):
    Key.generate(image_size=SIZE).save("owner.key")
    return lambda source, *flags, out="out", fails=None: run(
        "encrypt", source, out, "--key", "owner.key", *flags, fails=fails
    )


def place(*names, root="scans"):
    for name, pixels in zip(names, photos(len(names)), strict=True):
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(Path(root, name))
    return Path(root)


def labels(source, column="label", streaming=True):
    """Each split's class names, row by row."""
    return {
        name: [split.features[column].names[number] for number in column_values(split, column)]
        for name, split in open_splits(source, streaming).items()
    }


def table(names, numbers, **more):
    features = Features({"image": datasets.Image(), "label": ClassLabel(names=names)})
    rows = Dataset.from_dict({"image": [encode(p) for p in photos(len(numbers))], "label": numbers}, features)
    for name, cells in more.items():
        rows = rows.add_column(name, cells)
    return rows


def test_nested_folders_are_read_right_or_put_in_doubt(encrypt):
    place("north/acne/1.png", "north/eczema/2.png", "south/acne/3.png")
    assert "north, south" in encrypt("scans", fails="--label-column folder2").out
    encrypt("scans", "--label-column", "folder2")
    assert labels("out", "folder2") == {"train": ["acne", "eczema", "acne"]} and b"north" not in all_bytes(Path("out"))
    encrypt(place("ill/Hollis/1.png", "ill/Okoro/2.png", root="wrapped"), out="b", fails="folder2")
    patients = place("ill/Hollis/1.png", "well/Okoro/2.png", root="patients")
    encrypt(patients, out="c", fails="nested folders")
    encrypt(patients, "--person", "folder2", out="c")
    assert labels("c") == {"train": ["ill", "well"]} and b"Hollis" not in all_bytes(Path("c"))


def test_split_folders_count_at_any_depth_and_a_train_can_be_a_class(encrypt):
    encrypt(place("data/Train/a/1.png", "data/Train/b/2.png", "data/val/b/3.png"), "--label-column", "folder2")
    assert labels("out", "folder2") == {"train": ["a", "b"], "validation": ["b"]}
    encrypt(place("a/train/1.png", "a/test/2.png", "b/train/3.png", root="inner"), out="b")
    assert labels("b") == {"train": ["a", "b"], "test": ["a"]}
    encrypt(place("car/1.png", "train/2.png", root="vehicles"), out="c")
    assert labels("c") == {"train": ["car", "train"]}
    encrypt(place("train/a/1.png", "new/a/2.png", root="stray"), out="d", fails="outside its split folders, in new")


def test_one_picture_outside_the_split_folders_never_pulls_the_test_split_in():
    root = place("train/1.png", "test/2.png", "new/3.png")
    write_csv(
        root / "metadata.csv",
        [["file_name", "label"], *([name, "a"] for name in ("train/1.png", "test/2.png", "new/3.png"))],
    )
    with pytest.raises(PpmlError, match="outside its split folders, in new"):
        open_splits(root)
    (root / "metadata.csv").unlink()
    write_csv(root / "new/metadata.csv", [["file_name", "label"], ["3.png", "a"]])
    with pytest.raises(PpmlError, match="none for test"):
        open_splits(root)


def test_a_split_column_and_json_lines_are_honoured(encrypt):
    root = place("1.png", "2.png", "3.png")
    rows = [("1.png", ["a"], "Train"), ("2.png", "b", "test "), ("3.png", "b", "train")]
    lines = [json.dumps(dict(zip(("file_name", "label", "Split"), row, strict=True))) for row in rows]
    (root / "metadata.jsonl").write_text("\r\n".join([*lines, ""]), "utf-8-sig")
    encrypt(root)
    assert labels("out") == {"train": ["a", "b"], "test": ["b"]}
    (root / "metadata.jsonl").write_text("\n".join(lines).replace("test ", "later"))
    encrypt(root, out="b", fails="Row 2")
    (root / "metadata.jsonl").write_text(lines[0] + "\n{oops")
    encrypt(root, out="b", fails="Line 2")
    stored = table(["a", "b"], [0, 1, 1], split=["train", "test", "train"])
    stored.to_parquet("rows.parquet")
    encrypt("rows.parquet", out="c")
    assert labels("c") == labels("rows.parquet", streaming=False) == labels(stored) == labels("out")


def test_a_metadata_file_from_a_spreadsheet_is_read_or_its_fault_named(encrypt):
    file, text = place("1.png", "2.png") / "metadata.csv", "File Name;Label\r\n1.png;eczéma\r\n2.png;\r\n"
    file.write_text(text, "cp1252")
    assert "--encoding" not in encrypt("scans", fails="CSV UTF-8").err
    file.write_text(text, "utf-8-sig")
    assert "training will leave out: 1." in encrypt("scans").err
    assert column_values(open_splits("out")["train"], "Label") == [0, -1]


def classes(*splits, listed=None):
    return PictureClasses.of([Dataset.from_dict({"y": cells}) for cells in splits], "y", listed)


def test_minus_one_is_a_class_beside_one_or_where_listed_and_never_vanishes():
    assert classes([1, -1, 1]).encode([-1, 1]) == classes(["1", "-1"]).encode(["-1", "1"]) == [0, 1]
    assert classes([0, -1, -2, 1]).names == ["-2", "-1", "0", "1"]
    assert classes([0, 1], [-1, -1]).encode([-1, 0]) == [-1, 0]
    with pytest.raises(PpmlError, match="-1 could be a class"):
        classes([0, 1, -1, -1])
    assert classes([0, 1, -1], listed=["-1", "1"]).encode([-1, 1, 0]) == [0, 1, -1]
    assert classes([0, 1, -1], listed=["0", "1"]).encode([-1, 1, 0]) == [-1, 1, 0]


def test_spellings_of_a_class_are_merged_or_refused():
    assert classes(["Well", "well ", "1.0", "1"]).names == ["1", "Well"]
    with pytest.raises(PpmlError, match="look alike"):
        classes(["no tumor", "no_tumor", "glioma"])


@pytest.mark.parametrize("cells", [["eczema;acne", "acne;eczema"], ["a|b", "c"], ["a, b", "a", "b"], ["['a', 'b']"]])
def test_several_labels_on_one_picture_are_refused(cells):
    with pytest.raises(PpmlError, match="several labels"):
        classes(cells)


def test_a_comma_in_a_name_is_no_second_label_but_a_second_row_is(encrypt):
    assert len(classes(["nevus, benign", "keratosis, benign", "nevus", "B+", "B"]).names) == 5
    write_csv(place("1.png") / "metadata.csv", [["file_name", "label"], ["1.png", "acne"], ["1.png", "eczema"]])
    encrypt("scans", fails="several labels")


@pytest.mark.parametrize("streaming", [True, False])
def test_two_datasets_in_one_folder_are_merged_by_class_name(encrypt, streaming, caplog):
    encrypt(place("eczema/1.png", "melanoma/2.png", root="north"), out="both/north")
    encrypt(place("Melanoma/1.png", "nevus/2.png", root="south"), out="both/south")
    with caplog.at_level(logging.INFO, "ppml_hf"):
        assert labels("both", streaming=streaming) == {"train": ["eczema", "melanoma", "melanoma", "nevus"]}
    assert "matched by name" in caplog.text
    table(["a"], [0]).to_parquet("both/plain/data/train-00000-of-00001.parquet")
    with pytest.raises(PpmlError, match="different datasets"):
        open_splits("both", streaming)


@pytest.mark.parametrize("name", ["batch[1]", "scans [2024]", "a::b", "batch*"])
def test_a_path_is_no_pattern(name):
    table(["wrong"], [0]).to_parquet("batch1/data/train-00000-of-00001.parquet")
    table(["right"], [0, 0]).to_parquet("made/data/train-00000-of-00001.parquet")
    DatasetDict(train=table(["right"], [0, 0])).save_to_disk("saved")
    for made in ("made", "saved"):
        Path(made).rename(name)
        assert labels(name) == labels(name, streaming=False) == {"train": ["right"] * 2}
        shutil.rmtree(name)
    table(["right"], [0]).to_parquet("one.parquet")
    assert labels(Path("one.parquet").rename(f"{name}.parquet")) == {"train": ["right"]}


@pytest.mark.slow
def test_missing_and_damaged_shards_are_refused_here_and_on_the_hub(run, encrypt, hub, monkeypatch):
    monkeypatch.setattr(shards, "MAX_SHARD_BYTES", 250_000)
    encrypt(class_folders(Path("scans"), 150, splits=("train", "test")))
    for damage in ("zeroed", "missing", "no_test"):
        folder = shutil.copytree(Path("out"), Path(damage))
        shard = min(folder.glob("data/train-*"))
        if damage == "zeroed":
            shard.write_bytes((data := shard.read_bytes())[:9000] + bytes(500) + data[9500:])
        for file in {"missing": [shard], "no_test": folder.glob("data/test-*")}.get(damage, ()):
            file.unlink()
        files = {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*.*")}
        hub.repos["dataset", f"owner/{damage}"] = Repo(True, files)
        for source in (damage, f"owner/{damage}"):
            run("decrypt", source, "back", "--key", "owner.key", fails=damage)
            with pytest.raises(PpmlError, match=damage):
                open_splits(source, streaming=False, token=TOKEN)
    assert not Path("back").exists()


def test_a_rewritten_shard_is_never_answered_from_the_cache():
    for name in ("first", "other"):
        table([name], [0]).to_parquet("rows/train.parquet")
        assert labels("rows", streaming=False) == {"train": [name]}


def test_local_sources_send_no_download_count(monkeypatch, hub):
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", True)
    monkeypatch.setattr(datasets.config, "S3_DATASETS_BUCKET_PREFIX", hub.url)
    table(["a"], [0]).to_parquet("rows/train.parquet")
    table(["a"], [0]).save_to_disk("saved")
    for source in ("rows", "rows/train.parquet", "saved"):
        assert labels(source) == labels(source, streaming=False) == {"train": ["a"]}
    assert not hub.requests
    datasets.load_dataset("parquet", data_files="rows/train.parquet", streaming=True)
    assert hub.requests  # so the test would have seen one


def test_links_and_earlier_outputs_add_no_picture(encrypt):
    root = place("a/1.png", "b/2.png", "report/rebuilt/0.png", "out.sheet.png", "../elsewhere/3.png")
    (root / "report/report.html").touch()
    (root / "report/report.json").touch()
    for link, target in {"a/loop": "..", "a/up": "../..", "a/twin": "../b", "c": "../elsewhere"}.items():
        (root / link).symlink_to(target)
    assert "a/loop" in encrypt(root).out and labels("out") == {"train": ["a", "b", "c"]}


def test_a_pipe_is_named_and_a_latin_1_name_is_read(encrypt):
    root = place("a/1.png", os.fsdecode(b"a/caf\xe9.png"))
    os.mkfifo(root / "a/x.png")
    (root / os.fsdecode(b"a/d\xe9chir\xe9.png")).write_bytes(b"torn")
    encrypt(root, fails=r"d\xe9chir\xe9.png")
    encrypt(root / "a/x.png", out="one.png", fails="not a regular file")
    assert "x.png" in encrypt(root, "--skip-bad").err and labels("out") == {"train": ["a", "a"]}


@pytest.mark.slow
def test_the_guide_runs_as_written(run):
    Key(bytes(range(32)), Key.generate(image_size=SIZE).geometry).save("scans.key")
    root = class_folders(Path("scans"), 60)
    visits = Path(shutil.copytree(root, "visits"))
    rows = [[f"{file.parent.name}/{file.name}", file.parent.name, file.stem[-2:]] for file in visits.glob("*/*")]
    write_csv(visits / "metadata.csv", [["file_name", "diagnosis", "patient"], *rows])
    place("north/acne/1.png", "south/acne/2.png", "south/eczema/3.png", root="sites")
    pacs_export(Path("export"), Modality="CT", RescaleSlope=1, RescaleIntercept=-500)
    ids = [f"MRN0000{person}" for person in range(4)]
    pd.DataFrame({"PatientID": ids, "diagnosis": ["ill", "well"] * 2}).to_excel("labels.xlsx", index=False)
    _, variables = follow("docs/picture-sources.md", run)
    assert Counter(labels("encrypted")["train"]) == {"flower": 30, "temple": 30}
    assert sum(map(len, labels("encrypted-visits", "diagnosis").values())) == 60
    assert Counter(labels("encrypted-export", "diagnosis")["train"]) == {"ill": 8, "well": 8}
    assert not any(
        text in all_bytes(Path("encrypted-export")) for text in (b"Hollis", b"MRN", b"DICM", b"IM000", b"North")
    )
    assert list(variables["encrypted"]) == ["train", "test"]
