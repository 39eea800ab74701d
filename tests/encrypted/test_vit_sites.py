"""Several sites, next month's pictures, and uneven classes."""

import json
import shutil
from collections import Counter
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
from datasets import ClassLabel, Dataset, DatasetDict
from PIL import Image
from safetensors.torch import load_file

from ppml_hf import Encrypt, Key, PpmlError, encrypt_dataset, pipeline
from ppml_hf.data.pictures.pixels import encrypted_pixels
from ppml_hf.encrypted.provider.data import load_training_data
from ppml_hf.encrypted.provider.losses import FindingsLoss, WeightedLoss, class_weights
from ppml_hf.encrypted.provider.settings import RunArguments, parse_command_line
from tests.support.patients import visits
from tests.support.samples import SIZE
from tests.support.training import config, record, results, watching

pytestmark = pytest.mark.slow

SHADES = {"acne": 30, "eczema": 120, "melanoma": 210}


def pictures(counts, seed=0):
    """Each class has a shade of its own, which a permutation keeps."""
    names = [name for name, count in counts.items() for _ in range(count)]
    noise = np.random.default_rng(seed).integers(0, 20, (len(names), SIZE, SIZE, 3), np.uint8)
    images = [Image.fromarray(grain + SHADES[name.lower()]) for grain, name in zip(noise, names, strict=True)]
    rows = Dataset.from_dict({"image": images, "label": [list(counts).index(name) for name in names]})
    return rows.cast_column("label", ClassLabel(names=list(counts)))


@pytest.fixture(scope="module")
def sites(world, tmp_path_factory):
    """Class 0 is eczema in the north and melanoma in the south, which also names its columns otherwise."""
    root, key = tmp_path_factory.mktemp("sites"), Key.load(world / "owner.key")
    for name, counts in {"north": {"eczema": 8, "acne": 6}, "south": {"melanoma": 4, "Eczema": 6}}.items():
        splits = DatasetDict(train=pictures(counts), test=pictures(counts, 1))
        splits = splits.rename_columns({"image": "img", "label": "class"}) if name == "south" else splits
        encrypt_dataset(splits, key).save_to_disk(root / name)
    return root


def shade(cell):
    return min(SHADES, key=lambda name: abs(SHADES[name] + 10 - encrypted_pixels(cell, SIZE).mean()))


@pytest.mark.parametrize("streaming", [False, True])
def test_every_sites_pictures_keep_their_class_by_name(sites, streaming):
    data = load_training_data(RunArguments([sites / "north", sites / "south"], streaming=streaming))
    assert data.classes == ["eczema", "acne", "melanoma"] and data.counts() == [14, 6, 4]
    for split in (data.train, data.validation):
        found = Counter((data.classes[row["labels"]], shade(row["pixel_values"])) for row in split)
        assert found == {("eczema", "eczema"): 14, ("acne", "acne"): 6, ("melanoma", "melanoma"): 4}


def test_a_repeated_flag_or_a_list_gives_all_datasets(train, sites, world):
    Path("c.yaml").write_text("dataset: [a, b]\n")
    assert parse_command_line(["c.yaml"]) == parse_command_line(["--dataset", "a", "b"]) == {"dataset": ["a", "b"]}
    assert parse_command_line(["c.yaml", "--dataset", "c"]) == {"dataset": "c"}
    Path("c.yaml").write_bytes(
        b"\xef\xbb\xbfdataset: [2026-01-31, 010]\r\noutput_dir: 2026-02-01\r\nclass_weights: {No: 2}"
    )
    typed = {"dataset": ["2026-01-31", "010"], "output_dir": "2026-02-01", "class_weights": {"No": "2"}}
    assert parse_command_line(["c.yaml"]) == typed
    Path("c.yaml").write_text("dataset: a\ndataset: b\n")
    with pytest.raises(PpmlError, match="twice"):
        parse_command_line(["c.yaml"])
    train("--dataset", sites / "north", dataset=sites / "north", fails="given twice")
    train("--dataset", world / "plain", dataset=sites / "north", fails="holds plain pictures")
    encrypt_dataset(pictures({"acne": 2}), Key.generate(image_size=SIZE)).save_to_disk("other")
    train("--dataset", "other", dataset=sites / "north", fails="the same key")
    train("--dataset", sites / "south", "--max_steps", 1, dataset=sites / "north")
    assert record()["pictures"] == results()["eval_samples"] == 24 and len(config()["id2label"]) == 3


def test_a_grown_dataset_is_never_scored_on_what_was_trained_on(world):
    grown = encrypt_dataset(pictures({"acne": 60, "eczema": 60}), Key.load(world / "owner.key"))
    before, after = (
        load_training_data(RunArguments(rows)) for rows in (grown.select(range(10, 110)), grown.shuffle(1))
    )

    def contents(split):
        return {row["pixel_values"]["bytes"] for row in split}

    assert contents(before.validation) <= contents(after.validation) and len(after.validation) > 1
    assert not contents(before.train) & contents(after.validation) and before.digest != after.digest


def test_training_on_keeps_the_heads_rows_by_name(train, sites):
    assert "lacks" not in train("--max_steps", 1, dataset=sites / "north").err
    head = load_file("out/model.safetensors")["classifier.weight"]
    onward = "--model_name_or_path", "out", "--max_steps", 1, "--output_dir"
    with watching() as steps:
        assert "lacks acne" in train(*onward, "next", dataset=sites / "south").err
        train(*onward, "both", "--keep_classes", dataset=sites / "south")
    replaced, extended = (weights["classifier.weight"] for _, weights in steps)
    assert record("next")["classes"] == ["melanoma", "Eczema"] and torch.equal(replaced[1], head[0])
    assert record("both")["classes"] == ["eczema", "acne", "melanoma"] and torch.equal(extended[:2], head)


def test_class_weights_find_the_rare_class_and_a_miss_is_reported(train, world):
    common = pictures({"eczema": 40, "melanoma": 0})
    alike = common.select(range(10)).map(lambda _: {"label": 1})  # these ten look alike under both labels
    rows = Dataset.from_list([*common, *common.select(range(10)), *alike], common.features)
    test = Dataset.from_list([*common.select(range(10, 20)), *alike.select([0])], common.features)
    encrypt_dataset(DatasetDict(train=rows, test=test), Key.load(world / "owner.key")).save_to_disk("rare")
    flags = "--max_steps", 6, "--learning_rate", 3e-3, "--save_strategy", "no", "--eval_strategy", "no"
    assert "no picture of melanoma" in train(*flags, dataset="rare").err
    assert results()["eval_accuracy"] == pytest.approx(10 / 11) and results()["eval_recall_melanoma"] == 0
    assert "recall is 0" in Path("out/README.md").read_text()
    train(*flags, "--class_weights", "Melanoma=50", "--overwrite", dataset="rare")
    assert results()["eval_recall_melanoma"] == 1
    train("--class_weights", "mole=2", "--overwrite", dataset="rare", fails="names mole")


def test_balanced_weights_give_each_class_the_same_share_of_the_loss():
    weights = class_weights("balanced", ["a", "b", "none"], [90, 10, 0])
    assert weights[0] * 90 == pytest.approx(50) and weights[1] * 10 == pytest.approx(50)
    logits, labels = torch.tensor([[2.0, 0, 0], [1, 1, 0], [0, 3, 0]]), torch.tensor([0, 0, 1])
    each, loss = torch.nn.functional.cross_entropy(logits, labels, reduction="none"), WeightedLoss(weights)
    assert loss({"logits": logits}, labels) == pytest.approx(float(each[:2].sum() / 1.8 + 5 * each[2]) / 3)
    halves = (loss({"logits": logits[part]}, labels[part], torch.tensor(3)) for part in (slice(2), slice(2, 3)))
    assert sum(halves) == pytest.approx(float(loss({"logits": logits}, labels)))
    for wrong in ("true", "a=0", "a=nan", "a", {"a": None}):
        with pytest.raises(PpmlError, match="positive weights"):
            class_weights(wrong, ["a", "b"], [1, 1])


def test_a_class_that_is_not_scored_is_pointed_out(train, world):
    rows = pictures({"acne": 4, "eczema": 4})
    encrypt_dataset(DatasetDict(train=rows, test=rows.select([0])), Key.load(world / "owner.key")).save_to_disk("few")
    assert "no picture of eczema in the test split" in train("--max_steps", 1, dataset="few").err
    assert "eval_recall_eczema" not in results()


def test_a_trained_model_is_marked_and_drops_what_its_start_promised(train, world):
    start = Path(shutil.copytree(world / "tiny", "start"))
    more = {"ppml_summaries": {"version": 1}, "problem_type": "multi_label_classification"}
    (start / "config.json").write_text(json.dumps(config(start) | more))
    train("--model_name_or_path", start, "--max_steps", 1, "--window", "0:4095", dataset=world / "plain")
    assert config()["problem_type"] == "single_label_classification"
    assert {name for name in config() if name.startswith("ppml")} == {"ppml_trained", "ppml_rendering"}
    assert not any(str(world) in Path("out", name).read_text() for name in ("config.json", "README.md", "run.json"))


@pytest.mark.parametrize("patients", [6, 60])
@pytest.mark.parametrize("way", ["plain", "encrypt_dataset", "map", "stream"])
def test_the_providers_own_split_keeps_each_patient_on_one_side(way, patients):
    key, rows = Key(bytes(32), Key.generate(image_size=SIZE).geometry), visits(3 * patients, "patient_id")
    if way != "plain":
        rows = rows.map(Encrypt(key), batched=True) if way == "map" else encrypt_dataset(rows, key)
        assert rows.column_names == ["image", "label", "ppml"]
    undecoded = rows.cast_column("image", datasets.Image(decode=False))
    patient = {cell["bytes"]: row // 3 for row, cell in enumerate(undecoded["image"])}
    source = undecoded.to_iterable_dataset() if way == "stream" and patients > 6 else undecoded
    data = load_training_data(RunArguments(source))
    trained, scored = (
        {patient[row["pixel_values"]["bytes"]] for row in side} for side in (data.train, data.validation)
    )
    assert scored and not trained & scored and len(trained | scored) == patients


@pytest.mark.parametrize("names", [("benign", "malignant"), ("1", "2")])
def test_sites_that_may_name_one_class_differently_need_a_list(names):
    rows = pictures({"acne": 4, "eczema": 4})
    first, second = (rows.cast_column("label", ClassLabel(names=list(classes))) for classes in (("0", "1"), names))
    with pytest.raises(PpmlError, match="give them one name"):
        load_training_data(RunArguments([first, second]))
    listed = list(dict.fromkeys(["0", "1", *names]))
    assert load_training_data(RunArguments([first, second], classes=",".join(listed))).classes == listed


def findings(count, seed):
    """Each finding lights up one channel."""
    generator = np.random.default_rng(seed)
    truth = generator.random((count, 2)) < 0.5
    pixels = generator.integers(0, 40, (count, SIZE, SIZE, 3), np.uint8)
    pixels[..., :2] += (truth[:, None, None] * 200).astype(np.uint8)
    cells = ["|".join(np.array(["Mass", "Nodule"])[row]) or "No Finding" for row in truth]
    return Dataset.from_dict({"image": list(map(Image.fromarray, pixels)), "label": cells}), truth


def test_several_findings_are_learned_scored_and_predicted_each_by_itself(run, train):
    (rows, _), (test, truth), key = findings(48, 0), findings(12, 1), "fixed.key"
    Key(bytes(32), Key.generate(image_size=SIZE).geometry).save(key)
    DatasetDict(train=rows, test=test).save_to_disk("plain")
    run("encrypt", "plain", "found", "--key", key, fails="--multi-label")
    run("encrypt", "plain", "found", "--key", key, "--multi-label")
    flags = "--max_steps", 40, "--learning_rate", 5e-3, "--save_strategy", "no", "--eval_strategy", "no"
    assert "Mean AUC" in train(*flags, dataset="found").out
    assert results()["eval_auc_Mass"] == results()["eval_auc_Nodule"] == 1
    assert "AUC of Nodule" in Path("out/README.md").read_text()
    Path("new").mkdir()
    for number, picture in enumerate(test["image"]):
        picture.save(f"new/{number:02}.png")
    run("predict", "new", "--model", "out", "--key", key, "--out", "a.csv")
    assert list(pd.read_csv("a.csv")["prediction"]) == [cell.replace("No Finding", "none") for cell in test["label"]]
    each_once = [test[int(np.argmax((truth == only).all(1)))]["image"] for only in ([1, 0], [0, 1])]
    assert all(entry["score"] > 0.5 for entry in pipeline("out", key).together(each_once))


@pytest.mark.parametrize("streaming", [False, True])
def test_a_finding_that_a_site_does_not_list_is_neither_present_nor_absent_there(world, streaming):
    north = findings(8, 0)[0]
    south = north.map(lambda label: {"label": label.replace("Nodule", "Edema")}, input_columns="label")
    for name, rows in {"a": north, "b": south}.items():
        DatasetDict(train=rows, test=rows).map(Encrypt(Key.load(world / "owner.key"))).save_to_disk(name)
    with pytest.raises(PpmlError, match="multi_label"):
        load_training_data(RunArguments(["a", "b"]))
    data = load_training_data(RunArguments(["a", "b"], multi_label=True, streaming=streaming))
    labels = torch.tensor([row["labels"] for row in data.train])
    assert data.classes == ["Mass", "Nodule", "Edema"] and (labels < 0).sum(0).tolist() == [0, 8, 8]
    logits = torch.zeros(labels.shape, requires_grad=True)
    FindingsLoss()({"logits": logits}, labels).backward()
    assert torch.equal(logits.grad == 0, labels < 0)
