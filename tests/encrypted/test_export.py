import re
import shutil
import unicodedata

import numpy as np
import pytest
from datasets import concatenate_datasets, load_dataset
from PIL import Image

from ppml_hf import Encrypt, Key, PpmlError
from ppml_hf.data.pictures.sources import open_splits
from ppml_hf.encrypted.descriptor import single_descriptor
from ppml_hf.encrypted.owner.cipher import encrypt_pixels
from ppml_hf.storage import shards
from tests.support.patients import pacs_export
from tests.support.samples import SIZE, all_bytes, class_folders, photos, write_csv

KEY = Key(bytes(range(32)), Key.generate(image_size=SIZE).geometry)  # the sides of a split depend on it


@pytest.fixture
def key(tmp_path):
    KEY.save(tmp_path / "owner.key")
    return tmp_path / "owner.key"


def pictures(split):
    return sorted(np.asarray(row["image"]).tobytes() for row in split)


@pytest.mark.parametrize("flags", [[], ["--encoding", "png", "--num-proc", 2]])
def test_a_folder_round_trips_and_opens_with_plain_load_dataset(run, key, tmp_path, flags):
    run("encrypt", class_folders(tmp_path / "scans"), "out", "--key", key, *flags)
    encrypted = load_dataset("out", cache_dir="cache")["train"]
    assert encrypted.column_names == ["image", "label", "ppml"]
    assert encrypted.features["label"].names == ["flower", "temple"] and (tmp_path / "out.sheet.png").exists()
    run("decrypt", "out", "back", "--key", key)
    assert pictures(open_splits("back")["train"]) == sorted(p.tobytes() for p in photos(24)) != pictures(encrypted)


def test_class_names_are_shown_and_lookalikes_need_a_list(run, key, tmp_path):
    (tmp_path / "scans").mkdir()
    for name in "abc":
        Image.fromarray(photos(1)[0]).save(tmp_path / f"scans/{name}.png")
    (tmp_path / "scans/metadata.csv").write_text("file_name,label\na.png,cat\nb.png,cat.\nc.png,dog\n")
    run("encrypt", "scans", "out", "--key", key, fails="'cat', 'cat.'")
    assert "cat, cat., dog" in run("encrypt", "scans", "out", "--key", key, "--classes", "cat,cat.,dog").out


@pytest.mark.slow
def test_nothing_for_the_provider_holds_a_secret_or_a_name(world):
    secret, sent = Key.load(world / "owner.key").secret, all_bytes(world / "encrypted") + all_bytes(world / "model")
    for text in (secret, secret.hex().encode(), b"Hollis", b"hf_NeverOnDisk", str(world / "plain").encode()):
        assert text not in sent


def test_clutter_and_odd_names_lose_no_picture(run, key, tmp_path):
    root = class_folders(tmp_path / "scans", 4)
    for name in ("test_2.png", "Café.PNG"):
        shutil.copy(root / "temple/Hollis_000.png", root / "temple" / name)
    for name in (".DS_Store", "temple/Thumbs.db", "temple/._Hollis_000.png"):
        (root / name).write_bytes(b"\0")
    assert "6 train" in run("encrypt", root, "out", "--key", key).out


def test_a_corrupt_picture_stops_the_run_or_is_listed(run, key, tmp_path):
    root = class_folders(tmp_path / "scans", 4)
    (root / "temple/torn.png").write_bytes((root / "temple/Hollis_000.png").read_bytes()[:200])
    run("encrypt", root, "out", "--key", key, fails="torn.png")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["owner.key", "scans"]
    outcome = run("encrypt", root, "out", "--key", key, "--skip-bad")
    assert "4 train" in outcome.out and "torn.png" in outcome.err


def test_holdout_keeps_a_patient_on_one_side(run, key, tmp_path):
    root, names = tmp_path / "scans", [f"é{row}.png" for row in range(20)]
    root.mkdir()
    for name, pixels in zip(names, photos(20), strict=True):
        Image.fromarray(pixels).save(root / unicodedata.normalize("NFD", name))
    rows = [[name, ("ill", "Well", "well ")[row % 3], f"p{row // 4}"] for row, name in enumerate(names)]
    write_csv(root / "metadata.csv", [["file_name", "finding", "patient"], *rows])
    run("encrypt", root, "out", "--key", key, fails="--label-column")
    flags = "--key", key, "--label-column", "finding", "--holdout", 0.4
    run("encrypt", root, "out", *flags)
    assert b"patient" not in all_bytes(tmp_path / "out")
    run("encrypt", root, "kept", *flags, "--keep", "patient")
    train, test = open_splits("kept", streaming=False).values()
    assert (len(train) + len(test), train.features["finding"].names) == (20, ["ill", "Well"])
    assert not set(train["patient"]) & set(test["patient"])


@pytest.mark.parametrize("kind", ["saved", "parquet"])
def test_stored_datasets_are_sources_too(run, key, tmp_path, kind):
    plain = load_dataset("imagefolder", data_dir=class_folders(tmp_path / "scans"), cache_dir="cache")["train"]
    plain.save_to_disk("source") if kind == "saved" else plain.to_parquet("source/train.parquet")
    run("encrypt", "source", "out", "--key", key, "--holdout", 0.25)
    train, test = map(pictures, open_splits("out").values())
    assert test and sorted(train + test) == sorted(p.tobytes() for p in encrypt_pixels(photos(24), KEY))


def test_two_folders_of_one_name_never_share_a_cache(run, tmp_path):
    for owner in "ab":
        run("keygen", f"{owner}.key", "--image-size", SIZE)
        run("encrypt", class_folders(tmp_path / "scans"), f"{owner}/data", "--key", f"{owner}.key")
        assert Key.load(f"{owner}.key").id in open_splits(f"{owner}/data", streaming=False)["train"][0]["ppml"]


def test_large_splits_become_several_shards(run, key, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "MAX_SHARD_BYTES", 250_000)
    run("encrypt", class_folders(tmp_path / "scans", 150), "out", "--key", key)
    assert len(shards.whole_shards(tmp_path / "out")) > 1 and len(open_splits("out", False)["train"]) == 150


@pytest.mark.slow
def test_one_picture_round_trips_and_is_never_encrypted_twice(run, key, world):
    picture = world / "plain/train/temple/Hollis_000.png"
    run("encrypt", picture, "one.png", "--key", key)
    run("encrypt", "one.png", "two.png", "--key", key, fails="already encrypted")
    run("decrypt", "one.png", "back.png", "--key", world / "owner.key", fails=Key.load(key).id)
    run("decrypt", "one.png", "back.png", "--key", key)
    assert np.array_equal(Image.open("back.png"), Image.open(picture))


@pytest.mark.slow
def test_mixed_keys_and_a_second_encryption_are_refused(run, key, world):
    run("encrypt", world / "encrypted", "twice", "--key", key, fails="already encrypted")
    run("encrypt", world / "plain", "mine", "--key", key)
    parts = [open_splits(folder, False)["train"] for folder in ("mine", world / "encrypted")]
    concatenate_datasets(parts).save_to_disk("mixed")
    run("train_vit", "--dataset", "mixed", "--model_name_or_path", world / "tiny", fails="mixes keys")
    run("decrypt", "mixed", "back", "--key", key, fails="Pass the right key")


@pytest.mark.slow
def test_an_output_replaces_nothing_unasked_and_never_a_key_or_source(run, key, world, tmp_path):
    run("encrypt", world / "plain", "out", "--key", key)
    run("encrypt", world / "plain", "out", "--key", key, fails="--overwrite")
    run("decrypt", "out", "out", "--key", key, "--overwrite", fails="in use")
    shutil.copy(key, tmp_path / "out/backup.txt")
    run("encrypt", world / "plain", "out", "--key", key, "--overwrite", fails="delete the key")


def test_a_picture_past_the_limit_is_refused_unread(run, key):
    Image.new("1", (14_000, 14_000)).save("huge.png")
    run("encrypt", "huge.png", "out.png", "--key", key, fails="limit")


@pytest.mark.slow
def test_a_sheet_replaces_only_an_earlier_sheet_and_only_when_asked(run, key, world, tmp_path):
    (tmp_path / "out.sheet.png").write_bytes(b"a sheet of my own")
    assert "out.sheet-2.png" in run("encrypt", world / "plain", "out", "--key", key).out
    earlier = (tmp_path / "out.sheet-2.png").read_bytes()
    run("encrypt", world / "plain", "out", "--key", world / "owner.key", "--overwrite")
    assert (tmp_path / "out.sheet.png").read_bytes() == b"a sheet of my own"
    assert (later := (tmp_path / "out.sheet-2.png").read_bytes()) != earlier
    shutil.rmtree("out")
    run("encrypt", world / "plain", "out", "--key", key)
    assert (tmp_path / "out.sheet-2.png").read_bytes() == later


def test_an_output_inside_its_source_is_refused(run, key, tmp_path):
    run("encrypt", class_folders(tmp_path / "scans", 4), "scans/out", "--key", key, fails="inside")
    assert sorted(path.name for path in (tmp_path / "scans").iterdir()) == ["flower", "temple"]


def test_a_pacs_export_gives_its_frames_and_labels_and_no_tag(run, key, tmp_path):
    pacs_export(tmp_path / "pacs", burned_in=True)
    flags = "--key", key, "--labels", "pacs/labels.csv", "--on", "PatientID", "--holdout", 0.4, "--frames", 2
    run("encrypt", "pacs", "out", *flags, fails="--mask")
    run("encrypt", "pacs", "out", *flags, "--mask", "top:25", "--keep", "PatientName", fails="No DICOM tag leaves")
    run("encrypt", "pacs", "out", *flags, "--mask", "top:25")
    assert not re.search(rb"MRN\d|DOE[_^]|PatientID|1\.2\.826", all_bytes(tmp_path / "out"))
    run("decrypt", "out", "back", "--key", key)
    sides = [[np.asarray(row["image"]) for row in split] for split in open_splits("back").values()]
    assert sum(map(len, sides)) == 16 and not any(picture[:8].any() for side in sides for picture in side)
    trained, tested = ({picture[-1, -1, 0] for picture in side} for side in sides)
    assert len(trained | tested) == 8 and not trained & tested
    records = [row["ppml"] for row in open_splits("out")["train"]]
    assert single_descriptor(records).rendering.mask == ((0, 0, 100, 25),)


def test_patients_folders_never_become_classes(run, key, tmp_path):
    for number, pixels in enumerate(photos(6)):
        (folder := tmp_path / f"scans/DOE_MRN0000{number}").mkdir(parents=True)
        Image.fromarray(pixels).save(folder / "0.png")
    run("encrypt", "scans", "out", "--key", key, fails="seem to be patients")
    with pytest.raises(PpmlError, match="seem to be patients"):
        load_dataset("imagefolder", data_dir="scans", cache_dir="cache").map(Encrypt(KEY), batched=True)


def test_one_frame_of_a_loop_becomes_a_png(run, key, tmp_path):
    loop = next(pacs_export(tmp_path / "pacs").rglob("IM0001"))
    run("encrypt", loop, "one.png", "--key", key, fails="--frames middle")
    run("encrypt", loop, "one.png", "--key", key, "--frames", "middle")
    assert Image.open("one.png").size == (SIZE, SIZE)


def test_a_stack_keeps_its_frames_together_and_its_side_when_the_folder_moves(run, key, tmp_path):
    for number in range(12):
        first, *others = map(Image.fromarray, photos(2, seed=number))
        (folder := tmp_path / "scans" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        first.save(folder / f"{number}.tif", save_all=True, append_images=others)
    run("encrypt", "scans", "before", "--key", key, "--holdout", 0.4)
    run("encrypt", (tmp_path / "scans").rename(tmp_path / "moved"), "after", "--key", key, "--holdout", 0.4)
    before, after = (pictures(open_splits(name)["test"]) for name in ("before", "after"))
    stacks = [{pixels.tobytes() for pixels in encrypt_pixels(photos(2, seed=number), KEY)} for number in range(12)]
    assert before == after and {len(stack & set(before)) for stack in stacks} == {0, 2}
